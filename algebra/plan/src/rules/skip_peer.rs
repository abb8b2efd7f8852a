//! Leaves out a peer's share of a collection, if that is empty or has nothing that passes a test.
//!
//! ```text
//! collection("*@*")//x[@k = "b"]   =>   collection("*@p2")//x[@k = "b"]      if no x/@k of p1 is "b"
//! ```
//!
//! The test compares a path with a constant, and is ruled out by the range, the buckets or the sketch
//! of that path. Sound while the share has the versions that were measured, which the plan assumes.

use axml_syntax::{BinaryOp, Expr, ExprKind, VarId};
use axml_xdm::{Atomic, AtomicType, Comparison, ItemType, recurse};

use super::Rule;
use crate::clauses::{conjuncts, each_loop};
use crate::planner::Planner;
use crate::reads::source_call;
use crate::skeleton::{Skeleton, leads_on};
use crate::template::{fill, sequence};
use crate::{Assumption, Urgency};

pub const RULE: Rule = Rule { name: "skip-peer" };

/// Drops the shares that are empty.
pub fn drop_vacant(planner: &mut Planner, expr: &mut Expr) {
    expr.each_child_mut(&mut |child, _| recurse(|| drop_vacant(planner, child)));
    let ExprKind::Sequence(members) = &expr.kind else { return };
    let vacancy = |member: &Expr| {
        let (source, peer) =
            planner.place_of(member).filter(|(source, peer)| source.glob && source.owner == *peer)?;
        planner.catalog.vacant(&source).map(|versions| Assumption { peer, source, versions })
    };
    let reasons = members.iter().map(vacancy).collect();
    leave_out(planner, expr, reasons);
}

/// Drops the shares that a test rules out, and adds what the query must check of its variables.
pub fn drop_ruled_out(planner: &mut Planner, expr: &mut Expr, checks: &mut Vec<Expr>) {
    expr.each_child_mut(&mut |child, _| recurse(|| drop_ruled_out(planner, child, checks)));
    let tests: Vec<_> = match &mut expr.kind {
        ExprKind::Path(_, step) if matches!(step.kind, ExprKind::Step { .. }) => step.children(),
        ExprKind::Filter(_, test) => vec![test],
        ExprKind::Flwor { clauses, .. } => {
            return each_loop(clauses, |id, source, tests| {
                for test in tests.into_iter().flat_map(conjuncts) {
                    narrow(planner, source, test, Some(id), checks);
                }
            });
        }
        _ => return,
    };
    let tests: Vec<_> = tests.into_iter().flat_map(conjuncts).cloned().collect();
    tests.iter().for_each(|test| _ = narrow(planner, expr, test, None, checks));
}

/// Drops the sources of a path from which no item passes the test.
fn narrow(
    planner: &mut Planner,
    items: &mut Expr,
    test: &Expr,
    subject: Option<VarId>,
    checks: &mut Vec<Expr>,
) -> Option<()> {
    let ExprKind::Binary(BinaryOp::General(comparison) | BinaryOp::Value(comparison), left, right) =
        &test.kind
    else {
        return None;
    };
    let path = Skeleton::of(items);
    let ExprKind::Sequence(members) = &path.start.kind else { return None };
    let read = |(key, comparison, other): (&Expr, Comparison, &Expr)| {
        Some((path.then(key, subject)?, comparison, constants(planner, other)?, other.clone()))
    };
    let (keys, comparison, values, other) =
        [(&**left, *comparison, &**right), (right, comparison.flip(), left)].into_iter().find_map(read)?;
    if !planner.compares_by_code_point() || !members.iter().all(|member| source_call(member).is_some()) {
        return None;
    }
    let facts = planner.facts(&Vec::from_iter(members.iter().map(|member| keys.at(member))), Urgency::Later);
    let reasons: Vec<_> = (facts.into_iter())
        .map(|fact| {
            fact.filter(|fact| !values.iter().any(|value| fact.values.may_compare(comparison, value)))
        })
        .map(|fact| Some(fact?.assumption))
        .collect();
    if reasons.iter().any(Option::is_some) && matches!(other.kind, ExprKind::Global(_)) {
        // An exported plan may be run with other values.
        const CHECK: &str = "if (deep-equal($_0, $_1)) then () else
            error(QName('urn:axml:1', 'axml:invalid-plan'), 'the plan was made for another value of this variable')";
        let literal = |value| Expr::new(ExprKind::Literal(value), other.span.clone());
        let values = sequence(values.into_iter().map(literal).collect(), &other.span);
        checks.push(fill(&mut planner.module, CHECK, &[&other, &values]));
    }
    let mut start = items;
    while leads_on(start).is_some() {
        start = start.children_mut().swap_remove(0);
    }
    leave_out(planner, start, reasons);
    Some(())
}

/// The values of literals, or of a variable that the query was given.
fn constants(planner: &Planner, expr: &Expr) -> Option<Vec<Atomic>> {
    let literal =
        |expr: &Expr| if let ExprKind::Literal(value) = &expr.kind { Some(value.clone()) } else { None };
    match &expr.kind {
        ExprKind::Sequence(members) => members.iter().map(literal).collect(),
        ExprKind::Global(id) => {
            let global = Some(planner.module.global(*id)).filter(|global| global.external)?;
            let value = planner.catalog.variable(&global.name)?;
            match global.ty.as_ref().map(|ty| &ty.item) {
                None => Some(vec![value]),
                Some(ItemType::Atomic(kind @ (AtomicType::String | AtomicType::Integer))) => {
                    Some(vec![axml_xdm::cast(&value, *kind, &global.settings.statics).ok()?])
                }
                Some(_) => None,
            }
        }
        _ => Some(vec![literal(expr)?]),
    }
}

/// Drops each member of a sequence for which there is a reason.
fn leave_out(planner: &mut Planner, members: &mut Expr, reasons: Vec<Option<Assumption>>) {
    if reasons.iter().all(Option::is_none) {
        return;
    }
    let kept = members.children_mut().into_iter().zip(&reasons).filter(|(_, reason)| reason.is_none());
    let kept = kept.map(|(member, _)| member.take()).collect();
    *members = sequence(kept, &members.span);
    planner.assumptions.extend(reasons.into_iter().flatten());
    planner.fire(&RULE);
}
