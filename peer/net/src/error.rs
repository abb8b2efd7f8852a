//! What can go wrong between peers.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use crate::PeerName;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The member is down or frozen, or its connection broke.
    #[error("peer {peer} is unreachable: {reason}")]
    Unreachable { peer: PeerName, reason: String },
    /// The other end dropped the stream without an end frame, or died.
    #[error("peer {peer} broke off its answer")]
    Broken { peer: PeerName },
    /// The other end called [`crate::Sender::fail`].
    #[error("peer {peer}: {message}")]
    Remote { peer: PeerName, message: String },
    #[error("cannot exchange a message with peer {peer}: {reason}")]
    Protocol { peer: PeerName, reason: String },
    #[error("too many requests to peer {0} are under way")]
    Busy(PeerName),
    #[error("no member is named {0}; `axml members` lists them")]
    UnknownPeer(PeerName),
    #[error("two keys claim the name {0}; remove one with `axml members remove KEY`")]
    AmbiguousPeer(PeerName),
    #[error(
        "{0:?} is not a peer name: use 1 to 64 letters, digits, '-', '_' or '.', and start with a letter or digit"
    )]
    BadName(String),
    #[error("this is not a ticket, or only part of one; `axml invite` prints one")]
    BadTicket,
    #[error("cannot join: {0}")]
    Join(String),
    #[error("{0}")]
    Refused(String),
    #[error("cannot listen for peers on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
}

impl Error {
    /// The peer that could not be heard from, if that is what went wrong.
    pub fn away(&self) -> Option<&PeerName> {
        match self {
            Error::Unreachable { peer, .. } | Error::Broken { peer } => Some(peer),
            _ => None,
        }
    }
}
