//! The arithmetic operators, on numbers, durations, dates and times.

use std::fmt;

use num_traits::Float;

use crate::AtomicType::{self, Date, DateTime, DayTimeDuration, Time, YearMonthDuration};
use crate::cast::text_to_double;
use crate::{Atomic, Decimal, Duration, Error, Number, Result, Rounding};

/// A binary arithmetic operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arithmetic {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `div`
    Divide,
    /// `idiv`
    IntegerDivide,
    /// `mod`
    Modulo,
}

use Arithmetic::{Add, Divide, IntegerDivide, Modulo, Multiply, Subtract};

impl Arithmetic {
    /// The operator as a query writes it.
    pub fn symbol(self) -> &'static str {
        match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "div",
            IntegerDivide => "idiv",
            Modulo => "mod",
        }
    }
}

impl fmt::Display for Arithmetic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.symbol())
    }
}

/// `a op b`, reading an untyped operand as a double.
#[inline]
pub fn arithmetic(op: Arithmetic, a: &Atomic, b: &Atomic, timezone: i16) -> Result<Atomic> {
    match Number::of(a).zip(Number::of(b)).and_then(|(a, b)| a.apply(op, b)) {
        Some(number) => Ok(number.into()),
        None => mixed(op, a, b, timezone),
    }
}

fn mixed(op: Arithmetic, a: &Atomic, b: &Atomic, timezone: i16) -> Result<Atomic> {
    let outcome = match (a, b) {
        (Atomic::Decimal(x), Atomic::Decimal(y)) => return exact(op, x, y, false),
        (Atomic::Decimal(x), Atomic::Integer(y)) => return exact(op, x, &(*y).into(), false),
        (Atomic::Integer(x), Atomic::Decimal(y)) => return exact(op, &(*x).into(), y, false),
        (Atomic::Untyped(text), Atomic::Decimal(y)) => {
            return floating(op, text_to_double(text)?, y.to_f64(), Atomic::Double);
        }
        (Atomic::Untyped(text), _) => return arithmetic(op, &text_to_double(text)?.into(), b, timezone),
        (_, Atomic::Untyped(text)) => return arithmetic(op, a, &text_to_double(text)?.into(), timezone),
        (Atomic::Moment(..) | Atomic::Duration(..), _) | (_, Atomic::Moment(..) | Atomic::Duration(..)) => {
            temporal(op, a, b, timezone)
        }
        (Atomic::Double(_), _) | (_, Atomic::Double(_)) => {
            a.as_f64().zip(b.as_f64()).map(|(x, y)| floating(op, x, y, Atomic::Double))
        }
        (Atomic::Float(_), _) | (_, Atomic::Float(_)) => {
            a.as_f32().zip(b.as_f32()).map(|(x, y)| floating(op, x, y, Atomic::Float))
        }
        _ => a
            .as_decimal()
            .zip(b.as_decimal())
            .map(|(x, y)| exact(op, &x, &y, a.is_integer() && b.is_integer())),
    };
    outcome.unwrap_or_else(|| {
        Err(Error::new("XPTY0004", format!("cannot compute {} {op} {}", a.kind(), b.kind())))
    })
}

fn exact(op: Arithmetic, a: &Decimal, b: &Decimal, integers: bool) -> Result<Atomic> {
    let value = match op {
        Add => a.plus(b),
        Subtract => a.minus(b),
        Multiply => a.times(b),
        Modulo => a.remainder(b),
        Divide => return a.divide(b).map(Atomic::Decimal),
        IntegerDivide => return a.quotient(b, 0, Rounding::Truncate).map(Atomic::integer),
    }?;
    Ok(if integers { Atomic::integer(value) } else { Atomic::Decimal(value) })
}

/// `None` for `idiv`, which gives an integer.
#[inline(always)]
pub(crate) fn inexact<T: Float>(op: Arithmetic, a: T, b: T) -> Option<T> {
    Some(match op {
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        Modulo => a % b,
        IntegerDivide => return None,
    })
}

#[inline]
fn floating<T: Float + Into<f64>>(op: Arithmetic, a: T, b: T, wrap: impl Fn(T) -> Atomic) -> Result<Atomic> {
    match inexact(op, a, b) {
        Some(value) => Ok(wrap(value)),
        None if b.is_zero() => Err(Error::new("FOAR0001", "division by zero")),
        None => {
            let whole = Decimal::from_f64((a / b).trunc().into()).map(Atomic::integer);
            whole.ok_or_else(|| Error::new("FOAR0002", "the quotient is not a finite number"))
        }
    }
}

/// `None` if the operator is not defined on these types.
fn temporal(op: Arithmetic, a: &Atomic, b: &Atomic, timezone: i16) -> Option<Result<Atomic>> {
    let sign = if op == Subtract { -1 } else { 1 };
    Some(match (op, a, b) {
        (Add, Atomic::Duration(..), Atomic::Moment(..)) => return temporal(op, b, a, timezone),
        (Multiply, _, Atomic::Duration(..)) if a.is_numeric() => return temporal(op, b, a, timezone),
        (Add | Subtract, Atomic::Moment(kind, moment), Atomic::Duration(unit, duration)) => {
            let kind = kind.primitive();
            let duration = match (kind, unit) {
                (Date | DateTime, YearMonthDuration | DayTimeDuration) => *duration,
                (Time, DayTimeDuration) => {
                    Duration::new(0, duration.nanos() % (86_400 * crate::SECOND)).ok()?
                }
                _ => return None,
            };
            moment.plus(duration, sign).map(|moved| Atomic::Moment(kind, moved.restrict(kind)))
        }
        (Subtract, Atomic::Moment(kind, x), Atomic::Moment(other, y))
            if kind.primitive() == other.primitive()
                && matches!(kind.primitive(), Date | Time | DateTime) =>
        {
            sized(DayTimeDuration, x.instant(timezone) - y.instant(timezone))
        }
        (_, Atomic::Duration(kind @ (YearMonthDuration | DayTimeDuration), x), _) => match (op, b) {
            (Add | Subtract, Atomic::Duration(other, y)) if kind == other => {
                sized(*kind, size(*x) + i128::from(sign) * size(*y))
            }
            (Divide, Atomic::Duration(other, y)) if kind == other => {
                Decimal::new(size(*x), 0).divide(&Decimal::new(size(*y), 0)).map(Atomic::Decimal)
            }
            (Multiply | Divide, _) if b.is_numeric() => {
                scale(op, size(*x), b).and_then(|size| sized(*kind, size))
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// The months or the nanoseconds of a duration that has only one of the two.
fn size(duration: Duration) -> i128 {
    i128::from(duration.months()) + duration.nanos()
}

fn sized(kind: AtomicType, size: i128) -> Result<Atomic> {
    let duration = if kind == YearMonthDuration { Duration::new(size, 0) } else { Duration::new(0, size) };
    Ok(Atomic::Duration(kind, duration?))
}

fn scale(op: Arithmetic, size: i128, factor: &Atomic) -> Result<i128> {
    if factor.is_nan() {
        return Err(Error::new("FOCA0005", "a duration cannot be scaled by NaN"));
    }
    // The shortest digits of a double are what its author meant: 2.1, and not 2.100000000000000088.
    let finite = factor.as_decimal().or_else(|| Decimal::parse(&factor.number().to_string()));
    let size = Decimal::new(size, 0);
    let scaled = match (op, finite) {
        (Multiply, Some(factor)) => {
            size.times(&factor).ok().map(|exact| exact.round(0, Rounding::HalfCeiling))
        }
        (Multiply, None) => None,
        (_, Some(divisor)) => size.quotient(&divisor, 0, Rounding::HalfCeiling).ok(),
        (_, None) => Some(Decimal::ZERO),
    };
    scaled.and_then(|scaled| scaled.to_i128()).ok_or_else(Duration::overflow)
}

/// Unary `+`: the number itself, or an untyped value as a double.
pub fn numeric_operand(value: &Atomic) -> Result<Atomic> {
    match value {
        Atomic::Untyped(text) => text_to_double(text).map(Atomic::Double),
        _ if value.is_numeric() => Ok(value.clone()),
        _ => Err(not_a_number(value)),
    }
}

/// Unary `-`.
pub fn negate(value: &Atomic) -> Result<Atomic> {
    Ok(match value {
        Atomic::Untyped(text) => Atomic::Double(-text_to_double(text)?),
        Atomic::Integer(value) => Atomic::integer(Decimal::new(-i128::from(*value), 0)),
        Atomic::OtherInteger(_, value) => Atomic::integer(value.negate()),
        Atomic::Decimal(value) => Atomic::Decimal(value.negate()),
        Atomic::Float(value) => Atomic::Float(-value),
        Atomic::Double(value) => Atomic::Double(-value),
        _ => return Err(not_a_number(value)),
    })
}

fn not_a_number(value: &Atomic) -> Error {
    Error::new("XPTY0004", format!("expected a number, found {}", value.kind()))
}
