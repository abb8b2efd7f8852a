//! `fn:id` and `fn:idref`. An ID is an `xml:id`, or an attribute that the internal subset types so.

use axml_formats::{AttributeType, attribute_types};
use axml_tree::{Document, Kind, NodeId, Test};
use axml_xdm::{Error, Result, Sequence, Str, lexical, ns};
use foldhash::HashMap;

use crate::args::Args;
use crate::{Context, Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:id($ids as xs:string*[, $node as node() := .]) as element()*", id),
    declare("fn:element-with-id($ids as xs:string*[, $node as node() := .]) as element()*", id),
    declare("fn:idref($ids as xs:string*[, $node as node() := .]) as node()*", idref),
];

/// A document's IDs, and the references to them.
struct Ids {
    /// The first element with each ID.
    elements: HashMap<Str, NodeId>,
    references: HashMap<Str, Vec<NodeId>>,
}

impl Ids {
    fn new(doc: &Document) -> Self {
        let declared = doc.doctype().map(attribute_types).unwrap_or_default();
        let types: HashMap<_, _> =
            declared.iter().map(|(element, name, kind)| ((&**element, &**name), kind)).collect();
        let test =
            if types.is_empty() { Test::attribute(ns::XML, "id") } else { Test::kind(Kind::Attribute) };
        let mut ids = Self { elements: HashMap::default(), references: HashMap::default() };
        for id in doc.descendant_attributes(doc.root(), &test) {
            let Some(element) = doc.parent(id) else { continue };
            let names = (doc.name_ref(element).lexical(), doc.name_ref(id).lexical());
            match if names.1 == "xml:id" { Some(&&AttributeType::Id) } else { types.get(&names) } {
                Some(AttributeType::Id) => {
                    ids.elements.entry(lexical::trim(doc.value(id)).into()).or_insert(element);
                }
                Some(AttributeType::IdRef) => {
                    lexical::words(doc.value(id))
                        .for_each(|word| ids.references.entry(word.into()).or_default().push(id));
                }
                _ => {}
            }
        }
        ids
    }
}

/// The nodes that `add` finds for each string of the first argument, in the document of the second.
fn gather(args: &[Sequence], add: impl Fn(&Ids, &str, &mut Vec<NodeId>)) -> Result<Sequence> {
    let doc = &args.node(1).doc;
    if doc.kind(doc.root()) != Kind::Document {
        return Err(Error::new("FODC0001", "the node is in a tree whose root is not a document node"));
    }
    let ids = doc.derived(Ids::new);
    let mut found = Vec::new();
    for text in args[0].as_slice().unwrap_or_default().iter().filter_map(|item| item.as_atomic()?.as_str()) {
        add(&ids, text, &mut found);
    }
    found.sort_unstable();
    found.dedup();
    Ok(found.into_iter().map(|id| doc.node(id)).collect())
}

fn id(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    gather(args, |ids, text, found| {
        found.extend(
            lexical::words(text)
                .filter(|word| lexical::is_ncname(word))
                .filter_map(|word| ids.elements.get(word)),
        );
    })
}

fn idref(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    gather(args, |ids, text, found| {
        let name = Some(lexical::trim(text)).filter(|name| lexical::is_ncname(name));
        found.extend(name.and_then(|name| ids.references.get(name)).into_iter().flatten());
    })
}
