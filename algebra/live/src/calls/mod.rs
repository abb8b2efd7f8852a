//! Documents with calls, whose results are maintained like the answers of queries.
//!
//! If no record lies around a call, each record is either stored or inside one result. So a feed's rows
//! are those of the stored part, and those of each result set under its call's ancestors.

mod link;
mod outline;
mod trace;

use axml_tree::{Document, NodeId};
use axml_xdm::ns;

pub(crate) use axml_active::{has_calls, is_call, is_param};
pub use link::{Catalog, Maintained, Placed, Places, Script, listing, maintain};
pub use outline::Outline;
pub(crate) use outline::{Asked, Tag, Target};
pub(crate) use trace::{Tracer, open_families};

fn calls(doc: &Document) -> Vec<NodeId> {
    let test = doc.has_namespaces().then(|| axml_tree::Test::element(ns::AXML, "call"));
    test.iter().flat_map(|test| doc.descendants(doc.root(), test)).collect()
}

/// Whether a call stands for the results that are stored in it.
pub(crate) fn stores(doc: &Document, call: NodeId) -> bool {
    matches!(doc.attribute(call, "", "mode"), Some("manual" | "push"))
        || doc.attribute(call, "", "every").is_some()
}
