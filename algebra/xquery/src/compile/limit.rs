//! Finds how many tuples of a sort can matter.

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::{Comparison, Result, recurse};

use super::Compiler;
use super::path::is_small;
use crate::analysis::{builtin, standard_call};
use crate::ops::order::Limit;

/// Whether `expr` is never empty, given variables that never are.
fn at_least_one(expr: &Expr, filled: &[VarId]) -> bool {
    use ExprKind::*;
    let one = |expr| recurse(|| at_least_one(expr, filled));
    match &expr.kind {
        Var(id) => filled.contains(id),
        Literal(_) | ContextItem | NewMap(_) | SquareArray(_) | CurlyArray(_) => true,
        Element(_) | Attribute(..) | Document(_) | Comment(_) | Pi(..) => true,
        Sequence(parts) => parts.iter().any(one),
        Path(a, b) | Map(a, b) | If(_, a, b) => one(a) && one(b),
        Call(..) => builtin(expr).is_some_and(|builtin| !builtin.result().occurrence.allows(0)),
        _ => false,
    }
}

/// Whether it costs little more to see if `expr` is empty than to compute a key.
fn is_cheap(expr: &Expr) -> bool {
    let is_step = |part: &Expr| match &part.kind {
        ExprKind::Step { axis, .. } => matches!(axis, Axis::Child | Axis::Attribute | Axis::Parent),
        ExprKind::Var(_) | ExprKind::Literal(_) | ExprKind::ContextItem => true,
        ExprKind::Path(..) | ExprKind::Map(..) | ExprKind::Sequence(_) | ExprKind::Lookup(..) => true,
        ExprKind::Binary(BinaryOp::Arithmetic(_), ..) | ExprKind::Cast(..) => true,
        _ => matches!(standard_call(part), Some(("data" | "string" | "number", _))),
    };
    is_small(expr) && expr.walk().all(is_step)
}

/// A value that the number `id` cannot exceed if `test` holds.
fn bound_on(id: VarId, test: &Expr) -> Option<&Expr> {
    let ExprKind::Binary(op, a, b) = &test.kind else { return None };
    let is_it = |side: &Expr| matches!(side.kind, ExprKind::Var(read) if read == id);
    let at_most = |op: Comparison| matches!(op, Comparison::Lt | Comparison::Le | Comparison::Eq);
    match op {
        BinaryOp::And => recurse(|| bound_on(id, a).or_else(|| bound_on(id, b))),
        BinaryOp::General(op) | BinaryOp::Value(op) if is_it(a) && at_most(*op) => Some(b),
        BinaryOp::General(op) | BinaryOp::Value(op) if is_it(b) && at_most(op.flip()) => Some(a),
        _ => None,
    }
}

impl Compiler<'_> {
    /// The limit of an `order by`, after which come `later` and `ret`. `bound` are the variables of
    /// the clauses before it, and `filled` those of them that always hold an item.
    pub(super) fn limit(
        &mut self,
        bound: &[VarId],
        filled: &[VarId],
        later: &[Clause],
        ret: &Expr,
    ) -> Result<Limit> {
        let keeps_each = |clause: &&Clause| matches!(clause, Clause::Let { .. } | Clause::Count(_));
        let (kept, after) = later.split_at(later.iter().take_while(keeps_each).count());
        let is_outer = |expr: &&Expr| match expr.kind {
            ExprKind::Var(id) => !bound.contains(&id) && self.scope.locals.contains_key(&id),
            _ => matches!(expr.kind, ExprKind::Literal(_) | ExprKind::Global(_)),
        };
        let most = kept.iter().find_map(|clause| match (clause, after.first()?) {
            (Clause::Count(id), Clause::Where(test)) => bound_on(*id, test).filter(is_outer),
            _ => None,
        });
        Ok(match most {
            _ if !self.optimises() => Limit::None,
            Some(most) => {
                self.note(|show| format!("keep the first {}", show(most)));
                Limit::Count(self.expr(most)?)
            }
            None if after.is_empty() && at_least_one(ret, filled) => Limit::EachYields,
            None if later.is_empty() && is_cheap(ret) => {
                Limit::YieldsIf(self.quietly(|this| this.expr(ret))?)
            }
            None => Limit::None,
        })
    }
}
