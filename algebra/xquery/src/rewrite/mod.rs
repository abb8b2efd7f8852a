//! Rewrites that keep a query's meaning and expose joins, look-ups and plain scans to the compiler.

mod filters;
mod focus;
mod lets;
mod paths;

use axml_syntax::{Expr, ExprKind, Module};
use axml_xdm::recurse;
pub use filters::search_for;
pub use focus::names_focus;
pub use lets::substitute;
pub use paths::conjuncts;

/// Rewrites the body, the functions and the initialisers of a module.
pub fn rewrite(module: &mut Module) {
    focus::name_initial_focus(module);
    let variables = module.var_names.len();
    let functions = module.functions.iter_mut().map(|function| &mut function.lambda.body);
    let globals = module.globals.iter_mut().filter_map(|global| global.value.as_mut());
    let mut inliner = lets::Inliner::new(variables);
    for expr in functions.chain(globals).chain([&mut module.body]) {
        if variables > 0 {
            inliner.run(expr);
            focus::name_inner_foci(expr, false, &mut module.var_names);
        }
        simplify(expr);
    }
}

fn simplify(expr: &mut Expr) {
    recurse(|| expr.each_child_mut(&mut |child, _| simplify(child)));
    match expr.kind {
        ExprKind::Quantified { .. } => *expr = search_for(expr.take()),
        ExprKind::Flwor { .. } => filters::place_conditions(expr),
        _ => paths::simplify(expr),
    }
}

/// Replaces an expression by one made from it.
fn replace(expr: &mut Expr, with: impl FnOnce(Expr) -> ExprKind) {
    let old = expr.take();
    expr.kind = with(old);
}
