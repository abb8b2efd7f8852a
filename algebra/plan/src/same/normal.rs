//! The normal form of a query: one way to write conditions, patterns and variables.

use std::collections::HashMap;

use axml_active::TreePattern;
use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, Module, VarId, display, print};
use axml_tree::Name;
use axml_xdm::{Collation, recurse};
use axml_xquery::analysis::{is_positional, yields};
use axml_xquery::{conjuncts, substitute};

use crate::template::rename_bindings;

/// Whether two queries have one normal form.
pub fn alike(a: &Module, b: &Module) -> bool {
    let (mut patterns, variables) = (Vec::new(), a.var_names.len().max(b.var_names.len()));
    let [a, b] = [a, b].map(|module| {
        let mut module = module.clone();
        let mut body = module.body.take();
        settle_conditions(&mut body, &module);
        if matches!(module.settings.statics.default_collation, Collation::Codepoint) {
            number_patterns(&mut body, &mut patterns);
        }
        module.var_names = vec![Name::local_only("v"); variables];
        rename_bindings(&mut body, &mut module, &mut HashMap::new());
        for index in 0..module.functions.len() {
            let mut function =
                Expr::new(ExprKind::Lambda(module.functions[index].lambda.clone().into()), 0..0);
            rename_bindings(&mut function, &mut module, &mut HashMap::new());
            if let ExprKind::Lambda(renamed) = function.kind {
                module.functions[index].lambda = *renamed;
            }
        }
        module.body = body;
        print(&module)
    });
    a == b
}

/// Makes each condition a filter of the items that it tests, and sorts the filters of a sequence.
fn settle_conditions(expr: &mut Expr, module: &Module) {
    if let ExprKind::Flwor { clauses, ret } = &mut expr.kind {
        for clause in std::mem::take(clauses) {
            match clause {
                Clause::Where(test) => conjuncts(test).into_iter().for_each(|test| place(test, clauses)),
                other => clauses.push(other),
            }
        }
        if let [Clause::For { var, at: None, allowing_empty: false, source }] = &mut clauses[..]
            && var.ty.is_none()
            && matches!(ret.kind, ExprKind::Var(id) if id == var.id)
        {
            *expr = source.take();
            return recurse(|| settle_conditions(expr, module));
        }
    }
    expr.each_child_mut(&mut |child, _| recurse(|| settle_conditions(child, module)));
    match &mut expr.kind {
        ExprKind::Path(base, step) if matches!((&base.kind, &step.kind), (ExprKind::ContextItem, ExprKind::Step { axis, .. }) if *axis != Axis::DescendantOrSelf) =>
        {
            *expr = step.take();
        }
        ExprKind::Binary(BinaryOp::General(comparison) | BinaryOp::Value(comparison), left, right)
            if right.uses_focus() && !left.uses_focus() =>
        {
            std::mem::swap(left, right);
            *comparison = comparison.flip();
        }
        _ => {}
    }
    let mut tests = Vec::new();
    while let Some(test) = take_last_test(expr) {
        tests.extend(conjuncts(test));
    }
    tests.sort_by_cached_key(|test| (!test.free_vars().is_empty(), display(module, test)));
    tests.into_iter().for_each(|test| filter(expr, test));
}

fn take_last_test(expr: &mut Expr) -> Option<Expr> {
    match &mut expr.kind {
        ExprKind::Filter(base, test) if !is_positional(test) => {
            let test = test.take();
            *expr = base.take();
            Some(test)
        }
        ExprKind::Path(_, step) if matches!(step.kind, ExprKind::Step { .. } | ExprKind::Filter(..)) => {
            take_last_test(step)
        }
        ExprKind::Step { predicates, .. } => predicates.pop_if(|test| !is_positional(test)),
        _ => None,
    }
}

fn filter(items: &mut Expr, mut test: Expr) {
    if yields(&test).may_be_number() {
        test = Expr::call("boolean", vec![test], 0..0);
    }
    *items = Expr::new(ExprKind::Filter(items.take().into(), test.into()), 0..0);
}

/// Adds a condition after the clauses, or to the last `for` that it depends on.
fn place(mut test: Expr, clauses: &mut Vec<Clause>) {
    let needed = test.free_vars();
    let stops = |clause: &&mut Clause| {
        matches!(clause, Clause::Count(_) | Clause::GroupBy { .. })
            || clause.binds().iter().any(|id| needed.contains(id))
    };
    match clauses.iter_mut().rev().find(stops) {
        Some(Clause::For { var, at: None, allowing_empty: false, source })
            if var.ty.is_none() && can_be_focus(&test, var.id) =>
        {
            substitute(&mut test, var.id, &Expr::new(ExprKind::ContextItem, 0..0));
            filter(source, test);
        }
        _ => clauses.push(Clause::Where(test)),
    }
}

fn can_be_focus(test: &Expr, id: VarId) -> bool {
    let is_use = |expr: &&Expr| matches!(expr.kind, ExprKind::Var(found) if found == id);
    !test.uses_focus() && test.walk().filter(is_use).count() == test.walk_same_focus().filter(is_use).count()
}

/// Replaces each tree pattern by the number of the first that is equivalent.
fn number_patterns(expr: &mut Expr, known: &mut Vec<TreePattern>) {
    let Some((start, pattern)) = TreePattern::of(expr) else {
        return expr.each_child_mut(&mut |child, _| recurse(|| number_patterns(child, known)));
    };
    let number = known
        .iter()
        .position(|other| other.contains(&pattern) && pattern.contains(other))
        .unwrap_or_else(|| {
            known.push(pattern);
            known.len() - 1
        });
    let mut start = start.cloned().unwrap_or_else(|| Expr::new(ExprKind::ContextItem, 0..0));
    recurse(|| number_patterns(&mut start, known));
    // No query can name this channel, since XQuery text cannot hold the character.
    let stand_in = Expr::new(ExprKind::Receive(format!("\u{1}{number}").into()), 0..0);
    expr.kind = ExprKind::Path(start.into(), stand_in.into());
}
