//! Functions on numbers.

use axml_xdm::{Atomic, Decimal, Result, Rounding, Sequence, parse_double};

use crate::args::Args;
use crate::builtin::on_text;
use crate::{Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    on_text("fn:number([$arg as xs:anyAtomicType? := .]) as xs:double", |_, text, args| {
        Ok(args
            .optional_atomic(0)
            .map_or_else(|| parse_double(text).unwrap_or(f64::NAN), Atomic::number)
            .into())
    }),
    declare("fn:abs($arg as xs:numeric?) as xs:numeric?", |_, args| {
        Ok(args.optional_atomic(0).map(|number| apply(number, Decimal::abs, f64::abs)).into())
    }),
    declare("fn:ceiling($arg as xs:numeric?) as xs:numeric?", |_, args| round(args, Rounding::Ceiling)),
    declare("fn:floor($arg as xs:numeric?) as xs:numeric?", |_, args| round(args, Rounding::Floor)),
    declare("fn:round($arg as xs:numeric?[, $precision as xs:integer]) as xs:numeric?", |_, args| {
        round(args, Rounding::HalfCeiling)
    }),
    declare(
        "fn:round-half-to-even($arg as xs:numeric?[, $precision as xs:integer]) as xs:numeric?",
        |_, args| round(args, Rounding::HalfEven),
    ),
];

/// Applies an operation that keeps a number's primitive type, or `xs:integer`.
#[inline]
fn apply(number: &Atomic, exact: impl Fn(&Decimal) -> Decimal, floating: impl Fn(f64) -> f64) -> Atomic {
    match number {
        Atomic::Integer(value) => Atomic::integer(exact(&(*value).into())),
        Atomic::OtherInteger(_, value) => Atomic::integer(exact(value)),
        Atomic::Decimal(value) => Atomic::Decimal(exact(value)),
        Atomic::Float(value) => Atomic::Float(floating(f64::from(*value)) as f32),
        _ => Atomic::Double(floating(number.number())),
    }
}

fn round(args: &[Sequence], rounding: Rounding) -> Result<Sequence> {
    let precision = args.optional_integer(1).unwrap_or(0);
    let exact = |value: &Decimal| value.round(precision, rounding);
    let floating = |value| round_double(value, precision, rounding);
    match args.optional_atomic(0).map(|number| apply(number, exact, floating)) {
        // Rounding up may add a digit.
        Some(Atomic::Decimal(value)) => Ok(value.checked()?.into()),
        Some(Atomic::OtherInteger(_, value)) => Ok(Atomic::integer(value.checked()?).into()),
        other => Ok(other.into()),
    }
}

/// Rounds a double as the exact decimal that it is.
#[inline]
pub(crate) fn round_double(value: f64, precision: i64, rounding: Rounding) -> f64 {
    let rounded = match (precision, rounding) {
        (0, Rounding::Floor) => value.floor(),
        (0, Rounding::Ceiling) => value.ceil(),
        (0, Rounding::HalfEven) => value.round_ties_even(),
        (0, Rounding::HalfCeiling) => value.floor() + f64::from(value - value.floor() >= 0.5),
        _ => clear_of_ties(value, precision, rounding)
            .or_else(|| Decimal::from_f64(value).map(|exact| exact.round(precision, rounding).to_f64()))
            .unwrap_or(value),
    };
    rounded.copysign(value)
}

/// Scaling a double is inexact, which matters to the nearest number only near a tie.
fn clear_of_ties(value: f64, precision: i64, rounding: Rounding) -> Option<f64> {
    let (1..=15, Rounding::HalfCeiling | Rounding::HalfEven) = (precision, rounding) else { return None };
    let unit = 10_i64.pow(precision as u32) as f64;
    let scaled = value * unit;
    (scaled.abs() < 1e12 && (scaled - scaled.round()).abs() < 0.499).then(|| scaled.round() / unit)
}
