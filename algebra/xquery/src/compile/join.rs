//! Finds joins: a source that a loop does not change, filtered by comparison with a value that it does.

use axml_syntax::{BinaryOp, Expr, ExprKind, Span};
use axml_xdm::{Comparison, Result};

use super::Compiler;
use super::path::{LastStep, indexable, is_small};
use super::scope::Reach;
use crate::analysis::{Keyed, Purity, keyed, steps_of};
use crate::ops::join::Join;
use crate::runtime::BoxOp;

/// So many probes go to the document's own index before a table is worth building.
const LOOK_UPS: usize = 16;
/// So many probes scan, where the table would be built anew for each turn of an outer loop.
const SCANS: usize = 4;

impl Compiler<'_> {
    /// Compiles `filtered(conditions)` as a join, if it is one. No condition is positional.
    pub(super) fn join(
        &mut self,
        filtered: &dyn Fn(Vec<Expr>) -> Expr,
        conditions: &[Expr],
        span: &Span,
    ) -> Result<Option<BoxOp>> {
        let candidates: Vec<_> = match self.scope.level {
            0 => return Ok(None),
            _ => conditions
                .iter()
                .enumerate()
                .filter_map(|(at, condition)| Some((at, keyed(condition)?)))
                .collect(),
        };
        let Some((first, found)) = candidates.first() else { return Ok(None) };
        let invariance = self.invariance(&filtered(Vec::new()));
        // A recursion that hands a list on is a loop too.
        let follows_source = invariance.is_none()
            && self.optimises()
            && self.scope.is_argument(&filtered(Vec::new()))
            && (*first, found.op) == (0, Comparison::Eq)
            && is_small(&filtered(conditions[..1].to_vec()));
        let Some(base) = invariance.or(follows_source.then(Reach::default)) else { return Ok(None) };
        let candidates = if follows_source { &candidates[..1] } else { &candidates };
        // A range takes no memory, and its table could take any amount.
        if matches!(filtered(Vec::new()).kind, ExprKind::Binary(BinaryOp::Range, ..)) {
            return Ok(None);
        }
        let is_steady =
            |expr: &Expr, level| self.scope.variable_level(expr) <= level && self.purities.is_reusable(expr);
        let plan = |(at, found): &(usize, Keyed)| {
            let level = base.level.max(self.scope.variable_level(&found.key));
            let varies = level < self.scope.level && self.scope.variable_level(found.probe) > level;
            // A key is computed ahead of the conditions that vary, so it must not need them as guards.
            let is_safe = conditions[..*at].iter().all(|earlier| is_steady(earlier, level))
                || steps_of(&found.key).is_some();
            let is_quiet =
                self.purities.is_reusable(&found.key) && self.purities.of(found.probe) != Purity::Acts;
            (varies && is_safe && is_quiet && found.op != Comparison::Ne).then_some(level)
        };
        let plans = candidates.iter().filter_map(|candidate| Some((candidate, plan(candidate)?)));
        let Some(((at, found), level)) = plans.min_by_key(|((_, found), _)| found.op != Comparison::Eq)
        else {
            return Ok(None);
        };
        let steady = conditions[..*at].iter().take_while(|earlier| is_steady(earlier, level)).count();
        let source = filtered(conditions[..steady].to_vec());
        let whole = filtered([&conditions[..steady], &conditions[*at..=*at]].concat());

        let kind = if found.op == Comparison::Eq { "hash" } else { "sorted" };
        self.note(|show| {
            format!(
                "{kind} join {} on {} {} {}",
                show(&source),
                show(&found.key),
                found.op.symbol(),
                show(found.probe)
            )
        });
        let (cache, (source, (key, key_cells))) = self.cached(Reach { level, ..base }, |this| {
            this.quietly(|this| Ok((this.expr(&source)?, this.for_each_focus(|this| this.expr(&found.key))?)))
        })?;
        let join = Join {
            source,
            key,
            key_cells,
            op: found.op,
            general: found.general,
            probe: self.quietly(|this| this.expr(found.probe))?,
            at_first: self.quietly(|this| this.first_probes(&whole, level.max(follows_source.into())))?,
            cache,
            follows_source,
            statics: self.statics.clone(),
            span: span.clone(),
        };
        self.filtered(Box::new(join), &[&conditions[steady..*at], &conditions[at + 1..]].concat(), span)
            .map(Some)
    }

    /// How to answer the first few probes with no table, and how many.
    fn first_probes(&mut self, whole: &Expr, level: usize) -> Result<Option<(BoxOp, usize)>> {
        Ok(match (LastStep::of(whole), &whole.kind) {
            _ if !is_small(whole) => None,
            (Some(last), _) if last.predicates.iter().any(|test| indexable(last.test, test).is_some()) => {
                Some((self.pattern(whole)?, if level == 0 { LOOK_UPS } else { SCANS }))
            }
            _ if level == 0 => None,
            (Some(_), _) => Some((self.pattern(whole)?, SCANS)),
            (None, ExprKind::Filter(base, test)) => {
                let base = self.expr(base)?;
                Some((self.filtered(base, std::slice::from_ref(test), &whole.span)?, SCANS))
            }
            _ => None,
        })
    }
}
