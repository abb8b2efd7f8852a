//! Stored calls, input channels, subscriptions and feeds.

use std::io::{self, Read, Write};

use axml_documents::Staging;
use axml_engine::live::{Subscription, Window};
use axml_formats::{Format, Options};
use axml_tree::{ELEMENTS, Name, Node};

use super::documents::{Row, read_options};
use super::update::safeguard;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

pub fn activate(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let made = peer.engine.activate(&exchange.name(), exchange.parameter("call")?, exchange.control())?;
    exchange.reply(&made)
}

fn format_of(exchange: &Exchange) -> Result<Format, Failure> {
    let declared = exchange.header("content-type").and_then(Format::of_media_type);
    Ok(exchange.parameter("format")?.or(declared).unwrap_or_default())
}

/// The node whose child elements are the events in the body. With `staging`, its pages are written meanwhile.
fn batch(
    exchange: &mut Exchange,
    staging: Option<&Staging>,
    mark: Option<(&Name, &str)>,
) -> Result<Node, Failure> {
    let options = Options { on_page: staging.map(Staging::observer), ..read_options(exchange)? };
    let format = format_of(exchange)?;
    let body: Box<dyn Read> = match staging {
        Some(staging) => Box::new(staging.gate(exchange.body())),
        None => Box::new(io::Cursor::new(exchange.bytes()?)),
    };
    let tree = match format {
        Format::Html => return Err(Failure::bad_request("events are XML, JSON, JSON Lines or CSV")),
        Format::Xml => axml_formats::read_marked_events(body, mark, &options)?,
        _ => axml_formats::read(body, format, &options)?,
    };
    let top = tree.children(tree.root(), &ELEMENTS).next();
    // One JSON value is one event, unless it is an array.
    let list = top.filter(|&top| format != Format::Json || tree.attribute(top, "", "_type") == Some("array"));
    Ok(tree.node(list.unwrap_or(tree.root())))
}

pub fn events(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let within = exchange.parameter::<humantime::Duration>("within")?.map(Into::into);
    let window = Window { keep: exchange.parameter("keep")?, within };
    let key = safeguard(exchange, "idempotency-key")?.map(str::to_owned);
    // Only XML is marked as it is read, and a retry must read the same as the first try. Other events are
    // marked later, in a copy, so their pages are not worth writing.
    let can_mark = format_of(exchange)? == Format::Xml && key.is_none();
    let mark = window.mark()?.filter(|_| can_mark);
    let staging = (within.is_none() || mark.is_some()).then(|| peer.documents.stage());
    let batch = batch(exchange, staging.as_ref(), mark.as_ref().map(|(name, end)| (name, end.as_str())));
    staging.map_or(Ok(()), Staging::finish)?;
    let entry = peer.engine.append(&exchange.name(), &batch?, window, key.as_deref())?;
    exchange.reply(&Row::written(peer, &entry))
}

pub fn channel(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let batch = batch(exchange, None, None)?;
    let events = peer.engine.post(&exchange.name(), &batch)?;
    exchange.reply(&serde_json::json!({ "events": events }))
}

pub fn subscriptions(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    exchange.reply(&peer.engine.subscriptions())
}

pub fn subscribe(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let subscription: Subscription = exchange.json()?;
    let query = subscription.watch.query.clone();
    peer.engine.subscribe(&exchange.name(), subscription).map_err(|error| Failure::in_query(error, &query))
}

pub fn unsubscribe(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    Ok(peer.engine.unsubscribe(&exchange.name())?)
}

/// A document under the media type that feed readers look for.
pub fn feed(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (feed, _) = peer.engine.document(&exchange.name(), false, exchange.control())?;
    let is_rss = feed.children(feed.root(), &ELEMENTS).any(|top| feed.name_ref(top).is("", "rss"));
    let dialect = if is_rss { "rss" } else { "atom" };
    exchange.set_header("content-type", &format!("application/{dialect}+xml; charset=utf-8"));
    Ok(exchange.write_all(feed.to_xml().as_bytes())?)
}
