//! Finds the join that a rule may move, below what consumes it.

use axml_syntax::{Clause, Expr, ExprKind};
use axml_xquery::analysis::standard_call;

use super::early_stop::limit;
use crate::columns::Need;
use crate::usage::Usage;

/// The join inside an expression, under the steps, limits and aggregates that take its result.
pub(super) struct Core<'a> {
    pub join: &'a mut Expr,
    /// Much less comes out than goes in.
    pub aggregated: bool,
    pub need: Need,
}

impl<'a> Core<'a> {
    pub fn of(mut expr: &'a mut Expr, usage: Usage) -> Self {
        const AGGREGATES: [&str; 8] =
            ["count", "sum", "avg", "min", "max", "exists", "empty", "distinct-values"];
        let (mut aggregated, mut need) = (false, Need::of(usage));
        loop {
            let aggregates = matches!(standard_call(expr), Some((name, [_])) if AGGREGATES.contains(&name));
            if aggregates || limit(expr).is_some() {
                aggregated = true;
            } else if !matches!(expr.kind, ExprKind::Path(..) | ExprKind::Map(..)) {
                break;
            }
            need = need.of_children(expr)[0];
            expr = expr.children_mut().swap_remove(0);
        }
        aggregated |= match &expr.kind {
            ExprKind::Flwor { clauses, .. } => {
                clauses.iter().any(|clause| matches!(clause, Clause::GroupBy { .. }))
            }
            other => matches!(other, ExprKind::Quantified { .. }),
        };
        Self { join: expr, aggregated, need }
    }
}
