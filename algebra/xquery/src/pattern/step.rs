//! One edge of a pattern: an axis, a node test and predicates.

use std::ops::Range;

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind};
use axml_tree::{Document, ELEMENTS, Kind, NodeId, Scan, Test};
use axml_xdm::{Collation, Comparison, NodeTest, Result};
use smallvec::SmallVec;

use super::predicate::{Predicate, filter};
use crate::analysis::standard_call;
use crate::runtime::{Cx, Flow, Lent, go};

/// How a step stands to the anchor of a pattern. See [`super::part`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Above,
    Anchor,
    LastAnchor,
    /// Or the pattern has none.
    Below,
}

pub struct Step {
    pub role: Role,
    /// On the descendant axis, it stands for `.//@name`.
    pub finds_attributes: bool,
    /// A descendant step comes next, which finds nothing more from a match inside another.
    only_outermost: bool,
    pub axis: Axis,
    pub test: Test,
    /// A test that says more than `test` can, as `document-node(element(a))` does.
    finer: Option<NodeTest>,
    predicates: Vec<Predicate>,
    positional: bool,
    /// The index of the one node that the first predicate picks, if the others are conditions.
    picked: Option<usize>,
}

const LAST: usize = usize::MAX;

impl Step {
    pub fn new(axis: Axis, test: &NodeTest, predicates: Vec<Predicate>) -> Self {
        let is_finer = matches!(
            test,
            NodeTest::Document(Some(_)) | NodeTest::Element(_, Some(_)) | NodeTest::Attribute(_, Some(_))
        );
        let is_condition = |predicate: &Predicate| matches!(predicate, Predicate::Condition(_));
        let positional = !predicates.iter().all(is_condition);
        let (test, finer) = (tree_test(test), is_finer.then(|| test.clone()));
        let picked = match &predicates[..] {
            [_, rest @ ..] if is_finer || !rest.iter().all(is_condition) => None,
            [Predicate::Nth(index), ..] => Some(*index),
            [Predicate::Last, ..] => Some(LAST),
            _ => None,
        };
        Self {
            role: Role::Below,
            finds_attributes: false,
            only_outermost: false,
            axis,
            test,
            finer,
            predicates,
            positional,
            picked,
        }
    }

    /// Makes one scan of each `descendant-or-self::*/@name`, and spares `//a//b` the inner `a`s.
    pub fn fuse(mut steps: Vec<Self>) -> Vec<Self> {
        steps.dedup_by(|step, before| {
            let is_every_element =
                before.axis == Axis::DescendantOrSelf && before.is_plain() && before.test == ELEMENTS;
            let fuses = is_every_element && step.axis == Axis::Attribute && !step.positional;
            if fuses {
                std::mem::swap(step, before);
                (before.axis, before.finds_attributes) = (Axis::Descendant, true);
            }
            fuses
        });
        let descends = |step: &Self| step.axis == Axis::Descendant && !step.positional;
        for at in 1..steps.len() {
            steps[at - 1].only_outermost = descends(&steps[at - 1]) && descends(&steps[at]);
        }
        steps
    }

    /// What a descendant step finds in a range of positions, before its predicates.
    #[inline]
    pub fn below<'a>(&'a self, doc: &'a Document, range: Range<NodeId>) -> Scan<'a> {
        if self.finds_attributes {
            doc.attributes_in(range, &self.test)
        } else {
            doc.content(range, &self.test)
        }
    }

    /// For `*[self::a or self::b]`, as `a | b` is rewritten, or `*[local-name() = "a"]`, one test that says it all; and the
    /// predicates that are left.
    pub fn narrow<'e>(
        test: &NodeTest,
        predicates: &'e [Expr],
        collation: &Collation,
    ) -> (Option<Test>, &'e [Expr]) {
        let (kind, first, rest) = match (test, predicates) {
            (NodeTest::Element(None, None), [first, rest @ ..]) => (Kind::Element, first, rest),
            (NodeTest::Attribute(None, None), [first, rest @ ..]) => (Kind::Attribute, first, rest),
            _ => return (None, predicates),
        };
        match compared_name(first).filter(|_| collation.is_codepoint()) {
            Some(("local-name", local)) => return (Some(Test::new(kind, None, Some(local))), rest),
            // An attribute with no prefix is in no namespace.
            Some((_, name)) if kind == Kind::Attribute && !name.contains(':') => {
                return (Some(Test::attribute("", name)), rest);
            }
            Some((_, name)) => return (Some(Test::new(kind, None, name.rsplit(':').next())), predicates),
            None if kind == Kind::Attribute => return (None, predicates),
            None => {}
        }
        let (mut pending, mut tests) = (vec![first], Vec::new());
        while let Some(next) = pending.pop() {
            match &next.kind {
                ExprKind::Binary(BinaryOp::Or, lhs, rhs) => pending.extend([&**rhs, &**lhs]),
                ExprKind::Step {
                    axis: Axis::SelfNode,
                    test: test @ NodeTest::Element(_, None),
                    predicates,
                } if predicates.is_empty() => {
                    tests.push(tree_test(test));
                }
                _ => return (None, predicates),
            }
        }
        (Some(Test::either(tests)), rest)
    }

    /// Takes the test that `narrow` gave, if any.
    pub fn with_test(self, narrowed: Option<Test>) -> Self {
        Self { test: narrowed.unwrap_or(self.test), ..self }
    }

    /// Whether the axis and `test` alone decide.
    #[inline]
    pub fn is_plain(&self) -> bool {
        self.predicates.is_empty() && self.finer.is_none()
    }

    #[inline]
    pub fn is_positional(&self) -> bool {
        self.positional
    }

    /// Finds what the step selects from one node, in the order of its axis.
    #[inline]
    pub fn select(
        &self,
        cx: &Cx,
        doc: &Document,
        from: NodeId,
        mut found: impl FnMut(NodeId) -> Result<Flow>,
    ) -> Result<Flow> {
        if self.positional {
            return self.select_by_position(cx, doc, from, &mut found);
        }
        let plain = self.is_plain();
        if self.only_outermost {
            return self.select_outermost(cx, doc, doc.next(from)..doc.end(from), &mut found);
        }
        self.scan(
            doc,
            from,
            |id| if plain || self.accepts(cx, doc, id)? { found(id) } else { Ok(Flow::More) },
        )
    }

    /// Whether the step selects anything from one node.
    #[inline(always)]
    pub fn exists(&self, cx: &Cx, doc: &Document, from: NodeId) -> Result<bool> {
        Ok(match self.axis {
            Axis::SelfNode if self.is_plain() => doc.matches(from, &self.test),
            Axis::Parent if self.is_plain() => doc.parent(from).is_some_and(|id| doc.matches(id, &self.test)),
            Axis::Preceding if self.is_plain() => {
                self.select_forwards(cx, doc, (NodeId::ROOT, from), &mut |_| Ok(Flow::Stop))? == Flow::Stop
            }
            _ => self.select(cx, doc, from, |_| Ok(Flow::Stop))? == Flow::Stop,
        })
    }

    /// The matches in a range of positions that are inside no other.
    fn select_outermost(
        &self,
        cx: &Cx,
        doc: &Document,
        range: Range<NodeId>,
        found: super::Found,
    ) -> Result<Flow> {
        let mut scan = self.below(doc, range);
        while let Some(id) = scan.next() {
            if self.is_plain() || self.accepts(cx, doc, id)? {
                go!(found(id));
                scan.skip_to(doc.end(id));
            }
        }
        Ok(Flow::More)
    }

    /// How many nodes the step selects from one node, if page summaries tell.
    pub fn count(&self, doc: &Document, from: NodeId) -> Option<usize> {
        match self.axis {
            _ if !self.is_plain() => None,
            Axis::Following => Some(doc.following(from, &self.test).count()),
            Axis::Preceding => Some(doc.count_preceding(from, &self.test)),
            _ => None,
        }
    }

    /// As `select` for a reverse step that is not positional, in document order. Ancestors before
    /// `floor` are left out.
    pub fn select_forwards(
        &self,
        cx: &Cx,
        doc: &Document,
        (floor, from): (NodeId, NodeId),
        found: super::Found,
    ) -> Result<Flow> {
        let (test, plain) = (&self.test, self.is_plain());
        let found = |id| if plain || self.accepts(cx, doc, id)? { found(id) } else { Ok(Flow::More) };
        match self.axis {
            Axis::Preceding => {
                drain(doc.content(doc.root()..from, test).filter(|&id| doc.end(id) <= from), found)
            }
            Axis::PrecedingSibling => {
                let Some(parent) = doc.parent(from) else { return Ok(Flow::More) };
                drain(doc.children(parent, test).take_while(|&id| id < from), found)
            }
            axis => {
                let first = if axis == Axis::AncestorOrSelf { Some(from) } else { doc.parent(from) };
                let line = std::iter::successors(first, |&id| doc.parent(id)).take_while(|&id| id >= floor);
                let line: SmallVec<[_; 16]> = line.filter(|&id| doc.matches(id, test)).collect();
                drain(line.into_iter().rev(), found)
            }
        }
    }

    fn select_by_position(&self, cx: &Cx, doc: &Document, from: NodeId, found: super::Found) -> Result<Flow> {
        if let Some(index) = self.picked {
            let (mut seen, mut latest) = (0, None);
            let flow = self.scan(doc, from, |id| {
                (seen, latest) = (seen + 1, Some(id));
                Ok(if seen > index { Flow::Stop } else { Flow::More })
            })?;
            return match latest.filter(|_| flow == Flow::Stop || index == LAST) {
                Some(id) if self.predicates.len() == 1 || self.accepts(cx, doc, id)? => found(id),
                _ => Ok(Flow::More),
            };
        }
        filter(
            &self.predicates,
            cx,
            &mut |each| {
                self.scan(doc, from, |id| {
                    if self.is_fine(doc, id) { each(Lent::Node(doc, id)) } else { Ok(Flow::More) }
                })
            },
            &mut |item| if let Lent::Node(_, id) = item { found(id) } else { Ok(Flow::More) },
        )
    }

    #[inline]
    fn is_fine(&self, doc: &Document, id: NodeId) -> bool {
        self.finer.as_ref().is_none_or(|test| test.matches(doc, id))
    }

    /// Whether a node that passes `test` meets the predicates that are conditions.
    pub fn accepts(&self, cx: &Cx, doc: &Document, id: NodeId) -> Result<bool> {
        cx.tick()?;
        if !self.is_fine(doc, id) {
            return Ok(false);
        }
        let cx = cx.at(Lent::Node(doc, id), 1, 1);
        for predicate in &self.predicates {
            if let Predicate::Condition(condition) | Predicate::Patient(condition) = predicate
                && !condition.ebv(&cx)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    #[inline]
    fn scan(
        &self,
        doc: &Document,
        from: NodeId,
        mut found: impl FnMut(NodeId) -> Result<Flow>,
    ) -> Result<Flow> {
        match self.axis {
            Axis::Child => drain(doc.children(from, &self.test), found),
            Axis::Attribute => drain(doc.attributes(from, &self.test), found),
            _ => self.scan_other(doc, from, &mut found),
        }
    }

    fn scan_other(&self, doc: &Document, from: NodeId, found: super::Found) -> Result<Flow> {
        let test = &self.test;
        if matches!(self.axis, Axis::SelfNode | Axis::DescendantOrSelf | Axis::AncestorOrSelf)
            && doc.matches(from, test)
        {
            go!(found(from));
        }
        match self.axis {
            Axis::Descendant | Axis::DescendantOrSelf => {
                drain(self.below(doc, doc.next(from)..doc.end(from)), found)
            }
            Axis::Parent => drain(doc.parent(from).into_iter().filter(|&id| doc.matches(id, test)), found),
            Axis::Ancestor | Axis::AncestorOrSelf => drain(doc.ancestors(from, test), found),
            Axis::FollowingSibling => drain(doc.following_siblings(from, test), found),
            Axis::PrecedingSibling => drain(doc.preceding_siblings(from, test), found),
            Axis::Following => drain(doc.following(from, test), found),
            Axis::Preceding => drain(doc.preceding(from, test), found),
            Axis::SelfNode | Axis::Child | Axis::Attribute => Ok(Flow::More),
        }
    }
}

/// The function and the string of `name() = "..."` or `local-name() = "..."`.
fn compared_name(condition: &Expr) -> Option<(&str, &str)> {
    let ExprKind::Binary(BinaryOp::General(Comparison::Eq) | BinaryOp::Value(Comparison::Eq), lhs, rhs) =
        &condition.kind
    else {
        return None;
    };
    match standard_call(lhs)? {
        (function @ ("name" | "local-name"), [] | [Expr { kind: ExprKind::ContextItem, .. }]) => {
            Some((function, rhs.as_string()?))
        }
        _ => None,
    }
}

#[inline(always)]
pub fn drain(
    ids: impl Iterator<Item = NodeId>,
    mut found: impl FnMut(NodeId) -> Result<Flow>,
) -> Result<Flow> {
    for id in ids {
        go!(found(id));
    }
    Ok(Flow::More)
}

/// The kind and the name that a node test asks for.
pub fn tree_test(test: &NodeTest) -> Test {
    let (kind, uri, local) = match test {
        NodeTest::Any => return Test::any(),
        NodeTest::Document(_) => (Kind::Document, None, None),
        NodeTest::Text => (Kind::Text, None, None),
        NodeTest::Comment => (Kind::Comment, None, None),
        NodeTest::Namespace => (Kind::Namespace, None, None),
        NodeTest::Pi(target) => (Kind::Pi, target.as_ref().map(|_| ""), target.as_deref()),
        NodeTest::Element(name, _) | NodeTest::Attribute(name, _) => {
            let kind = if matches!(test, NodeTest::Element(..)) { Kind::Element } else { Kind::Attribute };
            (kind, name.as_ref().map(|name| name.uri()), name.as_ref().map(|name| name.local()))
        }
        NodeTest::Wildcard { attribute, uri, local } => {
            (if *attribute { Kind::Attribute } else { Kind::Element }, uri.as_deref(), local.as_deref())
        }
    };
    Test::new(kind, uri, local)
}
