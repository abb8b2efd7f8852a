//! Lets idle cores run ahead in a long loop.
//!
//! An operator *divides* if its result is that of each part of its source, one after another. The main
//! run takes the parts in order. Helpers take later ones and keep drafts of their results, which the
//! main run hands on when it gets there. It never waits: a part whose draft is missing, for any reason,
//! it does itself. So a helper may fail at anything, and it does at whatever reaches outside the query.

mod crew;
mod draft;
mod schedule;
mod split;

use std::ops::Range;

use axml_tree::{Document, Node, NodeId};
use axml_xdm::{Error, Item, Result, Sequence};
pub use crew::helper_of_thread;
pub use draft::Place;
pub use split::Split;

use crate::runtime::{Cx, Each, Flow, Lent, Op};

/// How often a loop may run. One that runs often is divided only where a glance shows it to be long.
#[derive(Clone, Copy)]
pub enum Runs {
    Once,
    Often,
}

/// The source of an operator that divides, as a row of units.
#[derive(Clone)]
pub enum Extent {
    Items(Sequence),
    /// Where a pattern starts, and the pages that its matches are in. With none, it is run whole.
    Pages(Node, Range<usize>),
}

/// Some units of an [`Extent`].
pub enum Part {
    Items(Sequence),
    Matches(Node, Option<Range<NodeId>>),
}

impl Extent {
    /// The extent of the operand that an operator reads first and once, treating each item alone.
    pub fn of_source(source: &dyn Op, cx: &Cx, runs: Runs) -> Result<Option<Self>> {
        match runs {
            _ if source.divides() => source.extent(cx, runs),
            Runs::Once => source.eval(cx).map(|items| Some(Self::Items(items))),
            Runs::Often => Ok(None),
        }
    }

    fn document(&self) -> Option<&Document> {
        match self {
            Self::Items(items) => Some(&items.as_slice()?.first()?.as_node()?.doc),
            Self::Pages(start, _) => Some(&start.doc),
        }
    }

    pub fn units(&self) -> usize {
        match self {
            Self::Items(items) => items.len(),
            Self::Pages(_, pages) => pages.len(),
        }
    }

    /// The most units in a part. Pages with no match cost nothing, and say little of the next ones.
    fn most_units(&self) -> usize {
        if matches!(self, Self::Pages(..)) { 64 } else { 1 << 14 }
    }

    /// A helper passes its own handle to the extent's document.
    fn part(&self, units: Range<usize>, own: Option<&Document>) -> Part {
        match self {
            Self::Items(items) if own.is_none() => Part::Items(items.slice(units)),
            Self::Items(items) => {
                Part::Items(items.slice(units).iter().map(|item| through(own, (&*item).into())).collect())
            }
            Self::Pages(start, pages) => {
                let position = |unit| NodeId::start_of_page(pages.start + unit);
                let is_whole = units.len() == pages.len();
                Part::Matches(
                    own.unwrap_or(&start.doc).node(start.id),
                    (!is_whole).then(|| position(units.start)..position(units.end)),
                )
            }
        }
    }
}

/// An item, held through `handle` if it is a node of that document.
fn through(handle: Option<&Document>, item: Lent) -> Item {
    match (handle, item) {
        (Some(handle), Lent::Node(doc, id)) if handle == doc => handle.node(id).into(),
        _ => item.to_item(),
    }
}

/// Whether such an operand has an extent. A stream may be endless, and is never gathered.
pub fn has_extent(source: &dyn Op) -> bool {
    source.divides() || !source.streams()
}

/// Lends the items of such an operand: all, or those of the part that is being run.
#[inline(always)]
pub fn feed(source: &dyn Op, cx: &Cx, each: Each) -> Result<Flow> {
    match cx.frame.take_part() {
        None => source.each(cx, each),
        Some(part) => feed_part(part, source, cx, each),
    }
}

fn feed_part(part: Box<Part>, source: &dyn Op, cx: &Cx, each: Each) -> Result<Flow> {
    match &*part {
        Part::Items(items) if !source.divides() => Lent::each_of(items, each),
        _ => {
            cx.frame.leave_part(part);
            source.each(cx, each)
        }
    }
}

/// Ends a helper's work on a part. No user sees it.
#[cold]
pub fn left_undone() -> Error {
    Error::axml("left-undone", "this is left to the main run").fatal()
}
