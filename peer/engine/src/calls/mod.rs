//! Documents that are remote or hold calls: [`axml_active`] over this peer's store and network.

mod copies;
mod results;
mod world;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use axml_active::{
    Demand, Fetched, Invocation, Memory, Outcome, Script, Session, Stored, Traced, project, project_raw,
};
use axml_documents::{FullName, Space};
use axml_net::PeerName;
use axml_tree::Document;
use axml_xdm::{Result, Str};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::errors::Fault;
use crate::scope::Scope;
pub use results::Results;
pub use world::stored;

/// A name as a query wrote it, with the base URI.
type Written = (Space, Str, Option<Str>);

/// One query's calls on this peer.
#[derive(Default)]
pub struct State {
    memory: Arc<Memory>,
    /// What each name has been taken to mean.
    names: Mutex<HashMap<Written, Result<Stored>>>,
    /// The names that other owners have given, by glob.
    pub listings: Mutex<HashMap<String, Vec<FullName>>>,
    /// The trees that [`document`] has given, by stamp.
    given: Mutex<HashMap<u64, Traced>>,
    /// The peer, if any, whose current copies answer for each document or service of another.
    stand_ins: Mutex<HashMap<(Space, FullName), Option<PeerName>>>,
    /// The copies here that an asker has found to be current.
    copies: Mutex<std::collections::BTreeSet<axml_plan::Source>>,
    /// The restricted documents that have been read.
    pub restricted: Mutex<HashSet<FullName>>,
    /// The owners of what is restricted and has been used by stored text.
    pub lenders: Mutex<HashSet<PeerName>>,
    /// The authors of the stored text that has been evaluated.
    pub authors: Mutex<HashSet<Str>>,
    /// The authors of text that some other peer supplied.
    pub doubted: Mutex<HashSet<Str>>,
}

/// A request that its peer answers from what it stores, without waiting for any other.
#[derive(Clone, Serialize, Deserialize)]
pub enum Ask {
    Project {
        name: FullName,
        demand: Demand,
        raw: bool,
    },
    Invoke(Invocation),
    /// The same, of a peer whose copies of the service and of its documents are current.
    InvokeCopy(FullName, Invocation),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// With whether the document is restricted.
    Projection(Fetched, bool),
    /// With whether they may come from what is restricted.
    Outcomes(Script, Vec<std::result::Result<Outcome, Fault>>, bool),
}

pub fn session(scope: &Scope) -> Session {
    Session::new(Arc::new(scope.clone()), scope.calls().memory.clone())
}

pub fn answer(scope: &Scope, ask: Ask) -> Result<Reply> {
    match ask {
        Ask::Project { name, demand, raw } => {
            let (stored, author) =
                (scope.stored(&name)?, scope.entry(Space::Document, &name)?.author.as_str().into());
            let tree = match raw {
                // Nothing is saved by cutting down a tree that does not travel.
                _ if scope.caller() == scope.me() => Traced::new(stored),
                true => project_raw(&stored, &demand)?,
                false => project(&stored, &demand)?,
            };
            Ok(Reply::Projection(
                Fetched { tree, author },
                scope.entry(Space::Document, &name)?.is_restricted(),
            ))
        }
        Ask::InvokeCopy(service, invocation) => {
            let sources = scope.sources_of(&service).unwrap_or_default();
            scope.calls().copies.lock().extend(sources);
            answer(scope, Ask::Invoke(invocation))
        }
        Ask::Invoke(invocation) => {
            // A service that this peer wrote runs with this peer's rights, which is what makes it a view.
            let is_own = |name: &Stored| {
                let entry = scope.entry(Space::Service, &FullName::new(&name.name, scope.me()));
                name.owner == **scope.me()
                    && entry.is_ok_and(|entry| entry.author == *scope.me() && entry.former.is_empty())
            };
            let is_view = matches!(&invocation.callee, axml_active::Callee::Service(name) if is_own(name));
            let owner = is_view.then(|| scope.as_owner());
            let reply = session(owner.as_ref().map_or(scope, |(owner, _)| owner)).serve(&invocation)?;
            let outcomes = reply.outcomes.into_iter().map(|outcome| outcome.map_err(Fault::from));
            let is_lent = !is_view && !scope.calls().lenders.lock().is_empty();
            Ok(Reply::Outcomes(reply.script, outcomes.collect(), is_lent))
        }
    }
}

/// At least as much of a document as a demand needs, with its calls replaced unless the query is `raw`.
pub fn document(scope: &Scope, name: &FullName, demand: &Demand) -> Result<Document> {
    let tree = match scope.flags().raw {
        true => world::fetch(scope, name, demand, true)?.tree,
        false => session(scope).expand(&stored(name), demand)?,
    };
    Ok(give(scope, tree))
}

/// Hands a tree to the query, and keeps it for [`traced`].
pub fn give(scope: &Scope, tree: Traced) -> Document {
    let document = tree.doc.clone();
    scope.calls().given.lock().insert(document.stamp(), tree);
    document
}

/// Where the nodes of a tree that [`document`] gave are stored.
pub fn traced(scope: &Scope, tree: &Document) -> Option<Traced> {
    scope.calls().given.lock().get(&tree.stamp()).cloned()
}
