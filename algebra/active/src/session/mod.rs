//! The expansion of calls.
//!
//! The peer that evaluates a query coordinates its calls. A call is first tried where its data is.
//! If it needs another peer's document or another call's result there, it comes back *open*, and the
//! coordinator evaluates it over projections. So every cycle is iterated on one peer, and no peer
//! ever waits on another in order to answer a call.

mod body;
mod cycles;
mod exchange;
mod goal;
mod graph;
mod growth;
mod linear;
mod memory;
mod outside;
mod program;
mod sandbox;
mod saturate;
mod site;
mod steps;
mod view;
mod world;

use std::sync::{Arc, LazyLock, Mutex};

use axml_tree::NodeId;
use axml_xdm::{Error, Map, Result, Sequence};
use axml_xquery::Inputs;

pub use memory::Memory;
pub use outside::outside_address;
pub(crate) use program::Returns;
pub use program::check_returns;
pub use steps::Steps;
pub use world::{Arguments, CallKey, Callee, Fetched, Invocation, Outcome, Outside, Reply, Script, World};

use crate::call::is_call;
use crate::demand::Demand;
use crate::lock;
use crate::matcher::{Pattern, has_calls};
use crate::origins::{Stored, Traced};
use crate::parcel::{Parcel, Tracks};
use exchange::together;
use graph::{Graph, Halt};
use memory::Request;
use sandbox::Sandbox;

/// One query's calls on one peer.
#[derive(Clone)]
pub struct Session {
    world: Arc<dyn World>,
    memory: Arc<Memory>,
}

impl Session {
    /// Sessions with one `memory` share their results.
    pub fn new(world: Arc<dyn World>, memory: Arc<Memory>) -> Self {
        Self { world, memory }
    }

    /// At least the projection on `demand` of a document with its calls replaced by their results.
    pub fn expand(&self, name: &Stored, demand: &Demand) -> Result<Traced> {
        let fetched = self.fetch(name, demand)?;
        if !has_calls(&fetched.tree.doc) {
            return Ok(fetched.tree);
        }
        Graph::new(self).solve(|graph| graph.document(name, demand))
    }

    /// Makes one call of a document stored here as if it were lazy. `None` means that its guard is false.
    pub fn activate(&self, name: &Stored, call: NodeId) -> Result<Option<Sequence>> {
        let fetched = self.fetch(name, &Demand::whole())?;
        if !fetched.tree.doc.contains(call) || !is_call(&fetched.tree.doc, call) {
            return Err(Error::axml("call", format!("{name} has no call at that place")));
        }
        let mut graph = Graph::new(self);
        let view = graph.add_view(Some(name.clone()), fetched, &Demand::none(), Some(call));
        let yielded = graph.solve(|graph| graph.force(view, call))?;
        yielded.map(|yielded| yielded.items(&mut Tracks::default())).transpose()
    }

    /// The answer to an `axml:call` in a query, or `None` if it is now queued for [`Self::wait`].
    /// The first edges of `demand` lead to the items.
    pub fn poll(&self, service: &str, params: &Map, demand: &Demand) -> Result<Option<Sequence>> {
        let request = self.request(service, params, None)?;
        let key = (request.key, demand.clone());
        if let Some(known) = lock(&self.memory.returned).get(&key) {
            return known.clone().map(Some);
        }
        lock(&self.memory.queued).insert(key, request);
        Ok(None)
    }

    /// The answer to an `axml:call` if it has been given already. Nothing is queued.
    pub fn peek(&self, service: &str, params: &Map, demand: &Demand) -> Option<Sequence> {
        let key = (self.request(service, params, None).ok()?.key, demand.clone());
        lock(&self.memory.returned).get(&key)?.clone().ok()
    }

    /// Whether [`Self::wait`] has anything to do.
    pub fn has_queued(&self) -> bool {
        !lock(&self.memory.queued).is_empty()
    }

    /// Makes the queued calls together.
    pub fn wait(&self) {
        let calls: Vec<_> = std::mem::take(&mut *lock(&self.memory.queued)).into_iter().collect();
        let results = Graph::new(self).solve(|graph| {
            Halt::all(calls.iter().map(|((_, demand), request)| Halt::defer(graph.call(request, demand))))
        });
        for (index, (key, _)) in calls.into_iter().enumerate() {
            let yielded = results.as_ref().map_err(Error::clone).and_then(|results| results[index].clone());
            let items = yielded.and_then(|yielded| yielded.items(&mut Tracks::default()));
            lock(&self.memory.returned).entry(key).or_insert(items);
        }
    }

    fn request(&self, service: &str, params: &Map, base: Option<&str>) -> Result<Request> {
        Self::request_to(Callee::Service(self.world.service_name(service, base)?), params)
    }

    fn request_to(callee: Callee, params: &Map) -> Result<Request> {
        let arguments = params.iter().map(|(name, value)| Ok((name.to_str(), Parcel::argument(value)?)));
        Ok(Request::new(callee, arguments.collect::<Result<_>>()?))
    }

    /// Makes those calls of another peer, or of this one, that need nothing but this peer's stored data.
    pub fn serve(&self, invocation: &Invocation) -> Result<Reply> {
        let mut script = match &invocation.callee {
            Callee::Service(name) => self.world.service(name)?,
            Callee::Query(script) => script.clone(),
            Callee::Outside(callee) => return self.serve_outside(callee, invocation),
        };
        let pattern = Pattern::new(&invocation.demand);
        let make = |arguments: &Arguments| self.closed(invocation, &script, arguments, &pattern);
        let outcomes = match self.waits_outside(invocation, &script) {
            true => together(&invocation.arguments, make),
            false => invocation.arguments.iter().map(make).collect(),
        };
        self.world.control().check()?;
        if !outcomes.iter().any(|outcome| matches!(outcome, Ok(Outcome::Open))) {
            script.code = Default::default();
        }
        Ok(Reply { script, outcomes })
    }

    fn closed(
        &self,
        invocation: &Invocation,
        script: &Script,
        arguments: &Arguments,
        pattern: &Pattern,
    ) -> Result<Outcome> {
        self.world.control().check()?;
        let program = self.program(script, &invocation.callee, arguments)?;
        if matches!(invocation.callee, Callee::Service(_)) {
            program.check_parameters(arguments)?;
        }
        if program.returns.as_ref().is_some_and(|returns| !returns.may_meet(&invocation.demand)) {
            return Ok(Outcome::Skipped);
        }
        let variables = program.variables(arguments)?;
        let (analysed, demand, known) = (program.clone(), invocation.demand.clone(), variables.clone());
        // The text of a query call comes from the asker, whoever it says wrote it.
        let is_own = matches!(invocation.callee, Callee::Service(_)) && script.author == self.world.here();
        let sandbox = Arc::new(Sandbox {
            author: script.author.clone(),
            outside: is_own.then(|| self.world.outside()).flatten(),
            session: self.clone(),
            base: program.base.clone(),
            demands: Arc::new(LazyLock::new(Box::new(move || analysed.demands(&demand, &known)))),
            closed: true,
            tables: Mutex::default(),
        });
        let control = self.world.control().clone();
        let items =
            program.query.evaluate(Inputs { host: sandbox.clone(), context: None, variables, control });
        let tables = lock(&sandbox.tables);
        if !tables.is_complete() {
            return Ok(Outcome::Open);
        }
        let items = items?;
        program.returns.iter().try_for_each(|returns| returns.check(&items))?;
        Parcel::pack(&items, pattern, &tables.tracks).map(Outcome::Answered)
    }
}
