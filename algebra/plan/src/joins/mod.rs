//! The join graph of an expression: the ranges that it loops over, and the equalities between them.

mod find;
mod origin;

use axml_syntax::{Clause, Expr, ExprKind, Span, VarId, print_expr};
use axml_xdm::recurse;
use axml_xquery::analysis::{Yields, yields};

use crate::Probe;
use crate::planner::Planner;
use crate::split::Part;
use crate::template::{flwor, for_clause, sequence};

/// A closed sequence whose items are looked at one by one.
pub(crate) struct Range {
    /// Stands for one item, in conditions and keys.
    pub var: VarId,
    pub expr: Expr,
    pub parts: Vec<Part>,
    /// Some part is at another peer, and all can be sent.
    pub remote: bool,
    /// It is one side of `=`, so only its set of values matters.
    pub values_only: bool,
    /// Some condition on it involves another range.
    pub filtered: bool,
    /// Items that fail one of these add nothing to the result.
    pub conditions: Vec<Expr>,
    pub keys: Vec<Key>,
    /// How many items pass the conditions.
    pub items: Option<f64>,
}

/// Gives at least the values that one item of a range brings to an equality.
pub(crate) struct Key {
    pub expr: Expr,
    distinct: Option<f64>,
}

/// One key of one range.
#[derive(Clone, Copy)]
pub(crate) struct End {
    pub range: usize,
    pub key: usize,
}

/// An item of the target adds nothing to the result unless it shares a value with the source.
#[derive(Clone)]
pub(crate) struct Edge {
    pub source: End,
    pub target: End,
    pub span: Span,
}

#[derive(Default)]
pub(crate) struct Joins {
    pub ranges: Vec<Range>,
    pub edges: Vec<Edge>,
    measured: bool,
}

/// What stands in the query for a range that has been taken out. No channel has such a name.
fn placeholder(range: usize, span: &Span) -> Expr {
    Expr::new(ExprKind::Receive(format!("#{range}").into()), span.clone())
}

/// The range that a placeholder stands for.
pub(crate) fn range_of(expr: &Expr) -> Option<usize> {
    let ExprKind::Receive(name) = &expr.kind else { return None };
    name.strip_prefix('#')?.parse().ok()
}

/// Dropping duplicates could change how numbers of different types compare.
fn without_duplicates(values: Expr, kind: Yields) -> Expr {
    let span = values.span.clone();
    let function = if matches!(kind, Yields::Nodes | Yields::Words) { "distinct-values" } else { "data" };
    Expr::call(function, vec![values], span)
}

impl Range {
    /// `ret` for each item of a part that passes the conditions.
    pub fn each(&self, part: &Part, ret: Expr) -> Expr {
        if self.conditions.is_empty() && matches!(ret.kind, ExprKind::Var(_)) {
            return part.expr.clone();
        }
        let conditions = self.conditions.iter().cloned().map(Clause::Where);
        flwor([for_clause(self.var, part.expr.clone())].into_iter().chain(conditions).collect(), ret)
    }

    pub fn item(&self) -> Expr {
        Expr::new(ExprKind::Var(self.var), self.expr.span.clone())
    }

    /// The values of a key over a part.
    pub fn values(&self, part: &Part, key: &Expr) -> Expr {
        without_duplicates(self.each(part, key.clone()), self.yields(key))
    }

    fn yields(&self, key: &Expr) -> Yields {
        yields(if matches!(key.kind, ExprKind::Var(_)) { &self.expr } else { key })
    }

    /// Scales the estimates, for a reduction that leaves this share of the items.
    pub fn shrink(&mut self, share: f64) {
        let estimates = self.keys.iter_mut().map(|key| &mut key.distinct).chain([&mut self.items]);
        estimates.flatten().for_each(|estimate| *estimate *= share);
    }

    /// The range as the join now reads it.
    fn placed(&self, planner: &mut Planner) -> Expr {
        if !self.remote {
            return self.expr.clone();
        }
        let shares = self.parts.iter().map(|part| {
            let items =
                if self.values_only { self.values(part, &self.item()) } else { self.each(part, self.item()) };
            let share = match &part.site {
                // A moved condition runs in a node even here, where its failure can be told apart.
                Some(site) if !self.conditions.is_empty() => planner.send(site, items, false),
                site => planner.at_site(site, items, false),
            };
            planner.expect(&share, self.items);
            share
        });
        sequence(shares.collect(), &self.expr.span)
    }
}

impl Joins {
    pub fn distinct(&self, end: &End) -> Option<f64> {
        self.ranges[end.range].keys[end.key].distinct
    }

    pub fn yields(&self, end: &End) -> Yields {
        let range = &self.ranges[end.range];
        range.yields(&range.keys[end.key].expr)
    }

    /// Whether the target would travel, and some peer can work out the source's keys.
    pub fn can_reduce(&self, planner: &Planner, edge: usize) -> bool {
        let Edge { source, target, .. } = &self.edges[edge];
        let has_site = |part: &Part| part.site.is_some() || planner.reads(&part.expr).sources.is_empty();
        self.ranges[target.range].remote && self.ranges[source.range].parts.iter().all(has_site)
    }

    /// Asks the peers how many items and distinct keys each range has.
    pub fn measure(&mut self, planner: &mut Planner) {
        if std::mem::replace(&mut self.measured, true) {
            return;
        }
        let mut probes = Vec::new();
        for range in &self.ranges {
            for part in &range.parts {
                let span = &range.expr.span;
                let call = |name, argument| Expr::call(name, vec![argument], span.clone());
                let (items_id, items) = crate::template::variable(&mut planner.module, "items", span);
                let distinct = |key: &Key| {
                    call(
                        "distinct-values",
                        flwor(vec![for_clause(range.var, items.clone())], key.expr.clone()),
                    )
                };
                let counts = [items.clone()]
                    .into_iter()
                    .chain(range.keys.iter().map(distinct))
                    .map(|all| call("count", all));
                let bind = crate::template::let_clause(items_id, range.each(part, range.item()));
                let query = flwor(vec![bind], sequence(counts.collect(), span));
                let peer = part.site.clone().unwrap_or_else(|| planner.catalog.me().to_owned());
                let reads = planner.reads(&query).sources.into_iter().collect();
                probes.push(Probe { peer, query: print_expr(&planner.module, &query), reads });
            }
        }
        let mut answers = planner.catalog.measure(&probes).into_iter();
        for range in &mut self.ranges {
            let parts: Vec<_> = answers.by_ref().take(range.parts.len()).collect();
            let total =
                |column: usize| parts.iter().map(|counts| Some(*counts.as_ref()?.get(column)? as f64)).sum();
            range.items = total(0);
            range.keys.iter_mut().zip(1..).for_each(|(key, column)| key.distinct = total(column));
        }
    }

    /// Replaces each placeholder by its range, as placed.
    pub fn put_back(&self, planner: &mut Planner, expr: &mut Expr) {
        Self::replace(expr, &mut |range| self.ranges[range].placed(planner));
    }

    /// Replaces each placeholder by what `with` gives for its range.
    pub fn replace(expr: &mut Expr, with: &mut dyn FnMut(usize) -> Expr) {
        match range_of(expr) {
            Some(range) => *expr = with(range),
            None => expr.each_child_mut(&mut |child, _| recurse(|| Self::replace(child, with))),
        }
    }
}

impl Planner<'_> {
    /// Records how many items a receive should give, and how many would call for another plan.
    pub fn expect(&mut self, receive: &Expr, items: Option<f64>) {
        let estimate = items.map(|items| items.round() as u64);
        let limit = estimate
            .filter(|_| !self.strategy.remeasured)
            .map(|items| (10 * items).max(self.tuning.min_limit));
        self.senders(receive).for_each(|node| (node.estimate, node.limit) = (estimate, limit));
    }
}
