//! `POST /partition/{name}`.

use axml_engine::{Engine, Request};

use super::documents::Row;
use super::ownership::required;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (request, key): (Request, _) = (exchange.json()?, required(exchange, "key")?);
    let peers: Option<String> = exchange.parameter("to")?;
    let peers: Vec<_> =
        peers.iter().flat_map(|peers| peers.split(',')).map(|peer| peer.trim().to_owned()).collect();
    let spread = if exchange.flag("whole")? { Engine::partition_documents } else { Engine::partition };
    let parts = spread(&peer.engine, &request, &key, &exchange.name(), &peers, exchange.control());
    let parts = parts.map_err(|error| Failure::in_query(error, &request.query))?;
    exchange.reply(&parts.iter().map(|part| Row::written(peer, part)).collect::<Vec<_>>())
}
