//! Keeps a join of equally partitioned collections on each peer.
//!
//! ```text
//! for $a in A, $b in B where $a/@k = $b/@k return R
//!   =>   (for $a in A@p1, $b in B@p1 where $a/@k = $b/@k return R, and likewise p2)
//! ```
//!
//! Sound if no outer key of one peer is an inner key of another. Nothing declares that: the statistics
//! of the keys must show it, and the plan assumes their versions. The inner side becomes a marker,
//! which turns into a peer's own share when another rule splits the outer side. So the join can be
//! aggregated, grouped or sorted at each peer like any loop over a collection.

use std::collections::BTreeMap;

use axml_syntax::{Clause, Expr, ExprKind, Focus, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::{Purity, is_positional};

use super::Rule;
use crate::Urgency;
use crate::clauses::{each_loop, equalities};
use crate::planner::Planner;
use crate::reads::is_closed;
use crate::skeleton::Skeleton;
use crate::split::Part;
use crate::template::with_first;
use crate::usage::received;

pub const RULE: Rule = Rule { name: "local-join" };

/// No channel's name starts so.
const MARK: char = '@';

/// How an expression names the item whose key it takes: by a variable, or else as the focus.
type Subject = Option<VarId>;

/// Whether some inner side is still to be replaced by a share.
pub fn has_marker(expr: &Expr) -> bool {
    received(expr).any(|name| name.starts_with(MARK))
}

impl Planner<'_> {
    /// `expr` over one part of its first child.
    pub fn over(&self, expr: &Expr, part: &Part) -> Expr {
        fn resolve(expr: &mut Expr, shares: &[BTreeMap<String, Expr>], site: &str) {
            let ExprKind::Receive(name) = &expr.kind else {
                return expr.each_child_mut(&mut |child, _| recurse(|| resolve(child, shares, site)));
            };
            if let Some(index) = name.strip_prefix(MARK).and_then(|index| index.parse::<usize>().ok()) {
                *expr = shares[index].get(site).cloned().unwrap_or_else(|| Expr::empty(expr.span.clone()));
            }
        }
        let mut share = with_first(expr, part.expr.clone());
        part.site.iter().for_each(|site| resolve(&mut share, &self.shares, site));
        share
    }
}

/// Marks the inner sides of the joins in `expr` that can stay on their peers.
pub fn mark_joins(planner: &mut Planner, expr: &mut Expr) {
    if planner.reads(expr).sources.iter().filter(|source| source.glob).count() < 2 {
        return;
    }
    match mark_join(planner, expr) {
        Some(marked) => *expr = marked,
        None => expr.each_child_mut(&mut |child, _| recurse(|| mark_joins(planner, child))),
    }
}

fn mark_join(planner: &mut Planner, join: &Expr) -> Option<Expr> {
    let (outer, subject) = match &join.kind {
        ExprKind::Filter(base, test) if !is_positional(test) => (&**base, None),
        ExprKind::Flwor { clauses, .. } => match clauses.first()? {
            Clause::For { var, at: None, allowing_empty: false, source } => (source, Some(var.id)),
            _ => return None,
        },
        _ => return None,
    };
    let parts = Some(outer).filter(|_| is_closed(join) && planner.compares_by_code_point());
    let parts = shares(planner, parts?)?;
    let mut marked = join.clone();
    let mut finder = Finder { planner, outer: &parts, subject, cuts: Vec::new() };
    marked.children_mut().into_iter().skip(1).for_each(|rest| finder.visit(rest, subject.is_none()));
    finder.clauses(&mut marked, false);
    let cuts = finder.cuts;
    let is_left = |part: &Expr| !planner.reads(part).sources.is_empty();
    if cuts.is_empty() || marked.children().into_iter().skip(1).any(is_left) {
        return None;
    }

    let paths: Vec<_> = cuts.iter().flatten().flatten().map(Skeleton::of).collect();
    let mut facts = planner.facts(&paths, Urgency::Now).into_iter().collect::<Option<Vec<_>>>()?;
    let assumptions: Vec<_> = facts.iter().map(|fact| fact.assumption.clone()).collect();
    for sides in &cuts {
        let [outer, inner] = sides.each_ref().map(|side| facts.drain(..side.len()).collect::<Vec<_>>());
        let mut pairs = outer.iter().flat_map(|ours| inner.iter().map(move |theirs| (ours, theirs)));
        if pairs.any(|(a, b)| a.assumption.peer != b.assumption.peer && a.values.may_meet(&b.values)) {
            return None;
        }
    }
    planner.assumptions.extend(assumptions);
    planner.fire(&RULE);
    Some(if let [only] = &parts[..] { planner.over(&marked, only) } else { marked })
}

/// Each peer's part of an expression over collections.
fn shares(planner: &Planner, expr: &Expr) -> Option<Vec<Part>> {
    let sources = planner.reads(expr).sources;
    let is_stored = is_closed(expr)
        && planner.purities.of(expr) == Purity::Pure
        && !sources.is_empty()
        && sources.iter().all(|source| source.glob);
    let parts = is_stored.then(|| planner.split(expr)).flatten()?;
    let sites =
        parts.iter().map(|part| part.site.as_ref()).collect::<Option<std::collections::BTreeSet<_>>>()?;
    (sites.len() == parts.len()).then_some(parts)
}

/// The path to each part's keys, if the key is a path from the subject.
fn key_paths(parts: &[Part], key: &Expr, subject: Subject) -> Option<Vec<Expr>> {
    let path = |part: &Part| {
        let keys = Skeleton::of(&part.expr).then(key, subject)?;
        Some(keys.from(keys.start.clone()))
    };
    parts.iter().map(path).collect()
}

/// Marks the inner sides of a join.
struct Finder<'a, 'p> {
    planner: &'a mut Planner<'p>,
    outer: &'a [Part],
    subject: Subject,
    /// For each marker, the paths to the outer and the inner keys that it rests on.
    cuts: Vec<[Vec<Expr>; 2]>,
}

impl Finder<'_, '_> {
    /// Marks `inner` if one of its keys is compared with an outer key. `in_focus`: the outer item is the focus.
    fn cut(
        &mut self,
        inner: &mut Expr,
        (key, subject): (&Expr, Subject),
        other: &Expr,
        in_focus: bool,
    ) -> Option<()> {
        let outer =
            key_paths(self.outer, other, self.subject).filter(|_| self.subject.is_some() || in_focus)?;
        let parts = shares(self.planner, inner)?;
        if parts.len() < 2 && self.outer.len() < 2 {
            return None;
        }
        self.cuts.push([outer, key_paths(&parts, key, subject)?]);
        let name: axml_xdm::Str = format!("{MARK}{}", self.planner.shares.len()).into();
        self.planner
            .shares
            .push(parts.into_iter().filter_map(|part| Some((part.site?, part.expr))).collect());
        self.planner.portable.insert(name.clone());
        inner.kind = ExprKind::Receive(name);
        Some(())
    }

    fn visit(&mut self, expr: &mut Expr, in_focus: bool) {
        let itself = Expr::new(ExprKind::ContextItem, expr.span.clone());
        match &mut expr.kind {
            ExprKind::Filter(inner, test) if !is_positional(test) => {
                equalities(test)
                    .into_iter()
                    .find_map(|(own, other)| self.cut(inner, (own, None), other, false));
            }
            ExprKind::Binary(axml_syntax::BinaryOp::General(axml_xdm::Comparison::Eq), a, b) => {
                self.cut(a, (&itself, None), b, in_focus)
                    .or_else(|| self.cut(b, (&itself, None), a, in_focus));
            }
            _ => self.clauses(expr, in_focus),
        }
        expr.each_child_mut(&mut |child, focus| {
            recurse(|| self.visit(child, in_focus && focus == Focus::Same))
        });
    }

    /// Marks each `for` that a later `where` ties to the outer key.
    fn clauses(&mut self, expr: &mut Expr, in_focus: bool) {
        let ExprKind::Flwor { clauses, .. } = &mut expr.kind else { return };
        each_loop(clauses, |id, source, tests| {
            if Some(id) != self.subject {
                let mut pairs = tests.into_iter().flat_map(equalities);
                pairs.find_map(|(own, other)| self.cut(source, (own, Some(id)), other, in_focus));
            }
        });
    }
}
