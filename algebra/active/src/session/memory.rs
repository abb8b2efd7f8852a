//! What one query has fetched, called and compiled so far.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock};

use axml_xdm::{Result, Sequence, Str};

use super::Session;
use super::program::Program;
use super::world::{Arguments, CallKey, Callee, Fetched, Script};
use crate::call::Programs;
use crate::demand::Demand;
use crate::lock;
use crate::origins::Stored;
use crate::parcel::{Parcel, digest};

/// A callee with its arguments.
#[derive(Clone)]
pub(super) struct Request {
    pub key: CallKey,
    pub callee: Callee,
    pub arguments: Arc<Arguments>,
}

impl Request {
    pub fn new(callee: Callee, mut arguments: Arguments) -> Self {
        arguments.sort_by(|(a, _), (b, _)| a.cmp(b));
        Self { key: CallKey(digest(&(&callee, &arguments))), callee, arguments: Arc::new(arguments) }
    }
}

/// What became of a call at the peer that was asked.
#[derive(Clone)]
pub(super) enum Placed {
    /// The results, and the peer that bare names in them mean.
    Answered(Arc<Parcel>, Str),
    Open(Arc<Script>),
}

pub(super) type Slot<T> = Arc<OnceLock<Result<T>>>;
type Slots<T> = Vec<(Demand, Slot<T>)>;
/// A script, and the parameters that it need not declare.
type ProgramKey = (Script, Vec<Str>);

/// The values asked for under one key, each with the demand that it serves.
pub(super) struct Asked<K, T>(Mutex<HashMap<K, Slots<T>>>);

impl<K, T> Default for Asked<K, T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: std::hash::Hash + Eq + Clone, T: Clone> Asked<K, T> {
    /// A value that has arrived and serves the demand, or of which `serves_any` holds.
    fn get(&self, key: &K, demand: &Demand, serves_any: impl Fn(&T) -> bool) -> Option<Result<T>> {
        let all = lock(&self.0);
        let arrived = all.get(key)?.iter().filter_map(|(served, slot)| Some((served, slot.get()?)));
        let mut fitting = arrived
            .filter(|(served, value)| value.as_ref().is_ok_and(&serves_any) || served.contains(demand));
        fitting.next().map(|(_, value)| value.clone())
    }

    /// The slot for a demand, and whether the caller must fill it.
    pub fn claim(&self, key: &K, demand: &Demand) -> (Slot<T>, bool) {
        let mut all = lock(&self.0);
        let asked = all.entry(key.clone()).or_default();
        if let Some((_, slot)) = asked.iter().find(|(served, _)| served.contains(demand)) {
            return (slot.clone(), false);
        }
        let slot = Slot::default();
        asked.push((demand.clone(), slot.clone()));
        (slot, true)
    }
}

/// One query's state on one peer.
#[derive(Default)]
pub struct Memory {
    pub(super) documents: Asked<Stored, Fetched>,
    pub(super) answers: Asked<CallKey, Placed>,
    made: Mutex<HashSet<CallKey>>,
    programs: Mutex<HashMap<ProgramKey, Result<Arc<Program>>>>,
    pub(super) expressions: Programs,
    /// What `axml:call` has returned, so that its nodes keep their identity.
    pub(super) returned: Mutex<HashMap<(CallKey, Demand), Result<Sequence>>>,
    pub(super) queued: Mutex<HashMap<(CallKey, Demand), Request>>,
    /// The size of all that has arrived.
    pub(super) bytes: AtomicUsize,
}

impl Session {
    pub(super) fn fetched(&self, name: &Stored, demand: &Demand) -> Option<Result<Fetched>> {
        self.memory.documents.get(name, demand, |_| false)
    }

    pub(super) fn placed(&self, key: CallKey, demand: &Demand) -> Option<Result<Placed>> {
        self.memory.answers.get(&key, demand, |placed| matches!(placed, Placed::Open(_)))
    }

    pub(super) fn program(
        &self,
        script: &Script,
        callee: &Callee,
        arguments: &Arguments,
    ) -> Result<Arc<Program>> {
        let undeclared = arguments.iter().filter(|_| matches!(callee, Callee::Query(_)));
        let key = (script.clone(), undeclared.map(|(name, _)| name.clone()).collect::<Vec<_>>());
        if let Some(known) = lock(&self.memory.programs).get(&key) {
            return known.clone();
        }
        let program = Program::compile(&*self.world, script, &key.1);
        lock(&self.memory.programs).entry(key).or_insert(program).clone()
    }

    pub(super) fn count(&self, key: CallKey) {
        if lock(&self.memory.made).insert(key) {
            self.world.count_call();
        }
    }
}
