//! What the clauses of a loop, and their conditions, say of its tuples.

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::{Comparison, recurse};

/// Whether the clause's effect on one tuple is the same whatever other tuples there are.
pub(crate) fn treats_each_alone(clause: &Clause) -> bool {
    matches!(clause, Clause::For { .. } | Clause::Let { .. } | Clause::Where(_))
}

/// Whether the clause groups by the variable, or gathers it for later clauses.
pub(crate) fn groups(clause: &Clause, id: VarId) -> bool {
    matches!(clause, Clause::GroupBy { keys, others }
        if keys.iter().any(|key| key.from == id) || others.iter().any(|other| other.from == id))
}

/// Visits the variable and source of each plain `for`, with the `where` conditions that may filter that source.
pub(crate) fn each_loop(mut clauses: &mut [Clause], mut visit: impl FnMut(VarId, &mut Expr, Vec<&Expr>)) {
    while let Some((clause, later)) = clauses.split_first_mut() {
        if let Clause::For { var, at: None, allowing_empty: false, source } = clause {
            let tests = later.iter().take_while(|clause| treats_each_alone(clause));
            let tests = tests.filter(|clause| matches!(clause, Clause::Where(_)));
            visit(var.id, source, tests.flat_map(Clause::children).collect());
        }
        clauses = later;
    }
}

/// The conditions that must all hold for `test` to be true.
pub(crate) fn conjuncts(test: &Expr) -> Vec<&Expr> {
    match &test.kind {
        ExprKind::Binary(BinaryOp::And, a, b) => recurse(|| [conjuncts(a), conjuncts(b)].concat()),
        _ => vec![test],
    }
}

/// The two sides of an equality.
pub(crate) fn equated(test: &Expr) -> Option<[&Expr; 2]> {
    match &test.kind {
        ExprKind::Binary(BinaryOp::General(Comparison::Eq) | BinaryOp::Value(Comparison::Eq), a, b) => {
            Some([a, b])
        }
        _ => None,
    }
}

/// The two sides of each equality that must hold for `test` to be true, both ways round.
pub(crate) fn equalities(test: &Expr) -> Vec<(&Expr, &Expr)> {
    conjuncts(test).into_iter().filter_map(equated).flat_map(|[a, b]| [(a, b), (b, a)]).collect()
}
