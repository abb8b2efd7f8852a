//! Reads predicates and `where` clauses as conditions on columns.

use std::collections::HashMap;

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::{Comparison, NodeTest};
use axml_xquery::analysis::standard_call;
use axml_xquery::conjuncts;

use super::selection::Selection;
use crate::request::{Condition, Request, Rows};

/// The most tables of one FLWOR that are joined in the database, and how deep a condition is read.
const MAX_JOINED: usize = 5;
const MAX_DEPTH: usize = 12;

/// The expressions that columns are compared with, evaluated before the table is read.
pub type Operands = Vec<Expr>;

/// The name in a step to children in no namespace.
pub fn child_name(step: &Expr) -> Option<&str> {
    let ExprKind::Step { axis: Axis::Child, test: NodeTest::Element(Some(name), None), .. } = &step.kind
    else {
        return None;
    };
    name.uri().is_empty().then(|| name.local())
}

/// The column that an expression reads of the row in a variable, or else of the focus.
pub fn column_of(expr: &Expr, row: Option<VarId>) -> Option<String> {
    let step = match (&expr.kind, row) {
        (ExprKind::Path(start, step), Some(row)) if matches!(start.kind, ExprKind::Var(id) if id == row) => {
            step
        }
        (ExprKind::Path(start, step), None) if matches!(start.kind, ExprKind::ContextItem) => step,
        (_, None) => expr,
        _ => return None,
    };
    child_name(step).filter(|_| step.children().is_empty()).map(Into::into)
}

pub struct Reader<'a> {
    /// Strings compare by code point.
    pub plain: bool,
    pub operands: Operands,
    /// The variables that have no value yet when the table is read.
    pub unbound: &'a [VarId],
}

impl Reader<'_> {
    /// Whether it can be evaluated early: it is cheap, binds nothing, and needs nothing that comes later.
    fn is_operand(&self, expr: &Expr) -> bool {
        let is_simple = |part: &Expr| match &part.kind {
            ExprKind::Var(id) => !self.unbound.contains(id),
            ExprKind::Unary { operand, .. } => matches!(operand.kind, ExprKind::Literal(_)),
            ExprKind::Literal(_) | ExprKind::Global(_) | ExprKind::Sequence(_) | ExprKind::Path(..) => true,
            ExprKind::Step { predicates, .. } => predicates.is_empty(),
            _ => matches!(standard_call(part), Some(("data" | "string" | "number" | "concat", _))),
        };
        expr.walk().all(is_simple) && !expr.uses_focus()
    }

    pub fn condition(&mut self, test: &Expr, row: Option<VarId>, depth: usize) -> Condition {
        if let Some(column) = column_of(test, row) {
            return Condition::Present(column);
        }
        let present = |cell| column_of(cell, row).map_or(Condition::Unknown, Condition::Present);
        match (&test.kind, standard_call(test)) {
            _ if depth > MAX_DEPTH => Condition::Unknown,
            (ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), a, b), _) => {
                let parts = [a, b].map(|part| self.condition(part, row, depth + 1)).into();
                if *op == BinaryOp::And { Condition::And(parts) } else { Condition::Or(parts) }
            }
            (ExprKind::Binary(op @ (BinaryOp::General(how) | BinaryOp::Value(how)), a, b), _)
                if self.plain =>
            {
                let read = |(cell, how, other): (&Expr, Comparison, &Expr)| {
                    Some((column_of(cell, row).filter(|_| self.is_operand(other))?, how, other.clone()))
                };
                let sides = [(&**a, *how, &**b), (&**b, how.flip(), &**a)];
                let Some((column, relation, operand)) = sides.into_iter().find_map(read) else {
                    return Condition::Unknown;
                };
                self.operands.push(operand);
                let (value, general) = (self.operands.len() - 1, matches!(op, BinaryOp::General(_)));
                Condition::Compare { column, relation, value, general }
            }
            (_, Some(("not", [inner]))) => Condition::Not(Box::new(self.condition(inner, row, depth + 1))),
            (_, Some(("exists", [cell]))) => present(cell),
            (_, Some(("empty", [cell]))) => Condition::Not(Box::new(present(cell))),
            _ => Condition::Unknown,
        }
    }
}

/// A `for` over rows, with every test that its row must pass, each with how that names the row.
struct Source<'a> {
    clause: usize,
    var: VarId,
    selection: Selection<'a>,
    tests: Vec<(Expr, Option<VarId>)>,
}

impl Source<'_> {
    fn database(&self) -> Option<&str> {
        self.selection.table.split_once('/').map(|(database, _)| database)
    }

    /// The columns of this source and of another that one of its tests equates.
    fn link(&self, other: &Source) -> Option<(String, String)> {
        self.tests.iter().filter(|_| self.database() == other.database()).find_map(|(test, row)| {
            let ExprKind::Binary(BinaryOp::General(Comparison::Eq) | BinaryOp::Value(Comparison::Eq), a, b) =
                &test.kind
            else {
                return None;
            };
            [(a, b), (b, a)]
                .into_iter()
                .find_map(|(own, theirs)| column_of(own, *row).zip(column_of(theirs, Some(other.var))))
        })
    }

    /// Its own conditions, and that it has a partner in each table that it is joined to.
    fn rows(&self, reader: &mut Reader, others: &mut Vec<&Source>) -> Rows {
        let mut rows = self.selection.rows();
        rows.conditions.extend(self.tests.iter().map(|(test, row)| reader.condition(test, *row, 0)));
        let link =
            |other: &Source| self.link(other).or_else(|| other.link(self).map(|(key, column)| (column, key)));
        while let Some((index, (column, key))) =
            others.iter().enumerate().find_map(|(i, other)| Some((i, link(other)?)))
        {
            let other = others.remove(index).rows(reader, others);
            rows.conditions.push(Condition::Joins { column, other, key });
        }
        rows
    }
}

/// The requests of the `for` clauses that later clauses narrow, by their places.
pub fn of_clauses(clauses: &[Clause], plain: bool) -> HashMap<usize, (Request, Operands)> {
    // Past any other clause, a tuple that is dropped later has already been counted or grouped.
    let is_open = |clause: &&Clause| {
        matches!(clause, Clause::For { .. } | Clause::Let { .. } | Clause::Where(_) | Clause::OrderBy(_))
    };
    let open: Vec<_> = clauses.iter().take_while(is_open).collect();
    let source = |index: usize| {
        let Clause::For { var, at: None, allowing_empty: false, source } = &clauses[index] else {
            return None;
        };
        let selection = Selection::of(source).filter(Selection::is_filter)?;
        let own = selection.predicates.iter().map(|predicate| (*predicate, None));
        let later = open[index..].iter().filter_map(|clause| match clause {
            Clause::Where(test) => Some((test, Some(var.id))),
            _ => None,
        });
        let tests = own
            .chain(later)
            .flat_map(|(test, row)| conjuncts(test.clone()).into_iter().map(move |part| (part, row)));
        Some(Source { clause: index, var: var.id, tests: tests.collect(), selection })
    };
    let sources: Vec<_> = (0..open.len()).filter_map(source).take(MAX_JOINED).collect();
    let request = |source: &Source| {
        // A row of the same database is reached by the join, and not by one statement for each.
        let partners =
            sources.iter().filter(|other| other.database() == source.database()).map(|other| other.var);
        let unbound: Vec<_> =
            clauses[source.clause..].iter().flat_map(Clause::binds).chain(partners).collect();
        let mut reader = Reader { plain, operands: Vec::new(), unbound: &unbound };
        let mut others = sources.iter().filter(|other| plain && other.clause != source.clause).collect();
        let rows = source.rows(&mut reader, &mut others);
        (source.clause, (Request { rows, ..Request::default() }, reader.operands))
    };
    sources.iter().map(request).collect()
}
