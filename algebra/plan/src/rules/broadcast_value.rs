//! Sends a small value to the peers whose conditions use it, so that they can test their own items.
//!
//! ```text
//! A[n > avg(B/n)]   =>   receive(c2)      p2: avg(B/n) -> c1      p1: A[n > receive(c1)] -> c2
//! ```
//!
//! Sound because the value is atomic, and its error is raised only where it is read.

use axml_syntax::{BinaryOp, Expr, ExprKind, Focus};
use axml_xdm::{Comparison, recurse};
use axml_xquery::analysis::{at_most_one, yields};

use super::Rule;
use crate::columns::Need;
use crate::planner::Planner;
use crate::reads::is_closed;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "broadcast-value" };

/// The most bytes in a sequence that counts as small.
const MAX_BYTES: f64 = 16_000.0;

/// Where a subexpression stands.
#[derive(Clone, Copy)]
struct Place {
    need: Need,
    /// In a condition or sort key that is evaluated for each of some items.
    tested: bool,
    /// On one side of `=`, where a semi-join can weigh it against the other.
    equated: bool,
}

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let mut rest = expr.clone();
    let place = Place { need: Need::of(usage), tested: false, equated: false };
    if planner.strategy.careful || !visit(planner, &mut rest, place) {
        return None;
    }
    planner.place(&mut rest, usage);
    Some(rest)
}

/// Tells whether some value was replaced.
fn visit(planner: &mut Planner, expr: &mut Expr, place: Place) -> bool {
    if planner.reads(expr).sources.is_empty() {
        return false;
    }
    if is_closed(expr) {
        if let Some(value) = place.tested.then(|| small(planner, expr, place)).flatten() {
            let arrived = planner.for_all(value.clone());
            *expr = place.need.restored(arrived, &value);
            return true;
        }
        if planner.split(expr).is_some() {
            return false;
        }
    }
    let filters = matches!(expr.kind, ExprKind::Filter(..) | ExprKind::Step { .. });
    let loops = matches!(expr.kind, ExprKind::Flwor { .. } | ExprKind::Quantified { .. });
    let equated = matches!(expr.kind, ExprKind::Binary(BinaryOp::General(Comparison::Eq), ..));
    let (mut needs, mut changed) = (place.need.of_children(expr).into_iter().peekable(), false);
    let is_flwor = matches!(expr.kind, ExprKind::Flwor { .. });
    expr.each_child_mut(&mut |child, focus| {
        let need = needs.next().unwrap_or(Need::Items);
        let is_result = is_flwor && needs.peek().is_none();
        let tests = filters && focus == Focus::New
            || loops && !is_result && matches!(need, Need::Truth | Need::Values);
        changed |= recurse(|| visit(planner, child, Place { need, tested: place.tested || tests, equated }));
    });
    changed
}

/// What travels for a closed expression, if that is one value or is measured to be a few.
fn small(planner: &Planner, expr: &Expr, place: Place) -> Option<Expr> {
    let value = place.need.travelling(expr).filter(|value| yields(value).is_atomic())?;
    let reads = planner.reads(&value);
    if reads.pinned
        || !planner.purities.is_reusable(&value)
        || reads.sources.iter().any(|source| planner.catalog.site(source).is_none())
    {
        return None;
    }
    if at_most_one(&value, &|_| false) || at_most_one(expr, &|_| false) {
        return Some(value);
    }
    let parts = planner.split(&value).filter(|_| !place.equated)?;
    let (_, bytes) = planner.size(parts.iter().map(|part| (&part.site, &part.expr)))?;
    (bytes <= MAX_BYTES).then_some(value)
}
