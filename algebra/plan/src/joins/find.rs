//! Finds the ranges of an expression, and the conditions that their items must meet.
//!
//! A range is *open* at a condition if its current item adds nothing to the result whenever the
//! condition is false. Only an open range may be filtered by that condition.

use std::collections::HashMap;

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, Focus, VarId};
use axml_xdm::{Comparison, recurse};
use axml_xquery::analysis::{Purity, Yields, is_positional, standard_call, yields};

use super::origin::{Fit, Origin};
use super::{Edge, End, Joins, Key, Range, placeholder};
use crate::clauses::{equated, treats_each_alone};
use crate::planner::Planner;
use crate::reads::is_closed;
use crate::rules::local_join::has_marker;
use crate::rules::push_subquery::is_half_a_step;
use crate::split::Part;
use crate::template::{sequence, variable};
use crate::usage::Usage;

pub(super) struct Finder<'a, 'b> {
    pub planner: &'a mut Planner<'b>,
    pub joins: Joins,
    pub origins: HashMap<VarId, Origin>,
}

impl Joins {
    /// The join graph of a closed expression, and the expression with placeholders for its ranges.
    pub fn find(planner: &mut Planner, expr: &Expr) -> Option<(Self, Expr)> {
        if planner.strategy.careful || has_marker(expr) {
            return None;
        }
        let mut finder = Finder { planner, joins: Self::default(), origins: HashMap::new() };
        let mut rest = expr.clone();
        finder.enter(&mut rest, None, &[]);
        let joins = Self { unmeasured: Some(rest.clone()), ..finder.joins };
        joins.ranges.iter().any(|range| range.remote).then_some((joins, rest))
    }
}

impl Finder<'_, '_> {
    /// Visits an expression that must not be empty for the `open` ranges' items to matter.
    fn items(&mut self, expr: &mut Expr, focus: Option<&Origin>, open: &[usize]) {
        // A closed expression is a join graph of its own.
        if !is_closed(expr) {
            recurse(|| self.enter(expr, focus, open));
        }
    }

    /// Visits items that are looped over or compared. If they are the matches of a join, that becomes
    /// part of this graph, so that its reductions can be passed on.
    fn operand(&mut self, expr: &mut Expr, focus: Option<&Origin>, open: &[usize]) {
        if !is_closed(expr) || self.planner.split(expr).is_some() {
            return self.items(expr, focus, open);
        }
        match &mut expr.kind {
            ExprKind::Path(base, step) if self.planner.reads(step).sources.is_empty() => {
                recurse(|| self.operand(base, None, &[]))
            }
            ExprKind::Filter(_, test) if !is_positional(test) => recurse(|| self.enter(expr, None, &[])),
            ExprKind::Flwor { clauses, .. } if clauses.iter().all(treats_each_alone) => {
                recurse(|| self.enter(expr, None, &[]))
            }
            _ => {}
        }
    }

    fn enter(&mut self, expr: &mut Expr, focus: Option<&Origin>, open: &[usize]) {
        match &mut expr.kind {
            ExprKind::Flwor { clauses, ret } => {
                let mut open = open.to_vec();
                clauses.iter_mut().for_each(|clause| self.clause(clause, focus, &mut open));
                clauses.retain(|clause| !matches!(clause, Clause::Where(test) if is_true(test)));
                self.items(ret, focus, &open);
            }
            ExprKind::Filter(..) => drop(self.filtered(expr, focus, open)),
            ExprKind::Path(base, step) | ExprKind::Map(base, step) => {
                let loops = !matches!(step.kind, ExprKind::Step { .. })
                    && !is_half_a_step(base)
                    && !step.uses_position();
                if loops
                    && !self.planner.reads(step).sources.is_empty()
                    && let Some(range) = self.take(base)
                {
                    let open: Vec<_> = open.iter().copied().chain([range]).collect();
                    return self.items(step, Some(&self.item_of(range)), &open);
                }
                self.items(base, focus, open);
                let item = self.origin(base, focus).map(Origin::each);
                self.items(step, item.as_ref(), &[]);
            }
            ExprKind::If(test, then, otherwise) if matches!(&otherwise.kind, ExprKind::Sequence(none) if none.is_empty()) =>
            {
                self.condition(test, focus, open);
                self.items(then, focus, open);
            }
            ExprKind::Quantified { .. } | ExprKind::Binary(BinaryOp::General(Comparison::Eq), ..) => {
                self.test(expr, focus, &[]);
            }
            _ => self.children(expr, focus),
        }
    }

    fn children(&mut self, expr: &mut Expr, focus: Option<&Origin>) {
        expr.each_child_mut(&mut |child, kind| self.items(child, focus.filter(|_| kind == Focus::Same), &[]));
    }

    fn clause(&mut self, clause: &mut Clause, focus: Option<&Origin>, open: &mut Vec<usize>) {
        match clause {
            Clause::For { var, at, allowing_empty: false, source } => {
                let range = self.bind(var.id, source, focus, open);
                open.extend(range.filter(|_| at.is_none()));
            }
            Clause::Let { var, value } => {
                self.items(value, focus, &[]);
                let origin = self.origin(value, focus);
                self.origins.extend(origin.map(|origin| (var.id, origin)));
            }
            Clause::Where(test) => self.condition(test, focus, open),
            other => {
                // These see the tuples together, so dropping one early would change the rest.
                if matches!(other, Clause::Count(_) | Clause::GroupBy { .. }) {
                    open.clear();
                }
                other.children_mut().into_iter().for_each(|child| self.items(child, focus, &[]));
            }
        }
    }

    /// Binds a variable to each item of `source`, and gives the range that it runs over.
    fn bind(
        &mut self,
        id: VarId,
        source: &mut Expr,
        focus: Option<&Origin>,
        open: &[usize],
    ) -> Option<usize> {
        let range = self.range(source, focus, open);
        let origin = match range {
            Some(range) => {
                let names = &mut self.planner.module.var_names;
                names[self.joins.ranges[range].var.0 as usize] = names[id.0 as usize].clone();
                Some(self.item_of(range))
            }
            None => self.origin(source, focus).map(Origin::each),
        };
        self.origins.extend(origin.map(|origin| (id, origin)));
        range
    }

    /// Visits a sequence, and gives its range if it is one, with or without filters.
    fn range(&mut self, expr: &mut Expr, focus: Option<&Origin>, open: &[usize]) -> Option<usize> {
        if let Some(range) = self.take(expr) {
            return Some(range);
        }
        if matches!(expr.kind, ExprKind::Filter(..)) {
            return recurse(|| self.filtered(expr, focus, open));
        }
        self.operand(expr, focus, open);
        None
    }

    fn filtered(&mut self, expr: &mut Expr, focus: Option<&Origin>, open: &[usize]) -> Option<usize> {
        let ExprKind::Filter(base, test) = &mut expr.kind else { return None };
        if is_positional(test) {
            self.children(expr, focus);
            return None;
        }
        let range = self.range(base, focus, open);
        let item = match range {
            Some(range) => Some(self.item_of(range)),
            None => self.origin(base, focus).map(Origin::each),
        };
        let open: Vec<_> = open.iter().copied().chain(range).collect();
        self.condition(test, item.as_ref(), &open);
        if is_true(test) {
            *expr = base.take();
        }
        range
    }

    /// Takes a closed sequence out of the query, if it can be a range.
    fn take(&mut self, expr: &mut Expr) -> Option<usize> {
        let planner = &mut *self.planner;
        if !is_closed(expr) || planner.purities.of(expr) != Purity::Pure || planner.reads(expr).functions {
            return None;
        }
        let parts = planner.split(expr)?;
        let sendable = |part: &Part| part.site.is_some() && planner.can_send(&part.expr, Usage::UNKNOWN);
        let remote = parts.iter().any(|part| planner.is_elsewhere(&part.site)) && parts.iter().all(sendable);
        let (var, _) = variable(&mut planner.module, "item", &expr.span);
        let range = self.joins.ranges.len();
        let expr = std::mem::replace(expr, placeholder(range, &expr.span));
        let (conditions, keys) = Default::default();
        self.joins.ranges.push(Range {
            var,
            expr,
            parts,
            remote,
            values_only: false,
            filtered: false,
            conditions,
            keys,
            row: None,
            items: None,
            width: 0.0,
            portions: Vec::new(),
        });
        Some(range)
    }

    /// Visits an expression that must be true for the `open` ranges' items to matter.
    fn condition(&mut self, test: &mut Expr, focus: Option<&Origin>, open: &[usize]) {
        if let ExprKind::Binary(BinaryOp::And, left, right) = &mut test.kind {
            recurse(|| {
                [&mut *left, &mut *right].into_iter().for_each(|side| self.condition(side, focus, open))
            });
            let kept = if is_true(left) {
                right
            } else if is_true(right) {
                left
            } else {
                return;
            };
            return *test = as_boolean(kept.take());
        }
        let verdict = as_boolean(test.clone());
        if let Some(origin) =
            self.function_of_item(&verdict, focus).filter(|origin| open.contains(&origin.range))
        {
            let range = &mut self.joins.ranges[origin.range];
            if origin.fit != Fit::Exact {
                return range.conditions.push(crate::template::fill(
                    &mut self.planner.module,
                    "$_0 = true()",
                    &[&origin.expr],
                ));
            }
            range.conditions.push(origin.expr);
            if range.remote {
                *test = Expr::call("true", Vec::new(), test.span.clone());
            }
        } else if !is_closed(test) {
            open.iter().for_each(|range| self.joins.ranges[*range].filtered = true);
            recurse(|| self.test(test, focus, open));
        }
    }

    /// Looks inside a condition that involves more than one range.
    fn test(&mut self, test: &mut Expr, focus: Option<&Origin>, open: &[usize]) {
        let (is_exists, is_nodes) =
            (matches!(standard_call(test), Some(("exists", _))), yields(test) == Yields::Nodes);
        match &mut test.kind {
            ExprKind::Binary(
                op @ (BinaryOp::General(Comparison::Eq) | BinaryOp::Value(Comparison::Eq)),
                left,
                right,
            ) => {
                let general = matches!(op, BinaryOp::General(_));
                let mut open = open.to_vec();
                let sides = [left, right].map(|side| {
                    let stored = general && !self.planner.reads(side).sources.is_empty();
                    match stored.then(|| self.take(side)).flatten() {
                        Some(range) => {
                            self.joins.ranges[range].values_only = true;
                            open.push(range);
                        }
                        None => self.operand(side, focus, &[]),
                    }
                    self.origin(side, focus)
                });
                if let [Some(left), Some(right)] = sides {
                    self.equate(left, right, &open);
                }
            }
            ExprKind::Binary(BinaryOp::Or, ..) => {
                if let Some([left, right]) = self.either(test, focus) {
                    self.equate(left, right, open);
                }
                self.items(test, focus, &[]);
            }
            ExprKind::Quantified { every, var, source, test } => {
                let open = if *every { &[] } else { open };
                let range = self.bind(var.id, source, focus, open);
                if *every {
                    self.items(test, focus, &[]);
                } else {
                    self.condition(test, focus, &open.iter().copied().chain(range).collect::<Vec<_>>());
                }
            }
            ExprKind::Call(_, arguments) if is_exists => self.items(&mut arguments[0], focus, open),
            _ => self.items(test, focus, if is_nodes { open } else { &[] }),
        }
    }

    /// For equalities between the same two ranges, of which one must hold: all the keys of each range.
    fn either(&mut self, test: &Expr, focus: Option<&Origin>) -> Option<[Origin; 2]> {
        let ExprKind::Binary(BinaryOp::Or, a, b) = &test.kind else {
            let [left, right] = equated(test)?.map(|side| self.origin(side, focus));
            let mut sides = [left?, right?];
            sides.sort_by_key(|side| side.range);
            return Some(sides);
        };
        let (first, second) = recurse(|| self.either(a, focus).zip(self.either(b, focus)))?;
        let both = |(a, b): (Origin, Origin)| {
            let text = |key: &Expr| axml_syntax::print_expr(&self.planner.module, key);
            let expr = if text(&a.expr) == text(&b.expr) {
                a.expr
            } else {
                sequence(vec![a.expr, b.expr], &test.span)
            };
            (a.range == b.range).then_some(Origin { range: a.range, expr, fit: Fit::SomeOf })
        };
        first.into_iter().zip(second).map(both).collect::<Option<Vec<_>>>()?.try_into().ok()
    }

    fn equate(&mut self, left: Origin, right: Origin, open: &[usize]) {
        if left.range == right.range {
            return;
        }
        let span = left.expr.span.clone();
        let [left, right] = [left, right].map(|origin| {
            let keys = &mut self.joins.ranges[origin.range].keys;
            keys.push(Key { expr: origin.expr, distinct: None, values: Default::default() });
            End { range: origin.range, key: keys.len() - 1 }
        });
        for (source, target) in [(left, right), (right, left)] {
            if open.contains(&target.range) {
                self.joins.edges.push(Edge { source, target, span: span.clone() });
            }
        }
    }
}

fn is_true(expr: &Expr) -> bool {
    matches!(standard_call(expr), Some(("true", _)))
}

/// The effective boolean value, which cannot be taken for a position.
fn as_boolean(expr: Expr) -> Expr {
    let span = expr.span.clone();
    match expr.kind {
        ExprKind::Binary(BinaryOp::General(_) | BinaryOp::And | BinaryOp::Or, ..)
        | ExprKind::Quantified { .. } => expr,
        _ if matches!(standard_call(&expr), Some(("true" | "not" | "exists" | "empty" | "contains", _))) => {
            expr
        }
        _ => Expr::call("boolean", vec![expr], span),
    }
}
