//! Sends each side of a join to its peer, with the conditions that concern it alone.
//!
//! ```text
//! for $a in A, $b in B where $a/k = $b/k and $b/n > 5 return R
//!   =>   for $a in receive(c1), $b in receive(c2) where $a/k = $b/k return R
//!        p1: A -> c1      p2: for $b in B where $b/n > 5 return $b -> c2
//! ```
//!
//! Sound if an item that fails the condition adds nothing to the result. The condition is now
//! tested on items that the query might never have reached, so the nodes are tentative.

use axml_syntax::Expr;

use super::{Rule, join_order, push_map, semi_join};
use crate::columns::Need;
use crate::joins::Joins;
use crate::planner::Planner;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "push-selection" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let (mut joins, mut rest) = Joins::find(planner, expr)?;
    let steps = semi_join::choose(planner, &mut joins);
    let reordered = join_order::apply(planner, &mut rest);
    let mapped = push_map::apply(planner, &mut joins, &mut rest, Need::of(usage));
    if steps.is_empty()
        && !reordered
        && !mapped
        && joins.ranges.iter().all(|range| !range.remote || range.conditions.is_empty() && !range.values_only)
    {
        return None;
    }
    planner.tentative = true;
    for step in steps {
        semi_join::reduce(planner, &mut joins, step);
    }
    joins.put_back(planner, &mut rest);
    Some(rest)
}
