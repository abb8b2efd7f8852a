//! Looks for documents on which two queries answer differently.

use std::sync::Arc;

use axml_active::{Source as Carrier, analyse};
use axml_syntax::{Expr, Module};
use axml_tree::{Document, Node};
use axml_xdm::{Collation, Error, Item, Result, Sequence, deep_equal_items};
use axml_xquery::{Control, Host, Inputs, Query};

/// The most examples that are tried in each way.
const MAX_EXAMPLES: usize = 32;

/// The documents of one case, by name.
struct Case(Vec<(String, Document)>);

const CONTEXT: &str = ".";

fn no_example() -> Error {
    Error::new("FODC0002", "no example").fatal()
}

impl Host for Case {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        let found = self.0.iter().find(|(name, _)| name == uri && name != CONTEXT);
        found.map(|(_, doc)| doc.clone().into_root()).ok_or_else(no_example)
    }

    fn collection(&self, _: Option<&str>, _: Option<&str>) -> Result<Sequence> {
        Err(no_example())
    }

    fn uri_collection(&self, _: Option<&str>, _: Option<&str>) -> Result<Vec<axml_xdm::Str>> {
        Err(no_example())
    }

    fn call(&self, _: &str, _: &axml_xdm::Map) -> Result<Sequence> {
        Err(no_example())
    }
}

impl Case {
    /// Stored nodes are compared by identity, and all else by type and value.
    fn agree(&self, a: &Sequence, b: &Sequence) -> bool {
        let is_stored = |node: &Node| self.0.iter().any(|(_, doc)| *doc == node.doc);
        a.len() == b.len()
            && a.iter().zip(b.iter()).all(|(a, b)| match (&*a, &*b) {
                (Item::Node(a), Item::Node(b)) if is_stored(a) || is_stored(b) => a == b,
                (a, b) => {
                    a.type_name() == b.type_name()
                        && deep_equal_items(a, b, &Collation::Codepoint, 0).unwrap_or(true)
                }
            })
    }
}

/// Documents that match one query's patterns, and on which the two answer differently.
pub(super) fn tell_apart(
    modules: &[Module; 2],
    mut names: Vec<String>,
    control: &Control,
) -> Option<Vec<(String, String)>> {
    let [a, b] = [Query::compile(&modules[0]).ok()?, Query::compile(&modules[1]).ok()?];
    names.extend(modules.iter().flat_map(Module::roots).any(Expr::uses_focus).then(|| CONTEXT.into()));
    let demands = modules.each_ref().map(analyse);
    // The documents follow one query's patterns, or those of each in turn.
    for (first, stride) in [(0, 0), (1, 0), (0, 1), (1, 1)] {
        let examples = |(index, name): (usize, &String)| {
            let is_it = |source: &Carrier| match source {
                Carrier::Doc(uri) => uri == name,
                other => *other == Carrier::Context && name == CONTEXT,
            };
            demands[(first + index * stride) % 2].document(is_it).examples()
        };
        let examples: Vec<_> = names.iter().enumerate().map(examples).collect();
        for turn in 0..examples.iter().map(Vec::len).max().unwrap_or(1).min(MAX_EXAMPLES) {
            let pick = |(name, docs): (&String, &Vec<Document>)| {
                Some((name.clone(), docs.get(turn.checked_rem(docs.len())?)?.with_uri(name)))
            };
            let case = Arc::new(Case(names.iter().zip(&examples).map(pick).collect::<Option<_>>()?));
            let context = case
                .0
                .iter()
                .find(|(name, _)| name == CONTEXT)
                .map(|(_, doc)| Item::from(doc.clone().into_root()));
            let inputs =
                Inputs { host: case.clone(), context, variables: Vec::new(), control: control.clone() };
            // A query that differs from itself, as one with `generate-id` may, shows nothing.
            if let [Ok(first), Ok(again), Ok(other)] =
                [&a, &a, &b].map(|query| query.evaluate(inputs.clone()))
                && case.agree(&first, &again)
                && !case.agree(&first, &other)
            {
                return Some(case.0.iter().map(|(name, doc)| (name.clone(), doc.to_xml())).collect());
            }
        }
    }
    None
}
