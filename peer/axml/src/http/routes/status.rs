//! `GET /status`: one peer at a glance.

use std::net::SocketAddr;

use axml_documents::{Pattern, Placement, Replica, Rule, Space};
use serde::{Deserialize, Serialize};

use super::members::{self, Member};
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

#[derive(Serialize, Deserialize)]
pub struct Status {
    pub name: String,
    pub version: String,
    pub dir: String,
    pub listen: SocketAddr,
    pub http: String,
    pub uptime_seconds: u64,
    /// Other HTTP requests under way.
    pub requests: usize,
    /// Of those that this peer owns.
    pub documents: usize,
    pub services: usize,
    pub bytes: u64,
    /// The size of the store, with history and replicas.
    pub disk_bytes: u64,
    pub members: Vec<Member>,
    /// What this peer keeps copies of, and what it has others keep.
    pub rules: Vec<Rule>,
    pub placements: Vec<Placement>,
    /// The replicas here, and those of this peer's documents on the members that are up.
    pub replicas: Vec<Replica>,
    /// Documents and services with a version in conflict.
    pub conflicts: usize,
}

pub fn get(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (snapshot, own) = (peer.documents.snapshot(), Pattern::parse("*", peer.network.name()));
    let documents = snapshot.list(Space::Document, &own);
    exchange.reply(&Status {
        name: peer.network.name().to_string(),
        version: env!("CARGO_PKG_VERSION").into(),
        dir: peer.dir.display().to_string(),
        listen: peer.network.listen_address(),
        http: peer.api.url.clone(),
        uptime_seconds: peer.started.elapsed().as_secs(),
        requests: peer.activity.running().len() - 1,
        documents: documents.len(),
        services: snapshot.list(Space::Service, &own).len(),
        bytes: documents.iter().map(|listed| listed.entry().bytes()).sum(),
        disk_bytes: peer.documents.size()?,
        members: members::describe(peer),
        rules: peer.documents.rules()?,
        placements: peer.documents.placements()?,
        replicas: peer.block_on(peer.documents.copies()),
        conflicts: snapshot.conflicts().len(),
    })
}
