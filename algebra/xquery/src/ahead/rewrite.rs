//! The form of a query that a scout runs. Only `let` and loops step over an unanswered call, so
//! operands that hold calls and are all needed become `let`s.

use axml_syntax::{BinaryOp, Binding, Callee, Clause, Expr, ExprKind, Focus, Module, VarId};
use axml_tree::Name;
use axml_xdm::{ns, recurse};

use crate::analysis::standard_call;

pub fn prepare(module: &Module) -> Module {
    let mut module = module.clone();
    let mut names = std::mem::take(&mut module.var_names);
    let functions = module.functions.iter_mut().map(|function| &mut function.lambda.body);
    let globals = module.globals.iter_mut().filter_map(|global| global.value.as_mut());
    for expr in functions.chain(globals).chain([&mut module.body]) {
        visit(expr, &mut names);
    }
    module.var_names = names;
    module
}

fn new_var(names: &mut Vec<Name>) -> VarId {
    names.push(Name::local_only("ahead"));
    VarId(names.len() as u32 - 1)
}

/// Replaces an expression by a new variable, and gives the clause that binds it.
fn hoist(expr: &mut Expr, names: &mut Vec<Name>) -> Clause {
    let (id, value) = (new_var(names), expr.take());
    expr.kind = ExprKind::Var(id);
    Clause::Let { var: Binding { id, ty: None }, value }
}

fn may_call(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Call(Callee::Builtin(name), _) => name.uri() == ns::AXML || name.local() == "for-each",
        kind => matches!(kind, ExprKind::Call(..) | ExprKind::Apply(..) | ExprKind::Global(_)),
    }
}

/// Whether every operand with the same focus is evaluated, whatever the others give.
fn needs_all_operands(expr: &Expr) -> bool {
    use ExprKind::*;
    match &expr.kind {
        Binary(op, ..) => !matches!(op, BinaryOp::And | BinaryOp::Or),
        Element(element) => element.namespaces.is_empty(),
        kind => {
            matches!(kind, Sequence(_) | Call(..) | Apply(..) | NewMap(_) | SquareArray(_) | Attribute(..))
        }
    }
}

/// Tells whether the expression may make a call.
fn visit(expr: &mut Expr, names: &mut Vec<Name>) -> bool {
    if matches!(standard_call(expr), Some(("for-each", [_, _]))) {
        for_each_as_loop(expr, names);
    }
    let mut calling = Vec::new();
    recurse(|| expr.each_child_mut(&mut |child, focus| calling.push((visit(child, names), focus))));
    let (span, calls) = (expr.span.clone(), may_call(expr) || calling.iter().any(|(calls, _)| *calls));
    let operands = calling.iter().filter(|&&child| child == (true, Focus::Same)).count();
    if let ExprKind::Flwor { clauses, .. } = &mut expr.kind {
        hoist_sources(clauses, names);
    } else if operands > 1 && needs_all_operands(expr) {
        let children =
            expr.children_mut().into_iter().zip(calling).filter(|(_, child)| *child == (true, Focus::Same));
        let clauses = children.map(|(child, _)| hoist(child, names)).collect();
        *expr = Expr::new(ExprKind::Flwor { clauses, ret: Box::new(expr.take()) }, span);
    }
    calls
}

/// The two sides of a join are fetched together.
fn hoist_sources(clauses: &mut Vec<Clause>, names: &mut Vec<Name>) {
    let (mut bound, mut hoisted) = (Vec::new(), Vec::new());
    for clause in clauses.iter_mut().take_while(|clause| !matches!(clause, Clause::Where(_))) {
        if let Clause::For { source, .. } = clause
            && !bound.is_empty()
            && let Some(part) = independent_start(source, &bound)
        {
            hoisted.push(hoist(part, names));
        }
        bound.extend(clause.binds());
    }
    clauses.splice(..0, hoisted);
}

/// The call that a path or a filter starts from, if it reads none of these variables.
fn independent_start<'a>(mut source: &'a mut Expr, bound: &[VarId]) -> Option<&'a mut Expr> {
    while !may_call(source) {
        match &mut source.kind {
            ExprKind::Path(start, _)
            | ExprKind::Filter(start, _)
            | ExprKind::Map(start, _)
            | ExprKind::Lookup(start, _) => source = start,
            _ => return None,
        }
    }
    source.free_vars().iter().all(|id| !bound.contains(id)).then_some(source)
}

fn for_each_as_loop(expr: &mut Expr, names: &mut Vec<Name>) {
    let span = expr.span.clone();
    let ExprKind::Call(_, args) = &mut expr.kind else { return };
    let [items, function] = &mut args[..] else { return };
    let id = new_var(names);
    let each =
        Clause::For { var: Binding { id, ty: None }, at: None, allowing_empty: false, source: items.take() };
    let clauses = vec![hoist(function, names), each];
    let apply = ExprKind::Apply(Box::new(function.take()), vec![Expr::new(ExprKind::Var(id), span.clone())]);
    expr.kind = ExprKind::Flwor { clauses, ret: Box::new(Expr::new(apply, span)) };
}
