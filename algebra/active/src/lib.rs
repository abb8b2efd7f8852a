//! What a query demands of a document, and the expansion of its calls.
//!
//! - [`analyse`] turns a query into tree patterns, a [`Demand`] for each source.
//! - [`project`] cuts a document down to a demand. The query has the same answer on the cut, and on
//!   any cut for a larger demand.
//! - A [`Session`] replaces the calls that a demand can meet by their results, pushes what is left of
//!   the pattern into each, and takes cycles to their least fixpoint.
//! - Peers, documents and the clock are reached only through [`World`].
//!
//! ```
//! use axml_active::{analyse, project};
//!
//! let query = axml_xquery::check("doc('songs')/songs/song/title", &Default::default())?;
//! let songs = b"<songs><song><title>Vesoul</title><words>...</words></song></songs>";
//! let songs = axml_formats::read_xml(songs, &Default::default())?;
//! let cut = project(&songs, &analyse(&query).document(|_| true))?;
//! assert_eq!(cut.doc.to_xml(), "<songs><song><title>Vesoul</title></song></songs>");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod analysis;
mod call;
mod containment;
mod content_model;
mod demand;
mod examples;
mod label;
mod marks;
mod matcher;
mod origins;
mod parcel;
mod project;
mod session;
mod splice;
mod tree_pattern;
mod well_formed;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use analysis::{Demands, Output, Reach, Source, analyse, analyse_with};
pub use call::{Code, duration, is_call, is_distinct, is_param, named_author};
pub use content_model::{ContentModel, TEXT, call_symbol};
pub use demand::{Branch, Condition, Constant, Demand, Edge, Relation, Selector};
pub use label::Label;
pub use matcher::has_calls;
pub use origins::{Origin, Stored, Traced};
pub use parcel::Parcel;
pub use project::{project, project_from, project_raw};
pub use session::{
    Arguments, CallKey, Callee, Fetched, Invocation, Memory, Outcome, Outside, Reply, Script, Session, Steps,
    World, check_returns, outside_address,
};
pub use splice::Yield;
pub use tree_pattern::TreePattern;
pub use well_formed::check_calls;

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
