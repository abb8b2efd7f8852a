//! An equality that every record with a row must satisfy, by which the feed can be filed.

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::{Atomic, Comparison, NodeTest, Str};
use axml_xquery::conjuncts;

use super::Planner;
use super::build::conditions;
use crate::index::{Field, number_key};

/// The two sides of `a = b` or `a eq b`, both ways round.
pub fn sides(test: &Expr) -> Vec<(&Expr, &Expr)> {
    match &test.kind {
        ExprKind::Binary(BinaryOp::General(Comparison::Eq) | BinaryOp::Value(Comparison::Eq), a, b) => {
            vec![(a, b), (b, a)]
        }
        _ => Vec::new(),
    }
}

impl Planner<'_> {
    /// The body of a branch is linear in its first child, down to the records.
    pub(super) fn probe(&self, body: &Expr) -> Option<(Field, Str)> {
        let mut spine = std::iter::successors(Some(body), |part| part.children().first().copied());
        spine.find_map(|part| {
            let (tests, record) = match &part.kind {
                ExprKind::Filter(base, test) if self.gives_records(base) => {
                    (conjuncts((**test).clone()), None)
                }
                ExprKind::Flwor { clauses, .. } => match &clauses[0] {
                    Clause::For { var, source, .. } if self.gives_records(source) => {
                        (conditions(clauses), Some(var.id))
                    }
                    _ => return None,
                },
                _ => return None,
            };
            tests.iter().flat_map(sides).find_map(|(field, value)| self.equality(field, record, value))
        })
    }

    fn gives_records(&self, mut part: &Expr) -> bool {
        while let ExprKind::Filter(base, _) = &part.kind {
            part = base;
        }
        matches!(part.kind, ExprKind::Var(id) if id == self.records)
    }

    /// The record is the variable, or without one the context item.
    fn equality(&self, field: &Expr, record: Option<VarId>, value: &Expr) -> Option<(Field, Str)> {
        let step = match (&field.kind, record) {
            (ExprKind::Path(base, step), Some(record)) if matches!(base.kind, ExprKind::Var(id) if id == record) => {
                step
            }
            (_, None) => field,
            _ => return None,
        };
        let (attribute, name) = match &step.kind {
            ExprKind::Step { axis: Axis::Attribute, test: NodeTest::Attribute(Some(name), None), .. } => {
                (true, name)
            }
            ExprKind::Step { axis: Axis::Child, test: NodeTest::Element(Some(name), None), .. } => {
                (false, name)
            }
            _ => return None,
        };
        let (numeric, key) = match self.constant(value)? {
            Atomic::String(text) | Atomic::Untyped(text) => (false, text),
            number => (true, number_key(number.as_f64()?)),
        };
        Some((Field { attribute, name: name.clone(), numeric }, key))
    }

    fn constant(&self, value: &Expr) -> Option<Atomic> {
        match &value.kind {
            ExprKind::Literal(value) => Some(value.clone()),
            ExprKind::Global(id) => {
                let global =
                    Some(self.module.global(*id)).filter(|global| global.external && global.ty.is_none())?;
                let (_, given) = self.variables.iter().find(|(name, _)| *name == global.name)?;
                given.single()?.as_atomic().cloned()
            }
            _ => None,
        }
    }
}
