//! Decides whether a watch can be incremental now, and which owner runs which of its feeds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use axml_documents::{FullName, Listed, Pattern, Space, Version, split_name};
use axml_live::{Catalog, Flow, Maintained, Origin, Outline, Places, Script, Shape, maintain};
use axml_net::PeerName;
use axml_syntax::{Callee, ExprKind};
use axml_tree::Hash;
use axml_xdm::{Error, Result, Str, ns};
use axml_xquery::Control;
use axml_xquery::analysis::standard_call;

use super::hub::{Place, covered, digest, obstacle};
use super::link::{Order, Update, subscribe};
use super::maintainer::Job;
use crate::errors::from_documents;
use crate::prepare::{Prepared, base_of};
use crate::scope::Scope;
use crate::{Engine, Request};

/// Documents of one owner, and the digest of their outline if they hold calls.
pub type Located = (PeerName, Place, Option<Hash>);

/// What the names in a flow were taken to mean. While that holds, it need not be started again.
#[derive(Default, PartialEq)]
pub struct Placement {
    places: Vec<Located>,
    /// The names that may come to mean other documents with no change to the ones that they mean now.
    unsettled: BTreeSet<String>,
    services: BTreeMap<String, Version>,
}

impl Placement {
    /// A change to any of these may change the placement.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.unsettled.iter().chain(self.services.keys()).map(String::as_str)
    }
}

/// Looks up the names of one flow.
pub struct Resolver<'a> {
    scope: &'a Scope,
    pub placement: Placement,
    /// How each author writes the name of each document.
    written: BTreeMap<(Option<String>, FullName), Str>,
    outlines: BTreeMap<FullName, Arc<Outline>>,
    scripts: BTreeMap<FullName, (Str, Str)>,
}

impl<'a> Resolver<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        let (placement, written, outlines, scripts) = Default::default();
        Self { scope, placement, written, outlines, scripts }
    }

    /// What a name means, in stored text by `author` or else in the query.
    pub fn name(&mut self, space: Space, text: &str, author: Option<&str>) -> Result<FullName> {
        let is_own = space == Space::Document && self.scope.is_own(text, false);
        let is_open = author.is_none() && split_name(text).1.is_none() && !is_own;
        self.placement.unsettled.extend(is_open.then(|| text.to_owned()));
        self.scope.resolve(space, text, author.map(|author| base_of(author, "")).as_deref())
    }

    /// Asks a document's owner about its calls.
    fn outline(&mut self, name: &FullName) -> Result<Arc<Outline>> {
        if let Some(known) = self.outlines.get(name) {
            return Ok(known.clone());
        }
        let (sender, mut replies) = tokio::sync::mpsc::unbounded_channel();
        let (order, outlet) =
            (Order::Outline(name.clone()), Arc::new(move |update| drop(sender.send(update))));
        let _asked = subscribe(self.scope.engine(), &name.owner, self.scope.me(), order, outlet);
        match self.scope.wait(replies.recv())? {
            Some(Update::Outline(outline)) => {
                Ok(self.outlines.entry(name.clone()).or_insert(outline.into()).clone())
            }
            Some(Update::Broken(reason)) => Err(Error::axml("not-incremental", reason)),
            _ => Err(obstacle(name, "has no outline")),
        }
    }
}

impl Catalog for Resolver<'_> {
    type Place = Located;

    fn places(&mut self, origin: &Origin, author: Option<&str>) -> Result<Places<Located>> {
        let (Origin { uri, glob }, scope) = (origin, self.scope);
        let places = if !glob {
            let name = self.name(Space::Document, uri, author)?;
            // A union was taken to be of different documents if their names differ.
            if self.written.entry((author.map(Into::into), name.clone())).or_insert(uri.clone()) != uri {
                return Err(obstacle(&name, "is read under two names"));
            }
            vec![(name.owner.clone(), Place::Document(name))]
        } else if author.is_some() {
            // It may read restricted documents that the watcher cannot tell from absent ones.
            return Err(Error::axml("not-incremental", "a call is to a query with a collection"));
        } else {
            // No document has this name, so only a change among the members or the rights rings.
            self.placement.unsettled.insert("@".into());
            let share = |owner| Place::Glob(format!("{}@{owner}", split_name(uri).0));
            scope
                .owners(&scope.pattern(uri, None))?
                .into_iter()
                .map(|owner| (owner.clone(), share(owner)))
                .collect()
        };
        // The owner has the last word, as the listing here may be behind.
        let state = scope.engine().documents().snapshot();
        let locate = |(owner, place): (PeerName, Place)| {
            let entries: Vec<_> = covered(&state, &place).into_iter().map(Listed::entry).collect();
            if let Some(entry) = entries.iter().find(|entry| entry.is_restricted()) {
                return Err(obstacle(&entry.name, "is restricted"));
            }
            let outline = match entries.iter().find(|entry| entry.has_calls() && !scope.flags().raw) {
                Some(entry) if *glob => {
                    return Err(obstacle(&entry.name, "holds calls, and is in a collection"));
                }
                Some(entry) => Some(self.outline(&entry.name)?),
                None => None,
            };
            let located = (owner, place, outline.as_deref().map(digest));
            self.placement.places.push(located.clone());
            Ok((located, outline))
        };
        places.into_iter().map(locate).collect()
    }

    fn service(&mut self, name: &str, author: Option<&str>) -> Result<Script> {
        let name = self.name(Space::Service, name, author)?;
        if !self.scripts.contains_key(&name) {
            let fetch = self.scope.engine().documents().fetch(Space::Service, &name, true);
            let fetched = self.scope.wait(fetch)?.map_err(from_documents)?;
            if fetched.entry.is_restricted() {
                return Err(obstacle(&name, "is restricted"));
            }
            self.placement.services.insert(name.to_string(), fetched.entry.version);
            self.scripts
                .insert(name.clone(), ((*fetched.service()).into(), fetched.entry.author.as_str().into()));
        }
        let (text, author) = self.scripts[&name].clone();
        Ok(Script { name: name.to_string().into(), text, author })
    }
}

/// The error says what stands in the way.
pub fn place(scope: &Scope, job: &Job) -> Result<(Maintained<Located>, Placement)> {
    let (request, prepared) = (&job.request, job.prepare(scope)?);
    if prepared.imports || !request.optimize {
        let reason = if prepared.imports { "it imports a module" } else { "`optimize` is false" };
        return Err(Error::axml("not-incremental", reason));
    }
    let mut module = prepared.module.clone();
    request.context.iter().for_each(|name| axml_plan::bind_context(&mut module, name));
    let (variables, mut resolver) = (request.variables_for(&[&module])?, Resolver::new(scope));
    let inputs = axml_live::inputs(scope.now(), scope.control().clone());
    let maintained = maintain(&module, &variables, job.shape(), &inputs, &mut resolver)?;
    Ok((maintained, resolver.placement))
}

/// Whether the names written in a query are all that it can read.
pub fn reads_only_what_it_names(scope: &Scope, prepared: &Prepared) -> bool {
    let is_plain = prepared.module.roots().flat_map(|top| top.walk()).all(|part| {
        match (&part.kind, standard_call(part)) {
            (_, Some(("doc" | "collection", arguments))) => {
                matches!(arguments, [uri] if uri.as_string().is_some())
            }
            (
                ExprKind::Call(Callee::Builtin(name), _) | ExprKind::FunctionRef(Callee::Builtin(name), _),
                _,
            ) => {
                let finds = ["doc", "collection", "doc-available", "uri-collection", "function-lookup"];
                name.uri() != ns::AXML && !finds.contains(&name.local())
            }
            _ => true,
        }
    });
    let state = scope.engine().documents().snapshot();
    let mut named =
        prepared.names.iter().flat_map(|(uri, _)| state.list(Space::Document, &Pattern::parse(uri, "*")));
    is_plain && (scope.flags().raw || !named.any(|listed| listed.entry().has_calls()))
}

fn upkeep(flow: Result<Flow>) -> String {
    match flow {
        Ok(flow) => format!("incremental: {}", flow.describe()),
        Err(error) => format!("evaluated again and compared, because {}", error.message()),
    }
}

/// Stands for the peer of a node, which alone knows which documents its names mean.
struct Elsewhere<'a>(Resolver<'a>);

impl Catalog for Elsewhere<'_> {
    type Place = ();

    fn places(&mut self, _: &Origin, _: Option<&str>) -> Result<Places<()>> {
        Ok(Vec::new())
    }

    fn service(&mut self, name: &str, author: Option<&str>) -> Result<Script> {
        self.0.service(name, author)
    }
}

impl Engine {
    /// How a watch on the query would be kept up to date, in one line.
    pub fn explain_watch(&self, request: &Request, control: Control) -> String {
        let (scope, _finish) = Scope::begin(self, request.flags(), control);
        upkeep(
            place(&scope, &Job { request: request.clone(), stage: None })
                .map(|(maintained, _)| maintained.flow),
        )
    }

    /// If the request is a plan, a line for how each node would be kept up to date while it runs.
    pub fn explain_running(&self, request: &Request, control: Control) -> Result<Option<String>> {
        let (scope, _finish) = Scope::begin(self, request.flags(), control.clone());
        let job = axml_plan::is_plan(&request.query).then(|| self.job(request)).transpose()?;
        let Some(stage) = job.and_then(|job| job.stage) else { return Ok(None) };
        let line = |(id, prepared): (&str, Arc<Prepared>)| {
            let (variables, inputs) = (
                request.variables_for(&[&prepared.module])?,
                axml_live::inputs(scope.now(), control.clone()),
            );
            let maintained = maintain(
                &prepared.module,
                &variables,
                Shape::Items,
                &inputs,
                &mut Elsewhere(Resolver::new(&scope)),
            );
            Ok(format!("node {id} is {}\n", upkeep(maintained.map(|maintained| maintained.flow))))
        };
        stage.queries(&scope, request)?.into_iter().map(line).collect::<Result<_>>().map(Some)
    }
}
