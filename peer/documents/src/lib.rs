//! The documents and services of a network, as one peer sees them.
//!
//! - Each document has one owner, who signs each version. A deletion is a version too.
//! - Every peer lists every member's documents, and holds the pages of its own and of its replicas.
//! - A reader takes a [`Snapshot`], and never waits for a writer. A commit is durable when it returns.
//! - A copy is current only once its owner has confirmed so. Anything else is marked stale.
//! - No version is dropped unless a later one includes it. What loses a race is kept as a conflict.
//! - The network and the clock come through [`Peers`], so a seeded simulation runs this same code.
//!
//! The crate never parses XML or runs a query. `docs/replication.md` describes the protocol.
//!
//! ```
//! use axml_documents::{Documents, Expect, Space};
//! use axml_net::{Config, Network};
//!
//! let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
//! let config = Config { dir: folder.path().into(), name: Some("paris".parse()?), ..Config::default() };
//! let documents = Documents::open(folder.path(), runtime.block_on(Network::start(config))?)?;
//!
//! documents.put("songs", axml_formats::read_xml(b"<songs/>", &Default::default())?, Expect::Absent)?;
//! let snapshot = documents.snapshot();
//! documents.remove(Space::Document, "songs", Expect::Present)?;
//! assert_eq!(snapshot.document(snapshot.bare(Space::Document, "songs")?)?.to_xml(), "<songs/>");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backup;
mod check;
mod commit;
mod constrain;
mod content;
mod copies;
mod diff;
mod documents;
mod draft;
mod entry;
mod error;
mod external;
mod history;
mod listing;
mod locate;
mod maintenance;
mod merkle;
mod names;
mod observe;
mod ownership;
mod peers;
mod placement;
mod promotion;
mod protocol;
mod pull;
mod records;
mod rekey;
mod requests;
mod restricted;
mod rights;
mod rules;
mod settings;
mod signature;
mod snapshot;
mod staging;
mod status;
mod sync;
#[cfg(test)]
mod tests;
mod transfer;

pub use axml_net::PeerName;
pub use backup::{Contents, restore_backup, salvage, verify_backup};
pub use check::{Checked, Damage};
pub use commit::{Change, Expect, Transaction};
pub use constrain::Constraint;
pub use diff::write_diff;
pub use documents::{Documents, STORE_FOLDER};
pub use entry::{Content, DocumentId, Entry, Epoch, KeyId, Version};
pub use error::{Error, Result};
pub use history::Past;
pub use listing::Listed;
pub use locate::{Fetched, Located};
pub use names::{FullName, Pattern, Space, check_name, split_name};
pub use peers::{Member, Peers};
pub use placement::Placement;
pub use promotion::Quorum;
pub use records::Record;
pub use requests::Idempotency;
pub use restricted::Viewer;
pub use rights::{AUDIT, Grantee, Right, Rights};
pub use rules::Rule;
pub use settings::Settings;
pub use snapshot::Snapshot;
pub use staging::Staging;
pub use status::Replica;
