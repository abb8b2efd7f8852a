//! `fn:id` and `fn:idref`. An ID is an `xml:id`, or an attribute that the internal subset types so.

use axml_formats::{AttributeType, attribute_types};
use axml_tree::{Document, Kind, NodeId, Test};
use axml_xdm::{Error, Result, Sequence, lexical, ns};
use foldhash::HashSet;

use crate::args::Args;
use crate::{Context, Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:id($ids as xs:string*[, $node as node() := .]) as element()*", id),
    declare("fn:element-with-id($ids as xs:string*[, $node as node() := .]) as element()*", id),
    declare("fn:idref($ids as xs:string*[, $node as node() := .]) as node()*", idref),
];

/// The attributes of some type, by the element's and the attribute's names as written.
struct Declared(Vec<(String, String)>);

impl Declared {
    fn new(doc: &Document, wanted: AttributeType) -> Self {
        let all = doc.doctype().map(attribute_types).unwrap_or_default().into_iter();
        Self(
            all.filter(|(.., kind)| *kind == wanted)
                .map(|(element, attribute, _)| (element, attribute))
                .collect(),
        )
    }

    fn has(&self, doc: &Document, id: NodeId) -> bool {
        let (element, attribute) =
            (doc.parent(id).map(|id| doc.name_ref(id).lexical()), doc.name_ref(id).lexical());
        self.0.iter().any(|names| Some(names.0.as_str()) == element && names.1 == attribute)
    }

    /// Tests that between them pass every such attribute.
    fn tests(&self) -> HashSet<Test> {
        let test = |name: &str| match name.split_once(':') {
            Some((_, local)) => Test::new(Kind::Attribute, None, Some(local)),
            None => Test::attribute("", name),
        };
        self.0.iter().map(|(_, attribute)| test(attribute)).collect()
    }
}

fn document(args: &[Sequence]) -> Result<&Document> {
    let doc = &args.node(1).doc;
    let rootless = || Error::new("FODC0001", "the node is in a tree whose root is not a document node");
    (doc.kind(doc.root()) == Kind::Document).then_some(doc).ok_or_else(rootless)
}

fn strings(args: &[Sequence]) -> impl Iterator<Item = &str> {
    args[0].as_slice().unwrap_or_default().iter().filter_map(|item| item.as_atomic()?.as_str())
}

fn id(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let doc = document(args)?;
    let declared = Declared::new(doc, AttributeType::Id);
    let (tests, xml_id) = (declared.tests(), Test::attribute(ns::XML, "id"));
    let first = |value| {
        let typed = tests.iter().filter_map(|test| doc.lookup(test, value).find(|&id| declared.has(doc, id)));
        doc.parent(typed.chain(doc.lookup(&xml_id, value).next()).min()?)
    };
    let values = strings(args).flat_map(lexical::words).filter(|value| lexical::is_ncname(value));
    let mut found: Vec<_> = values.filter_map(first).collect();
    found.sort_unstable();
    found.dedup();
    Ok(found.into_iter().map(|id| doc.node(id)).collect())
}

fn idref(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let doc = document(args)?;
    let declared = Declared::new(doc, AttributeType::IdRef);
    let wanted: HashSet<_> =
        strings(args).map(lexical::trim).filter(|value| lexical::is_ncname(value)).collect();
    let refers = |id: &NodeId| {
        lexical::words(doc.value(*id)).any(|word| wanted.contains(word)) && declared.has(doc, *id)
    };
    let tests = declared.tests();
    let mut found: Vec<_> =
        tests.iter().flat_map(|test| doc.descendant_attributes(doc.root(), test)).filter(refers).collect();
    found.sort_unstable();
    found.dedup();
    Ok(found.into_iter().map(|id| doc.node(id)).collect())
}
