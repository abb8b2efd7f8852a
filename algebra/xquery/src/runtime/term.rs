//! An operand that is asked for a number. A literal or a variable is read in place, with no call.

use std::ops::Deref;

use axml_xdm::{Number, Result, Sequence};

use super::{BoxOp, Cx, Held, Op, Slot};

#[derive(Clone, Copy)]
pub enum Leaf {
    Number(Number),
    Variable(Slot),
}

pub struct Term {
    leaf: Option<Leaf>,
    op: BoxOp,
}

impl From<BoxOp> for Term {
    fn from(op: BoxOp) -> Self {
        Self { leaf: op.leaf(), op }
    }
}

impl Deref for Term {
    type Target = dyn Op;

    fn deref(&self) -> &Self::Target {
        &*self.op
    }
}

impl Term {
    /// See [`Op::number`].
    #[inline(always)]
    pub fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        match self.leaf {
            Some(Leaf::Number(number)) => Ok(Some(number)),
            Some(Leaf::Variable(slot))
                if let Held::Value(value) = &*cx.frame.get(slot)
                    && let Some(number) = Number::in_sequence(value) =>
            {
                Ok(Some(number))
            }
            _ => self.op.number(cx, other),
        }
    }
}
