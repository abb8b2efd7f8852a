//! One edge of a pattern: an axis, a node test and predicates.

use axml_syntax::{Axis, BinaryOp, Expr, ExprKind};
use axml_tree::{Document, Kind, NodeId, Test};
use axml_xdm::{NodeTest, Result};

use super::predicate::{Predicate, filter};
use crate::runtime::{Cx, Flow, Lent, go};

pub struct Step {
    pub axis: Axis,
    pub test: Test,
    /// A test that says more than `test` can, as `document-node(element(a))` does.
    finer: Option<NodeTest>,
    predicates: Vec<Predicate>,
    positional: bool,
}

impl Step {
    pub fn new(axis: Axis, test: &NodeTest, predicates: Vec<Predicate>) -> Self {
        let is_finer = matches!(
            test,
            NodeTest::Document(Some(_)) | NodeTest::Element(_, Some(_)) | NodeTest::Attribute(_, Some(_))
        );
        let positional = predicates.iter().any(|predicate| !matches!(predicate, Predicate::Condition(_)));
        Self { axis, test: tree_test(test), finer: is_finer.then(|| test.clone()), predicates, positional }
    }

    /// For `*[self::a or self::b]`, as `a | b` is rewritten, one test that says it all; and the
    /// predicates that are left.
    pub fn narrow<'e>(test: &NodeTest, predicates: &'e [Expr]) -> (Option<Test>, &'e [Expr]) {
        let (NodeTest::Element(None, None), [first, rest @ ..]) = (test, predicates) else {
            return (None, predicates);
        };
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
        self.scan(
            doc,
            from,
            |id| if plain || self.accepts(cx, doc, id)? { found(id) } else { Ok(Flow::More) },
        )
    }

    fn select_by_position(&self, cx: &Cx, doc: &Document, from: NodeId, found: super::Found) -> Result<Flow> {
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

    /// Whether a node that passes `test` meets the conditions of a step that is not positional.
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
            Axis::Descendant | Axis::DescendantOrSelf => drain(doc.descendants(from, test), found),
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

#[inline]
fn drain(ids: impl Iterator<Item = NodeId>, mut found: impl FnMut(NodeId) -> Result<Flow>) -> Result<Flow> {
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
