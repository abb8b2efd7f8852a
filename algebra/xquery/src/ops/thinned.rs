//! The argument of `distinct-values`, with most repeats dropped as they come and on every core.

use std::hash::BuildHasher;

use axml_xdm::{Atomic, Item, Result, Sequence};
use foldhash::fast::FixedState;

use crate::parallel::{Extent, Runs};
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op, hold};

/// How many recent values are remembered.
const RECENT: usize = 256;

/// The atomized items of an operator, less some strings and names that equal an earlier one.
pub struct Thinned(pub BoxOp);

struct Kept {
    atoms: Vec<Item>,
    /// By a value's hash, the index of the latest one like it.
    recent: [u32; RECENT],
}

impl Kept {
    /// Whether a value is new, as far as is remembered. If so, it must be the next to be kept.
    #[inline]
    fn admits(&mut self, text: &str, is_it: impl FnOnce(&Atomic) -> bool) -> bool {
        let latest = &mut self.recent[FixedState::default().hash_one(text.as_bytes()) as usize % RECENT];
        let is_new = !self.atoms.get(*latest as usize).and_then(Item::as_atomic).is_some_and(is_it);
        if is_new {
            *latest = self.atoms.len() as u32;
        }
        is_new
    }

    #[inline]
    fn is_new(&mut self, item: Lent) -> bool {
        let mut admits = |text: &str| {
            let is_it = |known: &str| known.len() == text.len() && (text.is_empty() || known == text);
            self.admits(text, |known| known.as_str().is_some_and(is_it))
        };
        match item {
            Lent::Node(doc, id) => admits(&doc.string_value(id)),
            Lent::Other(Item::Atomic(atom)) if let Some(text) = atom.as_str() => admits(text),
            Lent::Other(Item::Atomic(Atomic::QName(name))) => {
                self.admits(name.local(), |known| matches!(known, Atomic::QName(known) if known == name))
            }
            Lent::Other(_) => true,
        }
    }
}

impl Op for Thinned {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut kept = Kept { atoms: Vec::new(), recent: [0; RECENT] };
        self.0.each(cx, &mut |item| {
            if kept.is_new(item) {
                item.atomize(|atom| {
                    kept.atoms.push(atom.into());
                    hold(kept.atoms.len())
                })?;
            }
            Ok(Flow::More)
        })?;
        Ok(kept.atoms.into())
    }

    fn atoms(&self, cx: &Cx) -> Result<Sequence> {
        self.eval(cx)
    }

    fn divides(&self) -> bool {
        self.0.divides()
    }

    fn extent(&self, cx: &Cx, runs: Runs) -> Result<Option<Extent>> {
        self.0.extent(cx, runs)
    }
}
