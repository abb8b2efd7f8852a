//! Whether two queries or plans have the same answer on all documents.
//!
//! "Yes" needs equal normal forms, and "no" needs documents on which the answers differ, so neither is a guess.

mod examples;
mod normal;
mod supposed;
mod unplace;

use std::collections::BTreeSet;
use std::fmt;

use axml_syntax::{Module, Options, print, print_expr};
use axml_xquery::{Control, check};
use serde::{Deserialize, Serialize};

use crate::normalise::normalise;
use crate::{Assumption, Catalog, Optimised, Plan, Source, Tuning, optimise};
pub use normal::alike;
use supposed::{Supposed, settings};
use unplace::{Unplaced, unplace};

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

/// One of the two things compared.
pub struct Side {
    /// The query, or the one that the plan says it was made from.
    pub query: Option<Module>,
    pub plan: Option<Parsed>,
}

/// A plan whose queries have been parsed.
pub struct Parsed {
    pub plan: Plan,
    /// Those of its nodes, in order, with full names wherever a name's meaning is known.
    pub queries: Vec<Module>,
    pub assumptions: Vec<Assumption>,
}

/// Compares two queries or plans.
pub fn same(sides: &[Side; 2], catalog: &dyn Catalog, tuning: Tuning, control: &Control) -> Verdict {
    let unplaced = sides.each_ref().map(|side| side.plan.as_ref().and_then(|plan| unplace(plan, catalog)));
    if let [Some(a), Some(b)] = &unplaced
        && have_one_form(&a.module, &b.module, catalog)
    {
        return Verdict::Yes;
    }
    // A plan may have been edited, so it stands for a query only if the rules make its like from that query.
    let query = |(side, unplaced): (&Side, &Option<Unplaced>)| {
        let Some(plan) = &side.plan else { return side.query.clone() };
        let unplaced = unplaced.as_ref()?;
        let mut queries = sides.iter().filter_map(|any| any.query.as_ref());
        let is_origin = |query: &&Module| {
            let mut made =
                settings(catalog, tuning).take_while(|_| !control.is_cancelled()).filter_map(|setting| {
                    let made =
                        optimise(Module::clone(query), &*setting.catalog, setting.tuning, setting.strategy);
                    made.assumptions
                        .iter()
                        .all(|assumed| plan.assumptions.contains(assumed))
                        .then(|| parsed(made))?
                });
            made.any(|made| {
                unplace(&made, catalog)
                    .is_some_and(|made| have_one_form(&made.module, &unplaced.module, catalog))
            })
        };
        let plain = Some(&unplaced.module).filter(|_| unplaced.is_query && plan.assumptions.is_empty());
        queries.find(is_origin).or(plain).cloned()
    };
    let [Some(mut a), Some(mut b)] = [0, 1].map(|index| query((&sides[index], &unplaced[index]))) else {
        return Verdict::Unknown;
    };
    if have_one_form(&a, &b, catalog) {
        return Verdict::Yes;
    }
    let unplaced = Supposed::unplaced(catalog);
    let known: BTreeSet<_> =
        [&mut a, &mut b].into_iter().flat_map(|query| normalise(query, &unplaced)).collect();
    let names = known.iter().filter(|source| !source.glob).map(Source::to_string).collect();
    examples::tell_apart(&[a, b], names, control)
        .map_or(Verdict::Unknown, |documents| Verdict::No { documents })
}

fn fragment(text: &str) -> Option<Module> {
    check(text, &Options { fragment: true, ..Options::default() }).ok()
}

/// The plan as it would be read from its export.
fn parsed(Optimised { plan, root, assumptions, .. }: Optimised) -> Option<Parsed> {
    let text = |node: &crate::Node| if node.send.is_some() { node.query.clone() } else { print(&root) };
    let queries = plan.nodes.iter().map(|node| fragment(&text(node))).collect::<Option<_>>()?;
    Some(Parsed { plan, queries, assumptions })
}

fn have_one_form(a: &Module, b: &Module, catalog: &dyn Catalog) -> bool {
    let [a, b] = [a, b].map(|module| {
        let mut module = module.clone();
        normalise(&mut module, &Supposed::unplaced(catalog));
        without_unused(&module).unwrap_or(module)
    });
    alike(&a, &b)
}

/// The module with only the declarations that its body needs, unless its prolog says more.
fn without_unused(module: &Module) -> Option<Module> {
    let context = &module.context_item;
    let is_plain = module.options.is_empty() && context.value.is_none() && context.types.is_empty();
    is_plain.then(|| fragment(&print_expr(module, &module.body)))?
}
