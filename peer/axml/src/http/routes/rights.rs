//! `/rights` and `/groups`. A body is a JSON array of peers and `@groups`.

use axml_documents::{Grantee, Right};
use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// A rule, or a group if `right` is `group`.
#[derive(Serialize, Deserialize)]
pub struct Rule {
    pub right: String,
    pub names: String,
    pub who: Vec<String>,
}

pub fn list(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let rights = peer.documents.rights();
    let is_present =
        |grantee: &&Grantee| peer.documents.grantee(&grantee.to_string()).is_ok_and(|now| now == **grantee);
    let rule = |right: String, names: &String, who: &Vec<Grantee>| Rule {
        right,
        names: names.clone(),
        who: who.iter().filter(is_present).map(Grantee::to_string).collect(),
    };
    let rules = rights.rules.iter().map(|((right, glob), who)| rule(right.to_string(), glob, who));
    let groups = rights.groups.iter().map(|(name, who)| rule("group".into(), name, who));
    exchange.reply(&Vec::from_iter(rules.chain(groups)))
}

fn change(peer: &Peer, exchange: &mut Exchange, who: Option<Vec<String>>) -> Result<(), Failure> {
    let path = exchange.name();
    let (right, glob) = match path.split_once('/') {
        Some(("read", glob)) => (Right::Read, glob),
        Some(("write", glob)) => (Right::Write, glob),
        Some(("call", glob)) => (Right::Call, glob),
        _ => {
            return Err(Failure::bad_request(
                "the path is /rights/RIGHT/GLOB, and a right is read, write or call",
            ));
        }
    };
    peer.engine.allow(right, glob, who.as_deref())?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

pub fn put(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let who = exchange.json()?;
    change(peer, exchange, Some(who))
}

pub fn delete(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    change(peer, exchange, None)
}

pub fn put_group(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    peer.engine.set_group(&exchange.name(), &exchange.json::<Vec<String>>()?)?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}
