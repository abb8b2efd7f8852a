//! The rounds of one expansion.
//!
//! A round walks from the root through views, sites and goals, and computes what it can. What is
//! missing is then obtained in one go. A node that is met again on the way down stands for its value
//! in the round before, so rounds go on until no value changes. A node that met neither is settled,
//! and so are the cycles that can be [saturated](super::saturate).

use std::collections::HashMap;
use std::time::Duration;

use axml_tree::NodeId;
use axml_xdm::{Error, Result, recurse};

use super::Session;
use super::cycles::Cycles;
use super::exchange::Wanted;
use super::goal::{Call, Goal};
use super::site::Site;
use super::view::View;
use super::world::CallKey;
use crate::demand::Demand;
use crate::origins::Stored;
use crate::splice::Yield;

/// The most frames that an error shows of a chain.
const SHOWN: usize = 8;
/// From this depth on, a walk that waits for one call alone goes on from there.
const DEEP: usize = 16;

/// Why a node has no value in this round.
#[derive(Clone)]
pub(super) enum Halt {
    Waiting,
    Failed(Error),
}

pub(super) type Step<T> = std::result::Result<T, Halt>;

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Halt {
    /// Keeps an error for whoever reads the value, if anyone does.
    pub fn defer<T>(step: Step<T>) -> Step<Result<T>> {
        match step {
            Ok(value) => Ok(Ok(value)),
            Err(Self::Failed(error)) => Ok(Err(error)),
            Err(Self::Waiting) => Err(Self::Waiting),
        }
    }

    /// All the values, once every one has been asked for. Errors wait until nothing else does.
    pub fn all<T>(steps: impl IntoIterator<Item = Step<T>>) -> Step<Vec<T>> {
        let deferred: Vec<_> = steps.into_iter().map(Self::defer).collect();
        Ok(deferred.into_iter().collect::<Step<Vec<_>>>()?.into_iter().collect::<Result<_>>()?)
    }
}

/// Counts the reads of values that may still change.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Unsure {
    pub any: u64,
    /// Those owed to calls whose parameters read each other's results.
    pub mutual: u64,
}

/// The state of one node.
pub(super) struct Memo<T> {
    round: u32,
    active: bool,
    value: Option<Step<T>>,
    /// How many unsure values it read.
    unsure: Unsure,
    /// Its latest value that was no error.
    pub last: Option<T>,
}

impl<T> Default for Memo<T> {
    fn default() -> Self {
        Self { round: 0, active: false, value: None, unsure: Unsure::default(), last: None }
    }
}

impl<T: Clone> Memo<T> {
    pub fn settled(value: T) -> Self {
        Self { value: Some(Ok(value.clone())), last: Some(value), ..Self::default() }
    }

    /// Its value, if that is no error and can no longer change.
    pub fn sure(&self) -> Option<T> {
        self.value.clone().filter(|_| self.unsure.any == 0)?.ok()
    }
}

/// What the walk is inside.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Frame {
    View(usize),
    Goal(usize),
}

pub(super) struct Graph<'a> {
    pub session: &'a Session,
    pub calls: Vec<Call>,
    pub call_numbers: HashMap<CallKey, usize>,
    pub goals: Vec<Goal>,
    pub views: Vec<View>,
    pub view_numbers: HashMap<(Stored, Demand), usize>,
    pub sites: Vec<Site>,
    pub site_numbers: HashMap<(usize, NodeId), usize>,
    pub cycles: Cycles,
    pub wanted: Wanted,
    pub stack: Vec<Frame>,
    /// The first loop that the walk has closed.
    first_loop: Vec<Frame>,
    /// The way to the goal that this round waits for, if that is all it waits for.
    frontier: Vec<Frame>,
    round: u32,
    pub unsure: Unsure,
    /// Some value differs from that of the round before.
    pub changed: bool,
    /// The size of all the values that have been replaced.
    pub superseded: usize,
    /// An error that stands if this round is the last.
    pub doubt: Option<Error>,
    /// Results to keep for later queries if this round is the last.
    pub keepsakes: Vec<(CallKey, Duration, Yield)>,
    /// An error that ends the expansion.
    pub abort: Option<Error>,
}

impl<'a> Graph<'a> {
    pub fn new(session: &'a Session) -> Self {
        Self {
            session,
            calls: Vec::new(),
            call_numbers: HashMap::new(),
            goals: Vec::new(),
            views: Vec::new(),
            view_numbers: HashMap::new(),
            sites: Vec::new(),
            site_numbers: HashMap::new(),
            cycles: Cycles::default(),
            wanted: Wanted::default(),
            stack: Vec::new(),
            first_loop: Vec::new(),
            frontier: Vec::new(),
            round: 0,
            unsure: Unsure::default(),
            changed: false,
            superseded: 0,
            doubt: None,
            keepsakes: Vec::new(),
            abort: None,
        }
    }

    pub fn solve<T>(&mut self, root: impl Fn(&mut Self) -> Step<T>) -> Result<T> {
        // What there was when the cycles were last tried semi-naively, unless that is hopeless.
        let mut tried = Some(Default::default());
        loop {
            self.begin_round()?;
            let value = root(self);
            self.abort.take().map_or(Ok(()), Err)?;
            self.update_cycles()?;
            if !self.wanted.is_empty() {
                self.obtain()?;
                continue;
            }
            if self.unsure.any > 0 && self.changed {
                let known = (self.cycles.len(), self.goals.len());
                if tried.is_some_and(|tried| tried != known) {
                    tried = self.saturate().then_some(known);
                    self.abort.take().map_or(Ok(()), Err)?;
                }
                continue;
            }
            let value = Halt::defer(value).unwrap_or_else(|_| Err(super::sandbox::interruption()))?;
            self.doubt.take().map_or(Ok(()), Err)?;
            self.keepsakes
                .drain(..)
                .for_each(|(key, valid, result)| self.session.world.remember(key, valid, result));
            return Ok(value);
        }
    }

    fn begin_round(&mut self) -> Result<()> {
        (self.round, self.unsure, self.changed, self.doubt) =
            (self.round + 1, Unsure::default(), false, None);
        self.keepsakes.clear();
        self.session.world.control().check()
    }

    /// Obtains what is wanted. While that is one call at the end of a long chain, only its own goal
    /// can get any further, so the chain is not walked again.
    fn obtain(&mut self) -> Result<()> {
        while !self.wanted.is_empty() {
            let (wanted, mut way) = (std::mem::take(&mut self.wanted), std::mem::take(&mut self.frontier));
            let is_alone = wanted.is_one_call();
            self.session.obtain(wanted);
            let Some(Frame::Goal(goal)) = way.pop().filter(|_| is_alone) else { break };
            self.begin_round()?;
            self.stack = way;
            _ = self.goal(goal);
            self.stack.clear();
            self.abort.take().map_or(Ok(()), Err)?;
        }
        Ok(())
    }

    /// Notes that the walk waits here for a call.
    pub fn note_frontier(&mut self) {
        if self.stack.len() >= DEEP && self.wanted.is_one_call() {
            self.frontier.clone_from(&self.stack);
        }
    }

    /// Whether the last round gave a node a value that may still change.
    pub fn is_unsure<T>(&self, memo: &Memo<T>) -> bool {
        memo.round == self.round && memo.unsure.any > 0
    }

    /// A node's value in this round, or `None` if the walk is already inside it.
    pub fn visit<T: Clone>(
        &mut self,
        frame: Option<Frame>,
        memo: impl Fn(&mut Self) -> &mut Memo<T>,
        compute: impl FnOnce(&mut Self) -> Step<T>,
    ) -> Option<Step<T>> {
        let (round, before) = (self.round, self.unsure);
        if self.abort.is_some() {
            return Some(self.wait());
        }
        let state = memo(self);
        if state.active {
            self.unsure.any += 1;
            if let Some(start) = self
                .stack
                .iter()
                .position(|&known| Some(known) == frame)
                .filter(|_| self.first_loop.is_empty())
            {
                self.first_loop = self.stack[start..].iter().copied().chain(frame).collect();
            }
            return None;
        }
        if let Some(value) = state.value.clone().filter(|_| state.round == round || state.unsure.any == 0) {
            let unsure = state.unsure;
            self.unsure.any += unsure.any.min(1);
            self.unsure.mutual += unsure.mutual.min(1);
            return Some(value);
        }
        state.active = true;
        self.stack.extend(frame);
        let value = recurse(|| compute(self));
        self.stack.truncate(self.stack.len() - usize::from(frame.is_some()));
        let unsure = Unsure { any: self.unsure.any - before.any, mutual: self.unsure.mutual - before.mutual };
        let state = memo(self);
        let last = value.clone().ok().or(state.last.take());
        *state = Memo { round, active: false, value: Some(value.clone()), unsure, last };
        Some(value)
    }

    /// Gives up on this round, for something that has been added to `wanted`.
    pub fn wait<T>(&mut self) -> Step<T> {
        self.unsure.any += 1;
        Err(Halt::Waiting)
    }

    /// The loop that the walk is in, or else its way from the root.
    pub fn chain(&self) -> String {
        let looped = self.stack.last().is_some_and(|frame| self.first_loop.contains(frame));
        let frames = if looped { &self.first_loop } else { &self.stack };
        let names = frames.iter().filter_map(|frame| match *frame {
            Frame::View(view) => self.views[view].name(),
            Frame::Goal(goal) => Some(self.calls[self.goals[goal].call].request.callee.to_string()),
        });
        chain(names.collect())
    }

    /// Raises an error about a value, or, if that may still change, holds it until the last round.
    pub fn object(&mut self, error: Error, settled: bool) -> Result<()> {
        if settled {
            return Err(error);
        }
        self.doubt.get_or_insert(error);
        Ok(())
    }

    /// Ends the expansion for growing past a limit.
    pub fn endless<T>(&mut self, cause: String) -> Step<T> {
        let message = format!("the expansion keeps growing: {cause}; the chain is {}", self.chain());
        let error = Error::axml("endless", message)
            .with_hint("bound the recursion, or ask for a part of the document");
        self.abort.get_or_insert(error.fatal());
        self.wait()
    }
}

pub(super) fn chain(mut names: Vec<String>) -> String {
    if names.len() > SHOWN {
        names.splice(SHOWN - 2..names.len() - 1, ["...".into()]);
    }
    names.join(" -> ")
}
