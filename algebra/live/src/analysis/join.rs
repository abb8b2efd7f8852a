//! A loop over one source that reaches a second only through an equality.
//!
//! ```text
//! for $o in A, $c in B where $o/@c = $c/@id return R      =>   for $o in $outer, $c in $inner where ...
//! for $o in A where empty(B[@id = $o/@c]) return R        =>   for $o in $outer where empty($inner[...])
//! ```
//!
//! The result for an outer record is the same over any part of `B` that has all its partners.

use std::collections::BTreeSet;

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::{Comparison, Result, recurse};
use axml_xquery::analysis::{Yields, standard_call, yields};
use axml_xquery::conjuncts;

use super::build::{array, call, conditions, each, expr, filter, flwor, pop_predicate, var};
use super::chain::{loop_variables, repeats};
use super::probe::sides;
use super::scan::{linear_source, never_merges};
use super::{Planner, local};
use crate::flow::{Join, Mode, Operator};
use crate::{Shape, refusal};

/// What a side gives: each `item` of `source` that passes `tests`, with its `key`.
struct Side {
    item: VarId,
    source: Expr,
    tests: Vec<Expr>,
    key: Expr,
}

struct Inner {
    side: Side,
    outer_key: Expr,
    mode: Mode,
    unique: bool,
}

/// The outer variable, and the one that stands for the inner rows.
#[derive(Clone, Copy)]
struct Names {
    outer: VarId,
    rows: VarId,
}

fn reads_only(part: &Expr, id: VarId) -> bool {
    !part.uses_focus() && part.free_vars() == BTreeSet::from([id])
}

impl Planner<'_> {
    /// Rows are copies, so nothing may depend on the identity or the order of two records.
    pub(super) fn is_blind_to_identity(&self, body: &Expr, rows: VarId) -> bool {
        use BinaryOp::*;
        let singles = body.walk().flat_map(|part| match &part.kind {
            ExprKind::Flwor { clauses, .. } => loop_variables(clauses),
            ExprKind::Quantified { .. } => part.binds(),
            _ => Vec::new(),
        });
        let singles: Vec<_> = singles.collect();
        let is_known = |base: &Expr| match &base.kind {
            ExprKind::Var(id) => *id == rows || singles.contains(id),
            ExprKind::Apply(tuple, _) => {
                matches!(tuple.kind, ExprKind::Var(id) if self.tuples.contains_key(&id))
            }
            ExprKind::Path(..) | ExprKind::Step { .. } | ExprKind::ContextItem => true,
            _ => false,
        };
        body.walk().all(|part| match &part.kind {
            ExprKind::Binary(Is | Precedes | Follows | Union | Intersect | Except, ..) => false,
            ExprKind::Path(base, step) => {
                let mut bases = std::iter::successors(Some(&**base), |base| match &base.kind {
                    ExprKind::Filter(base, _) => Some(&**base),
                    _ => None,
                });
                let stays = matches!(step.kind, ExprKind::Step { .. }) || self.stays_inside(step);
                bases.any(is_known) && (stays || yields(step).is_atomic())
            }
            ExprKind::Call(axml_syntax::Callee::User(_), _) | ExprKind::FunctionRef(..) => false,
            _ => !matches!(standard_call(part), Some(("innermost" | "outermost", _))),
        })
    }

    /// The join of two sources. No two tuples may have the same node in a variable of `once`.
    pub(super) fn pair(
        &mut self,
        clauses: &[Clause],
        ret: &Expr,
        shape: Shape,
        once: &[VarId],
    ) -> Result<Operator> {
        let unfit = || refusal(local::REASON);
        let source = linear_source(clauses).ok_or_else(unfit)?.clone();
        let names = Names { outer: clauses[0].binds()[0], rows: self.variable("inner") };
        let (outer_rows, tests) = (self.variable("outer"), conditions(clauses));
        let mut body = flwor(clauses.to_vec(), ret.clone());
        *body.children_mut()[0] = var(outer_rows);
        let (inner, looped) = match self.inner_loop(&mut body, names) {
            Some((inner, id)) => (inner, Some(id)),
            None => (self.inner_use(&mut body, names).ok_or_else(unfit)?, None),
        };
        let query = self.program(&body, &[outer_rows, names.rows], shape)?;
        if !self.is_blind_to_identity(&body, names.rows) {
            return Err(refusal("a join depends on the identity or the order of records"));
        }
        let outer = Side { item: names.outer, source, tests, key: inner.outer_key };
        let mut join = Join::new([self.side(outer)?, self.side(inner.side)?], inner.mode, query);
        join.sides[1].unique = inner.unique;
        for id in once {
            match loop_variables(clauses)[1..] {
                [] => {}
                [second] if Some(second) == looped => join.sides[usize::from(*id != second)].unique = true,
                _ => return Err(repeats()),
            }
        }
        Ok(Operator::Join(join.into()))
    }

    fn side(&mut self, Side { item, source, tests, key }: Side) -> Result<Operator> {
        let own = tests.into_iter().filter(|test| reads_only(test, item) && self.is_local(test));
        let clauses = [each(item, source)].into_iter().chain(own.map(Clause::Where)).collect();
        let rows = flwor(clauses, array(vec![call("data", key), var(item)]));
        let branches = self.local_branches(&rows).ok_or_else(|| refusal(local::REASON))?;
        self.feeds(branches, Shape::Arrays)
    }

    /// A `for` of the FLWOR that ranges over the second source.
    fn inner_loop(&mut self, whole: &mut Expr, names: Names) -> Option<(Inner, VarId)> {
        let ExprKind::Flwor { clauses, .. } = &mut whole.kind else { return None };
        let tests = conditions(clauses);
        let is_linear = clauses.iter().all(super::scan::treats_each_alone);
        clauses.iter_mut().filter(|_| is_linear).find_map(|clause| match clause {
            Clause::For { var, at: None, allowing_empty: false, source } => {
                Some((self.correlate(source, Some((var.id, &tests)), names)?, var.id))
            }
            _ => None,
        })
    }

    /// Any other use of the second source.
    fn inner_use(&mut self, part: &mut Expr, names: Names) -> Option<Inner> {
        if self.is_local(part) {
            return None;
        }
        let mode = match standard_call(part) {
            Some(("count", [_])) => Some(Mode::Together),
            Some(("exists" | "empty", [_])) => Some(Mode::Presence),
            Some(("not" | "boolean", [nodes])) if yields(nodes) == Yields::Nodes => Some(Mode::Presence),
            _ => None,
        };
        let found = match (&mut part.kind, mode) {
            (ExprKind::Call(_, arguments), Some(mode)) => {
                let looped = self.inner_loop(&mut arguments[0], names).map(|(inner, _)| inner);
                looped
                    .or_else(|| self.correlate(&mut arguments[0], None, names))
                    .map(|inner| Inner { mode, ..inner })
            }
            (ExprKind::Quantified { every: false, var, source, test }, _) => {
                let inner = self.correlate(source, Some((var.id, &conjuncts((**test).clone()))), names);
                inner.map(|inner| Inner { mode: Mode::Presence, ..inner })
            }
            (ExprKind::Binary(BinaryOp::General(Comparison::Eq), a, b), _) => {
                self.membership(a, b, names).or_else(|| self.membership(b, a, names))
            }
            _ => self.correlate(part, None, names).map(|inner| Inner {
                mode: Mode::Together,
                unique: true,
                ..inner
            }),
        };
        found.or_else(|| {
            part.children_mut().into_iter().find_map(|child| recurse(|| self.inner_use(child, names)))
        })
    }

    /// `key = values`, where the values come from the second source.
    fn membership(&mut self, key: &Expr, values: &mut Expr, names: Names) -> Option<Inner> {
        self.local_branches(values).filter(|_| reads_only(key, names.outer))?;
        let (item, source) =
            (self.variable("value"), call("data", std::mem::replace(values, var(names.rows))));
        let side = Side { item, source, tests: Vec::new(), key: var(item) };
        Some(Inner { side, outer_key: key.clone(), mode: Mode::Presence, unique: false })
    }

    /// Has `source` read the inner rows, if its predicates or the tests on its variable tie it to the
    /// outer record by an equality.
    fn correlate(
        &mut self,
        source: &mut Expr,
        bound: Option<(VarId, &[Expr])>,
        names: Names,
    ) -> Option<Inner> {
        if self.is_local(source) {
            return None;
        }
        if let ExprKind::Path(base, step) = &mut source.kind
            && !base.free_vars().is_empty()
        {
            return never_merges(step).then(|| recurse(|| self.correlate(base, None, names)))?;
        }
        let (mut closed, mut predicates) = (source.clone(), Vec::new());
        while !closed.free_vars().is_empty() {
            predicates.insert(0, pop_predicate(&mut closed)?);
        }
        self.local_branches(&closed).filter(|_| self.is_plain(&closed))?;
        let (item, tests) = bound.unwrap_or_else(|| (self.variable("item"), &[]));
        let on_focus: Vec<_> = predicates.iter().cloned().flat_map(conjuncts).collect();
        let by_focus = on_focus.iter().flat_map(sides).filter(|(key, _)| key.free_vars().is_empty());
        let by_focus =
            by_focus.map(|(key, outer)| (expr(ExprKind::Map(var(item).into(), key.clone().into())), outer));
        let by_variable = tests.iter().flat_map(sides).filter(|(key, _)| reads_only(key, item));
        let mut keys = by_focus.chain(by_variable.map(|(key, outer)| (key.clone(), outer)));
        let (key, outer_key) = keys.find(|(_, outer)| reads_only(outer, names.outer))?;
        let side = Side { item, source: closed, tests: tests.to_vec(), key };
        let inner = Inner { side, outer_key: outer_key.clone(), mode: Mode::Pairs, unique: false };
        *source = predicates.into_iter().fold(var(names.rows), filter);
        Some(inner)
    }
}
