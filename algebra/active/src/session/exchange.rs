//! Asks peers for the documents and calls that an expansion lacks.
//!
//! Several threads expand documents for one query. Each claims what nobody has asked for yet, fills
//! its claims, and only then waits for the others', so nothing is asked twice and no two wait on each other.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

use axml_xdm::{Error, Result};

use super::Session;
use super::memory::{Placed, Request, Slot};
use super::world::{Arguments, CallKey, Callee, Fetched, Invocation, Outcome, Reply, Script};
use crate::demand::Demand;
use crate::origins::Stored;
use crate::parcel::Parcel;

/// The most exchanges with other peers that one expansion has under way.
const MAX_EXCHANGES: usize = 32;
/// The most calls in one message.
const MAX_BATCH: usize = 10_000;
/// Threads evaluate queries, which grow their own stacks.
const STACK: usize = 8 << 20;

/// Fills its slot with an error if it is dropped unfilled, so that a panic strands no other thread.
struct Claim<T>(Slot<T>);

impl<T> Claim<T> {
    fn fill(&self, value: Result<T>) {
        _ = self.0.set(value);
    }
}

impl<T> Drop for Claim<T> {
    fn drop(&mut self) {
        if self.0.get().is_none() {
            self.fill(Err(Error::axml("network", "a peer's reply left out one of the calls").fatal()));
        }
    }
}

/// What an expansion is waiting for.
#[derive(Default)]
pub(super) struct Wanted {
    pub documents: HashMap<Stored, Vec<Demand>>,
    pub calls: HashMap<CallKey, (Request, Vec<Demand>)>,
}

impl Wanted {
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty() && self.calls.is_empty()
    }

    pub fn is_one_call(&self) -> bool {
        self.documents.is_empty()
            && self.calls.len() == 1
            && self.calls.values().all(|(_, demands)| demands.len() == 1)
    }
}

/// Maps items whose work is mostly waiting, on several threads.
pub(super) fn together<T: Sync, U: Send + Sync>(items: &[T], each: impl Fn(&T) -> U + Sync) -> Vec<U> {
    let (next, results) =
        (AtomicUsize::new(0), items.iter().map(|item| (item, OnceLock::new())).collect::<Vec<_>>());
    let work = || {
        while let Some((item, result)) = results.get(next.fetch_add(1, Ordering::Relaxed)) {
            _ = result.set(each(item));
        }
    };
    std::thread::scope(|threads| {
        // If a thread cannot be had, the others do its share.
        (1..items.len().min(MAX_EXCHANGES))
            .for_each(|_| _ = std::thread::Builder::new().stack_size(STACK).spawn_scoped(threads, work));
        work();
    });
    results.into_iter().filter_map(|(_, result)| result.into_inner()).collect()
}

enum Exchange {
    Fetch(Stored, Demand, Claim<Fetched>),
    Invoke(Demand, Vec<(Request, Claim<Placed>)>),
}

impl Session {
    /// Fetches one document, and waits for it.
    pub(super) fn fetch(&self, name: &Stored, demand: &Demand) -> Result<Fetched> {
        let (slot, mine) = self.memory.documents.claim(name, demand);
        if mine {
            self.exchange(&Exchange::Fetch(name.clone(), demand.clone(), Claim(slot.clone())));
        }
        slot.wait().clone()
    }

    /// Gets all that is wanted, at once. The calls to one callee share a message.
    pub(super) fn obtain(&self, wanted: Wanted) {
        let (mut exchanges, mut documents, mut answers) = (Vec::new(), Vec::new(), Vec::new());
        for (name, demands) in wanted.documents {
            let demand = Demand::union_of(demands);
            let (slot, mine) = self.memory.documents.claim(&name, &demand);
            exchanges.extend(mine.then(|| Exchange::Fetch(name, demand, Claim(slot.clone()))));
            documents.push(slot);
        }
        let mut batches: HashMap<(Callee, Demand), Vec<_>> = HashMap::new();
        for (key, (request, demands)) in wanted.calls {
            let demand = Demand::union_of(demands);
            let (slot, mine) = self.memory.answers.claim(&key, &demand);
            if mine {
                batches
                    .entry((request.callee.clone(), demand))
                    .or_default()
                    .push((request, Claim(slot.clone())));
            }
            answers.push(slot);
        }
        for ((_, demand), mut calls) in batches {
            while !calls.is_empty() {
                exchanges.push(Exchange::Invoke(
                    demand.clone(),
                    calls.split_off(calls.len().saturating_sub(MAX_BATCH)),
                ));
            }
        }
        together(&exchanges, |exchange| self.exchange(exchange));
        drop(exchanges);
        documents.iter().for_each(|slot| _ = slot.wait());
        answers.iter().for_each(|slot| _ = slot.wait());
    }

    fn exchange(&self, exchange: &Exchange) {
        match exchange {
            Exchange::Fetch(name, demand, claim) => {
                let fetched = self.world.fetch(name, demand);
                self.memory.bytes.fetch_add(
                    fetched.as_ref().map_or(0, |fetched| fetched.tree.doc.byte_size()),
                    Ordering::Relaxed,
                );
                claim.fill(fetched);
            }
            Exchange::Invoke(demand, calls) => {
                if let Err(error) = self.place(demand, calls) {
                    calls.iter().for_each(|(_, claim)| claim.fill(Err(error.clone())));
                }
            }
        }
    }

    /// Tries calls to one callee at the service's peer, then at the one peer whose documents they read.
    fn place(&self, demand: &Demand, calls: &[(Request, Claim<Placed>)]) -> Result<()> {
        let mut open: Vec<_> = calls.iter().collect();
        let Some((first, _)) = calls.first() else { return Ok(()) };
        let invocation = |callee, open: &[&(Request, _)]| {
            let arguments = open.iter().map(|(request, _)| Arguments::clone(&request.arguments)).collect();
            Invocation { callee, arguments, demand: demand.clone() }
        };
        let (script, tried) = match &first.callee {
            Callee::Query(script) => (script.clone(), None),
            Callee::Outside(outside) => {
                let reply =
                    self.world.invoke(Some(&outside.author), invocation(first.callee.clone(), &open))?;
                self.settle(&mut open, reply);
                return Ok(());
            }
            Callee::Service(name) => {
                let reply = self.world.invoke(None, invocation(first.callee.clone(), &open))?;
                (self.settle(&mut open, reply), Some(&name.owner))
            }
        };
        let Some((first, _)) = open.first() else { return Ok(()) };
        let owner = self
            .program(&script, &first.callee, &first.arguments)
            .ok()
            .and_then(|program| program.sole_owner(&*self.world));
        // If that peer is away, the call is evaluated here, over whatever replicas there are.
        if let Some(owner) = owner.filter(|owner| Some(owner) != tried)
            && let Ok(reply) =
                self.world.invoke(Some(&owner), invocation(Callee::Query(script.clone()), &open))
        {
            self.settle(&mut open, reply);
        }
        let script = Arc::new(script);
        open.iter().for_each(|(_, claim)| claim.fill(Ok(Placed::Open(script.clone()))));
        Ok(())
    }

    /// Takes in the outcomes, and leaves the calls that are still open.
    fn settle(&self, open: &mut Vec<&(Request, Claim<Placed>)>, Reply { script, outcomes }: Reply) -> Script {
        let mut outcomes = outcomes.into_iter();
        open.retain(|(request, claim)| {
            let parcel = match outcomes.next() {
                Some(Ok(Outcome::Open)) => return true,
                Some(Ok(Outcome::Skipped)) => Ok(Parcel::default()),
                Some(Ok(Outcome::Answered(parcel))) => {
                    self.count(request.key);
                    self.memory.bytes.fetch_add(parcel.byte_size(), Ordering::Relaxed);
                    Ok(parcel)
                }
                Some(Err(error)) => Err(error),
                None => return false,
            };
            claim.fill(parcel.map(|parcel| Placed::Answered(Arc::new(parcel), script.author.clone())));
            false
        });
        script
    }
}
