//! `/docs` and `/services` with a glob: listing, and deleting many at once.

use std::io::{self, BufWriter, Write};

use axml_documents::{Change, Listed, Pattern, Space};
use axml_engine::Stats;
use serde::{Deserialize, Serialize, Serializer};

use super::documents::Row;
use super::ownership::required;
use super::query::{Unflushed, report_doubts};
use super::update::Wait;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// The peer keeps its own records under this prefix. Only a glob that starts with it deletes them.
const RECORDS: &str = "axml/";

#[derive(Serialize, Deserialize)]
pub struct Deleted {
    pub deleted: usize,
}

pub fn list_documents(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    list(Space::Document, peer, exchange)
}

pub fn list_services(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    list(Space::Service, peer, exchange)
}

fn list(space: Space, peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let pattern = Pattern::parse(&exchange.parameter("match")?.unwrap_or_else(|| "*".to_owned()), "*");
    let text = exchange.parameter::<String>("containing")?.map(|text| text.to_lowercase());
    let limit = exchange.parameter("limit")?.unwrap_or(usize::MAX);
    let away = peer.block_on(peer.documents.confirm_all(&pattern));
    let stale = away.iter().map(|(owner, _)| format!("*@{owner}")).collect();
    report_doubts(exchange, &Stats { stale, ..Stats::default() });
    let snapshot = peer.documents.snapshot();
    let has_text = |listed: &&Listed| {
        text.as_ref().is_none_or(|text| listed.name().to_string().to_lowercase().contains(text))
    };
    let found = snapshot.list(space, &pattern).into_iter().filter(has_text);
    exchange.set_header("content-type", "application/json");
    let mut json = serde_json::Serializer::new(BufWriter::new(Unflushed(&mut *exchange)));
    json.collect_seq(found.take(limit).map(|listed| Row::of(peer, listed))).map_err(io::Error::from)?;
    let mut rest = json.into_inner();
    Ok(rest.write_all(b"\n").and_then(|()| rest.flush())?)
}

pub fn delete_documents(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    delete(Space::Document, peer, exchange)
}

pub fn delete_services(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    delete(Space::Service, peer, exchange)
}

/// One commit deletes them all.
fn delete(space: Space, peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (given, wait, me) = (required(exchange, "match")?, Wait::of(exchange)?, peer.documents.name());
    let (glob, owner) = axml_documents::split_name(&given);
    if owner.is_some_and(|owner| owner != me.as_str()) {
        return Err(Failure::new(
            403,
            "axml:not-owner",
            format!("{given}: a glob deletes only what {me} owns"),
        ));
    }
    let transaction = peer.documents.transaction();
    let snapshot = transaction.snapshot();
    let names =
        snapshot.list(space, &Pattern::parse(&given, me)).into_iter().map(|listed| &listed.name().name);
    let meant = names.filter(|name| glob.starts_with(RECORDS) || !name.starts_with(RECORDS));
    let changes: Vec<_> = meant.map(|name| Change::remove(space, name)).collect();
    if changes.is_empty() {
        return Err(Failure::new(404, "FODC0002", format!("no {space} of {me} matches {glob}")));
    }
    let entries = transaction.commit(changes, Vec::new())?;
    wait.until_copied(peer, &entries)?;
    exchange.reply(&Deleted { deleted: entries.len() })
}
