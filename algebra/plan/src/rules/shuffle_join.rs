//! Spreads a large join over several peers, partitioned by key.
//!
//! ```text
//! count(for $a in A, $b in B where $a/@k = $b/@k return R)
//!   =>   each peer of A and of B: [key, item] -> a channel, shuffled by key
//!        p1 .. pN: count(for $a in receive(..), $b in receive(..) where $a/@k = $b/@k return R)
//! ```
//!
//! Each peer runs the join as written, on the sides that [`Shuffle`] brings it. Under an aggregate that
//! ignores order it sends one piece. Otherwise it sends each outer item's results with that item's
//! place, and the asking peer sorts by that; the results must then be only copied.
//! [`partial_group`](super::partial_group) shuffles a join under `group by`.

use axml_syntax::{Expr, ExprKind};
use axml_xquery::analysis::standard_call;

use super::Rule;
use super::partial::in_any_order;
use crate::joins::{Numbering, Outcome, Shuffle};
use crate::planner::Planner;
use crate::template::{fill, flwor, let_clause, sequence, variable};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "shuffle-join" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    match standard_call(expr) {
        _ if !planner.can_send(expr, usage) => None,
        Some(_) => aggregate(planner, expr),
        None if usage.takes_copy(expr) => in_order(planner, expr),
        None => None,
    }
}

fn aggregate(planner: &mut Planner, call: &Expr) -> Option<Expr> {
    let (pieces, join) = in_any_order(call, planner.strategy.ordered_sums)?;
    let shuffle = Shuffle::choose(planner, join, Outcome::Reduced)?;
    let (peers, join) = (shuffle.peers.clone(), shuffle.unordered(planner));
    let piece = fill(&mut planner.module, pieces.start, &[&join]);
    let shares = peers.iter().map(|peer| planner.send(peer, piece.clone(), true)).collect();
    let merged = fill(&mut planner.module, pieces.merge, &[&sequence(shares, &call.span)]);
    Some(fill(&mut planner.module, pieces.finish, &[&merged]))
}

fn in_order(planner: &mut Planner, expr: &Expr) -> Option<Expr> {
    let shuffle = Shuffle::choose(planner, expr, Outcome::Items)?;
    let peers = shuffle.peers.clone();
    let (Numbering { mut clauses, place }, join) = shuffle.numbered(planner);
    let (id, results) = variable(&mut planner.module, "results", &expr.span);
    clauses.push(let_clause(id, join));
    let place = Expr::new(ExprKind::Var(place), expr.span.clone());
    let rows = flwor(
        clauses,
        fill(&mut planner.module, "if (exists($_1)) then [$_0, $_1] else ()", &[&place, &results]),
    );
    let shares = peers.iter().map(|peer| planner.send(peer, rows.clone(), true)).collect();
    let rows = sequence(shares, &expr.span);
    Some(fill(&mut planner.module, "for $row in $_0 order by $row?1 return $row?2", &[&rows]))
}
