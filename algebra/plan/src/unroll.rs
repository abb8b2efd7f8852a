//! Works out the names of documents that a query computes from constants, so that they can be placed.

use std::collections::HashMap;

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, Module};
use axml_xdm::{Atomic, recurse};
use axml_xquery::analysis::standard_call;
use axml_xquery::substitute;

use crate::clauses::treats_each_alone;
use crate::template::{flwor, rename_bindings, sequence};

/// Loops are written out until that has added this many expression nodes.
const BUDGET: usize = 4000;
/// Longer texts are left to the evaluator, since each `let` may double one.
const MAX_NAME: usize = 4096;

/// Writes out each loop over constants whose variable goes into a name, and joins the pieces of names.
pub(crate) fn name_documents(body: &mut Expr, module: &mut Module) {
    let mut budget = BUDGET;
    if computes_names(body) {
        visit(body, module, &mut budget);
    }
}

/// The body as the optimiser will see its names, if it computes any.
pub fn with_names_spelt(module: &Module) -> Option<Expr> {
    let mut body = computes_names(&module.body).then(|| module.body.clone())?;
    name_documents(&mut body, &mut module.clone());
    Some(body)
}

fn computes_names(body: &Expr) -> bool {
    body.walk().filter_map(name_in).any(|name| name.as_string().is_none())
}

fn name_in(expr: &Expr) -> Option<&Expr> {
    let ("doc" | "collection", [name]) = standard_call(expr)? else { return None };
    Some(name)
}

fn visit(expr: &mut Expr, module: &mut Module, budget: &mut usize) {
    while let Some(turns) = unrolled(expr, module, budget) {
        *expr = turns;
    }
    if let Some(name) = name_in(expr).and_then(text) {
        expr.children_mut()[0].kind = ExprKind::Literal(Atomic::string(name.as_str()));
    }
    expr.each_child_mut(&mut |child, _| recurse(|| visit(child, module, budget)));
}

/// The value of a string, or of strings and integers that are concatenated, if it is short enough for a name.
fn text(expr: &Expr) -> Option<String> {
    fn append(name: &mut String, piece: &Expr) -> Option<()> {
        match (&piece.kind, standard_call(piece)) {
            (_, Some(("concat", pieces))) => {
                pieces.iter().try_for_each(|piece| recurse(|| append(name, piece)))?
            }
            (ExprKind::Literal(Atomic::Integer(number)), _) => name.push_str(&number.to_string()),
            _ => name.push_str(piece.as_string()?),
        }
        (name.len() <= MAX_NAME).then_some(())
    }
    let (mut name, is_number) = (String::new(), matches!(expr.kind, ExprKind::Literal(Atomic::Integer(_))));
    append(&mut name, expr).filter(|()| !is_number).map(|()| name)
}

fn constants(expr: &Expr, most: usize) -> Option<Vec<Atomic>> {
    let one = |expr: &Expr| match &expr.kind {
        ExprKind::Literal(value) => Some(value.clone()),
        _ => text(expr).map(|text| Atomic::string(text.as_str())),
    };
    match &expr.kind {
        ExprKind::Sequence(members) => members.iter().map(one).collect(),
        ExprKind::Binary(BinaryOp::Range, from, to) => match (one(from)?, one(to)?) {
            (Atomic::Integer(from), Atomic::Integer(to)) => {
                Some((from..=to).take(most).map(Atomic::Integer).collect())
            }
            _ => None,
        },
        _ => Some(vec![one(expr)?]),
    }
}

/// The loop without its first clause, once for each value that this gives its variable.
fn unrolled(expr: &Expr, module: &mut Module, budget: &mut usize) -> Option<Expr> {
    let ExprKind::Flwor { clauses, ret } = &expr.kind else { return None };
    let (first, later) = clauses.split_first()?;
    let (var, values) = match first {
        Clause::For { var, at: None, allowing_empty: false, source } => {
            (var, constants(source, *budget + 1)?)
        }
        Clause::Let { var, value } => (var, constants(value, 2).filter(|values| values.len() == 1)?),
        _ => return None,
    };
    let is_named = expr.walk().filter_map(name_in).any(|name| !name.free_vars().is_empty());
    if var.ty.is_some() || !is_named || !later.iter().all(treats_each_alone) {
        return None;
    }
    *budget = budget.checked_sub(values.len() * expr.walk().count())?;
    let conditions = later.iter().take_while(|clause| matches!(clause, Clause::Where(_)));
    let mut turn = match &later[conditions.clone().count()..] {
        [] => (**ret).clone(),
        rest => flwor(rest.to_vec(), (**ret).clone()),
    };
    for test in conditions.flat_map(Clause::children).collect::<Vec<_>>().into_iter().rev() {
        let nothing = Expr::empty(test.span.clone());
        turn = Expr::new(ExprKind::If(test.clone().into(), turn.into(), nothing.into()), expr.span.clone());
    }
    let with = |value| {
        let mut turn = turn.clone();
        substitute(&mut turn, var.id, &Expr::new(ExprKind::Literal(value), expr.span.clone()));
        rename_bindings(&mut turn, module, &mut HashMap::new());
        turn
    };
    Some(sequence(values.into_iter().map(with).collect(), &expr.span))
}
