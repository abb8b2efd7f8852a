//! One connection to a member: its streams, its signs of life, and the roster kept in step over it.

use std::collections::{HashSet, VecDeque};
use std::fmt::Display;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::behaviour::{Connection, MAX_STREAMS, Opener};
use crate::gauge::Gauge;
use crate::roster::{Entry, EntryId};
use crate::shared::{Counters, Shared};
use crate::swarm::DIAL_TIMEOUT;
use crate::{Error, PeerName, PublicKey, Receiver, Result, Sender, Stream};

/// Silence is counted in ticks, so that a pause of this process is not blamed on the other.
const TICK: Duration = Duration::from_millis(250);
const PROBE_WHEN_AWAITED: u32 = 3;
const PROBE_WHEN_IDLE: u32 = 120;
const GIVE_UP_AFTER_PROBE: u32 = 12;
/// The ticks at which a new link is timed. One sample is not enough: a peer that has just started is busy.
const MEASURE_AT: [u32; 3] = [0, 1, 4];

/// Each side may open a little under half of what the connection can carry.
const MAX_OPENED: usize = MAX_STREAMS / 2 - 48;

/// Asks that the other end be brought up to date, and is answered once it is.
type Settled = oneshot::Sender<()>;

#[derive(Serialize, Deserialize)]
enum Control {
    News(Vec<Entry>),
    Ping,
    Pong,
}

pub(crate) struct Link {
    pub key: PublicKey,
    pub closed: CancellationToken,
    name: OnceLock<PeerName>,
    opener: Opener,
    permits: Arc<Semaphore>,
    pub counters: Arc<Counters>,
    born: Instant,
    waiters: AtomicUsize,
    heard: AtomicBool,
    frozen: AtomicBool,
    pub gauge: Gauge,
    pings: OnceLock<mpsc::Sender<Settled>>,
}

/// While one of these lives, silence from the peer is suspect.
pub(crate) struct Waiting(Arc<Link>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.waiters.fetch_sub(1, Relaxed);
    }
}

/// All links tick together, so that an idle peer wakes as seldom with fifty members as with one.
async fn next_tick() {
    static ORIGIN: OnceLock<tokio::time::Instant> = OnceLock::new();
    let origin = *ORIGIN.get_or_init(tokio::time::Instant::now);
    let ticks = origin.elapsed().as_millis() / TICK.as_millis() + 1;
    tokio::time::sleep_until(origin + Duration::from_millis((ticks * TICK.as_millis()) as u64)).await;
}

impl Link {
    pub fn new(connection: &Connection, counters: Arc<Counters>) -> Arc<Self> {
        Arc::new(Self {
            key: connection.key,
            closed: connection.closed.clone(),
            name: OnceLock::new(),
            opener: connection.opener.clone(),
            permits: Arc::new(Semaphore::new(MAX_OPENED)),
            counters,
            born: Instant::now(),
            waiters: AtomicUsize::new(0),
            heard: AtomicBool::new(true),
            frozen: AtomicBool::new(false),
            gauge: Gauge::default(),
            pings: OnceLock::new(),
        })
    }

    pub fn name(&self) -> &PeerName {
        static STRANGER: OnceLock<PeerName> = OnceLock::new();
        self.name
            .get()
            .unwrap_or_else(|| STRANGER.get_or_init(|| PeerName::new("unknown").expect("a valid name")))
    }

    pub fn set_name(&self, name: PeerName) {
        let _ = self.name.set(name);
    }

    /// Past the limit this fails rather than waits: peers that call each other would deadlock.
    pub async fn open(self: &Arc<Self>) -> Result<Stream> {
        let permit =
            self.permits.clone().try_acquire_owned().map_err(|_| Error::Busy(self.name().clone()))?;
        let _waiting = self.waiting();
        let raw = self
            .closed
            .run_until_cancelled(self.opener.open())
            .await
            .flatten()
            .ok_or_else(|| self.broken())?;
        Ok(Stream::new(raw, self.clone(), Some(permit)))
    }

    /// Whether the other end has taken in the roster as it is now.
    pub async fn settle(self: &Arc<Self>) -> bool {
        let Some(pings) = self.pings.get() else { return false };
        let _waiting = self.waiting();
        let (done, settled) = oneshot::channel();
        pings.send(done).await.is_ok() && settled.await.is_ok()
    }

    pub fn waiting(self: &Arc<Self>) -> Waiting {
        self.waiters.fetch_add(1, Relaxed);
        Waiting(self.clone())
    }

    pub fn heard(&self) {
        self.heard.store(true, Relaxed);
    }

    pub fn count_sent(&self, bytes: usize) {
        self.counters.sent.fetch_add(bytes as u64, Relaxed);
    }

    pub fn count_received(&self, bytes: usize) {
        self.counters.received.fetch_add(bytes as u64, Relaxed);
        self.heard();
    }

    pub fn is_twin_of(&self, other: &Link) -> bool {
        self.born < other.born + DIAL_TIMEOUT
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    pub fn broken(&self) -> Error {
        let peer = self.name().clone();
        if self.is_frozen() {
            Error::Unreachable { peer, reason: "it stopped answering".into() }
        } else if self.closed.is_cancelled() {
            Error::Unreachable { peer, reason: "the connection was lost".into() }
        } else {
            Error::Broken { peer }
        }
    }

    pub fn misunderstood(&self, reason: impl Display) -> Error {
        Error::Protocol { peer: self.name().clone(), reason: reason.to_string() }
    }

    /// Puts a greeted connection to work until it ends. `known` is what the other end has of the
    /// roster.
    pub fn start(
        self: &Arc<Self>,
        shared: Arc<Shared>,
        mut inbound: mpsc::Receiver<libp2p::Stream>,
        control: Stream,
        known: HashSet<EntryId>,
    ) {
        let (pings, requests) = mpsc::channel(16);
        let _ = self.pings.set(pings.clone());
        shared.attach(self.clone());
        let link = self.clone();
        tokio::spawn(async move {
            let dispatch = async {
                while let Some(raw) = inbound.recv().await {
                    tokio::spawn(shared.clone().dispatch(Stream::new(raw, link.clone(), None)));
                }
            };
            let (sender, receiver) = control.split();
            tokio::select! {
                _ = link.converse(&shared, sender, receiver, requests, known) => {}
                () = link.monitor(pings) => {}
                () = dispatch => {}
            }
            link.closed.cancel();
            shared.detach(&link);
        });
    }

    /// Returns when the peer has been silent for too long.
    async fn monitor(&self, pings: mpsc::Sender<Settled>) {
        let probe = || drop(pings.try_send(oneshot::channel().0));
        let mut age = 0u32;
        let (mut silent, mut probed_at) = (0, None);
        while probed_at.is_none_or(|at| silent < at + GIVE_UP_AFTER_PROBE) {
            if age > 0 {
                next_tick().await;
            }
            if MEASURE_AT.contains(&age) {
                probe();
            }
            age = age.saturating_add(1);
            silent += 1;
            let patience = if self.waiters.load(Relaxed) > 0 { PROBE_WHEN_AWAITED } else { PROBE_WHEN_IDLE };
            if self.heard.swap(false, Relaxed) {
                (silent, probed_at) = (0, None);
            } else if probed_at.is_none() && silent >= patience {
                probed_at = Some(silent);
                probe();
            }
        }
        self.frozen.store(true, Relaxed);
    }

    async fn converse(
        &self,
        shared: &Arc<Shared>,
        mut sender: Sender,
        mut receiver: Receiver,
        mut requests: mpsc::Receiver<Settled>,
        mut known: HashSet<EntryId>,
    ) -> Result<()> {
        let mut changes = shared.changes.subscribe();
        let mut unanswered: VecDeque<(Instant, Settled)> = VecDeque::new();
        let mut next = None;
        loop {
            // A peer outside the roster hears nothing more; it learns why when it next calls.
            let news =
                shared.read(|saved| saved.roster.contains(&self.key).then(|| saved.roster.news(&mut known)));
            let Some(news) = news else { return Ok(()) };
            if !news.is_empty() {
                sender.send_message(&Control::News(news)).await?;
            }
            if let Some(message) = next.take() {
                sender.send_message(&message).await?;
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(done) = requests.recv() => {
                    unanswered.push_back((Instant::now(), done));
                    next = Some(Control::Ping);
                }
                frame = receiver.recv_idle() => match receiver.decode(&frame?.unwrap_or_default())? {
                    Control::News(entries) => {
                        known.extend(entries.iter().map(Entry::id));
                        shared.learn(&self.key, entries)?;
                    }
                    Control::Ping => next = Some(Control::Pong),
                    Control::Pong => {
                        if let Some((sent, done)) = unanswered.pop_front() {
                            self.gauge.note_round_trip(sent.elapsed());
                            let _ = done.send(());
                        }
                    }
                }
            }
        }
    }
}
