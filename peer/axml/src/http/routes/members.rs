//! Who is in the network: listing, inviting, removing and leaving.

use std::net::SocketAddr;
use std::num::NonZeroU32;
use std::time::Duration;

use axml_net::{PeerName, PublicKey, Scope};
use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use crate::http::{Exchange, Failure};
use crate::peer::Peer;

const DEFAULT_VALIDITY: Duration = Duration::from_secs(24 * 3600);
/// As many digits of a key as `axml members` shows.
pub const SHORT_KEY: usize = 12;

#[derive(Serialize, Deserialize)]
pub struct Member {
    pub name: String,
    pub key: String,
    pub addresses: Vec<SocketAddr>,
    /// `self`, `connected` or `away`.
    pub state: String,
    /// The member that passes its traffic on, if the link is not direct.
    pub relay: Option<String>,
    pub round_trip_ms: Option<f64>,
    pub bytes_sent: u64,
    pub bytes_received: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Invitation {
    pub ticket: String,
    pub valid_seconds: u64,
    pub uses: u32,
    /// Whether the ticket holds no address that another machine could reach.
    pub loopback_only: bool,
    /// Whether it holds none that could be reached from outside a private network.
    #[serde(default)]
    pub private_only: bool,
}

impl Invitation {
    pub fn new(peer: &Peer, valid: Option<Duration>, uses: Option<NonZeroU32>) -> axml_net::Result<Self> {
        let (valid, uses) = (valid.unwrap_or(DEFAULT_VALIDITY), uses.map_or(1, Into::into));
        let ticket = peer.network.invite(valid, uses)?;
        Ok(Self {
            ticket: ticket.to_string(),
            valid_seconds: valid.as_secs(),
            uses,
            loopback_only: ticket.scope() == Scope::Machine,
            private_only: ticket.scope() < Scope::Public,
        })
    }
}

pub fn describe(peer: &Peer) -> Vec<Member> {
    let own = peer.network.identity().key();
    let describe = |member: axml_net::Member| Member {
        name: member.name.to_string(),
        key: member.key.to_string(),
        state: match member.connected {
            _ if member.key == own => "self",
            true => "connected",
            false => "away",
        }
        .into(),
        addresses: member.addresses,
        relay: member.relay.map(|relay| relay.to_string()),
        round_trip_ms: member.round_trip.map(|time| time.as_micros() as f64 / 1000.0),
        bytes_sent: member.traffic.sent,
        bytes_received: member.traffic.received,
    };
    peer.network.members().into_iter().map(describe).collect()
}

pub fn list(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&describe(peer))
}

pub fn invite(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let valid = exchange.parameter::<humantime::Duration>("valid")?.map(Into::into);
    let invitation = Invitation::new(peer, valid, exchange.parameter("uses")?)?;
    exchange.reply(&invitation)
}

pub fn remove(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let key = find(peer, &exchange.name())?;
    peer.block_on(peer.network.remove(key))?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

pub fn leave(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.block_on(peer.network.leave())?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

/// By name, or by the start of a key, which tells apart two claims to one name.
fn find(peer: &Peer, text: &str) -> Result<PublicKey, Failure> {
    let by_name = peer.network.key_of(&PeerName::new(text)?);
    let Err(unknown @ axml_net::Error::UnknownPeer(_)) = by_name else { return Ok(by_name?) };
    let mut keys = peer.network.members().into_iter().map(|member| member.key);
    let by_key = keys.find(|key| text.len() >= SHORT_KEY && key.to_string().starts_with(text));
    by_key.ok_or_else(|| Failure { status: 404, ..unknown.into() })
}
