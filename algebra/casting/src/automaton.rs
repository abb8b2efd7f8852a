//! Content models as automata over numbered symbols.

use axml_active::ContentModel;
use axml_xdm::{Error, Result};
use foldhash::HashMap;

/// The most states that a target may have once it is made deterministic.
pub const MAX_STATES: usize = 4096;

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
    fn closure(&self, mut pending: Vec<usize>) -> Vec<usize> {
        let mut seen = vec![false; self.out.len()];
        while let Some(state) = pending.pop() {
            if !std::mem::replace(&mut seen[state], true) {
                pending.extend(
                    self.out[state]
                        .iter()
                        .filter(|(label, _)| matches!(label, Label::Nothing))
                        .map(|(_, to)| to),
                );
            }
        }
        let matters = |state: usize| {
            state == Self::END || self.out[state].iter().any(|(label, _)| !matches!(label, Label::Nothing))
        };
        (0..seen.len()).filter(|&state| seen[state] && matters(state)).collect()
    }
}

/// A complete deterministic automaton that starts in state zero.
pub struct Dfa {
    /// By state, then symbol. A symbol added to the alphabet later reads as [`OTHER`].
    next: Vec<Vec<usize>>,
    pub accepting: Vec<bool>,
    /// The state from which nothing is accepted.
    pub dead: Option<usize>,
}

impl Dfa {
    pub fn new(model: &ContentModel, alphabet: &mut Alphabet) -> Result<Self> {
        let nfa = Nfa::new(model, alphabet);
        let mut sets = vec![nfa.closure(vec![Nfa::START])];
        let mut numbers = HashMap::from_iter([(sets[0].clone(), 0)]);
        let mut next = Vec::new();
        while let Some(set) = sets.get(next.len()).cloned() {
            let step = |symbol| {
                let reads = |label: &Label| {
                    matches!(*label, Label::Anything) || matches!(*label, Label::Symbol(own) if own == symbol)
                };
                let edges = set.iter().flat_map(|&state| &nfa.out[state]);
                let reached =
                    nfa.closure(edges.filter(|(label, _)| reads(label)).map(|(_, to)| *to).collect());
                *numbers.entry(reached).or_insert_with_key(|reached| {
                    sets.push(reached.clone());
                    sets.len() - 1
                })
            };
            next.push((0..alphabet.size()).map(step).collect());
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
        *self.next[state].get(symbol).unwrap_or(&self.next[state][OTHER])
    }
}
