//! Aggregates at each peer, and combines the pieces.
//!
//! ```text
//! count((A, B))   =>   sum((receive(c1), receive(c2))?1)      p1: [count(A)] -> c1
//! ```
//!
//! A sum with fractions is passed from peer to peer instead, each adding its own terms, so that it
//! rounds exactly as on one peer.

use axml_syntax::{Expr, ExprKind};
use axml_xquery::analysis::standard_call;

use super::Rule;
use super::partial::{AVERAGE, is_sum, partial};
use crate::planner::Planner;
use crate::split::Part;
use crate::template::{fill, sequence, with_first};
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "partial-aggregate" };

pub fn apply(planner: &mut Planner, expr: &Expr, _: Usage) -> Option<Expr> {
    if let ExprKind::Quantified { every, source, test, .. } = &expr.kind {
        let parts = planner
            .split(source)
            .filter(|parts| parts.len() > 1 && planner.reads(test).is_self_contained())?;
        let verdicts =
            parts.into_iter().map(|part| planner.at_site(&part.site, with_first(expr, part.expr), true));
        let verdicts = sequence(verdicts.collect(), &expr.span);
        return Some(fill(
            &mut planner.module,
            if *every { "not($_0 = false())" } else { "$_0 = true()" },
            &[&verdicts],
        ));
    }
    let in_order = planner.strategy.ordered_sums || planner.strategy.careful;
    let (pieces, argument) = partial(expr, in_order)?;
    let parts = planner.split(argument).filter(|parts| parts.len() > 1)?;
    if is_sum(expr) {
        // A part that stays here cannot say that it is inexact, or take its place in a chain.
        let sites = parts.iter().map(|part| part.site.clone()).collect::<Option<Vec<_>>>()?;
        if in_order {
            return Some(running_sum(planner, expr, &parts, &sites));
        }
        planner.tentative = true;
    }
    let mut shares = Vec::new();
    for part in parts {
        let piece = fill(&mut planner.module, pieces.start, &[&part.expr]);
        shares.push(match &part.site {
            Some(site) if is_sum(expr) => planner.send(site, piece, true),
            site => planner.at_site(site, piece, true),
        });
    }
    let merged = fill(&mut planner.module, pieces.merge, &[&sequence(shares, &expr.span)]);
    Some(fill(&mut planner.module, pieces.finish, &[&merged]))
}

fn running_sum(planner: &mut Planner, call: &Expr, parts: &[Part], sites: &[String]) -> Expr {
    const STEP: &str = "let $terms := data($_0), $before := $_1
        return [sum(($before?1, $terms), ()), sum($before?2) + count($terms)]";
    let mut total = Expr::empty(call.span.clone());
    for (part, site) in parts.iter().zip(sites) {
        let step = fill(&mut planner.module, STEP, &[&part.expr, &total]);
        total = planner.send(site, step, true);
    }
    let finish = if matches!(standard_call(call), Some(("avg", _))) { AVERAGE } else { "sum($_0?1)" };
    fill(&mut planner.module, finish, &[&total])
}
