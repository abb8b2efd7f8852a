//! Hashing and writing a large document's pages while the rest of it is still being parsed.

use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::JoinHandle;

use axml_store::Block;
use axml_tree::Page;
use parking_lot::Mutex;

use crate::Documents;
use crate::merkle::page_block;

/// Pages go to the writing thread in batches of this size. A smaller document never starts one.
const BATCH_BYTES: usize = 1 << 20;
const BATCHES_AHEAD: usize = 256;

/// Work done ahead of a `put`. It is only a head start: the commit writes whatever is still
/// missing, and pages of a document that is never put are reclaimed.
pub struct Staging(Arc<Mutex<State>>);

struct State {
    documents: Documents,
    batch: Vec<Page>,
    bytes: usize,
    worker: Option<(SyncSender<Vec<Page>>, JoinHandle<()>)>,
}

impl Documents {
    pub fn stage(&self) -> Staging {
        Staging(Arc::new(Mutex::new(State {
            documents: self.clone(),
            batch: Vec::new(),
            bytes: 0,
            worker: None,
        })))
    }
}

impl Staging {
    /// To be called with each page that the reader finishes.
    pub fn observer(&self) -> Arc<dyn Fn(&Page) + Send + Sync> {
        let state = self.0.clone();
        Arc::new(move |page| state.lock().push(page))
    }

    /// Waits for the pages that are being written.
    pub fn finish(self) {
        let worker = self.0.lock().worker.take();
        if let Some((sender, thread)) = worker {
            drop(sender);
            thread.join().ok();
        }
    }
}

impl State {
    fn push(&mut self, page: &Page) {
        self.bytes += page.bytes().len();
        self.batch.push(page.clone());
        if self.bytes < BATCH_BYTES {
            return;
        }
        self.bytes = 0;
        if self.worker.is_none() {
            self.worker = start(self.documents.clone());
        }
        let batch = std::mem::take(&mut self.batch);
        if let Some((sender, _)) = &self.worker {
            sender.try_send(batch).ok();
        }
    }
}

fn start(documents: Documents) -> Option<(SyncSender<Vec<Page>>, JoinHandle<()>)> {
    let (sender, batches) = sync_channel::<Vec<Page>>(BATCHES_AHEAD);
    let work = move || {
        for batch in batches {
            let blocks: Vec<Block> = batch.iter().map(page_block).collect();
            // The commit meets the same failure, and reports it.
            if documents.store().writer().add(&blocks).is_err() {
                break;
            }
        }
    };
    Some((sender, std::thread::Builder::new().name("staging".into()).spawn(work).ok()?))
}
