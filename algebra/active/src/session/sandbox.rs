//! The host of a call's body: documents and calls, and nothing of the peer that evaluates it.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use axml_functions::{Call, Host, Need, Target};
use axml_tree::Node;
use axml_xdm::{Error, Item, Moment, Result, Sequence, Str};

use super::Session;
use super::memory::Request;
use super::outside::outside_address;
use super::world::{CallKey, Callee, Outside};
use crate::analysis::{Demands, LazyDemands, Source};
use crate::demand::Demand;
use crate::lock;
use crate::marks::Marker;
use crate::matcher::{Pattern, Tree, has_calls};
use crate::origins::{Stored, Traced};
use crate::parcel::Tracks;
use crate::project::rebuild;
use crate::splice::Splices;

/// Ends a run that needs what it has not been given.
pub(super) fn interruption() -> Error {
    Error::axml("pending", "a result has not arrived").fatal()
}

#[derive(Default)]
pub(super) struct Tables {
    pub documents: HashMap<Stored, Result<Node>>,
    pub calls: HashMap<CallKey, Result<Sequence>>,
    pub tracks: Tracks,
    names: HashMap<(Str, Option<Str>), Result<Stored>>,
    /// What a run has asked for and not been given.
    pub missed_calls: HashMap<CallKey, (Request, Demand)>,
    pub missed_documents: Vec<Stored>,
}

impl Tables {
    pub fn insert(&mut self, name: Stored, tree: Result<Traced>) -> Result<Node> {
        let root = tree.map(|tree| {
            let root = tree.doc.clone().into_root();
            self.tracks.insert(root.doc.stamp(), tree);
            root
        });
        self.documents.insert(name, root.clone());
        root
    }

    pub fn is_complete(&self) -> bool {
        self.missed_calls.is_empty() && self.missed_documents.is_empty()
    }
}

pub(super) struct Sandbox {
    pub session: Session,
    pub author: Str,
    /// Present if this peer wrote the text, and so lends it its own way out of the network.
    pub outside: Option<Arc<dyn Host>>,
    pub base: String,
    pub demands: Arc<LazyDemands>,
    /// It may read only this peer's documents, and only where no call matters.
    pub closed: bool,
    pub tables: Mutex<Tables>,
}

impl Session {
    /// All that a query can reach of a document, under any of the names that may mean it.
    pub(super) fn demand_on(&self, name: &Stored, demands: &Demands, base: &str) -> Demand {
        demands.document(|source| match source {
            Source::Doc(written) => {
                *written == name.name
                    || self.world.document_name(written, Some(base)).is_ok_and(|meant| meant == *name)
            }
            Source::Collection(glob) => self.world.may_cover(glob, name),
            _ => false,
        })
    }
}

impl Sandbox {
    /// A library has a base URI of its own. One that `declare base-uri` set does not change whose names are meant.
    fn base<'a>(&'a self, given: Option<&'a str>) -> &'a str {
        let scheme = self.base.split_inclusive(':').next().unwrap_or_default();
        given.filter(|given| given.starts_with(scheme)).unwrap_or(&self.base)
    }

    /// Only its owner's answer may show that a document is restricted, so the right is checked last.
    fn open(&self, name: &Stored) -> Result<Node> {
        let root = self.read(name);
        self.session.world.check_right(name, &self.base).and(root)
    }

    fn read(&self, name: &Stored) -> Result<Node> {
        if let Some(known) = lock(&self.tables).documents.get(name) {
            return known.clone();
        }
        let tree = self.without_calls(name).transpose();
        let mut tables = lock(&self.tables);
        match tree {
            Some(tree) => tables.insert(name.clone(), tree),
            None => {
                tables.missed_documents.push(name.clone());
                Err(interruption())
            }
        }
    }

    /// The document, if no call in it can affect this query.
    fn without_calls(&self, name: &Stored) -> Result<Option<Traced>> {
        let session = &self.session;
        let demand = || session.demand_on(name, &self.demands, &self.base);
        let raw = match session.world.holds(name) {
            true => session.world.fetch(name, &Demand::whole())?.tree,
            false if self.closed => return Ok(None),
            false => session.fetch(name, &demand())?.tree,
        };
        if !has_calls(&raw.doc) {
            return Ok(Some(raw));
        }
        let marks = Marker::new(&Tree::new(&raw.doc)).at(raw.doc.root(), &Pattern::new(&demand()));
        marks.sites.is_empty().then(|| Ok(rebuild(&raw, &marks, &Splices::default(), &[])?.0)).transpose()
    }

    fn members(&self, glob: Option<&str>, base: Option<&str>) -> Result<Vec<Stored>> {
        let glob = glob.ok_or_else(|| Error::new("FODC0002", "a peer has no default collection"))?;
        let world = &self.session.world;
        let mut names = world.collection(glob, Some(self.base(base)))?;
        names.retain(|name| world.check_right(name, &self.base).is_ok());
        Ok(names)
    }
}

impl Host for Sandbox {
    fn doc(&self, uri: &str, base: Option<&str>) -> Result<Node> {
        let key = (Str::from(uri), base.map(Str::from));
        let known = lock(&self.tables).names.get(&key).cloned();
        let name = known.unwrap_or_else(|| self.session.world.document_name(uri, Some(self.base(base))));
        lock(&self.tables).names.insert(key, name.clone());
        self.open(&name?)
    }

    fn collection(&self, glob: Option<&str>, base: Option<&str>) -> Result<Sequence> {
        // Every member is tried, so that one run finds all that are missing.
        let roots: Vec<_> =
            self.members(glob, base)?.iter().map(|name| self.open(name).map(Item::from)).collect();
        roots.into_iter().collect()
    }

    fn uri_collection(&self, glob: Option<&str>, base: Option<&str>) -> Result<Vec<Str>> {
        Ok(self.members(glob, base)?.iter().map(|name| name.to_string().into()).collect())
    }

    fn now(&self) -> Moment {
        self.session.world.now()
    }

    fn poll(&self, call: &Call, need: Need) -> Result<Option<Sequence>> {
        let (Target::Service(service) | Target::Web(service)) = call.target;
        let request = match (outside_address(call), &self.outside) {
            (Some(_), Some(outside)) => return outside.poll(call, need),
            _ if need == Need::Guess => return Ok(None),
            (Some(address), None) => {
                let callee = Outside { address: address.into(), author: self.author.clone(), element: false };
                Session::request_to(Callee::Outside(callee), call.params)?
            }
            (None, _) => self.session.request(service, call.params, Some(&self.base))?,
        };
        let mut tables = lock(&self.tables);
        if let Some(known) = tables.calls.get(&request.key) {
            return known.clone().map(Some);
        }
        let demand = match request.callee {
            _ if self.closed => Demand::none(),
            Callee::Outside(_) => Demand::whole(),
            _ => self.demands.call(service),
        };
        tables.missed_calls.insert(request.key, (request, demand));
        if self.closed { Err(interruption()) } else { Ok(None) }
    }

    /// The web is waited for. For anything else, the run is made again once that is there.
    fn wait(&self) -> Result<()> {
        self.outside.as_ref().ok_or_else(interruption)?.wait()
    }

    fn speculates(&self) -> bool {
        self.outside.as_ref().is_some_and(|outside| outside.speculates())
    }
}
