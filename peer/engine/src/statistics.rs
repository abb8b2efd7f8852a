//! Statistics: worked out by a document's holder when first asked for, and kept on both sides.
//!
//! The holder keeps them with the versions that they describe. The asker may use old ones to weigh
//! plans, but a plan that is right only if they hold has the holder confirm those versions.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_active::Reach;
use axml_net::PeerName;
use axml_plan::{Assumption, Node, Probe, Source, Statistics, Urgency, Values, Versions};
use axml_tree::Name;
use axml_xdm::{Item, Result, Sequence};
use axml_xquery::Control;
use futures::future::join_all;

use crate::cache::Cache;
use crate::channel::Run;
use crate::commit::{Finding, Inquiry};
use crate::protocol::{Frame, Task, plain};
use crate::scope::Scope;
use crate::wire::Packed;

/// The versions of a collection with no documents.
pub const VACANT: Versions = [0; 32];

/// How long the asker weighs plans by an answer before it asks again.
const LASTS: Duration = Duration::from_secs(60);
/// The size of items is judged from so many of them.
const SAMPLE: usize = 48;
/// What no query waits for is asked for at most this often,
const MIN_PAUSE: Duration = Duration::from_secs(10);
/// and leaves its holder idle for so many times what it took.
const IDLENESS: u32 = 30;

type Key = [u8; 32];

/// All the statistics that a peer keeps.
pub struct Known {
    /// Of what this peer holds, by versions and probe.
    given: Cache<(Versions, Key), Statistics>,
    /// Answers, with when they came.
    received: Cache<Key, (Instant, Statistics)>,
    /// What holders have said that they no longer have.
    outdated: Cache<(Source, Versions), ()>,
    /// When a probe that no query waits for may next be sent.
    due: Cache<Key, Instant>,
    /// When each share was last listed and found to have documents.
    occupied: Cache<Source, Instant>,
}

impl Default for Known {
    fn default() -> Self {
        const ROOM: usize = 512;
        Self {
            given: Cache::new(ROOM),
            received: Cache::new(ROOM),
            outdated: Cache::new(ROOM),
            due: Cache::new(ROOM),
            occupied: Cache::new(ROOM),
        }
    }
}

fn key(question: &impl serde::Serialize) -> Key {
    blake3::hash(&plain(question).unwrap_or_default()).into()
}

/// The statistics as one attempt at a query may use them.
#[derive(Clone)]
pub struct Surveyor {
    pub scope: Scope,
    pub variables: Arc<[(Name, Sequence)]>,
    /// Answers from before this are not used.
    pub doubted: Option<Instant>,
    /// It waits even for what is not urgent.
    pub patient: bool,
}

impl Surveyor {
    fn known(&self) -> &Known {
        &self.scope.engine().0.statistics
    }

    /// See [`axml_plan::Catalog::measure`].
    pub fn measure(&self, probes: &[Probe], urgency: Urgency) -> Vec<Option<Statistics>> {
        let (known, waits) = (self.known(), urgency == Urgency::Now || self.patient);
        let (mut answers, mut wanted) = (Vec::new(), Vec::new());
        for (index, probe) in probes.iter().enumerate() {
            let kept = known.received.get(&key(probe)).filter(|(came, statistics)| {
                let is_outdated =
                    |source: &Source| known.outdated.get(&(source.clone(), statistics.versions)).is_some();
                let mut reads = probe.plan.nodes.last().into_iter().flat_map(|node| &node.reads);
                self.doubted.is_none_or(|since| *came >= since) && !reads.any(is_outdated)
            });
            let lasts = if urgency == Urgency::Later && self.patient { Duration::ZERO } else { LASTS };
            wanted.extend(kept.as_ref().is_none_or(|(came, _)| came.elapsed() >= lasts).then_some(index));
            answers.push(kept.map(|(_, statistics)| statistics));
        }
        let unknown: Vec<_> = wanted.iter().map(|index| &probes[*index]).collect();
        match waits {
            true => {
                wanted.into_iter().zip(self.ask(&unknown)).for_each(|(index, answer)| answers[index] = answer)
            }
            false => self.ask_later(&unknown),
        }
        answers
    }

    /// A probe is sent when a second query wants it, so that no query that is asked once causes a scan.
    fn ask_later(&self, probes: &[&Probe]) {
        let is_due = |probe: &&&Probe| {
            let (key, now) = (key(probe), Instant::now());
            let due = self.known().due.get(&key);
            let is_due = due.is_some_and(|due| due <= now);
            self.known().due.insert(key, if is_due { now + MIN_PAUSE } else { due.unwrap_or(now) });
            is_due
        };
        let probes: Vec<Probe> = probes.iter().filter(is_due).copied().cloned().collect();
        if probes.is_empty() {
            return;
        }
        let (engine, flags) = (self.scope.engine().clone(), self.scope.flags());
        _ = crate::serve::thread().spawn(move || {
            let ((scope, _finish), started) =
                (Scope::begin(&engine, flags, Control::default()), Instant::now());
            Self { scope, variables: Arc::new([]), doubted: None, patient: true }
                .ask(&Vec::from_iter(&probes));
            let next = Instant::now() + (started.elapsed() * IDLENESS).max(MIN_PAUSE);
            probes.iter().for_each(|probe| engine.0.statistics.due.insert(key(probe), next));
        });
    }

    /// Other peers are set to work before this one starts on its own probes.
    fn ask(&self, probes: &[&Probe]) -> Vec<Option<Statistics>> {
        if probes.is_empty() {
            return Vec::new();
        }
        let scope = &self.scope;
        // The nodes of different probes have the same ids, and must not be taken for each other.
        let run = |probe: &&Probe| Run {
            scope: scope.clone(),
            plan: Arc::new(probe.plan.clone()),
            attempt: fastrand::u32(1 << 16..),
            variables: self.variables.clone(),
        };
        let runs: Vec<_> = probes.iter().map(run).collect();
        let open = async |(run, probe): (&Run, &&Probe)| {
            let node = run.plan.nodes.last().filter(|node| node.peer != **scope.me())?;
            let task = Task::Measure(run.pull(node, "", probe.reach.clone()).ok()?);
            scope.open(&PeerName::new(&node.peer).ok()?, task).await.ok()
        };
        let streams = scope.wait(join_all(runs.iter().zip(probes).map(open))).unwrap_or_default();
        let own = |(run, probe): (&Run, &&Probe)| {
            run.statistics(run.plan.nodes.last().filter(|node| node.peer == **scope.me())?, &probe.reach)
        };
        let mut answers: Vec<_> = runs.iter().zip(probes).map(own).collect();
        let read = async |(stream, answer): (Option<_>, &mut Option<Statistics>)| {
            let mut stream = stream?;
            let Frame::Found(Finding::Statistics(found)) = scope.read(&mut stream).await.ok()? else {
                return None;
            };
            scope.hold(stream, false);
            *answer = found;
            Some(())
        };
        _ = scope.wait(join_all(streams.into_iter().zip(&mut answers).map(read)));
        for (probe, answer) in probes.iter().zip(&answers) {
            answer.iter().for_each(|answer| {
                self.known().received.insert(key(probe), (Instant::now(), answer.clone()))
            });
        }
        answers
    }

    /// Whether the owner of a share is in reach, and this peer lists no document in it.
    pub fn seems_vacant(&self, source: &Source) -> bool {
        let is_up =
            |owner: PeerName| owner == *self.scope.me() || self.scope.engine().network().is_connected(&owner);
        let was_occupied = self.known().occupied.get(source).is_some_and(|listed| listed.elapsed() < LASTS);
        if was_occupied || self.doubted.is_some() || !PeerName::new(&source.owner).is_ok_and(is_up) {
            return false;
        }
        let is_vacant = Scope::listed(&self.scope.listing(), source).is_some_and(|listed| listed.is_empty());
        if !is_vacant {
            self.known().occupied.insert(source.clone(), Instant::now());
        }
        is_vacant
    }
}

impl Run {
    /// Answers a probe. If it has no answer, the query itself will meet the cause.
    pub fn statistics(&self, node: &Node, reach: &Reach) -> Option<Statistics> {
        let evaluation = self.start(node).ok()?;
        let versions = self.scope.versions(&node.reads).unwrap_or(VACANT);
        let is_settled = self.plan.nodes.len() == 1
            && !evaluation.prepared.module.globals.iter().any(|global| global.external);
        let (given, key) = (&self.scope.engine().0.statistics.given, (versions, key(&(node, reach))));
        if let Some(statistics) = given.get(&key).filter(|_| is_settled) {
            return Some(statistics);
        }
        let mut result = Sequence::empty();
        evaluation.run(&mut result).ok()?;
        let Item::Array(columns) = result.into_iter().next()? else { return None };
        let items = columns.get(0)?;
        let keys = columns.iter().skip(1).map(values).collect::<Result<_>>().ok()?;
        let statistics =
            Statistics { versions, items: items.len() as u64, bytes: size(items, reach).ok()?, keys };
        given.insert(key, statistics.clone());
        Some(statistics)
    }
}

fn values(column: &Sequence) -> Result<Values> {
    let mut values = Values::default();
    column.atomize_with(|value| {
        values.add(&value);
        Ok(())
    })?;
    Ok(values)
}

/// The bytes in which the items would travel, judged from some that are evenly spaced.
fn size(items: &Sequence, reach: &Reach) -> Result<u64> {
    let sample: Sequence =
        items.iter().step_by(items.len().div_ceil(SAMPLE).max(1)).map(|item| item.into_owned()).collect();
    Ok(plain(&Packed::new(&sample, reach)?)?.len() as u64 * items.len() as u64 / sample.len().max(1) as u64)
}

/// What became of a plan's assumptions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Confirmed,
    /// The source has other versions now.
    Outdated(Source),
    /// The peer did not answer.
    Unconfirmed(String),
}

impl Scope {
    /// The versions of a source in the pinned commit, unless this peer cannot evaluate over it.
    pub fn edition(&self, source: &Source) -> Option<Versions> {
        let is_vacant =
            || Some(Self::listed(&self.pinned(&PeerName::new(&source.owner).ok()?), source)?.is_empty());
        self.versions(std::slice::from_ref(source)).or_else(|| is_vacant()?.then_some(VACANT))
    }

    /// Has the peers confirm the assumptions while `meanwhile` runs, so that it costs no round trip.
    pub fn confirming<T>(
        &self,
        assumptions: &[Assumption],
        meanwhile: impl FnOnce() -> T,
    ) -> Result<(Standing, T)> {
        if assumptions.is_empty() {
            return Ok((Standing::Confirmed, meanwhile()));
        }
        let (scope, assumptions) = (self.clone(), assumptions.to_vec());
        let confirm = async move {
            let standings = join_all(assumptions.iter().map(|assumption| scope.standing(assumption))).await;
            standings
                .into_iter()
                .find(|standing| *standing != Standing::Confirmed)
                .unwrap_or(Standing::Confirmed)
        };
        let mut confirming = self.engine().network().runtime().spawn(confirm);
        let result = meanwhile();
        let standing = self.wait(&mut confirming).inspect_err(|_| confirming.abort())?;
        Ok((standing.unwrap_or_else(|_| Standing::Unconfirmed(self.me().to_string())), result))
    }

    async fn standing(&self, Assumption { peer, source, versions }: &Assumption) -> Standing {
        let found = match PeerName::new(peer) {
            Ok(peer) if peer == *self.me() => Some(Finding::Versions(self.edition(source))),
            Ok(peer) => self.inquire(&peer, Inquiry::Edition(source.clone())).await.ok(),
            Err(_) => None,
        };
        match found {
            Some(Finding::Versions(found)) if found == Some(*versions) => Standing::Confirmed,
            Some(_) => {
                self.engine().0.statistics.outdated.insert((source.clone(), *versions), ());
                Standing::Outdated(source.clone())
            }
            None => Standing::Unconfirmed(peer.clone()),
        }
    }
}
