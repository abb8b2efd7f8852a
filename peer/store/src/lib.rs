//! The durable state of a peer: blocks named by their hash, and small ordered records.
//!
//! - The log, in pack files, is the truth. A commit appends its blocks and one checksummed frame,
//!   then syncs once. What is acknowledged survives a power cut; what is not is all or nothing.
//! - The sled catalog only shortens opening. It is checked, and rebuilt from the log at any doubt.
//! - A block is checked against its hash when it is read, so damage is an error and never data.
//! - Synced bytes never change, which is what lets readers hold memory maps of them.
//!
//! The crate knows nothing of XML, names or peers. `docs/storage.md` describes the format.
//!
//! ```
//! use axml_store::{Block, Durability, Store};
//!
//! let (folder, block) = (tempfile::tempdir()?, Block::new("a page"));
//! let store = Store::open(folder.path(), false)?;
//! let mut writer = store.writer();
//! writer.add([&block])?;
//! writer.commit(vec![("greeting".into(), Some("hello".into()))], Durability::Now)?;
//!
//! assert_eq!(store.block(&block.hash)?, "a page");
//! assert_eq!(store.record(b"greeting").unwrap(), "hello");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod block;
mod catalog;
mod compact;
pub mod disk;
mod error;
mod frame;
mod index;
mod log;
mod recover;
mod store;
#[cfg(test)]
mod tests;

pub use block::{Block, Hash};
pub use error::{Result, StoreError};
pub use index::Write;
pub use store::{Durability, Options, Store, Writer};

/// The version of the format on disk: of packs, and of the pages and records in them.
pub const FORMAT: u32 = 1;
