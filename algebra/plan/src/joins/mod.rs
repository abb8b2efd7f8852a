//! The join graph of an expression: the ranges that it loops over, and the equalities between them.

mod find;
mod origin;
mod shuffle;

use axml_active::Source as Carrier;
use axml_syntax::{Clause, Expr, ExprKind, Span, VarId};
use axml_xdm::recurse;
use axml_xquery::analysis::{Yields, is_positional, yields};
pub(crate) use origin::{reads_focus_itself, with_focus};
pub(crate) use shuffle::{Numbering, Outcome, Shuffle};

use crate::Values;
use crate::clauses::treats_each_alone;
use crate::cost::Question;
use crate::planner::Planner;
use crate::split::Part;
use crate::template::{array, flwor, for_clause, let_clause, sequence, variable};

/// A closed sequence whose items are looked at one by one.
#[derive(Clone)]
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
    /// What travels in place of each item.
    pub row: Option<Expr>,
    /// How many items pass the conditions.
    pub items: Option<f64>,
    /// The bytes that travel for each.
    pub width: f64,
    /// The share of them that each part has.
    portions: Vec<f64>,
}

/// Gives at least the values that one item of a range brings to an equality.
#[derive(Clone)]
pub(crate) struct Key {
    pub expr: Expr,
    distinct: Option<f64>,
    /// As measured, before any reduction.
    values: Values,
}

/// One key of one range.
#[derive(Clone, Copy, PartialEq, Eq)]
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

#[derive(Clone, Default)]
pub(crate) struct Joins {
    pub ranges: Vec<Range>,
    pub edges: Vec<Edge>,
    /// The query around the ranges, until they have been measured.
    unmeasured: Option<Expr>,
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

/// The range that `expr` is, with or without filters.
pub(crate) fn filtered_range(mut expr: &Expr) -> Option<usize> {
    while let ExprKind::Filter(base, _) = &expr.kind {
        expr = base;
    }
    range_of(expr)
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

    /// The share of the items that a part had when they were measured.
    pub fn portion(&self, part: usize) -> f64 {
        self.portions.get(part).copied().unwrap_or(1.0)
    }

    /// The bytes that travel if the range does.
    pub fn bytes(&self) -> Option<f64> {
        Some(self.items? * self.width)
    }

    /// Makes a node for each part, and gives their receives. With `everywhere`, parts that are here get one too.
    pub fn sent(&self, planner: &mut Planner, everywhere: bool) -> Expr {
        // What was moved runs in a node even here, where its failure can be told apart.
        let is_apart = everywhere || !self.conditions.is_empty() || self.row.is_some();
        let shares = self.parts.iter().enumerate().map(|(index, part)| {
            let items = match &self.row {
                Some(row) => self.each(part, row.clone()),
                None if self.values_only => self.values(part, &self.item()),
                None => self.each(part, self.item()),
            };
            let share = match &part.site {
                Some(site) if is_apart => planner.send(site, items, self.row.is_some()),
                site => planner.at_site(site, items, false),
            };
            planner.expect(&share, self.items.map(|items| items * self.portion(index)));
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

    pub fn values(&self, end: &End) -> &Values {
        &self.ranges[end.range].keys[end.key].values
    }

    /// The peers of all the ranges.
    pub fn sites(&self) -> impl Iterator<Item = &str> {
        self.ranges.iter().flat_map(|range| &range.parts).filter_map(|part| part.site.as_deref())
    }

    /// Whether each item of the first range adds its own items to the result of `rest`, whatever others
    /// there are, and `rest` reads nothing but ranges.
    pub fn loops_over_first(&self, planner: &Planner, mut rest: &Expr) -> bool {
        if !planner.reads(rest).sources.is_empty() {
            return false;
        }
        loop {
            rest = match &rest.kind {
                ExprKind::Filter(base, test) if !is_positional(test) => base,
                ExprKind::Flwor { clauses, .. } => match &clauses[..] {
                    [Clause::For { at: None, allowing_empty: false, source, .. }, later @ ..]
                        if later.iter().all(treats_each_alone) =>
                    {
                        source
                    }
                    _ => return false,
                },
                _ => return range_of(rest) == Some(0),
            };
        }
    }

    /// Asks the peers for the number and size of each range's items, and for the values of its keys.
    pub fn measure(&mut self, planner: &mut Planner) {
        let Some(rest) = self.unmeasured.take() else { return };
        let (demands, mut questions) = (planner.demands(rest), Vec::new());
        for (index, range) in self.ranges.iter().enumerate() {
            let (span, reach) =
                (&range.expr.span, demands.reach(&Carrier::Channel(format!("#{index}").into())));
            for part in &range.parts {
                let (id, items) = variable(&mut planner.module, "items", span);
                let values = |key: &Key| flwor(vec![for_clause(range.var, items.clone())], key.expr.clone());
                let columns = [items.clone()].into_iter().chain(range.keys.iter().map(values)).collect();
                let columns =
                    flwor(vec![let_clause(id, range.each(part, range.item()))], array(columns, span));
                let peer = part.site.clone().unwrap_or_else(|| planner.catalog.me().to_owned());
                questions.push(Question { peer, columns, reach: reach.clone() });
            }
        }
        let mut answers = planner.measure(questions).into_iter();
        for range in &mut self.ranges {
            let parts: Vec<_> = answers.by_ref().take(range.parts.len()).collect();
            let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { continue };
            let items: f64 = parts.iter().map(|part| part.items as f64).sum();
            (range.items, range.width) =
                (Some(items), parts.iter().map(|part| part.bytes as f64).sum::<f64>() / items.max(1.0));
            range.portions = parts.iter().map(|part| part.items as f64 / items.max(1.0)).collect();
            for (column, key) in range.keys.iter_mut().enumerate() {
                key.values = Values::union(parts.iter().filter_map(|part| part.keys.get(column)));
                key.distinct = Some(key.values.distinct());
            }
            if let (true, [key, ..]) = (range.values_only, &range.keys[..]) {
                range.width = key.values.width() * key.values.distinct() / items.max(1.0);
            }
        }
    }

    /// Replaces each placeholder by its range, as placed.
    pub fn put_back(&self, planner: &mut Planner, expr: &mut Expr) {
        let placed =
            |range: &Range| if range.remote { range.sent(planner, false) } else { range.expr.clone() };
        let ranges: Vec<_> = self.ranges.iter().map(placed).collect();
        Self::replace(expr, &mut |range| ranges[range].clone());
    }

    /// Replaces each placeholder by what `with` gives for its range.
    pub fn replace(expr: &mut Expr, with: &mut dyn FnMut(usize) -> Expr) {
        match range_of(expr) {
            Some(range) => *expr = with(range),
            None => expr.each_child_mut(&mut |child, _| recurse(|| Self::replace(child, with))),
        }
    }
}
