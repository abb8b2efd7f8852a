//! Short ways to write and read expressions. They are printed before they run, so they have no place.

use axml_syntax::{Binding, Clause, Expr, ExprKind, VarId};
use axml_xquery::analysis::is_positional;

pub fn expr(kind: ExprKind) -> Expr {
    Expr::new(kind, 0..0)
}

pub fn var(id: VarId) -> Expr {
    expr(ExprKind::Var(id))
}

pub fn call(name: &str, argument: Expr) -> Expr {
    Expr::call(name, vec![argument], 0..0)
}

pub fn array(members: Vec<Expr>) -> Expr {
    expr(ExprKind::SquareArray(members))
}

pub fn filter(base: Expr, test: Expr) -> Expr {
    expr(ExprKind::Filter(base.into(), test.into()))
}

pub fn each(id: VarId, source: Expr) -> Clause {
    Clause::For { var: Binding { id, ty: None }, at: None, allowing_empty: false, source }
}

pub fn bind(id: VarId, value: Expr) -> Clause {
    Clause::Let { var: Binding { id, ty: None }, value }
}

pub fn flwor(clauses: Vec<Clause>, ret: Expr) -> Expr {
    expr(ExprKind::Flwor { clauses, ret: ret.into() })
}

/// `whole` with another first child.
pub fn with_first(whole: &Expr, first: Expr) -> Expr {
    let mut copy = whole.clone();
    *copy.children_mut()[0] = first;
    copy
}

/// How often a variable is read.
pub fn uses(whole: &Expr, id: VarId) -> usize {
    whole.walk().filter(|part| matches!(part.kind, ExprKind::Var(used) if used == id)).count()
}

/// Whether it means the same wherever in the query it stands.
pub fn is_closed(part: &Expr) -> bool {
    part.free_vars().is_empty() && !part.uses_focus()
}

/// The conditions that all hold of a tuple that passes the clauses.
pub fn conditions(clauses: &[Clause]) -> Vec<Expr> {
    let tests =
        clauses.iter().filter_map(|clause| if let Clause::Where(test) = clause { Some(test) } else { None });
    tests.cloned().flat_map(axml_xquery::conjuncts).collect()
}

/// Takes off the last predicate, unless it counts.
pub fn pop_predicate(source: &mut Expr) -> Option<Expr> {
    let test = match &mut source.kind {
        ExprKind::Filter(base, test) => {
            let test = test.take();
            *source = base.take();
            test
        }
        ExprKind::Path(_, step) => match &mut step.kind {
            ExprKind::Step { predicates, .. } => predicates.pop()?,
            _ => return None,
        },
        _ => return None,
    };
    (!is_positional(&test)).then_some(test)
}
