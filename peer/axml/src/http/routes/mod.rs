//! The table of routes.

pub mod documents;
pub mod history;
pub mod members;
pub mod ownership;
pub mod plans;
pub mod query;
pub mod replicas;
pub mod status;
pub mod storage;
pub mod update;

use percent_encoding::percent_decode_str;

use super::{Exchange, Failure};
use crate::peer::Peer;

type Handler = fn(&Peer, &mut Exchange) -> Result<(), Failure>;

/// A path that ends in `/` takes a name after it. A handler may block.
const ROUTES: &[(&str, &str, Handler)] = &[
    ("POST", "/query", query::post),
    ("POST", "/update", update::post),
    ("POST", "/explain", plans::explain),
    ("POST", "/run", plans::run),
    ("GET", "/docs", documents::list_documents),
    ("GET", "/docs/", documents::get_document),
    ("PUT", "/docs/", documents::put_document),
    ("DELETE", "/docs/", documents::delete_document),
    ("GET", "/services", documents::list_services),
    ("GET", "/services/", documents::get_service),
    ("PUT", "/services/", documents::put_service),
    ("DELETE", "/services/", documents::delete_service),
    ("PUT", "/replicas/", replicas::put),
    ("DELETE", "/replicas/", replicas::delete),
    ("GET", "/history/", history::list),
    ("GET", "/diff/", history::diff),
    ("POST", "/restore/", history::restore),
    ("POST", "/move/", ownership::move_to),
    ("POST", "/promote/", ownership::promote),
    ("GET", "/conflicts", ownership::conflicts),
    ("POST", "/resolve/", ownership::resolve),
    ("POST", "/externalise", ownership::externalise),
    ("POST", "/internalise/", ownership::internalise),
    ("POST", "/check", storage::check),
    ("GET", "/backup", storage::backup),
    ("POST", "/reclaim", storage::reclaim),
    ("GET", "/settings", storage::settings),
    ("PATCH", "/settings", storage::change_settings),
    ("GET", "/members", members::list),
    ("DELETE", "/members/", members::remove),
    ("POST", "/invite", members::invite),
    ("POST", "/leave", members::leave),
    ("GET", "/status", status::get),
];

pub(super) fn dispatch(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (method, path) = (exchange.request.method.as_str(), exchange.request.uri.path());
    let mut allowed = Vec::new();
    for &(verb, prefix, handler) in ROUTES {
        let Some(name) = path.strip_prefix(prefix).filter(|name| name.is_empty() || prefix.ends_with('/'))
        else {
            continue;
        };
        if verb == method || (verb, method) == ("GET", "HEAD") {
            let name = percent_decode_str(name)
                .decode_utf8()
                .map_err(|_| Failure::bad_request("the path is not UTF-8"))?;
            exchange.name = name.into_owned();
            return handler(peer, exchange);
        }
        allowed.push(verb);
    }
    if allowed.is_empty() {
        return Err(Failure::new(404, "axml:no-route", format!("there is no route {path}")));
    }
    let failure =
        Failure::new(405, "axml:no-route", format!("{path} takes {}, not {method}", allowed.join(" or ")));
    exchange.set_header("allow", &allowed.join(", "));
    Err(failure)
}
