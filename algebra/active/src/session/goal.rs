//! Goals: a callee, its arguments, and the pattern that is pushed into it.

use std::sync::Arc;

use axml_xdm::{Error, Result, Sequence, Str};

use super::body::Body;
use super::graph::{Frame, Graph, Halt, Memo, Step};
use super::growth::History;
use super::memory::{Placed, Request};
use super::world::Fetched;
use crate::analysis::MAX_DEPTH;
use crate::demand::Demand;
use crate::parcel::{self, Parcel, Tracks, digest};
use crate::splice::{Yield, as_set};

/// The most calls of one expansion, and the most that wait for one another.
const MAX_CALLS: usize = 250_000;
/// See [`MAX_CALLS`].
const MAX_CHAIN: usize = 1_000;
/// Past so many patterns for one call, or edges in one pattern, the whole result is asked for.
const MAX_PATTERNS: usize = 16;
const MAX_EDGES: usize = 512;

/// A callee with its arguments.
pub(super) struct Call {
    pub request: Request,
    goals: Vec<usize>,
    /// Its results may be stored nodes, of which a pattern shows only some.
    pub passes_nodes: bool,
}

pub(super) struct Goal {
    pub call: usize,
    pub demand: Demand,
    pub memo: Memo<Arc<Parcel>>,
    pub body: Option<Body>,
    /// The view of a result that holds calls, and the digest of that result.
    inner: Option<([u8; 32], usize)>,
    pub history: History,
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
                history: History::default(),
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
        if self.unsure != before || self.goals[goal].history.has_begun() {
            self.compare(goal, &parcel)?;
        }
        Ok(parcel)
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
}
