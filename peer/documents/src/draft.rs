//! The one way in which the listing changes: under the store's writer, logged, then published.

use std::collections::BTreeSet;
use std::sync::Arc;

use axml_store::{Durability, Writer};
use axml_tree::Splice;

use crate::content::Opened;
use crate::entry::{Pen, Successor, sign};
use crate::history::Past;
use crate::listing::Listing;
use crate::records::{read, table};
use crate::{DocumentId, Documents, Entry, Listed, Record, Result};

const STEP: &[u8] = b"step";

/// The next state of the listing.
pub(crate) struct Draft<'a> {
    documents: &'a Documents,
    pub writer: Writer<'a>,
    pub listing: Listing,
    pub records: Vec<Record>,
    changed: BTreeSet<DocumentId>,
    step: Option<u64>,
    /// Whether to commit even if nothing has changed.
    flushes: bool,
}

impl Draft<'_> {
    pub fn set(&mut self, listed: Listed) {
        self.documents.0.reclaiming.note(&listed);
        self.changed.insert(listed.entry().id);
        self.listing.set(listed);
    }

    /// Drops all that is known of a document.
    pub fn forget(&mut self, id: DocumentId) {
        self.changed.insert(id);
        self.listing.remove(&id);
    }

    /// Says whether the entry was news.
    pub fn merge(&mut self, entry: &Arc<Entry>) -> bool {
        let Some(mut listed) = Listed::merged(self.listing.get(&entry.id), entry) else { return false };
        if listed.is_deleted() {
            listed = listed.holding(None, Opened::default());
        }
        self.set(listed);
        true
    }

    /// Begins the next step of this peer's signed sequence.
    pub fn next_step(&mut self) -> Result<()> {
        let last = match self.step {
            Some(step) => step,
            None => read(self.documents.store(), table::PEER, STEP)?.unwrap_or(0),
        };
        self.step = Some(last.max(self.listing.summary(self.documents.key()).step) + 1);
        Ok(())
    }

    /// Signs a version of this peer's own, in the present step. Its blocks must be in the store.
    pub fn write(
        &mut self,
        successor: Successor,
        opened: impl FnOnce(&Entry) -> Opened,
        splices: Vec<Splice>,
    ) -> Arc<Entry> {
        let mut entry = [self.place(successor)];
        sign(&mut entry, self.documents.peers());
        let [entry] = entry;
        self.adopt(entry, opened, splices)
    }

    /// The first third of [`Self::write`], for a caller that has many entries to [`sign`] together.
    pub fn place(&self, successor: Successor) -> Entry {
        let documents = self.documents;
        let is_restricted = successor.id == documents.restricted_id(successor.space, &successor.name);
        let step = if is_restricted { 0 } else { self.step.unwrap_or(1) };
        successor.place(&Pen {
            key: documents.key(),
            run: documents.0.run,
            step,
            time: documents.peers().now(),
        })
    }

    /// The last third of [`Self::write`].
    pub fn adopt(
        &mut self,
        entry: Entry,
        opened: impl FnOnce(&Entry) -> Opened,
        splices: Vec<Splice>,
    ) -> Arc<Entry> {
        let entry = Arc::new(entry);
        self.records.push(Past { entry: entry.clone(), splices }.record());
        if let Some(listed) = Listed::merged(self.listing.get(&entry.id), &entry) {
            self.set(listed.holding(entry.content.is_some().then(|| entry.clone()), opened(&entry)));
        }
        entry
    }
}

impl Documents {
    /// Makes all that has been learnt so far durable.
    pub(crate) fn flush(&self) -> Result<()> {
        self.amend(Durability::Now, |draft| {
            draft.flushes = true;
            Ok(())
        })
    }

    /// Runs `change` on a draft and commits it. If either fails, nothing has changed.
    ///
    /// [`Durability::Later`] is for what was learnt from others and can be learnt again. That is
    /// published even if the disk is full, so that reads go on, and is written with the next commit.
    pub(crate) fn amend<T>(
        &self,
        durability: Durability,
        change: impl FnOnce(&mut Draft) -> Result<T>,
    ) -> Result<T> {
        let writer = self.store().writer();
        let (records, changed) = Default::default();
        let mut draft = Draft {
            documents: self,
            writer,
            listing: self.listing(),
            records,
            changed,
            step: None,
            flushes: false,
        };
        let value = change(&mut draft)?;
        let Draft { mut writer, listing, mut records, changed, step, flushes, .. } = draft;
        let mut unsaved = self.0.unsaved.lock();
        records.extend(changed.union(&unsaved).map(|id| match listing.get(id) {
            Some(listed) => Record::set(table::LISTED, &id.0, listed),
            None => Record::remove(table::LISTED, &id.0),
        }));
        records
            .extend(step.filter(|_| !changed.is_empty()).map(|step| Record::set(table::PEER, STEP, &step)));
        if records.is_empty() && !flushes {
            return Ok(value);
        }
        match writer.commit(records.into_iter().map(|record| record.0).collect(), durability) {
            Ok(()) => unsaved.clear(),
            Err(error) if durability == Durability::Now => return Err(error.into()),
            Err(_) => unsaved.extend(&changed),
        }
        // The old listing may be the last owner of a large document, which is freed outside the locks.
        let _old = std::mem::replace(&mut *self.0.listing.write(), listing);
        self.0.observers.lock().iter().for_each(|observer| observer(self.snapshot(), &changed));
        drop((unsaved, writer));
        self.0.changes.send_modify(|count| *count += 1);
        if step.is_some() && !changed.is_empty() {
            self.announce();
        }
        Ok(value)
    }
}
