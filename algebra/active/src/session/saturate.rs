//! Takes cycles of [linear](super::linear) services to their fixpoint, semi-naively.
//!
//! In each round a service sees, in the place of its cycle's calls, only what those gave first in the
//! round before. The goals are then settled. If anything here does not fit, nothing is kept, and the
//! rounds of the [`Graph`] find the fixpoint.

use std::sync::Arc;

use axml_tree::{Kind, NodeId};
use axml_xdm::{Item, Sequence, Str};
use foldhash::{HashMap, HashSet};

use super::graph::{Frame, Graph, Memo};
use super::linear::{Changing, is_linear};
use super::sandbox::Tables;
use super::view::Yields;
use crate::call::is_distinct;
use crate::demand::Demand;
use crate::matcher::{Pattern, has_calls};
use crate::origins::{Stored, Traced};
use crate::parcel::{Parcel, Piece, Tracks, traced};
use crate::splice::Yield;

/// A goal on a cycle.
struct Member {
    goal: usize,
    pattern: Pattern,
    documents: Vec<(Stored, Read)>,
    /// Its results so far, as each round added them.
    found: Vec<Arc<Parcel>>,
    bytes: usize,
    seen: HashSet<Identity>,
}

/// A document as a member reads it.
enum Read {
    /// The cycle changes this view.
    Loop(usize),
    Settled(Traced),
}

/// What tells one result from another.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Identity {
    /// The number of its document, and its rank there.
    Stored(usize, u64),
    Built(Box<str>),
}

/// A view with calls on a cycle.
struct Loop {
    /// What its other calls yield.
    settled: Yields,
    /// Each of those calls with its goal.
    calls: Vec<(NodeId, usize)>,
}

#[derive(Default)]
struct Saturation {
    members: Vec<Member>,
    loops: HashMap<usize, Loop>,
    names: HashSet<Str>,
    documents: HashMap<Stored, usize>,
    /// If some call is `distinct`: for each value up to the order of children, the one result that has it.
    values: Option<HashMap<String, Identity>>,
}

impl Graph<'_> {
    /// Settles the goals on cycles if it can, and tells whether it is worth trying again when there are more.
    pub fn saturate(&mut self) -> bool {
        let Some(mut state) = self.saturation().filter(|state| self.are_linear(state)) else { return true };
        let results = self.iterate(&mut state).and_then(|()| {
            state.members.iter().map(|member| self.whole_result(member)).collect::<Option<Vec<_>>>()
        });
        let Some(results) = results else { return false };
        for (member, result) in state.members.iter().zip(results) {
            self.goals[member.goal].memo = Memo::settled(result);
        }
        true
    }

    fn is_member(&self, goal: usize) -> bool {
        self.cycles.holds(self.goals[goal].call) && self.is_unsure(&self.goals[goal].memo)
    }

    fn saturation(&mut self) -> Option<Saturation> {
        let mut state = Saturation::default();
        for goal in (0..self.goals.len()).filter(|goal| self.is_member(*goal)).collect::<Vec<_>>() {
            let (reader, mut documents) = (&self.goals[goal].body.as_ref()?.reader, Vec::new());
            if !reader.calls.is_empty() {
                return None;
            }
            for key in reader.documents.clone() {
                let view = self
                    .view_numbers
                    .get(&key)
                    .copied()
                    .filter(|view| self.is_unsure(&self.views[*view].memo));
                if let Some(view) = view.filter(|view| !state.loops.contains_key(view)) {
                    let found = self.loop_of(view)?;
                    let doc = &self.views[view].layout.raw.doc;
                    if found.calls.iter().any(|(call, _)| is_distinct(doc, *call)) {
                        state.values = Some(HashMap::default());
                    }
                    state.loops.insert(view, found);
                }
                let read = match view {
                    Some(view) => Read::Loop(view),
                    None => Read::Settled(self.settled_document(&key)?),
                };
                documents.push((key.0, read));
            }
            let (pattern, (found, bytes, seen)) =
                (Pattern::new(&self.goals[goal].demand), Default::default());
            state.members.push(Member { goal, pattern, documents, found, bytes, seen });
        }
        Some(state).filter(|state| !state.members.is_empty())
    }

    /// A document that the last round has read, if it can no longer change.
    fn settled_document(&self, key: &(Stored, Demand)) -> Option<Traced> {
        match self.view_numbers.get(key) {
            Some(view) => self.views[*view].memo.sure(),
            None => {
                Some(self.session.fetched(&key.0, &key.1)?.ok()?.tree).filter(|tree| !has_calls(&tree.doc))
            }
        }
    }

    fn loop_of(&self, view: usize) -> Option<Loop> {
        let (mut settled, mut calls) = (Yields::new(), Vec::new());
        for id in self.views[view].outermost() {
            let site = self.site_at((view, id))?;
            match site.memo.sure() {
                Some(yielded) => drop(settled.insert(id, yielded)),
                None => calls.push((id, site.fixed_goal().filter(|goal| self.is_member(*goal))?)),
            }
        }
        // Such a call would drop a result for one that it has seen in another round.
        let doc = &self.views[view].layout.raw.doc;
        (!settled.keys().any(|call| is_distinct(doc, *call))).then_some(Loop { settled, calls })
    }

    fn are_linear(&self, state: &Saturation) -> bool {
        state.members.iter().all(|member| {
            let Some(body) = &self.goals[member.goal].body else { return false };
            let documents = |written: &str| {
                let name = self.session.world.document_name(written, Some(&body.reader.base)).ok()?;
                Some(match &member.documents.iter().find(|(read, _)| *read == name)?.1 {
                    Read::Loop(view) => {
                        let calls = state.loops[view].calls.iter().map(|(call, _)| *call);
                        (self.views[*view].layout.raw.doc.clone(), calls.collect())
                    }
                    Read::Settled(tree) => (tree.doc.clone(), Vec::new()),
                })
            };
            is_linear(&body.program.module, &Changing { documents: &documents, names: &state.names })
        })
    }

    fn iterate(&mut self, state: &mut Saturation) -> Option<()> {
        let mut latest = HashMap::<usize, Arc<Parcel>>::default();
        for round in 1.. {
            let (mut trees, mut added, names) = (HashMap::default(), HashMap::default(), state.names.len());
            let has_news =
                |view: &usize| state.loops[view].calls.iter().any(|(_, goal)| latest.contains_key(goal));
            let is_due = |member: &Member| {
                round == 1
                    || member
                        .documents
                        .iter()
                        .any(|(_, read)| matches!(read, Read::Loop(view) if has_news(view)))
            };
            let due: Vec<_> = (0..state.members.len()).filter(|at| is_due(&state.members[*at])).collect();
            for at in due {
                let mut tables = Tables::default();
                for (name, read) in &state.members[at].documents {
                    let tree = match read {
                        Read::Loop(view) if !trees.contains_key(view) => {
                            let tree = self.with_latest(*view, &state.loops[view], &latest)?;
                            trees.entry(*view).or_insert(tree)
                        }
                        Read::Loop(view) => &trees[view],
                        Read::Settled(tree) => tree,
                    };
                    _ = tables.insert(name.clone(), Ok(tree.clone()));
                }
                let goal = state.members[at].goal;
                let body = self.goals[goal].body.as_ref()?;
                let (items, tables) =
                    self.run(&body.reader, &body.program.query, None, &body.variables, tables);
                let parcel = state.add(at, items.ok().filter(|_| tables.is_complete())?, &tables.tracks)?;
                if parcel.is_empty() {
                    continue;
                }
                let views = state.members[at].documents.iter().filter_map(|(_, read)| match read {
                    Read::Loop(view) => Some(Frame::View(*view)),
                    Read::Settled(_) => None,
                });
                self.stack.extend(views.take(1).chain([Frame::Goal(goal)]));
                let growth = self.check_growth(round, state.members[at].bytes, &parcel);
                self.stack.clear();
                growth.ok()?;
                added.insert(goal, parcel);
            }
            if state.names.len() > names && !self.are_linear(state) {
                return None;
            } else if added.is_empty() {
                break;
            }
            latest = added;
        }
        Some(())
    }

    fn with_latest(&self, view: usize, found: &Loop, latest: &HashMap<usize, Arc<Parcel>>) -> Option<Traced> {
        let news = |(call, goal): &(NodeId, usize)| {
            (*call, Yield { parcel: latest.get(goal).cloned().unwrap_or_default(), is_set: true })
        };
        let yields = found.settled.clone().into_iter().chain(found.calls.iter().map(news)).collect();
        let layout = &self.views[view].layout;
        Some(layout.spliced(&layout.marks, &yields, &[]).ok()?.0)
    }

    fn whole_result(&self, member: &Member) -> Option<Arc<Parcel>> {
        let parcel = Arc::new(Parcel::of_elements(&member.found).ok()?);
        if let Some(returns) = &self.goals[member.goal].body.as_ref()?.program.returns {
            let yielded = Yield { parcel: parcel.clone(), is_set: true };
            returns.check(&yielded.items(&mut Tracks::default()).ok()?).ok()?;
        }
        Some(parcel)
    }
}

impl Saturation {
    /// Keeps those of a member's items that are new. They must be elements that hold no call.
    fn add(&mut self, at: usize, items: Sequence, tracks: &Tracks) -> Option<Arc<Parcel>> {
        let (member, mut fresh) = (&mut self.members[at], Vec::<Item>::new());
        for item in items {
            let node = item.as_node().filter(|node| node.kind() == Kind::Element)?;
            let from = traced(tracks, &node.doc);
            let (piece, documents) = (Piece::Node(&from, node.id), &mut self.documents);
            let identity = from.origin(node.id).map_or_else(
                || Identity::Built(piece.value(false).into()),
                |origin| {
                    let (known, next) = (documents.get(origin.document).copied(), documents.len());
                    Identity::Stored(
                        known.unwrap_or_else(|| *documents.entry(origin.document.clone()).or_insert(next)),
                        origin.rank,
                    )
                },
            );
            if let Some(values) = &mut self.values
                && *values.entry(piece.value(true)).or_insert_with(|| identity.clone()) != identity
            {
                return None;
            }
            if member.seen.insert(identity) {
                fresh.push(item);
            }
        }
        let parcel = Arc::new(Parcel::pack(&fresh.into(), &member.pattern, tracks).ok()?);
        if parcel.with_calls(&Demand::none()).is_some() {
            return None;
        }
        self.names.extend(parcel.names().map(Str::from));
        member.bytes += parcel.byte_size();
        member.found.extend((!parcel.is_empty()).then(|| parcel.clone()));
        Some(parcel)
    }
}
