//! Goals: a callee, its arguments, and the pattern that is pushed into it.

use std::collections::HashMap;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use axml_tree::{Name, NodeId};
use axml_xdm::{Error, Item, Result, Sequence, Str};
use axml_xquery::{Inputs, Query};

use super::graph::{Frame, Graph, Halt, Memo, Step};
use super::memory::{Placed, Request, lock};
use super::program::{Program, Variables, each_item, on_items};
use super::sandbox::{Sandbox, Tables};
use super::world::{Fetched, Script};
use crate::analysis::{LazyDemands, MAX_DEPTH, Source};
use crate::demand::Demand;
use crate::marks::Marker;
use crate::matcher::Pattern;
use crate::origins::Stored;
use crate::parcel::{self, Parcel, Tracks, digest};
use crate::splice::{Yield, as_set};

/// The most calls of one expansion, and the most that wait for one another.
pub const MAX_CALLS: usize = 250_000;
/// See [`MAX_CALLS`].
pub const MAX_CHAIN: usize = 1_000;
/// How often one result may change on the way to a fixpoint.
pub const MAX_ROUNDS: usize = 2_000;
/// A result may return to an earlier value while arguments and cycles are still being found, but not so often.
const MAX_RETURNS: usize = 8;
/// How deep a result may nest once it has changed so often.
const MAX_NESTING: u32 = 128;
const NESTING_CHECKED_FROM: usize = 64;
/// The size of one changing result, and of all that have been replaced, beyond a multiple of the data read.
const MAX_GROWTH: usize = 16 << 20;
const MAX_SUPERSEDED: usize = 512 << 20;
/// Past so many patterns for one call, or edges in one pattern, the whole result is asked for.
const MAX_PATTERNS: usize = 16;
const MAX_EDGES: usize = 512;
/// Past so many goals, arguments no longer become value tests, so that goals share their views.
const MAX_SPECIALISED: usize = 2_000;

/// A callee with its arguments.
pub(super) struct Call {
    pub request: Request,
    goals: Vec<usize>,
    /// Its results may be stored nodes, of which a pattern shows only some.
    passes_nodes: bool,
}

pub(super) struct Goal {
    pub call: usize,
    pub demand: Demand,
    pub memo: Memo<Arc<Parcel>>,
    pub body: Option<Body>,
    /// The view of a result that holds calls, and the digest of that result.
    inner: Option<([u8; 32], usize)>,
    digest: Option<[u8; 32]>,
    changes: usize,
    /// How often the result has changed to each digest.
    history: HashMap<Option<[u8; 32]>, usize>,
}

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

impl Yield {
    pub(super) fn items(&self, tracks: &mut Tracks) -> Result<Sequence> {
        if self.is_set {
            parcel::items(&as_set(self.parcel.pieces()?), tracks)
        } else {
            self.parcel.unpack(tracks)
        }
    }
}

/// Names the call in an error, unless a long chain has done so already.
pub(super) fn within(error: Error, place: impl std::fmt::Display) -> Error {
    if error.message().len() < 400 { error.without_span().within(place) } else { error.without_span() }
}

fn counted_part(demand: &Demand) -> Demand {
    Demand {
        whole: false,
        branches: demand.branches.iter().filter(|branch| branch.counted).cloned().collect(),
    }
}

/// What a query counts of a call's results is no concern of the call.
fn uncounted(mut demand: Demand) -> Demand {
    for branch in &mut demand.branches {
        branch.counted = false;
        branch.below = uncounted(std::mem::take(&mut branch.below));
    }
    demand
}

impl Graph<'_> {
    pub fn call_number(&mut self, request: &Request) -> usize {
        *self.call_numbers.entry(request.key).or_insert_with(|| {
            self.calls.push(Call { request: request.clone(), goals: Vec::new(), passes_nodes: false });
            self.calls.len() - 1
        })
    }

    /// What a call yields, as far as a demand on its items needs.
    pub fn call(&mut self, request: &Request, demand: &Demand) -> Step<Yield> {
        let goal = self.goal_of(request, demand)?;
        self.goal(goal)
    }

    pub fn goal_of(&mut self, request: &Request, demand: &Demand) -> Step<usize> {
        let call = self.call_number(request);
        if call >= MAX_CALLS {
            return self.endless(format!("it makes more than {MAX_CALLS} calls"));
        }
        Ok(self.goal_number(call, demand))
    }

    pub fn goal(&mut self, goal: usize) -> Step<Yield> {
        let parcel = self.visit(
            Some(Frame::Goal(goal)),
            |graph| &mut graph.goals[goal].memo,
            |graph| graph.pursue(goal),
        );
        let parcel = parcel.unwrap_or_else(|| Ok(self.goals[goal].memo.last.clone().unwrap_or_default()))?;
        Ok(Yield { parcel, is_set: self.cycles.holds(self.goals[goal].call) })
    }

    fn goal_number(&mut self, call: usize, demand: &Demand) -> usize {
        let find = |demand: &Demand| {
            self.calls[call].goals.iter().copied().find(|&goal| self.goals[goal].demand == *demand)
        };
        let mut demand = uncounted(demand.clone()).normal();
        // A pattern can grow each time round a cycle.
        let unwieldy = self.calls[call].goals.len() >= MAX_PATTERNS
            || demand.size() > MAX_EDGES
            || demand.depth() >= MAX_DEPTH;
        if unwieldy && find(&demand).is_none() {
            demand = Demand::whole();
        }
        find(&demand).unwrap_or_else(|| {
            self.calls[call].goals.push(self.goals.len());
            self.goals.push(Goal {
                call,
                demand,
                memo: Memo::default(),
                body: None,
                inner: None,
                digest: None,
                changes: 0,
                history: HashMap::new(),
            });
            self.goals.len() - 1
        })
    }

    fn pursue(&mut self, goal: usize) -> Step<Arc<Parcel>> {
        if self.stack.len() > MAX_CHAIN
            && self.stack.iter().filter(|frame| matches!(frame, Frame::Goal(_))).count() > MAX_CHAIN
        {
            return self.endless(format!("calls nest more than {MAX_CHAIN} deep"));
        }
        let (request, before) = (self.calls[self.goals[goal].call].request.clone(), self.unsure);
        let parcel = match self.answer(goal, &request) {
            Err(Halt::Failed(error)) if self.session.world.does_without(&request.callee, &error) => {
                Arc::default()
            }
            Err(Halt::Failed(error)) => return Err(within(error, &request.callee).into()),
            other => other?,
        };
        if self.unsure != before || self.goals[goal].digest.is_some() {
            self.compare(goal, &parcel)?;
        }
        Ok(parcel)
    }

    /// Notes whether a result has changed, and whether it is growing without end.
    fn compare(&mut self, goal: usize, parcel: &Parcel) -> Step<()> {
        let (state, digest) = (&mut self.goals[goal], Some(digest(parcel)));
        if std::mem::replace(&mut state.digest, digest) == digest {
            return Ok(());
        }
        state.changes += 1;
        if *state.history.entry(digest).and_modify(|times| *times += 1).or_insert(1) > MAX_RETURNS {
            let message =
                format!("a result comes and goes, so there is no fixpoint; the chain is {}", self.chain());
            self.abort.get_or_insert(Error::axml("not-monotone", message).fatal());
            return self.wait();
        }
        let (changes, size) = (state.changes, parcel.byte_size());
        self.changed = true;
        self.superseded += size;
        self.check_growth(changes, size, parcel)
    }

    /// Ends the expansion if a result of this size, which has changed so often and now holds `parcel`,
    /// is growing without end.
    pub fn check_growth(&mut self, changes: usize, size: usize, parcel: &Parcel) -> Step<()> {
        let read = self.session.memory.bytes.load(Ordering::Relaxed);
        if changes > MAX_ROUNDS {
            self.endless(format!("a result still changes after {MAX_ROUNDS} rounds"))
        } else if changes > NESTING_CHECKED_FROM && parcel.depth() > MAX_NESTING {
            self.endless(format!("a result nests more than {MAX_NESTING} deep"))
        } else if changes > 2
            && (size > MAX_GROWTH + 4 * read || self.superseded > MAX_SUPERSEDED + 256 * read)
        {
            self.endless(format!("a result has reached {} KB after {changes} rounds", size / 1000))
        } else {
            Ok(())
        }
    }

    fn answer(&mut self, goal: usize, request: &Request) -> Step<Arc<Parcel>> {
        let (parcel, author) = self.unexpanded(goal, request)?;
        self.expand_result(goal, parcel, &self.goals[goal].demand.clone(), &author)
    }

    /// A call's whole result with the calls in it left as they are, and the author of those.
    pub fn as_returned(&mut self, request: &Request) -> Step<(Arc<Parcel>, Str)> {
        let call = self.call_number(request);
        let goal = self.goal_number(call, &Demand::whole());
        self.unexpanded(goal, request)
    }

    fn unexpanded(&mut self, goal: usize, request: &Request) -> Step<(Arc<Parcel>, Str)> {
        let demand = self.goals[goal].demand.clone();
        let (parcel, author) = match self.session.placed(request.key, &demand).transpose()? {
            Some(Placed::Answered(parcel, author)) => (parcel, author),
            Some(Placed::Open(script)) => {
                (Arc::new(self.evaluate_goal(goal, request, &script)?), script.author.clone())
            }
            None => {
                self.wanted
                    .calls
                    .entry(request.key)
                    .or_insert_with(|| (request.clone(), Vec::new()))
                    .1
                    .push(demand);
                self.note_frontier();
                return self.wait();
            }
        };
        if !request.arguments.is_empty() && parcel.with_calls(&Demand::none()).is_some() {
            self.session.world.note_echo(&author);
        }
        Ok((parcel, author))
    }

    /// Replaces the calls that a result holds.
    fn expand_result(
        &mut self,
        goal: usize,
        parcel: Arc<Parcel>,
        demand: &Demand,
        author: &Str,
    ) -> Step<Arc<Parcel>> {
        let Some((forest, demand)) = parcel.with_calls(demand) else { return Ok(parcel) };
        let (digest, before) = (digest(&*parcel), self.unsure);
        let view = match self.goals[goal].inner {
            Some((known, view)) if known == digest => view,
            _ => self.add_view(None, Fetched { tree: forest.clone(), author: author.clone() }, &demand, None),
        };
        self.goals[goal].inner = Some((digest, view));
        let expanded = self.view(view)?;
        if self.unsure != before {
            let returned =
                self.views[view].outermost().into_iter().filter_map(|id| self.site_at((view, id))?.call);
            returned
                .collect::<Vec<_>>()
                .into_iter()
                .for_each(|read| self.cycles.read(self.goals[goal].call, read, false));
        }
        Ok(Arc::new(parcel.expanded(expanded)))
    }

    fn evaluate_goal(&mut self, goal: usize, request: &Request, script: &Script) -> Step<Parcel> {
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

    /// Raises an error about a value, or, if that may still change, holds it until the last round.
    pub fn object(&mut self, error: Error, settled: bool) -> Result<()> {
        if settled {
            return Err(error);
        }
        self.doubt.get_or_insert(error);
        Ok(())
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
