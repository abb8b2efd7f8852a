//! `/docs` and `/services`: reading, storing and deleting one by its name.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use axml_documents::{Entry, Expect, Fetched, FullName, Listed, Space};
use axml_engine::Stats;
use axml_formats::{Encoding, Format, Options};
use axml_tree::{Document, XmlWriter};
use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use super::history::name_even_deleted;
use super::query::{Unflushed, report_doubts};
use super::update::{Wait, safeguard};
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// One line of a listing, and the answer to a `PUT`.
#[derive(Serialize, Deserialize)]
pub struct Row {
    pub name: String,
    pub owner: String,
    pub version: String,
    pub modified: String,
    /// The size as stored.
    pub bytes: u64,
    pub calls: u64,
    /// `own`, `replica`, `behind` (a replica that is catching up) or `remote`.
    pub copy: String,
}

impl Row {
    fn new(entry: &Entry, copy: &str) -> Self {
        Self {
            name: entry.name.name.to_string(),
            owner: entry.name.owner.to_string(),
            version: entry.version.to_string(),
            modified: timestamp(entry),
            bytes: entry.bytes(),
            calls: entry.content.as_ref().map_or(0, |content| content.calls),
            copy: copy.to_owned(),
        }
    }

    /// A version that a request has just made, here or on its owner.
    pub fn written(peer: &Peer, entry: &Entry) -> Self {
        Self::new(entry, if entry.name.owner == *peer.network.name() { "own" } else { "remote" })
    }

    pub fn of(peer: &Peer, listed: &Listed) -> Self {
        let copy = match listed.held() {
            _ if listed.name().owner == *peer.network.name() => "own",
            Some(_) if listed.is_current() => "replica",
            Some(_) => "behind",
            None => "remote",
        };
        Self::new(listed.entry(), copy)
    }
}

/// The end of the year 9999, in milliseconds.
const LAST_PRINTABLE_TIME: u64 = 253_402_300_799_000;

pub fn timestamp(entry: &Entry) -> String {
    let time = SystemTime::UNIX_EPOCH + Duration::from_millis(entry.time.min(LAST_PRINTABLE_TIME));
    humantime::format_rfc3339_seconds(time).to_string()
}

pub fn get_document(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    if exchange.flag("expand")? {
        if exchange.parameter::<String>("version")?.is_some() {
            return Err(Failure::bad_request(
                "an earlier version is read as stored, so it takes no `expand`",
            ));
        }
        let (document, stats) = peer.engine.document(&exchange.name(), true, exchange.control())?;
        if exchange.flag("fresh")? && !stats.stale.is_empty() {
            let names = Vec::from_iter(stats.stale).join(", ");
            return Err(Failure::new(503, "axml:stale", format!("the owner of {names} is away")));
        }
        report_doubts(exchange, &stats);
        return write_document(exchange, &document);
    }
    match fetch(Space::Document, peer, exchange)? {
        Some(fetched) => write_document(exchange, &fetched.document()),
        None => Ok(()),
    }
}

pub fn write_document(exchange: &mut Exchange, document: &Document) -> Result<(), Failure> {
    exchange.set_header("content-type", "application/xml; charset=utf-8");
    let mut writer = XmlWriter::new(Unflushed(&mut *exchange));
    writer.document(document);
    writer.finish()?;
    Ok(exchange.write_all(b"\n")?)
}

pub fn get_service(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    if let Some(fetched) = fetch(Space::Service, peer, exchange)? {
        exchange.set_header("content-type", "application/xquery; charset=utf-8");
        exchange.write_all(fetched.service().as_bytes())?;
    }
    Ok(())
}

/// `None` if the client has that version already.
fn fetch(space: Space, peer: &Peer, exchange: &mut Exchange) -> Result<Option<Fetched>, Failure> {
    if let Some(version) = exchange.parameter::<String>("version")? {
        let name = name_even_deleted(peer, space, exchange)?;
        let entry = peer.block_on(peer.documents.version(space, &name, &version))?;
        set_version(exchange, &entry);
        return Ok(Some(peer.block_on(peer.documents.fetch_entry(entry))?));
    }
    let name = peer.block_on(peer.documents.resolve(space, &exchange.name()))?;
    let located = peer.block_on(peer.documents.locate(space, &name, exchange.flag("fresh")?))?;
    if located.stale {
        report_doubts(exchange, &Stats { stale: [name.to_string()].into(), ..Stats::default() });
    }
    let version = located.entry.version.to_string();
    let lists_it = |header| {
        exchange
            .header(header)
            .map(|list| list.split(',').map(unquote).any(|tag| tag == "*" || tag == version))
    };
    let (wanted, known) = (lists_it("if-match"), lists_it("if-none-match"));
    if wanted == Some(false) {
        return Err(axml_documents::Error::Precondition { name, found: Some(located.entry.version) }.into());
    }
    set_version(exchange, &located.entry);
    if known == Some(true) {
        exchange.set_status(StatusCode::NOT_MODIFIED);
        return Ok(None);
    }
    Ok(Some(peer.block_on(peer.documents.fetch_located(located))?))
}

/// What a write is aimed at: a name of this peer's, or of another member's.
fn written_name(peer: &Peer, exchange: &Exchange) -> Result<FullName, Failure> {
    match peer.documents.own_name(&exchange.name()) {
        Err(axml_documents::Error::NotOwner { name }) => Ok(name),
        own => Ok(FullName::new(&own?, peer.documents.name())),
    }
}

pub fn put_document(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (target, expect) = (written_name(peer, exchange)?, expectation(exchange)?);
    let name = target.name.to_string();
    let (options, wait) = (read_options(exchange)?, Wait::of(exchange)?);
    let declared = exchange.header("content-type").and_then(Format::of_media_type);
    let format = format_of(&name, &options, exchange.parameter("format")?.or(declared));
    let entry = if target.owner == *peer.documents.name() {
        peer.documents.put(&name, read_own(peer, exchange.body(), format, options)?, expect)?
    } else {
        let document = axml_formats::read(exchange.body(), format, &options)?;
        peer.engine.check_document(&document)?;
        peer.engine.write_through(&target, Some(&document), expect)?
    };
    wait.until_copied(peer, &[Arc::clone(&entry)])?;
    stored(peer, exchange, &entry)
}

/// The format that was asked for, or else that of the file's extension or the name's.
pub fn format_of(name: &str, options: &Options, asked: Option<Format>) -> Format {
    asked
        .or_else(|| options.name.as_deref().and_then(Format::of_name))
        .or_else(|| Format::of_name(name))
        .unwrap_or_default()
}

/// Reads a document that this peer is about to store.
pub fn read_own(
    peer: &Peer,
    input: impl Read,
    format: Format,
    options: Options,
) -> Result<Document, Failure> {
    let name = options.name.clone().unwrap_or_default();
    let staging = peer.documents.stage();
    let options = Options { on_page: Some(staging.observer()), ..options };
    let document = axml_formats::read(staging.gate(input), format, &options);
    staging.finish()?;
    let document = document?;
    peer.engine.check_document(&document).map_err(|error| error.within(name))?;
    Ok(document)
}

pub fn put_service(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (name, expect) = (peer.documents.own_name(&exchange.name())?, expectation(exchange)?);
    let (options, wait) = (read_options(exchange)?, Wait::of(exchange)?);
    let text = axml_formats::read_text(&exchange.bytes()?[..], &options)?;
    let blame = |error: axml_xdm::Error| {
        Failure::in_query(error.within(options.name.as_deref().unwrap_or(&name)), &text)
    };
    peer.engine.check_service(&text).map_err(blame)?;
    let entry = peer.documents.put_service(&name, &text, expect)?;
    wait.until_copied(peer, &[Arc::clone(&entry)])?;
    stored(peer, exchange, &entry)
}

fn stored(peer: &Peer, exchange: &mut Exchange, entry: &Entry) -> Result<(), Failure> {
    if entry.parent.is_none() {
        exchange.set_status(StatusCode::CREATED);
    }
    set_version(exchange, entry);
    exchange.reply(&Row::written(peer, entry))
}

pub fn delete_document(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    delete(Space::Document, peer, exchange)
}

pub fn delete_service(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    delete(Space::Service, peer, exchange)
}

fn delete(space: Space, peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (target, wait) = (written_name(peer, exchange)?, Wait::of(exchange)?);
    let entry = match space == Space::Document && target.owner != *peer.documents.name() {
        true => peer.engine.write_through(&target, None, expectation(exchange)?)?,
        false => peer.documents.remove(
            space,
            &peer.documents.own_name(&exchange.name())?,
            expectation(exchange)?,
        )?,
    };
    wait.until_copied(peer, &[entry])?;
    exchange.set_status(StatusCode::NO_CONTENT);
    Ok(())
}

fn set_version(exchange: &mut Exchange, entry: &Entry) {
    exchange.set_header("etag", &format!("\"{}\"", entry.version));
}

fn unquote(tag: &str) -> &str {
    tag.trim().trim_matches('"')
}

/// What the write's `If-Match` or `If-None-Match` asks of the present version.
pub fn expectation(exchange: &Exchange) -> Result<Expect, Failure> {
    let unmet = |tag: &str| {
        Failure::new(412, "axml:precondition", format!("{tag:?} is not a version; send one ETag, or *"))
    };
    let (wanted, unwanted) = (safeguard(exchange, "if-match")?, safeguard(exchange, "if-none-match")?);
    match (wanted.map(unquote), unwanted.map(unquote)) {
        (None, None) => Ok(Expect::Any),
        (Some("*"), None) => Ok(Expect::Present),
        (Some(tag), None) => tag.parse().map(Expect::Version).map_err(|_| unmet(tag)),
        (None, Some("*")) => Ok(Expect::Absent),
        _ => Err(Failure::bad_request("a write takes either If-Match or `If-None-Match: *`")),
    }
}

pub fn read_options(exchange: &Exchange) -> Result<Options, Failure> {
    let mut parameters = exchange
        .header("content-type")
        .unwrap_or_default()
        .split(';')
        .filter_map(|part| part.split_once('='));
    let charset = parameters
        .find(|(key, _)| key.trim().eq_ignore_ascii_case("charset"))
        .map(|(_, label)| unquote(label).to_owned());
    let known = |label: String| {
        Encoding::for_label_no_replacement(label.as_bytes())
            .ok_or_else(|| Failure::bad_request(format!("the encoding {label:?} is unknown")))
    };
    let byte = |c: char| {
        u8::try_from(c)
            .ok()
            .filter(u8::is_ascii)
            .ok_or_else(|| Failure::bad_request("the delimiter is not ASCII"))
    };
    Ok(Options {
        encoding: exchange.parameter("encoding")?.or(charset).map(known).transpose()?,
        delimiter: exchange.parameter("delimiter")?.map(byte).transpose()?,
        header: exchange.parameter("header")?,
        ..Options::named(exchange.parameter("file")?.unwrap_or_else(|| exchange.name()))
    })
}
