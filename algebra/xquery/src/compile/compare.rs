//! General comparisons: which side is prepared, and how often.

use axml_syntax::{BinaryOp, Expr, ExprKind, Span};
use axml_xdm::{Comparison, Result};

use super::Compiler;
use super::expr::constant;
use crate::ops::compare::{Comparand, General, Operand};
use crate::runtime::BoxOp;

impl Compiler<'_> {
    pub(super) fn general_comparison(
        &mut self,
        op: Comparison,
        lhs: &Expr,
        rhs: &Expr,
        span: Span,
    ) -> Result<BoxOp> {
        // The side that changes less, or else holds less, is prepared. The other streams past it.
        let merit = |side: &Expr| {
            let is_range = matches!(side.kind, ExprKind::Binary(BinaryOp::Range, ..));
            (is_range, constant(side).is_some() || self.invariance(side).is_some(), self.is_single(side))
        };
        let (op, lhs, rhs) = if merit(lhs) > merit(rhs) { (op.flip(), rhs, lhs) } else { (op, lhs, rhs) };
        let lhs = self.expr(lhs)?;
        let rhs = match (constant(rhs), self.invariance(rhs)) {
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
        Ok(Box::new(General { op, lhs, rhs, statics: self.statics.clone(), span }))
    }
}
