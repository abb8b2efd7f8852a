//! Traces a value back to the item of a range that it comes from.

use axml_syntax::{Expr, ExprKind, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::standard_call;
use axml_xquery::substitute;

use super::find::Finder;
use super::range_of;
use crate::template::{flwor, for_clause, variable};

/// A value is not traced through more expression nodes than this.
const MAX_SIZE: usize = 300;

/// A value in terms of the variable of one range.
#[derive(Clone)]
pub(super) struct Origin {
    pub range: usize,
    pub expr: Expr,
    pub fit: Fit,
}

/// How a value stands to its [`Origin::expr`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fit {
    /// It is that expression, for the range's current item.
    Exact,
    /// It is one of the items of that expression.
    OneOf,
    /// Each of its items is among those of that expression, for some item of the range.
    SomeOf,
}

impl Origin {
    /// The origin of a variable that takes each item in turn.
    pub fn each(self) -> Self {
        Self { fit: Fit::OneOf, ..self }
    }

    pub fn some(self) -> Self {
        Self { fit: Fit::SomeOf, ..self }
    }
}

impl Finder<'_, '_> {
    /// The origin of a range's current item.
    pub fn item_of(&self, range: usize) -> Origin {
        Origin { range, expr: self.joins.ranges[range].item(), fit: Fit::Exact }
    }

    /// Where the items of `expr` come from. `focus` is the origin of the context item.
    pub fn origin(&mut self, expr: &Expr, focus: Option<&Origin>) -> Option<Origin> {
        let origin =
            self.function_of_item(expr, focus).or_else(|| recurse(|| self.drawn_from(expr, focus)))?;
        (origin.expr.walk().count() < MAX_SIZE).then_some(origin)
    }

    /// The origin of an expression that depends only on one range's item, or on one item drawn from it.
    pub fn function_of_item(&mut self, expr: &Expr, focus: Option<&Origin>) -> Option<Origin> {
        if !self.planner.is_portable(expr) || expr.uses_position() {
            return None;
        }
        let mut result = expr.clone();
        let mut inputs: Vec<(VarId, Origin)> = Vec::new();
        if expr.uses_focus() {
            let (id, item) = variable(&mut self.planner.module, "item", &expr.span);
            inputs.push((id, focus?.clone()));
            result = with_focus(item, result);
        }
        for id in expr.free_vars() {
            inputs.push((id, self.origins.get(&id)?.clone()));
        }
        let range = inputs.first()?.1.range;
        let mut fit = Fit::Exact;
        for (id, input) in inputs {
            match input.fit {
                _ if input.range != range => return None,
                Fit::SomeOf => return None,
                Fit::Exact => substitute(&mut result, id, &input.expr),
                Fit::OneOf => {
                    let name = self.planner.module.var_name(id).local().to_owned();
                    let (own, item) = variable(&mut self.planner.module, &name, &expr.span);
                    substitute(&mut result, id, &item);
                    (result, fit) = (flwor(vec![for_clause(own, input.expr)], result), Fit::SomeOf);
                }
            }
        }
        Some(Origin { range, expr: result, fit })
    }

    fn drawn_from(&mut self, expr: &Expr, focus: Option<&Origin>) -> Option<Origin> {
        match &expr.kind {
            ExprKind::Receive(_) => range_of(expr).map(|range| self.item_of(range).some()),
            ExprKind::Var(id) => self.origins.get(id).cloned(),
            ExprKind::Filter(base, _) | ExprKind::Flwor { ret: base, .. } => {
                self.origin(base, focus).map(Origin::some)
            }
            ExprKind::Path(base, step) | ExprKind::Map(base, step) => {
                let item = self.origin(base, focus)?.each();
                self.function_of_item(step, Some(&item)).filter(|_| step.uses_focus()).map(Origin::some)
            }
            _ => match standard_call(expr)? {
                ("data" | "distinct-values", [items]) => {
                    let origin = self.origin(items, focus)?.some();
                    Some(Origin { expr: Expr::call("data", vec![origin.expr], expr.span.clone()), ..origin })
                }
                (
                    "head" | "tail" | "reverse" | "subsequence" | "exactly-one" | "zero-or-one",
                    [items, ..],
                ) => self.origin(items, focus).map(Origin::some),
                _ => None,
            },
        }
    }
}

/// `item ! expr`, written so that the evaluator still sees the paths and comparisons in it.
pub(crate) fn with_focus(item: Expr, mut expr: Expr) -> Expr {
    let span = expr.span.clone();
    match &expr.kind {
        _ if !expr.uses_focus() => expr,
        ExprKind::ContextItem => item,
        ExprKind::Step { .. } => Expr::new(ExprKind::Path(item.into(), expr.into()), span),
        _ if !reads_focus_itself(&expr) && expr.binds().is_empty() => {
            expr.each_child_mut(&mut |child, focus| {
                if focus == axml_syntax::Focus::Same {
                    *child = recurse(|| with_focus(item.clone(), child.take()));
                }
            });
            expr
        }
        _ => Expr::new(ExprKind::Map(item.into(), expr.into()), span),
    }
}

/// Whether the focus is read by this node, and not only by those inside it.
pub(crate) fn reads_focus_itself(expr: &Expr) -> bool {
    let mut own = expr.clone();
    own.each_child_mut(&mut |child, _| drop(child.take()));
    own.uses_focus()
}
