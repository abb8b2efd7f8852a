//! Moves each `where` condition as early as it can go, and into a predicate of its `for` if it can.
//! Joins and index look-ups are then found in one place: among predicates.

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::Atomic;

use super::lets::substitute;
use super::paths::{self, conjuncts};
use crate::analysis::{keyed, standard_call, steps_of};

/// `some $x in S satisfies C` is `exists(for $x in S where C return $x)`, and `every` its dual.
pub fn search_for(expr: Expr) -> Expr {
    let span = expr.span.clone();
    let ExprKind::Quantified { every, var, source, test } = expr.kind else { return expr };
    let test = if every { Expr::call("not", vec![*test], span.clone()) } else { *test };
    let id = var.id;
    let clauses =
        vec![Clause::For { var, at: None, allowing_empty: false, source: *source }, Clause::Where(test)];
    let ret = Box::new(Expr::new(ExprKind::Var(id), span.clone()));
    let mut search = Expr::new(ExprKind::Flwor { clauses, ret }, span.clone());
    place_conditions(&mut search);
    Expr::call(if every { "empty" } else { "exists" }, vec![search], span)
}

pub fn place_conditions(expr: &mut Expr) {
    let ExprKind::Flwor { clauses, ret } = &mut expr.kind else { return };
    for clause in std::mem::take(clauses) {
        let Clause::Where(condition) = clause else {
            clauses.push(clause);
            continue;
        };
        for mut condition in conjuncts(condition) {
            see_through_lets(&mut condition, clauses);
            if let Some(implied) = implied_look_up(&condition) {
                place(implied, clauses);
            }
            place(condition, clauses);
        }
    }
    if let [Clause::For { var, at: None, allowing_empty: false, source }] = &mut clauses[..]
        && var.ty.is_none()
        && matches!(ret.kind, ExprKind::Var(id) if id == var.id)
    {
        *expr = source.take();
    }
}

/// In `let $k := $x/@id where $k = ...`, comparing the path itself lets the condition reach `$x`.
fn see_through_lets(condition: &mut Expr, clauses: &[Clause]) {
    let ExprKind::Binary(BinaryOp::General(_) | BinaryOp::Value(_), lhs, rhs) = &mut condition.kind else {
        return;
    };
    for operand in [lhs, rhs] {
        let ExprKind::Var(id) = operand.kind else { continue };
        let since_grouping =
            clauses.iter().rev().take_while(|clause| !matches!(clause, Clause::GroupBy { .. }));
        for clause in since_grouping {
            if let Clause::Let { var, value } = clause
                && var.id == id
                && var.ty.is_none()
                && is_short_path(value)
            {
                **operand = value.clone();
            }
        }
    }
}

/// Whether this is a variable and child or attribute steps, perhaps atomized: cheap to evaluate twice.
fn is_short_path(mut expr: &Expr) -> bool {
    use axml_syntax::Axis::{Attribute, Child};
    if let Some(("data" | "string" | "number", [path])) = standard_call(expr) {
        expr = path;
    }
    while let ExprKind::Path(lhs, rhs) = &expr.kind {
        if !matches!(&rhs.kind, ExprKind::Step { axis: Child | Attribute, predicates, .. } if predicates.is_empty())
        {
            return false;
        }
        expr = lhs;
    }
    matches!(expr.kind, ExprKind::Var(_))
}

/// A search whose first source is `$x/a[@k = "v"]` fails unless that exists, which an index can tell.
fn implied_look_up(condition: &Expr) -> Option<Expr> {
    let ("exists", [search]) = standard_call(condition)? else { return None };
    let source = match &search.kind {
        ExprKind::Flwor { clauses, .. } => match clauses.first()? {
            Clause::For { source, allowing_empty: false, .. } => source,
            Clause::Where(first) => match standard_call(first)? {
                ("exists", [path]) => path,
                _ => return None,
            },
            _ => return None,
        },
        ExprKind::Path(..) => search,
        _ => return None,
    };
    // The shortest prefix of the last step's predicates that ends in a comparison with a string.
    let mut source = source.clone();
    let ExprKind::Path(_, step) = &mut source.kind else { return None };
    let ExprKind::Step { predicates, .. } = &mut step.kind else { return None };
    let is_look_up = |predicate: &Expr| {
        keyed(predicate).is_some_and(|found| {
            matches!(found.probe.kind, ExprKind::Literal(Atomic::String(_))) && steps_of(&found.key).is_some()
        })
    };
    let needed = predicates.iter().position(is_look_up)? + 1;
    let is_weaker = needed < predicates.len() || !matches!(search.kind, ExprKind::Path(..));
    predicates.truncate(needed);
    let binds_nothing = source.walk().all(|part| part.binds().is_empty());
    (is_weaker && binds_nothing).then(|| Expr::call("exists", vec![source], condition.span.clone()))
}

fn place(condition: Expr, clauses: &mut Vec<Clause>) {
    let needed = condition.free_vars();
    let stops = |clause: &Clause| {
        matches!(clause, Clause::Count(_) | Clause::GroupBy { .. })
            || clause.binds().iter().any(|id| needed.contains(id))
    };
    let earliest = clauses.iter().rposition(stops).map_or(0, |at| at + 1);
    // Conditions keep their order, since one often guards the next.
    let earlier = clauses[earliest..].iter().take_while(|clause| matches!(clause, Clause::Where(_))).count();
    if let Some(Clause::For { var, at: None, allowing_empty: false, source }) = clauses[..earliest].last_mut()
        && earlier == 0
        && var.ty.is_none()
        && can_be_focus(&condition, var.id)
    {
        let mut predicate = condition;
        let item = Expr::new(ExprKind::ContextItem, predicate.span.clone());
        substitute(&mut predicate, var.id, &item);
        paths::add_condition(source, predicate);
    } else {
        clauses.insert(earliest + earlier, Clause::Where(condition));
    }
}

/// Whether `.` can stand for the variable throughout the condition.
fn can_be_focus(condition: &Expr, id: VarId) -> bool {
    let is_use = |expr: &&Expr| matches!(expr.kind, ExprKind::Var(found) if found == id);
    !condition.uses_focus()
        && condition.walk().filter(is_use).count() == condition.walk_same_focus().filter(is_use).count()
}
