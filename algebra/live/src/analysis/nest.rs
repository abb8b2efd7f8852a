//! Sources that are more than a path: one that is filtered by another, and the result of a whole query.
//!
//! ```text
//! A[not(@c = B/@id)]/@id          =>   for $v in A where not($v/@c = B/@id) return $v/@id
//! for $g in (GROUPING) return R   =>   for $g in DERIVED return R
//! ```
//!
//! A derived source is maintained first, and what reads it is given copies of its items.

use axml_syntax::{Clause, Expr, ExprKind, Focus, VarId};
use axml_xdm::{Result, recurse};
use axml_xquery::analysis::is_positional;

use super::build::{each, expr, flwor, is_closed, pop_predicate, uses, var, with_first};
use super::scan::never_merges;
use super::{Planner, builds};
use crate::flow::Operator;
use crate::{Shape, refusal};

/// A derived source is written as a channel with this before its number. No query can hold it.
const MARK: char = '\0';

#[derive(Clone)]
pub(super) struct Derived {
    pub whole: Expr,
    /// It gives the tuples of a join, in which these variables must not have the same node twice.
    pub once: Option<Vec<VarId>>,
}

pub(super) fn derived_number(channel: &str) -> Option<usize> {
    channel.strip_prefix(MARK)?.parse().ok()
}

/// Whether the one use of a variable is as the source of the first `for` of this FLWOR, or of the one that it returns.
pub(super) fn is_looped_once(whole: &Expr, id: VarId) -> bool {
    let is_it = |part: &Expr| matches!(part.kind, ExprKind::Var(used) if used == id);
    let loops = std::iter::successors(Some(whole), |part| match &part.kind {
        ExprKind::Flwor { ret, .. } => Some(&**ret),
        _ => None,
    });
    let mut sources = loops.flat_map(|part| match &part.kind {
        ExprKind::Flwor { clauses, .. } => &clauses[..],
        _ => &[],
    });
    let first =
        sources.find_map(|clause| if let Clause::For { source, .. } = clause { Some(source) } else { None });
    first.is_some_and(is_it) && uses(whole, id) == 1
}

/// Has a test read a variable where it read its context item.
fn bind_focus(test: &mut Expr, id: VarId) {
    match test.kind {
        ExprKind::ContextItem => *test = var(id),
        ExprKind::Step { .. } => *test = expr(ExprKind::Path(var(id).into(), test.take().into())),
        _ => test.each_child_mut(&mut |child, focus| {
            if focus == Focus::Same {
                recurse(|| bind_focus(child, id));
            }
        }),
    }
}

impl Planner<'_> {
    pub(super) fn derive(&mut self, derived: Derived) -> Expr {
        self.derived.push(derived);
        expr(ExprKind::Receive(format!("{MARK}{}", self.derived.len() - 1).into()))
    }

    /// Whether a derived source gives no node twice.
    pub(super) fn is_plain_derived(&self, number: usize) -> bool {
        self.derived[number].once.is_some() || builds(&self.derived[number].whole)
    }

    /// The operator that gives a derived source's items to `body`.
    pub(super) fn derived_flow(&mut self, number: usize, body: &Expr) -> Result<Operator> {
        let Derived { whole, once } = self.derived[number].clone();
        match (&whole.kind, once) {
            (ExprKind::Flwor { clauses, ret }, Some(once)) => self.stage(clauses, ret, Shape::Carried, &once),
            _ if self.is_blind_to_identity(body, self.records) => {
                self.inner += 1;
                self.check_nesting()?;
                self.flow(&whole, Shape::Carried)
            }
            _ => Err(refusal("it depends on the identity of nodes that an inner query gives")),
        }
    }

    fn is_nested(&self, source: &Expr) -> bool {
        is_closed(source) && !self.is_local(source) && self.local_branches(source).is_none()
    }

    /// The same expression with one source made simpler, if it has any such.
    pub(super) fn unnested(&mut self, whole: &Expr) -> Option<Expr> {
        let first = match &whole.kind {
            ExprKind::Flwor { clauses, ret } if self.loops_over_source(clauses) => {
                return Some(flwor(self.unnested_loop(clauses)?, Expr::clone(ret)));
            }
            ExprKind::Map(first, each) if !each.uses_position() && self.is_local(each) => Some(first),
            ExprKind::Filter(first, test) if !is_positional(test) && self.is_local(test) => Some(first),
            _ => None,
        };
        self.as_loop(whole).or_else(|| {
            let first = Expr::clone(first.filter(|first| self.is_nested(first))?);
            Some(with_first(whole, self.derive(Derived { whole: first, once: None })))
        })
    }

    fn unnested_loop(&mut self, clauses: &[Clause]) -> Option<Vec<Clause>> {
        let mut clauses = clauses.to_vec();
        let place = clauses
            .iter()
            .position(|clause| matches!(clause, Clause::For { source, .. } if self.is_nested(source)))?;
        let Clause::For { var, at, allowing_empty, source } = &mut clauses[place] else { return None };
        let is_bare = var.ty.is_none() && at.is_none() && !*allowing_empty;
        let (base, tests) = match self.conditioned(source, var.id).filter(|_| is_bare) {
            Some(parts) => parts,
            None => (self.derive(Derived { whole: source.take(), once: None }), Vec::new()),
        };
        *source = base;
        clauses.splice(place + 1..place + 1, tests);
        Some(clauses)
    }

    /// A plain path, and its last predicates as conditions on a variable.
    fn conditioned(&self, source: &Expr, id: VarId) -> Option<(Expr, Vec<Clause>)> {
        let (mut base, mut tests) = (source.clone(), Vec::new());
        while tests.is_empty() || self.local_branches(&base).is_none() {
            let mut test = pop_predicate(&mut base)?;
            bind_focus(&mut test, id);
            tests.insert(0, Clause::Where(Some(test).filter(|test| !test.uses_focus())?));
        }
        self.is_plain(&base).then_some((base, tests))
    }

    /// A path whose predicates read another source, as a FLWOR.
    fn as_loop(&mut self, whole: &Expr) -> Option<Expr> {
        let (id, mut source, mut links) = (self.variable("record"), whole, Vec::new());
        loop {
            if let Some((base, tests)) = self.conditioned(source, id) {
                let ret = links.into_iter().rev().fold(var(id), |first, link| with_first(link, first));
                return Some(flwor([each(id, base)].into_iter().chain(tests).collect(), ret));
            }
            // A step could merge what a map before it gave.
            let is_stepped = links.iter().any(|link: &&Expr| matches!(link.kind, ExprKind::Path(..)));
            links.push(source);
            source = match &source.kind {
                ExprKind::Path(base, step) if never_merges(step) => base,
                ExprKind::Map(base, each) if !is_stepped && !each.uses_position() => base,
                _ => return None,
            };
        }
    }
}
