//! Reads a document from a copy: the nearest current one, or any if the owner is away.
//!
//! Sound because the copy is that of the commit which the query pinned at the owner,
//! or else the answer is marked stale.

use axml_syntax::Expr;

use super::Rule;
use crate::planner::Planner;

pub const RULE: Rule = Rule { name: "replica" };

/// The catalog chooses each site; this records that one of them is not the owner.
pub(crate) fn note(planner: &mut Planner, query: &Expr) {
    let sources = planner.reads(query).sources;
    if sources.iter().any(|source| planner.catalog.site(source).is_some_and(|site| site != source.owner)) {
        planner.fire(&RULE);
    }
}
