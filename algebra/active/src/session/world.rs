//! What expansion needs from outside, and the messages that it exchanges.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use axml_functions::Host;
use axml_syntax::{Module, Options};
use axml_xdm::{Error, Map, Moment, Result, Sequence, Str};
use axml_xquery::Control;
use serde::{Deserialize, Serialize};

use crate::call::Code;
use crate::demand::Demand;
use crate::origins::{Stored, Traced};
use crate::parcel::Parcel;
use crate::splice::Yield;

/// A document with its calls as stored: all of it, or a projection.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Fetched {
    /// The nodes.
    pub tree: Traced,
    /// The peer that bare names in it mean.
    pub author: Str,
}

/// A query, and the peer that bare names in it mean.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Script {
    /// The query.
    pub code: Code,
    /// The peer that wrote it.
    pub author: Str,
}

/// What a call asks.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Callee {
    /// A stored service.
    Service(Stored),
    /// The `query` of a call.
    Query(Script),
    /// Something outside the network.
    Outside(Outside),
}

/// A source that only the peer that wrote the call may ask.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Outside {
    /// See [`outside_address`](crate::outside_address).
    pub address: Str,
    /// The peer that wrote the call.
    pub author: Str,
    /// It is the `url` of a call element, so the reply is read as a tree.
    pub element: bool,
}

/// Parameters by name, in order.
pub type Arguments = Vec<(Str, Parcel)>;

/// Stands for a callee and the values of its arguments.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct CallKey(pub(super) [u8; 32]);

/// Any number of calls to one callee, for one peer to make.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Invocation {
    /// What is called.
    pub callee: Callee,
    /// One entry a call.
    pub arguments: Vec<Arguments>,
    /// What is needed of each result. The first edges lead to the items.
    pub demand: Demand,
}

/// How one call of an [`Invocation`] went, if it did not fail.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Outcome {
    /// The results.
    Answered(Parcel),
    /// The declared result type has nothing that the demand needs, so the call was not made.
    Skipped,
    /// It reads another peer's document or another call's result, so the asker must evaluate it.
    Open,
}

/// The answer to an [`Invocation`].
pub struct Reply {
    /// The callee. Its text is left out unless some outcome is [`Outcome::Open`].
    pub script: Script,
    /// One entry a call.
    pub outcomes: Vec<Result<Outcome>>,
}

/// The network as one query on one peer sees it. Every method may block, and may be called from
/// several threads at once. `base` is the base URI of a module that [`World::check`] gave.
pub trait World: Send + Sync {
    /// This peer's name.
    fn here(&self) -> &str;

    /// Whether a document can be read here as it is stored, without asking another peer.
    fn holds(&self, document: &Stored) -> bool {
        document.owner == self.here()
    }

    /// Checks a query that `author` wrote.
    fn check(&self, text: &str, author: &str, options: Options) -> Result<Module>;

    /// The base URI under which bare names mean `author`.
    fn base(&self, author: &str) -> String;

    /// The document that a name means.
    fn document_name(&self, name: &str, base: Option<&str>) -> Result<Stored>;

    /// The service that a name means.
    fn service_name(&self, name: &str, base: Option<&str>) -> Result<Stored>;

    /// The documents that a glob covers, in order.
    fn collection(&self, glob: &str, base: Option<&str>) -> Result<Vec<Stored>>;

    /// Refuses a document that the text with this base URI has no right to, as if it were absent.
    fn check_right(&self, _document: &Stored, _base: &str) -> Result<()> {
        Ok(())
    }

    /// Asked whenever text by `author` is about to see values or to act on them. It refuses if they
    /// may come from what that author has no right to.
    fn check_author(&self, _author: &str) -> Result<()> {
        Ok(())
    }

    /// Told of a call that names its author. Anybody can write that, so it must earn no rights.
    fn note_claim(&self, _author: &str) -> Result<()> {
        Ok(())
    }

    /// Told of a result by `author` that holds calls, and may have made them out of its arguments.
    fn note_echo(&self, _author: &str) {}

    /// Whether a glob could cover a document, whichever peer a bare one means.
    fn may_cover(&self, glob: &str, document: &Stored) -> bool;

    /// At least the [projection](crate::project) of a document on a demand.
    fn fetch(&self, document: &Stored, demand: &Demand) -> Result<Fetched>;

    /// A service that is stored here.
    fn service(&self, service: &Stored) -> Result<Script>;

    /// Has [`Session::serve`](crate::Session::serve) run on `peer`, or, without one, on the peer that
    /// holds the service.
    fn invoke(&self, peer: Option<&str>, invocation: Invocation) -> Result<Reply>;

    /// A host for what lies outside the network, with this peer's rights.
    fn outside(&self) -> Option<Arc<dyn Host>> {
        None
    }

    /// Makes calls that this peer wrote to one outside source, together.
    fn ask_outside(&self, _callee: &Outside, _params: &[Map]) -> Result<Vec<Result<Sequence>>> {
        Err(Error::axml("no-peer", "nothing outside the network can be reached from here"))
    }

    /// Whether the query goes on without the results of a call that failed so.
    fn does_without(&self, callee: &Callee, error: &Error) -> bool;

    /// A result that was remembered at most so long ago.
    fn recall(&self, key: CallKey, valid: Duration) -> Option<Yield>;

    /// Keeps a result for later queries.
    fn remember(&self, key: CallKey, valid: Duration, result: Yield);

    /// Told once of each call that is made.
    fn count_call(&self);

    /// The query's current instant.
    fn now(&self) -> Moment;

    /// Cancels the query.
    fn control(&self) -> &Control;
}

impl Outcome {
    /// Whether it holds calls, or leaves its callee to be evaluated by the asker.
    pub fn brings_code(&self) -> bool {
        match self {
            Self::Answered(parcel) => parcel.with_calls(&Demand::none()).is_some(),
            Self::Skipped => false,
            Self::Open => true,
        }
    }
}

impl fmt::Display for Stored {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name, self.owner)
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Service(name) => write!(f, "service {name}"),
            Self::Outside(outside) => write!(f, "an outside call of {}", outside.author),
            Self::Query(script) => write!(f, "query {}", axml_xdm::quoted(&script.code.text)),
        }
    }
}
