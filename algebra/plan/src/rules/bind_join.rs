//! Evaluates a subquery of a loop where its documents are, for all the loop's values at once.
//!
//! ```text
//! for $a in A return count(B[@n < $a/@n])
//!   =>   for $a in receive(c3) count $n return receive(c2)[$n]?1
//!        p1: for $a in A return [data($a/@n)] -> c1      p2: for $row in receive(c1) return [count(B[@n < $row?1])] -> c2
//! ```
//!
//! It serves what a semi-join cannot: any condition, positions, and one aggregate in place of many
//! matches. Sound if the subquery takes only values from the loop, and its result is only copied.

use std::collections::BTreeSet;

use axml_syntax::{Clause, Expr, ExprKind, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::{at_most_one, yields};

use super::join_core::Core;
use super::partial::{Partial, partial};
use super::{Rule, local_join, semi_join};
use crate::clauses::conjuncts;
use crate::columns::{Columns, Need, Subject};
use crate::joins::{Joins, range_of};
use crate::planner::Planner;
use crate::split::Part;
use crate::template::{fill, flwor, for_clause, sequence, variable};
use crate::usage::{Usage, received};

pub const RULE: Rule = Rule { name: "bind-join" };

/// About what one turn of the loop sends there and back.
const BYTES_A_TURN: f64 = 24.0;
/// What the documents of a subquery are taken to weigh if no part of them can be measured.
const UNMEASURED: f64 = 1e6;
const WHOLE: Partial = Partial { start: "[$_0]", merge: "[$_0?1]", finish: "$_0?1" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    if planner.strategy.careful || local_join::has_marker(expr) {
        return None;
    }
    let mut whole = expr.clone();
    let Core { join, aggregated, need } = Core::of(&mut whole, usage);
    let ExprKind::Flwor { clauses, ret } = &mut join.kind else { return None };
    let apart = |clause: &Clause| match clause {
        Clause::Where(test) => conjuncts(test).into_iter().cloned().map(Clause::Where).collect(),
        other => vec![other.clone()],
    };
    *clauses = clauses.iter().flat_map(apart).collect();
    let length = planner.leading_clauses(clauses, |_| true);
    if length == 0 {
        return None;
    }
    let (head, tail) = clauses.split_at_mut(length);
    let (turn_id, turn) = variable(&mut planner.module, "turn", &expr.span);
    let variables = head.iter().flat_map(Clause::binds).collect();
    // If the results are narrowed down, that is best done at the peer of the loop.
    let portable = aggregated || tail.iter().any(|clause| matches!(clause, Clause::Where(_)));
    let mut binder = Binder { planner, head, variables, turn, portable, fired: false };
    for clause in tail {
        let need = Need::of_clause(clause);
        clause.children_mut().into_iter().for_each(|part| binder.visit(part, need));
    }
    binder.visit(ret, need);
    if !binder.fired {
        return None;
    }
    clauses.insert(length, Clause::Count(turn_id));
    planner.tentative = true;
    planner.place(&mut whole, usage);
    Some(whole)
}

struct Binder<'a, 'p> {
    planner: &'a mut Planner<'p>,
    /// The clauses that make the loop.
    head: &'a [Clause],
    variables: BTreeSet<VarId>,
    turn: Expr,
    portable: bool,
    fired: bool,
}

impl Binder<'_, '_> {
    fn visit(&mut self, expr: &mut Expr, need: Need) {
        let is_sealed = matches!(expr.kind, ExprKind::Try { .. } | ExprKind::Lambda(_));
        if is_sealed
            || expr.free_vars().is_disjoint(&self.variables)
            || self.planner.reads(expr).sources.is_empty()
        {
            return;
        }
        if let Some(bound) = self.bind(expr, need) {
            self.fired = true;
            return *expr = bound;
        }
        let needs = need.of_children(expr);
        for (child, need) in expr.children_mut().into_iter().zip(needs) {
            recurse(|| self.visit(child, need));
        }
    }

    fn bind(&mut self, expr: &Expr, need: Need) -> Option<Expr> {
        let span = &expr.span;
        let is_alone = !expr.uses_focus() && expr.free_vars().is_subset(&self.variables);
        if !is_alone || !self.planner.purities.is_reusable(expr) || self.planner.reads(expr).functions {
            return None;
        }
        let sent = need.travelling(expr)?;
        let (row_id, row) = variable(&mut self.planner.module, "row", span);
        let (mut columns, mut each) = (Columns::atomic(), sent.clone());
        columns.extract(self.planner, &mut each, need, &Subject::Variables(self.variables.clone()), &row)?;
        let (pieces, parts) = match self.planner.split(&each) {
            Some(parts) => (WHOLE, parts),
            None => {
                partial(&each, true).and_then(|(pieces, items)| Some((pieces, self.planner.split(items)?)))?
            }
        };
        let rows = self.planner.split(&flwor(self.head.to_vec(), columns.row(span)))?;
        let sites = parts.iter().map(|part| part.site.clone()).collect::<Option<Vec<_>>>()?;
        let turns =
            sites.iter().any(|site| *site != self.planner.at).then(|| self.turns(&sent, &rows, &sites))??;

        let (planner, mut shares) = (&mut *self.planner, Vec::new());
        let mut send = |part: &Part| match &part.site {
            Some(site) => {
                let rows = planner.send(site, part.expr.clone(), true);
                planner.expect(&rows, Some(turns));
                rows
            }
            None => part.expr.clone(),
        };
        let rows = sequence(rows.iter().map(&mut send).collect(), span);
        for (part, site) in parts.iter().zip(&sites) {
            let piece = fill(&mut planner.module, pieces.start, &[&part.expr]);
            let results = planner.send(site, flwor(vec![for_clause(row_id, rows.clone())], piece), true);
            planner.portable.extend(received(&results).filter(|_| self.portable).cloned());
            shares.push(fill(&mut planner.module, "$_0[$_1]", &[&results, &self.turn]));
        }
        let mut piece = sequence(shares, span);
        if sites.len() > 1 {
            piece = fill(&mut planner.module, pieces.merge, &[&piece]);
        }
        Some(need.restored(fill(&mut planner.module, pieces.finish, &[&piece]), &sent))
    }

    /// How many turns the loop has, if sending them is cheaper than fetching what the subquery reads.
    fn turns(&mut self, subquery: &Expr, rows: &[Part], sites: &[String]) -> Option<f64> {
        let planner = &mut *self.planner;
        let (mut turns, mut fetched, mut trips) = (None, UNMEASURED, 1);
        if let Some((mut joins, rest)) = Joins::find(planner, &flwor(self.head.to_vec(), subquery.clone()))
            && let ExprKind::Flwor { clauses, ret } = &rest.kind
            && planner.reads(ret).sources.is_empty()
        {
            let inner: Vec<_> =
                ret.walk().filter_map(range_of).filter(|at| joins.ranges[*at].remote).collect();
            let is_joined = |range: &usize| joins.edges.iter().any(|edge| edge.target.range == *range);
            let is_aggregate = yields(subquery).is_atomic() && at_most_one(subquery, &|_| false);
            if !is_aggregate && inner.iter().all(is_joined) {
                return None;
            }
            joins.measure(planner);
            if let [Clause::For { source, .. }, later @ ..] = &clauses[..]
                && later.iter().all(|clause| matches!(clause, Clause::Let { .. } | Clause::OrderBy(_)))
            {
                turns = range_of(source).and_then(|range| joins.ranges[range].items);
            }
            let steps = semi_join::choose(planner, &mut joins);
            fetched = inner.iter().map(|range| joins.ranges[*range].bytes()).sum::<Option<f64>>()?;
            (fetched, trips) = (fetched + semi_join::traffic(&steps), usize::from(steps.is_empty()));
        }
        let turns =
            turns.or_else(|| Some(planner.size(rows.iter().map(|part| (&part.site, &part.expr)))?.0))?;
        let spared = fetched - turns * BYTES_A_TURN * sites.len() as f64;
        planner.pays(spared, trips, sites.iter().map(String::as_str)).then_some(turns)
    }
}
