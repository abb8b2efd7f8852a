//! A peer's databases, and the connections that it keeps to them.

use std::collections::BTreeMap;
use std::sync::Arc;

use axml_xdm::{Error, Result};
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::backend::Backend;
use crate::{Session, postgres, sqlite};

/// Connections to one database that are kept between queries.
const IDLE: usize = 8;

struct Database {
    address: String,
    idle: Mutex<Vec<Box<dyn Backend>>>,
}

/// Databases by name. Each is connected to when it is first read.
#[derive(Clone)]
pub struct Databases {
    named: Arc<BTreeMap<String, Database>>,
    runtime: Handle,
}

impl Databases {
    /// An address is a `postgres://` URL, or else the path of a SQLite file.
    pub fn new(addresses: BTreeMap<String, String>, runtime: Handle) -> Self {
        let named =
            addresses.into_iter().map(|(name, address)| (name, Database { address, idle: Mutex::default() }));
        Self { named: Arc::new(named.collect()), runtime }
    }

    /// Whether an address is a server's, and not a path.
    pub fn is_url(address: &str) -> bool {
        address.starts_with("postgres://") || address.starts_with("postgresql://")
    }

    /// Unless it `pushes`, the session answers every request with the whole table.
    pub fn session(&self, pushes: bool) -> Session {
        Session::new(self.clone(), pushes)
    }

    /// A connection in a new transaction.
    pub(crate) fn begin(&self, name: &str) -> Result<Box<dyn Backend>> {
        let database = self.named.get(name).ok_or_else(|| {
            Error::new("FODC0002", format!("this peer has no database {name:?}"))
                .with_hint(format!("add it with `axml serve --database {name}=FILE`, or a postgres:// URL"))
        })?;
        // A kept connection may have been closed since.
        while let Some(mut backend) = { database.idle.lock().pop() } {
            if backend.begin().is_ok() {
                return Ok(backend);
            }
        }
        let connected = match Self::is_url(&database.address) {
            true => postgres::connect(&database.address, &self.runtime),
            false => sqlite::connect(&database.address),
        };
        let begun = connected.and_then(|mut backend| backend.begin().map(|()| backend));
        begun.map_err(|error| error.within(format_args!("database {name}")))
    }

    /// Ends a transaction, and keeps its connection if there is room.
    pub(crate) fn end(&self, name: &str, mut backend: Box<dyn Backend>) {
        if let Some(database) = self.named.get(name).filter(|_| backend.end()) {
            let mut idle = database.idle.lock();
            if idle.len() < IDLE {
                idle.push(backend);
            }
        }
    }
}
