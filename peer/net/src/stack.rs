//! The libp2p protocols that a peer speaks, and their settings.

use std::collections::HashSet;
use std::io;
use std::num::NonZeroU8;
use std::sync::Arc;
use std::time::{Duration, Instant};

use libp2p::core::upgrade::Version;
use libp2p::swarm::NetworkBehaviour;
use libp2p::swarm::behaviour::toggle::Toggle;
use libp2p::{Multiaddr, PeerId, Swarm, Transport, dcutr, mdns, noise, relay, tcp, yamux};
use parking_lot::RwLock;

use crate::behaviour::{Behaviour, MAX_STREAMS};
use crate::swarm::CONNECT_TIMEOUT;
use crate::{Identity, PublicKey};

/// The keys that may use this peer's relay.
pub(crate) type Guests = Arc<RwLock<HashSet<PublicKey>>>;

/// Hole punching remembers this many of the peer's own addresses, and must try them all at once.
const PUNCHED_ADDRESSES: NonZeroU8 = NonZeroU8::new(20).unwrap();

#[derive(NetworkBehaviour)]
pub(crate) struct Stack {
    pub streams: Behaviour,
    relay: relay::Behaviour,
    circuits: relay::client::Behaviour,
    punching: dcutr::Behaviour,
    mdns: Toggle<mdns::tokio::Behaviour>,
}

pub(crate) fn build(identity: &Identity, guests: &Guests, mdns: bool) -> io::Result<Swarm<Stack>> {
    let keypair = identity.keypair();
    let id = keypair.public().to_peer_id();
    let mut muxer = yamux::Config::default();
    muxer.set_max_num_streams(MAX_STREAMS);
    let (relayed, circuits) = relay::client::new(id);
    let transport = relayed
        .or_transport(tcp::tokio::Transport::new(tcp::Config::new().nodelay(true)))
        .upgrade(Version::V1Lazy)
        .authenticate(noise::Config::new(&keypair).map_err(io::Error::other)?)
        .multiplex(muxer)
        .timeout(CONNECT_TIMEOUT)
        .boxed();
    let stack = Stack {
        streams: Behaviour::default(),
        relay: relay::Behaviour::new(id, relay_for(guests)),
        circuits,
        punching: dcutr::Behaviour::new(id),
        mdns: mdns.then(|| mdns::tokio::Behaviour::new(mdns::Config::default(), id)).transpose()?.into(),
    };
    // Lazy negotiation sends a stream's first bytes with its opening, which saves a round trip.
    let config = libp2p::swarm::Config::with_tokio_executor()
        .with_substream_upgrade_protocol_override(Version::V1Lazy)
        .with_max_negotiating_inbound_streams(MAX_STREAMS)
        .with_dial_concurrency_factor(PUNCHED_ADDRESSES);
    Ok(Swarm::new(transport, stack, id, config))
}

/// libp2p's limits suit a relay that is open to all: they end a circuit after 128 KiB or two minutes.
/// This one admits only members, and does not limit them.
fn relay_for(guests: &Guests) -> relay::Config {
    let members_only = || -> Vec<Box<dyn relay::RateLimiter>> {
        let guests = guests.clone();
        vec![Box::new(move |peer: PeerId, _: &Multiaddr, _: Instant| {
            PublicKey::of(peer).is_some_and(|key| guests.read().contains(&key))
        })]
    };
    relay::Config {
        max_reservations: usize::MAX,
        max_reservations_per_peer: usize::MAX,
        reservation_rate_limiters: members_only(),
        max_circuits: usize::MAX,
        max_circuits_per_peer: usize::MAX,
        // The longest that the protocol can state.
        max_circuit_duration: Duration::from_secs(u32::MAX.into()),
        max_circuit_bytes: 0,
        circuit_src_rate_limiters: members_only(),
        ..Default::default()
    }
}
