//! Aggregates over what lies around an item, as in `line[price = max(../line/price)]`. Neighbours in a
//! loop mostly have the same parent, so the value is kept until that changes.

use axml_syntax::{Axis, Expr, ExprKind};
use axml_xdm::Result;

use super::Compiler;
use super::path::{LastStep, is_small};
use super::scope::Reach;
use crate::analysis::{Purity, at_most_one, standard_call};
use crate::ops::basic::Anchored;
use crate::runtime::{BoxOp, Cache};

/// The longest start of a path that ends in a step upwards, and the operands that follow it.
fn climb(mut path: &Expr) -> Option<(&Expr, Vec<&Expr>)> {
    let mut later = Vec::new();
    while !LastStep::of(path).is_some_and(|step| matches!(step.axis, Axis::Parent | Axis::Ancestor)) {
        let (ExprKind::Path(before, last) | ExprKind::Map(before, last)) = &path.kind else { return None };
        later.push(&**last);
        path = before;
    }
    Some((path, later))
}

impl Compiler<'_> {
    /// `call` is the operator of `expr`.
    pub(super) fn anchored(&mut self, expr: &Expr, call: BoxOp) -> Result<BoxOp> {
        let Some(("count" | "sum" | "avg" | "min" | "max" | "distinct-values", [path])) = standard_call(expr)
        else {
            return Ok(call);
        };
        let Some((anchor, later)) = climb(path) else { return Ok(call) };
        let level = later.iter().map(|operand| self.scope.variable_level(operand)).max().unwrap_or(0);
        if !self.optimises()
            || level >= self.scope.level
            || later.iter().all(|operand| at_most_one(operand, &|_| false))
            || !is_small(anchor)
            || self.purities.of(expr) != Purity::Pure
        {
            return Ok(call);
        }
        let anchor = self.quietly(|this| this.expr(anchor))?;
        let (cache, ()) = self.cached(Reach { level, by_root: false }, |_| Ok(()))?;
        Ok(Box::new(Anchored { anchor, cache: Cache { lasting: false, ..cache }, value: call }))
    }
}
