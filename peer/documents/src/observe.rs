//! Telling another layer of each commit as it happens.

use std::collections::BTreeSet;

use crate::{DocumentId, Documents, Snapshot};

/// Given the state after a commit, and the documents and services whose listing it changed.
/// It runs while other writers wait, so it must only queue them.
pub type Observer = Box<dyn Fn(Snapshot, &BTreeSet<DocumentId>) + Send + Sync>;

impl Documents {
    /// Has `observer` told of every commit after the state returned, in order, before the commit is
    /// acknowledged. What is learnt from other members counts as a commit.
    pub fn observe(&self, observer: Observer) -> Snapshot {
        let _writer = self.store().writer();
        self.0.observers.lock().push(observer);
        self.snapshot()
    }
}
