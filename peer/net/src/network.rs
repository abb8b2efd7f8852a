//! The handle through which the rest of a peer uses the network.

use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::{Mutex, RwLock};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::runtime::Handle;
use tokio::sync::{broadcast, mpsc, watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::identity::random;
use crate::link::Link;
use crate::roster::{Former, Roster};
use crate::saved::Saved;
use crate::shared::{Shared, now};
use crate::{Error, Identity, PeerName, PublicKey, Result, Stream, Ticket, dial, swarm, upkeep};

/// How long a starting peer waits for members that are slow to answer.
const START_PATIENCE: Duration = Duration::from_secs(1);

/// How to start. What is left out is taken from the last run.
#[derive(Clone, Debug, Default)]
pub struct Config {
    /// An existing folder. The files `key` and `network` in it are this crate's.
    pub dir: PathBuf,
    /// Needed the first time.
    pub name: Option<PeerName>,
    /// A free port on loopback if never given.
    pub listen: Option<SocketAddr>,
    /// What members should dial, if not `listen`.
    pub advertise: Vec<SocketAddr>,
    /// Whether to look for members on the local network, and show there. Off if never given.
    pub mdns: Option<bool>,
    pub join: Option<Ticket>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    /// Sent for every new connection, so it may repeat. It is the moment to reconcile.
    Connected(PeerName),
    Disconnected(PeerName),
    Joined(PeerName),
    /// The member left or was removed. When this peer is the one, all the others are.
    Removed(PeerName),
}

/// Bytes of frames since this process started.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Traffic {
    pub sent: u64,
    pub received: u64,
}

#[derive(Clone, Debug)]
pub struct Member {
    pub name: PeerName,
    pub key: PublicKey,
    /// The first key that it had.
    pub origin: PublicKey,
    pub addresses: Vec<SocketAddr>,
    /// True of this peer itself.
    pub connected: bool,
    /// The member that its link goes through, if that is not direct.
    pub relay: Option<PeerName>,
    pub round_trip: Option<Duration>,
    pub traffic: Traffic,
}

/// The streams that members open for one protocol.
pub struct Incoming(mpsc::Receiver<Stream>);

impl Incoming {
    /// `None` once the network has stopped.
    pub async fn next(&mut self) -> Option<Stream> {
        self.0.recv().await
    }
}

/// This peer's place in its network. It runs until [`Network::shutdown`] or the last clone's drop.
#[derive(Clone)]
pub struct Network {
    shared: Arc<Shared>,
    _stop: Arc<DropGuard>,
}

impl Network {
    /// Listens, joins if there is a ticket, and connects to the members that are up.
    pub async fn start(config: Config) -> Result<Self> {
        let identity = Identity::open(&config.dir)?;
        let mut saved = recall(&config, &identity)?;
        let stop = CancellationToken::new();
        let guard = Arc::new(stop.clone().drop_guard());
        let address = saved.listen;
        let listening = swarm::start(&identity, address, saved.mdns, stop.clone())
            .await
            .map_err(|cause| Error::Listen { address, cause })?;
        saved.listen = listening.bound;
        let addresses = match saved.advertise.is_empty() {
            true => listening.dialler.interfaces.borrow().iter().copied().collect(),
            false => saved.advertise.clone(),
        };
        saved.roster.inherit(&identity);
        saved.roster.locate(&identity, &addresses);
        // A newcomer that is turned away stays free to try again under another name.
        if config.join.as_ref().is_none_or(|ticket| saved.roster.contains(&ticket.key)) {
            saved.write(&config.dir)?;
        }
        let shared = Arc::new(Shared {
            name: saved.name.clone(),
            identity,
            dir: config.dir,
            addresses: Mutex::new(addresses),
            dialler: listening.dialler,
            runtime: Handle::current(),
            stop: stop.clone(),
            saved: RwLock::new(saved),
            contacts: Default::default(),
            keeping: false.into(),
            acceptors: watch::Sender::default(),
            changes: watch::Sender::default(),
            events: broadcast::Sender::new(1024),
        });
        tokio::spawn(upkeep::heed(shared.clone(), listening.notices));
        let network = Self { shared, _stop: guard };
        if let Some(ticket) = &config.join {
            network.join(ticket).await?;
        }
        network.shared.keep_members_connected();
        tokio::spawn(upkeep::follow_interfaces(network.shared.clone()));
        let others = network.others();
        let _ =
            tokio::time::timeout(START_PATIENCE, join_all(others.iter().map(|peer| network.connect(peer))))
                .await;
        Ok(network)
    }

    async fn join(&self, ticket: &Ticket) -> Result<()> {
        let known = self.shared.read(|saved| saved.roster.contains(&ticket.key));
        if ticket.key == self.identity().key() {
            return Err(Error::Join("the ticket was made by this same peer".into()));
        }
        if !known && !self.others().is_empty() {
            return Err(Error::Join(
                "this peer is in another network; start it without --join, and run `axml leave`".into(),
            ));
        }
        match dial::join(&self.shared, ticket).await {
            // Restarting with the first command line must work while the sponsor is away.
            Err(error) if known => tracing::debug!("{error}"),
            other => other?,
        }
        Ok(())
    }

    pub fn name(&self) -> &PeerName {
        &self.shared.name
    }

    /// The folder in which this peer keeps everything.
    pub fn dir(&self) -> &std::path::Path {
        &self.shared.dir
    }

    pub fn identity(&self) -> &Identity {
        &self.shared.identity
    }

    /// The runtime that the network runs on, for callers on plain threads to block on.
    pub fn runtime(&self) -> &Handle {
        &self.shared.runtime
    }

    pub fn listen_address(&self) -> SocketAddr {
        self.shared.read(|saved| saved.listen)
    }

    /// Every member, this peer included, by name.
    pub fn members(&self) -> Vec<Member> {
        let seats = self.shared.read(|saved| saved.roster.seats().clone());
        let mut members = Vec::new();
        for (&key, seat) in &seats {
            let (link, counters) = (self.shared.link(&key), self.shared.counters(&key));
            members.push(Member {
                connected: link.is_some() || key == self.identity().key(),
                relay: link.as_ref().and_then(|link| Some(seats.get(&link.route.relay?)?.name.clone())),
                round_trip: link.and_then(|link| link.gauge.round_trip()),
                traffic: Traffic {
                    sent: counters.sent.load(Relaxed),
                    received: counters.received.load(Relaxed),
                },
                origin: seat.origin,
                name: seat.name.clone(),
                addresses: seat.addresses.clone(),
                key,
            });
        }
        members.sort_by(|a, b| a.name.cmp(&b.name));
        members
    }

    /// The keys that were once admitted, and that are neither members now nor replaced.
    pub fn former_members(&self) -> Vec<Former> {
        self.shared.read(|saved| saved.roster.former().to_vec())
    }

    /// The names of the other members, in order.
    pub fn others(&self) -> Vec<PeerName> {
        let mut names: Vec<PeerName> = self.shared.read(|saved| {
            saved
                .roster
                .seats()
                .values()
                .map(|seat| &seat.name)
                .filter(|name| *name != self.name())
                .cloned()
                .collect()
        });
        names.sort();
        names.dedup();
        names
    }

    /// The key that a member's name is bound to.
    pub fn key_of(&self, peer: &PeerName) -> Result<PublicKey> {
        self.shared.read(|saved| {
            let mut keys = saved.roster.named(peer);
            match (keys.next(), keys.next()) {
                (Some(key), None) => Ok(key),
                (None, _) => Err(Error::UnknownPeer(peer.clone())),
                _ => Err(Error::AmbiguousPeer(peer.clone())),
            }
        })
    }

    pub fn is_connected(&self, peer: &PeerName) -> bool {
        self.key_of(peer).is_ok_and(|key| self.shared.link(&key).is_some())
    }

    /// The measured delay to a connected member and back.
    pub fn round_trip(&self, peer: &PeerName) -> Option<Duration> {
        self.shared.link(&self.key_of(peer).ok()?)?.gauge.round_trip()
    }

    /// The bytes a second that a connected member has been seen to deliver. It is known once a
    /// stream from it has carried half a megabyte, and errs low: a slow query looks like a slow link.
    pub fn bandwidth(&self, peer: &PeerName) -> Option<f64> {
        self.shared.link(&self.key_of(peer).ok()?)?.gauge.bandwidth()
    }

    /// What happens from now on. Subscribe first, then look at [`Self::members`] for what already
    /// has; do the same after lagging.
    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.shared.events.subscribe()
    }

    /// Dials a member unless it is connected.
    pub async fn connect(&self, peer: &PeerName) -> Result<()> {
        self.link(peer).await.map(drop)
    }

    async fn link(&self, peer: &PeerName) -> Result<Arc<Link>> {
        let key = self.key_of(peer)?;
        if let Some(link) = self.shared.link(&key) {
            return Ok(link);
        }
        if key == self.identity().key() {
            return Err(Error::Refused(format!("{peer} is this peer, which does not dial itself")));
        }
        let seat = self.shared.seat(&key);
        dial::connect(&self.shared, key, seat.ok_or_else(|| Error::UnknownPeer(peer.clone()))?).await
    }

    /// Opens a stream to another member, dialling it if need be. Nothing travels before the first
    /// `send`, `flush` or `finish`. Name protocols with a version, as in `pages/1`.
    pub async fn open(&self, peer: &PeerName, protocol: &str) -> Result<Stream> {
        let mut stream = self.link(peer).await?.open().await?;
        stream.sender.feed(protocol.as_bytes()).await?;
        Ok(stream)
    }

    /// One message out and one back, on a stream of their own.
    pub async fn request<Q: Serialize + ?Sized, A: DeserializeOwned>(
        &self,
        peer: &PeerName,
        protocol: &str,
        question: &Q,
    ) -> Result<A> {
        let mut stream = self.open(peer, protocol).await?;
        stream.sender.send_message(question).await?;
        stream.receiver.expect_message().await
    }

    /// Takes the streams of a protocol from now on, and those that have waited for a few seconds.
    pub fn accept(&self, protocol: &str) -> Incoming {
        let (sender, receiver) = mpsc::channel(256);
        self.shared.acceptors.send_modify(|acceptors| drop(acceptors.insert(protocol.to_owned(), sender)));
        Incoming(receiver)
    }

    /// Makes a ticket that lets `uses` peers join through this one.
    pub fn invite(&self, valid: Duration, uses: u32) -> Result<Ticket> {
        let secret = random();
        self.shared.change(|saved| {
            saved.invitations.issue(&secret, now(), now().saturating_add(valid.as_secs()), uses);
            Ok(())
        })?;
        Ok(Ticket {
            sponsor: self.name().clone(),
            key: self.identity().key(),
            addresses: self.shared.addresses.lock().clone(),
            secret,
        })
    }

    /// Removes another member, and returns once the connected ones know.
    pub async fn remove(&self, key: PublicKey) -> Result<()> {
        if key == self.identity().key() {
            return Err(Error::Refused("that is this peer; `axml leave` takes it out of the network".into()));
        }
        self.shared.change(|saved| {
            saved.roster.remove(self.identity(), &key);
            Ok(())
        })?;
        let links: Vec<_> =
            self.members().iter().filter_map(|member| self.shared.link(&member.key)).collect();
        join_all(links.iter().map(Link::settle)).await;
        Ok(())
    }

    /// Leaves the network. The peer keeps running as a network of one, and may join another.
    pub async fn leave(&self) -> Result<()> {
        if !dial::announce_leaving(&self.shared).await {
            let reason = "no other member can be reached to hear of it; try later, or drop them with `axml members remove`";
            return Err(Error::Refused(reason.into()));
        }
        self.shared.change(|saved| {
            saved.roster = Roster::default();
            Ok(())
        })
    }

    /// Closes the listener and every connection.
    pub fn shutdown(&self) {
        self.shared.stop.cancel();
    }
}

/// The last run's state, with what the configuration changes.
fn recall(config: &Config, identity: &Identity) -> Result<Saved> {
    let mut saved = match (Saved::read(&config.dir)?, &config.name) {
        (Some(saved), Some(name)) if saved.name != *name => {
            return Err(Error::Refused(format!(
                "{} belongs to peer {}, not {name}",
                config.dir.display(),
                saved.name
            )));
        }
        (Some(mut saved), _) => {
            saved.seat(identity, &config.dir)?;
            saved
        }
        (None, Some(name)) => Saved {
            name: name.clone(),
            listen: (Ipv4Addr::LOCALHOST, 0).into(),
            advertise: Vec::new(),
            roster: Roster::found(identity, name.clone(), random()),
            invitations: Default::default(),
            mdns: false,
        },
        (None, None) => return Err(Error::Refused("a new peer needs a name: give --name NAME".into())),
    };
    if let Some(listen) = config.listen {
        saved.listen = listen;
    }
    if config.listen.is_some() || !config.advertise.is_empty() {
        saved.advertise.clone_from(&config.advertise);
    }
    saved.mdns = config.mdns.unwrap_or(saved.mdns);
    Ok(saved)
}
