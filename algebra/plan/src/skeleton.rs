//! Paths without their predicates, whose values the statistics describe.

use axml_syntax::{Expr, ExprKind, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::is_positional;

/// Steps that reach at least the nodes of a path, each from one item of its start.
#[derive(Clone)]
pub(crate) struct Skeleton<'a> {
    pub start: &'a Expr,
    steps: Vec<Expr>,
}

/// The part of a path that it goes on from, if what it does to each item is independent of the others.
pub(crate) fn leads_on(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Path(base, step) if matches!(step.kind, ExprKind::Step { .. }) => Some(base),
        ExprKind::Filter(base, test) if !is_positional(test) => Some(base),
        _ => None,
    }
}

fn bare(step: &Expr) -> Option<Expr> {
    let ExprKind::Step { axis, test, .. } = &step.kind else { return None };
    Some(Expr::new(
        ExprKind::Step { axis: *axis, test: test.clone(), predicates: Vec::new() },
        step.span.clone(),
    ))
}

impl<'a> Skeleton<'a> {
    pub fn of(expr: &'a Expr) -> Self {
        let Some(base) = leads_on(expr) else { return Self { start: expr, steps: Vec::new() } };
        let mut path = recurse(|| Self::of(base));
        if let ExprKind::Path(_, step) = &expr.kind {
            path.steps.extend(bare(step));
        }
        path
    }

    /// This path and then a key, if that is a path from the variable, or else from the focus.
    pub fn then(&self, key: &Expr, subject: Option<VarId>) -> Option<Self> {
        let key = Skeleton::of(key);
        let first = match (&key.start.kind, subject) {
            (ExprKind::Var(id), Some(subject)) if *id == subject => None,
            (ExprKind::ContextItem, None) => None,
            (_, None) => Some(bare(key.start)?),
            _ => return None,
        };
        Some(Self {
            start: self.start,
            steps: self.steps.iter().cloned().chain(first).chain(key.steps).collect(),
        })
    }

    /// The same steps from another start.
    pub fn at<'b>(&self, start: &'b Expr) -> Skeleton<'b> {
        Skeleton { start, steps: self.steps.clone() }
    }

    /// The steps as an expression.
    pub fn from(&self, start: Expr) -> Expr {
        let span = start.span.clone();
        let step = |base: Expr, step: &Expr| {
            Expr::new(ExprKind::Path(base.into(), step.clone().into()), span.clone())
        };
        self.steps.iter().fold(start, step)
    }
}
