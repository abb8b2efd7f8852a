//! One connection to a member: its streams, and what is known of its health.

mod control;

use std::fmt::Display;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_util::sync::CancellationToken;

pub(crate) use self::control::Control;
use crate::behaviour::{Connection, MAX_STREAMS, Opener};
use crate::contact::Counters;
use crate::gauge::Gauge;
use crate::pulse::Pulse;
use crate::roster::Roster;
use crate::route::{Route, Scope};
use crate::swarm::DIAL_TIMEOUT;
use crate::{Error, PeerName, PublicKey, Result, Stream};

/// A read of this size is part of a long answer.
const BULK: usize = 4096;

/// Each side may open a little under half of what the connection can carry.
const MAX_OPENED: usize = MAX_STREAMS / 2 - 48;

/// Asks that the other end be brought up to date, and is answered once it is.
type Settled = oneshot::Sender<()>;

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
        self.open_with(Some(permit)).await
    }

    /// The first stream, which is no request and so counts against no limit.
    pub async fn open_control(self: &Arc<Self>) -> Result<Stream> {
        self.open_with(None).await
    }

    async fn open_with(self: &Arc<Self>, permit: Option<OwnedSemaphorePermit>) -> Result<Stream> {
        let _waiting = self.waiting();
        let raw = self
            .closed
            .run_until_cancelled(self.opener.open())
            .await
            .flatten()
            .ok_or_else(|| self.broken())?;
        Ok(Stream::new(raw, self.clone(), permit))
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
}
