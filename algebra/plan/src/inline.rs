//! Writes out the calls of functions that read documents, so that the rules can see into them.

use std::collections::BTreeSet;
use std::sync::Arc;

use axml_syntax::{Binding, Callee, Clause, Expr, ExprKind, FunctionId, Module};
use axml_xdm::{AtomicType, ItemType, SequenceType, recurse};

use crate::Source;
use crate::reads::Reads;
use crate::template::{fill, flwor, variable};

/// Inlining stops once it has added this many expression nodes.
const BUDGET: usize = 2000;

/// Replaces calls in `body` by `let` clauses and the function's own body.
pub(crate) fn inline_functions(body: &mut Expr, module: &mut Module, known: &BTreeSet<Source>) {
    let fits = |id: &FunctionId| {
        let function = module.function(*id);
        let lambda = &function.lambda;
        Arc::ptr_eq(&function.settings, &module.settings)
            && lambda.params.iter().map(|param| &param.ty).chain([&lambda.result]).flatten().all(is_plain)
            && !lambda.body.uses_focus()
            && !lambda.body.walk().any(|part| matches!(part.kind, ExprKind::Call(Callee::User(_), _)))
            && !Reads::of(&lambda.body, module, known).sources.is_empty()
    };
    let chosen: BTreeSet<_> = (0..module.functions.len() as u32).map(FunctionId).filter(fits).collect();
    if !chosen.is_empty() {
        let mut budget = BUDGET;
        visit(body, module, &chosen, &mut budget);
    }
}

/// Whether [`bind`] converts a value to this type as a function call would.
fn is_plain(ty: &SequenceType) -> bool {
    matches!(ty.item, ItemType::Item | ItemType::Node(_) | ItemType::Atomic(AtomicType::String))
}

fn bind(module: &mut Module, var: Binding, value: Expr) -> Clause {
    const TO_STRING: &str =
        "data($_0) ! (if (. instance of xs:untypedAtomic or . instance of xs:anyURI) then string(.) else .)";
    let is_string = var.ty.as_ref().is_some_and(|ty| matches!(ty.item, ItemType::Atomic(_)));
    Clause::Let { value: if is_string { fill(module, TO_STRING, &[&value]) } else { value }, var }
}

fn visit(expr: &mut Expr, module: &mut Module, chosen: &BTreeSet<FunctionId>, budget: &mut usize) {
    let is_chosen =
        |part: &Expr| matches!(&part.kind, ExprKind::Call(Callee::User(id), _) if chosen.contains(id));
    // A copy inside another copy's argument would bind the same variables twice over.
    let fits = is_chosen(expr) && !expr.walk().skip(1).any(is_chosen);
    if let (true, ExprKind::Call(Callee::User(id), arguments)) = (fits, &mut expr.kind) {
        let lambda = module.function(*id).lambda.clone();
        let Some(left) = budget.checked_sub(lambda.body.walk().count()) else { return };
        *budget = left;
        let parameters = lambda.params.into_iter().zip(std::mem::take(arguments));
        let mut clauses: Vec<_> = parameters.map(|(var, value)| bind(module, var, value)).collect();
        let mut result = lambda.body;
        if lambda.result.is_some() {
            let (id, checked) = variable(module, "result", &result.span);
            clauses.push(bind(
                module,
                Binding { id, ty: lambda.result },
                std::mem::replace(&mut result, checked),
            ));
        }
        *expr = if clauses.is_empty() { result } else { flwor(clauses, result) };
    } else {
        expr.each_child_mut(&mut |child, _| recurse(|| visit(child, module, chosen, budget)));
    }
}
