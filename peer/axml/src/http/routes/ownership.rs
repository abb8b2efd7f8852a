//! Routes that change who owns what: moves, promotions, their conflicts, and externalised subtrees.

use axml_documents::{Listed, Quorum, Space};
use axml_engine::Request;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use super::documents::Row;
use super::history::{Revision, space};
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

#[derive(Serialize, Deserialize)]
pub struct Conflict {
    pub space: Space,
    pub latest: Revision,
    /// The versions that lost to it.
    pub lost: Vec<Revision>,
}

/// What a move or a promotion did with the matches of a glob.
#[derive(Serialize, Deserialize)]
pub struct HandedOver {
    pub changed: usize,
    pub refused: Vec<Failure>,
}

pub(super) fn required(exchange: &Exchange, name: &str) -> Result<String, Failure> {
    exchange
        .parameter(name)?
        .ok_or_else(|| Failure::bad_request(format!("the parameter `{name}` is missing")))
}

pub fn move_to(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (to, rename) = (required(exchange, "to")?, exchange.parameter::<String>("as")?);
    let entry =
        peer.block_on(peer.documents.move_to(space(exchange)?, &exchange.name(), &to, rename.as_deref()))?;
    exchange.reply(&Row::written(peer, &entry))
}

pub fn promote(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (space, rename) = (space(exchange)?, exchange.parameter::<String>("as")?);
    let name = peer.block_on(peer.documents.resolve(space, &exchange.name()))?;
    let entry = peer.block_on(peer.documents.promote(space, &name, rename.as_deref(), quorum(exchange)?))?;
    exchange.reply(&Row::written(peer, &entry))
}

fn quorum(exchange: &Exchange) -> Result<Quorum, Failure> {
    Ok(if exchange.flag("force")? { Quorum::Reachable } else { Quorum::Majority })
}

pub fn move_all(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (glob, to) = (required(exchange, "match")?, required(exchange, "to")?);
    let outcomes = peer.block_on(peer.documents.move_all(space(exchange)?, &glob, &to))?;
    handed_over(exchange, &glob, outcomes)
}

pub fn promote_all(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let glob = required(exchange, "match")?;
    let outcomes = peer.block_on(peer.documents.promote_all(space(exchange)?, &glob, quorum(exchange)?))?;
    handed_over(exchange, &glob, outcomes)
}

fn handed_over<T>(
    exchange: &mut Exchange,
    glob: &str,
    outcomes: Vec<axml_documents::Result<T>>,
) -> Result<(), Failure> {
    if outcomes.is_empty() {
        return Err(Failure::new(404, "FODC0002", format!("no {} matches {glob}", space(exchange)?)));
    }
    let count = outcomes.len();
    let refused: Vec<Failure> = outcomes.into_iter().filter_map(Result::err).map(Into::into).collect();
    if !refused.is_empty() {
        exchange.set_status(StatusCode::MULTI_STATUS);
    }
    exchange.reply(&HandedOver { changed: count - refused.len(), refused })
}

pub fn conflicts(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.block_on(peer.documents.confirm_all(&axml_documents::Pattern::everything()));
    let conflict = |listed: &Listed| Conflict {
        space: listed.entry().space,
        latest: Revision::new(listed.entry(), "latest"),
        lost: listed.conflicts().iter().map(|entry| Revision::new(entry, "conflict")).collect(),
    };
    exchange.reply(&peer.documents.snapshot().conflicts().into_iter().map(conflict).collect::<Vec<_>>())
}

pub fn resolve(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let keep: Option<String> = exchange.parameter("keep")?;
    let entry =
        peer.block_on(peer.documents.resolve_conflicts(space(exchange)?, &exchange.name(), keep.as_deref()))?;
    exchange.reply(&Row::written(peer, &entry))
}

pub fn externalise(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (request, to, part): (Request, _, _) =
        (exchange.json()?, required(exchange, "to")?, required(exchange, "as")?);
    let entry = peer.engine.externalise(&request, &to, &part, exchange.control());
    exchange.reply(&Row::written(peer, &*entry.map_err(|error| Failure::in_query(error, &request.query))?))
}

pub fn internalise(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let part: Option<String> = exchange.parameter("part")?;
    let parts = peer.block_on(peer.documents.internalise(&exchange.name(), part.as_deref()))?;
    exchange.reply(&parts.iter().map(ToString::to_string).collect::<Vec<_>>())
}
