//! Brings the sides of a join to several peers, partitioned by key.
//!
//! Each outer item goes to one peer, and each item of its largest partner to the peers of all its
//! keys. Further sides go to every peer. Sound if equal keys hash alike, and no outer item has two.
//! It pays if the busiest link then carries much less than in a gathered or a broadcast join.

use axml_syntax::{Clause, Expr, ExprKind, VarId};
use axml_xdm::{AtomicType, ItemType};
use axml_xquery::analysis::{Yields, at_most_one, builtin};

use super::{Edge, End, Joins, Range, filtered_range};
use crate::Mode;
use crate::planner::Planner;
use crate::rules::semi_join::{self, Step};
use crate::rules::shuffle::{first_place, reducers};
use crate::split::{Part, are_ordered};
use crate::template::{fill, flwor, for_clause, let_clause, sequence, variable};
use crate::usage::Usage;

/// The results may be at most this share of what one peer would gather.
const MAX_RESULT: f64 = 0.4;

/// Rows, from an item, its key, the places before its part, and its place in that.
const OUTER: &str = "[head((data(zero-or-one($_1)), '')), $_0]";
const NUMBERED: &str = "[head((data(zero-or-one($_1)), '')), ($_2 + $_3, $_0)]";
const INNER: &str = "[data($_1), $_0]";

/// What the peers send on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Aggregates or groups, which are taken to be small.
    Reduced,
    Items,
}

/// A shuffle that pays. Choosing one changes nothing.
pub(crate) struct Shuffle {
    pub peers: Vec<String>,
    joins: Joins,
    rest: Expr,
    steps: Vec<Step>,
    /// From the outer side to its largest partner.
    edge: Edge,
}

/// Clauses that take the outer items one at a time, in order, and bind the place of each among all.
pub(crate) struct Numbering {
    pub clauses: Vec<Clause>,
    pub place: VarId,
}

impl Joins {
    fn key(&self, end: &End) -> &Expr {
        &self.ranges[end.range].keys[end.key].expr
    }

    /// `String` for keys that compare as text, and `Double` for numbers.
    fn kind(&self, end: &End) -> Option<AtomicType> {
        let declared = match (&self.key(end).kind, builtin(self.key(end)).map(|call| &call.result().item)) {
            _ if self.yields(end) == Yields::Nodes => AtomicType::String,
            (ExprKind::Cast(_, target), _) => target.ty,
            (_, Some(ItemType::Atomic(kind))) => *kind,
            _ => return None,
        };
        if declared.is_numeric() {
            Some(AtomicType::Double)
        } else {
            (declared == AtomicType::String).then_some(declared)
        }
    }
}

/// Each `for` variable that runs over a range, with that range.
fn loops(rest: &Expr) -> Vec<(VarId, usize)> {
    let ExprKind::Flwor { clauses, .. } = &rest.kind else { return Vec::new() };
    let over_range = |clause: &Clause| {
        let Clause::For { var, source, .. } = clause else { return None };
        Some((var.id, filtered_range(source)?))
    };
    clauses.iter().filter_map(over_range).collect()
}

impl Shuffle {
    pub fn choose(planner: &mut Planner, join: &Expr, outcome: Outcome) -> Option<Self> {
        if planner.at != planner.catalog.me()
            || !planner.compares_by_code_point()
            || !planner.can_send(join, Usage::ANSWER)
        {
            return None;
        }
        let (mut joins, rest) = Joins::find(planner, join)?;
        let can_travel = |part: &Part| match part.site {
            Some(_) => planner.can_send(&part.expr, Usage::UNKNOWN),
            None => planner.reads(&part.expr).sources.is_empty(),
        };
        let fits = |edge: &&Edge| {
            edge.source.range == 0
                && joins.ranges[0].remote
                && joins.ranges[edge.target.range].remote
                && joins.kind(&edge.source).is_some_and(|ours| joins.kind(&edge.target) == Some(ours))
        };
        let edges: Vec<_> = joins.edges.iter().filter(fits).cloned().collect();
        if edges.is_empty()
            || joins.ranges.iter().all(|range| range.parts.len() == 1)
            || !joins.ranges.iter().flat_map(|range| &range.parts).all(can_travel)
            || !joins.loops_over_first(planner, &rest)
        {
            return None;
        }
        joins.measure(planner);
        let steps = semi_join::choose(planner, &mut joins);
        let bytes = joins.ranges.iter().map(Range::bytes).collect::<Option<Vec<_>>>()?;
        let edge =
            edges.into_iter().max_by(|a, b| bytes[a.target.range].total_cmp(&bytes[b.target.range]))?;
        let shuffle = Self { peers: reducers(planner), joins, rest, steps, edge };
        (shuffle.pays(planner, &bytes, outcome) && shuffle.has_one_key_each(planner)).then_some(shuffle)
    }

    /// Compares the bytes on the busiest link. `bytes` are those of each range.
    fn pays(&self, planner: &Planner, bytes: &[f64], outcome: Outcome) -> bool {
        let (ranges, peers, total) = (&self.joins.ranges, self.peers.len() as f64, bytes.iter().sum::<f64>());
        let parts = |range: usize| ranges[range].parts.len() as f64;
        let looped = loops(&self.rest).into_iter().map(|(_, range)| bytes[range]).fold(bytes[0], f64::max);
        let result = if outcome == Outcome::Items { looped } else { 0.0 };
        // So many copies of each range leave its peers, and are shared among so many receivers.
        let busiest = |copies: &dyn Fn(usize) -> f64, receivers: f64| {
            let sent = (0..ranges.len()).map(|range| bytes[range] * copies(range));
            let received = sent.clone().sum::<f64>() / receivers;
            sent.enumerate().map(|(range, sent)| sent / parts(range)).fold(received.max(result), f64::max)
        };
        let shuffled =
            busiest(&|range| if range == 0 || range == self.edge.target.range { 1.0 } else { peers }, peers);
        let broadcast = busiest(&|range| if range == 0 { 0.0 } else { parts(0) }, parts(0));
        let held_whole = (0..ranges.len()).filter(|range| parts(*range) == 1.0).map(|range| bytes[range]);
        let otherwise = match outcome {
            Outcome::Reduced => broadcast.min(total - held_whole.fold(0.0, f64::max)),
            Outcome::Items if ranges[0].filtered => broadcast.min(total),
            Outcome::Items => total,
        };
        let items: f64 = ranges.iter().filter_map(|range| range.items).sum();
        result <= MAX_RESULT * total && (otherwise - shuffled) * items > planner.tuning.shuffle_items * total
    }

    /// Measurements can be old, so the senders check this again.
    fn has_one_key_each(&self, planner: &mut Planner) -> bool {
        let (range, key) = (&self.joins.ranges[0], self.joins.key(&self.edge.source));
        if at_most_one(key, &|_| true) {
            return true;
        }
        let second = fill(&mut planner.module, "tail($_0)", &[key]);
        let seconds: Vec<_> = range.parts.iter().map(|part| range.each(part, second.clone())).collect();
        planner
            .size(range.parts.iter().map(|part| &part.site).zip(&seconds))
            .is_some_and(|(items, _)| items == 0.0)
    }

    /// The variables whose nodes each come to one peer only.
    pub fn apart(&self) -> Vec<VarId> {
        let inner =
            at_most_one(self.joins.key(&self.edge.target), &|_| true).then_some(self.edge.target.range);
        let is_apart = |range: usize| {
            (range == 0 || Some(range) == inner) && are_ordered(&self.joins.ranges[range].parts)
        };
        loops(&self.rest).into_iter().filter(|(_, range)| is_apart(*range)).map(|(var, _)| var).collect()
    }

    /// Makes the nodes that send the sides, and gives the join as each peer runs it.
    pub fn unordered(mut self, planner: &mut Planner) -> Expr {
        let sides = self.sides(planner, OUTER);
        Joins::replace(&mut self.rest, &mut |range| sides[range].clone());
        self.rest
    }

    /// As [`Self::unordered`], with the join of one outer item.
    pub fn numbered(mut self, planner: &mut Planner) -> (Numbering, Expr) {
        let mut sides = self.sides(planner, NUMBERED);
        let [(all_id, all), (pair_id, pair), (place, _)] =
            ["all", "pair", "place"].map(|name| variable(&mut planner.module, name, &self.edge.span));
        let [pairs, number, item] = ["1 to count($_0) idiv 2", "$_0[2 * $_1 - 1]", "$_0[2 * $_1]"]
            .map(|text| fill(&mut planner.module, text, &[&all, &pair]));
        let all = std::mem::replace(&mut sides[0], item);
        Joins::replace(&mut self.rest, &mut |range| sides[range].clone());
        let clauses = vec![let_clause(all_id, all), for_clause(pair_id, pairs), let_clause(place, number)];
        (Numbering { clauses, place }, self.rest)
    }

    /// What each peer reads in place of each range.
    fn sides(&mut self, planner: &mut Planner, outer_row: &str) -> Vec<Expr> {
        planner.tentative = true;
        self.steps.drain(..).for_each(|step| semi_join::reduce(planner, &mut self.joins, step));
        let side = |(index, range): (usize, &Range)| match index {
            0 => self.by_key(planner, &self.edge.source, outer_row),
            _ if index == self.edge.target.range => self.by_key(planner, &self.edge.target, INNER),
            _ if planner.reads(&range.expr).sources.is_empty() => range.expr.clone(),
            _ => range.sent(planner, true),
        };
        self.joins.ranges.iter().enumerate().map(side).collect()
    }

    fn by_key(&self, planner: &mut Planner, end: &End, row: &str) -> Expr {
        let (range, span) = (&self.joins.ranges[end.range], &self.edge.span);
        let (place_id, place) = variable(&mut planner.module, "place", span);
        let share = |(index, part): (usize, &Part)| {
            let item = range.item();
            let items =
                if range.values_only { range.values(part, &item) } else { range.each(part, item.clone()) };
            let mut each = for_clause(range.var, items);
            if let (NUMBERED, Clause::For { at, .. }) = (row, &mut each) {
                *at = Some(place_id);
            }
            let row = fill(
                &mut planner.module,
                row,
                &[&item, self.joins.key(end), &first_place(index, span), &place],
            );
            let site = planner.peer_of(&part.site);
            let share =
                planner.send_as(&site, flwor(vec![each], row), range.values_only, Some(Mode::Shuffle));
            planner.expect(&share, range.items);
            share
        };
        sequence(range.parts.iter().enumerate().map(share).collect(), &range.expr.span)
    }
}
