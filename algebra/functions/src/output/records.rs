//! Elements as JSON values. For elements that were read from JSON, this gives the original back.

use std::borrow::Cow;

use axml_formats::json::{Event, Parser};
use axml_formats::mapping::{KEY, TYPE};
use axml_tree::{ANY, Document, Kind, NodeId};
use axml_xdm::Result;
use foldhash::HashMap;

use super::json::Json;

/// What an element holds, sorted out.
#[derive(Default)]
pub(super) struct Record<'a> {
    /// Its [`TYPE`] attribute.
    kind: Cow<'a, str>,
    /// Its attributes, but for the two of the mapping.
    pub attributes: Vec<NodeId>,
    pub children: Vec<NodeId>,
    /// Its own text.
    pub text: Cow<'a, str>,
}

impl<'a> Record<'a> {
    pub fn of(doc: &'a Document, element: NodeId) -> Self {
        let mut record = Record::default();
        for attribute in doc.attributes(element, &ANY) {
            match doc.local_name(attribute) {
                TYPE => record.kind = doc.string_value(attribute),
                KEY => {}
                _ => record.attributes.push(attribute),
            }
        }
        for child in doc.children(element, &ANY) {
            match doc.kind(child) {
                Kind::Element => record.children.push(child),
                Kind::Text if record.text.is_empty() => record.text = doc.string_value(child),
                Kind::Text => record.text.to_mut().push_str(&doc.string_value(child)),
                _ => {}
            }
        }
        record
    }

    pub fn is_array(&self) -> bool {
        self.kind == "array" && self.attributes.is_empty() && self.text().is_none()
    }

    /// Whether it is only its text.
    pub fn is_scalar(&self) -> bool {
        self.attributes.is_empty() && self.children.is_empty() && !matches!(&*self.kind, "array" | "object")
    }

    /// Its own text, unless that is white space.
    pub fn text(&self) -> Option<&str> {
        Some(&*self.text).filter(|text| !text.trim_ascii().is_empty())
    }

    /// Its children by key, in the order of first occurrence.
    pub fn members(&self, doc: &'a Document) -> Vec<(Key<'a>, Vec<NodeId>)> {
        let mut members: Vec<(Key, Vec<NodeId>)> = Vec::with_capacity(self.children.len());
        let mut places = HashMap::with_capacity_and_hasher(self.children.len(), Default::default());
        for &child in &self.children {
            let key = key(doc, child);
            match *places.entry(key.clone()).or_insert(members.len()) {
                place if place == members.len() => members.push((key, vec![child])),
                place => members[place].1.push(child),
            }
        }
        members
    }
}

/// A key, with JSON's escapes for backslashes and for what XML forbids.
pub(super) type Key<'a> = Cow<'a, str>;

/// The key of an element or an attribute: its [`KEY`], or its name as written.
pub(super) fn key(doc: &Document, id: NodeId) -> Key<'_> {
    doc.attribute(id, "", KEY).unwrap_or(doc.name_ref(id).lexical()).into()
}

/// Writes any node as a value.
pub(super) fn write(doc: &Document, id: NodeId, json: &mut Json<'_>) -> Result<()> {
    if !matches!(doc.kind(id), Kind::Element | Kind::Document) {
        json.string(&doc.string_value(id));
        return Ok(());
    }
    let record = Record::of(doc, id);
    match (doc.kind(id), &record.children[..]) {
        (Kind::Document, &[root]) if record.text().is_none() => write(doc, root, json),
        _ if record.is_array() => several(doc, &record.children, json),
        _ if record.is_scalar() => {
            scalar(&record, json);
            Ok(())
        }
        _ => object(doc, &record, json),
    }
}

fn several(doc: &Document, ids: &[NodeId], json: &mut Json<'_>) -> Result<()> {
    json.list(['[', ']'], ids, |json, &id| write(doc, id, json))
}

/// Writes the elements of one key: an array, if there are several.
pub(super) fn member(doc: &Document, ids: &[NodeId], json: &mut Json<'_>) -> Result<()> {
    if let [id] = ids { write(doc, *id, json) } else { several(doc, ids, json) }
}

fn object(doc: &Document, record: &Record<'_>, json: &mut Json<'_>) -> Result<()> {
    let attributes = record.attributes.iter().map(|&id| (format!("@{}", key(doc, id)).into(), vec![id]));
    let text = record.text().map(|_| ("#text".into(), Vec::new()));
    json.list(['{', '}'], attributes.chain(record.members(doc)).chain(text), |json, (key, ids)| {
        escaped(&key, json);
        json.colon();
        if ids.is_empty() {
            json.string(&record.text);
            return Ok(());
        }
        member(doc, &ids, json)
    })
}

/// A type that does not fit the text, as after an update, gives way to a string.
fn scalar(Record { kind, text, .. }: &Record<'_>, json: &mut Json<'_>) {
    let is_number = || matches!(Parser::new(text).event(), Ok(Event::Number(number)) if number == text);
    match (&**kind, &**text) {
        ("null", "") => json.out.push_str("null"),
        ("boolean", "true" | "false") => json.out.push_str(text),
        ("number", _) if is_number() => json.out.push_str(text),
        ("escaped", _) => escaped(text, json),
        _ => json.string(text),
    }
}

fn escaped(text: &str, json: &mut Json<'_>) {
    let start = json.out.len();
    if json.escaped_string(text).is_err() {
        json.out.truncate(start);
        json.string(text);
    }
}
