//! One connection to a member: its streams, and the roster kept in step over it.

use std::collections::VecDeque;
use std::fmt::Display;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::behaviour::{Connection, MAX_STREAMS, Opener};
use crate::contact::Counters;
use crate::gauge::Gauge;
use crate::pulse::Pulse;
use crate::roster::{Entry, Known, Roster};
use crate::route::{Route, Scope};
use crate::shared::Shared;
use crate::swarm::DIAL_TIMEOUT;
use crate::{Error, PeerName, PublicKey, Result, Stream, upkeep};

/// How often a relayed link that has a direct one beside it offers to close.
const OFFER_TO_CLOSE: Duration = Duration::from_secs(2);

/// While reads of this size arrive, their sender is told this often, since its own probes queue behind them.
const BULK: usize = 4096;
const REASSURE_EVERY: Duration = Duration::from_millis(500);

/// Each side may open a little under half of what the connection can carry.
const MAX_OPENED: usize = MAX_STREAMS / 2 - 48;

/// Asks that the other end be brought up to date, and is answered once it is.
type Settled = oneshot::Sender<()>;

#[derive(Serialize, Deserialize)]
pub(crate) enum Control {
    News(Vec<Entry>),
    Ping,
    Pong,
    /// The sender has no more use for this relayed link. The receiver closes it if it has none either.
    Spare,
}

pub(crate) struct Link {
    pub key: PublicKey,
    pub route: Route,
    pub closed: CancellationToken,
    name: OnceLock<PeerName>,
    opener: Opener,
    permits: Arc<Semaphore>,
    pub counters: Arc<Counters>,
    born: Instant,
    /// The control stream is one.
    streams: AtomicUsize,
    pub pulse: Pulse,
    bulk_arrived: Notify,
    pub gauge: Gauge,
    pings: OnceLock<mpsc::Sender<Settled>>,
}

/// While one of these lives, silence from the peer is suspect.
pub(crate) struct Waiting(Arc<Link>);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.pulse.stop_waiting();
    }
}

/// Held by a stream for as long as either half lives.
pub(crate) struct Lease {
    link: Arc<Link>,
    _permit: Option<OwnedSemaphorePermit>,
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.link.streams.fetch_sub(1, Relaxed);
    }
}

impl Link {
    pub fn new(connection: &Connection, counters: Arc<Counters>) -> Arc<Self> {
        Arc::new(Self {
            key: connection.key,
            route: connection.route,
            closed: connection.closed.clone(),
            name: OnceLock::new(),
            opener: connection.opener.clone(),
            permits: Arc::new(Semaphore::new(MAX_OPENED)),
            counters,
            born: Instant::now(),
            streams: AtomicUsize::new(0),
            pulse: Pulse::default(),
            bulk_arrived: Notify::new(),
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
        self.pulse.start_waiting();
        Waiting(self.clone())
    }

    pub fn lease(self: &Arc<Self>, permit: Option<OwnedSemaphorePermit>) -> Lease {
        self.streams.fetch_add(1, Relaxed);
        Lease { link: self.clone(), _permit: permit }
    }

    /// Makes the link a last resort until it answers a probe, and closes it if it does not.
    pub fn doubt(&self) {
        self.pulse.set_doubted(true);
        self.probe();
    }

    fn probe(&self) {
        if let Some(pings) = self.pings.get() {
            let _ = pings.try_send(oneshot::channel().0);
        }
    }

    /// The route through this member to others. One that listens only on loopback is not used so.
    pub fn as_relay(&self, roster: &Roster) -> Option<Route> {
        let is_outward = Scope::widest(&roster.seats().get(&self.key)?.addresses) > Scope::Machine;
        (is_outward && self.route.is_direct()).then_some(Route { relay: Some(self.key), ..self.route })
    }

    pub fn count_sent(&self, bytes: usize) {
        self.counters.sent.fetch_add(bytes as u64, Relaxed);
    }

    pub fn count_received(&self, bytes: usize) {
        self.counters.received.fetch_add(bytes as u64, Relaxed);
        self.pulse.heard();
        if bytes >= BULK && self.route.leaves_machine() {
            self.bulk_arrived.notify_one();
        }
    }

    pub fn is_twin_of(&self, other: &Link) -> bool {
        self.route.relay == other.route.relay && self.born < other.born + DIAL_TIMEOUT
    }

    pub fn broken(&self) -> Error {
        let peer = self.name().clone();
        if self.pulse.is_frozen() {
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
        mut connection: Connection,
        control: Stream,
        known: Known,
    ) {
        let (pings, requests) = mpsc::channel(16);
        let _ = self.pings.set(pings);
        shared.attach(self.clone());
        let link = self.clone();
        tokio::spawn(async move {
            let dispatch = async {
                while let Some(raw) = connection.inbound.recv().await {
                    tokio::spawn(shared.clone().dispatch(Stream::new(raw, link.clone(), None)));
                }
            };
            tokio::select! {
                _ = link.converse(&shared, control, requests, known) => {}
                () = link.pulse.watch(link.route.leaves_machine(), || link.probe()) => {}
                () = upkeep::keep_punching(&shared, &link) => {}
                () = dispatch => {}
            }
            drop(connection);
            shared.detach(&link);
        });
    }

    /// Whether this is a relayed link that a direct one has taken over from.
    fn is_bypassed(&self, shared: &Shared) -> bool {
        !self.route.is_direct() && shared.direct_link(&self.key).is_some()
    }

    fn is_spare(&self, shared: &Shared) -> bool {
        let is_unused = self.streams.load(Relaxed) == 1 && !self.pulse.is_awaited();
        is_unused && shared.link(&self.key).is_some_and(|best| best.route.is_direct())
    }

    async fn receives_bulk(&self) {
        self.bulk_arrived.notified().await;
        tokio::time::sleep(REASSURE_EVERY).await;
    }

    async fn converse(
        &self,
        shared: &Arc<Shared>,
        Stream { mut sender, mut receiver }: Stream,
        mut requests: mpsc::Receiver<Settled>,
        mut known: Known,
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
                () = tokio::time::sleep(OFFER_TO_CLOSE), if self.is_bypassed(shared) => {
                    next = self.is_spare(shared).then_some(Control::Spare);
                }
                () = self.receives_bulk() => next = Some(Control::News(Vec::new())),
                frame = receiver.recv_idle() => match receiver.decode(&frame?.unwrap_or_default())? {
                    Control::News(entries) => {
                        known.extend(&entries);
                        shared.learn(&self.key, entries)?;
                    }
                    Control::Ping => next = Some(Control::Pong),
                    Control::Spare if self.is_bypassed(shared) && self.is_spare(shared) => {
                        tracing::debug!("the link to {} no longer needs its relay", self.name());
                        return Ok(());
                    }
                    Control::Spare => {}
                    Control::Pong => {
                        self.pulse.set_doubted(false);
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
