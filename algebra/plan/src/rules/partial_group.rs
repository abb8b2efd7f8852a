//! Groups at each peer, and ships one row a group.
//!
//! ```text
//! for $x in (A, B) group by $k := K return <g>{count($x)}</g>
//!   =>   for $row in (receive(c1), receive(c2)) group by $k := $row?1?1 return <g>{sum($row?2?1)}</g>
//!        p1: for $x in A group by $k := K return [[$k], [count($x)]] -> c1
//! ```
//!
//! Sound if grouped variables are only aggregated. Groups keep the order of first occurrence,
//! since the parts arrive in order. The groups of a shuffled join each carry their first place instead.

use axml_syntax::{Axis, Clause, Expr, ExprKind, GroupKey, Rebind, Span, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::{is_positional, yields};

use super::partial::{Partial, in_any_order, is_sum, partial};
use super::{Rule, shuffle, shuffle_join};
use crate::clauses::treats_each_alone;
use crate::joins::{Numbering, Outcome, Shuffle};
use crate::planner::Planner;
use crate::split::{Part, are_ordered};
use crate::template::{
    array, fill, flwor, for_clause, integer, let_clause, member, sequence, variable, with_first,
};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "partial-group" };

/// One aggregate of the groups.
pub(super) struct Column {
    pieces: Partial,
    argument: Expr,
    /// Holds the merged piece after grouping.
    pub merged: VarId,
}

/// The clauses that merge rows of the form `[[key, ...], piece, ...]`.
pub(super) struct Merge<'a> {
    pub keys: &'a [GroupKey],
    pub columns: Vec<Column>,
}

/// A FLWOR that groups once, taken apart.
struct Grouping<'a> {
    /// The clauses before `group by`.
    tuples: &'a [Clause],
    keys: &'a [GroupKey],
    others: &'a [Rebind],
    after: Vec<Clause>,
    ret: Expr,
}

pub fn apply(planner: &mut Planner, expr: &Expr, _: Usage) -> Option<Expr> {
    let ExprKind::Flwor { clauses, ret } = &expr.kind else { return None };
    let at = clauses.iter().position(|clause| matches!(clause, Clause::GroupBy { .. }))?;
    let (tuples, [Clause::GroupBy { keys, others }, after @ ..]) = clauses.split_at(at) else { return None };
    if planner.strategy.careful || after.iter().any(|clause| matches!(clause, Clause::GroupBy { .. })) {
        return None;
    }
    let mut grouping = Grouping { tuples, keys, others, after: after.to_vec(), ret: (**ret).clone() };
    let (merge, rows) = match planner.split_tuples(tuples) {
        Some(parts) if parts.len() > 1 => of_parts(planner, &mut grouping, &parts, &expr.span)?,
        Some(_) => return None,
        None => of_join(planner, &mut grouping, &expr.span)?,
    };
    let (mut clauses, _) = merge.clauses(planner, rows);
    clauses.extend(grouping.after);
    Some(flwor(clauses, grouping.ret))
}

impl<'a> Grouping<'a> {
    /// Takes the aggregates out of what follows `group by`, and tells whether some is a sum.
    fn extract(&mut self, planner: &mut Planner, shares: Shares) -> Option<(Merge<'a>, bool)> {
        let mut finder = Finder { planner, others: self.others, shares, columns: Vec::new(), sums: false };
        let mut uses = self.after.iter_mut().flat_map(Clause::children_mut).chain([&mut self.ret]);
        uses.try_for_each(|part| finder.extract(part))?;
        Some((Merge { keys: self.keys, columns: finder.columns }, finder.sums))
    }

    /// One row for each group of these tuples. It ends in the first value of `first`, if that is given.
    fn rows(
        &self,
        planner: &mut Planner,
        mut tuples: Vec<Clause>,
        merge: &Merge,
        first: Option<VarId>,
    ) -> Expr {
        let (span, mut others) = (&self.ret.span, self.others.to_vec());
        let mut row = vec![merge.key_array(span)];
        row.extend(
            merge
                .columns
                .iter()
                .map(|column| fill(&mut planner.module, column.pieces.start, &[&column.argument])),
        );
        if let Some(from) = first {
            let (to, all) = variable(&mut planner.module, "places", span);
            others.push(Rebind { from, to });
            row.push(Expr::call("head", vec![all], span.clone()));
        }
        tuples.push(Clause::GroupBy { keys: self.keys.to_vec(), others });
        flwor(tuples, array(row, span))
    }
}

/// The rows of the groups of a shuffled join, in the order of their first tuples.
fn of_join<'a>(planner: &mut Planner, grouping: &mut Grouping<'a>, span: &Span) -> Option<(Merge<'a>, Expr)> {
    let tuples = flwor(grouping.tuples.to_vec(), Expr::empty(span.clone()));
    let shuffle = Shuffle::choose(planner, &tuples, Outcome::Reduced)?;
    let (merge, _) = grouping.extract(planner, Shares::Shuffled { apart: shuffle.apart() })?;
    planner.fire(&shuffle_join::RULE);
    let peers = shuffle.peers.clone();
    let (Numbering { clauses, place }, join) = shuffle.numbered(planner);
    let ExprKind::Flwor { clauses: joined, .. } = &join.kind else { unreachable!("a join keeps its form") };
    let rows = grouping.rows(planner, [&clauses[..], joined].concat(), &merge, Some(place));
    let shares = sequence(peers.iter().map(|peer| planner.send(peer, rows.clone(), true)).collect(), span);
    let rows = merge.by_place(planner, &shares);
    Some((merge, rows))
}

/// The rows of each part's groups, in the order of the parts.
fn of_parts<'a>(
    planner: &mut Planner,
    grouping: &mut Grouping<'a>,
    parts: &[Part],
    span: &Span,
) -> Option<(Merge<'a>, Expr)> {
    let stays = parts.iter().any(|part| part.site.is_none());
    let ordered_sums = planner.strategy.ordered_sums || stays;
    let tuples = grouping.tuples.to_vec();
    let apart = are_ordered(parts) && planner.purities.is_reusable(&flwor(tuples.clone(), Expr::empty(0..0)));
    let (merge, sums) = grouping.extract(planner, Shares::InOrder { apart, ordered_sums })?;
    let (sums, keys) = (sums && !ordered_sums, grouping.keys);
    let rows = grouping.rows(planner, tuples, &merge, None);
    let shares: Vec<_> = parts.iter().map(|part| (part.site.clone(), planner.over(&rows, part))).collect();
    let can_shuffle = !stays && shuffle::fits(planner, keys);
    planner.tentative = true;
    let rows = if can_shuffle && planner.strategy.shuffle {
        shuffle::apply(planner, shares, &merge, &grouping.after)
    } else {
        let limit = can_shuffle.then_some(planner.tuning.shuffle_groups);
        let shares = shares.into_iter().map(|(site, rows)| {
            let share = match &site {
                Some(site) if sums => planner.send(site, rows, true),
                site => planner.at_site(site, rows, true),
            };
            planner.senders(&share).for_each(|node| node.limit = limit);
            share
        });
        sequence(shares.collect(), span)
    };
    Some((merge, rows))
}

impl Merge<'_> {
    pub fn key_array(&self, span: &Span) -> Expr {
        array(self.keys.iter().map(|key| Expr::new(ExprKind::Var(key.to), span.clone())).collect(), span)
    }

    /// The position in a row of the place of its group's first tuple, where it has one.
    pub fn place(&self) -> usize {
        self.columns.len() + 2
    }

    /// Such rows, in the order of their places.
    pub fn by_place(&self, planner: &mut Planner, rows: &Expr) -> Expr {
        let position = integer(self.place() as u64, &rows.span);
        fill(&mut planner.module, "for $row in $_0 order by $row($_1) return $row", &[rows, &position])
    }

    /// Clauses that bind each key and merged piece, and an expression for the rows of a group.
    pub fn clauses(&self, planner: &mut Planner, rows: Expr) -> (Vec<Clause>, Expr) {
        let span = rows.span.clone();
        let (row_id, row) = variable(&mut planner.module, "row", &span);
        let (group_id, group) = variable(&mut planner.module, "row", &span);
        let mut clauses = vec![for_clause(row_id, rows)];
        let keys = self.keys.iter().zip(1..);
        clauses.extend(keys.map(|(key, position)| let_clause(key.from, member(&member(&row, 1), position))));
        clauses.push(Clause::GroupBy {
            keys: self.keys.to_vec(),
            others: vec![Rebind { from: row_id, to: group_id }],
        });
        for (column, position) in self.columns.iter().zip(2..) {
            let merged = fill(&mut planner.module, column.pieces.merge, &[&member(&group, position)]);
            clauses.push(let_clause(column.merged, merged));
        }
        (clauses, group)
    }
}

/// How the tuples of a group are divided among peers.
enum Shares {
    InOrder {
        /// Paths from a group's nodes give the same as paths from each part's, one after another.
        apart: bool,
        ordered_sums: bool,
    },
    /// The nodes of these variables, before grouping, are each at one peer only.
    Shuffled { apart: Vec<VarId> },
}

/// Replaces the aggregates over grouped variables by their merged values.
struct Finder<'a, 'b> {
    planner: &'a mut Planner<'b>,
    others: &'a [Rebind],
    shares: Shares,
    columns: Vec<Column>,
    sums: bool,
}

impl Finder<'_, '_> {
    /// Fails if a grouped variable is used in any other way.
    fn extract(&mut self, expr: &mut Expr) -> Option<()> {
        let values = Expr::call("data", vec![expr.clone()], expr.span.clone());
        let call = if yields(expr).is_atomic() && self.distributes(expr) { &values } else { &*expr };
        let found = match self.shares {
            Shares::InOrder { ordered_sums, .. } => partial(call, ordered_sums),
            Shares::Shuffled { .. } => in_any_order(call, self.planner.strategy.ordered_sums),
        };
        if let Some((pieces, argument)) = found.filter(|(_, argument)| self.distributes(argument)) {
            self.sums |= is_sum(call);
            let (merged, piece) = variable(&mut self.planner.module, "piece", &expr.span);
            self.columns.push(Column { pieces, argument: argument.clone(), merged });
            *expr = fill(&mut self.planner.module, pieces.finish, &[&piece]);
            return Some(());
        }
        if self.is_grouped(expr) {
            return None;
        }
        expr.children_mut().into_iter().try_for_each(|child| recurse(|| self.extract(child)))
    }

    fn is_grouped(&self, expr: &Expr) -> bool {
        matches!(expr.kind, ExprKind::Var(id) if self.others.iter().any(|other| other.to == id))
    }

    /// Whether no two peers find the same node by this path from a grouped variable.
    fn is_apart(&self, mut path: &Expr) -> bool {
        let variables = match &self.shares {
            Shares::InOrder { apart, .. } => return *apart,
            Shares::Shuffled { apart } => apart,
        };
        while let ExprKind::Path(base, step) = &path.kind
            && matches!(step.kind, ExprKind::Step { axis: Axis::Child | Axis::Attribute, .. })
        {
            path = base;
        }
        let is_it = |other: &Rebind| matches!(path.kind, ExprKind::Var(id) if id == other.to);
        self.others.iter().any(|other| is_it(other) && variables.contains(&other.from))
    }

    /// Whether `expr` over a whole group is `expr` over each peer's share of it, in order.
    fn distributes(&self, mut expr: &Expr) -> bool {
        let alone = |step: &Expr| step.free_vars().is_empty() && self.planner.reads(step).is_self_contained();
        loop {
            expr = match &expr.kind {
                ExprKind::Filter(base, test) if alone(test) && !is_positional(test) => base,
                ExprKind::Map(base, each) if alone(each) && !each.uses_position() => base,
                ExprKind::Path(base, step)
                    if alone(step)
                        && !step.uses_position()
                        && (self.is_apart(expr) || yields(step).is_atomic()) =>
                {
                    base
                }
                ExprKind::Flwor { clauses, .. } => match &clauses[..] {
                    [Clause::For { at: None, allowing_empty: false, source, .. }, rest @ ..]
                        if rest.iter().all(treats_each_alone)
                            && alone(&with_first(expr, Expr::empty(0..0))) =>
                    {
                        source
                    }
                    _ => return false,
                },
                _ => return self.is_grouped(expr),
            };
        }
    }
}
