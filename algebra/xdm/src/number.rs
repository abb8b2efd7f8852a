//! The two commonest kinds of number, in a form that fits in registers.

use std::cmp::Ordering;

use crate::{Arithmetic, Atomic, Item, Sequence};

/// An `xs:integer` of 64 bits, or an `xs:double`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// An `xs:integer`.
    Integer(i64),
    /// An `xs:double`.
    Double(f64),
}

impl Number {
    /// The number that a value is.
    #[inline(always)]
    pub fn of(value: &Atomic) -> Option<Self> {
        match *value {
            Atomic::Integer(value) => Some(Self::Integer(value)),
            Atomic::Double(value) => Some(Self::Double(value)),
            _ => None,
        }
    }

    /// The number that is a sequence's only item.
    #[inline(always)]
    pub fn in_sequence(value: &Sequence) -> Option<Self> {
        Self::of(value.single()?.as_atomic()?)
    }

    /// The number promoted to a double.
    #[inline(always)]
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Integer(value) => value as f64,
            Self::Double(value) => value,
        }
    }

    /// `self op other`, or `None` if that is an error or another kind of number.
    #[inline(always)]
    pub fn apply(self, op: Arithmetic, other: Self) -> Option<Self> {
        let (Self::Integer(a), Self::Integer(b)) = (self, other) else {
            return crate::arithmetic::inexact(op, self.to_f64(), other.to_f64()).map(Self::Double);
        };
        match op {
            Arithmetic::Add => a.checked_add(b),
            Arithmetic::Subtract => a.checked_sub(b),
            Arithmetic::Multiply => a.checked_mul(b),
            Arithmetic::IntegerDivide => a.checked_div(b),
            Arithmetic::Modulo => a.checked_rem(b),
            Arithmetic::Divide => None,
        }
        .map(Self::Integer)
    }

    /// The order that `lt` and `gt` see: `None` for NaN.
    #[inline(always)]
    pub fn order(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => Some(a.cmp(&b)),
            _ => self.to_f64().partial_cmp(&other.to_f64()),
        }
    }
}

impl From<Number> for Atomic {
    #[inline(always)]
    fn from(number: Number) -> Self {
        match number {
            Number::Integer(value) => Self::Integer(value),
            Number::Double(value) => Self::Double(value),
        }
    }
}

impl From<Number> for Item {
    #[inline(always)]
    fn from(number: Number) -> Self {
        Self::Atomic(number.into())
    }
}
