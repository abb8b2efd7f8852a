//! Computed node constructors.

use axml_xdm::Result;

use super::Parser;
use super::names::{NO_NAMESPACE, Unprefixed};
use crate::{Element, Expr, ExprKind, NodeName};

impl Parser<'_> {
    /// The constructor that `keyword` begins, if it begins one. The token after it is at `next`.
    pub(super) fn computed(&mut self, keyword: &str, next: usize) -> Result<Option<ExprKind>> {
        let braced = self.byte(next) == b'{';
        let named = || self.after_name(next).is_some_and(|after| self.byte(after) == b'{');
        match keyword {
            "document" | "text" | "comment" if braced => {}
            "element" | "attribute" | "processing-instruction" | "namespace" if braced || named() => {}
            _ => return Ok(None),
        }
        self.advance(keyword.len());
        Ok(Some(match keyword {
            "document" => ExprKind::Document(self.enclosed()?.into()),
            "text" => ExprKind::Text(self.enclosed()?.into()),
            "comment" => ExprKind::Comment(self.enclosed()?.into()),
            "element" => {
                let (name, content) = (self.node_name(Unprefixed::Element)?, vec![self.enclosed()?]);
                ExprKind::Element(
                    Element { name, namespaces: Vec::new(), direct: false, nested: false, content }.into(),
                )
            }
            "attribute" => ExprKind::Attribute(self.node_name(NO_NAMESPACE)?, vec![self.enclosed()?]),
            "namespace" => ExprKind::Namespace(self.plain_name(Self::enclosed)?, self.enclosed()?.into()),
            _ => ExprKind::Pi(self.plain_name(Self::name_expr)?, self.enclosed()?.into()),
        }))
    }

    /// `{ name }`, which may not be empty.
    fn name_expr(&mut self) -> Result<Expr> {
        self.bracketed(["{", "}"])
    }

    fn node_name(&mut self, unprefixed: Unprefixed) -> Result<NodeName> {
        Ok(match self.at("{") {
            true => NodeName::Computed(self.name_expr()?.into()),
            false => NodeName::Fixed(self.name(unprefixed)?),
        })
    }

    /// A target or a prefix: written, or read by `computed`.
    fn plain_name(&mut self, computed: fn(&mut Self) -> Result<Expr>) -> Result<Box<Expr>> {
        let start = self.pos;
        Ok(Box::new(if self.at("{") {
            computed(self)?
        } else {
            Expr::string(self.ncname()?, self.span(start))
        }))
    }
}
