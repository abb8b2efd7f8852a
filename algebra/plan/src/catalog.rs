//! What the optimiser may ask about the network.

use std::fmt;
use std::time::Duration;

use axml_active::Reach;
use axml_tree::Name;
use axml_xdm::Atomic;
use serde::{Deserialize, Serialize};

use crate::{Plan, Statistics, Versions};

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

/// Asks for [`Statistics`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Probe {
    /// Its last node gives an array: some items, and then the values of each of their keys.
    pub plan: Plan,
    /// What would travel with each of the items.
    pub reach: Reach,
}

/// Whether planning waits for statistics that are not at hand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// They may be fetched for a later query.
    Later,
}

/// A plan gives the right answer only if this peer has these versions of the source.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Assumption {
    pub peer: String,
    pub source: Source,
    pub versions: Versions,
}

/// What has been measured of the way to a peer.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    pub round_trip: Duration,
    /// In bytes a second.
    pub bandwidth: Option<f64>,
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
    fn measure(&self, probes: &[Probe], _: Urgency) -> Vec<Option<Statistics>> {
        vec![None; probes.len()]
    }

    /// The versions of an empty collection, if the source is thought to be one.
    fn vacant(&self, _: &Source) -> Option<Versions> {
        None
    }

    /// The value given for an external variable, if it is one atomic value.
    fn variable(&self, _: &Name) -> Option<Atomic> {
        None
    }

    /// The way from the asking peer to another.
    fn link(&self, _peer: &str) -> Link {
        Link::default()
    }
}
