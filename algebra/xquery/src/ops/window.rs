//! Tumbling and sliding windows.

use axml_xdm::{Result, Sequence};

use super::tuples::{Binding, Next};
use crate::runtime::{BoxOp, Cx, Flow, Slot, go};

/// The condition for a window's start or end.
pub struct Edge {
    pub item: Option<Slot>,
    pub at: Option<Slot>,
    pub previous: Option<Slot>,
    pub next: Option<Slot>,
    pub when: BoxOp,
}

impl Edge {
    fn bind(&self, cx: &Cx, items: &Sequence, index: usize) {
        for (slot, index) in
            [(self.item, index), (self.previous, index.wrapping_sub(1)), (self.next, index + 1)]
        {
            slot.inspect(|slot| cx.frame.set(*slot, items.get(index).into()));
        }
        self.at.inspect(|slot| cx.frame.set(*slot, (index + 1).into()));
    }

    /// The first index from `from` on at which the condition holds, with the variables left set for it.
    fn find(&self, cx: &Cx, items: &Sequence, from: usize) -> Result<Option<usize>> {
        for index in from..items.len() {
            cx.tick()?;
            self.bind(cx, items, index);
            if self.when.ebv(cx)? {
                return Ok(Some(index));
            }
        }
        Ok(None)
    }
}

pub struct Window {
    pub sliding: bool,
    pub var: Binding,
    pub source: BoxOp,
    pub start: Edge,
    pub end: Option<Edge>,
    pub only_end: bool,
}

impl Window {
    pub fn run(&self, cx: &Cx, next: Next) -> Result<Flow> {
        let items = self.source.eval(cx)?;
        let mut start = self.start.find(cx, &items, 0)?;
        while let Some(first) = start {
            let (end, following) = match &self.end {
                Some(edge) => (edge.find(cx, &items, first)?.map(|last| last + 1), None),
                None => {
                    let following = self.start.find(cx, &items, first + 1)?;
                    self.start.bind(cx, &items, first);
                    (following, Some(following))
                }
            };
            if end.is_some() || !self.only_end {
                self.var.set(cx, items.slice(first..end.unwrap_or(items.len())))?;
                go!(next());
            }
            let from = if self.sliding { first + 1 } else { end.unwrap_or(items.len()) };
            start = following.map_or_else(|| self.start.find(cx, &items, from), Ok)?;
        }
        Ok(Flow::More)
    }
}
