//! Which loops idle cores may help with.

use axml_syntax::{Axis, Callee, Clause, Expr, ExprKind};
use axml_xdm::Result;

use super::path::LastStep;
use super::{Compiler, Mode};
use crate::analysis::Purity;
use crate::parallel::{Runs, Split};
use crate::runtime::BoxOp;

/// Whether an inner loop recurses, or does more with descendants than to find them.
fn may_be_long(expr: &Expr) -> bool {
    let descends = |part: &Expr| matches!(part.kind, ExprKind::Step { axis: Axis::Descendant, .. });
    expr.walk().any(|part| matches!(part.kind, ExprKind::Call(Callee::User(_), _)))
        || expr.walk().any(descends) && !ends_in_plain_descent(expr)
}

fn ends_in_plain_descent(expr: &Expr) -> bool {
    LastStep::of(expr).filter(|last| last.predicates.is_empty()).is_some_and(|last| match last.axis {
        Axis::Attribute => {
            last.before.and_then(LastStep::of).is_some_and(|step| step.axis == Axis::DescendantOrSelf)
        }
        axis => axis == Axis::Descendant,
    })
}

impl Compiler<'_> {
    /// The operator of `expr`, run in parts if it divides.
    pub(super) fn split(&self, expr: &Expr, op: BoxOp) -> BoxOp {
        if self.mode != Mode::Optimised || !op.divides() {
            return op;
        }
        let runs = if self.scope.level == 0 { Runs::Once } else { Runs::Often };
        if matches!(runs, Runs::Often) && !may_be_long(expr) {
            return op;
        }
        let makes_nodes = !self.purities.is_reusable(expr);
        if makes_nodes && self.purities.of(expr) == Purity::Acts {
            return op;
        }
        Box::new(Split { inner: op.into(), makes_nodes, counts_at_once: ends_in_plain_descent(expr), runs })
    }

    /// Compiles `let ... for ...` as `let ... return for ...`, whose loop can be split.
    pub(super) fn lets_apart(
        &mut self,
        expr: &Expr,
        clauses: &[Clause],
        ret: &Expr,
    ) -> Result<Option<BoxOp>> {
        let (lets, rest) = clauses
            .split_at(clauses.iter().take_while(|clause| matches!(clause, Clause::Let { .. })).count());
        let is_one_by_one =
            |clause: &Clause| matches!(clause, Clause::For { .. } | Clause::Let { .. } | Clause::Where(_));
        if self.mode != Mode::Optimised
            || self.scope.level > 0
            || lets.is_empty()
            || !matches!(rest, [Clause::For { .. }, ..])
            || !rest.iter().all(is_one_by_one)
        {
            return Ok(None);
        }
        let rest = ExprKind::Flwor { clauses: rest.to_vec(), ret: Box::new(ret.clone()) };
        self.flwor(lets, &Expr::new(rest, expr.span.clone()), None).map(Some)
    }
}
