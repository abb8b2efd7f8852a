//! Patterns that are one class of characters, once or repeated, as most separators are: `\s+`, `[,;]`.
//! Their matches are short and close together, so an automaton would spend its time on starting.

use std::ops::Range;

use regex_syntax::hir::{Class, ClassUnicode, HirKind, Repetition};

pub(super) struct Run {
    ascii: [bool; 128],
    class: ClassUnicode,
    repeats: bool,
}

fn holds(class: &ClassUnicode, c: char) -> bool {
    let ranges = class.ranges();
    ranges.get(ranges.partition_point(|range| range.end() < c)).is_some_and(|range| range.start() <= c)
}

impl Run {
    pub(super) fn of(pattern: &str) -> Option<Self> {
        let (once, repeats) = match regex_syntax::parse(pattern).ok()?.into_kind() {
            HirKind::Repetition(Repetition { min: 1, max: None, greedy: true, sub }) => {
                (sub.into_kind(), true)
            }
            once => (once, false),
        };
        let HirKind::Class(Class::Unicode(class)) = once else { return None };
        Some(Self {
            ascii: std::array::from_fn(|byte| holds(&class, char::from(byte as u8))),
            class,
            repeats,
        })
    }

    /// Where the first character from `at` on starts that is in the class, or that is not.
    #[inline(always)]
    fn first(&self, text: &str, mut at: usize, is_in: bool) -> Option<usize> {
        loop {
            let (member, width) = match self.ascii.get(usize::from(*text.as_bytes().get(at)?)) {
                Some(&member) => (member, 1),
                None => text[at..].chars().next().map(|c| (holds(&self.class, c), c.len_utf8()))?,
            };
            if member == is_in {
                return Some(at);
            }
            at += width;
        }
    }

    #[inline]
    pub(super) fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let start = self.first(text, from, true)?;
        let next = text.ceil_char_boundary(start + 1);
        Some(start..if self.repeats { self.first(text, next, false).unwrap_or(text.len()) } else { next })
    }
}
