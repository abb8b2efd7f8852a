//! Where a subscription's changes go.

use axml_documents::{Change, FullName, Record, Snapshot, Space};
use axml_formats::{Options, parse_xml};
use axml_live::{Bag, Cell};
use axml_tree::{Builder, Document, Name, Sink, Test};
use axml_xdm::{Error, MapBuilder, Result, Sequence};
use axml_xquery::Control;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::events::{Window, appending, own, top};
use crate::errors::from_documents;
use crate::outside::Posts;
use crate::scope::Scope;
use crate::{Engine, Request, update};

const ATOM: &str = "http://www.w3.org/2005/Atom";
const MAX_ENTRIES: usize = 1000;
const MAX_TITLE: usize = 200;
const POST: &str = r#"axml:http($url, map { "axml:method": "POST", 
    "axml:body": map { "added": $added, "removed": $removed, "batch": $batch } })"#;

/// Documents and services are this peer's own.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outlet {
    /// Each item that comes is added to a document, as an event.
    Document(String),
    /// Each item that comes is an entry of an Atom feed, which is a document.
    Feed(String),
    /// A service, which may be an update, is run on each batch.
    Service(String),
    /// Each batch is posted to a URL.
    Webhook(String),
}

fn unfit(cause: impl ToString) -> Error {
    Error::axml("invalid", cause.to_string())
}

/// The item as a tree, if it is an element or a document.
fn tree(cell: &Cell) -> Result<Option<Document>> {
    let is_xml = ["element()", "document-node()"].contains(&&*cell.type_name());
    is_xml.then(|| parse_xml(cell.text(), true, &Options::default())).transpose().map_err(unfit)
}

fn leaf(builder: &mut Builder, name: &Name, text: &str) {
    builder.start_element(name);
    builder.text(text);
    builder.end_element();
}

fn events(change: &Bag) -> Result<Document> {
    let mut builder = Builder::document();
    for cell in change.cells(1) {
        match tree(cell)? {
            Some(tree) => builder.copy(&tree, top(&tree)),
            None => leaf(&mut builder, &Name::local_only("item"), cell.text()),
        }
    }
    builder.finish().map_err(unfit)
}

/// The feed as it is stored, if it is.
fn stored_feed(engine: &Engine, state: &Snapshot, name: &str) -> Result<Option<Document>> {
    match own(engine, state, name)? {
        Some((_, tree)) if !tree.name_ref(top(&tree)).is(ATOM, "feed") => {
            Err(unfit(format!("the document {name} is there already, and is not an Atom feed")))
        }
        found => Ok(found.map(|(_, tree)| tree)),
    }
}

/// The feed with a new entry for each item that came, newest first.
fn feed(
    engine: &Engine,
    name: &str,
    before: Option<&Document>,
    change: &Bag,
    cursor: &str,
) -> Result<Document> {
    let (atom, now) = (|local| Name::new("", ATOM, local), format!("{:.3}", Timestamp::now()));
    let (peer, mut builder) = (engine.network().name(), Builder::document());
    let escaped: String = name.bytes().map(|byte| format!("{byte:02x}")).collect();
    builder.start_element(&atom("feed"));
    builder.namespace("", ATOM);
    leaf(&mut builder, &atom("id"), &format!("urn:axml:feed:{peer}:{escaped}"));
    leaf(&mut builder, &atom("title"), name);
    leaf(&mut builder, &atom("updated"), &now);
    builder.start_element(&atom("author"));
    leaf(&mut builder, &atom("name"), peer);
    builder.end_element();
    let came: Vec<_> = change.cells(1).collect();
    for (number, cell) in came.iter().enumerate().rev().take(MAX_ENTRIES) {
        let words = tree(cell)?.map(|tree| tree.string_pieces(tree.root()).collect::<String>());
        let words = words.filter(|words| !words.trim().is_empty()).unwrap_or_else(|| cell.text().to_string());
        builder.start_element(&atom("entry"));
        leaf(&mut builder, &atom("id"), &format!("urn:axml:entry:{cursor}-{number}"));
        leaf(&mut builder, &atom("title"), &words.trim().chars().take(MAX_TITLE).collect::<String>());
        leaf(&mut builder, &atom("updated"), &now);
        leaf(&mut builder, &atom("content"), cell.text());
        builder.end_element();
    }
    if let Some(before) = before {
        let (test, mut sink) =
            (Test::element(ATOM, "entry"), axml_tree::Fixup::within(&mut builder, &[("", ATOM)]));
        let kept = before.children(top(before), &test).take(MAX_ENTRIES.saturating_sub(came.len()));
        kept.for_each(|entry| sink.copy(before, entry));
    }
    builder.end_element();
    builder.finish().map_err(unfit)
}

/// A request with `$added` and `$removed`, which are arrays of text, and `$batch`.
fn with_change(query: &str, change: &Bag, cursor: &str) -> Request {
    let texts = |sign| change.cells(sign).map(|cell| cell.text().as_str()).collect::<Value>();
    let vars = [("added", texts(1)), ("removed", texts(-1)), ("batch", cursor.into())];
    Request {
        vars: vars.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        ..Request::new(query)
    }
}

fn service(engine: &Engine, name: &str) -> Result<std::sync::Arc<str>> {
    let (documents, state) = (engine.documents(), engine.documents().snapshot());
    let name = FullName::new(&documents.own_name(name).map_err(from_documents)?, documents.name());
    state.get(Space::Service, &name).and_then(|listed| state.service(listed)).map_err(from_documents)
}

/// Runs a query for its effects, which may be a POST.
fn perform(engine: &Engine, request: &Request, control: &Control) -> Result<()> {
    let (scope, _finish) = Scope::begin(engine, request.flags(), control.clone());
    let evaluation = update::evaluation(&scope, request)?;
    if evaluation.prepared.module.updating {
        return engine.update(request, None, control.clone()).map(drop);
    }
    scope.outside().permit(Posts::ByQuery);
    evaluation.run(&mut Sequence::empty())
}

impl Outlet {
    /// Refuses what could never be delivered to.
    pub(super) fn check(&self, engine: &Engine) -> Result<()> {
        let own_name = |name| engine.documents().own_name(name).map_err(from_documents);
        match self {
            Self::Document(name) => own_name(name).map(drop),
            Self::Feed(name) => {
                stored_feed(engine, &engine.documents().snapshot(), &own_name(name)?).map(drop)
            }
            Self::Service(name) => service(engine, name).map(drop),
            Self::Webhook(url) => {
                axml_web::Request::new(url, &MapBuilder::default().finish(), false).map(drop)
            }
        }
    }

    /// Delivers a change and commits `records`: together for a document or a feed, and else afterwards.
    pub(super) fn send(
        &self,
        engine: &Engine,
        change: &Bag,
        cursor: &str,
        records: Vec<Record>,
        control: &Control,
    ) -> Result<()> {
        match self {
            Self::Document(name) | Self::Feed(name) => {
                let name = engine.documents().own_name(name).map_err(from_documents)?;
                let transaction = engine.documents().transaction();
                let state = transaction.snapshot();
                let written = match self {
                    _ if change.cells(1).next().is_none() && own(engine, &state, &name)?.is_some() => None,
                    Self::Feed(_) => {
                        let before = stored_feed(engine, &state, &name)?;
                        Some(Change::put(&name, feed(engine, &name, before.as_ref(), change, cursor)?))
                    }
                    _ => Some(appending(
                        engine,
                        &state,
                        &name,
                        &events(change)?.into_root(),
                        Window::default(),
                    )?),
                };
                return transaction
                    .commit(Vec::from_iter(written), records)
                    .map(drop)
                    .map_err(from_documents);
            }
            _ if change.is_empty() => return Ok(()),
            Self::Service(name) => {
                perform(engine, &with_change(&service(engine, name)?, change, cursor), control)?
            }
            Self::Webhook(url) => {
                let mut request = with_change(POST, change, cursor);
                request.vars.insert("url".into(), url.as_str().into());
                perform(engine, &request, control)?;
            }
        }
        engine.documents().set_records(records).map_err(from_documents)
    }
}
