//! What the nodes of a document are to a type.

use axml_active::{TEXT, call_symbol, is_param};
use axml_tree::{Document, ELEMENTS, Kind, NodeId};
use axml_xdm::{lexical, ns};

/// A call, whether live or inert.
pub(crate) fn stands_for_call(doc: &Document, id: NodeId) -> bool {
    doc.kind(id) == Kind::Element
        && doc.local_name(id) == "call"
        && [ns::AXML, ns::INERT].contains(&doc.name_ref(id).uri())
}

/// A parameter whose value is its content.
pub(crate) fn has_content(doc: &Document, id: NodeId) -> bool {
    is_param(doc, id) && doc.attribute(id, "", "select").is_none()
}

/// What a node is in a content model. White space, comments and instructions are nothing.
pub(crate) fn symbol(doc: &Document, id: NodeId) -> Option<String> {
    match doc.kind(id) {
        Kind::Element if stands_for_call(doc, id) => Some(call_symbol(doc, id)),
        Kind::Element if is_param(doc, id) => {
            Some(format!("param:{}", doc.attribute(id, "", "name").unwrap_or_default()))
        }
        Kind::Element => Some(doc.name_ref(id).to_name().to_string()),
        Kind::Text if !lexical::trim(doc.value(id)).is_empty() => Some(TEXT.into()),
        _ => None,
    }
}

/// Such as `/order/line[2]`.
pub(crate) fn path(doc: &Document, id: NodeId) -> String {
    let step = |id| {
        let name = doc.name_ref(id).to_name();
        match doc
            .preceding_siblings(id, &ELEMENTS)
            .filter(|&other| doc.name_ref(other).to_name() == name)
            .count()
        {
            0 => format!("/{name}"),
            earlier => format!("/{name}[{}]", earlier + 1),
        }
    };
    Vec::from_iter([id].into_iter().chain(doc.ancestors(id, &ELEMENTS))).into_iter().rev().map(step).collect()
}
