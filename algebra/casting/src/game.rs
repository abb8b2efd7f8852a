//! The game on one element's children, solved from right to left.
//!
//! For the rest of a word, the *good* states of the target's automaton are those from which the
//! sender wins. A state is good before a call if keeping the call leads to a good state, or if it is
//! good before every answer that the service may give. The sender sees a whole answer before acting
//! on it, so each answer is a word solved in the same way, one depth less. Results are remembered,
//! so each child of a long word costs one look-up.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use axml_active::ContentModel;
use axml_xdm::Result;
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};

use crate::automaton::{Alphabet, Dfa, Label, Nfa, Steps, Symbol};

/// A set of the target's states, by its number in [`Game::sets`].
type Good = usize;

/// Whether the services answer as badly or as well as they can.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Luck {
    Worst,
    Best,
}

/// One child of an element.
#[derive(Clone, Copy, Debug)]
pub struct Child<'a> {
    /// An element's name, `#PCDATA`, or `call:s` for a call to service `s`.
    pub symbol: &'a str,
    /// What it may return, if it is a call that can be made.
    pub answers: Option<Answers>,
    /// Whether it can be given its own type if it is kept. That depends on a call's parameters.
    pub if_kept: Verdict,
}

/// A result type that a [`Game`] has been told of.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Answers(usize);

/// Whether the target can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Impossible,
    /// With some answers, and not with others.
    Possible,
    /// Whatever the services answer.
    Safe,
}

/// What to do with the next child.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Keep,
    Call,
}

/// An answer in a line of play that the sender loses.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Defeat {
    /// `call:s`.
    pub call: String,
    pub answer: Vec<String>,
}

/// The solver for one target. It may be used for any number of words.
pub struct Game {
    alphabet: Alphabet,
    target: Dfa,
    answers: Vec<Rc<Nfa>>,
    /// What a call inside an answer may return.
    bound: HashMap<Symbol, Answers>,
    sets: Vec<Vec<bool>>,
    numbers: HashMap<Vec<bool>, Good>,
    known: HashMap<(Letter, Luck, Good), Good>,
    steps: Steps,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Letter {
    symbol: Symbol,
    answers: Option<Answers>,
    depth: usize,
    if_kept: Verdict,
}

/// A way back through an answer's automaton: where it is, what is good there, and how it came.
struct Trail {
    state: usize,
    good: Good,
    from: Option<(usize, Option<Symbol>)>,
}

impl Game {
    pub fn new(target: &ContentModel) -> Result<Self> {
        let mut alphabet = Alphabet::new();
        let target = Dfa::new(target, &mut alphabet)?;
        Ok(Self {
            alphabet,
            target,
            answers: Vec::new(),
            bound: HashMap::default(),
            sets: Vec::new(),
            numbers: HashMap::default(),
            known: HashMap::default(),
            steps: Steps::default(),
        })
    }

    /// Takes in a result type. The calls that it names must be bound before it is played.
    pub fn declare(&mut self, returns: &ContentModel) -> Answers {
        self.answers.push(Rc::new(Nfa::new(returns, &mut self.alphabet)));
        Answers(self.answers.len() - 1)
    }

    /// Says what `call:s` may return where a result type names it.
    pub fn bind(&mut self, call: &str, answers: Answers) {
        self.bound.insert(self.alphabet.add(call), answers);
    }

    /// A child as a result type names it.
    pub fn child<'a>(&mut self, symbol: &'a str) -> Child<'a> {
        let answers = self.bound.get(&self.alphabet.add(symbol)).copied();
        Child { symbol, answers, if_kept: Verdict::Safe }
    }

    /// Begins to pass these children, whose calls have this depth.
    pub fn play(&mut self, children: &[Child], depth: usize) -> Result<Play> {
        let end = self.number(self.target.accepting.clone());
        let mut play = Play { state: 0, ahead: Vec::new(), end };
        play.push(self, children, depth)?;
        Ok(play)
    }

    fn number(&mut self, set: Vec<bool>) -> Good {
        *self.numbers.entry(set).or_insert_with_key(|set| {
            self.sets.push(set.clone());
            self.sets.len() - 1
        })
    }

    fn answers_of(&self, letter: Letter) -> Option<Rc<Nfa>> {
        letter.answers.filter(|_| letter.depth > 0).map(|answers| self.answers[answers.0].clone())
    }

    /// What is good before a letter, given what is good after it.
    fn before(&mut self, letter: Letter, luck: Luck, after: Good) -> Result<Good> {
        if let Some(good) = self.known.get(&(letter, luck, after)) {
            return Ok(*good);
        }
        let trails = self
            .answers_of(letter)
            .map(|nfa| self.trails(&nfa, letter.depth - 1, luck, after))
            .transpose()?;
        let outcomes: Option<Vec<_>> = trails.map(|trails| {
            trails.iter().filter(|trail| trail.state == Nfa::START).map(|trail| trail.good).collect()
        });
        let may_stay = letter.if_kept >= if luck == Luck::Worst { Verdict::Safe } else { Verdict::Possible };
        let is_good = |state: usize| {
            let by_calling = outcomes.as_ref().is_some_and(|outcomes| match luck {
                Luck::Worst => outcomes.iter().all(|&good| self.sets[good][state]),
                Luck::Best => outcomes.iter().any(|&good| self.sets[good][state]),
            });
            by_calling || may_stay && self.sets[after][self.target.step(state, letter.symbol)]
        };
        let good = self.number((0..self.target.accepting.len()).map(is_good).collect());
        self.known.insert((letter, luck, after), good);
        Ok(good)
    }

    /// A shortest answer that, from `state`, cannot surely be taken to a state that is good `after` it.
    fn worst_answer(&mut self, nfa: &Nfa, depth: usize, state: usize, after: Good) -> Result<Vec<String>> {
        let trails = self.trails(nfa, depth, Luck::Worst, after)?;
        let worst = trails.iter().find(|trail| trail.state == Nfa::START && !self.sets[trail.good][state]);
        let steps = std::iter::successors(worst.and_then(|trail| trail.from), |(at, _)| trails[*at].from);
        Ok(steps.filter_map(|(_, symbol)| Some(self.alphabet.name(symbol?).into())).collect())
    }

    /// Reads every answer backwards, shortest first. Answers that leave the same states good count once.
    fn trails(&mut self, nfa: &Nfa, depth: usize, luck: Luck, after: Good) -> Result<Vec<Trail>> {
        let mut trails = vec![Trail { state: Nfa::END, good: after, from: None }];
        let (mut seen, mut pending) = (HashSet::from_iter([(Nfa::END, after)]), VecDeque::from([0]));
        while let Some(at) = pending.pop_front() {
            for &(label, state) in &nfa.into[trails[at].state] {
                let symbols: Vec<_> = match label {
                    Label::Nothing => vec![None],
                    Label::Symbol(symbol) => vec![Some(symbol)],
                    Label::Anything => (0..self.alphabet.size()).map(Some).collect(),
                };
                for symbol in symbols {
                    self.steps.take(1)?;
                    let mut good = trails[at].good;
                    if let Some(symbol) = symbol {
                        let answers = self.bound.get(&symbol).copied();
                        let letter = Letter { symbol, answers, depth, if_kept: Verdict::Safe };
                        good = axml_xdm::recurse(|| self.before(letter, luck, good))?;
                    }
                    if seen.insert((state, good)) {
                        if symbol.is_some() {
                            pending.push_back(trails.len())
                        } else {
                            pending.push_front(trails.len())
                        }
                        trails.push(Trail { state, good, from: Some((at, symbol)) });
                    }
                }
            }
        }
        Ok(trails)
    }
}

/// A child that is still to be passed, and what is good before it.
#[derive(Clone, Copy)]
struct Ahead {
    letter: Letter,
    surely: Good,
    perhaps: Good,
}

/// A word part of the way through being passed. Each method takes the [`Game`] that began it.
#[derive(Clone)]
pub struct Play {
    state: usize,
    /// The next child is last.
    ahead: Vec<Ahead>,
    end: Good,
}

impl Play {
    /// What is surely good, and what is perhaps good, before the last `count` children.
    fn good(&self, count: usize) -> (Good, Good) {
        self.ahead[..count].last().map_or((self.end, self.end), |next| (next.surely, next.perhaps))
    }

    fn judge(&self, game: &Game, state: usize, count: usize) -> Verdict {
        match self.good(count) {
            (surely, _) if game.sets[surely][state] => Verdict::Safe,
            (_, perhaps) if game.sets[perhaps][state] => Verdict::Possible,
            _ => Verdict::Impossible,
        }
    }

    fn push(&mut self, game: &mut Game, children: &[Child], depth: usize) -> Result<()> {
        for &Child { symbol, answers, if_kept } in children.iter().rev() {
            let letter = Letter { symbol: game.alphabet.add(symbol), answers, depth, if_kept };
            let (surely, perhaps) = self.good(self.ahead.len());
            let (surely, perhaps) =
                (game.before(letter, Luck::Worst, surely)?, game.before(letter, Luck::Best, perhaps)?);
            self.ahead.push(Ahead { letter, surely, perhaps });
        }
        Ok(())
    }

    /// The outlook from here.
    pub fn verdict(&self, game: &Game) -> Verdict {
        self.judge(game, self.state, self.ahead.len())
    }

    /// The best move for the next child, or `None` at the end. A call is kept if that is no worse.
    pub fn next_move(&self, game: &Game) -> Option<Move> {
        let letter = self.ahead.last()?.letter;
        let if_kept = self.judge(game, game.target.step(self.state, letter.symbol), self.ahead.len() - 1);
        let keeps = game.answers_of(letter).is_none() || if_kept.min(letter.if_kept) >= self.verdict(game);
        Some(if keeps { Move::Keep } else { Move::Call })
    }

    /// Leaves the next child as it is.
    pub fn keep(&mut self, game: &Game) {
        if let Some(next) = self.ahead.pop() {
            self.state = game.target.step(self.state, next.letter.symbol);
        }
    }

    /// Puts a call's answer in its place. The answer's children are the next to be passed.
    pub fn answer(&mut self, game: &mut Game, children: &[Child]) -> Result<()> {
        let depth = self.ahead.pop().map_or(0, |call| call.letter.depth.saturating_sub(1));
        self.push(game, children, depth)
    }

    /// How many children can be kept before no later ones could reach the target.
    pub fn viable_prefix(&self, game: &Game) -> usize {
        let mut state = self.state;
        let fits = |next: &&Ahead| {
            state = game.target.step(state, next.letter.symbol);
            Some(state) != game.target.dead
        };
        self.ahead.iter().rev().take_while(fits).count()
    }

    /// Answers that beat the sender's best moves. It is empty if the cast is safe, or fails with no call.
    pub fn defeat(mut self, game: &mut Game) -> Result<Vec<Defeat>> {
        let (mut line, mut known) = (Vec::new(), HashMap::<_, Vec<String>>::default());
        while let (Verdict::Possible, Some(next)) = (self.verdict(game), self.next_move(game)) {
            let letter = self.ahead[self.ahead.len() - 1].letter;
            let Some(nfa) = game.answers_of(letter).filter(|_| next == Move::Call) else {
                self.keep(game);
                continue;
            };
            let (after, _) = self.good(self.ahead.len() - 1);
            let answer = match known.entry((letter, self.state, after)) {
                Entry::Occupied(known) => known.get().clone(),
                Entry::Vacant(new) => {
                    new.insert(game.worst_answer(&nfa, letter.depth - 1, self.state, after)?).clone()
                }
            };
            let children: Vec<_> = answer.iter().map(|symbol| game.child(symbol)).collect();
            self.answer(game, &children)?;
            line.push(Defeat { call: game.alphabet.name(letter.symbol).into(), answer });
        }
        Ok(line)
    }
}

#[cfg(test)]
mod tests;
