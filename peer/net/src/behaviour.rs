//! The libp2p behaviour: it turns each connection into a source of raw streams.
//!
//! Streams pass straight between a connection's task and their users, so the swarm's task is not
//! on the path of a request.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};

use libp2p::core::transport::PortUse;
use libp2p::core::{Endpoint, upgrade::ReadyUpgrade};
use libp2p::swarm::handler::ConnectionEvent;
use libp2p::swarm::{
    ConnectionDenied, ConnectionHandler, ConnectionHandlerEvent, ConnectionId, FromSwarm, NetworkBehaviour,
    SubstreamProtocol, ToSwarm,
};
use libp2p::{Multiaddr, PeerId, Stream, StreamProtocol};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};

use crate::PublicKey;
use crate::route::{Route, is_circuit, socket_of};

const PROTOCOL: StreamProtocol = StreamProtocol::new("/axml/1");

/// yamux closes a whole connection that has more streams than this. It is the most that its
/// receive window allows.
pub(crate) const MAX_STREAMS: usize = 4096;

/// An encrypted connection to a key, which may yet turn out to be a stranger's. Dropping it
/// closes it.
#[derive(Debug)]
pub(crate) struct Connection {
    pub id: ConnectionId,
    pub key: PublicKey,
    pub route: Route,
    /// This end speaks first. Of the two ends that punch a hole, only one does.
    pub dialled: bool,
    pub opener: Opener,
    pub inbound: mpsc::Receiver<Stream>,
    /// Until this is set, only the first stream is taken, so a stranger cannot pile up unread data.
    pub trusted: Arc<AtomicBool>,
    /// Cancelled when the connection ends. Cancelling it ends the connection.
    pub closed: CancellationToken,
    _hang_up: DropGuard,
}

#[derive(Clone, Debug)]
pub(crate) struct Opener(mpsc::Sender<oneshot::Sender<Stream>>);

impl Opener {
    pub async fn open(&self) -> Option<Stream> {
        let (reply, stream) = oneshot::channel();
        self.0.send(reply).await.ok()?;
        stream.await.ok()
    }
}

#[derive(Default)]
pub(crate) struct Behaviour {
    events: VecDeque<ToSwarm<Connection, Infallible>>,
    /// libp2p names a circuit's relay only by its address.
    direct: HashMap<ConnectionId, (SocketAddr, PublicKey)>,
}

impl Behaviour {
    /// Offers an address to hole punching.
    pub fn seen_at(&mut self, address: SocketAddr) {
        self.events.push_back(ToSwarm::NewExternalAddrCandidate(Route::direct(address).multiaddr()));
    }

    fn route(&mut self, id: ConnectionId, key: PublicKey, far_end: &Multiaddr) -> Option<Route> {
        let address = socket_of(far_end)?;
        if is_circuit(far_end) {
            let (_, relay) = self.direct.values().find(|(known, _)| *known == address)?;
            return Some(Route { address, relay: Some(*relay) });
        }
        self.direct.insert(id, (address, key));
        Some(Route::direct(address))
    }

    fn handler(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        far_end: &Multiaddr,
        dialled: bool,
    ) -> Result<Handler, ConnectionDenied> {
        let key = PublicKey::of(peer).ok_or_else(|| ConnectionDenied::new("not an Ed25519 key"))?;
        let route = self.route(id, key, far_end).ok_or_else(|| ConnectionDenied::new("its relay is gone"))?;
        let (opener, requests) = mpsc::channel(MAX_STREAMS);
        let (arrivals, inbound) = mpsc::channel(MAX_STREAMS);
        let closed = CancellationToken::new();
        let trusted = Arc::new(AtomicBool::new(dialled));
        let handler = Handler {
            requests,
            arrivals,
            trusted: trusted.clone(),
            first: true,
            _closed: closed.clone().drop_guard(),
        };
        self.events.push_back(ToSwarm::GenerateEvent(Connection {
            id,
            key,
            route,
            dialled,
            opener: Opener(opener),
            inbound,
            trusted,
            _hang_up: closed.clone().drop_guard(),
            closed,
        }));
        Ok(handler)
    }
}

impl NetworkBehaviour for Behaviour {
    type ConnectionHandler = Handler;
    type ToSwarm = Connection;

    fn handle_established_inbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        local: &Multiaddr,
        remote: &Multiaddr,
    ) -> Result<Handler, ConnectionDenied> {
        self.handler(id, peer, if is_circuit(local) { local } else { remote }, false)
    }

    fn handle_established_outbound_connection(
        &mut self,
        id: ConnectionId,
        peer: PeerId,
        address: &Multiaddr,
        role: Endpoint,
        _: PortUse,
    ) -> Result<Handler, ConnectionDenied> {
        self.handler(id, peer, address, role.is_dialer())
    }

    fn on_connection_handler_event(&mut self, _: PeerId, _: ConnectionId, event: Infallible) {
        match event {}
    }

    fn on_swarm_event(&mut self, event: FromSwarm) {
        if let FromSwarm::ConnectionClosed(closed) = event {
            self.direct.remove(&closed.connection_id);
        }
    }

    fn poll(&mut self, _: &mut Context<'_>) -> Poll<ToSwarm<Connection, Infallible>> {
        self.events.pop_front().map_or(Poll::Pending, Poll::Ready)
    }
}

pub(crate) struct Handler {
    requests: mpsc::Receiver<oneshot::Sender<Stream>>,
    arrivals: mpsc::Sender<Stream>,
    trusted: Arc<AtomicBool>,
    first: bool,
    _closed: DropGuard,
}

type Upgrade = ReadyUpgrade<StreamProtocol>;

impl ConnectionHandler for Handler {
    type FromBehaviour = Infallible;
    type ToBehaviour = Infallible;
    type InboundProtocol = Upgrade;
    type OutboundProtocol = Upgrade;
    type InboundOpenInfo = ();
    type OutboundOpenInfo = oneshot::Sender<Stream>;

    fn listen_protocol(&self) -> SubstreamProtocol<Upgrade> {
        SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), ())
    }

    fn connection_keep_alive(&self) -> bool {
        true
    }

    fn on_behaviour_event(&mut self, event: Infallible) {
        match event {}
    }

    fn poll(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Poll<ConnectionHandlerEvent<Upgrade, Self::OutboundOpenInfo, Infallible>> {
        let Poll::Ready(Some(reply)) = self.requests.poll_recv(cx) else { return Poll::Pending };
        let protocol = SubstreamProtocol::new(ReadyUpgrade::new(PROTOCOL), reply);
        Poll::Ready(ConnectionHandlerEvent::OutboundSubstreamRequest { protocol })
    }

    fn on_connection_event(&mut self, event: ConnectionEvent<Upgrade, Upgrade, (), Self::OutboundOpenInfo>) {
        // A stream that nobody takes is dropped, which its other end sees as an error.
        match event {
            ConnectionEvent::FullyNegotiatedInbound(inbound)
                if self.first || self.trusted.load(Ordering::Acquire) =>
            {
                self.first = false;
                drop(self.arrivals.try_send(inbound.protocol));
            }
            ConnectionEvent::FullyNegotiatedOutbound(outbound) => drop(outbound.info.send(outbound.protocol)),
            _ => {}
        }
    }
}
