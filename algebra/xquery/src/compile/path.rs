//! Paths, as tree patterns, and filters.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind, Span};
use axml_xdm::{Atomic, Comparison, NodeTest, Result};

use super::Compiler;
use super::scope::{Reach, looping};
use crate::analysis::{Purity, is_positional, keyed, standard_call, steps_of, yields};
use crate::ops::branch::If;
use crate::ops::path::{AmongSiblings, Filter, Map, Ordered, Start, Steps};
use crate::pattern::{LookUp, Pattern, Predicate, Step, can_climb, leads_down};
use crate::runtime::BoxOp;

/// A path that ends in an axis step, taken apart.
#[derive(Clone, Copy)]
pub struct LastStep<'a> {
    /// `None` if the step starts from the context item.
    pub before: Option<&'a Expr>,
    pub axis: Axis,
    pub test: &'a NodeTest,
    pub predicates: &'a [Expr],
    pub span: &'a Span,
}

impl<'a> LastStep<'a> {
    pub fn of(path: &'a Expr) -> Option<Self> {
        let (before, last) =
            if let ExprKind::Path(lhs, rhs) = &path.kind { (Some(&**lhs), &**rhs) } else { (None, path) };
        let ExprKind::Step { axis, test, predicates } = &last.kind else { return None };
        Some(Self { before, axis: *axis, test, predicates, span: &path.span })
    }

    /// The path with other predicates.
    pub fn with(self, predicates: Vec<Expr>) -> Expr {
        let step = Expr::new(
            ExprKind::Step { axis: self.axis, test: self.test.clone(), predicates },
            self.span.clone(),
        );
        match self.before {
            Some(before) => {
                Expr::new(ExprKind::Path(Box::new(before.clone()), Box::new(step)), self.span.clone())
            }
            None => step,
        }
    }

    fn is_plain_child(self) -> bool {
        matches!(self.axis, Axis::Child | Axis::Attribute) && self.predicates.is_empty()
    }
}

/// Whether an expression may be compiled twice, for two strategies, at no great cost.
pub fn is_small(expr: &Expr) -> bool {
    expr.walk().nth(48).is_none()
}

/// Whether a search that leads down is followed by a step that must gather its nodes anyway. Compiled
/// alone, the search can be run in parts. The `later` steps come last first.
fn turns_back(search: &Expr, later: &[LastStep]) -> bool {
    let steps = || std::iter::successors(LastStep::of(search), |step| step.before.and_then(LastStep::of));
    later
        .last()
        .is_some_and(|next| matches!(next.axis, Axis::Parent | Axis::PrecedingSibling | Axis::Preceding))
        && steps().all(|step| leads_down(step.axis))
        && steps().any(|step| !step.predicates.is_empty())
}

/// Whether a step upwards stands between the start of a path and later steps that an index can serve.
fn precedes_look_up(path: &Expr, later: &[LastStep]) -> bool {
    LastStep::of(path)
        .is_some_and(|step| matches!(step.axis, Axis::Parent | Axis::Ancestor | Axis::AncestorOrSelf))
        && later.iter().any(|step| step.predicates.iter().any(|test| indexable(step.test, test).is_some()))
}

fn may_be_collection(expr: &Expr) -> bool {
    matches!(expr.kind, ExprKind::Var(_) | ExprKind::Global(_))
        || matches!(standard_call(expr), Some(("collection", _)))
}

fn needs_size(expr: &Expr) -> bool {
    expr.walk_same_focus()
        .filter_map(Expr::standard_function)
        .any(|(name, _)| matches!(name.local(), "last" | "function-lookup"))
}

fn is_call(expr: &Expr, name: &str) -> bool {
    standard_call(expr).is_some_and(|(local, _)| local == name)
}

/// Whether this is arithmetic on `last()`, literals and variables.
fn reads_only_size(expr: &Expr) -> bool {
    use ExprKind::*;
    expr.walk().all(|part| {
        matches!(part.kind, Literal(_) | Var(_) | Global(_) | Unary { .. } | Binary(..))
            || is_call(part, "last")
    })
}

/// An equality that the document's index can serve: the tests down to the value, and the probe.
pub fn indexable<'a>(test: &NodeTest, predicate: &'a Expr) -> Option<(Vec<NodeTest>, &'a Expr)> {
    let found = keyed(predicate).filter(|found| found.op == Comparison::Eq && is_small(found.probe))?;
    let mut tests = vec![test.clone()];
    for step in steps_of(&found.key)? {
        tests.push(
            LastStep::of(step)
                .filter(|step| matches!(step.axis, Axis::Child | Axis::Attribute))?
                .test
                .clone(),
        );
    }
    let has_index =
        matches!(tests.last()?, NodeTest::Element(Some(_), _) | NodeTest::Attribute(..) | NodeTest::Text);
    let is_number = matches!(&found.probe.kind, ExprKind::Literal(value) if value.as_str().is_none());
    (has_index && !is_number).then_some((tests, found.probe))
}

impl Compiler<'_> {
    pub(super) fn path(&mut self, expr: &Expr) -> Result<BoxOp> {
        match (LastStep::of(expr), &expr.kind) {
            (None, ExprKind::Path(lhs, rhs)) => {
                let op = self.map(lhs, rhs, Some(expr.span.clone()))?;
                // New nodes are in document order as they are made.
                let is_in_order = yields(rhs).is_atomic() || matches!(rhs.kind, ExprKind::Element(_));
                Ok(if is_in_order { op } else { Box::new(Ordered(self.split(expr, op), expr.span.clone())) })
            }
            _ => self.shortcut(expr)?.map_or_else(|| self.pattern(expr), Ok),
        }
    }

    /// A better way to the nodes of the last step than to take it from each node before it.
    fn shortcut(&mut self, expr: &Expr) -> Result<Option<BoxOp>> {
        let Some(last) = LastStep::of(expr).filter(|last| self.optimises() && !last.predicates.is_empty())
        else {
            return Ok(None);
        };
        let (conditions, positional) =
            last.predicates.split_at(last.predicates.iter().take_while(|test| !is_positional(test)).count());
        if positional.is_empty() {
            return self.join(&|predicates| last.with(predicates), conditions, &expr.span);
        }
        let descent = last.before.and_then(LastStep::of).filter(|step| {
            step.axis == Axis::DescendantOrSelf && *step.test == NodeTest::Any && step.predicates.is_empty()
        });
        let is_keyed = |test: &Expr| keyed(test).is_some_and(|found| found.op == Comparison::Eq);
        let is_rooted =
            last.before.is_some_and(|before| self.scope.level == 0 || self.invariance(before).is_some());
        let nodes = match descent {
            _ if last.axis != Axis::Child => return Ok(None),
            Some(descent) => LastStep { before: descent.before, axis: Axis::Descendant, ..last },
            None if is_rooted && conditions.iter().any(is_keyed) => last,
            None => return self.indexed_children(expr, last),
        };
        let nodes = self.expr(&nodes.with(conditions.to_vec()))?;
        let (predicates, cells) = self.for_each_focus(|this| this.predicates(positional))?;
        Ok(Some(looping(cells, Box::new(AmongSiblings { nodes, predicates }))))
    }

    /// `$list/item[$n]` in a loop that changes only `$n`: the children of one parent are listed once.
    fn indexed_children(&mut self, path: &Expr, last: LastStep) -> Result<Option<BoxOp>> {
        let (Some(parents), [index]) = (last.before, last.predicates) else { return Ok(None) };
        let children = last.with(Vec::new());
        let is_steady = |reach: Reach| !reach.by_root && reach.level < self.scope.variable_level(index);
        if index.uses_focus() || !is_small(path) || !self.invariance(&children).is_some_and(is_steady) {
            return Ok(None);
        }
        let made = |kind| Expr::new(kind, path.span.clone());
        let second = made(ExprKind::Literal(Atomic::Integer(2)));
        let second = made(ExprKind::Filter(Box::new(parents.clone()), Box::new(second)));
        let has_several = Expr::call("exists", vec![second], path.span.clone());
        let picked = made(ExprKind::Filter(Box::new(children), Box::new(index.clone())));
        let (test, otherwise) = self.quietly(|this| Ok((this.expr(&has_several)?, this.expr(&picked)?)))?;
        Ok(Some(Box::new(If { test, then: self.pattern(path)?, otherwise, span: path.span.clone() })))
    }

    /// Compiles the trailing steps of a path to one pattern.
    pub(super) fn pattern(&mut self, expr: &Expr) -> Result<BoxOp> {
        let (mut steps, mut rest) = (Vec::new(), Some(expr));
        let start = loop {
            let Some(path) = rest else { break Start::Focus("XPTY0020") };
            let last = LastStep::of(path);
            if !steps.is_empty() {
                let mut earlier = std::iter::successors(last, |step| step.before.and_then(LastStep::of));
                let is_kept = self.scope.level > 0
                    && !earlier.all(LastStep::is_plain_child)
                    && self.invariance(path).is_some();
                if matches!(path.kind, ExprKind::ContextItem) {
                    break Start::Focus("XPTY0019");
                } else if last.is_none() || is_kept {
                    break if let ExprKind::Var(id) = &path.kind {
                        Start::Variable(self.scope.slot(*id), self.expr(path)?)
                    } else if self.is_single(path) {
                        Start::One(self.expr(path)?)
                    } else if self.optimises() && may_be_collection(path) {
                        Start::Stored(self.expr(path)?)
                    } else {
                        Start::Many(self.expr(path)?)
                    };
                } else if let Some(op) = self.shortcut(path)? {
                    break Start::Many(op);
                } else if self.optimises()
                    && (self.scope.level == 0 && turns_back(path, &steps) || precedes_look_up(path, &steps))
                {
                    break Start::Many(self.expr(path)?);
                }
            }
            steps.extend(last);
            rest = last.and_then(|last| last.before);
        };
        steps.reverse();
        let look_up = self.look_up(&steps)?;
        if self.scope.level == 0 || !steps.iter().all(|step| step.is_plain_child()) {
            self.note(|show| {
                format!("{} {}", if look_up.is_some() { "look up" } else { "match" }, show(expr))
            });
        }
        let (steps, cells) = self.for_each_focus(|this| {
            steps
                .iter()
                .map(|step| {
                    let (narrowed, predicates) =
                        Step::narrow(step.test, step.predicates, &this.statics.default_collation);
                    let step = Step::new(step.axis, step.test, this.predicates(predicates)?);
                    Ok(step.with_test(narrowed))
                })
                .collect::<Result<_>>()
        })?;
        Ok(looping(
            cells,
            Box::new(Steps { start, pattern: Pattern::new(steps, look_up), span: expr.span.clone() }),
        ))
    }

    fn look_up(&mut self, steps: &[LastStep]) -> Result<Option<LookUp>> {
        let mut is_climbable = can_climb();
        let climbable = steps
            .iter()
            .take_while(|step| is_climbable(step.axis) && !step.predicates.iter().any(is_positional));
        self.first_indexable(climbable.map(|step| (step.test, step.predicates)))
    }

    /// A look-up for the first of these steps that has a condition which an index can serve.
    fn first_indexable<'e>(
        &mut self,
        steps: impl Iterator<Item = (&'e NodeTest, &'e [Expr])>,
    ) -> Result<Option<LookUp>> {
        let found = steps.zip(1..).find_map(|((test, predicates), count)| {
            let mut found = predicates.iter().filter_map(|predicate| indexable(test, predicate));
            Some((count, found.find(|(_, probe)| self.purities.of(probe) != Purity::Acts)?))
        });
        let Some((count, (tests, probe))) =
            found.filter(|_| self.optimises() && self.statics.default_collation.is_codepoint())
        else {
            return Ok(None);
        };
        Ok(Some(LookUp::new(count, &tests, self.quietly(|this| this.expr(probe))?)))
    }

    /// Compiles a second form of something that the explanation already shows.
    pub(super) fn quietly<T>(&mut self, compile: impl FnOnce(&mut Self) -> T) -> T {
        let notes = self.notes.take();
        let code = compile(self);
        self.notes = notes;
        code
    }

    pub(super) fn map(&mut self, lhs: &Expr, rhs: &Expr, slash: Option<Span>) -> Result<BoxOp> {
        let (lhs, needs_size) = (self.expr(lhs)?, needs_size(rhs));
        let ignores_position = !needs_size && !rhs.uses_position();
        let (rhs, cells) = self.for_each_focus(|this| this.expr(rhs))?;
        Ok(looping(
            cells,
            Box::new(Map { lhs, rhs, needs_size, ignores_position, slash, patient: self.patient }),
        ))
    }

    pub(super) fn filter(&mut self, expr: &Expr) -> Result<BoxOp> {
        let (mut base, mut predicates) = (expr, Vec::new());
        // A positional predicate ends the run, and so does a part that is the same throughout the loop.
        while let ExprKind::Filter(inner, predicate) = &base.kind
            && predicates.last().is_none_or(|outer| {
                !is_positional(outer) && !is_positional(predicate) && self.invariance(base).is_none()
            })
        {
            predicates.push((**predicate).clone());
            base = inner;
        }
        predicates.reverse();
        let filtered = |predicates: Vec<Expr>| {
            let filter = |base, predicate| {
                Expr::new(ExprKind::Filter(Box::new(base), Box::new(predicate)), expr.span.clone())
            };
            predicates.into_iter().fold(base.clone(), filter)
        };
        if !predicates.iter().any(is_positional)
            && let Some(join) = self.join(&filtered, &predicates, &expr.span)?
        {
            return Ok(join);
        }
        let narrows =
            may_be_collection(base) && !self.is_single(base) && !predicates.iter().any(is_positional);
        let mut base = self.wanted(predicates.iter().any(is_positional), |this| this.expr(base))?;
        if let Some(look_up) =
            self.first_indexable(narrows.then_some((&NodeTest::Any, &predicates[..])).into_iter())?
        {
            base = Box::new(crate::ops::collection::Narrowed { base, look_up });
        }
        self.filtered(base, &predicates, &expr.span)
    }

    pub(super) fn filtered(&mut self, base: BoxOp, predicates: &[Expr], span: &Span) -> Result<BoxOp> {
        let (predicates, cells) = match predicates {
            [] => return Ok(base),
            [only] if !only.uses_focus() && self.purities.of(only) != Purity::Acts => {
                (vec![self.fixed(only)?], Vec::new())
            }
            _ => self.for_each_focus(|this| this.predicates(predicates))?,
        };
        Ok(looping(cells, Box::new(Filter { base, predicates, span: span.clone() })))
    }

    fn predicates(&mut self, predicates: &[Expr]) -> Result<Vec<Predicate>> {
        let patient = self.patient && !predicates.iter().any(is_positional);
        let compile = |predicate| match self.predicate(predicate)? {
            Predicate::Condition(test) if patient => Ok(Predicate::Patient(test)),
            other => Ok(other),
        };
        predicates.iter().map(compile).collect()
    }

    fn fixed(&mut self, predicate: &Expr) -> Result<Predicate> {
        Ok(match predicate.kind {
            ExprKind::Literal(Atomic::Integer(position @ 1..)) => Predicate::Nth(position as usize - 1),
            _ => Predicate::Fixed(self.expr(predicate)?),
        })
    }

    fn predicate(&mut self, predicate: &Expr) -> Result<Predicate> {
        if !is_positional(predicate) {
            return Ok(Predicate::Condition(self.expr(predicate)?));
        } else if is_call(predicate, "last") {
            return Ok(Predicate::Last);
        } else if let Some(window) = self.window(predicate, |value| !value.uses_focus())? {
            return Ok(window);
        }
        let needs_size = needs_size(predicate);
        let by_size = match needs_size && self.optimises() && is_small(predicate) {
            true => self.quietly(|this| this.window(predicate, reads_only_size))?.map(Box::new),
            false => None,
        };
        Ok(Predicate::General { test: self.expr(predicate)?, needs_size, by_size })
    }

    /// A predicate that picks positions by a value which is the same for every item.
    fn window(&mut self, predicate: &Expr, is_same: fn(&Expr) -> bool) -> Result<Option<Predicate>> {
        let is_fixed = |expr: &Expr| is_same(expr) && self.purities.of(expr) != Purity::Acts;
        Ok(Some(match &predicate.kind {
            _ if is_fixed(predicate) => self.fixed(predicate)?,
            ExprKind::Binary(kind @ (BinaryOp::General(op) | BinaryOp::Value(op)), lhs, rhs)
                if is_call(lhs, "position") && is_fixed(rhs) && is_small(rhs) =>
            {
                let ranges = matches!(kind, BinaryOp::General(_));
                Predicate::Position {
                    op: *op,
                    ranges,
                    bound: self.quietly(|this| this.expr(rhs))?,
                    test: self.expr(predicate)?,
                }
            }
            _ => return Ok(None),
        }))
    }
}
