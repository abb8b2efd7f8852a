//! Paths and axis steps.

use axml_tree::Name;
use axml_xdm::{NodeTest, Result};

use super::Parser;
use super::names::{NO_NAMESPACE, Unprefixed};
use super::scan::leading_name;
use crate::{Axis, Expr, ExprKind, NamePattern, suggest};

impl Parser<'_> {
    pub(super) fn path(&mut self) -> Result<Expr> {
        let start = self.pos;
        let mut lhs = if self.peek() != b'/' {
            self.step()?
        } else if self.at("//") || self.starts_step(self.token_after(start + 1)) {
            self.end = start + 1;
            self.node(ExprKind::Root, start)
        } else {
            self.advance(1);
            return Ok(self.node(ExprKind::Root, start));
        };
        while self.peek() == b'/' {
            let slash = self.pos;
            if self.eat("//") {
                let all = ExprKind::Step {
                    axis: Axis::DescendantOrSelf,
                    test: NodeTest::Any,
                    predicates: Vec::new(),
                };
                lhs = self.wrap(ExprKind::Path(lhs.into(), self.node(all, slash).into()), start)?;
            } else {
                self.advance(1);
            }
            let rhs = self.nested(Self::step)?;
            lhs = self.wrap(ExprKind::Path(lhs.into(), rhs.into()), start)?;
        }
        Ok(lhs)
    }

    /// Whether the token at `pos` can begin a step, so that a `/` before it is not a whole path.
    fn starts_step(&self, pos: usize) -> bool {
        match self.byte(pos) {
            b'<' => !matches!(self.byte(pos + 1), b'<' | b'='),
            b'*' | b'@' | b'.' | b'$' | b'(' | b'"' | b'\'' | b'[' | b'?' | b'%' | b'`' | b'0'..=b'9' => true,
            _ => !leading_name(&self.text[pos..]).is_empty(),
        }
    }

    fn step(&mut self) -> Result<Expr> {
        let start = self.pos;
        if let Some(primary) = self.primary()? {
            return self.postfix(primary, start);
        }
        let (axis, test) = if self.eat("..") {
            (Axis::Parent, NodeTest::Any)
        } else if let Some(axis) = self.axis()? {
            (axis, self.node_test(axis)?)
        } else if self.at("*") || !leading_name(self.rest()).is_empty() {
            match self.node_test(Axis::Child)? {
                test @ NodeTest::Attribute(..) => (Axis::Attribute, test),
                NodeTest::Namespace => {
                    self.fault("XQST0134", "XQuery has no namespace axis", start);
                    (Axis::Child, NodeTest::Namespace)
                }
                test => (Axis::Child, test),
            }
        } else {
            return Err(self.expected("an expression"));
        };
        let mut predicates = Vec::new();
        while self.at("[") {
            predicates.push(self.predicate()?);
        }
        Ok(self.node(ExprKind::Step { axis, test, predicates }, start))
    }

    pub(super) fn predicate(&mut self) -> Result<Expr> {
        self.bracketed(["[", "]"])
    }

    fn axis(&mut self) -> Result<Option<Axis>> {
        if self.eat("@") {
            return Ok(Some(Axis::Attribute));
        }
        let word = self.word();
        if word.is_empty() || !self.text[self.token_after(self.pos + word.len())..].starts_with("::") {
            return Ok(None);
        }
        let Some(axis) = Axis::ALL.into_iter().find(|axis| axis.keyword() == word) else {
            let error = self.syntax_error(format!("XQuery has no axis `{word}`"));
            return Err(match suggest(word, Axis::ALL.map(Axis::keyword)) {
                Some(near) => error.with_hint(format!("did you mean `{near}`?")),
                None => error,
            });
        };
        self.advance(word.len());
        self.expect("::")?;
        Ok(Some(axis))
    }

    fn node_test(&mut self, axis: Axis) -> Result<NodeTest> {
        if let Some(test) = self.kind_test()? {
            return Ok(test);
        }
        let attribute = axis == Axis::Attribute;
        let (prefix, pattern) = self.name_test(if attribute { NO_NAMESPACE } else { Unprefixed::Element })?;
        let name = match pattern {
            NamePattern { uri: Some(uri), local: Some(local) } => Some(Name::new(prefix, &uri, &local)),
            NamePattern { uri: None, local: None } => None,
            NamePattern { uri, local } => return Ok(NodeTest::Wildcard { attribute, uri, local }),
        };
        Ok(if attribute { NodeTest::Attribute(name, None) } else { NodeTest::Element(name, None) })
    }
}
