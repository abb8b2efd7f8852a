//! Further HTTP tokens, which may be read-only and can be revoked. Only their hashes are kept.

use axml_documents::Record;
use serde::{Deserialize, Serialize};

use super::{Exchange, Failure};
use crate::peer::{Peer, new_token};

/// By the hash of the secret.
const TOKENS: &str = "tokens";

/// All that a read-only token may ask. Any other route, and so any new one, is closed to it.
const READS: &[(&str, &[&str])] = &[
    (
        "GET",
        &[
            "docs",
            "services",
            "history",
            "diff",
            "conflicts",
            "members",
            "status",
            "metrics",
            "feeds",
            "artifacts",
        ],
    ),
    ("POST", &["query", "explain", "watch", "cast", "validate"]),
];

#[derive(Serialize, Deserialize)]
pub struct Token {
    pub name: String,
    pub read_only: bool,
}

fn key(secret: &str) -> [u8; 32] {
    blake3::hash(secret.as_bytes()).into()
}

/// `None` if the secret is no such token.
pub(super) fn check(peer: &Peer, secret: &str, exchange: &Exchange) -> Result<Option<()>, Failure> {
    let Some(token) = peer.documents.record::<Token>(TOKENS, &key(secret))? else { return Ok(None) };
    let method = exchange.request.method.as_str().replace("HEAD", "GET");
    let route = exchange.request.uri.path().split('/').nth(1).unwrap_or_default();
    let reads = READS.iter().any(|(verb, routes)| *verb == method && routes.contains(&route));
    // Either would give a credential that outlives the token.
    let mints = ["tokens", "sign-in", "backup"].contains(&route);
    if mints || token.read_only && !reads {
        let why = if token.read_only { "is read-only" } else { "is not the peer's own" };
        return Err(Failure::new(403, "axml:forbidden", format!("the token {} {why}", token.name)));
    }
    Ok(Some(()))
}

pub fn list(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let mut tokens: Vec<Token> =
        peer.documents.records(TOKENS)?.into_iter().map(|(_, token)| token).collect();
    tokens.sort_by(|a, b| a.name.cmp(&b.name));
    exchange.reply(&tokens)
}

fn removals(peer: &Peer, name: &str) -> Result<Vec<Record>, Failure> {
    let named = peer.documents.records::<Token>(TOKENS)?.into_iter().filter(|(_, token)| token.name == name);
    Ok(named.map(|(key, _)| Record::remove(TOKENS, &key)).collect())
}

pub fn create(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let token = Token { name: exchange.name(), read_only: exchange.flag("read-only")? };
    axml_documents::check_name(&token.name)?;
    if !removals(peer, &token.name)?.is_empty() {
        return Err(Failure::new(
            409,
            "axml:invalid",
            format!("there is a token named {} already", token.name),
        ));
    }
    let secret = new_token().map_err(|error| Failure::new(500, "axml:internal", error))?;
    peer.engine.audit(
        peer.network.name(),
        "token",
        &token.name,
        if token.read_only { "read-only" } else { "" },
    )?;
    peer.documents.set_records(vec![Record::set(TOKENS, &key(&secret), &token)])?;
    exchange.reply(&serde_json::json!({ "token": secret }))
}

pub fn revoke(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (name, records) = (exchange.name(), removals(peer, &exchange.name())?);
    if records.is_empty() {
        return Err(Failure::new(404, "axml:no-token", format!("there is no token named {name}")));
    }
    peer.documents.set_records(records)?;
    peer.engine.audit(peer.network.name(), "revoke-token", &name, "")?;
    exchange.set_status(hyper::StatusCode::NO_CONTENT);
    Ok(())
}
