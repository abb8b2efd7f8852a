//! Compiled patterns, and the cache of them.
//!
//! A pattern runs in time linear in the text, unless it has a back-reference.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use axml_xdm::{Error, Result, Str, quoted};
use foldhash::HashMap;

use super::engine::{Engine, Found, MAX_SIZE, TRIAL};
use super::translate::{Flags, Translation, translate};

/// The most steps back that one search with a back-reference may take.
const MAX_BACKTRACKS: usize = 20_000_000;
/// The bytes of patterns that a thread keeps.
const CACHE_SIZE: usize = 64 << 20;

#[derive(Default)]
struct Cache {
    patterns: HashMap<Str, Vec<Rc<Pattern>>>,
    size: usize,
}

thread_local! {
    static CACHE: RefCell<Cache> = RefCell::default();
}

pub(super) struct Pattern {
    pub flags: Flags,
    /// For each group from the first, the group that it is in; zero for none.
    pub parents: Vec<usize>,
    /// It holds only for texts shorter than this.
    limit: usize,
    /// It holds only for texts with no greater character.
    ceiling: char,
    /// Absent if there is a back-reference. It takes the place after a final line feed for a line.
    linear: Option<Engine>,
    /// The exact pattern, where `linear` is absent or can be wrong.
    exact: Option<String>,
    backtracking: OnceCell<Option<fancy_regex::Regex>>,
    matches_empty: OnceCell<Result<bool>>,
}

fn too_large() -> Error {
    Error::new("XPDY0130", format!("the regular expression compiles to more than {} MiB", MAX_SIZE >> 20))
}

impl Pattern {
    /// The pattern, fit for searching `text`.
    pub(super) fn get(source: &str, flags: &str, text: &str) -> Result<Rc<Self>> {
        let flags = Flags::parse(flags)?;
        CACHE.with_borrow_mut(|cache| {
            let known =
                cache.patterns.get(source).and_then(|known| known.iter().rfind(|known| known.flags == flags));
            if let Some(pattern) = known.filter(|pattern| pattern.suits(text)) {
                return Ok(pattern.clone());
            }
            let pattern = Self::compile(source, flags, text, known.is_none() && text.len() < TRIAL);
            let pattern = Rc::new(
                pattern.map_err(|error| error.within(format_args!("in the pattern {}", quoted(source))))?,
            );
            let size = source.len() + pattern.linear.as_ref().map_or(1 << 20, Engine::size);
            if cache.size + size > CACHE_SIZE {
                *cache = Cache::default();
            }
            cache.size += size;
            let known = cache.patterns.entry(source.into()).or_default();
            known.retain(|known| known.flags != flags);
            known.push(pattern.clone());
            Ok(pattern)
        })
    }

    #[inline]
    fn suits(&self, text: &str) -> bool {
        text.len() < self.limit
            && self.linear.as_ref().is_none_or(|engine| engine.accepts(text.len()))
            && (self.ceiling == char::MAX || text.chars().all(|c| c <= self.ceiling))
    }

    /// On trial, it is interpreted if it can be, and its classes are cut down to what `text` needs.
    fn compile(source: &str, flags: Flags, text: &str, on_trial: bool) -> Result<Self> {
        if flags.take_as_text(source) {
            let (parents, exact, backtracking, matches_empty) = Default::default();
            let (limit, ceiling, linear) = (usize::MAX, char::MAX, Some(Engine::text(source)));
            return Ok(Self { flags, parents, limit, ceiling, linear, exact, backtracking, matches_empty });
        }
        let ceiling = if on_trial { text.chars().fold('\x7f', char::max) } else { char::MAX };
        let Translation { linear, exact, parents, limit } = translate(source, flags, text.len(), ceiling)?;
        let build = if on_trial { Engine::interpreter } else { Engine::automaton };
        let linear = match linear.as_deref().map(build) {
            Some(None) if on_trial => return Self::compile(source, flags, text, false),
            Some(None) => return Err(too_large()),
            built => built.flatten(),
        };
        let (backtracking, matches_empty) = Default::default();
        Ok(Self { flags, parents, limit, ceiling, linear, exact, backtracking, matches_empty })
    }

    pub(super) fn is_match(&self, text: &str) -> Result<bool> {
        match &self.linear {
            Some(engine) if self.exact.is_none() || !text.ends_with('\n') => Ok(engine.is_match(text)),
            _ => self.find(text, 0, &mut Found::new(0)),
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
        if self.matches_empty.get_or_init(|| self.is_match("")).clone()? {
            return Err(empty());
        }
        let mut found = Found::new(if groups { self.parents.len() } else { 0 });
        let mut from = 0;
        while from < text.len() && self.find(text, from, &mut found)? {
            from = Some(found.whole()).filter(|whole| !whole.is_empty()).ok_or_else(empty)?.end;
            each(&found)?;
        }
        Ok(())
    }

    #[inline]
    fn find(&self, text: &str, mut from: usize, found: &mut Found) -> Result<bool> {
        if let Some(engine) = &self.linear {
            if !engine.find(text, from, found) {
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
            let mut builder = fancy_regex::RegexBuilder::new(self.exact.as_deref()?);
            builder.backtrack_limit(MAX_BACKTRACKS).delegate_size_limit(MAX_SIZE).build().ok()
        });
        let groups = regex.as_ref().ok_or_else(too_large)?.captures_from_pos(text, from);
        let groups = groups
            .map_err(|_| Error::new("XPDY0130", "the regular expression backtracks too much on this text"))?;
        Ok(groups.map(|groups| found.fill(|number| Some(groups.get(number)?.range()))).is_some())
    }
}
