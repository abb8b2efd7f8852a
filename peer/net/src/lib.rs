//! Membership and streams between peers, over libp2p.
//!
//! A [`Network`] knows who the members are, keeps a connection to each, and opens framed
//! [`Stream`]s on them. It knows nothing of documents or queries.
//!
//! - Only members reach a protocol. A stranger may present an invitation, and nothing else.
//! - A stream succeeds only by an explicit end frame, so a death never reads as a short answer.
//! - Whoever waits on a dead or frozen peer gets, in bounded time, an error that names it.
//! - [`roster`] decides membership with no socket, file or clock. No libp2p type leaves the crate.

mod behaviour;
mod dial;
mod error;
mod gauge;
mod handshake;
mod identity;
mod link;
mod name;
mod network;
mod rekey;
pub mod roster;
mod saved;
mod shared;
mod stream;
mod swarm;
#[cfg(test)]
mod tests;
mod ticket;

pub use error::{Error, Result};
pub use identity::{Identity, PublicKey, Signature};
pub use name::PeerName;
pub use network::{Config, Event, Incoming, Member, Network, Traffic};
pub use rekey::replace_key;
pub use saved::write_private;
pub use stream::{MAX_FRAME, Receiver, Sender, Stream};
pub use ticket::Ticket;
