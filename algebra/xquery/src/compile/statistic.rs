//! Which calls a document's path statistics can answer.

use axml_syntax::{Axis, Expr, ExprKind};
use axml_xdm::{NodeTest, Result};

use super::path::LastStep;
use super::{Compiler, Mode};
use crate::analysis::standard_call;
use crate::ops::statistic::{Measure, Statistic};
use crate::pattern::{Step, can_climb};
use crate::runtime::BoxOp;

fn is_at_hand(start: &Expr) -> bool {
    match standard_call(start) {
        Some(("doc", [name])) => name.as_string().is_some(),
        _ => matches!(start.kind, ExprKind::Var(_) | ExprKind::Global(_)),
    }
}

/// Where a path of plain steps that ends in a name starts, and the steps.
fn plain_path(path: &Expr) -> Option<(&Expr, Vec<Step>)> {
    let mut written: Vec<_> =
        std::iter::successors(LastStep::of(path), |step| step.before.and_then(LastStep::of)).collect();
    let is_named =
        matches!(written.first()?.test, NodeTest::Element(Some(_), _) | NodeTest::Attribute(Some(_), _));
    written.reverse();
    let start = written[0].before.filter(|start| is_at_hand(start))?;
    if !is_named || written.iter().any(|step| !step.predicates.is_empty()) {
        return None;
    }
    let steps = Step::fuse(written.iter().map(|step| Step::new(step.axis, step.test, Vec::new())).collect());
    let mut is_climbable = can_climb();
    steps.iter().all(|step| step.is_plain() && is_climbable(step.axis)).then_some((start, steps))
}

impl Compiler<'_> {
    /// `call` is the operator of `expr`, and is kept for when there are no statistics.
    pub(super) fn statistic(&mut self, expr: &Expr, call: BoxOp) -> Result<BoxOp> {
        let (measure, path) =
            match standard_call(expr).filter(|_| self.mode == Mode::Optimised && self.scope.level == 0) {
                Some(("count", [path])) => (Measure::Count, path),
                Some(("min", [path])) => (Measure::Least, path),
                Some(("max", [path])) => (Measure::Greatest, path),
                Some(("distinct-values", [path])) if self.statics.default_collation.is_codepoint() => {
                    (Measure::Distinct, path)
                }
                _ => return Ok(call),
            };
        let Some((start, steps)) = plain_path(path) else { return Ok(call) };
        // Pages count each name themselves.
        if measure == Measure::Count && matches!(&steps[..], [only] if only.axis == Axis::Descendant) {
            return Ok(call);
        }
        let start = self.quietly(|this| this.expr(start))?;
        Ok(Box::new(Statistic { measure, start, steps, otherwise: call }))
    }
}
