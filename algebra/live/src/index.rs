//! Finds the standing queries that a change concerns, without looking at the others.
//!
//! All paths are one automaton, in which common prefixes share states. A state that ends paths holds
//! their equality tests in hash tables.

use std::hash::Hash;
use std::ops::Range;

use axml_tree::{ANY, Document, Kind, Name, NodeId, Test};
use axml_xdm::{Str, text_to_double};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::calls::{is_call, is_param, stores};

/// A step to elements. `None` is a wildcard.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Step {
    pub deep: bool,
    pub uri: Option<Str>,
    pub local: Option<Str>,
}

/// An attribute or a child of a record, read as text or as a number.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Field {
    pub attribute: bool,
    pub name: Name,
    pub numeric: bool,
}

/// How a number is filed.
pub(crate) fn number_key(number: f64) -> Str {
    (number + 0.0).to_string().into()
}

/// The nodes at the end of a path from the root. Only those that pass the test can give a row.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Records {
    pub(crate) path: Vec<Step>,
    pub(crate) test: Option<(Field, Str)>,
}

impl Records {
    /// Every element whose ancestors have these names.
    pub fn children_of<'a>(above: impl Iterator<Item = &'a Name>) -> Self {
        let named = above.map(|name| (Some(name.uri().into()), Some(name.local().into())));
        let path = named.chain([(None, None)]).map(|(uri, local)| Step { deep: false, uri, local });
        Self { path: path.collect(), test: None }
    }

    /// Those of a whole document.
    pub fn all(&self, doc: &Document, raw: bool) -> Vec<NodeId> {
        let (mut index, whole) = (Index::default(), doc.next(doc.root())..doc.limit());
        index.insert((), self.clone());
        index.changed(doc, &[whole], raw).remove(&()).unwrap_or_default()
    }

    /// Whether there may be any below an element with these names from the root down to it. `None` means
    /// that it may be inside one.
    pub fn below<'a>(&self, mut names: impl Iterator<Item = &'a Name>) -> Option<bool> {
        let outside = |taken: Vec<usize>| Some(taken).filter(|taken| !taken.contains(&self.path.len()));
        let taken = names.try_fold(outside(vec![0])?, |taken, name| {
            let after = |at: usize| {
                let Step { deep, uri, local } = &self.path[at];
                let fits = |part: &Option<Str>, text| part.as_ref().is_none_or(|part| *part == text);
                [deep.then_some(at), (fits(uri, name.uri()) && fits(local, name.local())).then_some(at + 1)]
            };
            let mut taken: Vec<_> = taken.into_iter().flat_map(after).flatten().collect();
            taken.dedup();
            outside(taken)
        });
        Some(!taken?.is_empty())
    }
}

struct State<K> {
    /// By local name, and then by namespace.
    edges: HashMap<Option<Str>, Vec<(Option<Str>, usize)>>,
    /// The state that stands for `//` after this one. It is entered with this one, and never left.
    deep: Option<usize>,
    loops: bool,
    untested: HashSet<K>,
    tested: HashMap<Field, HashMap<Str, HashSet<K>>>,
}

impl<K> State<K> {
    fn new(loops: bool) -> Self {
        let (edges, untested, tested) = Default::default();
        Self { edges, deep: None, loops, untested, tested }
    }
}

type States = SmallVec<[usize; 4]>;

/// The [`Records`] of many feeds, each under a key.
pub(crate) struct Index<K> {
    states: Vec<State<K>>,
    members: HashMap<K, Records>,
    removals: usize,
}

impl<K> Default for Index<K> {
    fn default() -> Self {
        Self { states: vec![State::new(false)], members: HashMap::default(), removals: 0 }
    }
}

impl<K: Copy + Eq + Hash> Index<K> {
    /// Adds a feed.
    pub fn insert(&mut self, key: K, records: Records) {
        self.holders(&records).insert(key);
        self.members.insert(key, records);
    }

    /// Takes a feed out. States that lead nowhere go once they may be the greater part.
    pub fn remove(&mut self, key: K) {
        let Some(records) = self.members.remove(&key) else { return };
        self.holders(&records).remove(&key);
        self.removals += 1;
        if self.removals > self.members.len() {
            std::mem::take(self).members.into_iter().for_each(|(key, records)| self.insert(key, records));
        }
    }

    fn holders(&mut self, records: &Records) -> &mut HashSet<K> {
        let mut at = 0;
        for step in &records.path {
            if step.deep {
                let next = self.states.len();
                at = *self.states[at].deep.get_or_insert(next);
                self.states.extend((at == next).then(|| State::new(true)));
            }
            let next = self.states.len();
            let edges = self.states[at].edges.entry(step.local.clone()).or_default();
            at = edges.iter().find(|(uri, _)| *uri == step.uri).map_or(next, |(_, to)| *to);
            if at == next {
                edges.push((step.uri.clone(), next));
                self.states.push(State::new(false));
            }
        }
        let state = &mut self.states[at];
        match records.test.clone() {
            Some((field, value)) => state.tested.entry(field).or_default().entry(value).or_default(),
            None => &mut state.untested,
        }
    }

    /// For each feed, its records that may differ from the other version, given one side of a
    /// [`Difference`](crate::Difference): those that begin in a run, or are still open where one begins.
    /// Unless it is `raw`, a call stands for the results that are stored in it.
    pub fn changed(&self, doc: &Document, runs: &[Range<NodeId>], raw: bool) -> HashMap<K, Vec<NodeId>> {
        let expands = !raw && doc.has_namespaces();
        // The states at a node, and whether it may be a record.
        let enter = |parent: Option<&States>, id| match parent {
            Some(parent) if expands && is_call(doc, id) && stores(doc, id) => (parent.clone(), false),
            _ if expands && is_call(doc, id) => (States::new(), false),
            _ if expands && is_param(doc, id) && doc.parent(id).is_some_and(|up| is_call(doc, up)) => {
                (States::new(), false)
            }
            _ => (self.enter(parent, doc, id), true),
        };
        let (mut found, mut shared_from) = (HashMap::default(), doc.root());
        for run in runs {
            let last = doc.previous(run.start).unwrap_or(doc.root());
            let mut open: Vec<_> = [last].into_iter().chain(doc.ancestors(last, &ANY)).collect();
            open.retain(|&id| matches!(doc.kind(id), Kind::Element | Kind::Document));
            let mut stack: Vec<States> = Vec::new();
            for id in open.into_iter().rev() {
                let (states, counts) = enter(stack.last(), id);
                if counts && id >= shared_from {
                    self.accept(&states, doc, id, &mut found);
                }
                stack.push(states);
            }
            let mut id = run.start;
            while id < run.end {
                if doc.kind(id) != Kind::Element {
                    id = doc.next(id);
                    continue;
                }
                stack.truncate(doc.depth(id) as usize);
                let (states, counts) = enter(stack.last(), id);
                if counts {
                    self.accept(&states, doc, id, &mut found);
                }
                let leads_on = states.iter().any(|&state| !self.states[state].edges.is_empty());
                stack.push(states);
                id = if leads_on { doc.next(id) } else { doc.at_rank(doc.rank(doc.end(id))) };
            }
            shared_from = run.end;
        }
        found
    }

    /// The states at a node, given those at its parent.
    fn enter(&self, parent: Option<&States>, doc: &Document, id: NodeId) -> States {
        let mut states = States::new();
        states.extend(parent.is_none().then_some(0));
        let name = doc.name_ref(id);
        for &from in parent.into_iter().flatten() {
            let state = &self.states[from];
            states.extend(state.loops.then_some(from));
            let edges = [Some(name.local().into()), None].map(|local| state.edges.get(&local));
            let edges = edges.into_iter().flatten().flatten();
            let taken = edges.filter(|(uri, _)| uri.as_ref().is_none_or(|uri| *uri == name.uri()));
            states.extend(taken.map(|(_, to)| *to));
        }
        let deep: States = states.iter().filter_map(|&state| self.states[state].deep).collect();
        states.extend(deep);
        states.sort_unstable();
        states.dedup();
        states
    }

    fn accept(&self, states: &States, doc: &Document, id: NodeId, found: &mut HashMap<K, Vec<NodeId>>) {
        let mut wake = |keys: &HashSet<K>| {
            for key in keys {
                let records = found.entry(*key).or_default();
                records.extend((records.last() != Some(&id)).then_some(id));
            }
        };
        for state in states.iter().map(|&state| &self.states[state]) {
            wake(&state.untested);
            for (field, by_value) in &state.tested {
                for value in field.values(doc, id) {
                    match value {
                        Some(value) => by_value.get(&value).into_iter().for_each(&mut wake),
                        None => by_value.values().for_each(&mut wake),
                    }
                }
            }
        }
    }
}

impl Field {
    /// `None` is text where a number is wanted, on which each query must raise its own error.
    fn values(&self, doc: &Document, record: NodeId) -> SmallVec<[Option<Str>; 2]> {
        let read = |id| match doc.string_value(id) {
            text if self.numeric => text_to_double(&text).ok().map(number_key),
            text => Some(text.as_ref().into()),
        };
        match self.attribute {
            true => doc.attributes(record, &Test::named(Kind::Attribute, &self.name)).map(read).collect(),
            false => doc.children(record, &Test::named(Kind::Element, &self.name)).map(read).collect(),
        }
    }
}
