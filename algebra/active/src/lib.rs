//! What a query demands of a document, and the expansion of its calls.
//!
//! - [`analyse`] turns a query into tree patterns, a [`Demand`] for each source.
//! - [`project`] cuts a document down to a demand. The query has the same answer on the cut, and on
//!   any cut for a larger demand.
//! - A [`Session`] replaces the calls that a demand can meet by their results, pushes what is left of
//!   the pattern into each, and takes cycles to their least fixpoint.
//! - Peers, documents and the clock are reached only through [`World`].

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

pub use analysis::{Demands, Output, Reach, Source, analyse, analyse_with};
pub use call::{Code, duration};
pub use content_model::ContentModel;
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
