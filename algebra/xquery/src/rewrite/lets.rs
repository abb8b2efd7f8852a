//! Merges nested FLWORs, drops unused variables, and moves a value that is used once to its use, so
//! that it can be counted or streamed without being stored.

use axml_syntax::{Callee, Clause, Expr, ExprKind, Focus, VarId};
use axml_xdm::recurse;

use crate::analysis::standard_call;

/// A larger value stays where it is, which bounds the depth that inlining can add.
const MAX_MOVED_NODES: usize = 400;
/// A longer FLWOR is left alone, since each move searches the rest of it.
const MAX_CLAUSES: usize = 200;

pub struct Inliner {
    uses: Vec<u32>,
}

impl Inliner {
    pub fn new(variables: usize) -> Self {
        Self { uses: vec![0; variables] }
    }

    pub fn run(&mut self, expr: &mut Expr) {
        for part in expr.walk() {
            if let ExprKind::Var(id) = part.kind {
                *self.uses(id) += 1;
            }
        }
        self.count_grouped(expr);
        self.visit(expr);
    }

    fn uses(&mut self, id: VarId) -> &mut u32 {
        &mut self.uses[id.0 as usize]
    }

    /// Grouping reads variables too, though only those that are used afterwards.
    fn count_grouped(&mut self, expr: &mut Expr) {
        recurse(|| expr.each_child_mut(&mut |child, _| self.count_grouped(child)));
        let ExprKind::Flwor { clauses, .. } = &mut expr.kind else { return };
        for clause in clauses.iter_mut().rev() {
            if let Clause::GroupBy { keys, others } = clause {
                others.retain(|other| *self.uses(other.to) > 0);
                for from in keys.iter().map(|key| key.from).chain(others.iter().map(|other| other.from)) {
                    *self.uses(from) += 1;
                }
            }
        }
    }

    fn visit(&mut self, expr: &mut Expr) {
        recurse(|| expr.each_child_mut(&mut |child, _| self.visit(child)));
        let ExprKind::Flwor { clauses, ret } = &mut expr.kind else { return };
        merge(clauses, ret);
        if clauses.len() <= MAX_CLAUSES {
            for at in (0..clauses.len()).rev() {
                if self.inline(&mut clauses[at..], ret) {
                    clauses.remove(at);
                }
            }
            merge(clauses, ret);
        }
        if clauses.is_empty() {
            *expr = ret.take();
        }
    }

    /// Tells whether the first clause is no longer needed.
    fn inline(&mut self, clauses: &mut [Clause], ret: &mut Expr) -> bool {
        let [Clause::Let { var, value }, later @ ..] = clauses else { return false };
        let id = var.id;
        if var.ty.is_some() || later.iter().any(|clause| groups(clause, id)) {
            return false;
        }
        let uses = *self.uses(id);
        if uses == 0 {
            // A declared function may trace or raise an error on purpose, as `trace` and `error` do.
            return !value.walk().any(|part| match standard_call(part) {
                Some((name, _)) => matches!(name, "trace" | "error"),
                None => matches!(part.kind, ExprKind::Call(Callee::User(_), _) | ExprKind::Apply(..)),
            });
        }
        if matches!(value.kind, ExprKind::Literal(_) | ExprKind::Global(_) | ExprKind::Var(_)) {
            if let ExprKind::Var(other) = value.kind {
                *self.uses(other) += uses;
            }
            later
                .iter_mut()
                .flat_map(Clause::children_mut)
                .chain([ret])
                .for_each(|part| substitute(part, id, value));
            return true;
        }
        uses == 1 && value.walk().nth(MAX_MOVED_NODES).is_none() && move_into_flwor(later, ret, id, value)
    }
}

fn groups(clause: &Clause, id: VarId) -> bool {
    matches!(clause, Clause::GroupBy { keys, others }
        if keys.iter().any(|key| key.from == id) || others.iter().any(|other| other.from == id))
}

/// `A return (B return E)` is `A B return E`, unless `B` would then see the tuples of several `A`s.
fn merge(clauses: &mut Vec<Clause>, ret: &mut Expr) {
    let ExprKind::Flwor { clauses: inner, ret: inner_ret } = &mut ret.kind else { return };
    let one_tuple = clauses.iter().all(|clause| matches!(clause, Clause::Let { .. } | Clause::Where(_)));
    let sees_all =
        |clause: &Clause| matches!(clause, Clause::OrderBy(_) | Clause::GroupBy { .. } | Clause::Count(_));
    if one_tuple || !inner.iter().any(sees_all) {
        clauses.append(inner);
        *ret = inner_ret.take();
    }
}

/// Replaces each use of a variable.
pub fn substitute(expr: &mut Expr, id: VarId, value: &Expr) {
    match expr.kind {
        ExprKind::Var(found) if found == id => expr.kind = value.kind.clone(),
        _ => recurse(|| expr.each_child_mut(&mut |child, _| substitute(child, id, value))),
    }
}

fn move_into_flwor(clauses: &mut [Clause], ret: &mut Expr, id: VarId, value: &mut Expr) -> bool {
    for clause in clauses {
        match clause {
            Clause::For { source, .. } => return move_into(source, id, value),
            Clause::Window(window) => return move_into(&mut window.source, id, value),
            Clause::GroupBy { .. } => return false,
            _ if clause.children().is_empty() => {}
            _ => {
                if clause.children_mut().into_iter().any(|part| move_into(part, id, value)) {
                    return true;
                }
            }
        }
    }
    move_into(ret, id, value)
}

/// Moves `value` to the variable's use, if that runs at most once and in the same contexts.
fn move_into(expr: &mut Expr, id: VarId, value: &mut Expr) -> bool {
    recurse(|| match &mut expr.kind {
        ExprKind::Var(found) if *found == id => {
            *expr = value.take();
            true
        }
        ExprKind::Flwor { clauses, ret } => move_into_flwor(clauses, ret, id, value),
        ExprKind::Quantified { source, .. } => move_into(source, id, value),
        ExprKind::Try { .. } | ExprKind::Copy { .. } => false,
        ExprKind::Element(element) if !element.namespaces.is_empty() => false,
        _ => {
            let mut moved = false;
            expr.each_child_mut(&mut |child, focus| {
                moved = moved || focus == Focus::Same && move_into(child, id, value)
            });
            moved
        }
    })
}
