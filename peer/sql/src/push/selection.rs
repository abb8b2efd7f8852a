//! Recognises `doc("sql:db/table")/table/row[...]`, and writes the calls that stand in for its `doc`.

use axml_syntax::{Axis, BinaryOp, Binding, Callee, Clause, Expr, ExprKind, Span, VarId};
use axml_tree::Name;
use axml_xdm::{Atomic, Comparison, NodeTest, ns};
use axml_xquery::analysis::{is_positional, standard_call};

use super::conditions::{Operands, Reader, child_name};
use crate::request::{Request, Rows};
use crate::{SCHEME, SERVICE};

/// The name in a call of `doc` for a table.
pub fn table_name(expr: &Expr) -> Option<&str> {
    let ("doc", [name]) = standard_call(expr)? else { return None };
    name.as_string().filter(|name| name.starts_with(SCHEME))
}

pub fn whole_number(expr: &Expr) -> Option<u32> {
    let ExprKind::Literal(Atomic::Integer(whole)) = expr.kind else { return None };
    whole.try_into().ok()
}

/// The rows of a table that pass some predicates.
pub struct Selection<'a> {
    pub table: &'a str,
    anywhere: bool,
    pub predicates: Vec<&'a Expr>,
}

/// The predicates of a step to children of this name, or of any.
fn children_named<'a>(step: &'a Expr, name: &str) -> Option<&'a [Expr]> {
    let ExprKind::Step { axis: Axis::Child, test, predicates } = &step.kind else { return None };
    (matches!(test, NodeTest::Element(None, None)) || child_name(step) == Some(name)).then_some(predicates)
}

impl<'a> Selection<'a> {
    pub fn of(mut expr: &'a Expr) -> Option<Self> {
        let mut filters = Vec::new();
        while let ExprKind::Filter(base, predicate) = &expr.kind {
            filters.push(&**predicate);
            expr = base;
        }
        let ExprKind::Path(start, rows) = &expr.kind else { return None };
        let ExprKind::Path(table, root) = &start.kind else { return None };
        let anywhere = match &root.kind {
            ExprKind::Step { axis: Axis::DescendantOrSelf, test: NodeTest::Any, predicates } => {
                (predicates.is_empty() && child_name(rows) == Some("row")).then_some(true)?
            }
            _ => children_named(root, "table")?.is_empty().then_some(false)?,
        };
        let predicates = children_named(rows, "row")?.iter().chain(filters.into_iter().rev()).collect();
        Some(Self { table: table_name(table)?, anywhere, predicates })
    }

    /// Whether no predicate depends on a row's position.
    pub fn is_filter(&self) -> bool {
        !self.predicates.iter().any(|predicate| is_positional(predicate))
    }

    /// With no conditions yet.
    pub fn rows(&self) -> Rows {
        Rows { table: self.table.into(), anywhere: self.anywhere, conditions: Vec::new() }
    }

    /// `limit` is how many of the selected rows are looked at.
    pub fn request(&self, plain: bool, limit: Option<u32>) -> (Request, Operands) {
        let (mut reader, mut rows) = (Reader { plain, operands: Vec::new(), unbound: &[] }, self.rows());
        let filters = self.predicates.iter().take_while(|predicate| !is_positional(predicate));
        rows.conditions.extend(filters.map(|predicate| reader.condition(predicate, None, 0)));
        let limit =
            self.predicates.get(rows.conditions.len()).map_or(limit, |predicate| last_position(predicate));
        (Request { rows, limit, ..Request::default() }, reader.operands)
    }
}

/// The last position that a predicate can pass.
fn last_position(predicate: &Expr) -> Option<u32> {
    match &predicate.kind {
        ExprKind::Binary(BinaryOp::Value(relation) | BinaryOp::General(relation), left, right)
            if matches!(standard_call(left), Some(("position", _))) =>
        {
            whole_number(right)
                .filter(|_| matches!(relation, Comparison::Eq | Comparison::Lt | Comparison::Le))
        }
        _ => whole_number(predicate),
    }
}

/// The call of `doc` and the predicates of what is known to be a [`Selection`].
pub fn parts(mut expr: &mut Expr) -> (&mut Expr, Vec<&mut Expr>) {
    let mut predicates = Vec::new();
    while matches!(expr.kind, ExprKind::Filter(..) | ExprKind::Path(..)) {
        let is_filter = matches!(expr.kind, ExprKind::Filter(..));
        let [base, rest]: [&mut Expr; 2] =
            expr.children_mut().try_into().expect("both forms have two operands");
        predicates.extend(if is_filter { vec![rest] } else { rest.children_mut() });
        expr = base;
    }
    (expr, predicates)
}

pub fn call(request: &Request, operands: Operands, span: &Span) -> Expr {
    let at = |kind| Expr::new(kind, span.clone());
    let text = serde_json::to_string(request).expect("a request has only text keys");
    let values = (Expr::string("values", span.clone()), at(ExprKind::SquareArray(operands)));
    let args =
        vec![Expr::string(format!("{SERVICE}{text}"), span.clone()), at(ExprKind::NewMap(vec![values]))];
    at(ExprKind::Call(Callee::Builtin(Name::new("axml", ns::AXML, "call")), args))
}

/// `let $id := ASKED return if (exists($id)) then $id?* else OTHERWISE`
pub fn unless_declined(asked: Expr, id: VarId, otherwise: Expr, span: Span) -> Expr {
    let at = |kind| Box::new(Expr::new(kind, span.clone()));
    let is_answered = Box::new(Expr::call("exists", vec![*at(ExprKind::Var(id))], span.clone()));
    let ret =
        at(ExprKind::If(is_answered, at(ExprKind::Lookup(at(ExprKind::Var(id)), None)), Box::new(otherwise)));
    *at(ExprKind::Flwor { clauses: vec![Clause::Let { var: Binding { id, ty: None }, value: asked }], ret })
}
