//! Content models as automata over numbered symbols.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;

use axml_active::ContentModel;
use axml_xdm::{Error, Result};
use foldhash::{HashMap, HashSet};

/// The most states that a target may have once it is made deterministic.
const MAX_STATES: usize = 4096;
/// The most steps that building one target may take, and then solving it, apart from one for each child.
const MAX_STEPS: usize = 5_000_000;

pub type Symbol = usize;

/// Stands for every name that no model mentions.
pub const OTHER: Symbol = 0;

pub struct Alphabet {
    names: Vec<String>,
    numbers: HashMap<String, Symbol>,
}

impl Alphabet {
    pub fn new() -> Self {
        Self { names: vec!["(any other element)".into()], numbers: HashMap::default() }
    }

    pub fn add(&mut self, name: &str) -> Symbol {
        self.numbers.get(name).copied().unwrap_or_else(|| {
            self.numbers.insert(name.into(), self.names.len());
            self.names.push(name.into());
            self.names.len() - 1
        })
    }

    pub fn name(&self, symbol: Symbol) -> &str {
        &self.names[symbol]
    }

    pub fn size(&self) -> usize {
        self.names.len()
    }
}

#[derive(Clone, Copy)]
pub enum Label {
    Nothing,
    Symbol(Symbol),
    Anything,
}

/// Starts in [`Self::START`] and accepts in [`Self::END`].
pub struct Nfa {
    /// For each state, the edges that leave it.
    out: Vec<Vec<(Label, usize)>>,
    /// For each state, the edges that enter it.
    pub into: Vec<Vec<(Label, usize)>>,
}

impl Nfa {
    pub const START: usize = 0;
    pub const END: usize = 1;

    pub fn new(model: &ContentModel, alphabet: &mut Alphabet) -> Self {
        let mut nfa = Self { out: vec![Vec::new(); 2], into: vec![Vec::new(); 2] };
        nfa.join(Self::START, model, Self::END, alphabet);
        nfa
    }

    fn state(&mut self) -> usize {
        self.out.push(Vec::new());
        self.into.push(Vec::new());
        self.out.len() - 1
    }

    fn edge(&mut self, from: usize, label: Label, to: usize) {
        self.out[from].push((label, to));
        self.into[to].push((label, from));
    }

    fn join(&mut self, from: usize, model: &ContentModel, to: usize, alphabet: &mut Alphabet) {
        match model {
            ContentModel::Symbol(name) => self.edge(from, Label::Symbol(alphabet.add(name)), to),
            ContentModel::Choice(members) => {
                members.iter().for_each(|member| self.join(from, member, to, alphabet))
            }
            ContentModel::Sequence(members) => {
                let last = members.iter().fold(from, |at, member| {
                    let next = self.state();
                    self.join(at, member, next, alphabet);
                    next
                });
                self.edge(last, Label::Nothing, to);
            }
            ContentModel::Any => {
                let inner = self.state();
                self.edge(from, Label::Nothing, inner);
                self.edge(inner, Label::Anything, inner);
                self.edge(inner, Label::Nothing, to);
            }
            ContentModel::Repeat(member) => {
                let (first, last) = (self.state(), self.state());
                self.edge(from, Label::Nothing, first);
                self.join(first, member, last, alphabet);
                self.edge(last, Label::Nothing, first);
                self.edge(last, Label::Nothing, to);
            }
        }
    }

    /// The states reached with no symbol, of which only those that read or accept tell sets apart.
    fn closure(&self, mut pending: Vec<usize>, steps: &mut Steps) -> Result<Vec<usize>> {
        let (mut seen, mut found) = (HashSet::default(), Vec::new());
        while let Some(state) = pending.pop() {
            if seen.insert(state) {
                steps.take(self.out[state].len())?;
                let free = self.out[state].iter().filter(|(label, _)| matches!(label, Label::Nothing));
                if state == Self::END || free.clone().count() < self.out[state].len() {
                    found.push(state);
                }
                pending.extend(free.map(|(_, to)| to));
            }
        }
        found.sort_unstable();
        Ok(found)
    }

    /// Where each symbol that these states mention leads, and under [`OTHER`] where the rest do.
    fn moves(&self, states: &[usize], steps: &mut Steps) -> Result<BTreeMap<Symbol, Vec<usize>>> {
        let (mut moves, mut anything) = (BTreeMap::from([(OTHER, Vec::new())]), Vec::new());
        for &(label, to) in states.iter().flat_map(|&state| &self.out[state]) {
            match label {
                Label::Symbol(symbol) => moves.entry(symbol).or_default().push(to),
                Label::Anything => anything.push(to),
                Label::Nothing => {}
            }
            steps.take(1)?;
        }
        moves.values_mut().for_each(|targets| targets.extend(&anything));
        Ok(moves)
    }
}

/// The work spent on one content model.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Steps(usize);

impl Steps {
    pub fn take(&mut self, count: usize) -> Result<()> {
        self.0 += count;
        if self.0 > MAX_STEPS {
            return Err(Error::axml("limit", format!("a content model takes more than {MAX_STEPS} steps")));
        }
        Ok(())
    }
}

/// A complete deterministic automaton that starts in state zero.
pub struct Dfa {
    /// For each state, its moves in order of symbol. The first is on [`OTHER`], as is any symbol not listed.
    next: Vec<Vec<(Symbol, usize)>>,
    pub accepting: Vec<bool>,
    /// The state from which nothing is accepted.
    pub dead: Option<usize>,
}

impl Dfa {
    pub fn new(model: &ContentModel, alphabet: &mut Alphabet) -> Result<Self> {
        let (nfa, steps) = (Nfa::new(model, alphabet), &mut Steps::default());
        let mut sets = vec![nfa.closure(vec![Nfa::START], steps)?];
        let mut numbers = HashMap::from_iter([(sets[0].clone(), 0)]);
        // Many moves have the same targets, whose closure is then worked out once.
        let mut by_targets = HashMap::<Vec<usize>, usize>::default();
        let mut next = Vec::new();
        while let Some(set) = sets.get(next.len()) {
            let mut row = Vec::new();
            for (symbol, targets) in nfa.moves(set, steps)? {
                let state = match by_targets.entry(targets) {
                    Entry::Occupied(known) => *known.get(),
                    Entry::Vacant(new) => {
                        let reached = numbers.entry(nfa.closure(new.key().clone(), steps)?);
                        *new.insert(*reached.or_insert_with_key(|reached| {
                            sets.push(reached.clone());
                            sets.len() - 1
                        }))
                    }
                };
                row.push((symbol, state));
            }
            next.push(row);
            if sets.len() > MAX_STATES {
                return Err(Error::axml(
                    "limit",
                    format!("a content model needs more than {MAX_STATES} states"),
                ));
            }
        }
        let accepting = sets.iter().map(|set| set.contains(&Nfa::END)).collect();
        Ok(Self { next, accepting, dead: sets.iter().position(Vec::is_empty) })
    }

    pub fn step(&self, state: usize, symbol: Symbol) -> usize {
        let row = &self.next[state];
        row[row.binary_search_by_key(&symbol, |&(symbol, _)| symbol).unwrap_or(0)].1
    }
}
