//! Looking after the store: `/check`, `/backup`, `/reclaim` and `/settings`.

use axml_documents::Settings;
use serde::{Deserialize, Serialize};

use super::query::Unflushed;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// The files that make a folder this peer. Its HTTP token and port are not part of a backup.
const IDENTITY_FILES: [&str; 2] = ["key", "network"];

#[derive(Serialize, Deserialize)]
pub struct Reclaimed {
    pub freed: u64,
    pub size: u64,
}

/// The settings to change.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Patch {
    pub keep_days: Option<u64>,
    pub keep_versions: Option<u64>,
    pub quota: Option<u64>,
}

pub fn check(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&peer.block_on(peer.documents.check())?)
}

pub fn backup(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let read = |name: &str| match std::fs::read(peer.dir.join(name)) {
        Ok(bytes) => Ok((name.to_owned(), bytes.into())),
        Err(error) => {
            Err(Failure::new(500, "axml:storage", format!("cannot read the peer's file `{name}`: {error}")))
        }
    };
    let files = IDENTITY_FILES.into_iter().map(read).collect::<Result<_, _>>()?;
    exchange.set_header("content-type", "application/octet-stream");
    Ok(peer.documents.backup(files, &mut Unflushed(exchange))?)
}

pub fn reclaim(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let freed = peer.documents.reclaim()?;
    exchange.reply(&Reclaimed { freed, size: peer.documents.size()? })
}

pub fn settings(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&peer.documents.settings()?)
}

pub fn change_settings(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (patch, old): (Patch, _) = (exchange.json()?, peer.documents.settings()?);
    peer.documents.set_settings(Settings {
        keep_days: patch.keep_days.unwrap_or(old.keep_days),
        keep_versions: patch.keep_versions.unwrap_or(old.keep_versions),
        quota: patch.quota.unwrap_or(old.quota),
    })?;
    settings(peer, exchange)
}
