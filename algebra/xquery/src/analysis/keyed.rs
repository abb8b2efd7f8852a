//! Predicates that compare a key of each item with a value: what joins and indexes can serve.

use axml_syntax::{BinaryOp, Expr, ExprKind};
use axml_xdm::{Comparison, recurse};

use super::{is_positional, standard_call};

/// A predicate that means `key op probe`.
pub struct Keyed<'a> {
    /// Depends on the item, and not on its position.
    pub key: Expr,
    pub op: Comparison,
    /// `=` rather than `eq`.
    pub general: bool,
    /// Does not depend on the item.
    pub probe: &'a Expr,
}

/// Reads `k = v`, `v > k` and `a/b[k = v]` as comparisons of a key.
pub fn keyed(predicate: &Expr) -> Option<Keyed<'_>> {
    recurse(|| match &predicate.kind {
        ExprKind::Binary(kind @ (BinaryOp::General(op) | BinaryOp::Value(op)), lhs, rhs) => {
            let (key, op, probe) = match (lhs.uses_focus(), rhs.uses_focus()) {
                (true, false) => (lhs, *op, rhs),
                (false, true) => (rhs, op.flip(), lhs),
                _ => return None,
            };
            let general = matches!(kind, BinaryOp::General(_));
            (!key.uses_position()).then(|| Keyed { key: (**key).clone(), op, general, probe })
        }
        ExprKind::Step { axis, test, predicates } => {
            let (last, earlier) = predicates.split_last()?;
            let step = ExprKind::Step { axis: *axis, test: test.clone(), predicates: earlier.to_vec() };
            below(Expr::new(step, predicate.span.clone()), keyed(last).filter(|_| !is_positional(last))?)
        }
        ExprKind::Path(lhs, rhs) if matches!(rhs.kind, ExprKind::Step { .. }) => {
            below((**lhs).clone(), keyed(rhs)?)
        }
        _ => match standard_call(predicate)? {
            ("exists", [path]) if matches!(path.kind, ExprKind::Path(..) | ExprKind::Step { .. }) => {
                keyed(path)
            }
            _ => None,
        },
    })
    .filter(|found| found.key.uses_focus() && !found.key.uses_position())
}

fn below(prefix: Expr, inner: Keyed) -> Option<Keyed> {
    let span = inner.key.span.clone();
    let key = Expr::new(ExprKind::Map(Box::new(prefix), Box::new(inner.key)), span);
    inner.general.then_some(Keyed { key, ..inner })
}

/// The steps of a path that starts at the context item, if it is nothing else.
pub fn steps_of(expr: &Expr) -> Option<Vec<&Expr>> {
    recurse(|| match &expr.kind {
        ExprKind::ContextItem => Some(Vec::new()),
        ExprKind::Step { .. } => Some(vec![expr]),
        ExprKind::Path(lhs, rhs) | ExprKind::Map(lhs, rhs) => Some([steps_of(lhs)?, steps_of(rhs)?].concat()),
        _ => None,
    })
}
