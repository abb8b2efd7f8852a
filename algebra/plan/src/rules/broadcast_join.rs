//! Sends the small sides of a join to every peer of its large first side, which stays where it is.
//!
//! ```text
//! count(for $a in (A1, A2), $b in B where C return R)
//!   =>   p3: B -> c1, to both      p1: [count(for $a in A1, $b in receive(c1) where C return R)], and likewise p2
//! ```
//!
//! It pays if the result is aggregated, or is the first side filtered. Sound if the result is only
//! copied, since nodes from a third peer would pass through two projections.

use axml_syntax::Expr;

use super::join_core::Core;
use super::{Rule, semi_join};
use crate::joins::{Joins, Range};
use crate::planner::Planner;
use crate::split::Part;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "broadcast-join" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    if !usage.takes_copy(expr) || !planner.can_send(expr, usage) {
        return None;
    }
    let mut whole = expr.clone();
    let Core { join, aggregated, .. } = Core::of(&mut whole, usage);
    let (mut joins, mut rest) = Joins::find(planner, join)?;
    let [first, others @ ..] = &joins.ranges[..] else { return None };
    let has_sites = |range: &Range| range.parts.iter().all(|part| part.site.is_some());
    let fits = first.remote && first.parts.len() > 1 && (aggregated || first.filtered) && !others.is_empty();
    if !fits || !others.iter().all(has_sites) || !joins.loops_over_first(planner, &rest) {
        return None;
    }

    joins.measure(planner);
    let copies = joins.ranges[0].parts.len() as f64;
    let broadcast = copies * joins.ranges[1..].iter().map(Range::bytes).sum::<Option<f64>>()?;
    let sides = joins.ranges.clone();
    let steps = semi_join::choose(planner, &mut joins);
    let gathered = joins.ranges.iter().filter(|range| range.remote).map(Range::bytes).sum::<Option<f64>>()?;
    let spared = gathered + semi_join::traffic(&steps) - broadcast;
    if !planner.pays(spared, usize::from(steps.is_empty()), joins.sites()) {
        return None;
    }

    planner.tentative = true;
    Joins::replace(&mut rest, &mut |index| {
        let side = &sides[index];
        if index == 0 {
            return side.each(&Part { site: None, owner: None, expr: side.expr.clone() }, side.item());
        }
        let shares = side.sent(planner, true);
        planner.portable.extend(crate::usage::received(&shares).cloned());
        shares
    });
    *join = rest;
    planner.place(&mut whole, usage);
    Some(whole)
}
