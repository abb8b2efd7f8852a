//! Turns paths into the steps that scan least, and predicates into one condition each.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind};
use axml_xdm::{Comparison, NodeTest};

use super::replace;
use crate::analysis::{is_positional, yields};

pub fn simplify(expr: &mut Expr) {
    match &mut expr.kind {
        ExprKind::Step { predicates, .. } => {
            for predicate in std::mem::take(predicates) {
                if is_positional(&predicate) {
                    predicates.push(predicate);
                } else {
                    predicates.extend(conjuncts(predicate).into_iter().map(as_condition));
                }
            }
        }
        ExprKind::Filter(base, predicate) if !is_positional(predicate) => {
            conjuncts(predicate.take()).into_iter().for_each(|condition| add_condition(base, condition));
            *expr = base.take();
        }
        ExprKind::Path(lhs, rhs) => shorten_descent(lhs, rhs),
        ExprKind::Binary(BinaryOp::Union, lhs, rhs) => {
            if let Some(step) = one_child_step(lhs, rhs) {
                expr.kind = step;
            }
        }
        ExprKind::Binary(BinaryOp::Or, lhs, rhs) => {
            if let Some(comparison) = one_comparison(lhs, rhs) {
                expr.kind = comparison;
            }
        }
        _ => {}
    }
}

/// `k = "a" or k = "b"` is `k = ("a", "b")`, which an index can serve.
fn one_comparison(lhs: &Expr, rhs: &Expr) -> Option<ExprKind> {
    const EQUALS: BinaryOp = BinaryOp::General(Comparison::Eq);
    fn parts(side: &Expr) -> Option<(&Expr, &[Expr])> {
        let ExprKind::Binary(EQUALS, key, values) = &side.kind else { return None };
        let values = if let ExprKind::Sequence(values) = &values.kind {
            values
        } else {
            std::slice::from_ref(&**values)
        };
        (values.len() < 64 && values.iter().all(|value| value.as_string().is_some())).then_some((key, values))
    }
    let ((key, first), (other_key, second)) = (parts(lhs)?, parts(rhs)?);
    let values = || Expr::new(ExprKind::Sequence([first, second].concat()), rhs.span.clone());
    is_same_path(key, other_key).then(|| ExprKind::Binary(EQUALS, Box::new(key.clone()), Box::new(values())))
}

fn is_same_path(mut a: &Expr, mut b: &Expr) -> bool {
    let is_same_part = |a: &Expr, b: &Expr| match (&a.kind, &b.kind) {
        (
            ExprKind::Step { axis, test, predicates },
            ExprKind::Step { axis: other, test: same, predicates: more },
        ) => axis == other && test == same && predicates.is_empty() && more.is_empty(),
        (ExprKind::Var(a), ExprKind::Var(b)) => a == b,
        (ExprKind::ContextItem, ExprKind::ContextItem) => true,
        _ => false,
    };
    while let (ExprKind::Path(before, last), ExprKind::Path(other_before, other_last)) = (&a.kind, &b.kind) {
        if !is_same_part(last, other_last) {
            return false;
        }
        (a, b) = (before, other_before);
    }
    is_same_part(a, b)
}

/// The operands of `a and b and ...`, in order.
pub fn conjuncts(condition: Expr) -> Vec<Expr> {
    let (mut pending, mut found) = (vec![condition], Vec::new());
    while let Some(next) = pending.pop() {
        match next.kind {
            ExprKind::Binary(BinaryOp::And, lhs, rhs) => pending.extend([*rhs, *lhs]),
            _ => found.push(next),
        }
    }
    found
}

/// A number in a predicate would mean a position.
fn as_condition(condition: Expr) -> Expr {
    let span = condition.span.clone();
    if yields(&condition).may_be_number() { Expr::call("boolean", vec![condition], span) } else { condition }
}

/// Keeps the items of `base` that meet a condition which ignores positions.
pub fn add_condition(base: &mut Expr, condition: Expr) {
    let condition = as_condition(condition);
    let last = match &mut base.kind {
        ExprKind::Path(_, last) => &mut last.kind,
        only => only,
    };
    match last {
        ExprKind::Step { predicates, .. } => predicates.push(condition),
        _ => replace(base, |base| ExprKind::Filter(Box::new(base), Box::new(condition))),
    }
}

fn step(axis: Axis, test: NodeTest) -> ExprKind {
    ExprKind::Step { axis, test, predicates: Vec::new() }
}

/// `x//y` visits every node below `x`; these forms visit only those that can matter.
fn shorten_descent(lhs: &mut Expr, rhs: &mut Expr) {
    let ExprKind::Path(start, descent) = &mut lhs.kind else { return };
    let ExprKind::Step { axis: Axis::DescendantOrSelf, test: passed @ NodeTest::Any, predicates } =
        &mut descent.kind
    else {
        return;
    };
    let (true, ExprKind::Step { axis, predicates, .. }) = (predicates.is_empty(), &mut rhs.kind) else {
        return;
    };
    match axis {
        Axis::Attribute => *passed = NodeTest::Element(None, None),
        Axis::Child | Axis::Descendant if !predicates.iter().any(is_positional) => {
            *axis = Axis::Descendant;
            *lhs = start.take();
        }
        _ => {}
    }
}

/// `a | b` is `*[self::a or self::b]`, which needs no merge.
fn one_child_step(lhs: &Expr, rhs: &Expr) -> Option<ExprKind> {
    let condition = |side: &Expr| match &side.kind {
        ExprKind::Step { axis: Axis::Child, test: test @ NodeTest::Element(name, kind), predicates } => {
            match &predicates[..] {
                [] => Some(Expr::new(step(Axis::SelfNode, test.clone()), side.span.clone())),
                [only] if name.is_none() && kind.is_none() && !is_positional(only) => Some(only.clone()),
                _ => None,
            }
        }
        _ => None,
    };
    let either = ExprKind::Binary(BinaryOp::Or, Box::new(condition(lhs)?), Box::new(condition(rhs)?));
    let predicates = vec![Expr::new(either, lhs.span.start..rhs.span.end)];
    Some(ExprKind::Step { axis: Axis::Child, test: NodeTest::Element(None, None), predicates })
}
