//! `GET /metrics` for Prometheus, and `GET /health` for whatever restarts or routes to a peer.

use std::fmt::Display;
use std::io::{self, Write};

use axml_documents::{Pattern, Space};

use super::members::{self, Member};
use crate::http::activity::BUCKETS;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// Needs no token, and so says nothing about the peer.
pub fn health(_: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&serde_json::json!({"status": "ok"}))
}

/// Reads only this peer's state, so a scrape causes no traffic and waits for no member.
pub fn get(peer: &Peer, out: &mut Exchange) -> Result<(), Failure> {
    out.set_header("content-type", "text/plain; version=0.0.4; charset=utf-8");
    let snapshot = peer.documents.snapshot();
    let listed = snapshot.list(Space::Document, &Pattern::everything());
    let (own, others): (Vec<_>, Vec<_>) =
        listed.into_iter().partition(|listed| listed.name().owner == *peer.network.name());
    let replicas = || others.iter().filter(|listed| listed.held().is_some());
    let gauges = [
        ("uptime_seconds", "Time since the start", peer.started.elapsed().as_secs()),
        ("documents", "Documents that this peer owns", own.len() as u64),
        ("document_bytes", "Their size as stored", own.iter().map(|listed| listed.entry().bytes()).sum()),
        ("store_bytes", "The store on disk, with history and replicas", peer.documents.size()?),
        ("replicas", "Documents of others that are held here", replicas().count() as u64),
        (
            "replicas_behind",
            "Those that lag",
            replicas().filter(|listed| !listed.is_current()).count() as u64,
        ),
        ("conflicts", "Documents and services in conflict", snapshot.conflicts().len() as u64),
        ("requests_running", "Other HTTP requests under way", peer.activity.running().len() as u64 - 1),
    ];
    for (name, help, value) in gauges {
        family(out, name, "gauge", help, [(String::new(), value)])?;
    }
    write_members(out, &members::describe(peer))?;
    Ok(write_requests(out, peer)?)
}

fn write_members(out: &mut Exchange, members: &[Member]) -> io::Result<()> {
    // A name has no character that a label must escape.
    let each = |value: fn(&Member) -> Option<f64>| {
        let others = members.iter().filter(|member| member.state != "self");
        others.filter_map(move |member| Some((format!("{{peer=\"{}\"}}", member.name), value(member)?)))
    };
    let up = each(|member| Some(f64::from(member.state == "connected")));
    family(out, "member_up", "gauge", "Whether the member is connected", up)?;
    let round_trip = each(|member| Some(member.round_trip_ms? / 1000.0));
    family(out, "member_round_trip_seconds", "gauge", "The last round trip to it", round_trip)?;
    let sent = each(|member| Some(member.bytes_sent as f64));
    family(out, "member_sent_bytes_total", "counter", "Bytes sent to it", sent)?;
    let received = each(|member| Some(member.bytes_received as f64));
    family(out, "member_received_bytes_total", "counter", "Bytes received from it", received)
}

fn write_requests(out: &mut Exchange, peer: &Peer) -> io::Result<()> {
    let (mut counts, mut durations) = (Vec::new(), Vec::new());
    for ((method, path), totals) in peer.activity.totals() {
        let route = format!("method=\"{method}\",route=\"{path}\"");
        for (status, count) in &totals.by_status {
            counts.push((format!("{{{route},status=\"{status}\"}}"), *count));
        }
        for (bound, count) in BUCKETS.iter().zip(totals.within) {
            durations.push((format!("_bucket{{{route},le=\"{bound}\"}}"), count as f64));
        }
        let all = totals.by_status.values().sum::<u64>() as f64;
        durations.push((format!("_bucket{{{route},le=\"+Inf\"}}"), all));
        durations.push((format!("_sum{{{route}}}"), totals.seconds));
        durations.push((format!("_count{{{route}}}"), all));
    }
    family(out, "requests_total", "counter", "HTTP requests that have ended", counts)?;
    family(out, "request_seconds", "histogram", "How long they took", durations)
}

/// Each sample is what follows the family's name on its line, and its value.
fn family(
    out: &mut Exchange,
    name: &str,
    kind: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, impl Display)>,
) -> io::Result<()> {
    writeln!(out, "# HELP axml_{name} {help}\n# TYPE axml_{name} {kind}")?;
    samples.into_iter().try_for_each(|(rest, value)| writeln!(out, "axml_{name}{rest} {value}"))
}
