//! An axml peer: runs plans and calls over its documents and its network.
//!
//! - [`Engine`] is the one way in for the command line and HTTP. Its methods block.
//! - A query over this peer's own documents is compiled and run, with no plan.
//! - Any other is cut into a plan. Each receiver pulls its channels straight from their senders,
//!   over one stream a channel, and closing that stream cancels the work behind it.
//! - A query sees one commit on each peer, pinned until the query ends.
//! - No item reaches the client before every sender is ready, so a plan can be replaced unseen.
//!
//! ```
//! use axml_documents::{Documents, Expect};
//! use axml_engine::{Control, Engine, Request};
//! use axml_functions::output::{Style, Writer};
//! use axml_net::{Config, Network};
//!
//! let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
//! let config = Config { dir: folder.path().into(), name: Some("paris".parse()?), ..Config::default() };
//! let network = runtime.block_on(Network::start(config))?;
//! let documents = Documents::open(folder.path(), network.clone())?;
//! let engine = runtime.block_on(async { Engine::start(documents, network) });
//!
//! let songs = axml_formats::read_xml(b"<songs><song/><song/></songs>", &Default::default())?;
//! engine.documents().put("songs", songs, Expect::Any)?;
//! let mut output = Writer::new(Vec::new(), Style::Xml);
//! engine.query(&Request::new("count(doc('songs')//song)"), &mut output, Control::default())?;
//! assert_eq!(output.finish()?, b"2\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod artifacts;
mod audit;
mod authors;
mod bloom;
mod cache;
mod calls;
mod cast;
mod catalog;
mod channel;
mod collections;
mod commit;
mod deadline;
mod deliver;
mod disk;
mod earlier;
mod engine;
mod errands;
mod errors;
mod explain;
mod forward;
mod governor;
mod grants;
mod host;
pub mod live;
mod locate;
mod markup;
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
mod shares;
mod sight;
mod spool;
mod statistics;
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
pub use disk::Disk;
pub use engine::Engine;
pub use governor::QueryLimits;
pub use outside::Reach;
pub use request::{Request, Stats};
pub use update::Applied;
