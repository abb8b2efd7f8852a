//! The rules, one a file. Each opens with what it does and when that is sound.

mod bind_join;
mod bloom;
mod broadcast_join;
mod broadcast_value;
mod delegate;
mod distinct;
mod early_stop;
mod join_core;
mod join_order;
pub(crate) mod local_join;
mod partial;
mod partial_aggregate;
mod partial_group;
mod projection;
mod push_clauses;
mod push_map;
mod push_selection;
mod push_sort;
pub(crate) mod push_subquery;
mod push_through_union;
pub(crate) mod replica;
pub(crate) mod semi_join;
pub(crate) mod share;
pub(crate) mod shuffle;
mod shuffle_join;
pub(crate) mod skip_peer;
mod top_k;

use axml_syntax::Expr;

use crate::planner::Planner;
use crate::usage::Usage;

/// A named way to make a plan cheaper.
#[derive(Debug)]
pub struct Rule {
    pub name: &'static str,
}

/// Every rule.
pub const RULES: &[Rule] = &[
    push_subquery::RULE,
    push_through_union::RULE,
    push_selection::RULE,
    push_map::RULE,
    push_clauses::RULE,
    push_sort::RULE,
    projection::RULE,
    semi_join::RULE,
    bloom::RULE,
    bind_join::RULE,
    join_order::RULE,
    broadcast_value::RULE,
    broadcast_join::RULE,
    delegate::RULE,
    shuffle_join::RULE,
    local_join::RULE,
    partial_aggregate::RULE,
    partial_group::RULE,
    shuffle::RULE,
    distinct::RULE,
    top_k::RULE,
    early_stop::RULE,
    share::RULE,
    skip_peer::RULE,
    replica::RULE,
];

/// Gives what a closed expression becomes, or `None`, having changed nothing, if it does not fit.
type Apply = fn(&mut Planner, &Expr, Usage) -> Option<Expr>;

/// The rules that are tried on each closed expression, best first. The others fire within these.
pub(crate) const PASSES: &[(Rule, Apply)] = &[
    (projection::RULE, projection::apply),
    (push_subquery::RULE, push_subquery::apply),
    (broadcast_value::RULE, broadcast_value::apply),
    (top_k::RULE, top_k::apply),
    (early_stop::RULE, early_stop::apply),
    (partial_group::RULE, partial_group::apply),
    (distinct::RULE, distinct::apply),
    (partial_aggregate::RULE, partial_aggregate::apply),
    (push_through_union::RULE, push_through_union::apply),
    (push_sort::RULE, push_sort::apply),
    (push_clauses::RULE, push_clauses::apply),
    (bind_join::RULE, bind_join::apply),
    (shuffle_join::RULE, shuffle_join::apply),
    (broadcast_join::RULE, broadcast_join::apply),
    (delegate::RULE, delegate::apply),
    (push_selection::RULE, push_selection::apply),
];
