//! A pattern's matches in parts, by position in the document.
//!
//! The *anchor* is the first step that is more than a plain child step, or the last. The steps after it
//! lead downwards, so the matches below the anchors in one range of positions precede those of the next.

use std::ops::Range;

use axml_syntax::Axis;
use axml_tree::{Document, NodeId};
use axml_xdm::{Result, recurse};

use super::step::{Role, Step, drain};
use super::{Found, Pattern, Walk};
use crate::runtime::{Cx, Flow};

/// A smaller subtree is not worth dividing.
const FEW_PAGES: usize = 4;
/// Fewer anchors than this are not worth dividing.
const FEW_ANCHORS: usize = 16;

fn is_plain_child(step: &Step) -> bool {
    step.axis == Axis::Child && step.is_plain()
}

pub fn leads_down(axis: Axis) -> bool {
    matches!(axis, Axis::Child | Axis::Attribute | Axis::SelfNode | Axis::Descendant | Axis::DescendantOrSelf)
}

pub fn mark_anchor(steps: &mut [Step]) {
    let plain = steps.iter().take_while(|step| is_plain_child(step)).count();
    let can_anchor =
        |step: &Step| matches!(step.axis, Axis::Child | Axis::Descendant) && !step.is_positional();
    let anchor = if steps.get(plain).is_some_and(can_anchor) { Some(plain) } else { plain.checked_sub(1) };
    if let Some(anchor) = anchor.filter(|_| steps.iter().all(|step| leads_down(step.axis))) {
        steps[..anchor].iter_mut().for_each(|step| step.role = Role::Above);
        steps[anchor].role = if anchor + 1 == steps.len() { Role::LastAnchor } else { Role::Anchor };
    }
}

impl Pattern {
    pub fn divides(&self) -> bool {
        self.steps.first().is_some_and(|step| step.role != Role::Below)
    }

    /// The pages that hold the anchors, or none if the matches are best found all at once.
    #[inline]
    pub fn pages(&self, cx: &Cx, doc: &Document, start: NodeId) -> Range<usize> {
        if doc.end(start).page() < start.page() + FEW_PAGES
            || self.look_up.as_ref().is_some_and(|look_up| look_up.values(cx, doc, start).is_some())
        {
            return 0..0;
        }
        let mut top = start;
        for step in self.steps.iter().take_while(|step| step.role != Role::Below) {
            if step.axis == Axis::Descendant {
                if step.below(doc, doc.next(top)..doc.end(top)).count() < FEW_ANCHORS {
                    return 0..0;
                }
                break;
            }
            let mut children = doc.children(top, &step.test);
            match (children.next(), children.take(FEW_ANCHORS).count()) {
                (Some(only), 0) if step.role == Role::Above => top = only,
                (Some(_), others) if step.role == Role::Above || others == FEW_ANCHORS => break,
                _ => return 0..0,
            }
        }
        top.page()..doc.pages().len().min(doc.end(top).page() + 1)
    }
}

impl Walk<'_> {
    /// The positions that a step from a node must keep to, unless all that it can reach is among them.
    #[inline(always)]
    pub(super) fn confines(&self, step: &Step, from: NodeId) -> Option<&Range<NodeId>> {
        self.within.filter(|within| {
            step.role != Role::Below && (from < within.start || self.doc.end(from) > within.end)
        })
    }

    #[inline(never)]
    pub(super) fn descend_within(
        &self,
        within: &Range<NodeId>,
        step: &Step,
        rest: &[Step],
        from: NodeId,
        found: Found,
    ) -> Result<Flow> {
        let doc = self.doc;
        let (start, end) = (within.start.max(doc.next(from)), within.end.min(doc.end(from)));
        if start >= end {
            return Ok(Flow::More);
        }
        let mut next = |id| match step.is_plain() || step.accepts(self.cx, doc, id)? {
            true => self.descend(rest, id, found),
            false => Ok(Flow::More),
        };
        if step.axis == Axis::Child {
            let children = doc.children_from(from, start, &step.test).take_while(|&id| id < end);
            let children = children.skip_while(|&id| id < start && step.role != Role::Above);
            return recurse(|| drain(children, &mut next));
        }
        // Anchors inside one another may lead to the same match, so they go with the outermost.
        let boundary = |position: NodeId| {
            let around = (step.role == Role::Anchor && position < doc.end(from))
                .then(|| doc.ancestors(position, &step.test).take_while(|&id| id > from).last());
            around.flatten().map_or(position, |outermost| doc.end(outermost))
        };
        drain(step.below(doc, boundary(start)..boundary(end)), next)
    }
}
