//! The ways to a member, and what an address says about who can dial it.

use std::net::{IpAddr, SocketAddr};

use libp2p::Multiaddr;
use libp2p::multiaddr::Protocol;

use crate::PublicKey;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Route {
    /// The far end of the socket, which is the relay if there is one.
    pub address: SocketAddr,
    pub relay: Option<PublicKey>,
}

impl Route {
    pub fn direct(address: SocketAddr) -> Self {
        Self { address, relay: None }
    }

    pub fn is_direct(&self) -> bool {
        self.relay.is_none()
    }

    pub fn leaves_machine(&self) -> bool {
        !self.is_direct() || Scope::of(&self.address) > Scope::Machine
    }

    pub fn multiaddr(&self) -> Multiaddr {
        let socket = Multiaddr::from(self.address.ip()).with(Protocol::Tcp(self.address.port()));
        match self.relay.and_then(|relay| relay.peer_id()) {
            Some(relay) => socket.with(Protocol::P2p(relay)).with(Protocol::P2pCircuit),
            None => socket,
        }
    }
}

pub(crate) fn socket_of(address: &Multiaddr) -> Option<SocketAddr> {
    let mut parts = address.iter();
    match (parts.next()?, parts.next()?) {
        (Protocol::Ip4(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        (Protocol::Ip6(ip), Protocol::Tcp(port)) => Some((ip, port).into()),
        _ => None,
    }
}

pub(crate) fn is_circuit(address: &Multiaddr) -> bool {
    address.iter().any(|part| part == Protocol::P2pCircuit)
}

/// From where an address can be dialled, narrowest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Scope {
    Machine,
    /// A private network, such as 192.168.0.0/16.
    Private,
    Public,
}

impl Scope {
    pub fn of(address: &SocketAddr) -> Self {
        match address.ip().to_canonical() {
            ip if ip.is_loopback() => Self::Machine,
            IpAddr::V4(ip) if ip.is_private() || ip.is_link_local() => Self::Private,
            // Carriers' NAT, 100.64.0.0/10.
            IpAddr::V4(ip) if matches!(ip.octets(), [100, 64..128, ..]) => Self::Private,
            IpAddr::V6(ip) if ip.is_unique_local() || ip.is_unicast_link_local() => Self::Private,
            _ => Self::Public,
        }
    }

    pub fn widest(addresses: &[SocketAddr]) -> Self {
        addresses.iter().map(Self::of).max().unwrap_or(Self::Machine)
    }
}

#[cfg(test)]
#[test]
fn an_address_tells_its_scope() {
    let scopes = |addresses: &[&str]| -> Vec<Scope> {
        addresses.iter().map(|ip| Scope::of(&SocketAddr::new(ip.parse().unwrap(), 1))).collect()
    };
    assert_eq!(scopes(&["127.0.0.2", "::1", "::ffff:127.0.0.1"]), [Scope::Machine; 3]);
    assert_eq!(scopes(&["10.1.1.1", "172.31.0.1", "100.127.0.1", "fd00::1"]), [Scope::Private; 4]);
    assert_eq!(scopes(&["203.0.113.1", "100.128.0.1", "2001:db8::1"]), [Scope::Public; 3]);
}
