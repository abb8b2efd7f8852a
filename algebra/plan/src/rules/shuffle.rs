//! Runs a large `group by` as map, shuffle and reduce.
//!
//! ```text
//! p1, p2: rows of partial groups -> c1, partitioned by key
//! p1 .. pN: merge the rows of receive(c1), and filter the groups -> one channel each
//! ```
//!
//! Every member reduces, whether it holds data or not. Each row carries its position, by which
//! the asking peer restores the order of first occurrence. Sound if keys compare by code point.

use axml_syntax::{Clause, Expr, ExprKind, GroupKey, Span};

use super::Rule;
use super::partial_group::Merge;
use crate::Mode;
use crate::planner::Planner;
use crate::template::{array, fill, flwor, integer, member, sequence};

pub const RULE: Rule = Rule { name: "shuffle" };

const MAX_REDUCERS: usize = 8;

/// The peers that share the work, whether they hold data or not.
pub(crate) fn reducers(planner: &Planner) -> Vec<String> {
    planner.catalog.members().into_iter().take(MAX_REDUCERS).collect()
}

/// What the places of a part's items are counted from, so that they follow those of earlier parts.
pub(crate) fn first_place(part: usize, span: &Span) -> Expr {
    integer((part as u64) << 40, span)
}

pub(super) fn fits(planner: &Planner, keys: &[GroupKey]) -> bool {
    planner.compares_by_code_point() && keys.iter().all(|key| key.collation.is_none())
}

/// Gives one row for each group that can pass the conditions at the head of `after`.
pub(super) fn apply(
    planner: &mut Planner,
    shares: Vec<(Option<String>, Expr)>,
    merge: &Merge,
    after: &[Clause],
) -> Expr {
    const NUMBERED: &str = "for $row at $position in $_0 return array:append($row, $_1 + $position)";
    planner.fire(&RULE);
    let span = shares[0].1.span.clone();
    let channel: axml_xdm::Str = format!("c{}", planner.drafts.len() + 1).into();
    for (index, (site, rows)) in shares.into_iter().enumerate() {
        let numbered = fill(&mut planner.module, NUMBERED, &[&rows, &first_place(index, &span)]);
        let receive = planner.send(&planner.peer_of(&site), numbered, true);
        for node in planner.senders(&receive) {
            (node.channel, node.mode, node.shared_as) = (channel.clone(), Some(Mode::Partition), None);
        }
    }

    let (mut clauses, group) = merge.clauses(planner, Expr::new(ExprKind::Receive(channel), span.clone()));
    let is_filter =
        |clause: &&Clause| matches!(clause, Clause::Where(test) if planner.reads(test).is_self_contained());
    clauses.extend(after.iter().take_while(is_filter).cloned());
    let mut row = vec![merge.key_array(&span)];
    row.extend(merge.columns.iter().map(|column| Expr::new(ExprKind::Var(column.merged), span.clone())));
    row.push(Expr::call("min", vec![member(&group, merge.place())], span.clone()));
    let reduce = flwor(clauses, array(row, &span));

    let reducers = reducers(planner).into_iter();
    let reduced = sequence(reducers.map(|peer| planner.send(&peer, reduce.clone(), true)).collect(), &span);
    merge.by_place(planner, &reduced)
}
