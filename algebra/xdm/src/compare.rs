//! Value comparisons and general comparisons.

use std::cmp::Ordering;

use crate::AtomicType::{self, Date, DateTime, DayTimeDuration, Time, YearMonthDuration};
use crate::{Atomic, Collation, Error, Result, StaticContext, cast, text_to_double};

/// A comparison operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub enum Comparison {
    /// `eq`, `=`
    Eq,
    /// `ne`, `!=`
    Ne,
    /// `lt`, `<`
    Lt,
    /// `le`, `<=`
    Le,
    /// `gt`, `>`
    Gt,
    /// `ge`, `>=`
    Ge,
}

impl Comparison {
    /// Whether operands in this order pass. `None` is the order of NaN.
    #[inline]
    pub fn holds(self, order: Option<Ordering>) -> bool {
        order.map_or(self == Self::Ne, |order| match self {
            Self::Eq => order.is_eq(),
            Self::Ne => order.is_ne(),
            Self::Lt => order.is_lt(),
            Self::Le => order.is_le(),
            Self::Gt => order.is_gt(),
            Self::Ge => order.is_ge(),
        })
    }

    /// The operator that says the same with the operands swapped.
    pub fn flip(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::Le => Self::Ge,
            Self::Gt => Self::Lt,
            Self::Ge => Self::Le,
            same => same,
        }
    }

    /// The general comparison as a query writes it.
    pub fn symbol(self) -> &'static str {
        ["=", "!=", "<", "<=", ">", ">="][self as usize]
    }

    /// The value comparison as a query writes it.
    pub fn keyword(self) -> &'static str {
        ["eq", "ne", "lt", "le", "gt", "ge"][self as usize]
    }
}

#[cold]
pub(crate) fn incomparable(a: &Atomic, b: &Atomic) -> Error {
    let message = match (a.kind(), b.kind()) {
        (a, b) if a == b => format!("values of type {a} have no order"),
        (a, b) => format!("cannot compare {a} with {b}"),
    };
    Error::new("XPTY0004", message)
}

/// `None` if the types have no order between them, and `Some(None)` for NaN.
#[inline]
fn try_order(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> Option<Option<Ordering>> {
    match (a, b) {
        (Atomic::Integer(a), Atomic::Integer(b)) => Some(Some(a.cmp(b))),
        (Atomic::Double(_), _) | (_, Atomic::Double(_)) => Some(a.as_f64()?.partial_cmp(&b.as_f64()?)),
        _ => try_other_order(a, b, collation, timezone),
    }
}

fn try_other_order(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> Option<Option<Ordering>> {
    Some(Some(match (a, b) {
        (Atomic::Float(_), _) | (_, Atomic::Float(_)) => return Some(a.as_f32()?.partial_cmp(&b.as_f32()?)),
        (Atomic::Integer(_) | Atomic::OtherInteger(..) | Atomic::Decimal(_), _) => {
            a.as_decimal()?.cmp(&b.as_decimal()?)
        }
        (Atomic::Boolean(a), Atomic::Boolean(b)) => a.cmp(b),
        (Atomic::Moment(kind, a), Atomic::Moment(other, b))
            if kind.primitive() == other.primitive()
                && matches!(kind.primitive(), DateTime | Date | Time) =>
        {
            a.instant(timezone).cmp(&b.instant(timezone))
        }
        (Atomic::Duration(YearMonthDuration, a), Atomic::Duration(YearMonthDuration, b)) => {
            a.months().cmp(&b.months())
        }
        (Atomic::Duration(DayTimeDuration, a), Atomic::Duration(DayTimeDuration, b)) => {
            a.nanos().cmp(&b.nanos())
        }
        (Atomic::Binary(kind, a), Atomic::Binary(other, b)) if kind == other => a.cmp(b),
        _ => collation.compare(a.as_str()?, b.as_str()?),
    }))
}

/// `a eq b`, or `None` if the types cannot be compared. An untyped value counts as a string.
#[inline]
pub fn equal(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> Option<bool> {
    if let Some(a) = a.as_str() {
        return Some(collation.equal(a, b.as_str()?));
    }
    match (a, b) {
        (Atomic::QName(a), Atomic::QName(b)) => Some(a == b),
        (Atomic::Duration(_, a), Atomic::Duration(_, b)) => Some(a == b),
        (Atomic::Moment(kind, a), Atomic::Moment(other, b)) if kind == other => {
            Some(a.instant(timezone) == b.instant(timezone))
        }
        _ => Some(try_order(a, b, collation, timezone)? == Some(Ordering::Equal)),
    }
}

/// The order that `lt` and `gt` see: `None` for NaN. An untyped value counts as a string.
#[inline]
pub fn order(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> Result<Option<Ordering>> {
    try_order(a, b, collation, timezone).ok_or_else(|| incomparable(a, b))
}

/// As [`order`], with NaN equal to itself and before every other number. Promotion makes this
/// intransitive across numeric types, so sort with [`crate::SortKeys`].
#[inline]
pub fn sort_order(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> Result<Ordering> {
    Ok(order(a, b, collation, timezone)?.unwrap_or_else(|| b.is_nan().cmp(&a.is_nan())))
}

/// A value comparison. An untyped value counts as a string.
#[inline]
pub fn value_compare(
    op: Comparison,
    a: &Atomic,
    b: &Atomic,
    collation: &Collation,
    timezone: i16,
) -> Result<bool> {
    match op {
        Comparison::Eq | Comparison::Ne => {
            Ok(equal(a, b, collation, timezone).ok_or_else(|| incomparable(a, b))? == (op == Comparison::Eq))
        }
        _ => Ok(op.holds(order(a, b, collation, timezone)?)),
    }
}

/// A general comparison of two values. An untyped value takes its type from the other.
#[inline]
pub fn general_compare(
    op: Comparison,
    a: &Atomic,
    b: &Atomic,
    statics: &StaticContext,
    timezone: i16,
) -> Result<bool> {
    match (a, b) {
        (Atomic::Untyped(text), _) => compare_untyped(op, text, b, statics, timezone),
        (_, Atomic::Untyped(text)) => compare_untyped(op.flip(), text, a, statics, timezone),
        _ => value_compare(op, a, b, &statics.default_collation, timezone),
    }
}

/// A general comparison of untyped text, such as a node's, with a value.
#[inline]
pub fn compare_untyped(
    op: Comparison,
    text: &str,
    b: &Atomic,
    statics: &StaticContext,
    timezone: i16,
) -> Result<bool> {
    let collation = &statics.default_collation;
    if let Atomic::Untyped(other) | Atomic::String(other) | Atomic::OtherString(_, other) = b {
        return Ok(match op {
            Comparison::Eq => collation.equal(text, other),
            _ => op.holds(Some(collation.compare(text, other))),
        });
    }
    if let Some(number) = b.as_f64() {
        return Ok(op.holds(text_to_double(text)?.partial_cmp(&number)));
    }
    let kind = if b.kind() == AtomicType::DateTimeStamp { DateTime } else { b.kind() };
    value_compare(op, &cast(&Atomic::untyped(text), kind, statics)?, b, collation, timezone)
}
