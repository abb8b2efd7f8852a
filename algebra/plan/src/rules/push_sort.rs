//! Works out the sort keys and results of a sorted loop at each peer, and only sorts at the asker.
//!
//! ```text
//! for $x in (A, B) order by K return R
//!   =>   for $row in (receive(c1), receive(c2)) order by $row?1 return $row?2
//!        p1: for $x in A return [K, R] -> c1
//! ```
//!
//! Sound because the sort is stable and the parts arrive in order, if the results are only copied.

use axml_syntax::{Expr, ExprKind};

use super::{Rule, top_k};
use crate::planner::Planner;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "push-sort" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let fits = matches!(expr.kind, ExprKind::Flwor { .. }) && usage.takes_copy(expr);
    let merged =
        (fits && !planner.strategy.careful).then(|| top_k::merge_sorted(planner, expr, None, usage))??;
    // The query may stop before it has asked for every result.
    planner.tentative = true;
    Some(merged)
}
