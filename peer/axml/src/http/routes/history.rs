//! `/history`, `/diff` and `/restore`: the earlier versions of a document or, with `?service`, a service.

use std::sync::Arc;

use axml_documents::{Entry, Error, FullName, Space, write_diff};
use serde::{Deserialize, Serialize};

use super::documents::{Row, timestamp};
use super::query::Unflushed;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

#[derive(Serialize, Deserialize)]
pub struct Revision {
    pub version: String,
    pub time: String,
    /// The full name that it was written under.
    pub name: String,
    pub bytes: u64,
    pub deleted: bool,
    /// `latest`, `conflict` or `earlier`.
    pub state: String,
}

impl Revision {
    pub fn new(entry: &Entry, state: &str) -> Self {
        Self {
            version: entry.version.to_string(),
            time: timestamp(entry),
            name: entry.name.to_string(),
            bytes: entry.bytes(),
            deleted: entry.content.is_none(),
            state: state.into(),
        }
    }
}

pub fn space(exchange: &Exchange) -> Result<Space, Failure> {
    Ok(if exchange.flag("service")? { Space::Service } else { Space::Document })
}

/// As in a query, except that a bare name is this peer's own even if that is deleted.
pub fn name_even_deleted(peer: &Peer, space: Space, exchange: &Exchange) -> Result<FullName, Failure> {
    let name = FullName::parse(&exchange.name(), peer.documents.name())?;
    match peer.documents.snapshot().find_even_deleted(space, &name) {
        Ok(_) => Ok(name),
        Err(_) => Ok(peer.block_on(peer.documents.resolve(space, &exchange.name()))?),
    }
}

pub fn list(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let space = space(exchange)?;
    let name = name_even_deleted(peer, space, exchange)?;
    let entries = peer.block_on(peer.documents.history(space, &name))?;
    let snapshot = peer.documents.snapshot();
    let listed = snapshot.find_even_deleted(space, &name)?;
    let state = |entry: &Arc<Entry>| match () {
        () if entry == listed.entry() => "latest",
        () if listed.conflicts().contains(entry) => "conflict",
        () => "earlier",
    };
    exchange.reply(&entries.iter().rev().map(|entry| Revision::new(entry, state(entry))).collect::<Vec<_>>())
}

/// `to` is the latest version unless given, and `from` the parent of `to`.
pub fn diff(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let space = space(exchange)?;
    let name = name_even_deleted(peer, space, exchange)?;
    let version = |version: String| peer.block_on(peer.documents.version(space, &name, &version));
    let to = match exchange.parameter("to")? {
        Some(to) => version(to)?,
        None => {
            peer.block_on(peer.documents.history(space, &name))?;
            peer.documents.snapshot().find_even_deleted(space, &name)?.entry().clone()
        }
    };
    let from = exchange
        .parameter("from")?
        .or(to.parent.map(|parent| parent.to_string()))
        .map(version)
        .transpose()?;
    write_difference(peer, from, to, exchange)
}

fn write_difference(
    peer: &Peer,
    from: Option<Arc<Entry>>,
    to: Arc<Entry>,
    exchange: &mut Exchange,
) -> Result<(), Failure> {
    let read = |entry: Option<&Arc<Entry>>| -> Result<_, Error> {
        let live = entry.filter(|entry| entry.content.is_some());
        live.map(|entry| Ok(peer.block_on(peer.documents.fetch_entry(entry.clone()))?.document())).transpose()
    };
    let (old, new) = (read(from.as_ref())?, read(Some(&to))?);
    exchange.set_header("content-type", "text/plain; charset=utf-8");
    let label = |entry: &Entry| format!("{} {}", entry.name, entry.version);
    let heading = format!("--- {}\n+++ {}\n", from.as_deref().map_or("nothing".into(), label), label(&to));
    std::io::Write::write_all(exchange, heading.as_bytes())?;
    Ok(write_diff(old.as_ref(), new.as_ref(), &mut Unflushed(exchange))?)
}

pub fn restore(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let version: Option<String> = exchange.parameter("version")?;
    let entry =
        peer.block_on(peer.documents.restore(space(exchange)?, &exchange.name(), version.as_deref()))?;
    exchange.reply(&Row::written(peer, &entry))
}
