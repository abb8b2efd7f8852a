//! What the optimiser may ask about the network.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

/// One document, or those of one owner that match a glob.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Source {
    pub owner: String,
    pub name: String,
    pub glob: bool,
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.owner)
    }
}

/// A query whose answer is a few counts.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Probe {
    pub peer: String,
    pub query: String,
    pub reads: Vec<Source>,
}

/// Names, places and statistics. Answers stay the same while one plan is made.
pub trait Catalog {
    /// The asking peer.
    fn me(&self) -> &str;

    /// The members that are not known to be away, in order.
    fn members(&self) -> Vec<String>;

    /// What `doc(uri)` reads, or `collection(uri)` if `glob`: one source an owner, in order.
    /// `None` leaves the call, and its error, to the evaluator.
    fn resolve(&self, uri: &str, base: Option<&str>, glob: bool) -> Option<Vec<Source>>;

    /// The peer that can evaluate over the source as it is stored: its owner, or one with a replica.
    fn site(&self, source: &Source) -> Option<String>;

    /// Whether some document could belong to both.
    fn overlap(&self, a: &Source, b: &Source) -> bool;

    /// The answer to each probe, or `None` where there is none. Old answers will do.
    fn measure(&self, probes: &[Probe]) -> Vec<Option<Vec<u64>>>;

    /// The measured delay to a peer and back.
    fn round_trip(&self, peer: &str) -> Duration;
}
