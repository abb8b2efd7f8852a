//! The game on one element's children, solved from right to left.
//!
//! For the rest of a word, the *good* states of the target's automaton are those from which the
//! sender wins. A state is good before a call if keeping the call leads to a good state, or if it is
//! good before every answer that the service may give. The sender sees a whole answer before acting
//! on it, so each answer is a word solved in the same way, one depth less. Results are remembered,
//! so each child of a long word costs one look-up.

use std::collections::VecDeque;
use std::rc::Rc;

use axml_active::ContentModel;
use axml_xdm::{Error, Result};
use foldhash::{HashMap, HashSet};

use crate::automaton::{Alphabet, Dfa, Label, Nfa, Symbol};

/// The most steps that solving one content model may take, apart from one for each child.
pub const MAX_STEPS: usize = 5_000_000;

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
    /// False for a call whose parameters cannot be given the type, so that it has to be made.
    pub may_stay: bool,
}

/// Whether the target can be reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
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
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Defeat {
    /// `call:s`.
    pub call: String,
    pub answer: Vec<String>,
}

/// The solver for one target. It may be used for any number of words.
pub struct Game {
    alphabet: Alphabet,
    target: Dfa,
    /// What each call may return.
    answers: HashMap<Symbol, Rc<Nfa>>,
    sets: Vec<Vec<bool>>,
    numbers: HashMap<Vec<bool>, Good>,
    known: HashMap<(Letter, Luck, Good), Good>,
    steps: usize,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Letter {
    symbol: Symbol,
    depth: usize,
    may_stay: bool,
}

/// A way back through an answer's automaton: where it is, what is good there, and how it came.
struct Trail {
    state: usize,
    good: Good,
    from: Option<(usize, Option<Symbol>)>,
}

impl Game {
    /// `returns` gives the declared result of each call that can be made, by its symbol `call:s`.
    pub fn new<'a>(
        target: &ContentModel,
        returns: impl IntoIterator<Item = (&'a str, &'a ContentModel)>,
    ) -> Result<Self> {
        let mut alphabet = Alphabet::new();
        let target = Dfa::new(target, &mut alphabet)?;
        let answers = returns
            .into_iter()
            .map(|(call, model)| (alphabet.add(call), Rc::new(Nfa::new(model, &mut alphabet))))
            .collect();
        Ok(Self {
            alphabet,
            target,
            answers,
            sets: Vec::new(),
            numbers: HashMap::default(),
            known: HashMap::default(),
            steps: 0,
        })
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
        self.answers.get(&letter.symbol).filter(|_| letter.depth > 0).cloned()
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
        let is_good = |state: usize| {
            let by_calling = outcomes.as_ref().is_some_and(|outcomes| match luck {
                Luck::Worst => outcomes.iter().all(|&good| self.sets[good][state]),
                Luck::Best => outcomes.iter().any(|&good| self.sets[good][state]),
            });
            by_calling || letter.may_stay && self.sets[after][self.target.step(state, letter.symbol)]
        };
        let good = self.number((0..self.target.accepting.len()).map(is_good).collect());
        self.known.insert((letter, luck, after), good);
        Ok(good)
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
                    self.steps += 1;
                    if self.steps > MAX_STEPS {
                        return Err(Error::axml(
                            "limit",
                            format!("deciding the cast takes more than {MAX_STEPS} steps"),
                        ));
                    }
                    let mut good = trails[at].good;
                    if let Some(symbol) = symbol {
                        good = axml_xdm::recurse(|| {
                            self.before(Letter { symbol, depth, may_stay: true }, luck, good)
                        })?;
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
        for child in children.iter().rev() {
            let letter = Letter { symbol: game.alphabet.add(child.symbol), depth, may_stay: child.may_stay };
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
        let keeps = game.answers_of(letter).is_none() || letter.may_stay && if_kept >= self.verdict(game);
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

    /// Answers that beat the sender's best moves. It is empty if the cast is safe, or fails with no call.
    pub fn defeat(mut self, game: &mut Game) -> Result<Vec<Defeat>> {
        let mut line = Vec::new();
        while let (Verdict::Possible, Some(next)) = (self.verdict(game), self.next_move(game)) {
            let letter = self.ahead[self.ahead.len() - 1].letter;
            let Some(nfa) = game.answers_of(letter).filter(|_| next == Move::Call) else {
                self.keep(game);
                continue;
            };
            let trails =
                game.trails(&nfa, letter.depth - 1, Luck::Worst, self.good(self.ahead.len() - 1).0)?;
            let worst = trails
                .iter()
                .position(|trail| trail.state == Nfa::START && !game.sets[trail.good][self.state]);
            let steps =
                std::iter::successors(worst.and_then(|at| trails[at].from), |(at, _)| trails[*at].from);
            let answer: Vec<String> =
                steps.filter_map(|(_, symbol)| Some(game.alphabet.name(symbol?).into())).collect();
            self.answer(game, &Vec::from_iter(answer.iter().map(|symbol| Child { symbol, may_stay: true })))?;
            line.push(Defeat { call: game.alphabet.name(letter.symbol).into(), answer });
        }
        Ok(line)
    }
}

#[cfg(test)]
mod tests;
