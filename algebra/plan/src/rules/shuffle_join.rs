//! Spreads a large, aggregated join over several peers, partitioned by key.
//!
//! ```text
//! count(for $a in A, $b in B where $a/@k = $b/@k return R)
//!   =>   each peer of A and of B: [key, item] -> a channel, shuffled by key
//!        p1 .. pN: count(for $a in receive(..), $b in receive(..) where $a/@k = $b/@k return R)
//! ```
//!
//! Each outer item goes to one peer, and each inner item to the peers of all its keys. Sound if keys
//! are nodes that compare by code point, no outer item has two, and the aggregate ignores order. It
//! pays if the busiest link then carries much less than when one peer gathers the join.

use axml_syntax::{Clause, Expr, ExprKind, print_expr};
use axml_xdm::Collation;
use axml_xquery::analysis::{Yields, is_positional, standard_call};

use super::partial::{is_sum, partial};
use super::shuffle::reducers;
use super::{Rule, semi_join};
use crate::joins::{Edge, Joins, Range, range_of};
use crate::planner::Planner;
use crate::split::{Part, treats_each_alone};
use crate::template::{fill, sequence};
use crate::usage::Usage;
use crate::{Mode, Probe};

pub const RULE: Rule =
    Rule { name: "shuffle-join", summary: "run a large join on several peers, partitioned by key" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    let any_order =
        matches!(standard_call(expr)?, ("count", _)) || is_sum(expr) && !planner.strategy.ordered_sums;
    let by_code_point = planner.module.settings.statics.default_collation == Collation::default();
    if !any_order || !by_code_point || planner.at != planner.catalog.me() || !planner.can_send(expr, usage) {
        return None;
    }
    let (pieces, join) = partial(expr, false)?;
    let (mut joins, mut rest) = Joins::find(planner, join)?;
    let by_text =
        |edge: &&Edge| [&edge.source, &edge.target].iter().all(|end| joins.yields(end) == Yields::Nodes);
    let edge = joins.edges.iter().filter(by_text).find(|edge| edge.source.range == 0)?.clone();
    let two_sides = joins.ranges.len() == 2 && joins.ranges.iter().all(|range| range.remote);
    if !two_sides || !loops_over_first(&rest) || !planner.reads(&rest).sources.is_empty() {
        return None;
    }
    joins.measure(planner);
    let steps = semi_join::choose(planner, &mut joins);
    let peers = reducers(planner);
    let [outer, inner] =
        [edge.source, edge.target].map(|end| joins.ranges[end.range].keys[end.key].expr.clone());
    if saving(&joins.ranges, peers.len())? <= planner.tuning.shuffle_items
        || !has_one_key_each(planner, &joins.ranges[0], &outer)
    {
        return None;
    }

    planner.tentative = true;
    steps.into_iter().for_each(|step| semi_join::reduce(planner, &mut joins, step));
    let rows = [("[string(zero-or-one($_0)), $_1]", outer), ("[data($_0), $_1]", inner)];
    let mut sides = Vec::new();
    for (range, (row, key)) in joins.ranges.iter().zip(rows) {
        let row = fill(&mut planner.module, row, &[&key, &range.item()]);
        let share = |part: &Part| {
            let site = part.site.clone().unwrap_or_else(|| planner.at.clone());
            let share = planner.send_as(&site, range.each(part, row.clone()), false, Some(Mode::Shuffle));
            planner.expect(&share, range.items);
            share
        };
        sides.push(sequence(range.parts.iter().map(share).collect(), &range.expr.span));
    }
    Joins::replace(&mut rest, &mut |range| sides[range].clone());
    let piece = fill(&mut planner.module, pieces.start, &[&rest]);
    let shares =
        sequence(peers.iter().map(|peer| planner.send(peer, piece.clone(), true)).collect(), &expr.span);
    let merged = fill(&mut planner.module, pieces.merge, &[&shares]);
    Some(fill(&mut planner.module, pieces.finish, &[&merged]))
}

/// Whether each item of the first range adds its own items to the result, whatever others there are.
fn loops_over_first(mut expr: &Expr) -> bool {
    loop {
        expr = match &expr.kind {
            ExprKind::Filter(base, test) if !is_positional(test) => base,
            ExprKind::Flwor { clauses, .. } if clauses.iter().all(treats_each_alone) => match clauses.first()
            {
                Some(Clause::For { at: None, allowing_empty: false, source, .. }) => source,
                _ => return false,
            },
            _ => return range_of(expr) == Some(0),
        };
    }
}

/// How many items fewer the busiest link carries. One peer would gather all but a side that it holds whole.
fn saving(ranges: &[Range], peers: usize) -> Option<f64> {
    let sizes =
        ranges.iter().map(|range| Some((range.items?, range.parts.len()))).collect::<Option<Vec<_>>>()?;
    let total: f64 = sizes.iter().map(|(items, _)| items).sum();
    let largest = sizes.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let gathered = if largest.1 == 1 { total - largest.0 } else { total };
    let sent = sizes.iter().map(|(items, parts)| items / *parts as f64);
    Some(gathered - sent.fold(total / peers as f64, f64::max))
}

/// Measurements can be old, so the senders check this again.
fn has_one_key_each(planner: &mut Planner, range: &Range, key: &Expr) -> bool {
    let probe = |part: &Part| {
        let second = fill(&mut planner.module, "tail($_0)", &[key]);
        let query = fill(&mut planner.module, "count($_0)", &[&range.each(part, second)]);
        let peer = part.site.clone().unwrap_or_else(|| planner.at.clone());
        Probe { reads: planner.held_at(&peer, &query), query: print_expr(&planner.module, &query), peer }
    };
    let probes: Vec<_> = range.parts.iter().map(probe).collect();
    planner.catalog.measure(&probes).iter().all(|counts| counts.as_deref() == Some(&[0]))
}
