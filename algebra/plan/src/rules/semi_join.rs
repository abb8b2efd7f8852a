//! Ships one side's keys to the other, so that only the items that match travel.
//!
//! ```text
//! for $a in A return count(B[@k = $a/@k])
//!   =>   for $a in receive(c2) return count(receive(c3)[@k = $a/@k])
//!        p1: distinct-values(A/@k) -> c1      p1: A -> c2      p2: B[@k = receive(c1)] -> c3
//! ```
//!
//! The join itself stays as written, over smaller inputs, so its order is kept. Either side of an
//! inner join may be reduced; of an outer or anti-join, only the inner side. Sides are reduced in
//! the order of their measured sizes, whatever order the query names them in.

use axml_syntax::Expr;

use super::{Rule, bloom};
use crate::Mode;
use crate::joins::Joins;
use crate::planner::Planner;
use crate::template::{fill, sequence};

pub const RULE: Rule = Rule { name: "semi-join", summary: "ship keys first, then only the items that match" };

/// A reduction must leave at most this share of the items.
const MAX_SHARE: f64 = 0.7;
/// A key costs about this much of what an item costs.
const KEY_COST: f64 = 0.25;
/// The most reductions in a row, each of which is a round trip.
const MAX_DEPTH: usize = 3;

/// One edge of the join graph to reduce along, with the number of keys expected.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    edge: usize,
    keys: f64,
}

/// Chooses the reductions that pay, fewest keys first, and updates the estimates of the ranges.
pub(crate) fn choose(planner: &mut Planner, joins: &mut Joins) -> Vec<Step> {
    let mut open: Vec<_> = (0..joins.edges.len()).filter(|edge| joins.can_reduce(planner, *edge)).collect();
    if open.is_empty() {
        return Vec::new();
    }
    joins.measure(planner);
    let (mut steps, mut depths) = (Vec::new(), vec![0; joins.ranges.len()]);
    loop {
        let pays = |&edge: &usize| {
            let (source, target) = (&joins.edges[edge].source, &joins.edges[edge].target);
            let (keys, range) = (joins.distinct(source)?, &joins.ranges[target.range]);
            let share = (keys / joins.distinct(target)?.max(1.0)).min(1.0);
            let sites = range.parts.iter().filter_map(|part| part.site.as_deref());
            let delay = sites.map(|site| planner.catalog.round_trip(site)).max().unwrap_or_default();
            let price = planner.tuning.min_saving + planner.tuning.saving_per_second * delay.as_secs_f64();
            let saving = range.items? * (1.0 - share) - keys * KEY_COST;
            (share <= MAX_SHARE && saving >= price && depths[source.range] < MAX_DEPTH)
                .then_some((Step { edge, keys }, share))
        };
        let Some((step, share)) = open.iter().filter_map(pays).min_by(|a, b| a.0.keys.total_cmp(&b.0.keys))
        else {
            return steps;
        };
        open.retain(|edge| *edge != step.edge);
        let (source, target) = (joins.edges[step.edge].source.range, joins.edges[step.edge].target.range);
        depths[target] = depths[target].max(depths[source] + 1);
        joins.ranges[target].shrink(share);
        steps.push(step);
    }
}

/// Makes the nodes that send the keys, and has the target test its items against them.
pub(crate) fn reduce(planner: &mut Planner, joins: &mut Joins, step: Step) {
    planner.fire(&RULE);
    let edge = joins.edges[step.edge].clone();
    let source = &joins.ranges[edge.source.range];
    let key = &source.keys[edge.source.key].expr;
    let mode = bloom::pays(planner, joins, &edge, step.keys).then_some(Mode::Filter);
    let shares: Vec<Expr> = (source.parts.iter())
        .map(|part| {
            let site = part.site.clone().unwrap_or_else(|| planner.at.clone());
            let keys = planner.send_as(&site, source.values(part, key), true, mode);
            planner.expect(&keys, Some(step.keys));
            keys
        })
        .collect();
    let target = &mut joins.ranges[edge.target.range];
    let key = &target.keys[edge.target.key].expr;
    let test = match mode {
        Some(_) => bloom::test(planner, key, &shares),
        None => fill(&mut planner.module, "$_0 = $_1", &[key, &sequence(shares, &edge.span)]),
    };
    target.conditions.push(test);
}
