//! Primary expressions, and the predicates, calls and lookups after them.

use axml_xdm::Result;

use super::Parser;
use super::calls::apply;
use super::scan::leading_name;
use crate::{Expr, ExprKind};

impl Parser<'_> {
    /// Reads nothing if an axis step, or no expression at all, comes next.
    pub(super) fn primary(&mut self) -> Result<Option<Expr>> {
        let start = self.pos;
        let kind = match self.peek() {
            _ if self.at_literal() => ExprKind::Literal(self.literal()?),
            b'$' => self.variable()?,
            b'(' if self.at("(") => return self.parenthesized().map(Some),
            b'.' if !self.at("..") => {
                self.advance(1);
                ExprKind::ContextItem
            }
            b'<' => {
                let constructor = self.direct_raw()?;
                self.advance(0);
                return Ok(Some(constructor));
            }
            b'[' => ExprKind::SquareArray(self.list(["[", "]"], Self::single)?),
            b'?' => ExprKind::Lookup(self.node(ExprKind::ContextItem, start).into(), self.lookup_key()?),
            b'%' => self.inline_function()?,
            b'`' if self.at("``[") => self.string_constructor()?,
            _ => match self.named_primary()? {
                Some(kind) => kind,
                None => return Ok(None),
            },
        };
        Ok(Some(self.node(kind, start)))
    }

    fn named_primary(&mut self) -> Result<Option<ExprKind>> {
        let Some(next) = self.after_name(self.pos) else { return Ok(None) };
        let word = self.word();
        let kind = match (word, self.byte(next)) {
            ("function", b'(') => self.inline_function()?,
            (_, b'(') if self.at_kind_test() || self.byte(next + 1) == b':' => return Ok(None),
            (_, b'(') => self.static_call(None)?,
            (_, b'#') => self.function_reference()?,
            ("map", b'{') => {
                self.advance(word.len());
                ExprKind::NewMap(self.list(["{", "}"], |parser| {
                    let key = parser.single()?;
                    parser.expect(":")?;
                    Ok((key, parser.single()?))
                })?)
            }
            ("array" | "ordered" | "unordered", b'{') => {
                self.advance(word.len());
                let inner = self.enclosed()?;
                if word == "array" { ExprKind::CurlyArray(inner.into()) } else { inner.kind }
            }
            _ => return self.computed(word, next),
        };
        Ok(Some(kind))
    }

    pub(super) fn parenthesized(&mut self) -> Result<Expr> {
        let start = self.pos;
        let members = self.list(["(", ")"], Self::single)?;
        Ok(self.sequence(members, start))
    }

    pub(super) fn postfix(&mut self, mut base: Expr, start: usize) -> Result<Expr> {
        loop {
            let kind = match self.peek() {
                b'[' => ExprKind::Filter(base.into(), self.predicate()?.into()),
                b'(' => apply(base, self.arguments(None)?),
                b'?' => ExprKind::Lookup(base.into(), self.lookup_key()?),
                _ => return Ok(base),
            };
            base = self.wrap(kind, start)?;
        }
    }

    /// `?key`, or `?*` for none.
    fn lookup_key(&mut self) -> Result<Option<Box<Expr>>> {
        self.expect("?")?;
        let start = self.pos;
        let key = match self.peek() {
            b'*' => return self.expect("*").map(|()| None),
            b'(' => self.parenthesized()?,
            b'0'..=b'9' => Expr::new(ExprKind::Literal(self.integer()?), self.span(start)),
            _ if !leading_name(self.rest()).is_empty() => Expr::string(self.ncname()?, self.span(start)),
            _ => return Err(self.expected("a name, an integer, `*` or `(` after `?`")),
        };
        Ok(Some(key.into()))
    }
}
