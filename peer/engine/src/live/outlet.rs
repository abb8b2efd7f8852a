//! Where a subscription's changes go.

use std::sync::Arc;

use axml_documents::{Change, Entry, FullName, Record, Space};
use axml_formats::{Options, parse_xml};
use axml_live::{Bag, Cell};
use axml_tree::{Builder, Document, Name, Sink};
use axml_xdm::{Error, MapBuilder, Result, Sequence};
use axml_xquery::Control;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::batch::Batch;
use super::events::{Window, appending, own, top};
use super::syndication::Dialect;
use crate::errors::from_documents;
use crate::outside::Posts;
use crate::scope::Scope;
use crate::{Engine, Request, update};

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
    /// The same, in RSS 2.0.
    Rss(String),
    /// A service, which may be an update, is run on each batch.
    Service(String),
    /// Each batch is posted to a URL.
    Webhook(String),
}

pub fn unfit(cause: impl ToString) -> Error {
    Error::axml("invalid", cause.to_string())
}

/// The item as a tree, if it is an element or a document.
pub fn tree(cell: &Cell) -> Result<Option<Document>> {
    let is_xml = ["element()", "document-node()"].contains(&&*cell.type_name());
    is_xml.then(|| parse_xml(cell.text(), true, &Options::default())).transpose().map_err(unfit)
}

pub fn leaf(builder: &mut Builder, name: &Name, text: &str) {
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

/// A request with `$added` and `$removed`, which are arrays of text, and `$batch`.
fn with_change(query: &str, change: &Bag, cursor: &str) -> Request {
    let texts = |sign| change.cells(sign).map(|cell| cell.text().as_str()).collect::<Value>();
    let vars = [("added", texts(1)), ("removed", texts(-1)), ("batch", cursor.into())];
    Request {
        vars: vars.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        ..Request::new(query)
    }
}

fn service(engine: &Engine, name: &str) -> Result<Arc<str>> {
    let (documents, state) = (engine.documents(), engine.documents().snapshot());
    let name = FullName::new(&documents.own_name(name).map_err(from_documents)?, documents.name());
    state.get(Space::Service, &name).and_then(|listed| state.service(listed)).map_err(from_documents)
}

/// Runs a query for its effects, which may be a POST. Gives the documents that it changed.
fn perform(engine: &Engine, request: &Request, control: &Control) -> Result<Vec<FullName>> {
    let (scope, _finish) = Scope::begin(engine, request.flags(), control.clone());
    let evaluation = update::evaluation(&scope, request)?;
    if evaluation.prepared.module.updating {
        return Ok(names(&engine.update(request, None, control.clone())?.entries));
    }
    scope.outside().permit(Posts::ByQuery);
    evaluation.run(&mut Sequence::empty()).map(|()| Vec::new())
}

fn names(entries: &[Arc<Entry>]) -> Vec<FullName> {
    entries.iter().map(|entry| entry.name.clone()).collect()
}

impl Outlet {
    fn dialect(&self) -> Dialect {
        if matches!(self, Self::Rss(_)) { Dialect::Rss } else { Dialect::Atom }
    }

    /// Refuses what could never be delivered to.
    pub(super) fn check(&self, engine: &Engine) -> Result<()> {
        let own_name = |name| engine.documents().own_name(name).map_err(from_documents);
        match self {
            Self::Document(name) => own_name(name).map(drop),
            Self::Feed(name) | Self::Rss(name) => {
                self.dialect().stored(engine, &engine.documents().snapshot(), &own_name(name)?).map(drop)
            }
            Self::Service(name) => service(engine, name).map(drop),
            Self::Webhook(url) => {
                axml_web::Request::new(url, &MapBuilder::default().finish(), false).map(drop)
            }
        }
    }

    /// Delivers a change and commits `records`: together for a document or a feed, and else afterwards.
    /// Gives the documents that it changed.
    pub(super) fn send(
        &self,
        engine: &Engine,
        change: &Bag,
        cursor: &str,
        records: Vec<Record>,
        control: &Control,
    ) -> Result<Vec<FullName>> {
        let written = match self {
            Self::Document(name) | Self::Feed(name) | Self::Rss(name) => {
                let name = engine.documents().own_name(name).map_err(from_documents)?;
                let transaction = engine.documents().transaction();
                let state = transaction.snapshot();
                let written = match self {
                    _ if change.cells(1).next().is_none() && own(engine, &state, &name)?.is_some() => None,
                    Self::Feed(_) | Self::Rss(_) => Some(Change::put(
                        &name,
                        self.dialect().extended(engine, &state, &name, change, cursor)?,
                    )),
                    _ => {
                        let batch = Batch::admit(&events(change)?.into_root(), Window::default(), None)?;
                        Some(appending(engine.documents(), &name, own(engine, &state, &name)?, &batch, 0)?)
                    }
                };
                return transaction
                    .commit(Vec::from_iter(written), records)
                    .map(|entries| names(&entries))
                    .map_err(from_documents);
            }
            _ if change.is_empty() => return Ok(Vec::new()),
            Self::Service(name) => {
                perform(engine, &with_change(&service(engine, name)?, change, cursor), control)?
            }
            Self::Webhook(url) => {
                let mut request = with_change(POST, change, cursor);
                request.vars.insert("url".into(), url.as_str().into());
                perform(engine, &request, control)?
            }
        };
        engine.documents().set_records(records).map_err(from_documents)?;
        Ok(written)
    }
}
