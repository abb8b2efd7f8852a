//! Expressions whose value over many records is the union of their values over each.

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, VarId};
use axml_tree::Name;
use axml_xdm::{NodeTest, Str, ns, recurse};
use axml_xquery::analysis::{is_positional, standard_call, yields};

use super::Planner;
use super::build::{expr, filter, is_closed, var, with_first};
use super::chain::loop_variables;
use super::nest::derived_number;
use crate::Origin;
use crate::index::Step;

/// Documents, or else items that are copies and are each a record.
#[derive(Clone)]
pub enum Start {
    Stored(Origin),
    Channel(Str),
    /// A service, and the map of its parameters.
    Call(Str, Option<Expr>),
    Derived(usize),
}

/// `body`, with the records at the end of `path` in each document of `start`.
#[derive(Clone)]
pub struct Branch {
    pub start: Start,
    pub path: Vec<Step>,
    pub body: Expr,
}

/// Whether what the clause does to a tuple is the same whatever other tuples there are. Order is not kept.
pub fn treats_each_alone(clause: &Clause) -> bool {
    matches!(clause, Clause::For { .. } | Clause::Let { .. } | Clause::Where(_) | Clause::OrderBy(_))
}

/// The source of the first clause, if the FLWOR treats each of its items alone.
pub fn linear_source(clauses: &[Clause]) -> Option<&Expr> {
    match clauses {
        [Clause::For { at: None, allowing_empty: false, source, .. }, rest @ ..] => {
            rest.iter().all(treats_each_alone).then_some(source)
        }
        _ => None,
    }
}

/// Whether different nodes never lead to the same node by this step, so that a path has none to merge.
pub fn never_merges(step: &Expr) -> bool {
    let is_short =
        matches!(step.kind, ExprKind::Step { axis: Axis::Child | Axis::Attribute | Axis::SelfNode, .. });
    !step.uses_position()
        && (is_short || matches!(step.kind, ExprKind::Element(_)) || yields(step).is_atomic())
}

/// A step to elements whose predicates do not count.
fn element_step(step: &Expr, deep: bool) -> Option<(Step, &[Expr])> {
    let ExprKind::Step { axis: axis @ (Axis::Child | Axis::Descendant), test, predicates } = &step.kind
    else {
        return None;
    };
    let (uri, local) = match test {
        NodeTest::Element(name, None) => {
            name.as_ref().map(|name| (name.uri().into(), name.local().into())).unzip()
        }
        NodeTest::Wildcard { attribute: false, uri, local } => (uri.clone(), local.clone()),
        _ => return None,
    };
    let deep = deep || *axis == Axis::Descendant;
    (!predicates.iter().any(is_positional)).then_some((Step { deep, uri, local }, predicates))
}

/// The path as an expression that starts at a variable.
pub fn written(documents: VarId, path: &[Step]) -> Expr {
    path.iter().fold(var(documents), |base, step| {
        let test = match (&step.uri, &step.local) {
            (Some(uri), Some(local)) => NodeTest::Element(Some(Name::new("", uri, local)), None),
            (None, None) => NodeTest::Element(None, None),
            (uri, local) => NodeTest::Wildcard { attribute: false, uri: uri.clone(), local: local.clone() },
        };
        let axis = if step.deep { Axis::Descendant } else { Axis::Child };
        expr(ExprKind::Path(base.into(), expr(ExprKind::Step { axis, test, predicates: Vec::new() }).into()))
    })
}

/// Whether no document can be in two branches.
fn are_apart(branches: &[Branch]) -> bool {
    let differ = |a: &Start, b: &Start| match (a, b) {
        (Start::Stored(a), Start::Stored(b)) => match (a.uri.rsplit_once('@'), b.uri.rsplit_once('@')) {
            _ if a.glob || b.glob => false,
            (Some(a), Some(b)) => a != b,
            (x, y) => x.map_or(&*a.uri, |x| x.0) != y.map_or(&*b.uri, |y| y.0),
        },
        (Start::Channel(a), Start::Channel(b)) => a != b,
        _ => false,
    };
    branches.iter().enumerate().all(|(at, a)| branches[..at].iter().all(|b| differ(&a.start, &b.start)))
}

impl Planner<'_> {
    /// Whether it gives stored nodes, or values of them, with no node twice.
    pub(super) fn is_plain(&self, whole: &Expr) -> bool {
        let is_plain =
            |branch: &Branch| !matches!(branch.start, Start::Derived(at) if !self.is_plain_derived(at));
        self.paths(whole).is_some_and(|branches| are_apart(&branches) && branches.iter().all(is_plain))
    }

    /// Whether the body of a branch gives some of its records, each once.
    pub(super) fn passes(&self, body: &Expr) -> bool {
        match &body.kind {
            ExprKind::Var(id) => *id == self.records,
            ExprKind::Filter(base, _) => recurse(|| self.passes(base)),
            ExprKind::Flwor { clauses, ret } => {
                matches!((&loop_variables(clauses)[..], &ret.kind), ([looped], ExprKind::Var(id)) if looped == id)
                    && linear_source(clauses).is_some_and(|source| recurse(|| self.passes(source)))
            }
            _ => false,
        }
    }

    /// Whether a step that is local gives only nodes below its context, and nodes that it builds.
    pub(super) fn stays_inside(&self, step: &Expr) -> bool {
        step.free_vars().is_empty() && (matches!(step.kind, ExprKind::Step { .. }) || !self.is_given_nodes())
    }

    /// The parts of an expression that is linear in its sources. Their bodies may still read others.
    pub(super) fn branches(&self, whole: &Expr) -> Option<Vec<Branch>> {
        let first = match (&whole.kind, standard_call(whole)) {
            (ExprKind::Sequence(parts), _) if !parts.is_empty() => {
                let parts = parts.iter().map(|part| recurse(|| self.branches(part)));
                return Some(parts.collect::<Option<Vec<_>>>()?.concat());
            }
            (ExprKind::Map(first, each), _) if !each.uses_position() => first,
            (ExprKind::Filter(first, test), _) if !is_positional(test) => first,
            (ExprKind::Flwor { clauses, .. }, _) => linear_source(clauses)?,
            (_, Some(("data" | "reverse" | "unordered" | "sort", [first]))) => first,
            _ => return self.paths(whole),
        };
        let wrap = |branch: Branch| Branch { body: with_first(whole, branch.body), ..branch };
        Some(recurse(|| self.branches(first))?.into_iter().map(wrap).collect())
    }

    /// Paths and filters that start at a `doc`, a `collection`, or a union of such.
    fn paths(&self, whole: &Expr) -> Option<Vec<Branch>> {
        let (mut start, mut links) = (whole, Vec::new());
        while let ExprKind::Path(base, _) | ExprKind::Filter(base, _) = &start.kind {
            links.insert(0, start);
            start = base;
        }
        let parts = |parts: Vec<&Expr>| {
            let parts = parts.into_iter().map(|part| recurse(|| self.paths(part)));
            Some(parts.collect::<Option<Vec<_>>>()?.concat()).filter(|branches| are_apart(branches))
        };
        let only = |start| vec![Branch { start, path: Vec::new(), body: var(self.records) }];
        let branches = match (&start.kind, standard_call(start)) {
            (ExprKind::Binary(BinaryOp::Union, a, b), _)
                if yields(a) == yields(b) && !yields(a).is_atomic() =>
            {
                parts(vec![a, b])?
            }
            (ExprKind::Sequence(members), _) if !members.is_empty() => parts(members.iter().collect())?,
            (_, Some((name @ ("doc" | "collection"), [uri]))) => {
                let uri = uri.as_string().filter(|uri| !uri.contains("?version="))?;
                only(Start::Stored(Origin { uri: uri.into(), glob: name == "collection" }))
            }
            (ExprKind::Receive(name), _) => {
                only(derived_number(name).map_or_else(|| Start::Channel(name.clone()), Start::Derived))
            }
            _ => {
                let (service, parameters) = start.as_call(ns::AXML, "call")?.split_first()?;
                let is_constant = |map: &Expr| self.is_local(map) && is_closed(map);
                let service = service.as_string().filter(|_| parameters.iter().all(is_constant))?;
                only(Start::Call(service.into(), parameters.first().cloned()))
            }
        };
        branches.into_iter().map(|branch| self.follow(branch, &links)).collect()
    }

    /// Takes steps into the path up to the first predicate, and the rest into the body.
    fn follow(&self, mut branch: Branch, mut links: &[&Expr]) -> Option<Branch> {
        let step = |link: Option<&&Expr>| match link.map(|link| &link.kind) {
            Some(ExprKind::Path(_, step)) => Some(Expr::clone(step)),
            _ => None,
        };
        while matches!((&branch.start, &branch.body.kind), (Start::Stored(_), ExprKind::Var(_))) {
            let deep = step(links.first()).is_some_and(|step| step.is_any_depth());
            let Some(next) = step(links.get(usize::from(deep))) else { break };
            let Some((taken, tests)) = element_step(&next, deep) else { break };
            branch.path.push(taken);
            branch.body = tests.iter().cloned().fold(branch.body, filter);
            links = &links[1 + usize::from(deep)..];
        }
        let may_nest = branch.path.iter().any(|step| step.deep);
        for link in links {
            let is_linear = match &link.kind {
                ExprKind::Filter(_, test) => !is_positional(test),
                ExprKind::Path(_, step) => {
                    never_merges(step) || !may_nest && !step.uses_position() && self.stays_inside(step)
                }
                _ => false,
            };
            branch.body = is_linear.then(|| with_first(link, branch.body.take()))?;
        }
        Some(branch)
    }
}
