//! Membership and streams between peers, over libp2p.
//!
//! A [`Network`] knows who the members are, keeps a connection to each, and opens framed
//! [`Stream`]s on them. It knows nothing of documents or queries.
//!
//! - Only members reach a protocol or a relay. A stranger may present an invitation, and nothing else.
//! - A stream succeeds only by an explicit end frame, so a death never reads as a short answer.
//! - Whoever waits on a dead or frozen peer gets, in bounded time, an error that names it.
//! - `roster` decides membership with no socket, file or clock. No libp2p type leaves the crate.
//!
//! ```
//! use std::time::Duration;
//!
//! use axml_net::{Config, Network};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let folders = [tempfile::tempdir()?, tempfile::tempdir()?];
//! let config = |at: usize, name: &str| Config { dir: folders[at].path().into(), name: name.parse().ok(), ..Config::default() };
//! let paris = Network::start(config(0, "paris")).await?;
//! let ticket = paris.invite(Duration::from_secs(60), 1)?;
//! let lyon = Network::start(Config { join: Some(ticket), ..config(1, "lyon") }).await?;
//!
//! let mut greetings = paris.accept("greeting/1");
//! let mut sent = lyon.open(paris.name(), "greeting/1").await?;
//! sent.sender.send(b"hello").await?;
//! let mut received = greetings.next().await.unwrap();
//! assert_eq!(received.receiver.recv().await?.unwrap(), "hello");
//! # Ok(())
//! # }
//! ```

mod behaviour;
mod contact;
mod dial;
mod error;
mod gauge;
mod handshake;
mod identity;
mod link;
mod name;
mod network;
mod pulse;
mod rekey;
mod roster;
mod route;
mod saved;
mod shared;
mod stack;
mod stream;
mod swarm;
#[cfg(test)]
mod tests;
mod ticket;
mod upkeep;

pub use error::{Error, Result};
pub use identity::{Identity, PublicKey, Signature};
pub use name::PeerName;
pub use network::{Config, Event, Incoming, Member, Network, Traffic};
pub use rekey::replace_key;
pub use roster::Former;
pub use route::Scope;
pub use saved::write_private;
pub use stream::{MAX_FRAME, Receiver, Sender, Stream};
pub use ticket::Ticket;
