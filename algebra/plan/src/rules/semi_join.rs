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
use crate::joins::{Joins, Range};
use crate::planner::Planner;
use crate::template::{fill, integer, sequence};

pub const RULE: Rule = Rule { name: "semi-join" };

/// A reduction must leave at most this share of the items.
const MAX_SHARE: f64 = 0.7;
/// One that adds a round trip must spare this share of all that would travel.
const MIN_GAIN: f64 = 0.15;
/// The most reductions in a row, each of which is a round trip.
const MAX_DEPTH: usize = 3;

/// One edge of the join graph to reduce along, with the number and bytes of the keys expected.
#[derive(Clone, Copy)]
pub(crate) struct Step {
    edge: usize,
    keys: f64,
    bytes: f64,
}

/// The bytes of all the keys.
pub(crate) fn traffic(steps: &[Step]) -> f64 {
    steps.iter().map(|step| step.bytes).sum()
}

/// Chooses the reductions that pay, fewest keys first, and updates the estimates of the ranges.
pub(crate) fn choose(planner: &mut Planner, joins: &mut Joins) -> Vec<Step> {
    let mut open: Vec<_> = (0..joins.edges.len()).filter(|edge| joins.can_reduce(planner, *edge)).collect();
    if open.is_empty() {
        return Vec::new();
    }
    joins.measure(planner);
    let (mut steps, mut depths) = (Vec::new(), vec![0; joins.ranges.len()]);
    // A join that has been delegated is a round trip away already.
    let max_depth = MAX_DEPTH - usize::from(planner.at != planner.catalog.me());
    loop {
        let travelling: f64 = joins.ranges.iter().filter(|range| range.remote).filter_map(Range::bytes).sum();
        let pays = |&edge: &usize| {
            let (source, target) = (&joins.edges[edge].source, &joins.edges[edge].target);
            let (keys, range) = (joins.distinct(source)?, &joins.ranges[target.range]);
            // What the other side's keys have let through, that side is sure to have.
            let is_echo = steps.iter().any(|step: &Step| joins.edges[step.edge].target == *source);
            let common =
                keys * if is_echo { 1.0 } else { joins.values(source).share_in(joins.values(target)) };
            let share = (common / joins.distinct(target)?.max(1.0)).min(1.0);
            let is_filter = bloom::pays(planner, joins, &joins.edges[edge], keys);
            let width = if is_filter { bloom::BYTES_A_KEY } else { joins.values(source).width() };
            let bytes = keys * width * range.parts.len() as f64;
            // Beside a longer chain of reductions, this one delays nothing.
            let trips = usize::from(depths.iter().all(|depth| *depth <= depths[source.range]));
            let spared = range.bytes()? * (1.0 - share) - bytes;
            let pays =
                planner.pays(spared, trips, joins.sites()) && (trips == 0 || spared >= MIN_GAIN * travelling);
            (share <= MAX_SHARE && pays && depths[source.range] < max_depth)
                .then_some((Step { edge, keys, bytes }, share))
        };
        let Some((step, share)) = open.iter().filter_map(pays).min_by(|a, b| a.0.keys.total_cmp(&b.0.keys))
        else {
            return steps;
        };
        open.retain(|edge| *edge != step.edge);
        let (source, target) = (joins.edges[step.edge].source.range, joins.edges[step.edge].target.range);
        depths[target] = depths[target].max(depths[source] + 1);
        steps.push(step);
        let share = planner
            .strategy
            .skewed
            .then(|| true_share(planner, joins, &steps, target))
            .flatten()
            .unwrap_or(share);
        joins.ranges[target].shrink(share);
    }
}

/// The share of the target that the last of the steps leaves, found by running them at the peers.
fn true_share(planner: &mut Planner, joins: &Joins, steps: &[Step], target: usize) -> Option<f64> {
    let mut reduced = joins.clone();
    let (left, _) = planner.on_trial(|planner| {
        steps.iter().for_each(|step| reduce(planner, &mut reduced, *step));
        let range = &reduced.ranges[target];
        let ones: Vec<_> =
            range.parts.iter().map(|part| range.each(part, integer(1, &range.expr.span))).collect();
        planner.size(range.parts.iter().map(|part| &part.site).zip(&ones))
    })?;
    Some(left / joins.ranges[target].items?.max(1.0))
}

/// Makes the nodes that send the keys, and has the target test its items against them.
pub(crate) fn reduce(planner: &mut Planner, joins: &mut Joins, step: Step) {
    planner.fire(&RULE);
    let edge = joins.edges[step.edge].clone();
    let source = &joins.ranges[edge.source.range];
    let key = &source.keys[edge.source.key].expr;
    let mode = bloom::pays(planner, joins, &edge, step.keys).then_some(Mode::Filter);
    let shares: Vec<Expr> = (source.parts.iter().enumerate())
        .map(|(index, part)| {
            let site = planner.peer_of(&part.site);
            let keys = planner.send_as(&site, source.values(part, key), true, mode);
            planner.expect(&keys, Some(step.keys * source.portion(index)));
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
