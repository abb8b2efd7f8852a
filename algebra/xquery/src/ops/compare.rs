//! Value, general and node comparisons.

use std::sync::Arc;

use axml_syntax::{BinaryOp, Span};
use axml_tree::Node;
use axml_xdm::{Atomic, Comparison, Error, Item, Number, Result, Sequence, StaticContext};
use axml_xdm::{compare_untyped, general_compare, text_to_double, value_compare};

use super::arithmetic::atom_of;
use super::keys::Keys;
use super::{At, atomic, boolean};
use crate::runtime::{BoxOp, Cache, Cx, Flow, Lent, Op, Term};

/// `eq`, `lt` and so on.
pub struct Value {
    /// Both sides may well be numbers.
    pub of_numbers: bool,
    pub op: Comparison,
    pub lhs: Term,
    pub rhs: Term,
    pub statics: Arc<StaticContext>,
    pub span: Span,
}

impl Value {
    #[inline]
    fn compare(&self, cx: &Cx) -> Result<Option<bool>> {
        let (lhs, rhs) = if self.of_numbers {
            let (mut left, mut right) = (Sequence::empty(), Sequence::empty());
            let lhs = self.lhs.number(cx, &mut left)?;
            if lhs.is_none() && left.is_empty() {
                return Ok(None);
            }
            let rhs = self.rhs.number(cx, &mut right)?;
            if let (Some(lhs), Some(rhs)) = (lhs, rhs) {
                return Ok(Some(self.op.holds(lhs.order(rhs))));
            }
            (atom_of(lhs, &left)?, atom_of(rhs, &right)?)
        } else {
            let Some(lhs) = self.lhs.atom(cx)? else { return Ok(None) };
            (Some(lhs), self.rhs.atom(cx)?)
        };
        let (Some(lhs), Some(rhs)) = (&lhs, &rhs) else { return Ok(None) };
        value_compare(self.op, lhs, rhs, &self.statics.default_collation, cx.run.timezone()).map(Some)
    }
}

impl Op for Value {
    atomic!();

    fn atom(&self, cx: &Cx) -> Result<Option<Atomic>> {
        Ok(self.compare(cx).at(&self.span)?.map(Atomic::Boolean))
    }

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        Ok(self.compare(cx).at(&self.span)? == Some(true))
    }
}

/// From so many values on, a comparison searches a table.
const MANY: usize = 12;

/// The right side of a general comparison, ready to be compared with many items.
pub enum Comparand {
    /// With the double that it is compared with text as, if it is a number.
    One(Atomic, Option<f64>),
    /// A few values, or a range.
    Listed(Sequence),
    Table(Box<Keys>),
}

impl Comparand {
    pub fn new(atoms: Sequence) -> Self {
        match atoms.into_single() {
            Ok(Item::Atomic(atom)) => {
                let number = atom.as_f64();
                Self::One(atom, number)
            }
            Ok(other) => Self::Listed(other.into()),
            Err(atoms) if atoms.len() < MANY || atoms.as_range().is_some() => Self::Listed(atoms),
            Err(atoms) => {
                let atoms = atoms
                    .into_iter()
                    .filter_map(|item| if let Item::Atomic(atom) = item { Some(atom) } else { None });
                Self::Table(Box::new(Keys::new(atoms.zip(0..).collect())))
            }
        }
    }

    #[inline]
    fn test(&self, cx: &Cx, op: Comparison, item: Lent, statics: &StaticContext) -> Result<bool> {
        match (self, item) {
            (Self::One(value, _), Lent::Other(Item::Atomic(atom))) => {
                general_compare(op, atom, value, statics, cx.run.timezone())
            }
            (Self::One(_, Some(number)), Lent::Node(doc, id)) if Item::is_untyped(doc.kind(id)) => {
                Ok(op.holds(text_to_double(&doc.string_value(id))?.partial_cmp(number)))
            }
            (Self::One(value, _), Lent::Node(doc, id)) if Item::is_untyped(doc.kind(id)) => {
                // Comparing strings is no reason to read the clock.
                let timezone = if value.as_str().is_some() { 0 } else { cx.run.timezone() };
                compare_untyped(op, &doc.string_value(id), value, statics, timezone)
            }
            _ => {
                let mut found = false;
                item.atomize(|atom| {
                    found = found || self.test_atom(cx, op, &atom, statics)?;
                    Ok(())
                })?;
                Ok(found)
            }
        }
    }

    fn test_atom(&self, cx: &Cx, op: Comparison, atom: &Atomic, statics: &StaticContext) -> Result<bool> {
        let holds = |value: &Atomic| general_compare(op, atom, value, statics, cx.run.timezone());
        match self {
            Self::One(value, _) => holds(value),
            Self::Table(keys) => Ok(!keys.rows(cx, op.flip(), atom, statics, 1)?.is_empty()),
            Self::Listed(values) => {
                if let Some((first, last)) = values.as_range() {
                    // Only the ends and the nearest integer can decide.
                    let nearest = atom.as_i64().unwrap_or_else(|| atom.number() as i64).clamp(first, last);
                    return Ok(holds(&nearest.into())? || holds(&first.into())? || holds(&last.into())?);
                }
                for value in values {
                    if value.as_atomic().map_or(Ok(false), holds)? {
                        return Ok(true);
                    }
                }
                Ok(false)
            }
        }
    }
}

/// How often the right side of a general comparison is evaluated.
pub enum Operand {
    Constant(Comparand),
    OncePerLoop(Cache, BoxOp),
    Always(BoxOp),
    /// As `Always`, where each side is likely to be one number.
    Number(Term),
}

/// `=`, `<` and so on. The left side is read only until an item passes.
pub struct General {
    pub op: Comparison,
    pub lhs: Term,
    pub rhs: Operand,
    pub statics: Arc<StaticContext>,
    pub span: Span,
}

impl General {
    #[inline]
    fn of_numbers(&self, cx: &Cx, rhs: &Term) -> Result<bool> {
        let (mut left, mut right) = (Sequence::empty(), Sequence::empty());
        match (rhs.number(cx, &mut right)?, self.lhs.number(cx, &mut left)?) {
            (Some(rhs), Some(lhs)) => Ok(self.op.holds(lhs.order(rhs))),
            (rhs, lhs) => self.of_others(cx, (lhs, left), (rhs, right)),
        }
    }

    #[inline(never)]
    fn of_others(
        &self,
        cx: &Cx,
        lhs: (Option<Number>, Sequence),
        rhs: (Option<Number>, Sequence),
    ) -> Result<bool> {
        let value = |(number, other): (Option<Number>, Sequence)| number.map_or(other, Sequence::from);
        let comparand = Comparand::new(value(rhs).atomize()?);
        Ok(Lent::each_of(&value(lhs), &mut |item| self.test(cx, &comparand, item))? == Flow::Stop)
    }

    /// Stops at an item that passes.
    #[inline]
    fn test(&self, cx: &Cx, comparand: &Comparand, item: Lent) -> Result<Flow> {
        cx.tick()?;
        Ok(if comparand.test(cx, self.op, item, &self.statics)? { Flow::Stop } else { Flow::More })
    }
}

impl Op for General {
    boolean!();

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        let search = |comparand: &Comparand| {
            Ok(self.lhs.each(cx, &mut |item| self.test(cx, comparand, item))? == Flow::Stop)
        };
        match &self.rhs {
            Operand::Constant(comparand) => search(comparand),
            Operand::OncePerLoop(cache, rhs) => cache.with(cx, || rhs.atoms(cx).map(Comparand::new), search),
            Operand::Always(rhs) => rhs.atoms(cx).and_then(|atoms| search(&Comparand::new(atoms))),
            Operand::Number(rhs) => self.of_numbers(cx, rhs),
        }
        .at(&self.span)
    }
}

/// `is`, `<<` or `>>`.
pub struct Nodes {
    pub op: BinaryOp,
    pub lhs: BoxOp,
    pub rhs: BoxOp,
    pub span: Span,
}

fn optional_node(op: &BoxOp, cx: &Cx) -> Result<Option<Node>> {
    match op.eval(cx)?.into_single() {
        Ok(Item::Node(node)) => Ok(Some(node)),
        Err(items) if items.is_empty() => Ok(None),
        other => {
            let found = other.map_or_else(|items| items, Sequence::from).describe();
            Err(Error::new("XPTY0004", format!("expected at most one node, found {found}")))
        }
    }
}

impl Op for Nodes {
    atomic!();

    fn atom(&self, cx: &Cx) -> Result<Option<Atomic>> {
        let Some(lhs) = optional_node(&self.lhs, cx).at(&self.span)? else { return Ok(None) };
        let Some(rhs) = optional_node(&self.rhs, cx).at(&self.span)? else { return Ok(None) };
        Ok(Some(Atomic::Boolean(match self.op {
            BinaryOp::Precedes => lhs < rhs,
            BinaryOp::Follows => lhs > rhs,
            _ => lhs == rhs,
        })))
    }
}
