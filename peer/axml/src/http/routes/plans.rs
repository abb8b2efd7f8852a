//! `POST /explain`, `POST /same` and `POST /run`.

use std::io::Write;

use axml_engine::{Format, Request};

use super::query::stream_items;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

pub fn explain(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let request: Request = exchange.json()?;
    let format: Format = exchange.parameter("format")?.unwrap_or_default();
    if let Some(nodes) = peer.engine.explain_running(&request, exchange.control())? {
        exchange.set_header("content-type", Format::Text.media_type());
        return Ok(exchange.write_all(nodes.as_bytes())?);
    }
    let explanation = peer.engine.explain(&request, exchange.flag("analyze")?, exchange.control());
    let explanation = explanation.map_err(|error| Failure::in_query(error, &request.query))?;
    exchange.set_header("content-type", format.media_type());
    exchange.write_all(explanation.render(format).as_bytes())?;
    if matches!(format, Format::Text) {
        writeln!(exchange, "a watch is {}", peer.engine.explain_watch(&request, exchange.control()))?;
    }
    Ok(())
}

pub fn same(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let [a, b]: [Request; 2] = exchange.json()?;
    let verdict = peer.engine.same(&a, &b, exchange.control());
    exchange.reply(&verdict.map_err(|error| Failure::in_query(error, ""))?)
}

pub fn run(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (request, control): (Request, _) = (exchange.json()?, exchange.control());
    stream_items(exchange, &request.query, |output| peer.engine.run(&request, output, control))
}
