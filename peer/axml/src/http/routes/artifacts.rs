//! `/hosted` and `/artifacts`.

use hyper::StatusCode;

use crate::http::{Exchange, Failure};
use crate::peer::Peer;

pub fn get(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&peer.engine.whereabouts(&exchange.name(), exchange.control())?)
}

pub fn hosted(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&peer.engine.hosted())
}

pub fn host(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.engine.host(&exchange.name(), Some(&exchange.json::<Vec<String>>()?))?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

pub fn stop(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.engine.host(&exchange.name(), None)?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}
