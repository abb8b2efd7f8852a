//! Writing a large document's pages while the rest of it is still being built.
//!
//! The builder's thread hashes each page. A second thread appends pages to the log and, once they are
//! synced, hands back views of them there. So a document of any size takes a few megabytes of heap.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::thread::JoinHandle;

use axml_store::{Block, Store, StoreError};
use axml_tree::{Page, PageObserver};
use parking_lot::Mutex;

use crate::content::stored_bytes;
use crate::merkle::page_block;
use crate::{Documents, Result};

/// Pages go to the writing thread in batches of this size.
const BATCH_BYTES: usize = 1 << 20;
/// The first pages go in smaller ones, so that a short input leaves little for its commit to write. One
/// that is shorter than such a batch starts no thread.
const FIRST_PAGES: usize = 256;
const FIRST_BATCH_BYTES: usize = 256 << 10;
/// The builder waits once it is this far ahead of the disk.
const BATCHES_AHEAD: usize = 8;

/// Pages, each with its number in the document.
type Batch = Vec<(usize, Page)>;

/// Work done ahead of the commit of one document. It is only a head start: the commit writes whatever
/// is still missing, and pages of a document that is never committed are reclaimed.
pub struct Staging(Arc<Shared>);

struct Shared {
    store: Arc<Store>,
    state: Mutex<State>,
    has_failed: AtomicBool,
}

#[derive(Default)]
struct State {
    batch: Batch,
    bytes: usize,
    worker: Option<Worker>,
}

struct Worker {
    built: SyncSender<Batch>,
    mapped: Receiver<Batch>,
    thread: JoinHandle<Result<(), StoreError>>,
}

impl Documents {
    /// Starts on a document that is about to be read or edited, and then committed.
    pub fn stage(&self) -> Staging {
        let (state, has_failed) = Default::default();
        Staging(Arc::new(Shared { store: self.0.store.clone(), state, has_failed }))
    }
}

impl Staging {
    /// For the one builder that makes the document.
    pub fn observer(&self) -> PageObserver {
        let shared = self.0.clone();
        Arc::new(move |pages| shared.observe(pages))
    }

    /// The input, which fails once writing has: the rest of its pages would all stay in memory.
    pub fn gate(&self, input: impl Read) -> impl Read {
        Gate { input, has_failed: &self.0.has_failed }
    }

    /// Waits for the pages that are being written.
    pub fn finish(self) -> Result<()> {
        let Some(Worker { built, thread, .. }) = self.0.state.lock().worker.take() else { return Ok(()) };
        drop(built);
        Ok(thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?)
    }
}

impl Shared {
    fn observe(&self, pages: &mut [Page]) {
        let Some(page) = pages.last().filter(|page| page.is_built()) else { return };
        // The page keeps its hash, and is in this core's cache now.
        page.hash();
        let State { batch, bytes, worker } = &mut *self.state.lock();
        batch.push((pages.len() - 1, page.clone()));
        *bytes += page.bytes().len();
        if *bytes < if pages.len() <= FIRST_PAGES { FIRST_BATCH_BYTES } else { BATCH_BYTES } {
            return;
        }
        let (batch, _) = (std::mem::take(batch), std::mem::take(bytes));
        *worker = worker.take().or_else(|| Worker::start(self.store.clone()).ok());
        let Some(Worker { built, mapped, .. }) = worker else { return };
        self.has_failed.store(built.send(batch).is_err(), Relaxed);
        for (number, page) in mapped.try_iter().flatten() {
            pages[number] = page;
        }
    }
}

impl Worker {
    fn start(store: Arc<Store>) -> io::Result<Self> {
        let ((built, batches), (views, mapped)) = (sync_channel(BATCHES_AHEAD), channel());
        let thread = std::thread::Builder::new().name("staging".into());
        Ok(Self { built, mapped, thread: thread.spawn(move || write(&store, batches, views))? })
    }
}

fn write(store: &Store, batches: Receiver<Batch>, views: Sender<Batch>) -> Result<(), StoreError> {
    let mut unsynced = Batch::new();
    for batch in batches {
        let blocks: Vec<Block> = batch.iter().map(|(_, page)| page_block(page)).collect();
        store.writer().add(&blocks)?;
        unsynced.extend(batch);
        let mut mapped = Batch::new();
        unsynced.retain(|(number, page)| {
            let Some(bytes) = stored_bytes(store, page) else { return true };
            mapped.extend(page.moved_to(bytes).map(|page| (*number, page)));
            false
        });
        views.send(mapped).ok();
    }
    Ok(())
}

struct Gate<'a, R> {
    input: R,
    has_failed: &'a AtomicBool,
}

impl<R: Read> Read for Gate<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_failed.load(Relaxed) {
            return Err(io::Error::other("its pages cannot be stored"));
        }
        self.input.read(buffer)
    }
}
