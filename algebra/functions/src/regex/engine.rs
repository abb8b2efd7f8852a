//! The engines that search in time linear in the text.
//!
//! An automaton takes up to a millisecond to build, which a pattern made anew for each item would
//! never earn back. So a pattern starts on an interpreter, and moves once it has seen enough text.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use memchr::memmem::Finder;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta};
use smallvec::{SmallVec, smallvec};

use super::run::Run;

/// The most bytes that a compiled pattern may take.
pub(super) const MAX_SIZE: usize = 32 << 20;
/// The bytes of text that are searched before an automaton is worth building.
pub(super) const TRIAL: usize = 2048;
/// What each search counts for in the trial besides its text.
const SEARCH_COST: usize = 16;

pub(super) enum Engine {
    Interpreter { regex: regex_lite::Regex, trial: Cell<usize> },
    Automaton { regex: meta::Regex, cache: Box<RefCell<meta::Cache>> },
    Run(Box<Run>),
    Text(Box<Finder<'static>>),
}

/// The start and end of each group of one match.
pub(super) struct Found(SmallVec<[Option<NonMaxUsize>; 16]>);

impl Found {
    /// Room for the whole match and so many groups.
    pub(super) fn new(groups: usize) -> Self {
        Self(smallvec![None; 2 + 2 * groups])
    }

    pub(super) fn group(&self, number: usize) -> Option<Range<usize>> {
        Some(self.0[2 * number]?.get()..self.0[2 * number + 1]?.get())
    }

    pub(super) fn whole(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    fn fill_whole(&mut self, whole: Range<usize>) {
        self.fill(|group| (group == 0).then(|| whole.clone()));
    }

    pub(super) fn fill(&mut self, group: impl Fn(usize) -> Option<Range<usize>>) {
        for (number, slots) in self.0.chunks_exact_mut(2).enumerate() {
            let ends = group(number).map(|span| [span.start, span.end].map(NonMaxUsize::new));
            slots.copy_from_slice(&ends.unwrap_or_default());
        }
    }
}

impl Engine {
    /// For a pattern that matches just its own text, and so needs no compiling.
    pub(super) fn text(pattern: &str) -> Self {
        Self::Text(Finder::new(pattern).into_owned().into())
    }

    /// None for a pattern that is too large to interpret.
    pub(super) fn interpreter(pattern: &str) -> Option<Self> {
        let regex = regex_lite::RegexBuilder::new(pattern).size_limit(16 << 10).build().ok()?;
        Some(Self::Interpreter { regex, trial: Cell::new(TRIAL) })
    }

    /// None for a pattern that is too large.
    pub(super) fn automaton(pattern: &str) -> Option<Self> {
        if let Some(run) = Run::of(pattern) {
            return Some(Self::Run(run.into()));
        }
        let config = meta::Config::new().nfa_size_limit(Some(MAX_SIZE));
        let regex = meta::Builder::new().configure(config).build(pattern).ok()?;
        Some(Self::Automaton { cache: Box::new(RefCell::new(regex.create_cache())), regex })
    }

    /// Whether it should search a text of this length, which counts against an interpreter's trial.
    pub(super) fn accepts(&self, len: usize) -> bool {
        let Self::Interpreter { trial, .. } = self else { return true };
        trial.get().checked_sub(len + SEARCH_COST).map(|left| trial.set(left)).is_some()
    }

    /// Roughly the bytes that it takes once it has been used.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Interpreter { .. } | Self::Run(_) | Self::Text(_) => 32 << 10,
            Self::Automaton { regex, .. } => (64 << 10) + 2 * regex.memory_usage(),
        }
    }

    #[inline]
    pub(super) fn is_match(&self, text: &str) -> bool {
        match self {
            Self::Interpreter { regex, .. } => regex.is_match(text),
            Self::Run(run) => run.find(text, 0).is_some(),
            Self::Text(finder) => finder.find(text.as_bytes()).is_some(),
            Self::Automaton { regex, cache } => {
                regex.search_half_with(&mut cache.borrow_mut(), &Input::new(text).earliest(true)).is_some()
            }
        }
    }

    #[inline]
    pub(super) fn find(&self, text: &str, from: usize, found: &mut Found) -> bool {
        match self {
            Self::Interpreter { regex, .. } => regex
                .captures_at(text, from)
                .map(|groups| found.fill(|number| Some(groups.get(number)?.range())))
                .is_some(),
            Self::Run(run) => run.find(text, from).map(|whole| found.fill_whole(whole)).is_some(),
            Self::Text(finder) => finder
                .find(&text.as_bytes()[from..])
                .map(|at| found.fill_whole(from + at..from + at + finder.needle().len()))
                .is_some(),
            Self::Automaton { regex, cache } => {
                let input = Input::new(text).range(from..);
                regex.search_slots_with(&mut cache.borrow_mut(), &input, &mut found.0).is_some()
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::translate::{Flags, translate};
    use super::*;

    #[test]
    fn the_engines_agree() {
        let atoms = [
            "a", "é", "K", ".", "*", "+?", "+", "?", "|", "(a)", "(b|a*)", "(x){0}", "[^a]", "[a-[a]]",
            r"\w", r"\W", r"[^\d]", r"\P{Lu}", "^", "$", "{1,2}", r"\n",
        ];
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..1000 {
            let source: String = (0..random.usize(1..5)).map(|_| random.choice(atoms).unwrap()).collect();
            let text: String = (0..random.usize(..6))
                .map(|_| random.choice(['a', 'b', 'É', 'k', '\u{212A}', '7', '\n']).unwrap())
                .collect();
            let flags = Flags::parse(random.choice(["", "i", "m", "s"]).unwrap()).unwrap();
            let Ok(full) = translate(&source, flags, text.len(), char::MAX) else { continue };
            let narrow = translate(&source, flags, text.len(), text.chars().max().unwrap_or('\0')).unwrap();
            let engines =
                [Engine::automaton(&full.linear.unwrap()), Engine::interpreter(&narrow.linear.unwrap())];
            let [built, interpreted] = engines.map(|engine| {
                let mut found = Found::new(full.parents.len());
                engine.unwrap().find(&text, 0, &mut found).then_some(found.0)
            });
            assert_eq!(built, interpreted, "{source} on {text:?}");
        }
    }
}
