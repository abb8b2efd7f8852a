//! Casting: which of a document's calls to make so that it has a wanted type.
//!
//! The children of each element are a [`Game`] between the sender, who keeps or makes each call
//! from left to right, and the services, which may answer anything that they declare.
//! Nothing here makes a call: the caller asks what to do, and reports each answer.

mod automaton;
mod game;

pub use game::{Child, Defeat, Game, Move, Play, Verdict};
