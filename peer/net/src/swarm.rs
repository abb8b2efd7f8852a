//! The one task that owns the libp2p swarm. It listens, dials and closes, and decides nothing.

use std::collections::HashMap;
use std::io;
use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use libp2p::core::upgrade::Version;
use libp2p::multiaddr::Protocol;
use libp2p::swarm::dial_opts::{DialOpts, PeerCondition};
use libp2p::swarm::{ConnectionId, DialError, SwarmEvent};
use libp2p::{Multiaddr, Swarm, Transport, noise, tcp, yamux};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;

use crate::behaviour::{Behaviour, Connection, MAX_STREAMS};
use crate::{Identity, PublicKey};

/// How long a connection may take to come up.
pub(crate) const DIAL_TIMEOUT: Duration = Duration::from_secs(3);

type Dialled = oneshot::Sender<Result<Connection, String>>;

/// Asks the swarm's task for connections.
pub(crate) struct Dialler(mpsc::Sender<(DialOpts, Dialled)>);

impl Dialler {
    /// The error is a reason in words.
    pub async fn dial(&self, key: PublicKey, addresses: &[SocketAddr]) -> Result<Connection, String> {
        let options = DialOpts::peer_id(key.peer_id().ok_or("its key is not valid")?)
            .condition(PeerCondition::Always)
            .addresses(addresses.iter().copied().map(multiaddr).collect())
            .allocate_new_port()
            .build();
        let (reply, connection) = oneshot::channel();
        let _ = self.0.send((options, reply)).await;
        connection.await.unwrap_or_else(|_| Err("this peer is stopping".into()))
    }
}

pub(crate) struct Listening {
    pub dialler: Dialler,
    pub callers: mpsc::Receiver<Connection>,
    pub bound: SocketAddr,
    /// `bound`, or each interface's address if that is a wildcard.
    pub addresses: Vec<SocketAddr>,
}

pub(crate) async fn start(
    identity: &Identity,
    listen: SocketAddr,
    stop: CancellationToken,
) -> io::Result<Listening> {
    // libp2p sets SO_REUSEPORT, and would share a port with another peer in silence.
    let bound = TcpListener::bind(listen)?.local_addr()?;
    let keypair = identity.keypair();
    let mut muxer = yamux::Config::default();
    muxer.set_max_num_streams(MAX_STREAMS);
    let transport = tcp::tokio::Transport::new(tcp::Config::new().nodelay(true))
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(&keypair).map_err(io::Error::other)?)
        .multiplex(muxer)
        .timeout(2 * DIAL_TIMEOUT)
        .boxed();
    // Lazy negotiation sends a stream's first bytes with its opening, which saves a round trip.
    let config = libp2p::swarm::Config::with_tokio_executor()
        .with_substream_upgrade_protocol_override(Version::V1Lazy)
        .with_max_negotiating_inbound_streams(MAX_STREAMS);
    let mut swarm = Swarm::new(transport, Behaviour::default(), keypair.public().to_peer_id(), config);
    swarm.listen_on(multiaddr(bound)).map_err(io::Error::other)?;
    let addresses =
        if bound.ip().is_unspecified() { interfaces(&mut swarm, bound).await } else { vec![bound] };
    let (dialler, dials) = mpsc::channel(64);
    let (arrivals, callers) = mpsc::channel(256);
    tokio::spawn(stop.run_until_cancelled_owned(run(swarm, dials, arrivals)));
    Ok(Listening { dialler: Dialler(dialler), callers, bound, addresses })
}

/// libp2p reports the addresses of a wildcard listener one by one, with no last word.
async fn interfaces(swarm: &mut Swarm<Behaviour>, bound: SocketAddr) -> Vec<SocketAddr> {
    let mut found = Vec::new();
    let collect = async {
        while let Some(event) = swarm.next().await {
            let SwarmEvent::NewListenAddr { address, .. } = event else { continue };
            match address.iter().next() {
                Some(Protocol::Ip4(ip)) => found.push(IpAddr::V4(ip)),
                Some(Protocol::Ip6(ip)) => found.push(IpAddr::V6(ip)),
                _ => {}
            }
        }
    };
    let _ = tokio::time::timeout(Duration::from_millis(200), collect).await;
    found.sort();
    found.into_iter().map(|ip| SocketAddr::new(ip, bound.port())).collect()
}

async fn run(
    mut swarm: Swarm<Behaviour>,
    mut dials: mpsc::Receiver<(DialOpts, Dialled)>,
    arrivals: mpsc::Sender<Connection>,
) {
    let mut dialling: HashMap<ConnectionId, Dialled> = HashMap::new();
    let mut open = FuturesUnordered::new();
    loop {
        tokio::select! {
            Some(id) = open.next() => {
                swarm.close_connection(id);
            }
            Some((options, reply)) = dials.recv() => {
                let id = options.connection_id();
                match swarm.dial(options) {
                    Ok(()) => drop(dialling.insert(id, reply)),
                    Err(error) => drop(reply.send(Err(reason(&error)))),
                }
            }
            event = swarm.select_next_some() => match event {
                SwarmEvent::Behaviour(connection) => {
                    let (id, closed) = (connection.id, connection.closed.clone());
                    let taken = match dialling.remove(&id) {
                        Some(reply) => reply.send(Ok(connection)).is_ok(),
                        None => arrivals.try_send(connection).is_ok(),
                    };
                    if !taken {
                        closed.cancel();
                    }
                    open.push(async move {
                        closed.cancelled().await;
                        id
                    });
                }
                SwarmEvent::OutgoingConnectionError { connection_id, error, .. } => {
                    if let Some(reply) = dialling.remove(&connection_id) {
                        let _ = reply.send(Err(reason(&error)));
                    }
                }
                _ => {}
            }
        }
    }
}

fn reason(error: &DialError) -> String {
    match error {
        DialError::NoAddresses => "its address is not known yet".into(),
        DialError::WrongPeerId { .. } | DialError::LocalPeerId { .. } => {
            "another peer has taken its address".into()
        }
        DialError::Transport(failures) if !failures.is_empty() => {
            // The outer errors say only that there is an inner one.
            let first: &dyn std::error::Error = &failures[0].1;
            std::iter::successors(Some(first), |error| error.source()).last().unwrap_or(first).to_string()
        }
        other => other.to_string(),
    }
}

fn multiaddr(address: SocketAddr) -> Multiaddr {
    Multiaddr::from(address.ip()).with(Protocol::Tcp(address.port()))
}
