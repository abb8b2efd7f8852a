//! Groups or numbers a loop's items at their peer, although later clauses read other peers.
//!
//! ```text
//! for $a in A group by $k := K where count($a) > 4 return B[@k = $k]
//!   =>   for $row in receive(c1) return B[@k = $row?1]
//!        p1: for $a in A group by $k := K where count($a) > 4 return [$k] -> c1
//! ```
//!
//! Sound if the later clauses take only values and copies from the earlier ones.

use axml_syntax::{Clause, Expr, ExprKind};

use super::{Rule, local_join};
use crate::columns::{Columns, Need};
use crate::normalise::drop_unused_lets;
use crate::planner::Planner;
use crate::template::{flwor, for_clause, variable};
use crate::usage::{Usage, received};

pub const RULE: Rule = Rule { name: "push-clauses" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    if planner.strategy.careful
        || !matches!(expr.kind, ExprKind::Flwor { .. })
        || local_join::has_marker(expr)
    {
        return None;
    }
    let mut whole = expr.clone();
    drop_unused_lets(&mut whole, &planner.purities);
    let ExprKind::Flwor { clauses, ret } = &mut whole.kind else { return None };
    let length =
        planner.leading_clauses(clauses, |parts| matches!(parts, [only] if planner.is_elsewhere(&only.site)));
    let head: Vec<_> = clauses.drain(..length).collect();
    let is_where = |clause: &Clause| matches!(clause, Clause::Where(_));
    let narrows = head.iter().any(|clause| matches!(clause, Clause::GroupBy { .. }))
        || head.iter().skip_while(|clause| !matches!(clause, Clause::Count(_))).any(is_where);
    if !narrows {
        return None;
    }
    let (row_id, row) = variable(&mut planner.module, "row", &expr.span);
    let (mut columns, variables) = (Columns::default(), head.iter().flat_map(Clause::binds).collect());
    columns.extract_tail(planner, (clauses, ret, Need::of(usage)), variables, &row)?;
    let rows = flwor(head, columns.row(&expr.span));
    let site = planner.split(&rows)?.pop()?.site?;
    let rows = planner.send(&site, rows, true);
    planner.portable.extend(received(&rows).cloned());
    planner.tentative = true;
    clauses.insert(0, for_clause(row_id, rows));
    planner.place(&mut whole, usage);
    Some(whole)
}
