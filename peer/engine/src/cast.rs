//! Casting and validation of the network's documents, over the services that it lists.

use std::collections::HashMap;

use axml_active::{ContentModel, Demand, Steps, World};
use axml_casting::{Caster, DEFAULT_DEPTH, Decision, Dtd, Services, Written};
use axml_documents::{FullName, Pattern, Space};
use axml_tree::{Document, NodeId};
use axml_xdm::{Result, Sequence, Str, ns};
use axml_xquery::Control;

use crate::errors::from_documents;
use crate::prepare::base_of;
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, Stats, calls};

/// How far a cast may go.
#[derive(Clone, Copy)]
pub struct CastOptions {
    /// The depth of the document's own calls.
    pub depth: usize,
    /// If set, a cast that is not safe is tried, with at most so many calls.
    pub budget: Option<usize>,
}

impl Default for CastOptions {
    fn default() -> Self {
        Self { depth: DEFAULT_DEPTH, budget: None }
    }
}

impl Engine {
    /// Whether a document can be given a type. No call is made.
    pub fn decide_cast(&self, name: &str, dtd: &Dtd, depth: usize, control: Control) -> Result<Decision> {
        let (scope, _finish) = Scope::begin(self, Flags::default(), control);
        scope.with_caster(dtd, |caster| caster.decide(&scope.written(name)?, depth))
    }

    /// A document with just those calls made that a type needs. What is stored does not change.
    pub fn cast(
        &self,
        name: &str,
        dtd: &Dtd,
        options: CastOptions,
        control: Control,
    ) -> Result<(Document, Stats)> {
        let (scope, _finish) = Scope::begin(self, Flags::default(), control);
        Ok((scope.cast(&scope.written(name)?, dtd, options)?, scope.stats()))
    }
}

impl Scope {
    /// A whole document as stored.
    pub(crate) fn written(&self, name: &str) -> Result<Written> {
        let name = self.resolve(Space::Document, name, None)?;
        let fetched = World::fetch(self, &calls::stored(&name), &Demand::whole())?;
        Ok(Written { doc: fetched.tree.doc, author: fetched.author })
    }

    pub(crate) fn cast(&self, tree: &Written, dtd: &Dtd, options: CastOptions) -> Result<Document> {
        self.with_caster(dtd, |caster| caster.cast(tree, options.depth, options.budget))
    }

    fn with_caster<T>(&self, dtd: &Dtd, work: impl FnOnce(&mut Caster) -> Result<T>) -> Result<T> {
        let session = calls::session(self);
        let mut services = Listed { scope: self, steps: Steps::new(&session), declared: HashMap::new() };
        work(&mut Caster::new(dtd, &mut services))
    }
}

/// The services of the network, as one query sees them.
struct Listed<'a> {
    scope: &'a Scope,
    steps: Steps<'a>,
    declared: HashMap<FullName, Option<ContentModel>>,
}

impl Listed<'_> {
    fn declared(&mut self, name: &FullName) -> Result<Option<ContentModel>> {
        if let Some(known) = self.declared.get(name) {
            return Ok(known.clone());
        }
        let scope = self.scope;
        let model = match scope.wait(scope.engine().documents().fetch(Space::Service, name, false))? {
            Err(error) if error.is_absent() => None,
            fetched => {
                let fetched = fetched.map_err(from_documents)?;
                let options = axml_syntax::Options { library: true, ..Default::default() };
                let module = scope.parse_with(&fetched.service(), &fetched.entry.author, options);
                let module =
                    module.map_err(|error| error.without_span().within(format_args!("service {name}")))?;
                Some(module.option(ns::AXML, "returns").map_or(Ok(ContentModel::Any), ContentModel::parse)?)
            }
        };
        Ok(self.declared.entry(name.clone()).or_insert(model).clone())
    }
}

impl Services for Listed<'_> {
    fn returns(&mut self, service: &str, author: &str) -> Result<Option<ContentModel>> {
        match self.scope.resolve(Space::Service, service, Some(&base_of(author, ""))) {
            Err(absent) if !absent.is_fatal() => Ok(None),
            name => self.declared(&name?),
        }
    }

    fn returns_anywhere(&mut self, service: &str) -> Result<Option<ContentModel>> {
        let (scope, mut models) = (self.scope, Vec::new());
        for owner in scope.owners(&Pattern::everything())? {
            // An owner that is away counts with its last known listing.
            let listing = scope.view_of(&owner).unwrap_or_else(|_| scope.engine().documents().snapshot());
            if let Some(listed) = listing.find(Space::Service, &FullName::new(service, &owner)) {
                models.extend(self.declared(listed.name())?);
            }
        }
        Ok((!models.is_empty()).then_some(ContentModel::Choice(models)))
    }

    fn make(&mut self, tree: &Written, call: NodeId) -> Result<(Sequence, Str)> {
        self.steps.make(&tree.doc, &tree.author, call)
    }
}
