//! Removes duplicates at each peer before they travel.
//!
//! ```text
//! distinct-values((A, B))   =>   distinct-values((receive(c1), receive(c2)))
//!                                p1: distinct-values(A) -> c1
//! ```
//!
//! Sound because the parts arrive in order, so each value keeps its first occurrence.

use axml_syntax::Expr;
use axml_xquery::analysis::standard_call;

use super::Rule;
use crate::planner::Planner;
use crate::template::{sequence, with_first};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "distinct" };

pub fn apply(planner: &mut Planner, expr: &Expr, _: Usage) -> Option<Expr> {
    let ("distinct-values", [values]) = standard_call(expr)? else { return None };
    let parts = planner.split(values).filter(|parts| parts.len() > 1)?;
    let shares = parts.into_iter().map(|part| planner.at_site(&part.site, with_first(expr, part.expr), true));
    Some(with_first(expr, sequence(shares.collect(), &expr.span)))
}
