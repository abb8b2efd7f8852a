//! Evaluates checked XQuery on one machine.
//!
//! A [`Module`] is rewritten, compiled to a tree of operators, and run by pushing items from
//! producers to consumers, so that a result is counted, compared or written without being stored.
//!
//! - Paths run as tree patterns on node ids, and FLWORs as pipelines of tuple operators.
//! - A comparison in a loop becomes a hash join, a sorted join or an index look-up.
//! - Documents, calls, channels and the clock are reached only through [`Host`].
//! - Evaluation runs on the caller's thread, grows its own stack, and stops when cancelled.

mod ahead;
pub mod analysis;
mod compile;
mod ops;
mod pattern;
mod query;
mod rewrite;
mod runtime;
mod update;

pub use axml_functions::output::Output;
pub use axml_functions::{Call, Host, Need, NoHost, Target};
pub use axml_syntax::{Module, Options};
pub use query::{Inputs, Query, check};
pub use rewrite::{conjuncts, substitute};
pub use runtime::{Control, MAX_CALL_DEPTH, MAX_TAIL_CALLS, Pressure};
pub use update::Updated;
