//! `fn:analyze-string`

use std::ops::Range;
use std::sync::LazyLock;

use axml_tree::{Builder, Name, Node, Sink};
use axml_xdm::{Error, Item, Result, Sequence, ns};

use super::engine::Found;
use super::pattern::Pattern;
use crate::Context;
use crate::args::Args;

struct Names {
    result: Name,
    matched: Name,
    unmatched: Name,
    group: Name,
    number: Name,
}

static NAMES: LazyLock<Names> = LazyLock::new(|| {
    let [result, matched, unmatched, group] =
        ["analyze-string-result", "match", "non-match", "group"].map(|local| Name::new("", ns::FN, local));
    Names { result, matched, unmatched, group, number: Name::local_only("nr") }
});

struct Analysis<'a> {
    input: &'a str,
    parents: &'a [usize],
    out: Builder,
}

pub(super) fn analyze_string(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let input = args.str(0);
    let pattern = Pattern::get(args.str(1), args.str(2), input)?;
    let mut analysis = Analysis { input, parents: &pattern.parents, out: Builder::new() };
    analysis.out.start_element(&NAMES.result);
    analysis.out.namespace("", ns::FN);
    let mut done = 0;
    pattern.each_match(input, !pattern.parents.is_empty(), |found| {
        let whole = found.whole();
        analysis.unmatched(done..whole.start);
        done = whole.end;
        analysis.out.start_element(&NAMES.matched);
        analysis.content(found, 0, whole);
        context.tick(1)
    })?;
    analysis.unmatched(done..input.len());
    analysis.out.end_element();
    let doc = analysis.out.finish().map_err(|error| Error::new("XPDY0130", error.to_string()))?;
    Ok(Item::from(Node { id: doc.root(), doc }).into())
}

impl Analysis<'_> {
    fn unmatched(&mut self, span: Range<usize>) {
        if !span.is_empty() {
            self.out.start_element(&NAMES.unmatched);
            self.out.text(&self.input[span]);
            self.out.end_element();
        }
    }

    /// Fills and closes the element of a group. A group inside it that captured only in an earlier
    /// repetition lies outside its span, and is left out.
    fn content(&mut self, found: &Found, group: usize, span: Range<usize>) {
        let inner = (1..).zip(self.parents).skip(group).filter(|(_, parent)| **parent == group);
        let mut inner: smallvec::SmallVec<[_; 8]> =
            inner.filter_map(|(number, _)| Some((number, found.group(number)?))).collect();
        inner.sort_by_key(|(_, span)| (span.start, span.end));
        let mut done = span.start;
        for (number, captured) in inner {
            if done <= captured.start && captured.end <= span.end {
                self.out.text(&self.input[done..captured.start]);
                done = captured.end;
                self.out.start_element(&NAMES.group);
                self.out.attribute(&NAMES.number, itoa::Buffer::new().format(number));
                self.content(found, number, captured);
            }
        }
        self.out.text(&self.input[done..span.end]);
        self.out.end_element();
    }
}
