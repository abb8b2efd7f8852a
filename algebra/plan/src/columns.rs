//! Rows: arrays of all that a query needs of some items, which travel in place of the items.

use std::collections::{BTreeSet, HashMap};

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, Focus, VarId};
use axml_xdm::{ItemType, recurse};
use axml_xquery::analysis::{Yields, builtin, is_positional, standard_call, yields};

use crate::clauses::groups;
use crate::joins::{reads_focus_itself, with_focus};
use crate::planner::Planner;
use crate::template::{array, member};
use crate::usage::Usage;

/// What a query takes from the result of a subexpression.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// The items themselves, with the identity and surroundings of nodes.
    Items,
    Copies,
    /// Only the atomised values.
    Values,
    /// Only the effective boolean value.
    Truth,
}

impl Need {
    pub fn of(usage: Usage) -> Self {
        if usage.copied { Self::Copies } else { Self::Items }
    }

    /// The need for each child of `expr`, in the order of [`Expr::children`].
    pub fn of_children(self, expr: &Expr) -> Vec<Self> {
        let passed = |copied| Usage { once: false, copied }.of_children(expr);
        let inherit = |(with, without): (Usage, Usage)| match (with.copied, without.copied) {
            (_, true) => Self::Copies,
            (true, _) if self != Self::Truth => self,
            _ => Self::Items,
        };
        let mut needs: Vec<_> = passed(true).into_iter().zip(passed(false)).map(inherit).collect();
        match &expr.kind {
            ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => needs.fill(Self::Truth),
            ExprKind::Binary(BinaryOp::General(_) | BinaryOp::Value(_) | BinaryOp::Arithmetic(_), ..)
            | ExprKind::Unary { .. }
            | ExprKind::Cast(..)
            | ExprKind::Attribute(..)
            | ExprKind::Text(_) => needs.fill(Self::Values),
            ExprKind::If(..) => needs[0] = Self::Truth,
            ExprKind::Quantified { .. } => needs[1] = Self::Truth,
            ExprKind::Filter(_, test) => {
                // Atomising an array would change the positions of the items after it.
                needs[0] = if needs[0] == Self::Values { Self::Copies } else { needs[0] };
                needs[1] = if is_positional(test) { Self::Items } else { Self::Truth };
            }
            ExprKind::Flwor { clauses, .. } => {
                let own =
                    clauses.iter().flat_map(|clause| vec![Self::of_clause(clause); clause.children().len()]);
                needs.iter_mut().zip(own).for_each(|(need, own)| *need = own);
            }
            ExprKind::Call(..) => {
                for (index, need) in needs.iter_mut().enumerate() {
                    let is_atomised = builtin(expr)
                        .is_some_and(|call| matches!(call.param(index).item, ItemType::Atomic(_)));
                    *need = match (standard_call(expr), *need) {
                        (Some(("not" | "boolean", _)), _) => Self::Truth,
                        _ if is_atomised => Self::Values,
                        (_, Self::Values) => Self::Copies,
                        (_, need) => need,
                    };
                }
            }
            _ => {}
        }
        needs
    }

    pub fn of_clause(clause: &Clause) -> Self {
        match clause {
            Clause::Where(_) => Self::Truth,
            Clause::OrderBy(_) => Self::Values,
            _ => Self::Items,
        }
    }

    /// What can travel as a copy and still meet this need for `expr`.
    pub fn travelling(self, expr: &Expr) -> Option<Expr> {
        let call = |name| Some(Expr::call(name, vec![expr.clone()], expr.span.clone()));
        match (self, yields(expr)) {
            (Self::Truth, Yields::Nodes) => call("exists"),
            (_, kind) if kind.is_atomic() => Some(expr.clone()),
            (Self::Truth, _) => call("boolean"),
            (Self::Values, _) => call("data"),
            (Self::Copies, _) => Some(expr.clone()),
            (Self::Items, _) => None,
        }
    }

    /// `arrived` stands for `sent`. This lets later rules see again what kind of items it has.
    pub fn restored(self, arrived: Expr, sent: &Expr) -> Expr {
        let span = sent.span.clone();
        match self {
            Self::Truth => Expr::call("boolean", vec![arrived], span),
            _ if yields(sent).is_atomic() => Expr::call("data", vec![arrived], span),
            _ => arrived,
        }
    }
}

/// What a row stands for.
pub(crate) enum Subject {
    Variables(BTreeSet<VarId>),
    /// The focus, which the columns read from this expression.
    Focus(Expr),
}

/// The columns of a row, as they are found.
#[derive(Default)]
pub(crate) struct Columns {
    pub values: Vec<Expr>,
    /// Nodes may not be columns, even where copies would do.
    atomic: bool,
    /// By a column's variables and text.
    positions: HashMap<(BTreeSet<VarId>, String), usize>,
}

impl Columns {
    pub fn atomic() -> Self {
        Self { atomic: true, ..Self::default() }
    }

    pub fn row(&self, span: &axml_syntax::Span) -> Expr {
        array(self.values.clone(), span)
    }

    /// Rewrites `expr` to read all that it needs of the subject from `row`. Fails if it needs more
    /// than can travel.
    pub fn extract(
        &mut self,
        planner: &Planner,
        expr: &mut Expr,
        need: Need,
        subject: &Subject,
        row: &Expr,
    ) -> Option<()> {
        let (free, uses_focus) = (expr.free_vars(), expr.uses_focus());
        let (is_used, is_alone) = match subject {
            Subject::Variables(ids) => (!free.is_disjoint(ids), free.is_subset(ids) && !uses_focus),
            Subject::Focus(_) => (uses_focus, free.is_empty() && !expr.uses_position()),
        };
        if !is_used {
            return Some(());
        }
        let value = (is_alone && planner.is_portable(expr)).then(|| need.travelling(expr)).flatten();
        if let Some(value) = value.filter(|value| !self.atomic || yields(value).is_atomic()) {
            let column = match subject {
                Subject::Focus(item) => with_focus(item.clone(), value.clone()),
                Subject::Variables(_) => value.clone(),
            };
            *expr = need.restored(member(row, self.add(planner, column)), &value);
            return Some(());
        }
        if is_opaque(expr, subject) {
            return None;
        }
        let mut children = Vec::new();
        let needs = need.of_children(expr);
        expr.each_child_mut(&mut |child, focus| children.push((child, focus)));
        let sees_subject = |focus: Focus| focus == Focus::Same || matches!(subject, Subject::Variables(_));
        (children.into_iter().zip(needs).filter(|((_, focus), _)| sees_subject(*focus)))
            .try_for_each(|((child, _), need)| recurse(|| self.extract(planner, child, need, subject, row)))
    }

    /// [`Self::extract`] for the clauses that follow those that bind the variables, and their result.
    pub fn extract_tail(
        &mut self,
        planner: &Planner,
        (clauses, ret, need): (&mut [Clause], &mut Expr, Need),
        variables: BTreeSet<VarId>,
        row: &Expr,
    ) -> Option<()> {
        if clauses.iter().any(|clause| variables.iter().any(|id| groups(clause, *id))) {
            return None;
        }
        let subject = Subject::Variables(variables);
        for clause in clauses {
            let need = Need::of_clause(clause);
            (clause.children_mut().into_iter())
                .try_for_each(|part| self.extract(planner, part, need, &subject, row))?;
        }
        self.extract(planner, ret, need, &subject, row)
    }

    /// The column's position.
    fn add(&mut self, planner: &Planner, column: Expr) -> usize {
        let text = (column.free_vars(), axml_syntax::print_expr(&planner.module, &column));
        *self.positions.entry(text).or_insert_with(|| {
            self.values.push(column);
            self.values.len()
        })
    }
}

/// Whether the expression itself reads the subject, or gives its parts another static context.
fn is_opaque(expr: &Expr, subject: &Subject) -> bool {
    match (&expr.kind, subject) {
        (ExprKind::Var(_), _) => true,
        (ExprKind::Element(element), _) => !element.namespaces.is_empty(),
        (_, Subject::Focus(_)) if !matches!(standard_call(expr), Some(("position" | "last", _))) => {
            reads_focus_itself(expr)
        }
        _ => false,
    }
}
