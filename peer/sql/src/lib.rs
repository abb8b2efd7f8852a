//! SQL tables as documents: `doc("sql:shop/orders")` is `<table><row><column>value</column>...`.
//!
//! - [`push_down`] replaces each read of a table by a request for the rows and columns that matter.
//!   The query's own predicates stay, so a database may return too many rows but never too few.
//! - A condition, limit or aggregate goes to the database only where it means the same there.
//! - Values travel as parameters, and names come only from the database's own catalog.
//! - A [`Session`] reads each database in one read-only transaction.
//!
//! ```
//! let (runtime, folder) = (tokio::runtime::Runtime::new()?, tempfile::tempdir()?);
//! let file = folder.path().join("shop.db");
//! rusqlite::Connection::open(&file)?.execute_batch("CREATE TABLE orders (item TEXT); INSERT INTO orders VALUES ('tea')")?;
//!
//! let addresses = [("shop".into(), file.display().to_string())].into();
//! let session = axml_sql::Databases::new(addresses, runtime.handle().clone()).session(true);
//! let orders = session.document("sql:shop/orders", &Default::default())?;
//! assert!(orders.to_xml().contains("<row><item>tea</item></row>"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod backend;
mod databases;
mod index;
mod link;
mod postgres;
mod push;
mod request;
mod session;
mod sqlite;
mod statement;
#[cfg(test)]
mod tests;

pub use databases::Databases;
pub use push::push_down;
pub use session::Session;

/// What the name of a table's document starts with.
pub const SCHEME: &str = "sql:";
/// What the service names that [`push_down`] writes start with. No stored name has a `?`.
pub const SERVICE: &str = "?sql ";

fn failure(message: impl std::fmt::Display) -> axml_xdm::Error {
    axml_xdm::Error::axml("sql", message.to_string()).fatal()
}
