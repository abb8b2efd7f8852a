//! Moves a whole join to the peer that has its largest side, to which the others send directly.
//!
//! ```text
//! count(A[not(@k = B/@k)])   =>   receive(c2)
//!                                 p2: distinct-values(B/@k) -> c1      p1: count(A[not(@k = receive(c1))]) -> c2
//! ```
//!
//! It pays if the result is an aggregate, or is that side filtered by the others. Sound if the
//! result is only copied, since nodes from a third peer would pass through two projections.

use axml_syntax::{Expr, ExprKind};
use axml_xquery::analysis::{standard_call, yields};

use super::{Rule, semi_join};
use crate::joins::Joins;
use crate::planner::Planner;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "delegate", summary: "run a join at the peer with its largest side" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let placeable = planner.reads(expr).sources.iter().all(|source| planner.catalog.site(source).is_some());
    let copied = usage.copied || yields(expr).is_atomic();
    if planner.at != planner.catalog.me() || !placeable || !copied || !planner.can_send(expr, usage) {
        return None;
    }
    let (join, aggregated) = core(expr);
    let (mut joins, _) = Joins::find(planner, join)?;
    if joins.ranges.len() < 2 || !aggregated && !joins.ranges[0].filtered {
        return None;
    }
    joins.measure(planner);
    semi_join::choose(planner, &mut joins);
    let sizes = joins.ranges.iter().map(|range| range.items).collect::<Option<Vec<_>>>()?;
    let largest =
        if aggregated { (0..sizes.len()).max_by(|a, b| sizes[*a].total_cmp(&sizes[*b]))? } else { 0 };
    let [part] = &joins.ranges[largest].parts[..] else { return None };
    let site = part.site.clone().filter(|site| *site != planner.at)?;
    // What the asking peer holds would have to leave it; the rest travels once either way.
    let others = joins.ranges.iter().zip(&sizes).enumerate().filter(|(index, _)| *index != largest);
    let price: f64 =
        others.filter(|(_, (range, _))| !aggregated || !range.remote).map(|(_, (_, size))| size).sum();
    if sizes[largest] - price <= planner.tuning.min_saving {
        return None;
    }
    let asker = std::mem::replace(&mut planner.at, site.clone());
    let mut moved = expr.clone();
    planner.place(&mut moved, Usage::ANSWER);
    planner.at = asker;
    Some(planner.send(&site, moved, true))
}

/// The join inside `expr`, and whether its result is aggregated.
fn core(mut expr: &Expr) -> (&Expr, bool) {
    let mut aggregated = matches!(expr.kind, ExprKind::Quantified { .. });
    loop {
        expr = match (&expr.kind, standard_call(expr)) {
            (ExprKind::Path(base, _) | ExprKind::Map(base, _), _) => base,
            (
                _,
                Some((
                    "count" | "sum" | "avg" | "min" | "max" | "exists" | "empty" | "distinct-values",
                    [items],
                )),
            ) => {
                aggregated = true;
                items
            }
            _ => return (expr, aggregated),
        };
    }
}
