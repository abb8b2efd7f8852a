//! What peers say to each other about a query.
//!
//! A stream carries one [`Envelope`] out, and [`Frame`]s back. The opener keeps it open for as long
//! as it wants the other peer to remember the query.

use std::io::{Read, Write};
use std::time::Duration;

use axml_active::Reach;
use axml_net::{MAX_FRAME, PeerName};
use axml_plan::{Measured, Plan, Source};
use axml_tree::Name;
use axml_xdm::{Moment, Result};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::calls;
use crate::commit::{Finding, Inquiry};
use crate::errors::{Fault, malformed};
use crate::markup::Markup;
use crate::request::{Flags, Stats};
use crate::wire::Packed;

pub const PROTOCOL: &str = "plan/1";

/// Sent after the envelope, it ends the work and keeps the query's commit.
pub const STOP: &[u8] = b"stop";

/// Names a query throughout the network.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct QueryId {
    pub asker: PeerName,
    pub number: u64,
}

#[derive(Serialize, Deserialize)]
pub struct Envelope {
    pub query: QueryId,
    pub flags: Flags,
    pub now: Moment,
    pub task: Task,
    pub credentials: Credentials,
}

/// In whose name a request is made.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub struct Credentials {
    /// The sender asks for itself, and not for a peer that asked it.
    pub is_own: bool,
    /// It may read restricted documents, so no other peer can expand calls for it.
    pub is_privileged: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Pull(Pull),
    Call(calls::Ask),
    Inquire(Inquiry),
    /// Asks for the statistics of a node's result, and is answered like an inquiry.
    Measure(Pull),
}

/// Asks for the result of one node.
#[derive(Serialize, Deserialize)]
pub struct Pull {
    /// The node and those that it depends on.
    pub plan: Plan,
    /// Tells the plans of one query apart.
    pub attempt: u32,
    pub node: String,
    pub receiver: String,
    /// What the receiver can reach from the nodes that it is sent.
    pub reach: Reach,
    /// The receiver takes elements as text.
    pub markup: bool,
    pub variables: Vec<(Name, Packed)>,
}

/// A pull is answered by `Refused`, or by `Ready`, any `Items` or `Markup`, and `Done` or `Failed`.
/// A call is answered by `Reply` and `Done`, or by `Failed`; an inquiry by `Found` and `Done`.
#[derive(Serialize, Deserialize)]
pub enum Frame {
    Ready,
    Refused(Vec<Refusal>),
    Items(Packed),
    Reply(calls::Reply),
    Done(Report),
    Failed(Fault),
    Found(Finding),
    Markup(Markup),
}

/// Why a plan cannot run as it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Refusal {
    Away {
        peer: PeerName,
        message: String,
    },
    /// The source is absent, has moved or has calls.
    NotHeld(Source),
    /// A source covers a restricted document, which no plan may read.
    Restricted,
    /// A tentative node failed.
    Failed,
    /// A partial sum would round differently.
    Inexact,
    /// A node has far more items than estimated.
    Misjudged,
    ManyGroups,
}

/// What a peer has done for a query since it last said.
#[derive(Default, Serialize, Deserialize)]
pub struct Report {
    pub stats: Stats,
    pub measured: Vec<Measured>,
    /// The names and globs used, for a query that is watched.
    pub reads: std::collections::BTreeSet<String>,
    /// The shortest `valid` under which a result was reused here.
    #[serde(skip)]
    pub reused: Option<std::time::Duration>,
}

const PLAIN: u8 = 0;
const DEFLATED: u8 = 1;
/// Shorter messages gain too little from compression.
const SHORT: usize = 700;
/// On a link faster than [`NEAR`], compressing more than this takes longer than sending it.
const BULK: u64 = 256 * 1024;
const NEAR: Duration = Duration::from_millis(2);

/// Encodes a message for a stream that has carried `sent` bytes, on a link with this round trip.
pub fn encode(message: &impl Serialize, sent: u64, round_trip: Option<Duration>) -> Result<Vec<u8>> {
    let plain = plain(message)?;
    Ok(compressed(&plain, sent, round_trip)?.unwrap_or(plain))
}

/// Encodes a message with no compression.
pub fn plain(message: &impl Serialize) -> Result<Vec<u8>> {
    let size = postcard::experimental::serialized_size(message).map_err(malformed)?;
    let mut plain = Vec::with_capacity(1 + size);
    plain.push(PLAIN);
    postcard::to_io(message, plain).map_err(malformed)
}

/// A [`plain`] message compressed, if that pays.
pub fn compressed(plain: &[u8], sent: u64, round_trip: Option<Duration>) -> Result<Option<Vec<u8>>> {
    let is_far = round_trip.is_some_and(|delay| delay > NEAR);
    if plain.len() < SHORT || !is_far && (sent > BULK || plain.len() as u64 > 4 * BULK) {
        return Ok(None);
    }
    let mut encoder = DeflateEncoder::new(vec![DEFLATED], Compression::new(2));
    encoder.write_all(&plain[1..]).and_then(|()| encoder.finish()).map(Some).map_err(malformed)
}

pub fn decode<T: DeserializeOwned>(frame: &[u8]) -> Result<T> {
    match frame {
        [PLAIN, plain @ ..] => postcard::from_bytes(plain).map_err(malformed),
        [DEFLATED, deflated @ ..] => {
            let mut plain = Vec::with_capacity(4 * deflated.len());
            DeflateDecoder::new(deflated)
                .take(MAX_FRAME as u64)
                .read_to_end(&mut plain)
                .map_err(malformed)?;
            postcard::from_bytes(&plain).map_err(malformed)
        }
        _ => Err(malformed("its encoding is unknown")),
    }
}
