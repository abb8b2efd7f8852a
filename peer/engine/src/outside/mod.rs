//! What lies outside the network: the web, SQL databases, and the program that embeds the engine.
//!
//! All of it is reached with this peer's rights, so only for text that this peer wrote or was asked.

mod gate;
mod native;
mod rights;

use std::collections::BTreeMap;
use std::sync::OnceLock;

use axml_sql::Databases;
use axml_web::{Access, Limits, Web};
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};

use crate::Engine;
use crate::scope::Scope;
pub use gate::Gate;

/// What a peer may reach. The default is nothing.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Reach {
    pub web: Access,
    /// By name: a `postgres://` URL, or the path of a SQLite file.
    pub databases: BTreeMap<String, String>,
    #[serde(skip)]
    pub limits: Limits,
}

/// A peer's sources.
pub struct Sources {
    reached: RwLock<(Web, Databases)>,
    natives: native::Natives,
}

fn open(reach: Reach, network: &axml_net::Network) -> (Web, Databases) {
    (Web::new(reach.web, reach.limits), Databases::new(reach.databases, network.runtime().clone()))
}

impl Sources {
    pub fn new(network: &axml_net::Network) -> Self {
        Self { reached: open(Reach::default(), network).into(), natives: Default::default() }
    }
}

impl Engine {
    /// Sets what later queries may reach.
    pub fn reach(&self, reach: Reach) {
        *self.0.sources.reached.write() = open(reach, self.network());
    }
}

/// Who may send a POST.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Posts {
    /// The text of an update.
    ByQuery,
    /// The calls of an explicit activation.
    ByCalls,
}

/// One query's use of the sources. One that uses none pays nothing.
#[derive(Default)]
pub struct State {
    web: OnceLock<axml_web::Session>,
    sql: OnceLock<axml_sql::Session>,
    posts: OnceLock<Posts>,
}

impl State {
    pub fn permit(&self, posts: Posts) {
        _ = self.posts.set(posts);
    }

    /// What was asked of the sources, for `explain --analyze`.
    pub fn report(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(tally) = self.web.get().map(axml_web::Session::tally) {
            lines.push(format!("web requests needed: {}", tally.needed));
            if tally.hits + tally.misses + tally.predictions.len() > 0 {
                lines.push(format!("guessed requests: {} hits, {} misses", tally.hits, tally.misses));
            }
            let scores = tally.predictions.iter();
            lines.extend(scores.map(|(name, exact, made)| {
                format!("replies predicted by the {name}: {made}, of which {exact} exactly")
            }));
        }
        lines.extend(self.sql.get().into_iter().flat_map(axml_sql::Session::log));
        lines
    }
}

impl Scope {
    pub fn outside(&self) -> &State {
        &self.session().outside
    }

    fn web(&self) -> &axml_web::Session {
        self.outside().web.get_or_init(|| self.engine().0.sources.reached.read().0.session())
    }

    fn sql(&self) -> &axml_sql::Session {
        self.outside()
            .sql
            .get_or_init(|| self.engine().0.sources.reached.read().1.session(self.flags().optimize))
    }
}
