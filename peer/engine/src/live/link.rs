//! All that one peer follows at another, on one stream. Nothing is sent while nothing changes.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axml_documents::FullName;
use axml_live::{Outline, Patch, Rows};
use axml_net::{PeerName, Stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, mpsc};

use super::answer::Trouble;
use super::watcher::LINGER;
use super::{Cancel, Task, hub, pushed, stage};
use crate::Engine;

pub const PROTOCOL: &str = "feeds/2";
/// A peer that lets this much wait is cut off. It then starts its watches again.
const MAX_WAITING: usize = 256 << 20;
/// Longer messages are decoded off the reactor.
const SHORT: usize = 64 << 10;

#[derive(Serialize, Deserialize)]
pub enum Order {
    Feeds(hub::Order),
    Outline(FullName),
    List(pushed::Order),
    Stage(stage::Order),
}

#[derive(Serialize, Deserialize)]
pub enum Update {
    /// All the rows. Those of feeds add up in any order, so there a change may overtake them.
    First(Rows),
    Change(Rows),
    Outline(Outline),
    Patches(Vec<Patch>),
    /// Why a stage is behind, until it next sends rows.
    Troubled(Vec<Trouble>),
    /// Nothing more will come, for this reason.
    Broken(String),
}

/// Must not wait.
pub type Outlet = Arc<dyn Fn(Update) + Send + Sync>;

#[derive(Serialize, Deserialize)]
enum Ask {
    Open(u64, Order),
    Acknowledge(u64),
    Close(u64),
}

pub struct Link {
    asks: mpsc::UnboundedSender<Ask>,
    outlets: HashMap<u64, Outlet>,
}

pub type Links = Mutex<HashMap<PeerName, Link>>;

/// The work that this peer does for an order. It stops when dropped.
#[derive(Default)]
pub struct Served {
    feeds: Option<hub::Opened>,
    task: Option<Task>,
    cancel: Cancel,
    acknowledged: Arc<Notify>,
    is_stage: bool,
}

fn serve(engine: &Engine, caller: &PeerName, order: Order, outlet: Outlet) -> Served {
    let (here, mut served) = (engine.clone(), Served::default());
    match order {
        Order::Feeds(order) => served.feeds = Some(engine.live().jobs.open(order, outlet)),
        Order::Outline(name) => {
            let state = engine.documents().snapshot();
            let reply = async move {
                outlet(match here.live().light.run(move || hub::outline(&state, &name)).await {
                    Some(Ok(outline)) => Update::Outline(outline),
                    Some(Err(error)) => Update::Broken(error.message().into()),
                    None => Update::Broken(hub::BUG.into()),
                });
            };
            served.task = Some(engine.spawn(reply));
        }
        Order::List(order) => {
            let work =
                pushed::serve(here, order, outlet, served.cancel.0.clone(), served.acknowledged.clone());
            served.task = Some(engine.spawn(work));
        }
        Order::Stage(order) => {
            (served.task, served.is_stage) =
                (Some(engine.spawn(stage::serve(here, caller.clone(), order, outlet))), true);
        }
    }
    served
}

/// An order at some peer, which ends when this is dropped.
pub enum Subscription {
    Here(Served),
    There { engine: Engine, peer: PeerName, key: u64 },
}

impl Subscription {
    /// Says that the last patches are stored.
    pub fn acknowledge(&self) {
        match self {
            Self::Here(served) => served.acknowledged.notify_one(),
            Self::There { engine, peer, key } => {
                engine
                    .live()
                    .links
                    .lock()
                    .get(peer)
                    .inspect(|link| _ = link.asks.send(Ask::Acknowledge(*key)));
            }
        }
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        if let Self::There { engine, peer, key } = self
            && let Some(link) = engine.live().links.lock().get_mut(peer)
            && link.outlets.remove(key).is_some()
        {
            _ = link.asks.send(Ask::Close(*key));
        }
    }
}

/// `caller` is the peer that has this one ask.
pub fn subscribe(
    engine: &Engine,
    peer: &PeerName,
    caller: &PeerName,
    order: Order,
    outlet: Outlet,
) -> Subscription {
    if peer == engine.network().name() {
        return Subscription::Here(serve(engine, caller, order, outlet));
    }
    let (key, mut links) = (fastrand::u64(..), engine.live().links.lock());
    let link = links.entry(peer.clone()).or_insert_with(|| {
        let (asks, queued) = mpsc::unbounded_channel();
        engine.network().runtime().spawn(carry(engine.clone(), peer.clone(), queued));
        Link { asks, outlets: HashMap::new() }
    });
    link.outlets.insert(key, outlet);
    _ = link.asks.send(Ask::Open(key, order));
    Subscription::There { engine: engine.clone(), peer: peer.clone(), key }
}

/// The watcher's end. When it fails, so does every feed on it.
async fn carry(engine: Engine, peer: PeerName, mut asks: mpsc::UnboundedReceiver<Ask>) {
    if let Ok(stream) = engine.network().open(&peer, PROTOCOL).await {
        let (mut sender, mut receiver) = stream.split();
        let send = async {
            loop {
                sender.send_message(&asks.recv().await?).await.ok()?;
            }
        };
        let receive = async {
            loop {
                let frame = receiver.recv_idle().await.ok()??;
                let is_short = frame.len() <= SHORT;
                let decode = move || postcard::from_bytes::<(u64, Update)>(&frame).ok();
                let (key, update) =
                    if is_short { decode()? } else { tokio::task::spawn_blocking(decode).await.ok()?? };
                let outlet = engine.live().links.lock().get(&peer)?.outlets.get(&key).cloned();
                outlet.inspect(|outlet| outlet(update));
            }
        };
        let _: Option<()> = tokio::select! { end = send => end, end = receive => end };
    }
    let link = engine.live().links.lock().remove(&peer);
    link.iter()
        .flat_map(|link| link.outlets.values())
        .for_each(|outlet| outlet(Update::Broken(format!("{peer} is away"))));
}

/// Updates on their way to a watcher.
struct Outbox {
    frames: mpsc::UnboundedSender<Vec<u8>>,
    bytes: AtomicUsize,
    overflowed: Notify,
}

impl Outbox {
    fn post(&self, key: u64, update: &Update) {
        match postcard::to_stdvec(&(key, update)) {
            Ok(frame) if frame.len() > MAX_WAITING => {
                self.post(key, &Update::Broken("its rows take over 256 MiB".into()))
            }
            // The count is not taken back, so no later frame can pass the one that is lost.
            Ok(frame) if self.bytes.fetch_add(frame.len(), Relaxed) <= MAX_WAITING => {
                drop(self.frames.send(frame))
            }
            _ => {
                self.bytes.fetch_add(MAX_WAITING, Relaxed);
                self.overflowed.notify_one();
            }
        }
    }
}

/// The source's end.
pub async fn attend(engine: Engine, stream: Stream) {
    let (caller, mut open) = (stream.peer().clone(), HashMap::<u64, Served>::new());
    let ((mut sender, mut receiver), (frames, mut queued)) = (stream.split(), mpsc::unbounded_channel());
    let outbox = Arc::new(Outbox { frames, bytes: AtomicUsize::new(0), overflowed: Notify::new() });
    let send = async {
        loop {
            let frame = queued.recv().await?;
            sender.feed(&frame).await.ok()?;
            outbox.bytes.fetch_sub(frame.len(), Relaxed);
            if queued.is_empty() {
                sender.flush().await.ok()?;
            }
        }
    };
    let receive = async {
        loop {
            match postcard::from_bytes(&receiver.recv_idle().await.ok()??).ok()? {
                Ask::Close(key) => drop(open.remove(&key)),
                Ask::Acknowledge(key) => {
                    open.get(&key).into_iter().for_each(|served| served.acknowledged.notify_one())
                }
                Ask::Open(key, order) => {
                    let outbox = outbox.clone();
                    open.insert(
                        key,
                        serve(&engine, &caller, order, Arc::new(move |update| outbox.post(key, &update))),
                    );
                }
            }
        }
    };
    let _: Option<()> = tokio::select! {
        biased;
        () = outbox.overflowed.notified() => None,
        end = send => end,
        end = receive => end,
    };
    drop((sender, receiver, queued));
    // The windows of a plan are still there if its receiver comes back soon.
    open.retain(|_, served| served.is_stage);
    if !open.is_empty() {
        tokio::time::sleep(LINGER).await;
    }
}

#[test]
fn a_watcher_that_lets_too_much_wait_is_cut_off_for_good() {
    use futures::FutureExt;
    let ((frames, queued), update) = (mpsc::unbounded_channel(), Update::Change(Rows::new()));
    let outbox = Outbox { frames, bytes: AtomicUsize::new(256 << 20), overflowed: Notify::new() };
    let post = || {
        outbox.post(0, &update);
        (queued.len(), outbox.overflowed.notified().now_or_never().is_some())
    };
    assert_eq!([post(), post()], [(1, false), (1, true)]);
    outbox.bytes.fetch_sub(256 << 20, Relaxed);
    assert_eq!(post(), (1, true));
}
