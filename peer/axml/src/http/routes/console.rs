//! The files of the web console, and signing in to it.
//!
//! The page sends the token as any client does. There is no cookie, so a request that another site
//! makes a browser send carries no rights. The link that opens the console holds only a code that
//! works once, since links end up in histories and lists of processes.

use std::io::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;

use crate::http::{Exchange, Failure};
use crate::peer::{Peer, new_token};

const CODE_LIFE: Duration = Duration::from_secs(300);
/// The editor writes its own style elements. Scripts come only from the files below.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; \
    img-src 'self' data:; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

macro_rules! files {
    ($($name:literal),*) => { &[$(($name, include_bytes!(concat!("../../../console/", $name)))),*] };
}

const FILES: &[(&str, &[u8])] = files![
    "index.html",
    "style.css",
    "icon.svg",
    "api.js",
    "dom.js",
    "documents.js",
    "editor.js",
    "main.js",
    "network.js",
    "plan.js",
    "query.js",
    "results.js",
    "tree.js",
    "versions.js",
    "vendor/codemirror.js",
    "vendor/LICENSES.txt"
];

/// Codes that have not been used, with when they were made.
#[derive(Default)]
pub struct Codes(Mutex<Vec<(String, Instant)>>);

#[derive(Serialize, Deserialize)]
pub struct Link {
    pub url: String,
}

pub fn file(_: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let name = Some(exchange.name()).filter(|name| !name.is_empty()).unwrap_or_else(|| "index.html".into());
    let Some((_, bytes)) = FILES.iter().find(|(file, _)| *file == name) else {
        return Err(Failure::new(404, "axml:no-route", format!("the console has no file {name}")));
    };
    let media_type = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("js") => "text/javascript; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/plain; charset=utf-8",
    };
    exchange.set_header("content-type", media_type);
    exchange.set_header("content-security-policy", POLICY);
    exchange.set_header("x-content-type-options", "nosniff");
    exchange.set_header("cache-control", "no-cache");
    Ok(exchange.write_all(bytes)?)
}

pub fn make_code(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let code = new_token().map_err(|error| Failure::new(500, "axml:internal", error))?;
    let url = format!("{}/console/#code={code}", peer.api.url);
    let mut codes = peer.codes.0.lock();
    codes.retain(|(_, made)| made.elapsed() < CODE_LIFE);
    codes.push((code, Instant::now()));
    drop(codes);
    exchange.reply(&Link { url })
}

pub fn spend_code(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let given = exchange.name();
    let is_given = |(code, _): &mut (String, Instant)| code.as_bytes().ct_eq(given.as_bytes()).into();
    let spent = peer.codes.0.lock().extract_if(.., is_given).next();
    if spent.is_none_or(|(_, made)| made.elapsed() >= CODE_LIFE) {
        let message = "this link has been used or has expired; `axml console` makes another";
        return Err(Failure::new(401, "axml:unauthorized", message));
    }
    exchange.set_header("cache-control", "no-store");
    exchange.reply(&peer.api)
}
