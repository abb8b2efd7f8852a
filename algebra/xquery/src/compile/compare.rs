//! General comparisons: which side is prepared, and how often.

use axml_syntax::{BinaryOp, Expr, ExprKind, Span};
use axml_xdm::{Comparison, Number, Result, Sequence};

use super::Compiler;
use super::expr::constant;
use crate::analysis::yields;
use crate::ops::compare::{Comparand, General, Operand};
use crate::runtime::BoxOp;

/// Whether an expression takes no step to descendants, siblings or beyond, of which there may be many.
fn stays_near(expr: &Expr) -> bool {
    use axml_syntax::Axis::{Attribute, Child, Parent, SelfNode};
    expr.walk().all(|part| !matches!(part.kind, ExprKind::Step { axis, .. } if !matches!(axis, Child | Attribute | Parent | SelfNode)))
}

impl Compiler<'_> {
    pub(super) fn general_comparison(
        &mut self,
        op: Comparison,
        lhs: &Expr,
        rhs: &Expr,
        span: Span,
    ) -> Result<BoxOp> {
        // The side that changes less, or else holds less, is prepared. The other streams past it.
        let merits: [&dyn Fn(&Expr) -> bool; 4] = [
            &|side| matches!(side.kind, ExprKind::Binary(BinaryOp::Range, ..)),
            &|side| constant(side).is_some() || self.invariance(side).is_some(),
            &|side| self.is_single(side),
            &stays_near,
        ];
        let merit = |side| merits.iter().map(move |merit| merit(side));
        let (op, lhs, rhs) = if merit(lhs).gt(merit(rhs)) { (op.flip(), rhs, lhs) } else { (op, lhs, rhs) };
        let is_number = |value: Sequence| Number::in_sequence(&value).is_some();
        let of_numbers = yields(lhs).may_be_number()
            && constant(rhs).map_or(yields(rhs).may_be_number() && self.is_single(rhs), is_number);
        let is_steady = constant(rhs).is_none() && self.invariance(rhs).is_some();
        let is_single = self.is_single(lhs);
        let lhs = self.expr(lhs)?;
        let rhs = match (constant(rhs), self.invariance(rhs)) {
            _ if of_numbers && !is_steady && (is_single || !lhs.streams()) => {
                Operand::Number(self.expr(rhs)?.into())
            }
            (Some(values), _) => Operand::Constant(Comparand::new(values)),
            (None, Some(reach)) => {
                if !matches!(rhs.kind, ExprKind::Var(_) | ExprKind::Global(_)) {
                    self.note(|show| format!("once for the loop: {}", show(rhs)));
                }
                let (cache, op) = self.cached(reach, |this| this.expr(rhs))?;
                Operand::OncePerLoop(cache, op)
            }
            (None, None) => Operand::Always(self.expr(rhs)?),
        };
        Ok(Box::new(General { op, lhs: lhs.into(), rhs, statics: self.statics.clone(), span }))
    }
}
