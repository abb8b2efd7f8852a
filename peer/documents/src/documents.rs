//! The handle, its shared state, and its background tasks.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use axml_net::{Network, PeerName};
use axml_store::{Store, StoreError};
use parking_lot::{Mutex, RwLock};
use tokio::runtime::{Handle, RuntimeFlavor};
use tokio::sync::watch;

use crate::commit::Queue;
use crate::content::Heap;
use crate::copies::Copies;
use crate::listing::Listing;
use crate::records::{scan, table};
use crate::sync::Links;
use crate::{DocumentId, Entry, Error, KeyId, Listed, Member, Pattern, Peers, Result, Snapshot};

/// The folder of the store, inside a peer's folder.
pub const STORE_FOLDER: &str = "store";

/// The documents and services of a network, as one peer sees them. Clones share everything.
///
/// Methods that are not `async` may wait for the disk, so call them off the reactor's threads.
#[derive(Clone)]
pub struct Documents(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub store: Arc<Store>,
    peers: Arc<dyn Peers>,
    pub me: Member,
    pub run: u32,
    runtime: Handle,
    closed: watch::Sender<bool>,
    pub listing: RwLock<Listing>,
    pub changes: watch::Sender<u64>,
    pub observers: Mutex<Vec<crate::observe::Observer>>,
    /// Documents whose listing could not be written, for want of room.
    pub unsaved: Mutex<BTreeSet<DocumentId>>,
    /// Held by whoever writes this peer's own documents. It comes before the store's writer.
    pub turn: Mutex<()>,
    pub queue: Queue,
    /// Documents that take no write, because they are being handed over.
    pub moving: Mutex<BTreeSet<DocumentId>>,
    pub heap: Heap,
    pub reclaiming: crate::maintenance::Reclaiming,
    pub links: Mutex<Links>,
    /// Held while many entries are being fetched from one member.
    pub backlog: tokio::sync::Mutex<()>,
    pub copies: Copies,
    pub constraint: std::sync::OnceLock<crate::Constraint>,
    pub rights: RwLock<Arc<crate::Rights>>,
}

impl Documents {
    /// Opens the store in a peer's folder, and starts to serve and follow the other members.
    pub fn open(dir: &Path, network: Network) -> Result<Self> {
        let store = Store::open(&dir.join(STORE_FOLDER), false).map_err(|error| match error {
            StoreError::DamagedLog { .. } => Error::Unopenable(error),
            error => Error::Store(error),
        })?;
        let documents = Self::over(store, Arc::new(network.clone()), network.runtime().clone())?;
        let identity = network.identity();
        if identity.origin() != identity.key() {
            blocking(|| documents.sign_again(identity.key()))?;
        }
        crate::peers::attach(&documents, &network);
        documents.spawn(|documents| async move { documents.maintain().await });
        Ok(documents)
    }

    /// Runs over any store and any transport. On a runtime with one thread, a run is repeatable.
    pub fn over(store: Store, peers: Arc<dyn Peers>, runtime: Handle) -> Result<Self> {
        let mut listing = Listing::default();
        for (_, listed) in scan::<Listed>(&store, table::LISTED, b"")? {
            listing.set(listed);
        }
        let documents = Self(Arc::new(Shared {
            copies: Copies::load(&store)?,
            rights: RwLock::new(
                crate::records::read(&store, table::PEER, crate::restricted::RIGHTS)?.unwrap_or_default(),
            ),
            store: Arc::new(store),
            me: peers.me(),
            run: peers.run(),
            peers,
            runtime,
            closed: watch::Sender::new(false),
            listing: RwLock::new(listing),
            changes: watch::Sender::new(0),
            observers: Mutex::default(),
            unsaved: Mutex::default(),
            turn: Mutex::default(),
            queue: Queue::default(),
            moving: Mutex::default(),
            heap: Heap::default(),
            reclaiming: Default::default(),
            constraint: Default::default(),
            links: Mutex::default(),
            backlog: Default::default(),
        }));
        documents.review_all();
        documents.spawn(|documents| async move { documents.keep_copies().await });
        Ok(documents)
    }

    /// Stops the background tasks and brings the catalog up to date. No data depends on it.
    pub fn close(&self) {
        self.0.closed.send_replace(true);
        if let Err(error) = self.store().checkpoint(1) {
            tracing::warn!(%error, "the catalog was left behind the log");
        }
    }

    /// This peer's name.
    pub fn name(&self) -> &PeerName {
        &self.0.me.name
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { documents: self.clone(), listing: self.listing(), viewer: crate::Viewer::Me }
    }

    /// Counts up whenever a snapshot would differ: by a commit, news from a member, or a replica.
    pub fn changes(&self) -> watch::Receiver<u64> {
        self.0.changes.subscribe()
    }

    /// Whether this peer is the owner in that entry.
    pub fn owns(&self, entry: &Entry) -> bool {
        entry.epoch.key == self.key()
    }

    /// The owners that a pattern covers, in order: the one that it spells out, or the members that match.
    pub fn owners(&self, pattern: &Pattern) -> Vec<PeerName> {
        if let Some(owner) = pattern.literal_owner() {
            return PeerName::new(owner).into_iter().collect();
        }
        let members =
            self.peers().others().into_iter().map(|member| member.name).chain([self.name().clone()]);
        members.filter(|name| pattern.matches_owner(name)).collect::<BTreeSet<_>>().into_iter().collect()
    }

    pub(crate) fn key(&self) -> KeyId {
        self.0.me.key
    }

    pub(crate) fn store(&self) -> &Store {
        &self.0.store
    }

    pub(crate) fn peers(&self) -> &dyn Peers {
        &*self.0.peers
    }

    pub(crate) fn listing(&self) -> Listing {
        self.0.listing.read().clone()
    }

    /// Runs a task until it ends or [`Self::close`] is called.
    pub(crate) fn spawn<F: Future<Output = ()> + Send + 'static>(&self, task: impl FnOnce(Self) -> F) {
        let (mut closed, task) = (self.0.closed.subscribe(), task(self.clone()));
        self.0.runtime.spawn(async move {
            tokio::select! {
                biased;
                _ = closed.wait_for(|closed| *closed) => {}
                () = task => {}
            }
        });
    }
}

/// Does work that may wait for the disk from inside a task, letting other tasks move to another thread.
pub(crate) fn blocking<T>(work: impl FnOnce() -> T) -> T {
    match Handle::try_current().map(|runtime| runtime.runtime_flavor()) {
        Ok(RuntimeFlavor::MultiThread) => tokio::task::block_in_place(work),
        _ => work(),
    }
}

/// Pauses that double from a quarter of a second up to half a minute.
#[derive(Default)]
pub(crate) struct Backoff(u32);

impl Backoff {
    pub fn next(&mut self) -> Duration {
        self.0 = (self.0 + 1).min(8);
        Duration::from_millis(125 << self.0)
    }
}
