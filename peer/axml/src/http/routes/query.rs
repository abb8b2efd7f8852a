//! `POST /query`, and the streaming of any answer made of items.

use std::collections::BTreeSet;
use std::io::{self, Write};

use axml_engine::{Request, Stats};
use axml_functions::output::{Output, Style, Writer};
use serde::Serialize;

use crate::http::exchange::NDJSON;
use crate::http::{Exchange, Failure, MISSING, STALE, escape};
use crate::peer::Peer;

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (request, control): (Request, _) = (exchange.json()?, exchange.control());
    stream_items(exchange, &request.query, |output| peer.engine.query(&request, output, control))
}

/// Writes what `run` produces in the style that the client asked for. Errors point into `text`.
pub fn stream_items(
    exchange: &mut Exchange,
    text: &str,
    run: impl FnOnce(&mut dyn Output) -> axml_xdm::Result<Stats>,
) -> Result<(), Failure> {
    let style = style(exchange)?;
    exchange.set_header("content-type", style.media_type());
    let mut writer = Writer::new(Unflushed(&mut *exchange), style);
    let stats = run(&mut writer).and_then(|stats| writer.finish().map(|_| stats));
    let stats = stats.map_err(|error| Failure::in_query(error, text))?;
    report_doubts(exchange, &stats);
    if style == Style::Typed {
        #[derive(Serialize)]
        struct Done {
            done: bool,
            stats: Stats,
        }
        exchange.write_line(&Done { done: true, stats })?;
    }
    Ok(())
}

/// Says in headers or trailers what was stale or missing.
pub fn report_doubts(exchange: &mut Exchange, stats: &Stats) {
    for (header, names) in [(STALE, &stats.stale), (MISSING, &stats.missing)] {
        if !names.is_empty() {
            exchange.set_header(header, &abridge(names));
        }
    }
}

/// Clients refuse long headers.
fn abridge(names: &BTreeSet<String>) -> String {
    let mut listed = Vec::new();
    let mut length = 0;
    for name in names {
        if length > 1000 {
            listed.push(format!("and {} more", names.len() - listed.len()));
            break;
        }
        listed.push(escape(name));
        length += listed[listed.len() - 1].len() + 2;
    }
    listed.join(", ")
}

fn style(exchange: &Exchange) -> Result<Style, Failure> {
    if let Some(style) = exchange.parameter("output")? {
        return Ok(style);
    }
    let mut accepted = exchange.header("accept").unwrap_or_default().split(',');
    Ok(accepted
        .find_map(|entry| match entry.split(';').next()?.trim() {
            NDJSON => Some(Style::Typed),
            "application/xml" | "text/xml" => Some(Style::Xml),
            "text/csv" => Some(Style::Csv),
            _ => None,
        })
        .unwrap_or(Style::Xml))
}

/// A writer's last flush must not turn a small answer into a streamed one.
pub struct Unflushed<W>(pub W);

impl<W: Write> Write for Unflushed<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
