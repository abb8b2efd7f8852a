//! The algebra of query, send and receive nodes, and the optimiser that builds plans in it.
//!
//! A [`Plan`] is a set of queries, each placed on a peer. Each sends its result into a channel,
//! and reads others with `axml:receive("c1")`. [`optimise`] cuts a query into such nodes.
//!
//! - A plan gives the answer that one peer would. A cut that cannot promise that is not made, and
//!   the documents behind it are fetched as projections.
//! - A node's result depends only on the plan and on each owner's commit, so it can be run again.
//! - Nothing here touches the network: what is known of it comes through [`Catalog`].
//!
//! ```
//! let read = |text| axml_xquery::check(text, &Default::default());
//!
//! let query = read("for $s in doc('songs@p2')//song return $s/title")?;
//! assert!(axml_plan::alike(&query, &read("for $x in doc('songs@p2')//song return $x/title")?));
//! assert!(!axml_plan::alike(&query, &read("for $s in doc('songs@p2')//song return $s/year")?));
//! # Ok::<(), axml_xdm::Error>(())
//! ```

mod catalog;
mod clauses;
mod columns;
mod context;
mod cost;
mod drafts;
mod export;
mod identity;
mod inline;
mod joins;
mod normalise;
mod plan;
mod planner;
mod reads;
mod rules;
mod same;
mod skeleton;
mod split;
mod statistics;
mod template;
mod tuning;
mod unroll;
mod usage;

pub use catalog::{Assumption, Catalog, Link, Probe, Source, Urgency};
pub use context::bind_context;
pub use export::{
    Explanation, Fetch, Format, Input, Measured, assumptions_of, import, import_endless, is_plan, logical_of,
};
pub use plan::{MAX_NODES, Mode, Node, Plan, Send};
pub use planner::{Optimised, optimise};
pub use rules::RULES;
pub use same::{Parsed, Side, Verdict, alike, same};
pub use statistics::{BUCKETS, Statistics, Values, Versions, bucket};
pub use tuning::{Strategy, Tuning};
pub use unroll::with_names_spelt;
pub use usage::{channels_of, read_once};

/// The code of the error by which a partial sum says that it would round differently.
pub const INEXACT: &str = "inexact";
