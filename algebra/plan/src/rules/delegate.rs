//! Moves a whole join to the peer that has its largest side, to which the others send directly.
//!
//! ```text
//! count(A[not(@k = B/@k)])   =>   receive(c2)
//!                                 p2: distinct-values(B/@k) -> c1      p1: count(A[not(@k = receive(c1))]) -> c2
//! ```
//!
//! It pays if the result is an aggregate, a few groups or the first few items, or is that side filtered by
//! the others. Sound if the result is only copied, since nodes from a third peer would pass through two
//! projections.

use axml_syntax::Expr;

use super::join_core::Core;
use super::{Rule, semi_join};
use crate::joins::{Joins, Range};
use crate::planner::Planner;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "delegate" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let placeable = planner.reads(expr).sources.iter().all(|source| planner.catalog.site(source).is_some());
    let copied = usage.takes_copy(expr);
    if planner.at != planner.catalog.me() || !placeable || !copied || !planner.can_send(expr, usage) {
        return None;
    }
    let mut moved = expr.clone();
    let Core { join, aggregated, .. } = Core::of(&mut moved, usage);
    let (mut joins, _) = Joins::find(planner, join)?;
    if joins.ranges.len() < 2 || !aggregated && !joins.ranges[0].filtered {
        return None;
    }
    joins.measure(planner);
    let steps = semi_join::choose(planner, &mut joins);
    let sizes = joins.ranges.iter().map(Range::bytes).collect::<Option<Vec<_>>>()?;
    let largest =
        if aggregated { (0..sizes.len()).max_by(|a, b| sizes[*a].total_cmp(&sizes[*b]))? } else { 0 };
    let [part] = &joins.ranges[largest].parts[..] else { return None };
    let site = part.site.clone().filter(|site| *site != planner.at)?;
    // What the asking peer holds would have to leave it; the rest travels once either way.
    let others = joins.ranges.iter().zip(&sizes).enumerate().filter(|(index, _)| *index != largest);
    let price: f64 =
        others.filter(|(_, (range, _))| !aggregated || !range.remote).map(|(_, (_, size))| size).sum();
    if !planner.pays(sizes[largest] - price, usize::from(steps.is_empty()), joins.sites()) {
        return None;
    }
    let asker = std::mem::replace(&mut planner.at, site.clone());
    planner.place(&mut moved, Usage::ANSWER);
    planner.at = asker;
    Some(planner.send(&site, moved, true))
}
