//! Builds expressions from XQuery text with holes, so that a rule reads like the plan it makes.

use std::collections::HashMap;

use axml_syntax::{Binding, Clause, Expr, ExprKind, Module, Options, Span, VarId, Window};
use axml_tree::Name;
use axml_xdm::{Atomic, recurse};

/// The expression `text`, with `args` in place of `$_0`, `$_1`, ...
/// Every part that it adds has the span of the first argument.
pub(crate) fn fill(module: &mut Module, text: &str, args: &[&Expr]) -> Expr {
    let variables: Vec<_> = (0..args.len()).map(|index| Name::local_only(&format!("_{index}"))).collect();
    let options = Options { variables: variables.clone(), ..Options::default() };
    let template = axml_xquery::check(text, &options).expect("a rule's template is valid XQuery");
    let shift = module.var_names.len() as u32;
    module.var_names.extend(template.var_names.iter().cloned());
    let holes =
        template.globals.iter().filter_map(|global| variables.iter().position(|name| *name == global.name));
    let filler =
        Filler { shift, holes: holes.map(|index| args[index]).collect(), span: args[0].span.clone() };
    let mut body = template.body;
    filler.visit(&mut body);
    body
}

struct Filler<'a> {
    shift: u32,
    holes: Vec<&'a Expr>,
    span: Span,
}

impl Filler<'_> {
    fn visit(&self, expr: &mut Expr) {
        expr.span = self.span.clone();
        if let ExprKind::Global(id) = expr.kind {
            return *expr = self.holes[id.0 as usize].clone();
        }
        variables(expr).into_iter().for_each(|id| id.0 += self.shift);
        expr.each_child_mut(&mut |child, _| self.visit(child));
    }
}

/// A new variable, and an expression that reads it.
pub(crate) fn variable(module: &mut Module, name: &str, span: &Span) -> (VarId, Expr) {
    let id = module.new_var(Name::local_only(name));
    (id, Expr::new(ExprKind::Var(id), span.clone()))
}

pub(crate) fn integer(value: u64, span: &Span) -> Expr {
    Expr::new(ExprKind::Literal(Atomic::Integer(value as i64)), span.clone())
}

/// `(a, b, ...)`
pub(crate) fn sequence(mut members: Vec<Expr>, span: &Span) -> Expr {
    if members.len() == 1 { members.remove(0) } else { Expr::new(ExprKind::Sequence(members), span.clone()) }
}

/// `[a, b, ...]`
pub(crate) fn array(members: Vec<Expr>, span: &Span) -> Expr {
    Expr::new(ExprKind::SquareArray(members), span.clone())
}

/// `base?position`
pub(crate) fn member(base: &Expr, position: usize) -> Expr {
    let key = integer(position as u64, &base.span);
    Expr::new(ExprKind::Lookup(Box::new(base.clone()), Some(Box::new(key))), base.span.clone())
}

pub(crate) fn for_clause(id: VarId, source: Expr) -> Clause {
    Clause::For { var: Binding { id, ty: None }, at: None, allowing_empty: false, source }
}

pub(crate) fn let_clause(id: VarId, value: Expr) -> Clause {
    Clause::Let { var: Binding { id, ty: None }, value }
}

pub(crate) fn flwor(clauses: Vec<Clause>, ret: Expr) -> Expr {
    let span = ret.span.clone();
    Expr::new(ExprKind::Flwor { clauses, ret: Box::new(ret) }, span)
}

/// `expr` with another first child.
pub(crate) fn with_first(expr: &Expr, first: Expr) -> Expr {
    let mut copy = expr.clone();
    *copy.children_mut()[0] = first;
    copy
}

/// Puts `value` where the variable `id` is used, and removes clause `at` of the FLWOR, which bound it.
pub(crate) fn write_out(whole: &mut Expr, at: usize, id: VarId, value: &Expr) {
    axml_xquery::substitute(whole, id, value);
    if let ExprKind::Flwor { clauses, ret } = &mut whole.kind {
        clauses.remove(at);
        if clauses.is_empty() {
            *whole = ret.take();
        }
    }
}

/// Gives each binding a variable of its own again, after rules have copied expressions.
pub(crate) fn rename_bindings(expr: &mut Expr, module: &mut Module, names: &mut HashMap<VarId, VarId>) {
    let fresh = |id| (id, names.insert(id, module.new_var(module.var_name(id).clone())));
    let hidden: Vec<_> = expr.binds().into_iter().map(fresh).collect();
    variables(expr).into_iter().for_each(|id| *id = names.get(id).copied().unwrap_or(*id));
    expr.each_child_mut(&mut |child, _| recurse(|| rename_bindings(child, module, names)));
    for (id, outer) in hidden {
        names.insert(id, outer.unwrap_or(id));
    }
}

/// The variables that this node itself binds or reads.
pub(crate) fn variables(expr: &mut Expr) -> Vec<&mut VarId> {
    match &mut expr.kind {
        ExprKind::Var(id) => vec![id],
        ExprKind::Quantified { var, .. } => vec![&mut var.id],
        ExprKind::Typeswitch { cases, .. } => cases.iter_mut().filter_map(|case| case.var.as_mut()).collect(),
        ExprKind::Try { catches, .. } => catches.iter_mut().flat_map(|catch| &mut catch.vars).collect(),
        ExprKind::Lambda(lambda) => lambda.params.iter_mut().map(|param| &mut param.id).collect(),
        ExprKind::Copy { copies, .. } => copies.iter_mut().map(|(id, _)| id).collect(),
        ExprKind::Flwor { clauses, .. } => clauses.iter_mut().flat_map(clause_variables).collect(),
        _ => Vec::new(),
    }
}

fn clause_variables(clause: &mut Clause) -> Vec<&mut VarId> {
    match clause {
        Clause::For { var, at, .. } => [&mut var.id].into_iter().chain(at).collect(),
        Clause::Let { var, .. } => vec![&mut var.id],
        Clause::Count(id) => vec![id],
        Clause::Where(_) | Clause::OrderBy(_) => Vec::new(),
        Clause::GroupBy { keys, others } => {
            let keys = keys.iter_mut().flat_map(|key| [&mut key.from, &mut key.to]);
            keys.chain(others.iter_mut().flat_map(|other| [&mut other.from, &mut other.to])).collect()
        }
        Clause::Window(window) => {
            let Window { var, start, end, .. } = &mut **window;
            let edges = [start].into_iter().chain(end);
            let named =
                edges.flat_map(|edge| [&mut edge.item, &mut edge.at, &mut edge.previous, &mut edge.next]);
            named.flatten().chain([&mut var.id]).collect()
        }
    }
}
