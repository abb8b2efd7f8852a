//! Keeps what stays the same throughout a loop. Nothing is kept beyond one evaluation.

use std::any::Any;
use std::sync::{Arc, PoisonError};

use axml_tree::{Document, Node, NodeId};
use axml_xdm::Result;

use super::{Cx, Lent};

type Kept = Arc<dyn Any + Send + Sync>;

/// The node that a value holds for, if it depends on one.
type Anchor<'a> = Option<(&'a Document, NodeId)>;

/// A kept value, with its anchor.
#[derive(Clone, Default)]
pub struct Cell(Option<(Option<Node>, Kept)>);

impl Cell {
    #[inline]
    fn get<T: Any>(&self, anchor: Anchor) -> Option<&T> {
        let (made_for, kept) = self.0.as_ref()?;
        let holds =
            made_for.as_ref().zip(anchor).is_none_or(|(node, (doc, id))| node.id == id && node.doc == *doc);
        if holds { kept.downcast_ref() } else { None }
    }
}

/// Where one value is kept.
#[derive(Clone, Copy)]
pub struct Cache {
    pub index: usize,
    /// The cell is the run's and not the frame's, so that it serves every call of a function.
    pub shared: bool,
    /// The value depends on the root of the context node.
    pub by_root: bool,
    /// No loop empties the cell.
    pub lasting: bool,
}

impl Cache {
    /// A helper leaves it to the main run to make a lasting value, so that it is made once.
    pub fn may_fill(&self, cx: &Cx) -> Result<()> {
        if self.lasting { cx.run.unless_helping() } else { Ok(()) }
    }

    /// Lends the kept value, having made it if there is none.
    #[inline]
    pub fn with<T: Any + Send + Sync, U>(
        &self,
        cx: &Cx,
        make: impl FnOnce() -> Result<T>,
        read: impl FnOnce(&T) -> Result<U>,
    ) -> Result<U> {
        let root = match cx.focus.map(|focus| focus.item) {
            _ if !self.by_root => None,
            Some(Lent::Node(doc, _)) => Some((doc, doc.root())),
            _ => return read(&make()?),
        };
        self.with_anchor(cx, root, make, read)
    }

    /// As [`Self::with`], for a value that is made again whenever it is asked for at another node.
    #[inline]
    pub fn with_anchor<T: Any + Send + Sync, U>(
        &self,
        cx: &Cx,
        anchor: Anchor,
        make: impl FnOnce() -> Result<T>,
        read: impl FnOnce(&T) -> Result<U>,
    ) -> Result<U> {
        // A shared cell is copied out, since `make` and `read` may call the same function again.
        let shared = || cx.run.cells[self.index].lock().unwrap_or_else(PoisonError::into_inner);
        let (copied, borrowed);
        let cell: &Cell = if self.shared {
            copied = Cell(shared().0.clone());
            &copied
        } else {
            borrowed = cx.frame.cells[self.index].borrow();
            if let Some(kept) = borrowed.get(anchor) {
                return read(kept);
            }
            drop(borrowed);
            &Cell(None)
        };
        if let Some(kept) = cell.get(anchor) {
            return read(kept);
        }
        self.may_fill(cx)?;
        let made = Arc::new(make()?);
        let cell = Cell(Some((anchor.map(|(doc, id)| doc.node(id)), made.clone())));
        if self.shared {
            *shared() = cell;
        } else {
            cx.frame.cells[self.index].replace(cell);
        }
        read(&made)
    }
}
