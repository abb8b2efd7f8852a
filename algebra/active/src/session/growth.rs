//! Tells a result that is on its way to a fixpoint from one that will never reach it.

use std::collections::HashMap;
use std::sync::atomic::Ordering;

use axml_xdm::Error;

use super::graph::{Graph, Step};
use crate::parcel::{Parcel, digest};

/// How often one result may change on the way to a fixpoint.
pub(super) const MAX_ROUNDS: usize = 2_000;
/// A result may return to an earlier value while arguments and cycles are still being found, but not so often.
const MAX_RETURNS: usize = 8;
/// How deep a result may nest once it has changed so often.
const MAX_NESTING: u32 = 128;
const NESTING_CHECKED_FROM: usize = 64;
/// The size of one changing result, and of all that have been replaced, beyond a multiple of the data read.
const MAX_GROWTH: usize = 16 << 20;
const MAX_SUPERSEDED: usize = 512 << 20;

/// The digests of the values that one result has had.
#[derive(Default)]
pub(super) struct History {
    latest: Option<[u8; 32]>,
    changes: usize,
    /// How often it has changed to each.
    times: HashMap<[u8; 32], usize>,
}

impl History {
    pub fn has_begun(&self) -> bool {
        self.latest.is_some()
    }
}

/// In bytes: one result, all the results that have been replaced, and all that the query has read.
fn is_too_large(size: usize, superseded: usize, read: usize) -> bool {
    size > MAX_GROWTH + 4 * read || superseded > MAX_SUPERSEDED + 256 * read
}

impl Graph<'_> {
    /// Notes whether a result has changed, and whether it is growing without end.
    pub fn compare(&mut self, goal: usize, parcel: &Parcel) -> Step<()> {
        let (state, digest) = (&mut self.goals[goal].history, digest(parcel));
        if state.latest.replace(digest) == Some(digest) {
            return Ok(());
        }
        state.changes += 1;
        if *state.times.entry(digest).and_modify(|times| *times += 1).or_insert(1) > MAX_RETURNS {
            let message =
                format!("a result comes and goes, so there is no fixpoint; the chain is {}", self.chain());
            self.abort.get_or_insert(Error::axml("not-monotone", message).fatal());
            return self.wait();
        }
        let (changes, size) = (state.changes, parcel.byte_size());
        self.changed = true;
        self.superseded += size;
        self.check_growth(changes, size, parcel)
    }

    /// Ends the expansion if a result of this size, which has changed so often and now holds `parcel`,
    /// is growing without end.
    pub fn check_growth(&mut self, changes: usize, size: usize, parcel: &Parcel) -> Step<()> {
        let read = self.session.memory.bytes.load(Ordering::Relaxed);
        if changes > MAX_ROUNDS {
            self.endless(format!("a result still changes after {MAX_ROUNDS} rounds"))
        } else if changes > NESTING_CHECKED_FROM && parcel.depth() > MAX_NESTING {
            self.endless(format!("a result nests more than {MAX_NESTING} deep"))
        } else if changes > 2 && is_too_large(size, self.superseded, read) {
            self.endless(format!("a result has reached {} KB after {changes} rounds", size / 1000))
        } else {
            Ok(())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_may_grow_with_the_data_read() {
        const MIB: usize = 1 << 20;
        for (size, superseded, read) in [(16 * MIB, 512 * MIB, 0), (20 * MIB, 768 * MIB, MIB)] {
            assert!(!is_too_large(size, superseded, read));
            assert!(is_too_large(size + 1, superseded, read));
            assert!(is_too_large(size, superseded + 1, read));
        }
    }
}
