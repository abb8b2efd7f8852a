//! What functions remember between the calls of one query, so that a loop over a long string or a
//! large document is not quadratic. Nothing here changes an answer.

use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::characters::Indexed;
use crate::path::Positions;

/// The library's memory for one query.
#[derive(Default)]
pub struct Memo(Mutex<Notes>);

#[derive(Default)]
pub(crate) struct Notes {
    pub strings: Recent<Indexed>,
    pub positions: Positions,
}

impl Memo {
    pub(crate) fn notes(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The few values used last, latest first.
pub(crate) struct Recent<T>(Vec<T>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Recent<T> {
    pub fn get(&mut self, is_it: impl Fn(&T) -> bool, make: impl FnOnce() -> T) -> &mut T {
        match self.0.iter().position(is_it) {
            Some(at) => self.0[..=at].rotate_right(1),
            None => {
                self.0.truncate(7);
                self.0.insert(0, make());
            }
        }
        &mut self.0[0]
    }
}
