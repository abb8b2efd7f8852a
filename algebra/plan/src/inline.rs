//! Writes out the calls of functions that read documents, so that the rules can see into them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use axml_syntax::{BinaryOp, Binding, Callee, Clause, Expr, ExprKind, FunctionId, Lambda, Module, OrderKey};
use axml_xdm::{AtomicType, ItemType, SequenceType, recurse};
use axml_xquery::analysis::{at_most_one, standard_call, yields};

use crate::Source;
use crate::reads::Reads;
use crate::template::{fill, flwor, for_clause, rename_bindings, variable, write_out};

/// Inlining stops once it has added this many expression nodes.
const BUDGET: usize = 2000;

/// Replaces calls in `body` by `let` clauses and the function's own body, and `for-each`, `filter` and
/// `sort` by loops.
pub(crate) fn inline_functions(body: &mut Expr, module: &mut Module, known: &BTreeSet<Source>) {
    Inliner { module, known, budget: BUDGET, open: Vec::new() }.visit(body);
}

struct Inliner<'a> {
    module: &'a mut Module,
    known: &'a BTreeSet<Source>,
    budget: usize,
    /// The declared functions that are being written out. A recursive call stays a call.
    open: Vec<FunctionId>,
}

/// Whether [`Inliner::bind`] converts a value to this type as a function call would.
fn is_plain(ty: &SequenceType) -> bool {
    match ty.item {
        ItemType::Atomic(kind) => !kind.is_abstract() && kind.primitive() != AtomicType::QName,
        _ => matches!(ty.item, ItemType::Item | ItemType::Node(_)),
    }
}

/// Such a tag would change what text means that is written out inside it.
fn declares_namespaces(expr: &Expr) -> bool {
    matches!(&expr.kind, ExprKind::Element(tag) if !tag.namespaces.is_empty())
}

fn fits(lambda: &Lambda, arity: usize) -> bool {
    lambda.params.len() == arity
        && lambda.params.iter().map(|param| &param.ty).chain([&lambda.result]).flatten().all(is_plain)
        && !lambda.body.uses_focus()
}

impl Inliner<'_> {
    fn reads_documents(&self, expr: &Expr) -> bool {
        !Reads::of(expr, self.module, self.known).sources.is_empty()
    }

    fn visit(&mut self, expr: &mut Expr) {
        if !self.reads_documents(expr) || declares_namespaces(expr) {
            return;
        }
        self.apply_named_lambdas(expr);
        if let Some(written) = self.as_loop(expr) {
            *expr = written;
        }
        expr.each_child_mut(&mut |child, _| recurse(|| self.visit(child)));
        match &expr.kind {
            ExprKind::Call(Callee::User(id), arguments) if !self.open.contains(id) => {
                let function = self.module.function(*id).clone();
                if Arc::ptr_eq(&function.settings, &self.module.settings)
                    && self.reads_documents(&function.lambda.body)
                {
                    self.open.push(*id);
                    let written = self.call(&function.lambda, arguments);
                    self.open.pop();
                    written.into_iter().for_each(|written| *expr = written);
                }
            }
            ExprKind::Apply(function, arguments) => {
                if let ExprKind::Lambda(lambda) = &function.kind
                    && let Some(written) = self.call(lambda, arguments)
                {
                    *expr = written;
                }
            }
            _ => {}
        }
    }

    /// The function's body with variables of its own, after clauses that bind its parameters.
    fn call(&mut self, lambda: &Lambda, arguments: &[Expr]) -> Option<Expr> {
        self.budget =
            self.budget.checked_sub(lambda.body.walk().count()).filter(|_| fits(lambda, arguments.len()))?;
        let mut copy = Expr::new(ExprKind::Lambda(lambda.clone().into()), lambda.body.span.clone());
        rename_bindings(&mut copy, self.module, &mut HashMap::new());
        let ExprKind::Lambda(copy) = &mut copy.kind else { return None };
        let mut result = copy.body.take();
        recurse(|| self.visit(&mut result));
        let parameters = copy.params.iter().cloned().zip(arguments.iter().cloned());
        let mut clauses: Vec<_> = parameters.map(|(var, value)| self.bind(var, value)).collect();
        if lambda.result.is_some() {
            let (id, checked) = variable(self.module, "result", &result.span);
            clauses.push(
                self.bind(Binding { id, ty: lambda.result.clone() }, std::mem::replace(&mut result, checked)),
            );
        }
        Some(if clauses.is_empty() { result } else { flwor(clauses, result) })
    }

    fn bind(&mut self, var: Binding, value: Expr) -> Clause {
        let Some(ItemType::Atomic(kind)) = var.ty.as_ref().map(|ty| &ty.item) else {
            return Clause::Let { var, value };
        };
        let promoted: &[_] = match kind {
            AtomicType::String => &["anyURI"],
            AtomicType::Double => &["decimal", "float"],
            AtomicType::Float => &["decimal"],
            _ => &[],
        };
        let tests: Vec<_> =
            ["untypedAtomic"].iter().chain(promoted).map(|from| format!(". instance of xs:{from}")).collect();
        let converted =
            format!("data(data($_0) ! (if ({}) then xs:{}(.) else .))", tests.join(" or "), kind.local());
        Clause::Let { value: fill(self.module, &converted, &[&value]), var }
    }

    /// Moves an inline function that a `let` names, and that is only ever called, to its calls.
    fn apply_named_lambdas(&mut self, expr: &mut Expr) {
        let ExprKind::Flwor { clauses, .. } = &expr.kind else { return };
        if clauses.iter().any(|clause| matches!(clause, Clause::GroupBy { .. })) {
            return;
        }
        let movable = clauses.iter().enumerate().find_map(|(at, clause)| {
            let Clause::Let { var: Binding { id, ty: None }, value } = clause else { return None };
            let ExprKind::Lambda(lambda) = &value.kind else { return None };
            let is_it = |part: &Expr| matches!(part.kind, ExprKind::Var(used) if used == *id);
            let is_call = |part: &&Expr| match &part.kind {
                ExprKind::Apply(function, arguments) => is_it(function) && fits(lambda, arguments.len()),
                _ => false,
            };
            let calls = expr.walk().filter(is_call).count();
            let starts =
                at > 0 || matches!(clauses.get(1), None | Some(Clause::For { .. } | Clause::Let { .. }));
            let is_tagged = expr.walk().any(declares_namespaces);
            let fits = starts && !is_tagged && calls == expr.walk().filter(|part| is_it(part)).count();
            let left = self.budget.checked_sub(calls * value.walk().count());
            Some((at, *id, value.clone(), left.filter(|_| fits && self.reads_documents(value))?))
        });
        let Some((at, id, lambda, left)) = movable else { return };
        self.budget = left;
        write_out(expr, at, id, &lambda);
        recurse(|| self.apply_named_lambdas(expr));
    }

    fn as_loop(&mut self, expr: &Expr) -> Option<Expr> {
        let (name, [items, between @ .., function]) = standard_call(expr)? else { return None };
        let (id, item) = variable(self.module, "item", &expr.span);
        let each = for_clause(id, items.clone());
        let lambda = match (&function.kind, name) {
            (ExprKind::FunctionRef(callee @ Callee::User(_), 1), "for-each") => {
                return Some(flwor(
                    vec![each],
                    Expr::new(ExprKind::Call(callee.clone(), vec![item]), expr.span.clone()),
                ));
            }
            (ExprKind::Lambda(lambda), "for-each" | "filter" | "sort") if fits(lambda, 1) => lambda,
            _ => return None,
        };
        if name == "for-each" {
            return Some(flwor(
                vec![each],
                Expr::new(ExprKind::Apply(function.clone().into(), vec![item]), expr.span.clone()),
            ));
        }
        let ([Binding { id: parameter, ty: None }], None) = (&lambda.params[..], &lambda.result) else {
            return None;
        };
        let mut body = lambda.body.clone();
        let is_truth =
            matches!(body.kind, ExprKind::Binary(BinaryOp::General(_) | BinaryOp::And | BinaryOp::Or, ..));
        let is_key = yields(&body).is_atomic()
            && at_most_one(&body, &|var| matches!(var.kind, ExprKind::Var(id) if id == *parameter));
        axml_xquery::substitute(&mut body, *parameter, &item);
        let clause = match between {
            [] if name == "filter" && is_truth => Clause::Where(body),
            [Expr { kind: ExprKind::Sequence(none), .. }] if none.is_empty() && is_key => {
                Clause::OrderBy(vec![OrderKey {
                    key: body,
                    descending: false,
                    empty_greatest: false,
                    collation: None,
                }])
            }
            _ => return None,
        };
        Some(flwor(vec![each, clause], item))
    }
}
