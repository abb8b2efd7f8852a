//! The one task that owns the libp2p swarm. It listens, dials and closes, and decides nothing.

use std::collections::{BTreeSet, HashMap};
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use libp2p::core::transport::ListenerId;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError, SwarmEvent};
use libp2p::{Swarm, mdns};
use tokio::sync::{Semaphore, mpsc, oneshot, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use crate::behaviour::Connection;
use crate::route::{Route, is_circuit, socket_of};
use crate::stack::{self, Guests, Stack, StackEvent};
use crate::{Identity, PublicKey};

/// How long a request waits for a connection to come up.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_secs(3);
/// How long any connection may take, relayed ones included.
pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(6);
pub(crate) const ADDRESS_TAKEN: &str = "another peer has taken its address";
pub(crate) const STOPPING: &str = "this peer is stopping";

/// libp2p drops the eleventh request that is under way to one relay.
const MAX_CIRCUIT_DIALS: usize = 8;
/// libp2p reports the addresses of a wildcard listener one by one, with no last word.
const LAST_INTERFACE: Duration = Duration::from_millis(150);

type Dialled = oneshot::Sender<Result<Connection, String>>;

enum Command {
    Dial(DialOpts, Dialled),
    /// The sender is dropped when the reservation ends.
    Reserve(Route, oneshot::Sender<()>),
    SeenAt(SocketAddr),
}

/// What the swarm has to tell unasked.
pub(crate) enum Notice {
    /// A caller, or a connection that libp2p made itself, as by punching a hole.
    Connection(Connection),
    /// mDNS has found this key at an address.
    Nearby(PublicKey, SocketAddr),
}

/// The local port of a dial.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Port {
    /// Shows how a NAT maps the listening port, from which holes are punched.
    Listening,
    Any,
}

/// Asks the swarm's task for connections.
pub(crate) struct Dialler {
    commands: mpsc::Sender<Command>,
    circuit_dials: Semaphore,
    pub guests: Guests,
    /// The address that is listened on, or each interface's if that is a wildcard.
    pub interfaces: watch::Receiver<BTreeSet<SocketAddr>>,
}

impl Dialler {
    /// The error is a reason in words. One route a dial: given several, libp2p fails if the first
    /// to answer is another peer.
    pub async fn dial(&self, key: PublicKey, route: Route, port: Port) -> Result<Connection, String> {
        let _turn = if route.is_direct() { None } else { self.circuit_dials.acquire().await.ok() };
        let mut options = DialOpts::peer_id(key.peer_id().ok_or("its key is not valid")?)
            .condition(PeerCondition::Always)
            .addresses(vec![route.multiaddr()]);
        if port == Port::Any {
            options = options.allocate_new_port();
        }
        let (reply, connection) = oneshot::channel();
        let _ = self.commands.send(Command::Dial(options.build(), reply)).await;
        connection.await.unwrap_or_else(|_| Err(STOPPING.into()))
    }

    /// Takes calls through a relay, and returns when it refuses or is lost.
    pub async fn reserve(&self, relay: Route) {
        let (held, ended) = oneshot::channel();
        let _ = self.commands.send(Command::Reserve(relay, held)).await;
        let _ = ended.await;
    }

    /// Notes an address of this peer's, as seen from beyond its NAT.
    pub async fn seen_at(&self, address: SocketAddr) {
        let _ = self.commands.send(Command::SeenAt(address)).await;
    }
}

pub(crate) struct Listening {
    pub dialler: Dialler,
    pub notices: mpsc::Receiver<Notice>,
    pub bound: SocketAddr,
}

pub(crate) async fn start(
    identity: &Identity,
    listen: SocketAddr,
    mdns: bool,
    stop: CancellationToken,
) -> io::Result<Listening> {
    // libp2p sets SO_REUSEPORT, and would share a port with another peer in silence.
    let bound = TcpListener::bind(listen)?.local_addr()?;
    let guests = Guests::default();
    let mut swarm = stack::build(identity, &guests, mdns)?;
    let address = Route::direct(bound).multiaddr();
    swarm.listen_on(address.clone()).map_err(io::Error::other)?;
    // A relay serves only if it has an address to name. Nobody dials this one: members use the roster.
    swarm.add_external_address(address);
    let (commands, inbox) = mpsc::channel(64);
    let (outbox, notices) = mpsc::channel(256);
    let wildcard = bound.ip().is_unspecified();
    let (found, mut interfaces) = watch::channel([bound].into_iter().filter(|_| !wildcard).collect());
    let task = Task { swarm, outbox, found, dialling: HashMap::new(), reservations: HashMap::new() };
    tokio::spawn(stop.run_until_cancelled_owned(task.run(inbox)));
    let mut patience = DIAL_TIMEOUT;
    while wildcard && matches!(timeout(patience, interfaces.changed()).await, Ok(Ok(()))) {
        patience = LAST_INTERFACE;
    }
    let dialler = Dialler { commands, circuit_dials: Semaphore::new(MAX_CIRCUIT_DIALS), guests, interfaces };
    Ok(Listening { dialler, notices, bound })
}

struct Task {
    swarm: Swarm<Stack>,
    outbox: mpsc::Sender<Notice>,
    found: watch::Sender<BTreeSet<SocketAddr>>,
    dialling: HashMap<ConnectionId, Dialled>,
    /// One for each relay, since a second would end the first.
    reservations: HashMap<Option<PublicKey>, (ListenerId, oneshot::Sender<()>)>,
}

impl Task {
    async fn run(mut self, mut inbox: mpsc::Receiver<Command>) {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                Some(id) = open.next() => {
                    self.swarm.close_connection(id);
                }
                Some(command) = inbox.recv() => self.obey(command),
                event = self.swarm.select_next_some() => {
                    if let SwarmEvent::Behaviour(StackEvent::Streams(connection)) = &event {
                        let (id, closed) = (connection.id, connection.closed.clone());
                        open.push(async move {
                            closed.cancelled().await;
                            id
                        });
                    }
                    self.pass_on(event);
                }
            }
        }
    }

    fn obey(&mut self, command: Command) {
        match command {
            Command::Dial(options, reply) => {
                let id = options.connection_id();
                match self.swarm.dial(options) {
                    Ok(()) => drop(self.dialling.insert(id, reply)),
                    Err(error) => drop(reply.send(Err(reason(&error)))),
                }
            }
            Command::Reserve(route, held) => {
                let standing = self.reservations.remove(&route.relay).map(|(listener, _)| listener);
                if let Some(listener) = standing.or_else(|| self.swarm.listen_on(route.multiaddr()).ok()) {
                    self.reservations.insert(route.relay, (listener, held));
                }
            }
            Command::SeenAt(address) => self.swarm.behaviour_mut().streams.seen_at(address),
        }
    }

    /// A connection that nobody takes is dropped, which closes it.
    fn pass_on(&mut self, event: SwarmEvent<StackEvent>) {
        match event {
            SwarmEvent::Behaviour(StackEvent::Streams(connection)) => {
                match self.dialling.remove(&connection.id) {
                    Some(reply) => drop(reply.send(Ok(connection))),
                    None => drop(self.outbox.try_send(Notice::Connection(connection))),
                }
            }
            SwarmEvent::Behaviour(StackEvent::Mdns(mdns::Event::Discovered(found))) => {
                for (peer, address) in found {
                    if let (Some(key), Some(address)) = (PublicKey::of(peer), socket_of(&address)) {
                        drop(self.outbox.try_send(Notice::Nearby(key, address)));
                    }
                }
            }
            SwarmEvent::Behaviour(StackEvent::Punching(event)) => {
                tracing::debug!("hole punching ended: {:?}", event.result);
            }
            SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                if let Some(reply) = self.dialling.remove(&connection_id) {
                    let _ = reply.send(Err(reason(&error)));
                }
            }
            SwarmEvent::ListenerClosed { listener_id, .. } => {
                self.reservations.retain(|_, (listener, _)| *listener != listener_id);
            }
            SwarmEvent::NewListenAddr { address, .. } if !is_circuit(&address) => {
                if let Some(address) = socket_of(&address).filter(can_be_told) {
                    self.found.send_if_modified(|found| found.insert(address));
                }
            }
            SwarmEvent::ExpiredListenAddr { address, .. } if !is_circuit(&address) => {
                if let Some(address) = socket_of(&address) {
                    self.found.send_if_modified(|found| found.remove(&address));
                }
            }
            _ => {}
        }
    }
}

/// A link-local IPv6 address means nothing without the dialler's own name for the link.
fn can_be_told(address: &SocketAddr) -> bool {
    !matches!(address.ip(), IpAddr::V6(ip) if ip.is_unicast_link_local())
}

fn reason(error: &DialError) -> String {
    match error {
        DialError::WrongPeerId { .. } | DialError::LocalPeerId { .. } => ADDRESS_TAKEN.into(),
        DialError::Transport(failures) if !failures.is_empty() => {
            // The outer errors say only that there is an inner one.
            let first: &dyn std::error::Error = &failures[0].1;
            std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first).to_string()
        }
        other => other.to_string(),
    }
}
