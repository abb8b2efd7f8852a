//! `cast as`, between all the built-in types.

use axml_tree::Name;
use base64::prelude::{BASE64_STANDARD, Engine};

use crate::AtomicType as T;
use crate::error::quoted;
use crate::{
    Atomic, AtomicType, Decimal, Duration, Error, Moment, Result, Rounding, Sequence, StaticContext, Str,
    float, lexical,
};

/// `value cast as target`, or `target?` if `optional`. The target may be a list type.
pub fn cast_sequence(
    value: &Sequence,
    target: AtomicType,
    optional: bool,
    statics: &StaticContext,
) -> Result<Sequence> {
    let Some(value) = value.atomize_optional()? else {
        let error = || Error::new("XPTY0004", format!("cannot cast the empty sequence to {target}"));
        return optional.then(Sequence::empty).ok_or_else(error);
    };
    let Some(member) = target.list_member() else { return cast(&value, target, statics).map(Sequence::from) };
    let text =
        value.as_str().filter(|_| value.kind() != T::AnyUri).ok_or_else(|| impossible(&value, target))?;
    let members: Sequence =
        lexical::words(text).map(|word| from_text(word, member)).collect::<Result<_>>()?;
    if members.is_empty() { Err(invalid(text, target)) } else { Ok(members) }
}

/// `value cast as target`. The static context resolves the prefix of a QName.
#[inline]
pub fn cast(value: &Atomic, target: AtomicType, statics: &StaticContext) -> Result<Atomic> {
    match (value, target) {
        _ if value.kind() == target => Ok(value.clone()),
        (_, T::String) => Ok(Atomic::String(value.to_str())),
        (_, T::Untyped) => Ok(Atomic::Untyped(value.to_str())),
        (Atomic::Untyped(text) | Atomic::String(text) | Atomic::OtherString(_, text), _) => match target {
            T::QName => qname(text, statics),
            _ => from_text(text, target),
        },
        _ => convert(value, target),
    }
}

#[cold]
fn invalid(text: &str, target: AtomicType) -> Error {
    Error::new("FORG0001", format!("{} is not a valid {target}", quoted(text)))
}

#[cold]
fn impossible(value: &Atomic, target: AtomicType) -> Error {
    Error::new("XPTY0004", format!("cannot cast {} to {target}", value.kind()))
}

/// Text cast to a double, or `FORG0001`.
#[inline]
pub fn text_to_double(text: &str) -> Result<f64> {
    float::parse_double(text).ok_or_else(|| invalid(text, T::Double))
}

fn qname(text: &str, statics: &StaticContext) -> Result<Atomic> {
    let (prefix, local) = lexical::split_qname(lexical::trim(text)).ok_or_else(|| invalid(text, T::QName))?;
    let unbound = || Error::new("FONS0004", format!("the prefix {} is not declared", quoted(prefix)));
    Ok(Name::new(prefix, statics.namespace(prefix).ok_or_else(unbound)?, local).into())
}

/// Text cast to any atomic type but `xs:QName`, which needs a static context.
#[inline]
pub fn from_text(text: &str, target: AtomicType) -> Result<Atomic> {
    try_from_text(text, target)?.ok_or_else(|| invalid(text, target))
}

/// As [`from_text`], with `None` for text that is not of the type's form.
pub fn try_from_text(original: &str, target: AtomicType) -> Result<Option<Atomic>> {
    let text = lexical::trim(original);
    Ok(match target.primitive() {
        T::Double | T::Numeric => float::parse_double(text).map(Atomic::Double),
        T::Float => float::parse(text).map(Atomic::Float),
        T::Decimal if target == T::Decimal => Decimal::read(text).transpose()?.map(Atomic::Decimal),
        T::Decimal => match text.parse() {
            Ok(small) if target == T::Integer => Some(Atomic::Integer(small)),
            _ if text.contains('.') => None,
            _ => Decimal::read(text).transpose()?.and_then(|value| integer(value, target)),
        },
        T::String => string(original, target),
        T::Untyped | T::AnyAtomic => Some(Atomic::untyped(original)),
        T::AnyUri => Some(Atomic::AnyUri(Str::from(&*lexical::collapse(text)))),
        T::Boolean => match text {
            "true" | "1" => Some(true.into()),
            "false" | "0" => Some(false.into()),
            _ => None,
        },
        T::Duration => {
            Duration::parse(target, text).transpose()?.map(|value| Atomic::Duration(target, value))
        }
        T::DateTime | T::Date | T::Time | T::GYearMonth | T::GYear | T::GMonthDay | T::GDay | T::GMonth => {
            Moment::parse(target, text).transpose()?.and_then(|value| moment(value, target))
        }
        T::HexBinary => hex(text).map(|bytes| Atomic::Binary(target, bytes.into())),
        T::Base64Binary => {
            let bytes = BASE64_STANDARD.decode(lexical::words(text).collect::<String>());
            bytes.ok().map(|bytes| Atomic::Binary(target, bytes.into()))
        }
        T::QName | T::Notation => {
            return Err(Error::new("XPTY0117", format!("an untyped value cannot stand for an {target}")));
        }
        _ => None,
    })
}

fn string(text: &str, target: AtomicType) -> Option<Atomic> {
    let text = match target {
        T::String => return Some(Atomic::string(text)),
        T::NormalizedString => text.replace(lexical::is_space, " ").into(),
        _ => lexical::collapse(text),
    };
    let valid = match target {
        T::NormalizedString | T::Token => true,
        T::Language => text.split('-').enumerate().all(|(index, part)| {
            (1..=8).contains(&part.len())
                && part.bytes().all(|c| c.is_ascii_alphabetic() || index > 0 && c.is_ascii_digit())
        }),
        T::NmToken => lexical::is_nmtoken(&text),
        T::Name => lexical::is_name(&text),
        _ => lexical::is_ncname(&text),
    };
    valid.then(|| Atomic::OtherString(target, Str::from(&*text)))
}

fn hex(text: &str) -> Option<Vec<u8>> {
    let digit = |byte: &u8| char::from(*byte).to_digit(16).map(|digit| digit as u8);
    text.as_bytes().chunks(2).map(|pair| Some(digit(pair.first()?)? << 4 | digit(pair.get(1)?)?)).collect()
}

/// A whole number as a value of an integer type, if it is in range.
fn integer(value: Decimal, target: AtomicType) -> Option<Atomic> {
    let n = value.to_i128().unwrap_or(if value.is_negative() { i128::MIN } else { i128::MAX });
    let fits = match target {
        T::NonPositiveInteger => n <= 0,
        T::NegativeInteger => n < 0,
        T::NonNegativeInteger => n >= 0,
        T::PositiveInteger => n > 0,
        T::Long => i64::try_from(n).is_ok(),
        T::Int => i32::try_from(n).is_ok(),
        T::Short => i16::try_from(n).is_ok(),
        T::Byte => i8::try_from(n).is_ok(),
        T::UnsignedLong => u64::try_from(n).is_ok(),
        T::UnsignedInt => u32::try_from(n).is_ok(),
        T::UnsignedShort => u16::try_from(n).is_ok(),
        T::UnsignedByte => u8::try_from(n).is_ok(),
        _ => return Some(Atomic::integer(value)),
    };
    fits.then_some(Atomic::OtherInteger(target, value))
}

fn moment(value: Moment, target: AtomicType) -> Option<Atomic> {
    (target != T::DateTimeStamp || value.timezone().is_some()).then_some(Atomic::Moment(target, value))
}

/// Casts a value that is not a string.
fn convert(value: &Atomic, target: AtomicType) -> Result<Atomic> {
    let converted = match (value, target.primitive()) {
        (_, T::String) => return from_text(&value.to_str(), target),
        (_, T::Error) => None,
        (Atomic::Boolean(_), T::Numeric) => return convert(value, T::Double),
        (Atomic::Boolean(truth), T::Double | T::Float | T::Decimal) => {
            return convert(&i64::from(*truth).into(), target);
        }
        (_, T::Numeric) if value.is_numeric() => Some(value.clone()),
        (_, T::Boolean) if value.is_numeric() => value.is_nonzero().map(Atomic::Boolean),
        (_, T::Double) if value.is_numeric() => value.as_f64().map(Atomic::Double),
        (_, T::Float) if value.is_numeric() => value.as_f32().map(Atomic::Float),
        (_, T::Decimal) if value.is_numeric() => {
            let double = || if target == T::Decimal { value.number() } else { value.number().trunc() };
            let exact = value.as_decimal().or_else(|| Decimal::from_f64(double()));
            let exact =
                exact.ok_or_else(|| Error::new("FOCA0002", format!("cannot cast {value} to {target}")))?;
            match target {
                T::Decimal => Some(Atomic::Decimal(exact)),
                _ => integer(exact.round(0, Rounding::Truncate), target),
            }
        }
        (Atomic::Duration(_, duration), T::Duration) => {
            Some(Atomic::Duration(target, duration.restrict(target)))
        }
        (Atomic::Binary(_, bytes), T::HexBinary | T::Base64Binary) => {
            Some(Atomic::Binary(target, bytes.clone()))
        }
        (Atomic::Moment(T::DateTime | T::DateTimeStamp, whole), T::Time)
        | (
            Atomic::Moment(T::DateTime | T::DateTimeStamp | T::Date, whole),
            T::DateTime | T::Date | T::GYearMonth | T::GYear | T::GMonthDay | T::GDay | T::GMonth,
        ) => moment(whole.restrict(target), target),
        _ => return Err(impossible(value, target)),
    };
    converted.ok_or_else(|| invalid(&value.to_str(), target))
}
