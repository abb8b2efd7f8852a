//! The network as the expansion of calls sees it.

use std::time::Duration;

use axml_active::{CallKey, Callee, Code, Demand, Fetched, Invocation, Script, Stored, Traced, World, Yield};
use axml_documents::{FullName, Pattern, Space};
use axml_net::PeerName;
use axml_syntax::{Module, Options};
use axml_xdm::{Error, Moment, Result};
use axml_xquery::Control;

use super::{Ask, Reply};
use crate::errors::{from_network, is_away, malformed};
use crate::prepare::base_of;
use crate::scope::Scope;

pub fn stored(name: &FullName) -> Stored {
    Stored { owner: name.owner.as_str().into(), name: name.name.clone() }
}

fn peer(name: &str) -> Result<PeerName> {
    PeerName::new(name).map_err(from_network)
}

fn full_name(name: &Stored) -> Result<FullName> {
    Ok(FullName::new(&name.name, &peer(&name.owner)?))
}

/// A document as stored, from its owner or else from a replica.
pub fn fetch(scope: &Scope, name: &FullName, demand: &Demand, raw: bool) -> Result<Fetched> {
    if name.owner == *scope.me() {
        let tree = Traced::new(scope.stored(name)?);
        return Ok(Fetched { tree, author: scope.entry(Space::Document, name)?.author.as_str().into() });
    }
    match scope.ask_holder(
        Space::Document,
        name,
        Ask::Project { name: name.clone(), demand: demand.clone(), raw },
    )? {
        Reply::Projection(fetched) => Ok(fetched),
        Reply::Outcomes(..) => Err(malformed("a projection is missing")),
    }
}

impl Scope {
    fn meaning(&self, space: Space, text: &str, base: Option<&str>) -> Result<Stored> {
        let key = (space, text.into(), base.map(Into::into));
        if let Some(known) = self.calls().names.lock().get(&key) {
            return known.clone();
        }
        let name = self.resolve(space, text, base).map(|name| stored(&name));
        self.calls().names.lock().entry(key).or_insert(name).clone()
    }
}

impl World for Scope {
    fn here(&self) -> &str {
        self.me()
    }

    fn check(&self, text: &str, author: &str, options: Options) -> Result<Module> {
        self.parse_with(text, &peer(author)?, options)
    }

    fn base(&self, author: &str) -> String {
        base_of(author, "")
    }

    fn document_name(&self, name: &str, base: Option<&str>) -> Result<Stored> {
        self.meaning(Space::Document, name, base)
    }

    fn service_name(&self, name: &str, base: Option<&str>) -> Result<Stored> {
        self.meaning(Space::Service, name, base)
    }

    fn collection(&self, glob: &str, base: Option<&str>) -> Result<Vec<Stored>> {
        Ok(Scope::collection(self, &self.pattern(glob, base))?.iter().map(stored).collect())
    }

    fn may_cover(&self, glob: &str, document: &Stored) -> bool {
        full_name(document).is_ok_and(|name| Pattern::parse(glob, "*").matches(&name))
    }

    fn fetch(&self, document: &Stored, demand: &Demand) -> Result<Fetched> {
        fetch(self, &full_name(document)?, demand, false)
    }

    fn service(&self, service: &Stored) -> Result<Script> {
        let (text, author) = Scope::service(self, &full_name(service)?)?;
        Ok(Script {
            code: Code { text: (*text).into(), namespaces: Vec::new() },
            author: author.as_str().into(),
        })
    }

    fn invoke(&self, at: Option<&str>, invocation: Invocation) -> Result<axml_active::Reply> {
        let reply = match (at, &invocation.callee) {
            (None, Callee::Service(service)) => {
                let name = full_name(service)?;
                let reply = self.ask_holder(Space::Service, &name, Ask::Invoke(invocation));
                reply.map_err(|error| self.with_suggestion(error, Space::Service, &name.to_string()))?
            }
            _ => self.ask(&peer(at.unwrap_or(self.me()))?, Ask::Invoke(invocation))?,
        };
        let Reply::Outcomes(script, outcomes) = reply else {
            return Err(malformed("the results of a call are missing"));
        };
        Ok(axml_active::Reply {
            script,
            outcomes: outcomes.into_iter().map(|outcome| outcome.map_err(Error::from)).collect(),
        })
    }

    fn does_without(&self, callee: &Callee, error: &Error) -> bool {
        let excused = self.flags().partial && is_away(error);
        if excused {
            self.note(|stats| _ = stats.missing.insert(callee.to_string()));
        }
        excused
    }

    fn recall(&self, key: CallKey, valid: Duration) -> Option<Yield> {
        self.engine().0.results.recall(key, valid)
    }

    /// A later query would not know that the result is stale or short.
    fn remember(&self, key: CallKey, valid: Duration, result: Yield) {
        let stats = self.stats();
        if stats.stale.is_empty() && stats.missing.is_empty() {
            self.engine().0.results.remember(key, valid, result);
        }
    }

    fn count_call(&self) {
        Scope::count_call(self);
    }

    fn now(&self) -> Moment {
        Scope::now(self)
    }

    fn control(&self) -> &Control {
        Scope::control(self)
    }
}
