//! Paths that are exactly tree patterns, and their containment.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind};
use axml_tree::Kind;
use axml_xdm::{NodeTest, recurse};

use crate::containment::implies;
use crate::demand::{Condition, Constant, Edge, Relation, Selector};
use crate::label::Label;

/// Larger expressions are not taken for patterns.
const MAX_SIZE: usize = 400;

/// Child and descendant steps to elements and attributes, with predicates that are such patterns,
/// conjunctions of them, or their comparisons with a literal. Text is compared by code points.
#[derive(Clone, Debug)]
pub struct TreePattern(Vec<Condition>);

impl TreePattern {
    /// The longest pattern that an expression ends with, and what it starts from unless that is the focus.
    pub fn of(expr: &Expr) -> Option<(Option<&Expr>, Self)> {
        let (start, steps) = Some(expr).filter(|expr| expr.walk().nth(MAX_SIZE).is_none()).map(steps)?;
        // The output is told apart by a child that no step can ask for.
        let output = Condition::Has(Selector::child(Label::of(&[Kind::Document])));
        (!steps.is_empty()).then(|| (start, Self(Selector::chain(steps, vec![output]))))
    }

    /// Whether it selects every node that `other` does. Without wildcards and value tests, a "no" is right too.
    pub fn contains(&self, other: &Self) -> bool {
        implies(&other.0, &self.0)
    }
}

fn steps(expr: &Expr) -> (Option<&Expr>, Vec<Selector>) {
    recurse(|| trailing_steps(expr)).unwrap_or((Some(expr), Vec::new()))
}

/// The steps of a pattern that starts from the focus.
fn relative(expr: &Expr) -> Option<Vec<Selector>> {
    let (start, steps) = steps(expr);
    start.is_none().then_some(steps)
}

fn trailing_steps(expr: &Expr) -> Option<(Option<&Expr>, Vec<Selector>)> {
    match &expr.kind {
        ExprKind::ContextItem => Some((None, Vec::new())),
        ExprKind::Step { axis, test, predicates } => {
            let edge = match (axis, test) {
                (_, NodeTest::Element(_, Some(_)) | NodeTest::Attribute(_, Some(_))) => return None,
                (Axis::Child, NodeTest::Element(..) | NodeTest::Wildcard { attribute: false, .. })
                | (Axis::Attribute, NodeTest::Attribute(..) | NodeTest::Wildcard { attribute: true, .. }) => {
                    Edge::Child
                }
                (Axis::Descendant, NodeTest::Element(..) | NodeTest::Wildcard { attribute: false, .. }) => {
                    Edge::Descendant
                }
                _ => return None,
            };
            let conditions = predicates.iter().map(conditions).collect::<Option<Vec<_>>>()?.concat();
            Some((None, vec![Selector { edge, label: Label::of_test(test), conditions }]))
        }
        ExprKind::Filter(base, predicate) => {
            let (start, mut steps) = steps(base);
            steps.last_mut()?.conditions.extend(conditions(predicate)?);
            Some((start, steps))
        }
        ExprKind::Path(first, last) => {
            let mut rest = relative(last)?;
            let next = rest.first_mut()?;
            let first = match &first.kind {
                ExprKind::Path(start, step) if step.is_any_depth() => {
                    next.edge = Edge::Descendant;
                    start
                }
                _ => first,
            };
            let (start, steps) = steps(first);
            Some((start, [steps, rest].concat()))
        }
        _ => None,
    }
}

fn conditions(predicate: &Expr) -> Option<Vec<Condition>> {
    recurse(|| match &predicate.kind {
        ExprKind::Binary(BinaryOp::And, a, b) => Some([conditions(a)?, conditions(b)?].concat()),
        ExprKind::Binary(BinaryOp::General(comparison), a, b) => {
            let compare = |path, value: &Expr, swapped| {
                let ExprKind::Literal(value) = &value.kind else { return None };
                let test = Condition::Value(Relation::of(*comparison, swapped), Constant::of(value)?);
                Some(Selector::chain(relative(path)?, vec![test]))
            };
            compare(a, b, false).or_else(|| compare(b, a, true))
        }
        _ => Some(Selector::chain(relative(predicate)?, Vec::new())),
    })
}
