//! The initial focus never changes, so the body reads it through global variables. A condition that
//! mentions `/` can then move into a predicate, and a path from `/` is plainly the same in every loop.

use axml_syntax::{Axis, Binding, Clause, Expr, ExprKind, Focus, Global, GlobalId, Module, VarId};
use axml_tree::Name;
use axml_xdm::{NodeTest, recurse};

use super::replace;

pub fn name_initial_focus(module: &mut Module) {
    let mut body = module.body.take();
    Namer { module, ids: [None; 3] }.visit(&mut body);
    module.body = body;
}

/// Makes the conditions of each search or FLWOR that is inside a predicate or a step read that focus
/// through a variable, so that they too can move into predicates.
pub fn name_inner_foci(expr: &mut Expr, has_focus: bool, names: &mut Vec<Name>) {
    recurse(|| {
        expr.each_child_mut(&mut |child, focus| {
            name_inner_foci(child, has_focus || focus != Focus::Same, names)
        })
    });
    let conditions: Vec<&mut Expr> = match &mut expr.kind {
        _ if !has_focus => return,
        ExprKind::Quantified { test, .. } => vec![test],
        ExprKind::Flwor { clauses, .. } => clauses
            .iter_mut()
            .filter_map(|clause| if let Clause::Where(test) = clause { Some(test) } else { None })
            .collect(),
        _ => return,
    };
    let (id, mut is_used) = (VarId(names.len() as u32), false);
    conditions.into_iter().for_each(|condition| is_used |= read_through(condition, id));
    if is_used {
        names.push(Name::local_only("."));
        let value = Expr::new(ExprKind::ContextItem, expr.span.clone());
        let clauses = vec![Clause::Let { var: Binding { id, ty: None }, value }];
        replace(expr, |search| ExprKind::Flwor { clauses, ret: Box::new(search) });
    }
}

/// Starts each step from a variable, and tells whether there was any.
fn read_through(expr: &mut Expr, id: VarId) -> bool {
    let start = Expr::new(ExprKind::Var(id), expr.span.clone());
    match expr.kind {
        ExprKind::ContextItem => *expr = start,
        ExprKind::Step { .. } => replace(expr, |step| ExprKind::Map(Box::new(start), Box::new(step))),
        _ => {
            let mut any = false;
            recurse(|| {
                expr.each_child_mut(&mut |child, focus| {
                    any |= focus == Focus::Same && read_through(child, id)
                })
            });
            return any;
        }
    }
    true
}

/// Whether a variable stands for the initial focus. No query can write such a name.
pub fn names_focus(global: &Global) -> bool {
    matches!(global.name.local(), "." | "/")
}

struct Namer<'a> {
    module: &'a mut Module,
    ids: [Option<GlobalId>; 3],
}

impl Namer<'_> {
    fn visit(&mut self, expr: &mut Expr) {
        match expr.kind {
            ExprKind::ContextItem => expr.kind = self.global(0, ".", expr.take()),
            ExprKind::Root => expr.kind = self.global(1, "/", expr.take()),
            ExprKind::Step { .. } => {
                let node =
                    ExprKind::Step { axis: Axis::SelfNode, test: NodeTest::Any, predicates: Vec::new() };
                let start =
                    Expr::new(self.global(2, ".", Expr::new(node, expr.span.clone())), expr.span.clone());
                replace(expr, |step| ExprKind::Path(Box::new(start), Box::new(step)));
            }
            _ => recurse(|| {
                expr.each_child_mut(&mut |child, focus| {
                    if focus == Focus::Same {
                        self.visit(child);
                    }
                });
            }),
        }
    }

    fn global(&mut self, which: usize, name: &str, value: Expr) -> ExprKind {
        let Module { globals, settings, .. } = &mut *self.module;
        ExprKind::Global(*self.ids[which].get_or_insert_with(|| {
            let (name, span, settings) = (Name::local_only(name), value.span.clone(), settings.clone());
            globals.push(Global { name, ty: None, external: false, value: Some(value), settings, span });
            GlobalId(globals.len() as u32 - 1)
        }))
    }
}
