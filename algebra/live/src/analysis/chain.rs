//! A loop over any number of sources, as a chain of joins that each take in one more.
//!
//! ```text
//! for $a in A, $b in B, $c in C where P($a, $b) and Q($b, $c) return R
//!   =>   for $t in (for $a in A, $b in B where P($a, $b) return [$a, $b]), $c in C where Q($t(2), $c) ...
//! ```
//!
//! An error that the original would have skipped only makes the watch fall back, so clauses move freely.

use std::collections::BTreeSet;

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_xdm::{Atomic, Result, recurse};
use axml_xquery::analysis::{standard_call, yields};
use axml_xquery::{conjuncts, substitute};

use super::build::{array, bind, each, expr, flwor, var};
use super::nest::Derived;
use super::scan::linear_source;
use super::{Planner, local};
use crate::flow::Operator;
use crate::{Shape, refusal};

/// The most parts of a `let` that is written out where it is used.
const SHORT: usize = 32;

pub(super) fn repeats() -> axml_xdm::Error {
    refusal("a node may be in a group twice")
}

pub(super) fn loop_variables(clauses: &[Clause]) -> Vec<VarId> {
    clauses.iter().filter(|clause| matches!(clause, Clause::For { .. })).flat_map(Clause::binds).collect()
}

fn reads(clause: &Clause) -> BTreeSet<VarId> {
    clause.children().into_iter().flat_map(Expr::free_vars).collect()
}

/// A member of a tuple. Only one that is a single item is written as a call, so only that can start a path.
fn member(tuple: VarId, at: usize, is_single: bool) -> Expr {
    let (tuple, at) = (var(tuple).into(), expr(ExprKind::Literal(Atomic::Integer(at as i64))));
    expr(if is_single { ExprKind::Apply(tuple, vec![at]) } else { ExprKind::Lookup(tuple, Some(at.into())) })
}

/// A FLWOR that is being taken apart.
struct Loop {
    clauses: Vec<Clause>,
    ret: Expr,
    /// The variables whose nodes may each be in one tuple only.
    once: Vec<VarId>,
}

impl Loop {
    fn substitute(&mut self, id: VarId, value: &Expr) {
        let parts = self.clauses.iter_mut().flat_map(Clause::children_mut);
        parts.chain([&mut self.ret]).for_each(|part| substitute(part, id, value));
    }
}

impl Planner<'_> {
    /// The rows of a FLWOR with no grouping. No two tuples may have the same node in a variable of `once`.
    pub(super) fn join(
        &mut self,
        clauses: &[Clause],
        ret: &Expr,
        shape: Shape,
        once: &[VarId],
    ) -> Result<Operator> {
        linear_source(clauses).ok_or_else(|| refusal(local::REASON))?;
        let (mut whole, mut first_error) = (self.flattened(clauses, ret, once), None);
        loop {
            let known = self.sources.len();
            let error = match self.stage(&whole.clauses, &whole.ret, shape, &whole.once) {
                Ok(operator) => return Ok(operator),
                Err(error) => first_error.get_or_insert(error).clone(),
            };
            self.sources.truncate(known);
            let hoisted = self.hoisted(whole);
            let others = (1..hoisted.clauses.len()).filter(|&at| !self.is_local_clause(&hoisted.clauses[at]));
            let others: Vec<_> = others.map(Some).collect();
            // With one other source left, only the local loops can be taken first.
            let choices = others.iter().filter(|_| others.len() > 1).chain(others.first().map(|_| &None));
            whole = choices.copied().find_map(|other| self.split(&hoisted, other)).ok_or(error)?;
        }
    }

    /// One link of a chain: a loop that reads one source, or two.
    pub(super) fn stage(
        &mut self,
        clauses: &[Clause],
        ret: &Expr,
        shape: Shape,
        once: &[VarId],
    ) -> Result<Operator> {
        let loops = loop_variables(clauses);
        let is_plain = linear_source(clauses).is_some_and(|source| self.is_plain(source));
        if once.iter().any(|id| !is_plain || !loops.contains(id)) {
            return Err(repeats());
        }
        match self.local_branches(&flwor(clauses.to_vec(), ret.clone())) {
            Some(branches) if once.is_empty() || loops.len() == 1 => self.feeds(branches, shape),
            Some(_) => Err(repeats()),
            None => self.pair(clauses, ret, shape, once),
        }
    }

    fn is_local_clause(&self, clause: &Clause) -> bool {
        clause.children().into_iter().all(|part| self.is_local(part))
    }

    /// With a clause for each condition, no `order by`, and each short `let` of stored nodes or values written out.
    fn flattened(&self, clauses: &[Clause], ret: &Expr, once: &[VarId]) -> Loop {
        use ExprKind::*;
        let apart = |clause: &Clause| match clause {
            Clause::Where(test) => conjuncts(test.clone()).into_iter().map(Clause::Where).collect(),
            Clause::OrderBy(_) => Vec::new(),
            other => vec![other.clone()],
        };
        let mut whole =
            Loop { clauses: clauses.iter().flat_map(apart).collect(), ret: ret.clone(), once: once.to_vec() };
        let is_short = |value: &Expr| {
            let is_path = value.walk().all(|part| matches!(part.kind, Var(_) | Path(..) | Step { .. }));
            let is_small = value.walk().count() <= SHORT && value.walk().all(|part| part.binds().is_empty());
            is_small && self.is_local(value) && (is_path || yields(value).is_atomic())
        };
        let inlined = |clause: &Clause| matches!(clause, Clause::Let { var, value } if var.ty.is_none() && is_short(value));
        while let Some(Clause::Let { var, value }) =
            whole.clauses.iter().position(inlined).map(|at| whole.clauses.remove(at))
        {
            whole.substitute(var.id, &value);
        }
        whole
    }

    /// With a `let` for each value that another source gives a tuple, such as a count of its partners.
    fn hoisted(&mut self, mut whole: Loop) -> Loop {
        let mut clauses = vec![whole.clauses.remove(0)];
        for mut clause in whole.clauses {
            match &mut clause {
                Clause::Where(test) => self.hoist(test, &mut clauses),
                Clause::Let { value, .. } => {
                    value.children_mut().into_iter().for_each(|part| self.hoist(part, &mut clauses))
                }
                _ => {}
            }
            clauses.push(clause);
        }
        self.hoist(&mut whole.ret, &mut clauses);
        Loop { clauses, ..whole }
    }

    fn hoist(&mut self, part: &mut Expr, clauses: &mut Vec<Clause>) {
        if self.is_local(part) {
            return;
        }
        part.children_mut().into_iter().for_each(|child| recurse(|| self.hoist(child, clauses)));
        let is_use = standard_call(part).is_some()
            || matches!(part.kind, ExprKind::Quantified { .. } | ExprKind::Binary(BinaryOp::General(_), ..));
        let (bound, free) = (clauses.iter().flat_map(Clause::binds).collect(), part.free_vars());
        let is_of_tuple = !free.is_empty() && free.is_subset(&bound) && !part.uses_focus();
        if is_use && is_of_tuple && !self.is_local(part) && yields(part).is_atomic() {
            let id = self.variable("value");
            clauses.push(bind(id, std::mem::replace(part, var(id))));
        }
    }

    /// What is left of a loop once its first source, the clause `other`, and the local clauses that need
    /// no more are a source of tuples.
    fn split(&mut self, whole: &Loop, other: Option<usize>) -> Option<Loop> {
        let mut bound = BTreeSet::from_iter(whole.clauses[0].binds());
        let (mut first, mut rest) = (vec![whole.clauses[0].clone()], Vec::new());
        let mut carried: Vec<_> = bound.iter().map(|id| (*id, true)).collect();
        for (at, clause) in whole.clauses.iter().enumerate().skip(1) {
            let is_other = Some(at) == other;
            if !reads(clause).is_subset(&bound) || !is_other && !self.is_local_clause(clause) {
                rest.push(Some(clause.clone()).filter(|_| !is_other)?);
                continue;
            }
            bound.extend(clause.binds());
            first.push(clause.clone());
            match clause {
                Clause::Let { .. } if !is_other => rest.push(clause.clone()),
                _ => carried
                    .extend(clause.binds().into_iter().map(|id| (id, matches!(clause, Clause::For { .. })))),
            }
        }
        if other.is_none() && carried.len() == 1 {
            return None;
        }
        let (inner, mut outer): (Vec<_>, Vec<_>) = whole.once.iter().partition(|id| bound.contains(id));
        let tuple = self.variable("tuple");
        outer.extend(inner.first().map(|_| tuple));
        let mut rest = Loop { clauses: rest, ret: whole.ret.clone(), once: outer };
        let used: BTreeSet<_> = rest.clauses.iter().flat_map(reads).chain(rest.ret.free_vars()).collect();
        // An earlier tuple is widened, and its members keep their places.
        let earlier = self.tuples.get(&carried[0].0).map(|width| (carried.remove(0).0, *width));
        let mut row: Vec<_> = earlier
            .iter()
            .flat_map(|&(id, width)| (1..=width).map(move |at| member(id, at, false)))
            .collect();
        earlier.inspect(|(id, _)| rest.substitute(*id, &var(tuple)));
        for (id, is_single) in carried.into_iter().filter(|(id, _)| used.contains(id)) {
            row.push(var(id));
            rest.substitute(id, &member(tuple, row.len(), is_single));
        }
        let (width, row, known) = (row.len(), array(row), self.sources.len());
        let fits = self.stage(&first, &row, Shape::Carried, &inner).is_ok();
        self.sources.truncate(known);
        fits.then(|| {
            let tuples = self.derive(Derived { whole: flwor(first, row), once: Some(inner) });
            self.tuples.insert(tuple, width);
            rest.clauses.insert(0, each(tuple, tuples));
            rest
        })
    }
}
