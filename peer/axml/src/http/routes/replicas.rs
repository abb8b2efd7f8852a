//! `/replicas`: keeping copies of other peers' documents.

use hyper::StatusCode;

use crate::http::{Exchange, Failure};
use crate::peer::Peer;

pub fn put(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let to: Option<String> = exchange.parameter("to")?;
    if let Some(copies) = exchange.parameter("copies")? {
        if to.is_some() {
            return Err(Failure::bad_request("give either `to` or `copies`"));
        }
        return exchange.reply(&peer.block_on(peer.documents.replicate_times(&exchange.name(), copies))?);
    }
    peer.block_on(peer.documents.replicate(&exchange.name(), to.as_deref()))?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

pub fn delete(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let to: Option<String> = exchange.parameter("to")?;
    peer.block_on(peer.documents.unreplicate(&exchange.name(), to.as_deref()))?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}
