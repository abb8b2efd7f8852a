//! Writes a query's context document into its text, so that it can be placed like any other.

use axml_syntax::{Binding, Clause, Expr, ExprKind, Focus, Module};
use axml_xdm::recurse;

use crate::template::{flwor, variable};

/// Makes `doc(name)` the query's initial context item, in its text.
pub fn bind_context(module: &mut Module, name: &str) {
    fn bind(expr: &mut Expr, document: &Expr) {
        if !expr.uses_focus() {
            return;
        }
        let own =
            || expr.children().iter().all(|child| !child.uses_focus()) || expr.standard_function().is_some();
        let span = expr.span.clone();
        let document = Expr { span: span.clone(), ..document.clone() };
        match expr.kind {
            ExprKind::Root | ExprKind::ContextItem => *expr = document,
            ExprKind::Step { .. } => {
                *expr = Expr::new(ExprKind::Path(document.into(), expr.take().into()), span)
            }
            _ => {
                let may_read_focus = own();
                expr.each_child_mut(&mut |child, focus| {
                    if focus == Focus::Same {
                        recurse(|| bind(child, &document));
                    }
                });
                if may_read_focus && expr.uses_focus() {
                    *expr = Expr::new(ExprKind::Map(document.into(), expr.take().into()), span);
                }
            }
        }
    }
    if module.context_item.fixed {
        return;
    }
    let mut document = Expr::call("doc", vec![Expr::string(name, 0..0)], 0..0);
    for ty in std::mem::take(&mut module.context_item).types {
        let (id, checked) = variable(module, "context", &(0..0));
        let var = Binding { id, ty: Some(ty) };
        document = flwor(vec![Clause::Let { var, value: document }], checked);
    }
    bind(&mut module.body, &document);
    module
        .globals
        .iter_mut()
        .filter_map(|global| global.value.as_mut())
        .for_each(|value| bind(value, &document));
}
