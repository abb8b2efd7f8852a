//! The table of routes.

pub mod archive;
pub mod artifacts;
pub mod casting;
pub mod console;
pub mod documents;
pub mod history;
pub mod listing;
pub mod live;
pub mod members;
pub mod metrics;
pub mod openapi;
pub mod ownership;
pub mod partition;
pub mod plans;
pub mod queries;
pub mod query;
pub mod replicas;
pub mod rights;
mod shapes;
pub mod status;
pub mod storage;
pub mod update;
pub mod watch;
pub mod words;

use percent_encoding::percent_decode_str;

use super::{Exchange, Failure};
use crate::peer::Peer;

type Handler = fn(&Peer, &mut Exchange) -> Result<(), Failure>;

/// A path that ends in `/` takes a name after it. A handler may block.
const ROUTES: &[(&str, &str, Handler)] = &[
    ("POST", "/query", query::post),
    ("POST", "/update", update::post),
    ("POST", "/watch", watch::post),
    ("POST", "/explain", plans::explain),
    ("POST", "/same", plans::same),
    ("POST", "/run", plans::run),
    ("GET", "/docs", listing::list_documents),
    ("DELETE", "/docs", listing::delete_documents),
    ("POST", "/docs", archive::post),
    ("GET", "/docs/", documents::get_document),
    ("PUT", "/docs/", documents::put_document),
    ("DELETE", "/docs/", documents::delete_document),
    ("GET", "/services", listing::list_services),
    ("DELETE", "/services", listing::delete_services),
    ("GET", "/services/", documents::get_service),
    ("PUT", "/services/", documents::put_service),
    ("DELETE", "/services/", documents::delete_service),
    ("PUT", "/replicas/", replicas::put),
    ("DELETE", "/replicas/", replicas::delete),
    ("GET", "/history/", history::list),
    ("GET", "/diff/", history::diff),
    ("POST", "/restore/", history::restore),
    ("POST", "/move", ownership::move_all),
    ("POST", "/promote", ownership::promote_all),
    ("POST", "/move/", ownership::move_to),
    ("POST", "/promote/", ownership::promote),
    ("GET", "/conflicts", ownership::conflicts),
    ("POST", "/resolve/", ownership::resolve),
    ("POST", "/externalise", ownership::externalise),
    ("POST", "/internalise/", ownership::internalise),
    ("POST", "/partition/", partition::post),
    ("POST", "/cast/", casting::cast),
    ("POST", "/validate/", casting::validate),
    ("POST", "/send/", casting::send),
    ("POST", "/accept/", casting::accept),
    ("GET", "/types", casting::list_types),
    ("PUT", "/types/", casting::put_type),
    ("DELETE", "/types/", casting::delete_type),
    ("GET", "/artifacts/", artifacts::get),
    ("GET", "/hosted", artifacts::hosted),
    ("PUT", "/hosted/", artifacts::host),
    ("DELETE", "/hosted/", artifacts::stop),
    ("GET", "/rights", rights::list),
    ("PUT", "/rights/", rights::put),
    ("DELETE", "/rights/", rights::delete),
    ("PUT", "/groups/", rights::put_group),
    ("GET", "/tokens", super::tokens::list),
    ("POST", "/tokens/", super::tokens::create),
    ("DELETE", "/tokens/", super::tokens::revoke),
    ("POST", "/check", storage::check),
    ("GET", "/backup", storage::backup),
    ("POST", "/reclaim", storage::reclaim),
    ("GET", "/settings", storage::settings),
    ("PATCH", "/settings", storage::change_settings),
    ("POST", "/activate/", live::activate),
    ("POST", "/events/", live::events),
    ("POST", "/channels/", live::channel),
    ("GET", "/subscriptions", live::subscriptions),
    ("PUT", "/subscriptions/", live::subscribe),
    ("DELETE", "/subscriptions/", live::unsubscribe),
    ("GET", "/feeds/", live::feed),
    ("GET", "/members", members::list),
    ("DELETE", "/members/", members::remove),
    ("POST", "/invite", members::invite),
    ("POST", "/leave", members::leave),
    ("GET", "/status", status::get),
    ("GET", "/metrics", metrics::get),
    ("GET", "/queries", queries::list),
    ("DELETE", "/queries/", queries::cancel),
    ("POST", "/words", words::post),
    ("POST", "/sign-in", console::make_code),
    ("GET", "/openapi.json", openapi::get),
];

/// The routes that need no token.
const OPEN: &[(&str, &str, Handler)] = &[
    ("GET", "/health", metrics::health),
    ("GET", "/console/", console::file),
    ("DELETE", "/sign-in/", console::spend_code),
];

/// What follows a route's prefix, if the path is that route's.
fn name_in<'a>(path: &'a str, prefix: &str) -> Option<&'a str> {
    path.strip_prefix(prefix).filter(|name| name.is_empty() || prefix.ends_with('/'))
}

/// No path is in both tables.
pub(super) fn is_open(exchange: &Exchange) -> bool {
    OPEN.iter().any(|(_, prefix, _)| name_in(exchange.request.uri.path(), prefix).is_some())
}

pub(super) fn dispatch(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (method, path) = (exchange.request.method.as_str(), exchange.request.uri.path());
    let mut allowed = Vec::new();
    for &(verb, prefix, handler) in OPEN.iter().chain(ROUTES) {
        let Some(name) = name_in(path, prefix) else { continue };
        if verb == method || (verb, method) == ("GET", "HEAD") {
            let name = percent_decode_str(name)
                .decode_utf8()
                .map_err(|_| Failure::bad_request("the path is not UTF-8"))?;
            exchange.name = name.into_owned();
            exchange.route = (verb, prefix);
            openapi::check_spelling(exchange)?;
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
