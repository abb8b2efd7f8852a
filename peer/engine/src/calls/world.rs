//! The network as the expansion of calls sees it.

use std::sync::Arc;
use std::time::Duration;

use axml_active::{
    CallKey, Callee, Code, Demand, Fetched, Invocation, Outside, Script, Stored, Traced, World, Yield,
};
use axml_documents::{FullName, Pattern, Space};
use axml_functions::Host;
use axml_net::PeerName;
use axml_syntax::{Module, Options};
use axml_xdm::{Error, Map, Moment, Result, Sequence};
use axml_xquery::Control;

use super::{Ask, Reply};
use crate::errors::{from_network, is_away, malformed};
use crate::outside::{Gate, Posts};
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
    let stand_in = (!scope.reads_copy(name)).then(|| scope.stand_in(Space::Document, name));
    if name.owner == *scope.me() || stand_in.as_ref().is_none_or(|peer| peer.as_ref() == Some(scope.me())) {
        let tree = Traced::new(scope.stored(name)?);
        let entry = scope.entry(Space::Document, name)?;
        if entry.has_calls() {
            scope.note_stored(&entry);
        }
        return Ok(Fetched { tree, author: entry.author.as_str().into() });
    }
    let ask = Ask::Project { name: name.clone(), demand: demand.clone(), raw };
    let nearby = stand_in.flatten().and_then(|peer| scope.ask(&peer, ask.clone()).ok());
    match nearby.map_or_else(|| scope.ask_holder(Space::Document, name, ask), Ok)? {
        Reply::Projection(fetched, is_restricted) => {
            scope.note_restricted(name, is_restricted);
            if axml_active::has_calls(&fetched.tree.doc) {
                scope.note_author(&fetched.author, &scope.holder(Space::Document, name)?);
            }
            Ok(fetched)
        }
        Reply::Outcomes(..) => Err(malformed("a projection is missing")),
    }
}

impl Scope {
    /// The reply to calls of a service, and the peer that gave it.
    fn ask_service(&self, name: &FullName, invocation: Invocation) -> Result<(Reply, PeerName)> {
        if let Some(nearest) = self.stand_in(Space::Service, name)
            && let Ok(reply) = self.ask(&nearest, Ask::InvokeCopy(name.clone(), invocation.clone()))
        {
            return Ok((reply, nearest));
        }
        let reply = self.ask_holder(Space::Service, name, Ask::Invoke(invocation));
        let reply = reply.map_err(|error| self.with_suggestion(error, Space::Service, &name.to_string()))?;
        Ok((reply, self.holder(Space::Service, name)?))
    }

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

    fn holds(&self, document: &Stored) -> bool {
        document.owner == **self.me() || full_name(document).is_ok_and(|name| self.reads_copy(&name))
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
        let service = self.meaning(Space::Service, name, base)?;
        let name = full_name(&service)?;
        if base.is_some() && self.listing().find(Space::Service, &name).is_none() {
            // Its owner tells whether it is restricted. One that is away fails the call itself.
            _ = self.view_of(&name.owner);
        }
        self.note_restricted(
            &name,
            self.listing().find(Space::Service, &name).is_some_and(|listed| listed.entry().is_restricted()),
        );
        self.check_lent(Space::Service, &name, base).map(|()| service)
    }

    fn check_right(&self, document: &Stored, base: &str) -> Result<()> {
        self.check_lent(Space::Document, &full_name(document)?, Some(base))
    }

    fn check_author(&self, author: &str) -> Result<()> {
        Scope::check_author(self, author)
    }

    fn note_claim(&self, author: &str) -> Result<()> {
        peer(author).map(|_| _ = self.calls().doubted.lock().insert(author.into()))
    }

    fn note_echo(&self, author: &str) {
        Scope::note_echo(self, author);
    }

    fn collection(&self, glob: &str, base: Option<&str>) -> Result<Vec<Stored>> {
        let (names, listing) = (Scope::collection(self, &self.pattern(glob, base))?, self.listing());
        let is_restricted =
            |name| listing.find(Space::Document, name).is_some_and(|listed| listed.entry().is_restricted());
        names.iter().for_each(|name| self.note_restricted(name, is_restricted(name)));
        Ok(names.iter().map(stored).collect())
    }

    fn may_cover(&self, glob: &str, document: &Stored) -> bool {
        full_name(document).is_ok_and(|name| Pattern::parse(glob, "*").matches(&name))
    }

    fn fetch(&self, document: &Stored, demand: &Demand) -> Result<Fetched> {
        fetch(self, &full_name(document)?, demand, false)
    }

    fn service(&self, service: &Stored) -> Result<Script> {
        let (text, author) = Scope::service(self, &full_name(service)?)?;
        self.note_stored(&*self.entry(Space::Service, &full_name(service)?)?);
        Ok(Script {
            code: Code { text: (*text).into(), namespaces: Vec::new() },
            author: author.as_str().into(),
        })
    }

    fn invoke(&self, at: Option<&str>, invocation: Invocation) -> Result<axml_active::Reply> {
        let (reply, answerer) = match (at, &invocation.callee) {
            (None, Callee::Service(service)) => self.ask_service(&full_name(service)?, invocation)?,
            _ => {
                let answerer = peer(at.unwrap_or(self.me()))?;
                (self.ask(&answerer, Ask::Invoke(invocation))?, answerer)
            }
        };
        let Reply::Outcomes(script, outcomes, is_lent) = reply else {
            return Err(malformed("the results of a call are missing"));
        };
        if is_lent && answerer != *self.me() {
            self.calls().lenders.lock().insert(answerer.clone());
        }
        // An open query is evaluated from the asker's own text.
        let brings_code = |outcome: &axml_active::Outcome| {
            outcome.brings_code() && (at.is_none() || !matches!(outcome, axml_active::Outcome::Open))
        };
        if answerer != *self.me() && outcomes.iter().flatten().any(brings_code) {
            self.note_author(&script.author, &answerer);
        }
        Ok(axml_active::Reply {
            script,
            outcomes: outcomes.into_iter().map(|outcome| outcome.map_err(Error::from)).collect(),
        })
    }

    fn outside(&self) -> Option<Arc<dyn Host>> {
        Some(Arc::new(Gate::new(self, Posts::ByCalls)))
    }

    fn ask_outside(&self, callee: &Outside, params: &[Map]) -> Result<Vec<Result<Sequence>>> {
        Scope::ask_outside(self, callee, params)
    }

    fn does_without(&self, callee: &Callee, error: &Error) -> bool {
        let excused = self.flags().partial && is_away(error);
        if excused {
            self.note(|stats| _ = stats.missing.insert(callee.to_string()));
        }
        excused
    }

    fn recall(&self, key: CallKey, valid: Duration) -> Option<Yield> {
        self.engine().0.results.recall(key, valid).inspect(|_| self.note_reuse(valid))
    }

    /// A later query would not know that the result is stale or short.
    fn remember(&self, key: CallKey, valid: Duration, result: Yield) {
        let stats = self.stats();
        // Nor could it know who may see a result that came from what is restricted.
        let is_public = self.calls().restricted.lock().is_empty() && self.calls().lenders.lock().is_empty();
        if is_public && stats.stale.is_empty() && stats.missing.is_empty() {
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
