//! Tree patterns: runs of axis steps, matched on node ids within one document.
//!
//! A pattern is cut into segments. From one node, a depth-first walk of a segment gives document
//! order with no duplicate, so most paths need no sort and hold nothing in memory.

mod look_up;
mod part;
mod predicate;
mod step;

use std::ops::Range;

use axml_syntax::Axis;
use axml_tree::{Document, Kind, NodeId, Test};
use axml_xdm::{Collection, Result, recurse};
pub use look_up::{LookUp, can_climb, reaches};
pub use part::leads_down;
pub use predicate::{Predicate, filter};
use smallvec::SmallVec;
pub use step::{Step, drain};

use crate::runtime::{Cx, Flow, go};

type Found<'a> = &'a mut dyn FnMut(NodeId) -> Result<Flow>;

/// Where a pattern starts in one document, in order and with no duplicate; and for a part of its matches,
/// the positions of their anchors.
pub type Starts<'a> = (&'a Document, &'a [NodeId], Option<&'a Range<NodeId>>);

/// A shorter chain of child steps is cheaper to walk from the top.
const MIN_CHAIN: usize = 5;

pub struct Pattern {
    steps: Vec<Step>,
    segments: Vec<Range<usize>>,
    look_up: Option<LookUp>,
    /// It is a few children and attributes with no predicate, as most paths in a loop are.
    is_simple: bool,
}

/// What the nodes that a segment has reached from one node are like.
#[derive(Clone, Copy, PartialEq)]
enum Spread {
    Single,
    /// None is inside another.
    Apart,
    Nested,
    Reversed,
}

impl Spread {
    fn after(self, axis: Axis) -> Option<Self> {
        match (self, axis) {
            (Self::Reversed, _) | (_, Axis::Descendant | Axis::DescendantOrSelf) => None,
            (_, Axis::SelfNode) | (Self::Single, Axis::Parent) => Some(self),
            (_, Axis::Attribute) | (Self::Single | Self::Apart, Axis::Child) => Some(Self::Apart),
            _ => None,
        }
    }

    fn first(axis: Axis) -> Self {
        match axis {
            Axis::SelfNode | Axis::Parent => Self::Single,
            Axis::Child | Axis::Attribute | Axis::FollowingSibling => Self::Apart,
            _ if axis.is_reverse() => Self::Reversed,
            _ => Self::Nested,
        }
    }
}

impl Pattern {
    pub fn new(steps: Vec<Step>, look_up: Option<LookUp>) -> Self {
        let mut steps = Step::fuse(steps);
        part::mark_anchor(&mut steps);
        let is_simple = steps.len() < MIN_CHAIN
            && steps.iter().all(|step| step.is_plain() && matches!(step.axis, Axis::Child | Axis::Attribute));
        let mut segments: Vec<Range<usize>> = Vec::new();
        let mut spread = Spread::Reversed;
        for (at, step) in steps.iter().enumerate() {
            let after_look_up = look_up.as_ref().is_some_and(|look_up| look_up.steps == at);
            match (spread.after(step.axis), segments.last_mut()) {
                (Some(next), Some(last)) if !after_look_up => (spread, last.end) = (next, at + 1),
                _ => {
                    spread = Spread::first(step.axis);
                    segments.push(at..at + 1);
                }
            }
        }
        Self { steps, segments, look_up, is_simple }
    }

    /// Finds the matches, in document order and with no duplicate.
    #[inline(always)]
    pub fn each(&self, cx: &Cx, (doc, starts, within): Starts, found: Found) -> Result<Flow> {
        match (starts, within) {
            ([start], None) if self.is_simple => follow(&self.steps, doc, *start, found),
            _ => Walk { pattern: self, cx, doc, starts, within }.through(self.segments.len(), found),
        }
    }

    /// Whether there is a match. One step is then taken in its own direction.
    #[inline(always)]
    pub fn exists(&self, cx: &Cx, starts: Starts) -> Result<bool> {
        let flow = match (&self.steps[..], starts) {
            ([step], (doc, [start], None)) if self.look_up.is_none() => return step.exists(cx, doc, *start),
            _ => self.each(cx, starts, &mut |_| Ok(Flow::Stop))?,
        };
        Ok(flow == Flow::Stop)
    }

    /// Hands over the root of each document of a collection in which there may be a match.
    pub fn roots(
        &self,
        cx: &Cx,
        collection: &Collection,
        each: &mut dyn FnMut(&Document, &[NodeId]) -> Result<Flow>,
    ) -> Result<Flow> {
        let narrowed = self.look_up.as_ref().and_then(|look_up| look_up.documents(cx, collection));
        let all = narrowed.is_none().then(|| collection.documents());
        for doc in narrowed.into_iter().flatten().chain(all.into_iter().flatten()) {
            cx.tick()?;
            go!(each(doc, &[doc.root()]));
        }
        Ok(Flow::More)
    }

    /// The test of a pattern that is just `//name`.
    pub fn only_descent(&self) -> Option<&Test> {
        let [only] = &self.steps[..] else { return None };
        (only.axis == Axis::Descendant && only.is_plain() && !only.finds_attributes).then_some(&only.test)
    }

    /// Whether it has no use for an index.
    pub fn scans(&self) -> bool {
        self.look_up.is_none()
    }

    /// The number of matches. A last `//name` is counted from page summaries.
    pub fn count(&self, cx: &Cx, (doc, starts, within): Starts) -> Result<usize> {
        if let ([step], [start]) = (&self.steps[..], starts)
            && let Some(count) = step.count(doc, *start)
        {
            return Ok(count);
        }
        let (walk, mut count) = (Walk { pattern: self, cx, doc, starts, within }, 0);
        match self.steps.last() {
            Some(last) if last.axis == Axis::Descendant && last.is_plain() && within.is_none() => {
                let mut covered = Covered::default();
                walk.through(self.segments.len() - 1, &mut |id| {
                    if !covered.covers(doc, last, id) {
                        count += last.below(doc, doc.next(id)..doc.end(id)).count();
                    }
                    Ok(Flow::More)
                })?
            }
            _ => walk.through(self.segments.len(), &mut |_| {
                count += 1;
                Ok(Flow::More)
            })?,
        };
        Ok(count)
    }
}

/// The matches of a simple pattern from one node.
fn follow(steps: &[Step], doc: &Document, from: NodeId, found: Found) -> Result<Flow> {
    let Some((step, rest)) = steps.split_first() else { return found(from) };
    let next = |id| if rest.is_empty() { found(id) } else { follow(rest, doc, id, found) };
    match step.axis {
        Axis::Child => drain(doc.children(from, &step.test), next),
        _ => drain(doc.attributes(from, &step.test), next),
    }
}

struct Walk<'a> {
    pattern: &'a Pattern,
    cx: &'a Cx<'a>,
    doc: &'a Document,
    starts: &'a [NodeId],
    within: Option<&'a Range<NodeId>>,
}

impl Walk<'_> {
    /// The matches of the first `segments` segments, in document order.
    fn through(&self, segments: usize, found: Found) -> Result<Flow> {
        let Some(last) = segments.checked_sub(1) else { return offer(self.starts, found) };
        let range = self.pattern.segments[last].clone();
        if let Some(look_up) = self.pattern.look_up.as_ref().filter(|look_up| look_up.steps == range.end)
            && let ([start], None) = (self.starts, self.within)
            && let Some(ids) = look_up.find(self.cx, self.doc, *start, &self.pattern.steps[..range.end])?
        {
            return offer(&ids, found);
        }
        let steps = &self.pattern.steps[range];
        match (last, self.starts) {
            (0, [start]) if Spread::first(steps[0].axis) != Spread::Reversed => {
                self.descend(steps, *start, found)
            }
            (0, [start]) if !steps[0].is_positional() => {
                steps[0].select_forwards(self.cx, self.doc, (NodeId::ROOT, *start), found)
            }
            _ if last % 8 == 7 => recurse(|| self.merge(last, steps, &mut |id| recurse(|| found(id)))),
            _ => self.merge(last, steps, found),
        }
    }

    fn descend(&self, steps: &[Step], from: NodeId, found: Found) -> Result<Flow> {
        match steps {
            [] => found(from),
            [first, rest @ ..] if let Some(within) = self.confines(first, from) => {
                self.descend_within(within, first, rest, from, found)
            }
            [last] => last.select(self.cx, self.doc, from, found),
            _ if let Some((above, [last, rest @ ..])) = self.chain(steps, from) => {
                for id in self.doc.chain(from, above.iter().map(|step| &step.test), &last.test) {
                    go!(recurse(|| self.descend(rest, id, found)));
                }
                Ok(Flow::More)
            }
            [first, rest @ ..] => first.select(self.cx, self.doc, from, |id| match rest.len() % 16 {
                0 => recurse(|| self.descend(rest, id, found)),
                _ => self.descend(rest, id, found),
            }),
        }
    }

    /// Where `steps` start with a chain of named children that is best matched from the bottom: the
    /// steps above its last, and the others.
    #[inline]
    fn chain<'s>(&self, steps: &'s [Step], from: NodeId) -> Option<(&'s [Step], &'s [Step])> {
        let is_link =
            |step: &&Step| step.axis == Axis::Child && step.is_plain() && step.test.local().is_some();
        let length = (steps.len() >= MIN_CHAIN).then(|| steps.iter().take_while(is_link).count())?;
        let is_small = || self.doc.end(from).page() <= from.page() + 1;
        (length >= MIN_CHAIN && is_small()).then(|| steps.split_at(length - 1))
    }

    /// Walks `steps` from each match of the first `before` segments, and merges what is found.
    fn merge(&self, before: usize, steps: &[Step], found: Found) -> Result<Flow> {
        let (first, mut covered, mut buffer) = (&steps[0], Covered::default(), Buffer::default());
        let mut is_new = |id| !covered.covers(self.doc, first, id);
        if matches!(first.axis, Axis::Ancestor | Axis::AncestorOrSelf) && !first.is_positional() {
            // An ancestor that precedes the previous context node is one of that node's too.
            let mut floor = NodeId::ROOT;
            return self.through(before, &mut |id| {
                self.cx.tick()?;
                let next = if first.axis == Axis::Ancestor { id } else { NodeId(id.0 + 1) };
                first.select_forwards(self.cx, self.doc, (std::mem::replace(&mut floor, next), id), found)
            });
        } else if first.axis.is_reverse() || steps.iter().any(|step| step.axis == Axis::Parent) {
            let mut contexts = SmallVec::<[NodeId; 8]>::new();
            self.through(before, &mut |id| {
                contexts.push(id);
                Ok(Flow::More)
            })?;
            for id in contexts.into_iter().rev().filter(|&id| is_new(id)) {
                self.cx.tick()?;
                if Spread::first(first.axis) == Spread::Reversed && !first.is_positional() {
                    first.select_forwards(self.cx, self.doc, (NodeId::ROOT, id), &mut |id| buffer.add(id))?;
                } else {
                    self.descend(steps, id, &mut |id| buffer.add(id))?;
                }
            }
        } else if first.axis == Axis::Descendant && !first.is_positional() {
            return self.through(before, &mut |id| {
                if is_new(id) { self.descend(steps, id, found) } else { Ok(Flow::More) }
            });
        } else {
            // These axes lead forwards, so what lies before a context node is final.
            go!(self.through(before, &mut |id| {
                if buffer.last.is_some_and(|last| last < id) {
                    go!(buffer.flush(found));
                }
                self.cx.tick()?;
                if is_new(id) { self.descend(steps, id, &mut |id| buffer.add(id)) } else { Ok(Flow::More) }
            }));
        }
        buffer.flush(found)
    }
}

fn offer(ids: &[NodeId], found: Found) -> Result<Flow> {
    for &id in ids {
        go!(found(id));
    }
    Ok(Flow::More)
}

/// Skips context nodes from which a step finds only what it found from an earlier one.
#[derive(Default)]
struct Covered(Option<NodeId>);

impl Covered {
    /// Contexts come in the direction of the step's axis.
    #[inline]
    fn covers(&mut self, doc: &Document, step: &Step, id: NodeId) -> bool {
        let is_child = || !matches!(doc.kind(id), Kind::Attribute | Kind::Namespace);
        let (covered, mark) = match step.axis {
            Axis::Child | Axis::Attribute | Axis::Parent => return false,
            _ if step.is_positional() => return false,
            Axis::Descendant => (self.0.is_some_and(|end| id < end), None),
            Axis::DescendantOrSelf if is_child() => (self.0.is_some_and(|end| id < end), None),
            Axis::Following => (self.0.is_some_and(|end| id >= end), None),
            Axis::Preceding => (self.0.is_some(), Some(id)),
            Axis::FollowingSibling | Axis::PrecedingSibling if is_child() => {
                let parent = doc.parent(id);
                (parent.is_some() && parent == self.0, parent)
            }
            _ => return false,
        };
        if !covered {
            self.0 = Some(mark.unwrap_or_else(|| doc.end(id)));
        }
        covered
    }
}

/// Matches that wait to be put in order.
#[derive(Default)]
struct Buffer {
    ids: SmallVec<[NodeId; 8]>,
    /// The greatest of them.
    last: Option<NodeId>,
    jumbled: bool,
    /// The length after the latest tidying, which keeps duplicates from piling up.
    tidy: usize,
}

impl Buffer {
    #[inline]
    fn add(&mut self, id: NodeId) -> Result<Flow> {
        if self.ids.last() != Some(&id) {
            self.jumbled |= self.last >= Some(id);
            self.last = self.last.max(Some(id));
            self.ids.push(id);
            if self.ids.len() > 2 * self.tidy + 4096 {
                self.sort();
            }
        }
        Ok(Flow::More)
    }

    fn sort(&mut self) {
        if std::mem::take(&mut self.jumbled) {
            self.ids.sort_unstable();
            self.ids.dedup();
        }
        self.tidy = self.ids.len();
    }

    fn flush(&mut self, found: Found) -> Result<Flow> {
        self.sort();
        go!(offer(&self.ids, found));
        self.ids.clear();
        (self.last, self.tidy) = (None, 0);
        Ok(Flow::More)
    }
}
