//! The standard's `<map>`, `<array>` and `<string>` elements as JSON text.

use std::borrow::Cow;

use axml_formats::json::{Unit, units};
use axml_tree::{ANY, Document, ELEMENTS, Kind, Node, NodeId};
use axml_xdm::{Atomic, Error, Result, lexical, ns};
use foldhash::HashSet;

use crate::output::Parameters;
use crate::output::json::{Dialect, Json};

pub(super) fn write(Node { doc, id }: &Node, indent: bool) -> Result<String> {
    let root = match doc.kind(*id) {
        Kind::Element => *id,
        Kind::Document => match members(doc, *id).collect::<Result<Vec<_>>>()?[..] {
            [root] => root,
            _ => return Err(invalid("the document must have one element")),
        },
        _ => return Err(invalid("expected a document or an element")),
    };
    let (mut out, mut parameters) = (String::new(), Parameters::default());
    parameters.indent = indent;
    value(doc, root, &Attributes::of(doc, root)?, &mut Json::new(&mut out, &parameters, Dialect::Standard))?;
    Ok(out)
}

#[cold]
fn invalid(cause: impl std::fmt::Display) -> Error {
    Error::new("FOJS0006", format!("this is not the XML form of JSON: {cause}"))
}

fn boolean(text: &str) -> Result<bool> {
    match lexical::trim(text) {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err(invalid(format_args!("{text:?} is not a boolean"))),
    }
}

#[derive(Default)]
struct Attributes<'a> {
    key: Option<&'a str>,
    escaped_key: Option<bool>,
    escaped: Option<bool>,
}

impl<'a> Attributes<'a> {
    fn of(doc: &'a Document, element: NodeId) -> Result<Self> {
        let mut found = Attributes::default();
        for attribute in doc.attributes(element, &ANY) {
            let (name, value) = (doc.name_ref(attribute), doc.value(attribute));
            match (name.uri(), name.local()) {
                ("", "key") => found.key = Some(value),
                ("", "escaped-key") => found.escaped_key = Some(boolean(value)?),
                ("", "escaped") => found.escaped = Some(boolean(value)?),
                ("" | ns::FN, other) => return Err(invalid(format_args!("unknown attribute {other}"))),
                _ => {}
            }
        }
        Ok(found)
    }
}

/// The child elements, with an error for any text between them.
fn members(doc: &Document, id: NodeId) -> impl Iterator<Item = Result<NodeId>> {
    doc.children(id, &ANY).filter_map(|child| match doc.kind(child) {
        Kind::Element => Some(Ok(child)),
        Kind::Text if !lexical::trim(doc.value(child)).is_empty() => {
            Some(Err(invalid("text stands among members")))
        }
        _ => None,
    })
}

fn value(doc: &Document, id: NodeId, attributes: &Attributes<'_>, json: &mut Json<'_>) -> Result<()> {
    let name = doc.name_ref(id);
    if name.uri() != ns::FN {
        return Err(invalid(format_args!("<{}> is not in the namespace {}", name.lexical(), ns::FN)));
    } else if attributes.escaped.is_some() && json.depth > 0 && name.local() != "string" {
        return Err(invalid("only a string can be escaped"));
    }
    let text = || match doc.children(id, &ELEMENTS).next() {
        Some(_) => Err(invalid(format_args!("<{}> holds an element", name.local()))),
        None => Ok(doc.string_value(id)),
    };
    match name.local() {
        "map" => return map(doc, id, json),
        "array" => return array(doc, id, json),
        "string" => return string(&text()?, attributes.escaped, json),
        "boolean" => json.out.push_str(if boolean(&text()?)? { "true" } else { "false" }),
        "null" if lexical::trim(&text()?).is_empty() => json.out.push_str("null"),
        "null" => return Err(invalid("<null> holds text")),
        "number" => {
            let text = text()?;
            let number = axml_xdm::parse_double(&text).filter(|number| number.is_finite());
            Atomic::Double(number.ok_or_else(|| invalid(format_args!("{text:?} is not a number")))?)
                .push_to(json.out);
        }
        other => return Err(invalid(format_args!("unknown element <{other}>"))),
    }
    Ok(())
}

fn array(doc: &Document, id: NodeId, json: &mut Json<'_>) -> Result<()> {
    json.list(['[', ']'], members(doc, id), |json, member| {
        let member = member?;
        match Attributes::of(doc, member)? {
            attributes @ Attributes { key: None, escaped_key: None, .. } => {
                value(doc, member, &attributes, json)
            }
            _ => Err(invalid("a member of an array has a key")),
        }
    })
}

fn map(doc: &Document, id: NodeId, json: &mut Json<'_>) -> Result<()> {
    let mut seen = HashSet::default();
    json.list(['{', '}'], members(doc, id), |json, member| {
        let member = member?;
        let attributes = Attributes::of(doc, member)?;
        let key = attributes.key.ok_or_else(|| invalid("a member of a map has no key"))?;
        string(key, attributes.escaped_key, json)?;
        if !seen.insert(if attributes.escaped_key == Some(true) { unescaped(key) } else { key.into() }) {
            return Err(invalid(format_args!("a map has the key {key:?} twice")));
        }
        json.colon();
        value(doc, member, &attributes, json)
    })
}

/// A form in which escaped keys compare by meaning. A lone surrogate goes behind U+FFFF, which no XML holds.
fn unescaped(key: &str) -> Cow<'_, str> {
    let spelt = |unit| match unit {
        Unit::Char(c) => c.to_string(),
        Unit::Surrogate(half) => format!("\u{FFFF}{half}"),
    };
    units(key).map(spelt).collect()
}

fn string(text: &str, escaped: Option<bool>, json: &mut Json<'_>) -> Result<()> {
    if escaped != Some(true) {
        json.string(text);
        return Ok(());
    }
    json.escaped_string(text).map_err(|rest| {
        Error::new("FOJS0007", format!("{} does not start with a JSON escape", axml_xdm::quoted(rest)))
    })
}
