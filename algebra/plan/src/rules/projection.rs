//! Ships a document cut down to what the query can reach. It is the fallback of every other rule.
//!
//! ```text
//! doc("a@p2")/r/x[$n]   =>   receive(c1)/r/x[$n]      p2: doc("a@p2") -> c1, keeping /r/x
//! ```
//!
//! The receiver works out the pattern from its own query. Where no channel can be used, because
//! the name is computed, the document has calls or its nodes meet others of the same document,
//! the evaluating peer fetches one projection for all the uses.

use axml_syntax::Expr;

use super::{Rule, push_subquery};
use crate::planner::Planner;
use crate::reads::source_call;
use crate::usage::Usage;

pub const RULE: Rule = Rule { name: "projection" };

pub fn apply(planner: &mut Planner, expr: &Expr, usage: Usage) -> Option<Expr> {
    source_call(expr)?;
    push_subquery::apply(planner, expr, usage)
}
