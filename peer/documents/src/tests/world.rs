//! A network of peers in one thread, in which everything that happens follows from a seed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use axml_store::disk::MemoryDisk;
use axml_store::{Hash, Store};
use bytes::Bytes;
use futures::future::BoxFuture;
use parking_lot::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};

use super::{name, xml};
use crate::protocol::Request;
use crate::{Documents, Entry, Error, Expect, KeyId, Member, PeerName, Peers, Quorum, Result, Space};

/// Peers are numbered from 1, as they are named.
#[derive(Clone)]
pub struct World(Arc<Mutex<State>>);

pub struct State {
    pub random: fastrand::Rng,
    nodes: Vec<Node>,
    cut: BTreeSet<(usize, usize)>,
    born: Instant,
    /// The share of messages that are lost, and the longest delay of the others in milliseconds.
    pub loss: f64,
    pub delay: u64,
    pub bytes: usize,
    /// After this many more requests for pages, they fail.
    pub page_requests_left: Option<usize>,
}

#[derive(Default)]
struct Node {
    disk: MemoryDisk,
    documents: Option<Documents>,
    run: u32,
    removed: bool,
}

struct Port {
    world: World,
    me: usize,
    run: u32,
}

fn peer_name(number: usize) -> PeerName {
    format!("p{number}").parse().unwrap()
}

fn signature(signer: &PeerName, statement: &[u8]) -> Bytes {
    Hash::of(&[signer.as_bytes(), statement].concat()).0.to_vec().into()
}

impl State {
    fn linked(&self, a: usize, b: usize) -> bool {
        [a, b].iter().all(|peer| self.nodes[peer - 1].documents.is_some())
            && !self.cut.contains(&(a.min(b), a.max(b)))
    }
}

impl Port {
    fn members(&self, removed: bool) -> Vec<Member> {
        let state = self.world.state();
        let member = |other| Member {
            name: peer_name(other),
            key: KeyId(other as u64),
            connected: state.linked(self.me, other),
        };
        let is_listed = |other: &usize| *other != self.me && state.nodes[other - 1].removed == removed;
        (1..=state.nodes.len()).filter(is_listed).map(member).collect()
    }

    /// Takes a message one way, and returns the run of `to` at its arrival.
    async fn carry(&self, to: usize, message: &[u8]) -> Result<(Documents, u32)> {
        let delay = {
            let mut state = self.world.state();
            let most = state.delay;
            state.random.u64(1..=most)
        };
        sleep(Duration::from_millis(delay)).await;
        let mut state = self.world.state();
        state.bytes += message.len();
        let arrives = state.random.f64() >= state.loss
            && state.linked(self.me, to)
            && state.nodes[self.me - 1].run == self.run;
        let node = &state.nodes[to - 1];
        node.documents
            .clone()
            .filter(|_| arrives)
            .map(|documents| (documents, node.run))
            .ok_or_else(|| away(to))
    }
}

fn away(peer: usize) -> Error {
    Error::Away { peer: peer_name(peer), message: format!("peer p{peer} is unreachable") }
}

impl Peers for Port {
    fn me(&self) -> Member {
        Member { name: peer_name(self.me), key: KeyId(self.me as u64), connected: true }
    }

    fn others(&self) -> Vec<Member> {
        self.members(false)
    }

    fn former(&self) -> Vec<Member> {
        self.members(true)
    }

    fn sign(&self, statement: &[u8]) -> Bytes {
        signature(&peer_name(self.me), statement)
    }

    fn verify(&self, signer: KeyId, statement: &[u8], claimed: &[u8]) -> bool {
        signature(&peer_name(signer.0 as usize), statement) == claimed
    }

    fn now(&self) -> u64 {
        self.world.state().born.elapsed().as_millis() as u64
    }

    fn run(&self) -> u32 {
        self.run
    }

    fn call(&self, peer: &PeerName, request: Bytes) -> BoxFuture<'_, Result<Bytes>> {
        let to: usize = peer[1..].parse().unwrap();
        Box::pin(async move {
            if let (Ok(Request::Blocks(_)), Some(left)) =
                (postcard::from_bytes(&request), &mut self.world.state().page_requests_left)
            {
                *left = left.checked_sub(1).ok_or_else(|| away(to))?;
            }
            let (documents, run) = self.carry(to, &request).await?;
            let reply = documents.answer(&peer_name(self.me), &request).await;
            if self.carry(to, &reply).await?.1 == run { Ok(reply) } else { Err(away(to)) }
        })
    }
}

impl World {
    /// Runs `story` on a new world, with a clock that jumps whenever everything waits.
    pub fn run(size: usize, seed: u64, story: impl AsyncFnOnce(&World)) {
        let runtime =
            tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(async {
            let world = Self(Arc::new(Mutex::new(State {
                random: fastrand::Rng::with_seed(seed),
                nodes: (0..size).map(|_| Node::default()).collect(),
                cut: BTreeSet::new(),
                born: Instant::now(),
                loss: 0.0,
                delay: 5,
                bytes: 0,
                page_requests_left: None,
            })));
            (1..=size).for_each(|peer| world.start(peer));
            story(&world).await;
            // Peers and the world refer to each other.
            world.state().nodes.iter_mut().for_each(|node| node.documents = None);
        });
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock()
    }

    pub fn try_at(&self, peer: usize) -> Option<Documents> {
        self.state().nodes[peer - 1].documents.clone()
    }

    pub fn at(&self, peer: usize) -> Documents {
        self.try_at(peer).unwrap()
    }

    pub fn running(&self) -> Vec<Documents> {
        self.state().nodes.iter().filter_map(|node| node.documents.clone()).collect()
    }

    pub fn disk(&self, peer: usize) -> MemoryDisk {
        self.state().nodes[peer - 1].disk.clone()
    }

    /// Starts a peer unless it is running or has been removed.
    pub fn start(&self, peer: usize) {
        if self.try_at(peer).is_some() || self.state().nodes[peer - 1].removed {
            return;
        }
        let run = self.state().random.u32(..);
        let store = Store::on(Arc::new(self.disk(peer)), Default::default()).unwrap();
        let port = Arc::new(Port { world: self.clone(), me: peer, run });
        let documents = Documents::over(store, port, tokio::runtime::Handle::current()).unwrap();
        let size = {
            let mut state = self.state();
            (state.nodes[peer - 1].documents, state.nodes[peer - 1].run) = (Some(documents), run);
            state.nodes.len()
        };
        (1..=size).filter(|other| *other != peer).for_each(|other| self.tell(peer, other));
    }

    /// Cuts a peer's power.
    pub fn crash(&self, peer: usize) {
        let seed = self.state().random.u64(..);
        let disk = self.disk(peer).after_power_cut(seed);
        self.crash_onto(peer, disk);
    }

    /// Stops a peer, and gives it another folder for its next start.
    pub fn crash_onto(&self, peer: usize, disk: MemoryDisk) {
        let old = std::mem::replace(&mut self.state().nodes[peer - 1], Node { disk, ..Node::default() });
        old.documents.iter().for_each(Documents::close);
        self.running().iter().for_each(|other| other.reconcile(None));
    }

    pub fn restart(&self, peer: usize) {
        self.crash(peer);
        self.start(peer);
    }

    pub fn remove(&self, peer: usize) {
        self.crash(peer);
        self.state().nodes[peer - 1].removed = true;
        self.running().iter().for_each(|other| other.reconcile(None));
    }

    pub fn set_link(&self, a: usize, b: usize, up: bool) {
        let pair = (a.min(b), a.max(b));
        let changed = if up { self.state().cut.remove(&pair) } else { self.state().cut.insert(pair) };
        if changed {
            self.tell(a, b);
        }
    }

    /// Cuts a peer off from all the others, or joins it to them again.
    pub fn set_links(&self, peer: usize, up: bool) {
        let size = self.state().nodes.len();
        (1..=size).filter(|other| *other != peer).for_each(|other| self.set_link(peer, other, up));
    }

    fn tell(&self, a: usize, b: usize) {
        let linked = self.state().linked(a, b);
        for (peer, other) in [(a, b), (b, a)] {
            self.try_at(peer)
                .iter()
                .for_each(|documents| documents.reconcile(linked.then(|| peer_name(other)).as_ref()));
        }
    }

    /// Long enough for the slowest retry.
    pub async fn settle(&self) {
        sleep(Duration::from_secs(70)).await;
    }

    /// The bytes sent from the start of `action` until all has settled.
    pub async fn traffic(&self, action: impl AsyncFnOnce()) -> usize {
        let before = self.state().bytes;
        action().await;
        self.settle().await;
        self.state().bytes - before
    }

    pub fn put(&self, peer: usize, name: &str, text: &str) -> Arc<Entry> {
        self.at(peer).put(name, xml(text), Expect::Any).unwrap()
    }

    pub fn delete(&self, peer: usize, name: &str) -> Arc<Entry> {
        self.at(peer).remove(Space::Document, name, Expect::Any).unwrap()
    }

    pub async fn replicate(&self, peer: usize, pattern: &str) {
        self.at(peer).replicate(pattern, None).await.unwrap();
    }

    /// Promotes `d@p1` at `peer`.
    pub async fn promote(&self, peer: usize, quorum: Quorum) -> Result<Arc<Entry>, String> {
        self.at(peer)
            .promote(Space::Document, &name("d@p1"), None, quorum)
            .await
            .map_err(|error| error.to_string())
    }

    /// A document as a query at `peer` would see it, marked if stale, or the error's code.
    pub async fn read(&self, peer: usize, full_name: &str) -> String {
        match self.at(peer).fetch(Space::Document, &name(full_name), false).await {
            Ok(fetched) => {
                format!("{}{}", fetched.document().to_xml(), if fetched.stale { " (stale)" } else { "" })
            }
            Err(error) => error.code().into(),
        }
    }

    /// What `peer` has on its own disk.
    pub fn held(&self, peer: usize, full_name: &str) -> Option<String> {
        let snapshot = self.at(peer).snapshot();
        Some(snapshot.document(snapshot.find(Space::Document, &name(full_name))?).ok()?.to_xml())
    }
}
