//! From text to compiled queries, with library modules taken from stored services.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use axml_documents::Space;
use axml_net::PeerName;
use axml_syntax::{Expr, Module, Options, Resolver, Source};
use axml_tree::Name;
use axml_xdm::{Result, Str};
use axml_xquery::analysis::standard_call;
use axml_xquery::{Query, check};

use crate::Request;
use crate::errors::from_documents;
use crate::scope::Scope;

/// Longer queries are not worth their room in the cache.
const MAX_CACHED_TEXT: usize = 64 * 1024;
const STORED: &str = "axml://";

/// The base URI of text that `author` stored.
pub fn base_of(author: &str, name: &str) -> String {
    format!("{STORED}{author}/{name}")
}

/// The peer that wrote the text with this base URI, if it is stored text.
pub fn home_of(base: Option<&str>) -> Option<PeerName> {
    PeerName::new(base?.strip_prefix(STORED)?.split('/').next()?).ok()
}

/// Everything that decides how a text is read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Text {
    pub query: String,
    pub namespaces: Vec<(String, String)>,
    /// Variables that need no declaration.
    pub variables: Vec<Name>,
    /// It is a node of a plan.
    pub fragment: bool,
}

impl Request {
    pub(crate) fn text(&self) -> Result<Text> {
        self.text_of(&self.query)
    }

    /// Another query, with this request's variables and namespaces.
    pub(crate) fn text_of(&self, query: &str) -> Result<Text> {
        let variables = self.variables()?.into_iter().map(|(name, _)| name).collect();
        Ok(Text { query: query.into(), namespaces: self.namespaces.clone(), variables, fragment: false })
    }
}

/// A checked query, compiled when first run.
pub struct Prepared {
    pub module: Module,
    /// The literal arguments of `doc` and `collection`, with whether each is a glob.
    pub names: Vec<(Str, bool)>,
    /// It uses library modules, which may change.
    pub imports: bool,
    compiled: OnceLock<Result<Query>>,
    spelt: OnceLock<Vec<(Str, bool)>>,
}

fn names<'a>(tops: impl Iterator<Item = &'a Expr>) -> Vec<(Str, bool)> {
    let name = |call| match standard_call(call)? {
        (name @ ("doc" | "collection"), [uri]) => Some((uri.as_string()?.into(), name == "collection")),
        _ => None,
    };
    tops.flat_map(Expr::walk).filter_map(name).collect()
}

impl Prepared {
    pub fn new(module: Module, imports: bool) -> Arc<Self> {
        let (compiled, spelt) = Default::default();
        Arc::new(Self { names: names(module.roots()), module, imports, compiled, spelt })
    }

    /// The names that the body has once those that it makes from constants are worked out.
    pub fn spelt_names(&self) -> &[(Str, bool)] {
        self.spelt.get_or_init(|| names(axml_plan::with_names_spelt(&self.module).iter()))
    }

    pub fn query(&self) -> Result<&Query> {
        self.compiled.get_or_init(|| Query::compile(&self.module)).as_ref().map_err(Clone::clone)
    }
}

impl Scope {
    /// Checks a query, or finds it checked already.
    pub fn prepare(&self, text: Text) -> Result<Arc<Prepared>> {
        let cache = &self.engine().0.prepared;
        if let Some(prepared) = cache.get(&text) {
            return Ok(prepared);
        }
        let (namespaces, variables) = (text.namespaces.clone(), text.variables.clone());
        let options = Options { namespaces, variables, fragment: text.fragment, ..Options::default() };
        let (module, imports) = self.check(&text.query, options)?;
        let prepared = Prepared::new(module, imports);
        if !imports && text.query.len() <= MAX_CACHED_TEXT {
            cache.offer(text, &prepared);
        }
        Ok(prepared)
    }

    /// [`Self::prepare`] for a node of the plan in a request.
    pub fn prepare_node(&self, request: &Request, query: &str) -> Result<Arc<Prepared>> {
        self.prepare(Text { fragment: true, ..request.text_of(query)? })
    }

    /// Checks stored text, in which bare names are `home`'s.
    pub fn parse_with(&self, text: &str, home: &PeerName, options: Options) -> Result<Module> {
        Ok(self.check(text, Options { base_uri: Some(base_of(home, "")), ..options })?.0)
    }

    /// Checks stored text that imports nothing, without asking another peer.
    pub fn prepare_alone(&self, text: &str, home: &PeerName) -> Option<Arc<Prepared>> {
        let options = Options { base_uri: Some(base_of(home, "")), ..Options::default() };
        check(text, &options).ok().map(|module| Prepared::new(module, false))
    }

    /// The module, and whether it imports any.
    fn check(&self, text: &str, options: Options) -> Result<(Module, bool)> {
        let services =
            Arc::new(Services { scope: self.clone(), base: options.base_uri.clone(), used: false.into() });
        let mut module = check(text, &Options { resolver: Some(services.clone()), ..options })?;
        axml_sql::push_down(&mut module);
        Ok((module, services.used.load(Ordering::Relaxed)))
    }

    fn library(&self, location: &str, base: Option<&str>, main: Option<&str>) -> Result<Source> {
        let name = self.resolve(Space::Service, location, base)?;
        let (text, author) = if name.owner == *self.me() {
            self.check_lent(Space::Service, &name, main)?;
            self.service(&name)?
        } else {
            let fetched =
                self.wait(self.engine().documents().fetch(Space::Service, &name, self.flags().fresh))?;
            let fetched = fetched.map_err(from_documents)?;
            self.check_shown(&fetched.entry, main)?;
            self.note(|stats| {
                stats.bytes_received += fetched.bytes_received;
                stats.stale.extend(fetched.stale.then(|| name.to_string()));
            });
            (fetched.service(), fetched.entry.author.clone())
        };
        Ok(Source { uri: base_of(&author, &name.to_string()), text: text.to_string() })
    }
}

/// Takes each `at` of an import for the name of a service.
struct Services {
    scope: Scope,
    /// That of the main module, whose author has the rights. No declaration changes it.
    base: Option<String>,
    used: AtomicBool,
}

impl Resolver for Services {
    fn resolve(
        &self,
        _namespace: &str,
        at: &[Str],
        base: Option<&str>,
    ) -> std::result::Result<Vec<Source>, String> {
        self.used.store(true, Ordering::Relaxed);
        if at.is_empty() {
            return Err("name the service that holds it, as in `at \"library@p1\"`".into());
        }
        let library = |location: &Str| {
            self.scope.library(location, base, self.base.as_deref()).map_err(|error| {
                let error = self.scope.with_suggestion(error, Space::Service, location);
                [error.message()].into_iter().chain(error.hint()).collect::<Vec<_>>().join("; ")
            })
        };
        at.iter().map(library).collect()
    }
}
