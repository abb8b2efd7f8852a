//! Cuts an expression over several peers' documents into parts that each read one peer's.

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind};
use axml_xdm::recurse;
use axml_xquery::analysis::{Purity, Yields, is_positional, yields};

use crate::clauses::treats_each_alone;
use crate::planner::Planner;
use crate::template::{flwor, sequence};

/// One stretch of an expression's result.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The peer that can evaluate it. Without one it stays where it is.
    pub site: Option<String>,
    /// Set if every node that it gives is stored by this owner.
    pub owner: Option<String>,
    pub expr: Expr,
}

/// Whether the parts' nodes lie in different documents, in document order.
pub(crate) fn are_ordered(parts: &[Part]) -> bool {
    parts.iter().all(|part| part.owner.is_some()) && parts.is_sorted_by(|a, b| a.owner < b.owner)
}

impl Planner<'_> {
    /// How many of the first clauses make a loop that can be evaluated apart, in parts that `fit`.
    pub fn leading_clauses(&self, clauses: &[Clause], fit: impl Fn(&[Part]) -> bool) -> usize {
        let stands_apart = |length: &usize| {
            let head = flwor(clauses[..*length].to_vec(), Expr::empty(0..0));
            let is_placed = |part: &Part| part.site.is_some() || self.reads(&part.expr).sources.is_empty();
            self.purities.of(&head) < Purity::Acts
                && !self.reads(&head).functions
                && self.split(&head).is_some_and(|parts| parts.iter().all(is_placed) && fit(&parts))
        };
        let first_loop = clauses.iter().position(|clause| matches!(clause, Clause::For { .. }));
        first_loop.and_then(|at| (at + 1..=clauses.len()).take_while(stands_apart).last()).unwrap_or(0)
    }

    /// Parts whose results, one after another, are the result of the closed expression `expr`.
    pub fn split(&self, expr: &Expr) -> Option<Vec<Part>> {
        let reads = self.reads(expr);
        if reads.pinned {
            return None;
        }
        let mut places: Vec<_> =
            reads.sources.iter().map(|source| (self.catalog.site(source), &source.owner)).collect();
        places.dedup();
        if places.len() <= 1 {
            let (site, owner) = places.pop().unzip();
            let owner = owner.filter(|_| self.purities.of(expr) == Purity::Pure).cloned();
            return Some(vec![Part { site: site.flatten(), owner, expr: expr.clone() }]);
        }
        recurse(|| self.split_by_form(expr))
    }

    fn split_by_form(&self, expr: &Expr) -> Option<Vec<Part>> {
        let stays_in = |rest: &Expr| self.reads(rest).is_self_contained();
        let parts = match &expr.kind {
            ExprKind::Sequence(members) => {
                let parts = members.iter().map(|member| self.split(member)).collect::<Option<Vec<_>>>()?;
                return Some(merged(parts.concat()));
            }
            ExprKind::Binary(BinaryOp::Union, a, b) => {
                let mut parts = by_owner([self.split(a)?, self.split(b)?].concat())?;
                for part in &mut parts {
                    let (span, nothing) = (expr.span.clone(), Expr::empty(expr.span.clone()));
                    part.expr = Expr::new(
                        ExprKind::Binary(BinaryOp::Union, part.expr.take().into(), nothing.into()),
                        span,
                    );
                }
                return Some(parts);
            }
            ExprKind::Binary(op @ (BinaryOp::Intersect | BinaryOp::Except), a, b) => {
                let (mut parts, others) = (by_owner(self.split(a)?)?, by_owner(self.split(b)?)?);
                for part in &mut parts {
                    let other = others.iter().find(|other| other.owner == part.owner);
                    if other.is_some_and(|other| other.site != part.site) {
                        return None;
                    }
                    let other =
                        other.map_or_else(|| Expr::empty(expr.span.clone()), |other| other.expr.clone());
                    part.expr = Expr::new(
                        ExprKind::Binary(*op, part.expr.take().into(), other.into()),
                        expr.span.clone(),
                    );
                }
                return Some(parts);
            }
            ExprKind::Filter(base, test) if stays_in(test) && !is_positional(test) => self.split(base)?,
            ExprKind::Map(base, each) if stays_in(each) && !each.uses_position() => self.split(base)?,
            ExprKind::Path(base, step) if stays_in(step) && !step.uses_position() => match yields(step) {
                kind if kind.is_atomic() => self.split(base)?,
                Yields::Nodes if self.purities.of(step) == Purity::Pure => by_owner(self.split(base)?)?,
                _ if matches!(step.kind, ExprKind::Element(_)) => self.split(base)?,
                _ => return None,
            },
            ExprKind::Flwor { clauses, ret } if stays_in(ret) => self.split_tuples(clauses)?,
            _ => return None,
        };
        let pure = self.purities.of(expr) == Purity::Pure;
        let rebuilt =
            |part: Part| Part { expr: self.over(expr, &part), owner: part.owner.filter(|_| pure), ..part };
        Some(parts.into_iter().map(rebuilt).collect())
    }

    /// The parts of the first clause's source, if the clauses treat each of its items on its own.
    pub fn split_tuples(&self, clauses: &[Clause]) -> Option<Vec<Part>> {
        let [Clause::For { at: None, allowing_empty: false, source, .. }, rest @ ..] = clauses else {
            return None;
        };
        let alone = |clause: &Clause| {
            treats_each_alone(clause)
                && clause.children().into_iter().all(|child| self.reads(child).is_self_contained())
        };
        rest.iter().all(alone).then(|| self.split(source))?
    }
}

/// Document order is by owner first, so nodes that are about to be sorted can be grouped that way.
fn by_owner(mut parts: Vec<Part>) -> Option<Vec<Part>> {
    parts.sort_by(|a, b| a.owner.cmp(&b.owner));
    Some(merged(parts)).filter(|parts| are_ordered(parts))
}

/// Joins neighbours that have the same site and owner.
fn merged(parts: Vec<Part>) -> Vec<Part> {
    let runs = parts.chunk_by(|a, b| (&a.site, &a.owner) == (&b.site, &b.owner));
    runs.map(|run| {
        let expr = sequence(run.iter().map(|part| part.expr.clone()).collect(), &run[0].expr.span);
        Part { expr, site: run[0].site.clone(), owner: run[0].owner.clone() }
    })
    .collect()
}
