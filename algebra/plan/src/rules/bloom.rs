//! Ships a Bloom filter in place of a semi-join's keys, when they are many.
//!
//! ```text
//! p1: distinct-values(A/@k) -> c1, as a filter      p2: B[receive(c1)(@k)] -> c2
//! ```
//!
//! Sound because the join still tests every item that passes, and if keys compare by code point.

use axml_syntax::{BinaryOp, Expr, ExprKind};
use axml_xquery::analysis::Yields;

use super::Rule;
use crate::joins::{Edge, Joins};
use crate::planner::Planner;
use crate::template::fill;

pub const RULE: Rule = Rule { name: "bloom" };

pub(super) const BYTES_A_KEY: f64 = 1.5;
/// With more items than this for each key, those that pass wrongly cost about what the keys would.
const MAX_ITEMS_PER_KEY: f64 = 40.0;

pub(super) fn pays(planner: &Planner, joins: &Joins, edge: &Edge, keys: f64) -> bool {
    let items = joins.ranges[edge.target.range].items;
    keys >= planner.tuning.bloom_keys
        && items.is_some_and(|items| items <= keys * MAX_ITEMS_PER_KEY)
        && planner.compares_by_code_point()
        && [&edge.source, &edge.target]
            .iter()
            .all(|end| matches!(joins.yields(end), Yields::Nodes | Yields::Words))
}

/// Whether the key passes one of the filters.
pub(super) fn test(planner: &mut Planner, key: &Expr, filters: &[Expr]) -> Expr {
    planner.fire(&RULE);
    let tests = filters.iter().map(|filter| fill(&mut planner.module, "$_1(data($_0))", &[key, filter]));
    let either =
        |a: Expr, b: Expr| Expr::new(ExprKind::Binary(BinaryOp::Or, a.into(), b.into()), key.span.clone());
    tests.reduce(either).unwrap_or_else(|| Expr::empty(key.span.clone()))
}
