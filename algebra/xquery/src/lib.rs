//! Evaluates checked XQuery on one machine.
//!
//! A [`Module`] is rewritten, compiled to a tree of operators, and run by pushing items from
//! producers to consumers, so that a result is counted, compared or written without being stored.
//!
//! - Paths run as tree patterns on node ids, and FLWORs as pipelines of tuple operators.
//! - A comparison in a loop becomes a hash join, a sorted join or an index look-up.
//! - Documents, calls, channels and the clock are reached only through [`Host`].
//! - Evaluation runs on the caller's thread, grows its own stack, and stops when cancelled.
//! - Idle cores run ahead in a long loop. They change no answer, order or error.
//!
//! ```
//! use axml_xquery::{Inputs, Options, Query, check};
//!
//! let songs = axml_formats::read_xml(b"<songs><song year='1964'/><song year='1968'/></songs>", &Default::default())?;
//! let query = Query::compile(&check("max(//song/@year)", &Options::default())?)?;
//! let answer = query.evaluate(Inputs { context: Some(songs.into_root().into()), ..Inputs::default() })?;
//! assert_eq!(answer.atomize_one()?.to_string(), "1968");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod ahead;
pub mod analysis;
mod compile;
mod ops;
mod parallel;
mod pattern;
mod query;
mod rewrite;
mod runtime;
mod spill;
mod update;

pub use axml_functions::output::Output;
pub use axml_functions::{Call, Host, Need, NoHost, Target};
pub use axml_syntax::{Module, Options};
pub use query::{Inputs, Query, check};
pub use rewrite::{conjuncts, substitute};
pub use runtime::{Control, MAX_CALL_DEPTH, MAX_TAIL_CALLS, Pressure};
pub use spill::{Scratch, ScratchFile};
pub use update::{Updated, limit_updates};
