//! What a checked query can reach of each of its sources.
//!
//! The query is run once over places in a pattern instead of nodes. A step adds an edge, and a use
//! of a value marks its places as needed. The promise is that the query has the same answer on any
//! projection that keeps at least those nodes.

mod conditions;
mod expression;
mod flwor;
mod functions;
mod meetings;
mod pattern;

use std::fmt;
use std::sync::LazyLock;

use axml_syntax::Module;
use axml_tree::Name;
use axml_xdm::{Sequence, Str};
use serde::{Deserialize, Serialize};

use crate::call::bare;
use crate::demand::Demand;
use expression::{Analysis, Value};
pub(crate) use pattern::MAX_DEPTH;
use pattern::Need;

/// Where a query's nodes come from.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// `doc` with a written name.
    Doc(Str),
    /// `collection` with a written glob. The demand is on each document.
    Collection(Str),
    /// `doc` or `collection` with a computed argument.
    AnyDocument,
    /// The context item, which is a document node.
    Context,
    /// `axml:call`, with the service if it is written. The demand's first edges lead to the items.
    Call(Option<Str>),
    /// The items of an external variable.
    Variable(Name),
    /// The items of a plan's channel.
    Channel(Str),
    /// The call element that is the context of a `select`.
    Site,
    /// The ancestor so many levels above the nodes of a variable, channel or site, or else their root.
    Above(Box<Source>, Option<usize>),
}

impl Source {
    /// The source that this one is above, or itself.
    fn base(&self) -> &Self {
        if let Self::Above(base, _) = self { base } else { self }
    }
}

/// What a query can reach from some nodes, along any axis.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reach {
    /// The demand on the ancestor so many levels up, where 0 is the node itself, or on the root.
    pub levels: Vec<(Option<usize>, Demand)>,
}

impl Reach {
    /// The subtrees of the nodes, and nothing around them.
    pub fn subtrees() -> Self {
        Self { levels: vec![(Some(0), Demand::whole())] }
    }
}

impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let path = |(up, demand): &(Option<usize>, Demand)| match up {
            None => format!("root(){demand}"),
            Some(0) => format!(".{demand}"),
            Some(levels) => format!("{}{demand}", vec![".."; *levels].join("/")),
        };
        f.write_str(&self.levels.iter().map(path).collect::<Vec<_>>().join(", "))
    }
}

/// What becomes of a query's result.
#[derive(Clone, Copy, Debug)]
pub enum Output<'a> {
    /// It is written out or copied, so the subtrees are needed.
    Serialised,
    /// Another query may follow any axis from it.
    Navigated,
    /// It is copied, and only this is needed of the copies. The first edges lead to the items.
    Demanded(&'a Demand),
}

/// The demand on each source of a query.
#[derive(Clone, Debug, Default)]
pub struct Demands {
    /// In the order first met.
    pub sources: Vec<(Source, Demand)>,
    /// The pairs of a channel and another source whose nodes may be compared by identity or order.
    pub meetings: Vec<(Source, Source)>,
    /// The result may hold nodes of a source, rather than only values and built nodes.
    pub(crate) passes_nodes: bool,
}

/// Worked out only if some document has calls or is elsewhere.
pub(crate) type LazyDemands = LazyLock<Demands, Box<dyn FnOnce() -> Demands + Send>>;

impl Demands {
    /// The demand on one document. `names` says whether a `Doc`, a `Collection` or the `Context` is,
    /// or holds, that document.
    pub fn document(&self, mut names: impl FnMut(&Source) -> bool) -> Demand {
        self.union(|source| match source {
            Source::AnyDocument => true,
            Source::Doc(_) | Source::Collection(_) | Source::Context => names(source),
            _ => false,
        })
    }

    /// The demand on the items that `axml:call` returns from the service with this written name.
    pub fn call(&self, service: &str) -> Demand {
        // Two names may mean one service, whose result is then the same nodes.
        self.union(|source| matches!(source, Source::Call(name) if name.as_ref().is_none_or(|name| bare(name) == bare(service))))
    }

    /// What is reached from the nodes of a channel or variable.
    pub fn reach(&self, from: &Source) -> Reach {
        let level = |(source, demand): &(Source, Demand)| {
            (if let Source::Above(_, up) = source { *up } else { Some(0) }, demand.clone())
        };
        Reach { levels: self.sources.iter().filter(|(source, _)| source.base() == from).map(level).collect() }
    }

    fn union(&self, mut picks: impl FnMut(&Source) -> bool) -> Demand {
        let picked = self.sources.iter().filter(|(source, _)| picks(source));
        Demand::union_of(picked.map(|(_, demand)| demand.clone()))
    }
}

/// The demands of a query whose result is written out.
pub fn analyse(module: &Module) -> Demands {
    analyse_with(module, Output::Serialised, &[])
}

/// The demands of a query. The values given for external variables become value tests.
pub fn analyse_with(module: &Module, output: Output, variables: &[(Name, Sequence)]) -> Demands {
    run(Analysis::new(module, variables, Source::Context, matches!(output, Output::Navigated)), output)
}

/// The demands of a `select` or `when`, whose context is a call element.
pub(crate) fn analyse_at_call(module: &Module) -> Demands {
    run(Analysis::new(module, &[], Source::Site, false), Output::Serialised)
}

fn run(mut analysis: Analysis, output: Output) -> Demands {
    let result: Value = analysis.body();
    match output {
        Output::Serialised => analysis.need(&result, Need::Whole),
        Output::Navigated => analysis.escape(&result),
        Output::Demanded(demand) => {
            result.places.iter().for_each(|&place| analysis.pattern.graft(place, demand))
        }
    }
    let mut sources = analysis.pattern.demands();
    if analysis.gave_up() {
        let everything = |source: Source| match source {
            Source::Variable(_) | Source::Channel(_) | Source::Site => Source::Above(source.into(), None),
            other => other,
        };
        sources =
            analysis.every_source().into_iter().map(|source| (everything(source), Demand::whole())).collect();
    }
    let meetings = analysis.meetings(&sources);
    let passes_nodes = !result.places.is_empty() || !analysis.escaped.is_empty();
    Demands { sources, meetings, passes_nodes }
}
