//! Joins three or more sides along their equalities, when the order written would pair all with all.
//!
//! ```text
//! for $a in A, $b in B, $c in C where $a/i = $c/i and $b/j = $c/j return R
//!   =>   for $a in A, $b in B where $b/j = (for $c in C where $c/i = $a/i return $c/j) for $c in C where ...
//! ```
//!
//! The new condition follows from the others, and lets `$b` be looked up from `$a` by way of `C`.
//! The clauses keep their order, and so does the answer.

use std::collections::{BTreeMap, HashMap, VecDeque};

use axml_syntax::{Clause, Expr, ExprKind, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::{Yields, is_positional, yields};

use super::Rule;
use crate::clauses::{equalities, treats_each_alone};
use crate::joins::{range_of, with_focus};
use crate::planner::Planner;
use crate::template::{fill, flwor, for_clause, rename_bindings};

pub const RULE: Rule = Rule { name: "join-order" };

/// An equality between a key of one variable and a key of another.
struct Link {
    own: (VarId, Expr),
    other: (VarId, Expr),
}

/// Tells whether it added a condition to some loop of `expr`, in which ranges are placeholders.
pub fn apply(planner: &mut Planner, expr: &mut Expr) -> bool {
    let mut fired = false;
    expr.each_child_mut(&mut |child, _| fired |= recurse(|| apply(planner, child)));
    let ExprKind::Flwor { clauses, .. } = &mut expr.kind else { return fired };
    let plain = clauses.iter().take_while(|clause| treats_each_alone(clause)).count();
    let (links, ranges) = links(planner, &clauses[..plain]);
    for at in (1..plain).rev() {
        let Clause::For { var, at: None, allowing_empty: false, source } = &clauses[at] else { continue };
        let earlier: Vec<_> = clauses[..at].iter().flat_map(Clause::binds).collect();
        let is_linked = links.iter().any(|link| link.own.0 == var.id && earlier.contains(&link.other.0));
        if is_linked || range_of(source).is_none() {
            continue;
        }
        // The shortest way from an earlier variable, with the values that each step allows of the next key.
        let start =
            links.iter().filter(|link| earlier.contains(&link.own.0) && !earlier.contains(&link.other.0));
        let mut pending: VecDeque<_> = start.map(|link| (link, link.own.1.clone())).collect();
        let (mut seen, id) = (earlier.clone(), var.id);
        while let Some((link, values)) = pending.pop_front() {
            let (next, key) = &link.other;
            let mut test = fill(&mut planner.module, "$_0 = $_1", &[key, &values]);
            if *next == id {
                rename_bindings(&mut test, &mut planner.module, &mut HashMap::new());
                clauses.insert(at + 1, Clause::Where(test));
                planner.fire(&RULE);
                fired = true;
                break;
            }
            let Some(range) = ranges.get(next).filter(|_| !seen.contains(next)) else { continue };
            seen.push(*next);
            let matches = vec![for_clause(*next, range.clone()), Clause::Where(test)];
            let onward = links.iter().filter(|link| link.own.0 == *next && !seen.contains(&link.other.0));
            pending.extend(onward.map(|link| (link, flwor(matches.clone(), link.own.1.clone()))));
        }
    }
    fired
}

/// The equalities between nodes that every tuple meets, both ways round, and the range of each variable.
fn links(planner: &Planner, clauses: &[Clause]) -> (Vec<Link>, BTreeMap<VarId, Expr>) {
    let (mut tests, mut ranges) = (Vec::new(), BTreeMap::new());
    for clause in clauses {
        match clause {
            Clause::Where(test) => tests.push(test.clone()),
            Clause::For { var, allowing_empty: false, source, .. } => {
                let mut base = source;
                while let ExprKind::Filter(inner, test) = &base.kind {
                    let item = Expr::new(ExprKind::Var(var.id), test.span.clone());
                    tests.extend((!is_positional(test)).then(|| with_focus(item, (**test).clone())));
                    base = inner;
                }
                ranges.extend(range_of(base).map(|_| (var.id, base.clone())));
            }
            _ => {}
        }
    }
    let side = |key: &Expr| match Vec::from_iter(key.free_vars())[..] {
        [id] if yields(key) == Yields::Nodes && !key.uses_focus() && planner.is_portable(key) => {
            Some((id, key.clone()))
        }
        _ => None,
    };
    let link = |(own, other)| Some(Link { own: side(own)?, other: side(other)? });
    (tests.iter().flat_map(equalities).filter_map(link).collect(), ranges)
}
