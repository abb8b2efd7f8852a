//! Sends a subquery that reads one peer's documents to that peer.
//!
//! ```text
//! count(doc("a@p2")//x[y = 1])   =>   receive(c1)      p2: count(doc("a@p2")//x[y = 1]) -> c1
//! ```
//!
//! Sound if the subquery uses no outer variable or focus. An error travels in the channel, and is
//! raised only if the channel is read.

use axml_syntax::{Axis, Expr, ExprKind};
use axml_xdm::NodeTest;

use super::Rule;
use crate::planner::Planner;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "push-subquery" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let mut sites: Vec<_> =
        planner.reads(expr).sources.iter().map(|source| planner.catalog.site(source)).collect();
    sites.dedup();
    let [Some(site)] = &sites[..] else { return None };
    (!is_half_a_step(expr) && planner.can_send(expr, usage))
        .then(|| planner.send(site, expr.clone(), usage.copied))
}

/// Whether `expr` is the `a//` of `a//b`, which would ship every node.
pub(crate) fn is_half_a_step(expr: &Expr) -> bool {
    let ExprKind::Path(_, step) = &expr.kind else { return false };
    matches!(&step.kind, ExprKind::Step { axis: Axis::DescendantOrSelf, test: NodeTest::Any, predicates } if predicates.is_empty())
}
