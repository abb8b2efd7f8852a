//! Turns paths into the steps that scan least, and predicates into one condition each.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind};
use axml_xdm::NodeTest;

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
        _ => {}
    }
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
