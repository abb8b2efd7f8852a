//! Tests that a node must pass for a predicate to hold of it. What is not understood gives no test.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind, VarId};
use axml_tree::Kind;
use axml_xdm::{Atomic, ns, recurse};
use axml_xquery::analysis::is_positional;

use super::expression::Analysis;
use crate::demand::{Condition, Constant, Edge, Relation, Selector};
use crate::label::Label;

/// The longest list of constants that becomes a test.
pub(super) const MAX_CONSTANTS: usize = 64;

/// How an expression names the node under test.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Subject {
    Focus,
    Var(VarId),
}

impl Subject {
    /// Whether the expression yields nothing unless it finds it by way of the subject.
    pub fn leads(self, expr: &Expr) -> bool {
        recurse(|| match &expr.kind {
            ExprKind::ContextItem | ExprKind::Step { .. } => self == Self::Focus,
            ExprKind::Var(id) => self == Self::Var(*id),
            ExprKind::Path(first, _) | ExprKind::Filter(first, _) | ExprKind::Map(first, _) => {
                self.leads(first)
            }
            ExprKind::Binary(BinaryOp::Union, a, b) => self.leads(a) && self.leads(b),
            ExprKind::Sequence(members) => members.iter().all(|member| self.leads(member)),
            _ => false,
        })
    }
}

fn either(lists: Vec<Vec<Condition>>) -> Vec<Condition> {
    match &lists[..] {
        [only] => only.clone(),
        _ if lists.iter().any(Vec::is_empty) => Vec::new(),
        _ => vec![Condition::Either(lists)],
    }
}

impl Analysis<'_> {
    /// What must hold of the subject if `test` is true.
    pub fn conditions(&self, test: &Expr, subject: Subject) -> Vec<Condition> {
        recurse(|| match &test.kind {
            ExprKind::Binary(BinaryOp::And, a, b) => {
                [a, b].map(|side| self.conditions(side, subject)).concat()
            }
            ExprKind::Binary(BinaryOp::Or, a, b) => {
                either([a, b].map(|side| self.conditions(side, subject)).into())
            }
            ExprKind::Binary(op @ (BinaryOp::General(comparison) | BinaryOp::Value(comparison)), a, b) => {
                let single = matches!(op, BinaryOp::Value(_));
                let compare = |a, b, swapped| {
                    self.comparison(a, Relation::of(*comparison, swapped), b, single, subject)
                };
                compare(a, b, false).or_else(|| compare(b, a, true)).unwrap_or_default()
            }
            ExprKind::Call(..) => {
                let text = |local, relation| match test.as_call(ns::FN, local)? {
                    [a, b] => self.comparison(a, relation, b, true, subject),
                    _ => None,
                };
                let exists = || {
                    let path = self.path(test.as_call(ns::FN, "exists")?.first()?, subject)?;
                    Some(Selector::chain(path, Vec::new()))
                };
                let found = text("contains", Relation::Contains)
                    .or_else(|| text("starts-with", Relation::StartsWith));
                found.or_else(exists).unwrap_or_default()
            }
            _ => self.path(test, subject).map(|path| Selector::chain(path, Vec::new())).unwrap_or_default(),
        })
    }

    /// `single`: the operator takes one string on each side.
    fn comparison(
        &self,
        a: &Expr,
        relation: Relation,
        b: &Expr,
        single: bool,
        subject: Subject,
    ) -> Option<Vec<Condition>> {
        let path = self.path(a, subject)?;
        let constants = self.constants(b)?.iter().map(Constant::of).collect::<Option<Vec<_>>>()?;
        let valued = Label::of(&[Kind::Element, Kind::Attribute]);
        if constants.is_empty()
            || !self.by_code_points
            || path.last().is_some_and(|last| !valued.contains(&last.label))
        {
            return None;
        }
        if single && (path.len() > 1 || !matches!(&constants[..], [Constant::Text(text)] if !text.is_empty()))
        {
            return None;
        }
        // A node with two operands is kept, so that the query raises its type error.
        let unique = |step: &Selector| {
            step.edge == Edge::Child && step.label.allows(Kind::Attribute) && step.label.is_exact()
        };
        let several = path.first().filter(|step| single && !unique(step));
        let several = several.map(|step| vec![Condition::Several(step.clone())]);
        let tests = constants.into_iter().map(|constant| vec![Condition::Value(relation, constant)]);
        Some(either([Selector::chain(path, either(tests.collect()))].into_iter().chain(several).collect()))
    }

    /// The atomized value of an expression, if it is known.
    pub fn constants(&self, expr: &Expr) -> Option<Vec<Atomic>> {
        let known = match &expr.kind {
            ExprKind::Literal(value) => vec![value.clone()],
            ExprKind::Var(id) => self.vars.get(id)?.constants.clone()?,
            ExprKind::Global(id) => self.global_constants(*id)?,
            ExprKind::Sequence(members) => members
                .iter()
                .map(|member| recurse(|| self.constants(member)))
                .collect::<Option<Vec<_>>>()?
                .concat(),
            _ => return None,
        };
        (known.len() <= MAX_CONSTANTS).then_some(known)
    }

    /// The downward steps from the subject that reach at least the nodes of the expression.
    fn path(&self, expr: &Expr, subject: Subject) -> Option<Vec<Selector>> {
        recurse(|| match &expr.kind {
            ExprKind::ContextItem if subject == Subject::Focus => Some(Vec::new()),
            ExprKind::Var(id) if subject == Subject::Var(*id) => Some(Vec::new()),
            ExprKind::Step { axis, test, predicates } if subject == Subject::Focus => {
                let (edge, kinds) = match axis {
                    Axis::Child => (Edge::Child, Label::content()),
                    Axis::Descendant => (Edge::Descendant, Label::content()),
                    Axis::Attribute => (Edge::Child, Label::of(&[Kind::Attribute])),
                    _ => return None,
                };
                let label = Label::of_test(test).intersect(&kinds);
                let testable = Label::of(&[Kind::Element, Kind::Attribute]).contains(&label);
                let tests = predicates.iter().filter(|predicate| testable && !is_positional(predicate));
                let conditions =
                    tests.flat_map(|predicate| self.conditions(predicate, Subject::Focus)).collect();
                Some(vec![Selector { edge, label, conditions }])
            }
            ExprKind::Path(first, last) => {
                let mut rest = self.path(last, Subject::Focus)?;
                let first = match &first.kind {
                    ExprKind::Path(start, step) if step.is_any_depth() => {
                        rest.first_mut()?.edge = Edge::Descendant;
                        start
                    }
                    _ => first,
                };
                Some([self.path(first, subject)?, rest].concat())
            }
            _ => None,
        })
    }
}
