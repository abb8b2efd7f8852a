//! Works out at the source what a join computes from one side's items, and ships only the results.
//!
//! ```text
//! for $a in A, $b in B where $a/@k = $b/@k return string-length($b/text)
//!   =>   for $a in receive(c1), $b in receive(c2) where $a/@k = $b?1 return $b?2
//!        p2: for $b in B return [data($b/@k), string-length($b/text)] -> c2
//! ```
//!
//! Sound if the join takes only values and copies from those items. It is done for items that the
//! query might never have reached, so the nodes are tentative.

use axml_syntax::{Clause, Expr, ExprKind};
use axml_xdm::recurse;
use axml_xquery::analysis::{Purity, standard_call, yields};
use axml_xquery::substitute;

use super::Rule;
use crate::clauses::groups;
use crate::columns::{Columns, Need, Subject};
use crate::joins::{Joins, filtered_range, range_of};
use crate::normalise::drop_unused_lets;
use crate::planner::Planner;
use crate::skeleton::Skeleton;

pub const RULE: Rule = Rule { name: "push-map" };

/// Gives a row to each range that gains by it, and tells whether any did.
pub fn apply(planner: &mut Planner, joins: &mut Joins, rest: &mut Expr, need: Need) -> bool {
    let mut fired = false;
    for (index, range) in joins.ranges.iter_mut().enumerate() {
        let uses = rest.walk().filter(|part| range_of(part) == Some(index)).count();
        if !range.remote || range.values_only || uses != 1 {
            continue;
        }
        let mut rewritten = rest.clone();
        drop_unused_lets(&mut rewritten, &planner.purities);
        let mut rows = Rows { planner, range: index, item: range.item(), columns: Columns::default() };
        if rows.visit(&mut rewritten, need).is_some() && rows.columns.values.iter().any(condenses) {
            (range.row, *rest, fired) = (Some(rows.columns.row(&range.expr.span)), rewritten, true);
            planner.fire(&RULE);
        }
    }
    fired
}

/// Whether a column may be much smaller than the projection that would stand for it.
fn condenses(column: &Expr) -> bool {
    match (&column.kind, standard_call(column)) {
        (_, Some(("data" | "string" | "number", [inner]))) => condenses(inner),
        (ExprKind::Cast(inner, _), _) => condenses(inner),
        (ExprKind::Binary(_, a, b), _) => condenses(a) || condenses(b),
        (ExprKind::Map(base, each) | ExprKind::Path(base, each), _) if !each.uses_focus() => condenses(base),
        _ => !matches!(Skeleton::of(column).start.kind, ExprKind::Var(_) | ExprKind::Literal(_)),
    }
}

struct Rows<'a, 'p> {
    planner: &'a Planner<'p>,
    range: usize,
    /// The range's item, in terms of which the columns are written.
    item: Expr,
    columns: Columns,
}

impl Rows<'_, '_> {
    fn is_range(&self, expr: &Expr) -> bool {
        filtered_range(expr) == Some(self.range)
    }

    fn with_focus(&mut self, expr: &mut Expr, need: Need) -> Option<()> {
        let row = Expr::new(ExprKind::ContextItem, expr.span.clone());
        self.columns.extract(self.planner, expr, need, &Subject::Focus(self.item.clone()), &row)
    }

    fn filters(&mut self, mut expr: &mut Expr) -> Option<()> {
        loop {
            let need = Need::Items.of_children(expr).pop();
            let ExprKind::Filter(base, test) = &mut expr.kind else { return Some(()) };
            self.with_focus(test, need?)?;
            expr = base;
        }
    }

    /// Rewrites the expression that uses the range. Fails if that is not one of the known ways.
    fn visit(&mut self, expr: &mut Expr, need: Need) -> Option<()> {
        let needs = need.of_children(expr);
        let counts = matches!(standard_call(expr), Some(("count" | "exists" | "empty", _)));
        let loops = |clause: &Clause| matches!(clause, Clause::For { source, .. } if self.is_range(source));
        match &mut expr.kind {
            ExprKind::Call(_, arguments) if counts && self.is_range(&arguments[0]) => {
                self.filters(&mut arguments[0])
            }
            ExprKind::Map(base, each) if self.is_range(base) => {
                self.with_focus(each, needs[1]).and(self.filters(base))
            }
            ExprKind::Path(base, each) if self.is_range(base) && yields(each).is_atomic() => {
                expr.kind = ExprKind::Map(base.take().into(), each.take().into());
                self.visit(expr, need)
            }
            ExprKind::Flwor { clauses, ret } if clauses.iter().any(loops) => {
                let at = clauses.iter().position(loops)?;
                let mut tail = clauses.split_off(at + 1);
                self.bind(&mut clauses[at], &mut tail, ret, *needs.last()?)?;
                clauses.extend(tail);
                Some(())
            }
            _ => {
                let holds = |child: &Expr| child.walk().any(|part| range_of(part) == Some(self.range));
                let (child, need) =
                    expr.children_mut().into_iter().zip(needs).find(|(child, _)| holds(child))?;
                recurse(|| self.visit(child, need))
            }
        }
    }

    fn bind(
        &mut self,
        clause: &mut Clause,
        tail: &mut Vec<Clause>,
        ret: &mut Expr,
        need: Need,
    ) -> Option<()> {
        let Clause::For { var, allowing_empty: false, source, .. } = clause else { return None };
        var.ty.is_none().then(|| self.filters(source))??;
        // A variable that names nodes of the item is written out, so that its uses can be columns.
        let is_alias = |clause: &Clause, tail: &[Clause]| {
            matches!(clause, Clause::Let { var: alias, value }
                if alias.ty.is_none() && value.free_vars().into_iter().eq([var.id]) && !value.uses_focus()
                    && !yields(value).is_atomic() && self.planner.purities.of(value) == Purity::Pure
                    && self.planner.is_portable(value) && !tail.iter().any(|later| groups(later, alias.id)))
        };
        if let Some(at) = tail.iter().position(|clause| is_alias(clause, tail))
            && let Clause::Let { var: alias, value } = tail.remove(at)
        {
            let uses = tail.iter_mut().flat_map(Clause::children_mut).chain([&mut *ret]);
            uses.for_each(|part| substitute(part, alias.id, &value));
        }
        let row = Expr::new(ExprKind::Var(var.id), source.span.clone());
        self.columns.extract_tail(self.planner, (tail, ret, need), [var.id].into(), &row)?;
        self.columns.values.iter_mut().for_each(|column| substitute(column, var.id, &self.item));
        Some(())
    }
}
