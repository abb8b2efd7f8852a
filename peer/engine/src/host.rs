//! The world as one node of a plan sees it: documents, calls, channels and the clock.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use axml_active::{Demand, Demands, Output as Fate, Source as Origin, analyse_with, has_calls};
use axml_documents::{FullName, Space};
use axml_functions::{Batches, Call, Host, Need, Target};
use axml_plan::Source;
use axml_tree::{Builder, Document, Name, Node};
use axml_xdm::{Collection, Error, Moment, Result, Sequence, Str};
use axml_xquery::{Inputs, Output};
use parking_lot::Mutex;

use crate::calls;
use crate::channel::Channels;
use crate::errors::{is_away, malformed};
use crate::locate::covers;
use crate::outside::{Gate, Posts};
use crate::prepare::Prepared;
use crate::scope::Scope;

/// The most documents of one collection that are fetched at a time.
const FETCHERS: usize = 16;

/// `None` is a document that a `partial` answer does without.
type Opened = Arc<OnceLock<Result<Option<Document>>>>;

/// One evaluation of one query.
pub struct Evaluation {
    pub scope: Scope,
    pub prepared: Arc<Prepared>,
    pub variables: Vec<(Name, Sequence)>,
    /// Other owners' documents that are read from this peer's copies.
    pub held: Vec<Source>,
    /// Another node may follow any axis from the result.
    pub navigated: bool,
    /// What it reads may be stored, so other peers' calls name their [authors](crate::authors).
    pub copies: bool,
    /// The stored document that is the context item.
    pub context: Option<FullName>,
    pub channels: OnceLock<Channels>,
    /// Worked out only when some document is remote or has calls.
    demands: OnceLock<Demands>,
    gate: Gate,
    documents: Mutex<HashMap<FullName, Opened>>,
    /// The indexed collections that it has read, by pattern.
    collections: Mutex<HashMap<String, Option<Arc<Collection>>>>,
}

impl Evaluation {
    pub fn new(scope: &Scope, prepared: Arc<Prepared>, variables: &[(Name, Sequence)]) -> Self {
        Self {
            scope: scope.clone(),
            copies: prepared.module.updating,
            prepared,
            variables: variables.to_vec(),
            held: Vec::new(),
            navigated: false,
            context: None,
            channels: OnceLock::new(),
            demands: OnceLock::new(),
            gate: Gate::new(scope, Posts::ByQuery),
            documents: Mutex::default(),
            collections: Mutex::default(),
        }
    }

    pub fn demands(&self) -> &Demands {
        let fate = if self.navigated { Fate::Navigated } else { Fate::Serialised };
        self.demands.get_or_init(|| analyse_with(&self.prepared.module, fate, &self.variables))
    }

    /// Starts what can be fetched ahead, and gives what the evaluator needs.
    pub fn inputs(self: &Arc<Self>) -> Result<Inputs> {
        self.fetch_ahead();
        let context = self.context.as_ref().map(|name| self.root(name)).transpose()?.map(Into::into);
        let control = self.scope.control().clone();
        Ok(Inputs { host: self.clone(), context, variables: self.variables.clone(), control })
    }

    pub fn run(self: &Arc<Self>, output: &mut dyn Output) -> Result<()> {
        match self.channels.get() {
            Some(Channels::PassedOn(feeds)) => {
                feeds.lock().drain(..).try_for_each(|feed| feed.pass_on(self.scope.control(), output))
            }
            _ => self.prepared.query()?.run(self.inputs()?, output),
        }
    }

    /// Asks for every named source that is not ready here at once. Errors wait until it is read.
    fn fetch_ahead(self: &Arc<Self>) {
        let is_here = |(uri, glob): &&(Str, bool)| {
            let held = self.held.iter().any(|source| *uri == source.to_string() && source.glob == *glob);
            held || self.scope.is_own(uri, *glob)
        };
        let mut names: Vec<_> = self.prepared.names.iter().filter(|name| !is_here(name)).cloned().collect();
        names.sort();
        names.dedup();
        if names.len() < 2 || self.prepared.imports {
            return;
        }
        for (uri, glob) in names.into_iter().take(4 * FETCHERS) {
            let this = self.clone();
            let fetch = move || {
                if glob { drop(this.collection(Some(&uri), None)) } else { drop(this.doc(&uri, None)) }
            };
            _ = crate::serve::thread().spawn(fetch);
        }
    }

    /// All that the query can reach of a document, under any of the names that may mean it.
    fn demand(&self, name: &FullName) -> Demand {
        if !self.scope.flags().optimize {
            return Demand::whole();
        }
        let former = self.scope.listing();
        let entry = former.find(Space::Document, name).map(|listed| listed.entry());
        let names = || [name].into_iter().chain(entry.into_iter().flat_map(|entry| entry.names()));
        self.demands().document(|origin| match origin {
            Origin::Doc(uri) => names().any(|name| *uri == name.name || *uri == name.to_string()),
            Origin::Collection(glob) => axml_documents::Pattern::parse(glob, "*").matches(name),
            _ => self.context.as_ref() == Some(name),
        })
    }

    /// The document if it needs no other peer and no call.
    fn ready(&self, name: &FullName) -> Option<Result<Document>> {
        let is_here = name.owner == *self.scope.me() || self.held.iter().any(|source| covers(source, name));
        let stored = is_here.then(|| self.scope.stored(name))?;
        let is_unready = |stored: &Document| {
            !self.scope.flags().raw && has_calls(stored)
                || self.copies && self.scope.lacks_authors(name, stored)
        };
        Some(stored).filter(|stored| !stored.as_ref().is_ok_and(is_unready))
    }

    fn fetch(&self, name: &FullName) -> Result<Document> {
        let document = calls::document(&self.scope, name, &self.demand(name))?;
        if self.copies { self.scope.attributed(document) } else { Ok(document) }
    }

    fn open(&self, name: &FullName) -> Result<Option<Document>> {
        let opened = self.documents.lock().entry(name.clone()).or_default().clone();
        let open = || match self.ready(name).unwrap_or_else(|| self.fetch(name)) {
            Err(error) if is_away(&error) && self.scope.flags().partial => {
                self.scope.note(|stats| _ = stats.missing.insert(name.to_string()));
                Ok(None)
            }
            Err(error) if error.is("FODC0002") => {
                Err(self.scope.with_suggestion(error, Space::Document, &name.to_string()))
            }
            document => document.map(Some),
        };
        opened.get_or_init(open).clone()
    }

    /// A missing document reads as an empty one.
    pub fn root(&self, name: &FullName) -> Result<Node> {
        if let Some(document) = self.open(name)? {
            return Ok(document.into_root());
        }
        let empty =
            self.scope.session().absent.get_or_init(|| Builder::document().finish().map_err(malformed));
        Ok(empty.clone()?.into_root())
    }

    fn stored_collection(&self, glob: &str, base: Option<&str>) -> Option<Arc<Collection>> {
        let pattern = self.scope.pattern(glob, base);
        let known = self.collections.lock().get(&pattern.to_string()).cloned();
        let found = known.unwrap_or_else(|| self.scope.stored_collection(&pattern, &self.held));
        self.collections.lock().entry(pattern.to_string()).or_insert(found).clone()
    }

    fn members(&self, glob: Option<&str>, base: Option<&str>) -> Result<Vec<FullName>> {
        let glob = glob.ok_or_else(|| {
            Error::new("FODC0002", "a peer has no default collection")
                .with_hint("give a glob, as in collection(\"*\")")
        })?;
        self.scope.collection(&self.scope.pattern(glob, base))
    }
}

impl Host for Evaluation {
    fn doc(&self, uri: &str, base: Option<&str>) -> Result<Node> {
        if uri.starts_with(axml_sql::SCHEME) {
            return self.scope.check_own_text().and_then(|()| self.gate.doc(uri, base));
        }
        if let Some(version) = crate::earlier::split(uri) {
            let home = self.scope.home(base).unwrap_or_else(|| self.scope.me().clone());
            let opened = self.documents.lock().entry(FullName::new(uri, &home)).or_default().clone();
            let open = || crate::earlier::document(&self.scope, version, base, self.copies).map(Some);
            return opened.get_or_init(open).clone()?.map(Document::into_root).ok_or_else(|| malformed(uri));
        }
        self.root(&self.scope.resolve(Space::Document, uri, base)?)
    }

    fn collection(&self, glob: Option<&str>, base: Option<&str>) -> Result<Sequence> {
        if let Some(collection) = glob.and_then(|glob| self.stored_collection(glob, base)) {
            return Ok(collection.roots().clone());
        }
        let names = self.members(glob, base)?;
        let ready: Vec<_> = names.iter().map(|name| self.ready(name)).collect();
        let slow: Vec<_> =
            names.iter().zip(&ready).filter(|(_, ready)| ready.is_none()).map(|(name, _)| name).collect();
        let next = AtomicUsize::new(0);
        let fetch = || {
            while slow.get(next.fetch_add(1, Ordering::Relaxed)).is_some_and(|name| self.open(name).is_ok()) {
            }
        };
        std::thread::scope(|threads| {
            (1..slow.len().min(FETCHERS))
                .for_each(|_| _ = crate::serve::thread().spawn_scoped(threads, fetch));
            fetch();
        });
        let documents =
            names.iter().zip(ready).filter_map(|(name, ready)| ready.or_else(|| self.open(name).transpose()));
        documents.map(|document| document.map(Document::into_root)).collect()
    }

    fn indexed(&self, items: &Sequence) -> Option<Arc<Collection>> {
        self.collections.lock().values().flatten().find(|collection| collection.is(items)).cloned()
    }

    fn uri_collection(&self, glob: Option<&str>, base: Option<&str>) -> Result<Vec<Str>> {
        Ok(self.members(glob, base)?.iter().map(|name| name.to_string().into()).collect())
    }

    fn trace(&self, label: &str, value: &Sequence) {
        tracing::info!(label, value = value.describe(), "fn:trace");
    }

    fn now(&self) -> Moment {
        self.scope.now()
    }

    fn poll(&self, call: &Call, need: Need) -> Result<Option<Sequence>> {
        let (Target::Service(service), None) = (call.target, axml_active::outside_address(call)) else {
            return self.scope.check_own_text().and_then(|()| self.gate.poll(call, need));
        };
        let demand = if self.scope.flags().optimize { self.demands().call(service) } else { Demand::whole() };
        if need == Need::Guess {
            return Ok(calls::session(&self.scope).peek(service, call.params, &demand));
        }
        calls::session(&self.scope).poll(service, call.params, &demand)
    }

    fn wait(&self) -> Result<()> {
        let calls = calls::session(&self.scope);
        if !calls.has_queued() {
            return self.gate.wait();
        }
        calls.wait();
        Ok(())
    }

    fn speculates(&self) -> bool {
        self.gate.speculates()
    }

    fn receive(&self, channel: &str) -> Result<Batches> {
        self.channels
            .get()
            .ok_or_else(|| malformed("a query that is no node of a plan has a receive"))?
            .receive(channel)
    }
}

impl Scope {
    /// Whether a literal name or glob in a query can mean only this peer's own documents.
    pub fn is_own(&self, uri: &str, glob: bool) -> bool {
        match axml_documents::split_name(uri) {
            (_, Some(owner)) if owner != self.me().as_str() => false,
            _ if glob => true,
            (name, _) => {
                let listed = self.session().own.find(Space::Document, &FullName::new(name, self.me()));
                listed.is_some_and(|listed| listed.name().owner == *self.me())
            }
        }
    }
}
