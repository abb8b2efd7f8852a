//! `POST /update`, and what any write may ask for: safeguards, and a wait for copies.

use std::sync::Arc;
use std::time::Duration;

use axml_documents::Entry;
use axml_engine::{Request, Stats};
use serde::{Deserialize, Serialize};

use super::documents::Row;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
pub struct Updated {
    pub changed: Vec<Row>,
    /// The request's `Idempotency-Key` had been seen, and this is the answer that it got then.
    pub repeated: bool,
    pub stats: Stats,
}

/// `?copies=N&timeout=30s`. It is read before the write, so that a mistake in it changes nothing.
pub struct Wait {
    copies: usize,
    patience: Duration,
}

impl Wait {
    pub fn of(exchange: &Exchange) -> Result<Self, Failure> {
        let patience = exchange.parameter::<humantime::Duration>("timeout")?.map_or(PATIENCE, Into::into);
        Ok(Self { copies: exchange.parameter("copies")?.unwrap_or(1), patience })
    }

    pub fn until_copied(&self, peer: &Peer, entries: &[Arc<Entry>]) -> Result<(), Failure> {
        if self.copies > 1 {
            peer.block_on(peer.documents.await_copies(entries, self.copies, self.patience))?;
        }
        Ok(())
    }
}

/// A header that guards a write. One that cannot be read fails it: to ignore it could overwrite
/// someone's work, or apply a change twice.
pub fn safeguard<'a>(exchange: &'a Exchange, name: &str) -> Result<Option<&'a str>, Failure> {
    let value = exchange.request.headers.get(name).map(|value| value.to_str());
    value.transpose().map_err(|_| Failure::bad_request(format!("the header {name} must be ASCII text")))
}

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (request, wait): (Request, _) = (exchange.json()?, Wait::of(exchange)?);
    let applied = peer.engine.update(&request, safeguard(exchange, "idempotency-key")?, exchange.control());
    let applied = applied.map_err(|error| Failure::in_query(error, &request.query))?;
    wait.until_copied(peer, &applied.entries)?;
    let changed = applied.entries.iter().map(|entry| Row::written(peer, entry)).collect();
    exchange.reply(&Updated { changed, repeated: applied.repeated, stats: applied.stats })
}
