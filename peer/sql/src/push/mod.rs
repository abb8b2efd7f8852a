//! Rewrites each read of a table into a request for no more of it than the query can notice.
//!
//! Rows that are fetched apart are not the nodes of one tree. So the walk goes from each use of a
//! value back to its source, and a table whose rows are told apart by identity is read whole.

mod conditions;
mod selection;

use std::collections::{BTreeSet, HashMap};

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, Focus, Module, VarId};
use axml_tree::Name;
use axml_xdm::recurse;
use axml_xquery::analysis::standard_call;
use axml_xquery::substitute;

use crate::request::{Aggregate, Request};
use conditions::{Operands, column_of};
use selection::{Selection, call, table_name, whole_number};

/// Functions that see only the values of their arguments.
const BY_VALUE: &str = "avg concat contains data deep-equal distinct-values ends-with local-name lower-case matches \
    max min name normalize-space number replace round serialize starts-with string string-join string-length \
    substring substring-after substring-before sum tokenize upper-case";

/// What a query can notice of some nodes.
#[derive(Clone, Default)]
struct Use {
    /// Their identity, or what lies outside them.
    identity: bool,
    /// Their order among each other, and which are the same. That holds within one fetch.
    sorted: bool,
    whole: bool,
    children: BTreeSet<String>,
}

impl Use {
    fn identity() -> Self {
        Self { identity: true, ..Self::value() }
    }

    fn value() -> Self {
        Self { whole: true, ..Self::default() }
    }

    fn add(&mut self, other: Self) {
        self.identity |= other.identity;
        self.sorted |= other.sorted;
        self.whole |= other.whole;
        self.children.extend(other.children);
    }

    /// The use of one of several parts that are put together.
    fn of_part(&self) -> Self {
        if self.sorted { Self::identity() } else { self.clone() }
    }

    /// The use of a sequence whose items are each used so, one at a time.
    fn of_each(self) -> Self {
        Self { sorted: false, ..self }
    }
}

struct Walk<'a> {
    /// The module's local variables.
    names: &'a mut Vec<Name>,
    variables: HashMap<VarId, Use>,
    focus: Use,
    /// Strings compare by code point.
    plain: bool,
}

/// Leaves a module that names no table as it is.
pub fn push_down(module: &mut Module) {
    if !module.roots().flat_map(Expr::walk).any(|expr| table_name(expr).is_some()) {
        return;
    }
    let named = module.globals.iter().map(|global| {
        global
            .value
            .clone()
            .filter(|value| !global.external && global.ty.is_none() && table_name(value).is_some())
    });
    let named: Vec<_> = named.collect();
    let functions = module.functions.iter_mut().map(|f| (&mut f.lambda.body, &f.settings, Use::identity()));
    let globals =
        module.globals.iter_mut().filter_map(|g| Some((g.value.as_mut()?, &g.settings, Use::identity())));
    for (expr, settings, used) in
        functions.chain(globals).chain([(&mut module.body, &module.settings, Use::value())])
    {
        inline_tables(expr, &named);
        let plain = settings.statics.default_collation.is_codepoint();
        Walk { names: &mut module.var_names, variables: HashMap::new(), focus: Use::default(), plain }
            .visit(expr, used);
    }
}

/// A variable that is just a table stands for it.
fn inline_tables(expr: &mut Expr, globals: &[Option<Expr>]) {
    let named = |clause: &Clause| match clause {
        Clause::Let { var, value } if var.ty.is_none() && table_name(value).is_some() => {
            Some((var.id, value.clone()))
        }
        _ => None,
    };
    match &mut expr.kind {
        ExprKind::Global(id) => globals[id.0 as usize].iter().for_each(|table| *expr = table.clone()),
        ExprKind::Flwor { clauses, .. }
            if !clauses.iter().any(|clause| matches!(clause, Clause::GroupBy { .. })) =>
        {
            let tables: Vec<_> = clauses.iter().filter_map(named).collect();
            for clause in clauses.iter_mut().filter(|clause| named(clause).is_some()) {
                clause.children_mut().into_iter().for_each(|value| drop(value.take()));
            }
            tables.iter().for_each(|(id, table)| substitute(expr, *id, table));
        }
        _ => {}
    }
    recurse(|| expr.each_child_mut(&mut |child, _| inline_tables(child, globals)));
}

impl Walk<'_> {
    /// How an expression with a focus of its own uses that.
    fn focused(&mut self, expr: &mut Expr, used: Use) -> Use {
        let outer = std::mem::take(&mut self.focus);
        self.visit(expr, used);
        std::mem::replace(&mut self.focus, outer).of_each()
    }

    fn children(&mut self, expr: &mut Expr, used: &Use) {
        expr.each_child_mut(&mut |child, focus| match focus {
            Focus::Same => self.visit(child, used.clone()),
            Focus::New => drop(self.focused(child, Use::identity())),
        });
    }

    fn visit(&mut self, expr: &mut Expr, used: Use) {
        recurse(|| {
            if !self.rows(expr, &used, None, None) {
                self.other(expr, used);
            }
        });
    }

    /// Rewrites a selection of rows, if this is one. `joined` replaces the request of its own predicates.
    fn rows(
        &mut self,
        expr: &mut Expr,
        used: &Use,
        limit: Option<u32>,
        joined: Option<(Request, Operands)>,
    ) -> bool {
        let Some(selection) = Selection::of(expr) else { return false };
        let (mut request, operands) = joined.unwrap_or_else(|| selection.request(self.plain, limit));
        let (mut used, (table, predicates)) = (used.clone(), selection::parts(expr));
        predicates.into_iter().for_each(|predicate| used.add(self.focused(predicate, Use::default())));
        request.columns = (!used.whole).then_some(used.children);
        match used.identity {
            true => self.other(table, Use::identity()),
            false => *table = call(&request, operands, &table.span),
        }
        true
    }

    fn other(&mut self, expr: &mut Expr, mut used: Use) {
        if let Some(name) = table_name(expr) {
            *expr = call(&Request::whole(name), Operands::default(), &expr.span);
            return;
        }
        match &mut expr.kind {
            ExprKind::Var(id) => self.variables.entry(*id).or_default().add(used),
            ExprKind::ContextItem => self.focus.add(used),
            ExprKind::Step { axis, predicates, .. } => {
                let is_inward = matches!(
                    axis,
                    Axis::Child
                        | Axis::Attribute
                        | Axis::Descendant
                        | Axis::DescendantOrSelf
                        | Axis::SelfNode
                );
                predicates.iter_mut().for_each(|predicate| used.add(self.focused(predicate, Use::default())));
                self.focus.add(match conditions::child_name(expr) {
                    _ if used.identity || !is_inward => Use::identity(),
                    Some(name) => Use { children: [name.into()].into(), ..Use::default() },
                    None => Use::value(),
                });
            }
            ExprKind::Path(start, step) => {
                let inner = if matches!(step.kind, ExprKind::Step { .. }) { used } else { Use::identity() };
                let each = self.focused(step, inner);
                self.visit(start, Use { sorted: true, ..each });
            }
            ExprKind::Map(items, body) => {
                let each = self.focused(body, used.of_part());
                self.visit(items, each);
            }
            ExprKind::Filter(items, predicate) => {
                used.add(self.focused(predicate, Use::default()));
                self.visit(items, used);
            }
            ExprKind::If(test, then, otherwise) => {
                self.visit(test, Use::default());
                [then, otherwise].into_iter().for_each(|branch| self.visit(branch, used.clone()));
            }
            ExprKind::Quantified { var, source, test, .. } => {
                self.visit(test, Use::default());
                let each = self.variables.remove(&var.id).unwrap_or_default().of_each();
                self.visit(source, each);
            }
            ExprKind::Flwor { clauses, ret } => self.flwor(clauses, ret, &used),
            ExprKind::Sequence(_) => self.children(expr, &used.of_part()),
            ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => self.children(expr, &Use::default()),
            ExprKind::Binary(
                BinaryOp::Value(_) | BinaryOp::General(_) | BinaryOp::Arithmetic(_) | BinaryOp::Range,
                ..,
            )
            | ExprKind::Unary { .. }
            | ExprKind::Cast(..)
            | ExprKind::Castable(..)
            | ExprKind::Element(_)
            | ExprKind::Attribute(..)
            | ExprKind::Document(_)
            | ExprKind::Text(_) => self.children(expr, &Use::value()),
            _ => self.function(expr, used),
        }
    }

    fn function(&mut self, expr: &mut Expr, used: Use) {
        let (name, args) = standard_call(expr).unwrap_or_default();
        let aggregated = self.aggregate(name, args);
        let (first, limit) = match (name, args) {
            ("position" | "last" | "true" | "false", _) => return,
            ("count", _) => (Use::default(), None),
            ("exists" | "empty" | "not" | "boolean", _) => (Use::default(), Some(1)),
            ("head", _) => (used, Some(1)),
            ("tail" | "reverse" | "subsequence", [_] | [_, _]) => (used, None),
            ("subsequence", [_, from, length]) => (
                used,
                whole_number(from)
                    .zip(whole_number(length))
                    .and_then(|(from, length)| from.checked_add(length)?.checked_sub(1)),
            ),
            _ if BY_VALUE.split(' ').any(|known| known == name) => {
                self.focus.whole |= args.is_empty();
                (Use::value(), None)
            }
            _ => {
                let is_leaf = matches!(expr.kind, ExprKind::Root) || expr.standard_function().is_some();
                self.focus.identity |=
                    is_leaf && (args.len() < 2 && expr.uses_focus() || name == "function-lookup");
                return self.children(expr, &Use::identity());
            }
        };
        for (index, arg) in expr.children_mut().into_iter().enumerate() {
            if index > 0 || !self.rows(arg, &first, limit, None) {
                self.visit(arg, if index == 0 { first.clone() } else { Use::value() });
            }
        }
        if let Some((request, operands)) = aggregated {
            let (span, asked) = (expr.span.clone(), call(&request, operands, &expr.span));
            self.names.push(Name::local_only("pushed"));
            *expr = selection::unless_declined(asked, VarId(self.names.len() as u32 - 1), expr.take(), span);
        }
    }

    fn aggregate(&self, name: &str, args: &[Expr]) -> Option<(Request, Operands)> {
        let function = match name {
            "count" => Aggregate::Count,
            "sum" => Aggregate::Sum,
            "avg" => Aggregate::Avg,
            "min" => Aggregate::Min,
            "max" => Aggregate::Max,
            _ => return None,
        };
        let [items] = args else { return None };
        let (selection, column) = match (&items.kind, Selection::of(items)) {
            (_, Some(selection)) => (selection, None),
            (ExprKind::Path(rows, step), _) => (Selection::of(rows)?, Some(column_of(step, None)?)),
            _ => return None,
        };
        let (request, operands) = selection.is_filter().then(|| selection.request(self.plain, None))?;
        Some((Request { aggregate: Some((function, column)), ..request }, operands))
    }

    fn flwor(&mut self, clauses: &mut [Clause], ret: &mut Expr, used: &Use) {
        let mut joined = conditions::of_clauses(clauses, self.plain);
        let first = clauses.first().and_then(|clause| clause.binds().first().copied());
        let groups = clauses.iter().any(|clause| matches!(clause, Clause::GroupBy { .. }));
        self.visit(ret, used.of_part());
        for (index, clause) in clauses.iter_mut().enumerate().rev() {
            match clause {
                Clause::For { var, source, .. } => {
                    let each = self.variables.remove(&var.id).unwrap_or_default();
                    let all = if groups && index == 0 { each } else { each.of_each() };
                    if !self.rows(source, &all, None, joined.remove(&index)) {
                        self.visit(source, all);
                    }
                }
                Clause::Let { var, value } => {
                    let all = self.variables.remove(&var.id).unwrap_or_default();
                    self.visit(value, all);
                }
                Clause::Where(test) => self.visit(test, Use::default()),
                Clause::OrderBy(keys) => {
                    keys.iter_mut().for_each(|key| self.visit(&mut key.key, Use::value()))
                }
                Clause::GroupBy { keys, others } => {
                    keys.iter().for_each(|key| self.variables.entry(key.from).or_default().whole = true);
                    for other in others {
                        // Only the first clause's items all come from one fetch.
                        let group = self.variables.remove(&other.to).unwrap_or_default();
                        let group = if Some(other.from) == first { group } else { group.of_part() };
                        self.variables.entry(other.from).or_default().add(group);
                    }
                }
                other => other.children_mut().into_iter().for_each(|part| self.visit(part, Use::identity())),
            }
        }
    }
}
