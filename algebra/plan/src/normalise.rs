//! Puts a query in the form that the rules expect. The result is the logical plan.
//!
//! Names are written in full, with one `collection` call an owner. Variables that stand for stored
//! nodes or literals are replaced by their values. Predicates that look outside their document
//! leave their step, so that the path before them stands alone.

use std::cell::Cell;
use std::collections::BTreeSet;

use axml_syntax::{Axis, Clause, Expr, ExprKind, GlobalId, MAX_DEPTH, Module};
use axml_xdm::recurse;
use axml_xquery::analysis::{Purities, Purity, is_positional};

use crate::clauses::groups;
use crate::inline::inline_functions;
use crate::reads::{Reads, is_closed, read, source_call};
use crate::template::{sequence, write_out};
use crate::unroll::name_documents;
use crate::usage::{Usage, each_use};
use crate::{Catalog, Source};

/// A variable is not replaced by its value if that would add more expression nodes than this.
const MAX_GROWTH: usize = 2000;
/// At most so many variables are replaced by anything but a literal.
const MAX_INLINED: usize = 64;

/// Normalises the module, and gives the sources that it names.
pub(crate) fn normalise(module: &mut Module, catalog: &dyn Catalog) -> BTreeSet<Source> {
    let mut known = BTreeSet::new();
    let mut body = module.body.take();
    for index in 0..module.globals.len() {
        let global = &module.globals[index];
        if let (false, None, Some(value @ Expr { kind: ExprKind::Literal(_), .. })) =
            (global.external, &global.ty, &global.value)
        {
            replace_global(&mut body, GlobalId(index as u32), value);
        }
    }
    name_documents(&mut body, module);
    resolve(&mut body, module.settings.statics.base_uri.as_deref(), catalog, &mut known);
    for global in &mut module.globals {
        let base = global.settings.statics.base_uri.as_deref();
        global.value.iter_mut().for_each(|value| resolve(value, base, catalog, &mut known));
    }
    for function in &mut module.functions {
        resolve(
            &mut function.lambda.body,
            function.settings.statics.base_uri.as_deref(),
            catalog,
            &mut known,
        );
    }
    let reads = Reads::of(&body, module, &known);
    let sites: BTreeSet<_> = reads.sources.iter().map(|source| catalog.site(source)).collect();
    // A query that goes to one peer whole is best left as written.
    if sites.len() == 1 && !sites.contains(&None) && !reads.pinned && !reads.functions {
        module.body = body;
        return known;
    }
    inline_functions(&mut body, module, &known);
    let inliner =
        Inliner { module, purities: Purities::of_functions(module), known: &known, inlined: Cell::new(0) };
    drop_unused_lets(&mut body, &inliner.purities);
    for (index, global) in module.globals.iter().enumerate().rev() {
        let own = std::sync::Arc::ptr_eq(&global.settings, &module.settings);
        let id = GlobalId(index as u32);
        if let (true, false, None, Some(value)) = (own, global.external, &global.ty, &global.value)
            && inliner.purities.is_reusable(value)
            && inliner.is_worth_it(
                value,
                &body,
                |part| matches!(part.kind, ExprKind::Global(used) if used == id),
            )
        {
            replace_global(&mut body, id, value);
        }
    }
    inliner.visit(&mut body);
    module.body = body;
    known
}

fn resolve(expr: &mut Expr, base: Option<&str>, catalog: &dyn Catalog, known: &mut BTreeSet<Source>) {
    match source_call(expr).and_then(|(uri, glob)| catalog.resolve(uri, base, glob)) {
        Some(sources) => {
            *expr = sequence(sources.iter().map(|source| read(source, &expr.span)).collect(), &expr.span);
            known.extend(sources);
        }
        None => expr.each_child_mut(&mut |child, _| recurse(|| resolve(child, base, catalog, known))),
    }
}

fn replace_global(expr: &mut Expr, id: GlobalId, value: &Expr) {
    match expr.kind {
        ExprKind::Global(used) if used == id => *expr = value.clone(),
        _ => expr.each_child_mut(&mut |child, _| recurse(|| replace_global(child, id, value))),
    }
}

fn depth(expr: &Expr) -> usize {
    1 + expr.children().into_iter().map(|child| recurse(|| depth(child))).max().unwrap_or(0)
}

struct Inliner<'a> {
    module: &'a Module,
    purities: Purities,
    known: &'a BTreeSet<Source>,
    inlined: Cell<usize>,
}

impl Inliner<'_> {
    fn visit(&self, expr: &mut Expr) {
        self.inline_lets(expr);
        expr.each_child_mut(&mut |child, _| recurse(|| self.visit(child)));
        self.lift_predicates(expr);
    }

    /// Whether a variable with this value is better written out at each of its uses in `scope`.
    fn is_worth_it(&self, value: &Expr, scope: &Expr, is_use: impl Fn(&Expr) -> bool) -> bool {
        if matches!(value.kind, ExprKind::Literal(_)) {
            return true;
        }
        if self.inlined.get() >= MAX_INLINED || depth(scope) + depth(value) > MAX_DEPTH {
            return false;
        }
        let reads = Reads::of(value, self.module, self.known);
        let mut uses = Vec::new();
        each_use(scope, Usage::ANSWER, &mut |part, usage| uses.extend(is_use(part).then_some(usage.once)));
        let caught = scope.walk().any(|part| matches!(part.kind, ExprKind::Try { .. }));
        let movable = !reads.sources.is_empty() && !reads.pinned && !reads.functions && !caught;
        let is_worth_it = movable
            && is_closed(value)
            && (self.purities.is_reusable(value) || uses == [true] && self.purities.of(value) < Purity::Acts)
            && uses.len().saturating_sub(1) * value.walk().count() < MAX_GROWTH;
        self.inlined.set(self.inlined.get() + usize::from(is_worth_it));
        is_worth_it
    }

    fn inline_lets(&self, expr: &mut Expr) {
        let mut at = 0;
        while let ExprKind::Flwor { clauses, .. } = &expr.kind
            && let Some(clause) = clauses.get(at)
        {
            let Clause::Let { var, value } = clause else {
                at += 1;
                continue;
            };
            let id = var.id;
            let is_use = |part: &Expr| matches!(part.kind, ExprKind::Var(used) if used == id);
            let grouped = clauses.iter().any(|clause| groups(clause, id));
            let starts = at > 0
                || matches!(
                    clauses.get(1),
                    None | Some(Clause::For { .. } | Clause::Let { .. } | Clause::Window(_))
                );
            if var.ty.is_some() || grouped || !starts || !self.is_worth_it(value, expr, is_use) {
                at += 1;
                continue;
            }
            let value = value.clone();
            write_out(expr, at, id, &value);
        }
    }

    /// `a/b[p][q]` becomes `(a/b[p])[q]` if `q` uses a variable or another document.
    fn lift_predicates(&self, expr: &mut Expr) {
        let ExprKind::Path(base, step) = &mut expr.kind else { return };
        let ExprKind::Step { axis, predicates, .. } = &mut step.kind else { return };
        let looks_out = |test: &Expr| {
            !test.free_vars().is_empty() || !Reads::of(test, self.module, self.known).is_self_contained()
        };
        let Some(first) = predicates.iter().position(looks_out) else { return };
        let stands_alone = !Reads::of(base, self.module, self.known).sources.is_empty();
        if !stands_alone || predicates[first..].iter().any(is_positional) || *axis == Axis::SelfNode {
            return;
        }
        for predicate in predicates.split_off(first) {
            let span = expr.span.clone();
            *expr = Expr::new(ExprKind::Filter(expr.take().into(), predicate.into()), span);
        }
    }
}

/// Removes each `let` that nothing reads, so that what it would read is not shipped.
pub(crate) fn drop_unused_lets(expr: &mut Expr, purities: &Purities) {
    expr.each_child_mut(&mut |child, _| recurse(|| drop_unused_lets(child, purities)));
    let ExprKind::Flwor { clauses, ret } = &mut expr.kind else { return };
    let mut used = ret.free_vars();
    for at in (1..clauses.len()).rev() {
        match &mut clauses[at] {
            Clause::Let { var, value }
                if var.ty.is_none() && !used.contains(&var.id) && purities.is_reusable(value) =>
            {
                clauses.remove(at);
            }
            Clause::GroupBy { keys, others } => {
                others.retain(|other| used.contains(&other.to));
                used.extend(keys.iter().map(|key| key.from).chain(others.iter().map(|other| other.from)));
            }
            clause => used.extend(clause.children().into_iter().flat_map(Expr::free_vars)),
        }
    }
}
