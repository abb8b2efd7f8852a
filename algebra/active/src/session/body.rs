//! Queries that the coordinator evaluates itself: each is run until it has been given all that it reads.

use std::sync::{Arc, Mutex};

use axml_tree::{Name, NodeId};
use axml_xdm::{Item, Result, Sequence, Str};
use axml_xquery::{Inputs, Query};

use super::goal::within;
use super::graph::{Graph, Halt, Step};
use super::memory::Request;
use super::program::{Program, Variables, each_item, on_items};
use super::sandbox::{Sandbox, Tables};
use super::world::Script;
use crate::analysis::{LazyDemands, Source};
use crate::demand::Demand;
use crate::lock;
use crate::marks::Marker;
use crate::matcher::Pattern;
use crate::origins::Stored;
use crate::parcel::{Parcel, Tracks};

/// Past so many goals, arguments no longer become value tests, so that goals share their views.
const MAX_SPECIALISED: usize = 2_000;

/// A call that is evaluated here.
pub(super) struct Body {
    pub program: Arc<Program>,
    pub variables: Variables,
    pub reader: Reader,
    /// For each document read so far, the sites that decide which results there are.
    deciding: Vec<Vec<Deciding>>,
    /// What decides which results there are.
    own: Arc<LazyDemands>,
}

struct Deciding {
    site: (usize, NodeId),
    read: Pattern,
    counted: Pattern,
}

/// What one query has been found to need.
pub(super) struct Reader {
    demands: Arc<LazyDemands>,
    author: Str,
    pub base: String,
    pub documents: Vec<(Stored, Demand)>,
    pub calls: Vec<(Request, Demand)>,
}

fn counted_part(demand: &Demand) -> Demand {
    Demand {
        whole: false,
        branches: demand.branches.iter().filter(|branch| branch.counted).cloned().collect(),
    }
}

impl Graph<'_> {
    pub fn evaluate_goal(&mut self, goal: usize, request: &Request, script: &Script) -> Step<Parcel> {
        let (call, demand, before) = (self.goals[goal].call, self.goals[goal].demand.clone(), self.unsure);
        let mut body = match self.goals[goal].body.take() {
            Some(body) => body,
            None => self.body(goal, request, script)?,
        };
        if body.program.returns.as_ref().is_some_and(|returns| !returns.may_meet(&demand)) {
            return Ok(Parcel::default());
        }
        self.session.count(request.key);
        self.calls[call].passes_nodes = body.reader.demands.passes_nodes;
        let result = self.evaluate(&mut body.reader, &body.program.query, None, &body.variables);
        if self.unsure != before {
            self.note_reads(call, &mut body);
        }
        let program = self.goals[goal].body.insert(body).program.clone();
        let (items, tracks) = result?;
        if let Some(Err(error)) = program.returns.as_ref().map(|returns| returns.check(&items)) {
            self.object(within(error, &request.callee), self.unsure == before)?;
        }
        Ok(Parcel::pack(&items, &Pattern::new(&demand), &tracks)?)
    }

    fn body(&mut self, goal: usize, request: &Request, script: &Script) -> Result<Body> {
        let program = self.session.program(script, &request.callee, &request.arguments)?;
        let variables = program.variables(&request.arguments)?;
        let analyse = |demand: Demand| {
            let (program, known) =
                (program.clone(), if goal < MAX_SPECIALISED { variables.clone() } else { Vec::new() });
            Arc::new(LazyDemands::new(Box::new(move || program.demands(&demand, &known))))
        };
        let reader = self.reader(analyse(self.goals[goal].demand.clone()), &script.author);
        Ok(Body { reader, own: analyse(each_item()), deciding: Vec::new(), program, variables })
    }

    /// Starts with the documents that the text names, so that they are fetched together.
    pub fn reader(&self, demands: Arc<LazyDemands>, author: &Str) -> Reader {
        let base = &self.session.world.base(author);
        let (session, mut names) = (self.session, Vec::new());
        for (source, _) in &demands.sources {
            match source {
                Source::Doc(name) => names.extend(session.world.document_name(name, Some(base))),
                Source::Collection(glob) => {
                    names.extend(session.world.collection(glob, Some(base)).into_iter().flatten())
                }
                _ => {}
            }
        }
        names.sort();
        names.dedup();
        let documents = names
            .into_iter()
            .map(|name| (session.demand_on(&name, &demands, base), name))
            .map(|(demand, name)| (name, demand));
        Reader {
            documents: documents.collect(),
            demands,
            author: author.clone(),
            base: base.into(),
            calls: Vec::new(),
        }
    }

    /// Runs a query until it has been given all that it asks for.
    pub fn evaluate(
        &mut self,
        reader: &mut Reader,
        query: &Query,
        context: Option<Item>,
        variables: &[(Name, Sequence)],
    ) -> Step<(Sequence, Tracks)> {
        let mut tables = Tables::default();
        let (mut documents_given, mut calls_given) = (0, 0);
        loop {
            let documents = reader.documents[documents_given..]
                .iter()
                .map(|(name, demand)| Halt::defer(self.document(name, demand)));
            let documents = Halt::all(documents);
            let calls = Halt::all(
                reader.calls[calls_given..]
                    .iter()
                    .map(|(request, demand)| Halt::defer(self.call(request, demand))),
            );
            let (documents, calls) = (documents?, calls?);
            self.session.world.check_author(&reader.author)?;
            for ((name, _), tree) in reader.documents[documents_given..].iter().zip(documents) {
                _ = tables.insert(name.clone(), tree);
            }
            for ((request, _), yielded) in reader.calls[calls_given..].iter().zip(calls) {
                tables
                    .calls
                    .insert(request.key, yielded.and_then(|yielded| yielded.items(&mut tables.tracks)));
            }
            (documents_given, calls_given) = (reader.documents.len(), reader.calls.len());
            let items;
            (items, tables) = self.run(reader, query, context.clone(), variables, tables);
            if tables.is_complete() {
                return Ok((items?, tables.tracks));
            }
            reader.calls.extend(std::mem::take(&mut tables.missed_calls).into_values());
            for name in std::mem::take(&mut tables.missed_documents) {
                let demand = self.session.demand_on(&name, &reader.demands, &reader.base);
                reader.documents.push((name, demand));
            }
        }
    }

    /// Runs a query once on what it is given. The tables come back with what it missed.
    pub fn run(
        &self,
        reader: &Reader,
        query: &Query,
        context: Option<Item>,
        variables: &[(Name, Sequence)],
        tables: Tables,
    ) -> (Result<Sequence>, Tables) {
        let sandbox = Arc::new(Sandbox {
            author: reader.author.clone(),
            outside: None,
            session: self.session.clone(),
            base: reader.base.clone(),
            demands: reader.demands.clone(),
            closed: false,
            tables: Mutex::new(tables),
        });
        let control = self.session.world.control().clone();
        let items =
            query.evaluate(Inputs { host: sandbox.clone(), context, variables: variables.to_vec(), control });
        (items, std::mem::take(&mut lock(&sandbox.tables)))
    }

    /// Records which calls decide what this one returns.
    fn note_reads(&mut self, call: usize, body: &mut Body) {
        for (name, demand) in &body.reader.documents[body.deciding.len()..] {
            if self.session.fetched(name, demand).is_none() {
                break;
            }
            let view = self.view_numbers.get(&(name.clone(), demand.clone()));
            body.deciding.push(view.map_or_else(Vec::new, |&view| {
                let own = Pattern::new(&self.session.demand_on(name, &body.own, &body.reader.base));
                let tree = &self.views[view].layout.tree;
                let deciding = |(id, residual): (NodeId, Pattern)| {
                    let residual = residual.demand();
                    let [read, counted] =
                        [&residual, &counted_part(&residual)].map(|demand| Pattern::new(&on_items(demand)));
                    Deciding { site: (view, id), read, counted }
                };
                Marker::new(tree).at(tree.doc.root(), &own).sites.into_iter().map(deciding).collect()
            }));
        }
        for Deciding { site, read, counted } in body.deciding.iter().flatten() {
            let Some((other, last)) =
                self.site_at(*site).and_then(|site| Some((site.call?, site.memo.last.clone())))
            else {
                continue;
            };
            let meets = |pattern| last.as_ref().is_some_and(|last| last.parcel.meets(pattern));
            // Built results are the same under every pattern, so they show whether they are really read.
            if self.calls[other].passes_nodes || meets(read) {
                self.cycles.read(call, other, !counted.steps.is_empty() && meets(counted));
            }
        }
        for (request, demand) in &body.reader.calls {
            let other = self.call_number(request);
            self.cycles.read(call, other, demand.branches.iter().any(|branch| branch.counted));
        }
    }
}
