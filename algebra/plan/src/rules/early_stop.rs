//! Lets each peer stop after the items that a limit can keep.
//!
//! ```text
//! (A, B)[position() <= 3]   =>   (receive(c1), receive(c2))[position() <= 3]
//!                                p1: subsequence(A, 1, 3) -> c1, and likewise p2
//! ```
//!
//! Sound because the first k items of a sequence are among the first k of its parts, and the last
//! is the last of some part.

use axml_syntax::{BinaryOp, Expr, ExprKind};
use axml_xdm::{Atomic, Comparison};
use axml_xquery::analysis::standard_call;

use super::Rule;
use crate::planner::Planner;
use crate::template::{fill, integer, sequence, with_first};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "early-stop" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let (base, most) = match &expr.kind {
        ExprKind::Filter(base, test) if matches!(standard_call(test), Some(("last", _))) => (&**base, None),
        _ => limit(expr).map(|(base, most)| (base, Some(most)))?,
    };
    if most.as_ref().is_some_and(|most| !planner.is_portable(most)) {
        return None;
    }
    let usage = usage.of_children(expr)[0];
    let mut shares = Vec::new();
    for part in planner.spread(base, usage)? {
        let kept = match &most {
            Some(most) => first_items(planner, &part.expr, most),
            None => with_first(expr, part.expr),
        };
        shares.push(planner.at_site(&part.site, kept, usage.copied));
    }
    Some(with_first(expr, sequence(shares, &expr.span)))
}

/// At least the first items of `expr`, as many as the values of `most` add up to.
pub(super) fn first_items(planner: &mut Planner, expr: &Expr, most: &Expr) -> Expr {
    const ROUNDED_UP: &str = "subsequence($_0, 1, sum(data($_1) ! ceiling(number())[. > 0]))";
    fill(
        &mut planner.module,
        if whole(most).is_some() { "subsequence($_0, 1, $_1)" } else { ROUNDED_UP },
        &[expr, most],
    )
}

/// If `expr` depends only on the first items of its first child: that child, and what bounds their number.
pub(super) fn limit(expr: &Expr) -> Option<(&Expr, Expr)> {
    if let ExprKind::Filter(base, predicate) = &expr.kind {
        let is_position = |expr: &Expr| matches!(standard_call(expr), Some(("position", _)));
        let most = whole(predicate).map(|_| (**predicate).clone());
        return Some((base, most.or_else(|| last_position(predicate, is_position))?));
    }
    match standard_call(expr)? {
        ("head", [base]) => Some((base, integer(1, &expr.span))),
        ("subsequence", [base, start, length]) => match whole(start).zip(whole(length)) {
            Some((start, length)) => Some((base, integer((start + length).saturating_sub(1), &expr.span))),
            None => Some((base, sequence(vec![given(start)?, given(length)?], &expr.span))),
        },
        _ => None,
    }
}

/// What bounds the positions at which a comparison of the position with a number can hold.
pub(super) fn last_position(test: &Expr, is_position: impl Fn(&Expr) -> bool) -> Option<Expr> {
    let ExprKind::Binary(op, left, right) = &test.kind else { return None };
    let (BinaryOp::General(comparison) | BinaryOp::Value(comparison)) = op else { return None };
    match (comparison, &right.kind) {
        (Comparison::Eq, ExprKind::Binary(BinaryOp::Range, from, to)) if is_position(left) => {
            given(from).and(given(to))
        }
        (Comparison::Eq | Comparison::Le | Comparison::Lt, _) if is_position(left) => given(right),
        (Comparison::Eq | Comparison::Ge | Comparison::Gt, _) if is_position(right) => given(left),
        _ => None,
    }
}

/// A number that the query has before it reads a document.
fn given(expr: &Expr) -> Option<Expr> {
    use ExprKind::*;
    let is_plain = |part: &Expr| {
        matches!(part.kind, Literal(_) | Global(_) | Cast(..) | Binary(BinaryOp::Arithmetic(_), ..))
    };
    expr.walk().all(is_plain).then(|| expr.clone())
}

fn whole(expr: &Expr) -> Option<u64> {
    match expr.kind {
        ExprKind::Literal(Atomic::Integer(value)) => u32::try_from(value).ok().map(u64::from),
        _ => None,
    }
}
