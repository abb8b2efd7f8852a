//! Has each peer sort its own items and send only its best.
//!
//! ```text
//! (for $x in (A, B) order by K return R)[position() <= 3]
//!   =>   (for $t in (receive(c1), receive(c2)) order by $t?1 return $t?2)[position() <= 3]
//!        p1: subsequence(for $x in A where exists(R) order by K return [K, R], 1, 3) -> c1
//! ```
//!
//! Sound because the sort is stable and the parts arrive in order. Where the results must keep
//! their identity, they travel beside the keys in a channel of their own.

use axml_syntax::{Clause, Expr, ExprKind, OrderKey};

use super::Rule;
use super::early_stop::{first_items, last_position, limit};
use crate::planner::Planner;
use crate::template::{array, fill, flwor, for_clause, let_clause, member, sequence, variable, with_first};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "top-k" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let Some((sorted, most)) = limit(expr) else { return counted(planner, expr) };
    let usage = usage.of_children(expr)[0];
    let merged = planner.is_portable(&most).then(|| merge_sorted(planner, sorted, Some(&most), usage))??;
    Some(with_first(expr, merged))
}

/// Has each peer send its results with their sort keys, or only the first of them, and sorts those.
pub(super) fn merge_sorted(
    planner: &mut Planner,
    sorted: &Expr,
    most: Option<&Expr>,
    usage: Usage,
) -> Option<Expr> {
    let ExprKind::Flwor { clauses, ret } = &sorted.kind else { return None };
    let [tuples @ .., Clause::OrderBy(keys)] = &clauses[..] else { return None };
    let parts = planner.split_tuples(tuples).filter(|parts| parts.len() > 1)?;
    let copied = usage.takes_copy(ret);
    let is_item = |clause: &Clause| matches!((clause, &ret.kind), (Clause::For { var, allowing_empty: false, .. }, ExprKind::Var(id)) if var.id == *id);
    let mut rest = keys.iter().map(|key| &key.key).chain([&**ret]);
    if !(copied || tuples.iter().any(is_item))
        || !rest.all(|part| planner.reads(part).is_self_contained())
        || !planner.can_send(sorted, usage)
    {
        return None;
    }

    let span = &sorted.span;
    let mut clauses = tuples.to_vec();
    let mut bind = |planner: &mut Planner, name: &str, value: Expr| {
        let (id, read) = variable(&mut planner.module, name, span);
        clauses.push(let_clause(id, value));
        read
    };
    let atomised = |key: &OrderKey| Expr::call("data", vec![key.key.clone()], span.clone());
    let mut row: Vec<_> = keys.iter().map(|key| bind(planner, "key", atomised(key))).collect();
    let result = bind(planner, "result", (**ret).clone());
    let order_by = |values: &[Expr]| {
        Clause::OrderBy(
            keys.iter()
                .zip(values)
                .map(|(key, value)| OrderKey { key: value.clone(), ..key.clone() })
                .collect(),
        )
    };
    clauses.push(Clause::Where(Expr::call("exists", vec![result.clone()], span.clone())));
    clauses.extend(most.map(|_| order_by(&row)));
    row.extend(copied.then(|| result.clone()));

    let mut gather = |ret: Expr, copied: bool| {
        let whole = flwor(clauses.clone(), ret);
        let shares = parts.iter().map(|part| {
            let all = planner.over(&whole, part);
            let best = most.map(|most| first_items(planner, &all, most)).unwrap_or(all);
            planner.at_site(&part.site, best, copied)
        });
        sequence(shares.collect(), span)
    };
    let rows = gather(array(row, span), true);
    let items = (!copied).then(|| gather(result, false));

    let (row_id, row) = variable(&mut planner.module, "row", span);
    let values: Vec<_> = (1..=keys.len()).map(|position| member(&row, position)).collect();
    let mut each_row = for_clause(row_id, rows);
    let ret = match (items, &mut each_row) {
        (Some(items), Clause::For { at, .. }) => {
            let (position_id, position) = variable(&mut planner.module, "position", span);
            *at = Some(position_id);
            fill(&mut planner.module, "$_0[$_1]", &[&items, &position])
        }
        _ => member(&row, keys.len() + 1),
    };
    Some(flwor(vec![each_row, order_by(&values)], ret))
}

/// Rewrites `for $x in S order by K count $n where $n <= k` as a loop over the first k of the sorted `S`.
fn counted(planner: &mut Planner, expr: &Expr) -> Option<Expr> {
    let ExprKind::Flwor { clauses, ret } = &expr.kind else { return None };
    let at = clauses.iter().position(|clause| matches!(clause, Clause::OrderBy(_)))?;
    let ([Clause::For { var, .. }, between @ ..], [_, Clause::Count(count), Clause::Where(test), ..]) =
        clauses.split_at(at)
    else {
        return None;
    };
    let most = last_position(test, |side| matches!(side.kind, ExprKind::Var(id) if id == *count))?;
    let loops = between.iter().any(|clause| matches!(clause, Clause::For { .. }));
    planner.split_tuples(&clauses[..at]).filter(|parts| parts.len() > 1 && !loops)?;
    let item = Expr::new(ExprKind::Var(var.id), expr.span.clone());
    let sorted = flwor(clauses[..=at].to_vec(), item);
    let most = Some(most).filter(|most| matches!(most.kind, ExprKind::Literal(_)))?;
    let best = fill(&mut planner.module, "$_0[position() <= $_1]", &[&sorted, &most]);
    let best = apply(planner, &best, Usage { once: false, copied: false })?;
    let lets = between.iter().filter(|clause| matches!(clause, Clause::Let { .. }));
    let rest = lets.chain(&clauses[at + 1..]).cloned();
    Some(flwor([for_clause(var.id, best)].into_iter().chain(rest).collect(), (**ret).clone()))
}
