//! Builds expressions from XQuery text with holes, so that a rule reads like the plan it makes.

use axml_syntax::{Binding, Clause, Expr, ExprKind, Module, Options, Span, VarId};
use axml_tree::Name;
use axml_xdm::Atomic;

/// The expression `text`, with `args` in place of `$_0`, `$_1`, ... It may bind variables with
/// `for`, `let`, `some` and `every`. Every part that it adds has the span of the first argument.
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
        let shift = |id: &mut VarId| id.0 += self.shift;
        match &mut expr.kind {
            ExprKind::Global(id) => return *expr = self.holes[id.0 as usize].clone(),
            ExprKind::Var(id) => shift(id),
            ExprKind::Quantified { var, .. } => shift(&mut var.id),
            ExprKind::Flwor { clauses, .. } => {
                for clause in clauses {
                    match clause {
                        Clause::For { var, at, .. } => [&mut var.id].into_iter().chain(at).for_each(shift),
                        Clause::Let { var, .. } => shift(&mut var.id),
                        _ => {}
                    }
                }
            }
            _ => {}
        }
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
