//! Sends each peer its share of a query over a sequence, a union or a collection.
//!
//! ```text
//! collection("*@*")//x[y = 1]   =>   (receive(c1), receive(c2))
//!                                    p1: collection("*@p1")//x[y = 1] -> c1, and likewise p2
//! ```
//!
//! Sound if the query treats each item on its own: no position, order or group spans two peers.

use axml_syntax::{Expr, ExprKind};

use super::Rule;
use super::push_subquery::is_half_a_step;
use crate::planner::Planner;
use crate::template::sequence;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "push-through-union" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    // The members of a plain sequence are better placed one by one.
    if is_half_a_step(expr) || matches!(expr.kind, ExprKind::Sequence(_)) {
        return None;
    }
    let parts = planner.spread(expr, usage)?;
    let parts = parts.into_iter().map(|part| planner.at_site(&part.site, part.expr, usage.copied));
    Some(sequence(parts.collect(), &expr.span))
}
