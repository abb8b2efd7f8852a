//! Keeps a join of equally partitioned collections on each peer.
//!
//! ```text
//! for $a in A, $b in B where $a/@k = $b/@k return R
//!   =>   (for $a in A@p1, $b in B@p1 where $a/@k = $b/@k return R, and likewise p2)
//! ```
//!
//! Sound if no key occurs on two peers. Nothing declares that, so it is measured: each key falls in
//! one of [`BUCKETS`] buckets, and no two peers may use the same one. As measurements can be old, a
//! further node on each peer checks its keys, and its failure brings a plan without this rule.

use std::collections::BTreeSet;

use axml_syntax::{BinaryOp, Clause, Expr, ExprKind, Focus, VarId, print_expr};
use axml_xdm::{Collation, Comparison, recurse};
use axml_xquery::analysis::{Purity, Yields, is_positional, yields};

use super::Rule;
use crate::Probe;
use crate::planner::Planner;
use crate::reads::is_closed;
use crate::split::{Part, treats_each_alone};
use crate::template::{fill, flwor, for_clause, integer, sequence, with_first};

pub const RULE: Rule =
    Rule { name: "local-join", summary: "join equally partitioned collections on each peer" };

/// The number of buckets, which two to six peers share evenly.
pub const BUCKETS: usize = 60;

/// XQuery for the bucket of the context item.
pub fn bucket() -> String {
    format!(
        "(fold-left(string-to-codepoints(string()), 7, function($h, $c) {{ ($h * 31 + $c) mod 1000003 }}) mod {BUCKETS})"
    )
}

/// How an expression names the item whose key it takes: by a variable, or else as the focus.
type Subject = Option<VarId>;

/// Splits the joins in `expr`, and adds the check that each peer must pass for that to hold.
pub fn split_joins(planner: &mut Planner, expr: &mut Expr, checks: &mut Vec<(String, Expr)>) {
    let by_code_points = matches!(planner.module.settings.statics.default_collation, Collation::Codepoint);
    let sources = planner.reads(expr).sources;
    if planner.strategy.careful || !by_code_points || sources.iter().filter(|source| source.glob).count() < 2
    {
        return;
    }
    match split_join(planner, expr, checks) {
        Some(parts) => {
            planner.fire(&RULE);
            planner.tentative = true;
            *expr = sequence(parts, &expr.span);
        }
        None => expr.each_child_mut(&mut |child, _| recurse(|| split_joins(planner, child, checks))),
    }
}

fn split_join(planner: &mut Planner, join: &Expr, checks: &mut Vec<(String, Expr)>) -> Option<Vec<Expr>> {
    let (outer, subject) = match &join.kind {
        ExprKind::Filter(base, test) if !is_positional(test) => (&**base, None),
        ExprKind::Flwor { clauses, .. } if clauses.iter().all(treats_each_alone) => match clauses.first()? {
            Clause::For { var, at: None, allowing_empty: false, source } => (source, Some(var.id)),
            _ => return None,
        },
        _ => return None,
    };
    let parts = Some(outer).filter(|_| is_closed(join)).and_then(|outer| shares(planner, outer))?;
    let sites: BTreeSet<_> = parts.iter().filter_map(|part| part.site.clone()).collect();
    if sites.len() != parts.len() {
        return None;
    }
    let (mut local, mut keys) = (Vec::new(), Vec::new());
    for Part { site, expr: share, .. } in parts {
        let mut joined = with_first(join, share.clone());
        let mut finder = Finder { planner, sites: &sites, site: site?, subject, share, keys: Vec::new() };
        joined.children_mut().into_iter().skip(1).for_each(|rest| finder.visit(rest, subject.is_none()));
        finder.clauses(&mut joined, false);
        let Finder { site, keys: found, .. } = finder;
        let reads = planner.reads(&joined);
        if found.is_empty()
            || reads.pinned
            || reads.sources.iter().any(|source| planner.catalog.site(source).as_ref() != Some(&site))
        {
            return None;
        }
        let text = format!("distinct-values(distinct-values($_0) ! {})", bucket());
        keys.push((site, fill(&mut planner.module, &text, &[&sequence(found, &join.span)])));
        local.push(joined);
    }
    let probe = |(site, used): &(String, Expr)| Probe {
        peer: site.clone(),
        query: print_expr(&planner.module, used),
        reads: planner.held_at(site, used),
    };
    let measured = planner
        .catalog
        .measure(&keys.iter().map(probe).collect::<Vec<_>>())
        .into_iter()
        .collect::<Option<Vec<_>>>()?;
    let mut taken = BTreeSet::new();
    if !measured.iter().flatten().all(|bucket| taken.insert(bucket)) {
        return None;
    }
    for ((site, used), own) in keys.into_iter().zip(&measured) {
        let own = sequence(own.iter().map(|&bucket| integer(bucket, &join.span)).collect(), &join.span);
        checks.push((site, fill(&mut planner.module, "$_0[not(. = $_1)] ! error()", &[&used, &own])));
    }
    Some(local)
}

/// Each peer's part of an expression over collections, if it has several.
fn shares(planner: &Planner, expr: &Expr) -> Option<Vec<Part>> {
    let spread = is_closed(expr)
        && planner.purities.of(expr) == Purity::Pure
        && planner.reads(expr).sources.iter().all(|source| source.glob);
    let parts = spread.then(|| planner.split(expr)).flatten()?;
    (parts.len() > 1 && parts.iter().all(|part| part.site.is_some())).then_some(parts)
}

/// The two sides of each equality that must hold for `test` to be true, both ways round.
fn equalities(test: &Expr) -> Vec<(&Expr, &Expr)> {
    match &test.kind {
        ExprKind::Binary(BinaryOp::And, a, b) => recurse(|| [equalities(a), equalities(b)].concat()),
        ExprKind::Binary(BinaryOp::General(Comparison::Eq) | BinaryOp::Value(Comparison::Eq), a, b) => {
            vec![(a, b), (b, a)]
        }
        _ => Vec::new(),
    }
}

/// Whether `key` is a path of plain steps from the subject, whose nodes therefore compare as text.
fn is_key(key: &Expr, subject: Subject) -> bool {
    let is_step =
        |step: &Expr| matches!(&step.kind, ExprKind::Step { predicates, .. } if predicates.is_empty());
    match &key.kind {
        ExprKind::Path(start, step) if is_step(step) => match (&start.kind, subject) {
            (ExprKind::Var(id), _) => Some(*id) == subject,
            (ExprKind::ContextItem, None) => true,
            _ => recurse(|| is_key(start, subject)),
        },
        _ => subject.is_none() && is_step(key),
    }
}

/// The keys of all the items.
fn keys_of(items: &Expr, subject: Subject, key: &Expr) -> Expr {
    match subject {
        Some(id) => flwor(vec![for_clause(id, items.clone())], key.clone()),
        None => Expr::new(ExprKind::Map(items.clone().into(), key.clone().into()), items.span.clone()),
    }
}

/// Cuts the inner sides of a join down to one peer's share.
struct Finder<'a, 'p> {
    planner: &'a Planner<'p>,
    sites: &'a BTreeSet<String>,
    site: String,
    /// The outer side's item, and the outer items on this peer.
    subject: Subject,
    share: Expr,
    /// All the keys on this peer that the cuts rely on.
    keys: Vec<Expr>,
}

impl Finder<'_, '_> {
    /// `in_focus`: the outer item is the focus here.
    fn is_outer_key(&self, key: &Expr, in_focus: bool) -> bool {
        (self.subject.is_some() || in_focus) && is_key(key, self.subject)
    }

    /// Leaves only this peer's share of `inner`, whose `keys` are compared with an outer key.
    fn cut(&mut self, inner: &mut Expr, outer_key: &Expr, keys: impl Fn(&Expr) -> Expr) {
        let is_checked = |part: &Part| part.site.as_ref().is_some_and(|site| self.sites.contains(site));
        let Some(parts) = shares(self.planner, inner).filter(|parts| parts.iter().all(is_checked)) else {
            return;
        };
        let own = parts.into_iter().filter(|part| part.site.as_ref() == Some(&self.site));
        *inner = sequence(own.map(|part| part.expr).collect(), &inner.span);
        self.keys.extend([keys_of(&self.share, self.subject, outer_key), keys(inner)]);
    }

    fn visit(&mut self, expr: &mut Expr, in_focus: bool) {
        match &mut expr.kind {
            ExprKind::Filter(inner, test) if !is_positional(test) => {
                let found = equalities(test)
                    .into_iter()
                    .find(|(own, outer)| is_key(own, None) && self.is_outer_key(outer, false));
                found
                    .into_iter()
                    .for_each(|(own, outer)| self.cut(inner, outer, |items| keys_of(items, None, own)));
            }
            ExprKind::Binary(BinaryOp::General(Comparison::Eq), a, b) => {
                let (outer, inner) = if self.is_outer_key(a, in_focus) { (a, b) } else { (b, a) };
                if self.is_outer_key(outer, in_focus) && yields(inner) == Yields::Nodes {
                    self.cut(inner, outer, Expr::clone);
                }
            }
            _ => self.clauses(expr, in_focus),
        }
        expr.each_child_mut(&mut |child, focus| {
            recurse(|| self.visit(child, in_focus && focus == Focus::Same))
        });
    }

    /// Cuts each `for` that a later `where` ties to the outer key.
    fn clauses(&mut self, expr: &mut Expr, in_focus: bool) {
        let ExprKind::Flwor { clauses, .. } = &mut expr.kind else { return };
        let mut rest = &mut clauses[..];
        while let Some((clause, later)) = rest.split_first_mut() {
            if let Clause::For { var, at: None, allowing_empty: false, source } = clause {
                let tests = later.iter().take_while(|clause| treats_each_alone(clause));
                let mut pairs = tests.flat_map(|clause| {
                    if let Clause::Where(test) = clause { equalities(test) } else { Vec::new() }
                });
                if let Some((own, outer)) =
                    pairs.find(|(own, outer)| is_key(own, Some(var.id)) && self.is_outer_key(outer, in_focus))
                {
                    self.cut(source, outer, |items| keys_of(items, Some(var.id), own));
                }
            }
            rest = later;
        }
    }
}
