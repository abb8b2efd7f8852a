//! Arithmetic. Integers and doubles pass from one operator to the next in registers.

use axml_syntax::Span;
use axml_xdm::{self as xdm, Atomic, Item, Number, Result, Sequence, parse_double};

use super::{At, atomic, numeric};
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op, Term, number_in, several};

/// The atomic value of what [`Op::number`] gave.
#[inline]
pub fn atom_of(number: Option<Number>, other: &Sequence) -> Result<Option<Atomic>> {
    number.map_or_else(|| other.atomize_optional(), |number| Ok(Some(number.into())))
}

pub struct Binary {
    pub op: xdm::Arithmetic,
    pub lhs: Term,
    pub rhs: Term,
    pub span: Span,
}

impl Binary {
    #[inline]
    fn compute(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        let (lhs, rhs) = match self.lhs.number(cx, other)? {
            Some(lhs) => {
                let rhs = self.rhs.number(cx, other)?;
                if let Some(result) = rhs.and_then(|rhs| lhs.apply(self.op, rhs)) {
                    return Ok(Some(result));
                }
                (Some(lhs), rhs)
            }
            None => (None, None),
        };
        self.compute_otherwise(cx, lhs, rhs, other)
    }

    /// `other` holds the first operand that is no number, and the right one is yet to come if that is the left.
    #[inline(never)]
    fn compute_otherwise(
        &self,
        cx: &Cx,
        lhs: Option<Number>,
        rhs: Option<Number>,
        other: &mut Sequence,
    ) -> Result<Option<Number>> {
        let value = std::mem::take(other);
        let Some(a) = atom_of(lhs, &value)? else { return Ok(None) };
        let b = if lhs.is_some() { atom_of(rhs, &value) } else { self.rhs.atom(cx) };
        let Some(b) = b? else { return Ok(None) };
        number_in(xdm::arithmetic(self.op, &a, &b, cx.run.timezone()).map(Sequence::from), other)
    }
}

impl Op for Binary {
    numeric!();

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        self.compute(cx, other).at(&self.span)
    }
}

/// An operand of arithmetic that gives nodes, whose text is read as a double without being copied.
pub struct InNode(pub BoxOp);

impl Op for InNode {
    numeric!();

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        let mut number = None;
        self.0.each(cx, &mut |item| {
            if number.is_some() || !other.is_empty() {
                return Err(several());
            }
            number = match item {
                Lent::Node(doc, id) if Item::is_untyped(doc.kind(id)) => parse_double(&doc.string_value(id)),
                _ => None,
            };
            if number.is_none() {
                *other = item.to_item().into();
            }
            Ok(Flow::More)
        })?;
        Ok(number.map(Number::Double))
    }
}

pub struct Unary {
    pub negate: bool,
    pub operand: BoxOp,
    pub span: Span,
}

impl Op for Unary {
    atomic!();

    fn atom(&self, cx: &Cx) -> Result<Option<Atomic>> {
        let apply = if self.negate { xdm::negate } else { xdm::numeric_operand };
        self.operand.atom(cx).and_then(|value| value.as_ref().map(apply).transpose()).at(&self.span)
    }
}
