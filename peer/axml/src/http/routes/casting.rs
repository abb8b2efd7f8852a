//! `/cast`, `/validate`, `/send`, `/accept` and `/types`. A body is a DTD.

use std::collections::BTreeMap;

use axml_casting::{Dtd, validate as check};
use axml_engine::{Calls, CastOptions};
use axml_formats::Options;
use hyper::StatusCode;

use super::documents::{Row, write_document};
use super::query::report_doubts;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

fn dtd_text(exchange: &mut Exchange) -> Result<String, Failure> {
    Ok(axml_formats::read_text(&exchange.bytes()?[..], &Options::named("the DTD"))?)
}

fn options(exchange: &Exchange) -> Result<CastOptions, Failure> {
    let depth = exchange.parameter("depth")?.unwrap_or(CastOptions::default().depth);
    Ok(CastOptions { depth, budget: exchange.parameter("budget")? })
}

pub fn cast(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (name, dtd, options) = (exchange.name(), Dtd::parse(&dtd_text(exchange)?)?, options(exchange)?);
    if exchange.flag("check")? {
        return exchange.reply(&peer.engine.decide_cast(&name, &dtd, options.depth, exchange.control())?);
    }
    let (document, stats) = peer.engine.cast(&name, &dtd, options, exchange.control())?;
    report_doubts(exchange, &stats);
    write_document(exchange, &document)
}

pub fn validate(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let dtd = Dtd::parse(&dtd_text(exchange)?)?;
    let (document, stats) =
        peer.engine.document(&exchange.name(), exchange.flag("expand")?, exchange.control())?;
    report_doubts(exchange, &stats);
    exchange.reply(&check(&document, &dtd)?)
}

pub fn send(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let to: String =
        exchange.parameter("to")?.ok_or_else(|| Failure::bad_request("`to` must name a peer"))?;
    let (rename, text) = (exchange.parameter::<String>("as")?, dtd_text(exchange)?);
    let dtd = (!text.is_empty()).then(|| Dtd::parse(&text)).transpose()?;
    let calls = match (exchange.parameter::<String>("calls")?.as_deref(), dtd) {
        (None | Some("cast"), dtd) => Calls::Cast(dtd, options(exchange)?),
        (Some("make"), None) => Calls::Made,
        (Some("leave"), None) => Calls::Left,
        _ => return Err(Failure::bad_request("`calls` is make, leave or cast, and only cast takes a type")),
    };
    let entry = peer.engine.send(&exchange.name(), &to, rename.as_deref(), calls, exchange.control())?;
    exchange.reply(&Row::written(peer, &entry))
}

pub fn accept(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&BTreeMap::from([("accepted", peer.engine.accept(&exchange.name())?)]))
}

pub fn list_types(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&BTreeMap::from_iter(peer.engine.required_types()?))
}

pub fn put_type(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.engine.require(&exchange.name(), Some(&dtd_text(exchange)?))?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

pub fn delete_type(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.engine.require(&exchange.name(), None)?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}
