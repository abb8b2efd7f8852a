//! Whether two queries have the same answer on all documents.
//!
//! "Yes" needs equal normal forms, and "no" needs documents on which the answers differ, so neither is a guess.

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axml_active::{Source as Carrier, TreePattern, analyse};
use axml_syntax::{Expr, ExprKind, Module, print};
use axml_tree::{Document, Name, Node};
use axml_xdm::{Collation, Error, Item, Result, Sequence, deep_equal_items, recurse};
use axml_xquery::{Control, Host, Inputs, Query};
use serde::{Deserialize, Serialize};

use crate::normalise::normalise;
use crate::template::rename_bindings;
use crate::{Catalog, Probe, Source};

/// The most examples that are tried in each way.
const MAX_EXAMPLES: usize = 32;

/// What is known of two queries.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "same", rename_all = "lowercase")]
pub enum Verdict {
    Yes,
    /// With the name and XML of each document of a case in which they differ. The context item is `.`.
    No {
        documents: Vec<(String, String)>,
    },
    Unknown,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Yes => "yes",
            Self::No { .. } => "no",
            Self::Unknown => "unknown",
        })
    }
}

/// Names as a catalog resolves them, with no regard to where documents are.
struct Unplaced<'a>(&'a dyn Catalog);

impl Catalog for Unplaced<'_> {
    fn me(&self) -> &str {
        self.0.me()
    }

    fn members(&self) -> Vec<String> {
        self.0.members()
    }

    fn resolve(&self, uri: &str, base: Option<&str>, glob: bool) -> Option<Vec<Source>> {
        self.0.resolve(uri, base, glob)
    }

    fn site(&self, _: &Source) -> Option<String> {
        None
    }

    fn overlap(&self, a: &Source, b: &Source) -> bool {
        self.0.overlap(a, b)
    }

    fn measure(&self, probes: &[Probe]) -> Vec<Option<Vec<u64>>> {
        vec![None; probes.len()]
    }

    fn round_trip(&self, _: &str) -> Duration {
        Duration::ZERO
    }
}

/// Compares two queries.
pub fn same(a: &Module, b: &Module, catalog: &dyn Catalog, control: &Control) -> Verdict {
    let (mut modules, catalog) = ([a.clone(), b.clone()], Unplaced(catalog));
    let known: BTreeSet<_> = modules.iter_mut().flat_map(|module| normalise(module, &catalog)).collect();
    if alike(&modules[0], &modules[1]) {
        return Verdict::Yes;
    }
    let names = known.iter().filter(|source| !source.glob).map(Source::to_string).collect();
    tell_apart(&modules, names, control).map_or(Verdict::Unknown, |documents| Verdict::No { documents })
}

/// Whether two queries differ only in the names of variables and in how they write equivalent tree patterns.
pub fn alike(a: &Module, b: &Module) -> bool {
    let (mut patterns, variables) = (Vec::new(), a.var_names.len().max(b.var_names.len()));
    let [a, b] = [a, b].map(|module| {
        let mut module = module.clone();
        let mut body = module.body.take();
        if matches!(module.settings.statics.default_collation, Collation::Codepoint) {
            number_patterns(&mut body, &mut patterns);
        }
        module.var_names = vec![Name::local_only("v"); variables];
        rename_bindings(&mut body, &mut module, &mut HashMap::new());
        module.body = body;
        print(&module)
    });
    a == b
}

/// Replaces each tree pattern by the number of the first that is equivalent.
fn number_patterns(expr: &mut Expr, known: &mut Vec<TreePattern>) {
    let Some((start, pattern)) = TreePattern::of(expr) else {
        return expr.each_child_mut(&mut |child, _| recurse(|| number_patterns(child, known)));
    };
    let number = known
        .iter()
        .position(|other| other.contains(&pattern) && pattern.contains(other))
        .unwrap_or_else(|| {
            known.push(pattern);
            known.len() - 1
        });
    let mut start = start.cloned().unwrap_or_else(|| Expr::new(ExprKind::ContextItem, 0..0));
    recurse(|| number_patterns(&mut start, known));
    // No query can name this channel, since XQuery text cannot hold the character.
    let stand_in = Expr::new(ExprKind::Receive(format!("\u{1}{number}").into()), 0..0);
    expr.kind = ExprKind::Path(start.into(), stand_in.into());
}

/// The documents of one case, by name.
struct Case(Vec<(String, Document)>);

const CONTEXT: &str = ".";

impl Host for Case {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        let found = self.0.iter().find(|(name, _)| name == uri && name != CONTEXT);
        found
            .map(|(_, doc)| doc.clone().into_root())
            .ok_or_else(|| Error::new("FODC0002", "no example").fatal())
    }

    fn collection(&self, _: Option<&str>, _: Option<&str>) -> Result<Sequence> {
        Err(Error::new("FODC0002", "no example").fatal())
    }

    fn uri_collection(&self, _: Option<&str>, _: Option<&str>) -> Result<Vec<axml_xdm::Str>> {
        Err(Error::new("FODC0002", "no example").fatal())
    }

    fn call(&self, _: &str, _: &axml_xdm::Map) -> Result<Sequence> {
        Err(Error::new("FODC0002", "no example").fatal())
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
fn tell_apart(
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
