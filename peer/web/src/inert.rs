//! Calls that came from a stranger. They are renamed, so they stay inert wherever they are copied or stored.

use axml_tree::{Document, Edit, Kind, Name, NodeId, Test};
use axml_xdm::{Error, Result, ns};

/// The document with its calls and processes as plain elements.
pub fn make_inert(doc: &Document) -> Result<Document> {
    Ok(rename(doc, ns::AXML, ("inert", ns::INERT))?.0)
}

/// The inverse of [`make_inert`], with the number of elements that it concerned.
pub fn make_live(doc: &Document) -> Result<(Document, usize)> {
    rename(doc, ns::INERT, ("axml", ns::AXML))
}

fn rename(doc: &Document, from: &str, (prefix, to): (&str, &str)) -> Result<(Document, usize)> {
    let rename = |target| Edit::Rename { target, name: Name::new(prefix, to, doc.local_name(target)) };
    let is_active = |&id: &NodeId| matches!(doc.local_name(id), "call" | "process");
    let test = Test::new(Kind::Element, Some(from), None);
    let edits: Vec<_> = doc.descendants(doc.root(), &test).filter(is_active).map(rename).collect();
    if edits.is_empty() {
        return Ok((doc.clone(), 0));
    }
    let failed =
        |error| Error::axml("invalid", format!("the calls cannot be renamed to {prefix}:call: {error}"));
    Ok((doc.edit(&edits).map_err(failed)?, edits.len()))
}
