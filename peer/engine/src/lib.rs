//! An axml peer: runs plans and calls over its documents and its network.
//!
//! - [`Engine`] is the one way in for the command line and HTTP. Its methods block.
//! - A query over this peer's own documents is compiled and run, with no plan.
//! - Any other is cut into a plan. Each receiver pulls its channels straight from their senders,
//!   over one stream a channel, and closing that stream cancels the work behind it.
//! - A query sees one commit on each peer, pinned until the query ends.
//! - No item reaches the client before every sender is ready, so a plan can be replaced unseen.

mod artifacts;
mod audit;
mod bloom;
mod cache;
mod calls;
mod cast;
mod catalog;
mod channel;
mod commit;
mod deadline;
mod deliver;
mod earlier;
mod engine;
mod errands;
mod errors;
mod explain;
mod forward;
mod grants;
mod host;
pub mod live;
mod locate;
mod outside;
mod partition;
mod planned;
mod prepare;
mod protocol;
mod request;
mod same;
mod scope;
mod send;
mod serve;
mod sight;
mod spool;
#[cfg(test)]
mod tests;
mod update;
mod wire;

pub use artifacts::Whereabouts;
pub use axml_plan::{Explanation, Format, Tuning, Verdict};
pub use axml_sql::Databases;
pub use axml_web::{Access, HostRule, Limits, Secret};
pub use axml_xquery::Control;
pub use cast::CastOptions;
pub use deliver::Calls;
pub use engine::Engine;
pub use outside::Reach;
pub use request::{Request, Stats};
pub use update::Applied;
