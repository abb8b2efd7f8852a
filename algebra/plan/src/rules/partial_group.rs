//! Groups at each peer, and ships one row a group.
//!
//! ```text
//! for $x in (A, B) group by $k := K return <g>{count($x)}</g>
//!   =>   for $row in (receive(c1), receive(c2)) group by $k := $row?1?1 return <g>{sum($row?2?1)}</g>
//!        p1: for $x in A group by $k := K return [[$k], [count($x)]] -> c1
//! ```
//!
//! Sound if grouped variables are only aggregated. Groups keep the order of first occurrence,
//! since the parts arrive in order.

use axml_syntax::{Clause, Expr, ExprKind, GroupKey, Rebind, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::{is_positional, yields};

use super::partial::{Partial, is_sum, partial};
use super::{Rule, shuffle};
use crate::planner::Planner;
use crate::split::{are_ordered, treats_each_alone};
use crate::template::{array, fill, flwor, for_clause, let_clause, member, sequence, variable, with_first};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "partial-group", summary: "group and aggregate at each peer" };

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

pub fn apply(planner: &mut Planner, expr: &Expr, _: Usage) -> Option<Expr> {
    let ExprKind::Flwor { clauses, ret } = &expr.kind else { return None };
    let at = clauses.iter().position(|clause| matches!(clause, Clause::GroupBy { .. }))?;
    let Clause::GroupBy { keys, others } = &clauses[at] else { return None };
    let parts = planner.split_tuples(&clauses[..at]).filter(|parts| parts.len() > 1)?;
    let (mut after, mut ret) = (clauses[at + 1..].to_vec(), (**ret).clone());
    if planner.strategy.careful || after.iter().any(|clause| matches!(clause, Clause::GroupBy { .. })) {
        return None;
    }
    let stays = parts.iter().any(|part| part.site.is_none());
    let ordered_sums = planner.strategy.ordered_sums || stays;
    let ordered = are_ordered(&parts)
        && planner.purities.is_reusable(&flwor(clauses[..at].to_vec(), Expr::empty(0..0)));
    let mut finder = Finder { planner, others, ordered, ordered_sums, columns: Vec::new(), sums: false };
    let mut uses: Vec<_> = after.iter_mut().flat_map(Clause::children_mut).chain([&mut ret]).collect();
    uses.iter_mut().try_for_each(|part| finder.extract(part))?;
    let (merge, sums) = (Merge { keys, columns: finder.columns }, finder.sums && !ordered_sums);

    let span = &expr.span;
    let mut row = vec![merge.key_array(span)];
    row.extend(
        merge
            .columns
            .iter()
            .map(|column| fill(&mut planner.module, column.pieces.start, &[&column.argument])),
    );
    let rows = flwor(clauses[..=at].to_vec(), array(row, span));
    let shares = parts.iter().map(|part| (part.site.clone(), with_first(&rows, part.expr.clone())));
    let can_shuffle = !stays && shuffle::fits(planner, keys);
    planner.tentative = true;
    let rows = if can_shuffle && planner.strategy.shuffle {
        shuffle::apply(planner, shares.collect(), &merge, &after)
    } else {
        let limit = can_shuffle.then_some(planner.tuning.shuffle_groups);
        let shares = shares.map(|(site, rows)| {
            let share = match &site {
                Some(site) if sums => planner.send(site, rows, true),
                site => planner.at_site(site, rows, true),
            };
            planner.senders(&share).for_each(|node| node.limit = limit);
            share
        });
        sequence(shares.collect(), span)
    };
    let (mut clauses, _) = merge.clauses(planner, rows);
    clauses.extend(after);
    Some(flwor(clauses, ret))
}

impl Merge<'_> {
    pub fn key_array(&self, span: &axml_syntax::Span) -> Expr {
        array(self.keys.iter().map(|key| Expr::new(ExprKind::Var(key.to), span.clone())).collect(), span)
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

/// Replaces the aggregates over grouped variables by their merged values.
struct Finder<'a, 'b> {
    planner: &'a mut Planner<'b>,
    others: &'a [Rebind],
    /// Paths from a group's nodes give the same as paths from each part's, one after another.
    ordered: bool,
    ordered_sums: bool,
    columns: Vec<Column>,
    sums: bool,
}

impl Finder<'_, '_> {
    /// Fails if a grouped variable is used in any other way.
    fn extract(&mut self, expr: &mut Expr) -> Option<()> {
        let values = Expr::call("data", vec![expr.clone()], expr.span.clone());
        let call = if yields(expr).is_atomic() && self.distributes(expr) { &values } else { &*expr };
        if let Some((pieces, argument)) =
            partial(call, self.ordered_sums).filter(|(_, argument)| self.distributes(argument))
        {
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

    /// Whether `expr` over a whole group is `expr` over each peer's share of it, in order.
    fn distributes(&self, mut expr: &Expr) -> bool {
        let alone = |step: &Expr| step.free_vars().is_empty() && self.planner.reads(step).is_self_contained();
        loop {
            expr = match &expr.kind {
                ExprKind::Filter(base, test) if alone(test) && !is_positional(test) => base,
                ExprKind::Map(base, each) if alone(each) && !each.uses_position() => base,
                ExprKind::Path(base, step)
                    if alone(step) && !step.uses_position() && (self.ordered || yields(step).is_atomic()) =>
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
