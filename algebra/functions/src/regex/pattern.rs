//! Compiled patterns, and the cache of them.
//!
//! A pattern runs in time linear in the text, unless it has a back-reference.

use std::cell::{OnceCell, RefCell};
use std::ops::Range;
use std::rc::Rc;

use axml_xdm::{Error, Result, Str, quoted};
use foldhash::HashMap;
use regex_automata::util::primitives::NonMaxUsize;
use regex_automata::{Input, meta};
use smallvec::SmallVec;

use super::translate::{Flags, Translation, translate};

/// The most bytes that a compiled pattern may take.
const MAX_SIZE: usize = 32 << 20;
/// The most steps back that one search with a back-reference may take.
const MAX_BACKTRACKS: usize = 20_000_000;
/// The bytes of patterns that a thread keeps. Each is charged for its search caches too.
const CACHE_SIZE: usize = 64 << 20;
const CACHE_CHARGE: usize = 64 << 10;

#[derive(Default)]
struct Cache {
    patterns: HashMap<Str, Vec<Rc<Pattern>>>,
    size: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

pub(super) struct Pattern {
    flags: Flags,
    /// For each group from the first, the group that it is in; zero for none.
    pub parents: Vec<usize>,
    pub literal: bool,
    /// It holds only for texts shorter than this.
    limit: usize,
    /// Absent if there is a back-reference. It takes the place after a final line feed for a line.
    linear: Option<(meta::Regex, RefCell<meta::Cache>)>,
    /// The exact pattern, where `linear` is absent or can be wrong.
    exact: Option<String>,
    backtracking: OnceCell<Result<fancy_regex::Regex>>,
    matches_empty: bool,
}

/// The start and end of each group of one match.
pub(super) struct Found(SmallVec<[Option<NonMaxUsize>; 16]>);

impl Found {
    pub(super) fn group(&self, number: usize) -> Option<Range<usize>> {
        Some(self.0[2 * number]?.get()..self.0[2 * number + 1]?.get())
    }

    pub(super) fn whole(&self) -> Range<usize> {
        self.group(0).unwrap_or_default()
    }

    fn set(&mut self, number: usize, span: Option<Range<usize>>) {
        self.0[2 * number] = span.as_ref().and_then(|span| NonMaxUsize::new(span.start));
        self.0[2 * number + 1] = span.and_then(|span| NonMaxUsize::new(span.end));
    }
}

fn too_large<E>(_: E) -> Error {
    Error::new("XPDY0130", format!("the regular expression compiles to more than {} MiB", MAX_SIZE >> 20))
}

impl Pattern {
    /// The pattern, fit for searching `text`.
    pub(super) fn get(source: &str, flags: &str, text: &str) -> Result<Rc<Self>> {
        let flags = Flags::parse(flags)?;
        CACHE.with_borrow_mut(|cache| {
            let mut known = cache.patterns.get(source).into_iter().flatten();
            if let Some(pattern) = known.find(|pattern| pattern.flags == flags && text.len() < pattern.limit)
            {
                return Ok(pattern.clone());
            }
            let within = |error: Error| error.within(format_args!("in the pattern {}", quoted(source)));
            let pattern = Rc::new(Self::compile(source, flags, text.len()).map_err(within)?);
            let size = CACHE_CHARGE
                + pattern.linear.as_ref().map_or(MAX_SIZE / 32, |(regex, _)| 4 * regex.memory_usage());
            if cache.size + size > CACHE_SIZE {
                *cache = Cache::default();
            }
            cache.size += size;
            cache.patterns.entry(source.into()).or_default().push(pattern.clone());
            Ok(pattern)
        })
    }

    fn compile(source: &str, flags: Flags, len: usize) -> Result<Self> {
        let Translation { linear, exact, parents, limit } = translate(source, flags, len)?;
        let config = meta::Config::new().nfa_size_limit(Some(MAX_SIZE));
        let regex =
            linear.map(|linear| meta::Builder::new().configure(config).build(&linear).map_err(too_large));
        let linear = regex.transpose()?.map(|regex| (regex.clone(), RefCell::new(regex.create_cache())));
        let (literal, backtracking) = (flags.literal, OnceCell::new());
        let pattern =
            Self { flags, parents, literal, limit, linear, exact, backtracking, matches_empty: false };
        Ok(Self { matches_empty: pattern.is_match("")?, ..pattern })
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool> {
        match &self.linear {
            Some((regex, cache)) if self.exact.is_none() || !text.ends_with('\n') => Ok(regex
                .search_half_with(&mut cache.borrow_mut(), &Input::new(text).earliest(true))
                .is_some()),
            _ => self.find(text, 0, &mut Found(smallvec::smallvec![None; 2])),
        }
    }

    /// Hands over each match in turn, with its groups if they are wanted.
    pub(super) fn each_match(
        &self,
        text: &str,
        groups: bool,
        mut each: impl FnMut(&Found) -> Result<()>,
    ) -> Result<()> {
        let empty = || Error::new("FORX0003", "the pattern matches the empty string");
        if self.matches_empty {
            return Err(empty());
        }
        let mut found = Found(smallvec::smallvec![None; 2 + 2 * if groups { self.parents.len() } else { 0 }]);
        let mut from = 0;
        while from < text.len() && self.find(text, from, &mut found)? {
            from = Some(found.whole()).filter(|whole| !whole.is_empty()).ok_or_else(empty)?.end;
            each(&found)?;
        }
        Ok(())
    }

    #[inline]
    fn find(&self, text: &str, mut from: usize, found: &mut Found) -> Result<bool> {
        if let Some((regex, cache)) = &self.linear {
            if regex
                .search_slots_with(&mut cache.borrow_mut(), &Input::new(text).range(from..), &mut found.0)
                .is_none()
            {
                return Ok(false);
            }
            if self.exact.is_none() || found.whole().end < text.len() || !text.ends_with('\n') {
                return Ok(true);
            }
            from = found.whole().start;
        }
        self.backtrack(text, from, found)
    }

    fn backtrack(&self, text: &str, from: usize, found: &mut Found) -> Result<bool> {
        let regex = self.backtracking.get_or_init(|| {
            let mut builder = fancy_regex::RegexBuilder::new(self.exact.as_deref().unwrap_or_default());
            builder.backtrack_limit(MAX_BACKTRACKS).delegate_size_limit(MAX_SIZE).build().map_err(too_large)
        });
        let captures = regex.as_ref().map_err(Error::clone)?.captures_from_pos(text, from).map_err(|_| {
            Error::new(
                "XPDY0130",
                "a regular expression with a back-reference backtracks too much on this text",
            )
        })?;
        let Some(captures) = captures else { return Ok(false) };
        for number in 0..found.0.len() / 2 {
            found.set(number, captures.get(number).map(|group| group.range()));
        }
        Ok(true)
    }
}
