//! Atomic values and their canonical forms.

use std::fmt::{self, Write};
use std::sync::Arc;

use axml_tree::Name;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};

use crate::{AtomicType, Decimal, Duration, Moment, Str, float};

/// An atomic value. `==` compares representations; the language's `eq` is [`crate::value_compare`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
// Every value carries this tag. A narrower one makes moves copy odd bytes, which stalls the processor.
#[repr(u32)]
pub enum Atomic {
    /// `xs:untypedAtomic`
    Untyped(Str),
    /// `xs:string`
    String(Str),
    /// `xs:anyURI`
    AnyUri(Str),
    /// A type derived from `xs:string`.
    OtherString(AtomicType, Str),
    /// `xs:boolean`
    Boolean(bool),
    /// An `xs:integer` that fits 64 bits.
    Integer(i64),
    /// A larger `xs:integer`, or a value of a type derived from it.
    OtherInteger(AtomicType, Decimal),
    /// `xs:decimal`
    Decimal(Decimal),
    /// `xs:float`
    Float(f32),
    /// `xs:double`
    Double(f64),
    /// `xs:QName`
    QName(Name),
    /// Any of the date and time types.
    Moment(AtomicType, Moment),
    /// Any of the three duration types.
    Duration(AtomicType, Duration),
    /// `xs:hexBinary` or `xs:base64Binary`
    Binary(AtomicType, Arc<[u8]>),
}

impl Atomic {
    /// An `xs:string`.
    #[inline]
    pub fn string(text: impl Into<Str>) -> Self {
        Self::String(text.into())
    }

    /// An `xs:untypedAtomic`.
    #[inline]
    pub fn untyped(text: impl Into<Str>) -> Self {
        Self::Untyped(text.into())
    }

    /// The `xs:integer` with this value, which must be whole.
    pub fn integer(value: Decimal) -> Self {
        match value.to_i64() {
            Some(small) => Self::Integer(small),
            None => Self::OtherInteger(AtomicType::Integer, value),
        }
    }

    /// The most specific type of the value.
    #[inline]
    pub fn kind(&self) -> AtomicType {
        match self {
            Self::Untyped(_) => AtomicType::Untyped,
            Self::String(_) => AtomicType::String,
            Self::AnyUri(_) => AtomicType::AnyUri,
            Self::Boolean(_) => AtomicType::Boolean,
            Self::Integer(_) => AtomicType::Integer,
            Self::Decimal(_) => AtomicType::Decimal,
            Self::Float(_) => AtomicType::Float,
            Self::Double(_) => AtomicType::Double,
            Self::QName(_) => AtomicType::QName,
            Self::OtherString(kind, _)
            | Self::OtherInteger(kind, _)
            | Self::Moment(kind, _)
            | Self::Duration(kind, _)
            | Self::Binary(kind, _) => *kind,
        }
    }

    /// The text of a string, an untyped value or a URI.
    #[inline]
    pub fn as_str(&self) -> Option<&str> {
        self.as_text().map(Str::as_str)
    }

    /// As [`Self::as_str`], for sharing.
    #[inline]
    pub fn as_text(&self) -> Option<&Str> {
        match self {
            Self::Untyped(text) | Self::String(text) | Self::AnyUri(text) | Self::OtherString(_, text) => {
                Some(text)
            }
            _ => None,
        }
    }

    /// Whether the value is a number.
    #[inline]
    pub fn is_numeric(&self) -> bool {
        matches!(
            self,
            Self::Integer(_) | Self::OtherInteger(..) | Self::Decimal(_) | Self::Float(_) | Self::Double(_)
        )
    }

    /// Whether the value is of `xs:integer` or a type derived from it.
    #[inline]
    pub fn is_integer(&self) -> bool {
        matches!(self, Self::Integer(_) | Self::OtherInteger(..))
    }

    /// Whether the value is a float or double NaN.
    #[inline]
    pub fn is_nan(&self) -> bool {
        match self {
            Self::Float(value) => value.is_nan(),
            Self::Double(value) => value.is_nan(),
            _ => false,
        }
    }

    /// Whether a number is other than zero and NaN.
    pub(crate) fn is_nonzero(&self) -> Option<bool> {
        match self {
            Self::OtherInteger(_, value) | Self::Decimal(value) => Some(!value.is_zero()),
            _ => self.as_f64().map(|value| value != 0.0 && !value.is_nan()),
        }
    }

    /// A value of an integer type, saturating at the ends of `i64`.
    #[inline]
    pub fn as_i64(&self) -> Option<i64> {
        match self {
            Self::Integer(value) => Some(*value),
            Self::OtherInteger(_, value) => {
                Some(value.to_i64().unwrap_or(if value.is_negative() { i64::MIN } else { i64::MAX }))
            }
            _ => None,
        }
    }

    /// An integer or a decimal, exactly.
    #[inline]
    pub fn as_decimal(&self) -> Option<Decimal> {
        match self {
            Self::Integer(value) => Some(Decimal::from(*value)),
            Self::OtherInteger(_, value) | Self::Decimal(value) => Some(value.clone()),
            _ => None,
        }
    }

    /// A number, promoted to a double.
    #[inline]
    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Integer(value) => Some(*value as f64),
            Self::Double(value) => Some(*value),
            Self::Float(value) => Some(f64::from(*value)),
            Self::OtherInteger(_, value) | Self::Decimal(value) => Some(value.to_f64()),
            _ => None,
        }
    }

    /// A number, converted to a float.
    pub fn as_f32(&self) -> Option<f32> {
        match self {
            Self::Integer(value) => Some(*value as f32),
            Self::Double(value) => Some(*value as f32),
            Self::Float(value) => Some(*value),
            Self::OtherInteger(_, value) | Self::Decimal(value) => Some(value.to_f32()),
            _ => None,
        }
    }

    /// The value as `fn:number` reads it: NaN where it cannot be cast to a double.
    #[inline]
    pub fn number(&self) -> f64 {
        match self {
            Self::Untyped(text) | Self::String(text) | Self::OtherString(_, text) => {
                float::parse_double(text)
            }
            Self::Boolean(value) => Some(f64::from(*value)),
            _ => self.as_f64(),
        }
        .unwrap_or(f64::NAN)
    }

    /// The value cast to a string.
    #[inline]
    pub fn to_str(&self) -> Str {
        match self {
            Self::Integer(value) => itoa::Buffer::new().format(*value).into(),
            _ => self.as_text().cloned().unwrap_or_else(|| ecow::eco_format!("{self}")),
        }
    }

    /// Appends the value cast to a string.
    #[inline]
    pub fn push_to(&self, out: &mut String) {
        match (self, self.as_str()) {
            (_, Some(text)) => out.push_str(text),
            (Self::Integer(value), _) => out.push_str(itoa::Buffer::new().format(*value)),
            _ => write!(out, "{self}").expect("a string accepts every write"),
        }
    }
}

impl fmt::Display for Atomic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Untyped(text) | Self::String(text) | Self::AnyUri(text) | Self::OtherString(_, text) => {
                f.write_str(text)
            }
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::OtherInteger(_, value) | Self::Decimal(value) => value.fmt(f),
            Self::Float(value) => float::write(*value, f),
            Self::Double(value) => float::write(*value, f),
            Self::QName(name) => name.fmt(f),
            Self::Moment(kind, moment) => moment.write(*kind, f),
            Self::Duration(kind, duration) => duration.write(*kind, f),
            Self::Binary(AtomicType::HexBinary, bytes) => {
                bytes.iter().try_for_each(|byte| write!(f, "{byte:02X}"))
            }
            Self::Binary(_, bytes) => base64::display::Base64Display::new(bytes, &BASE64_STANDARD).fmt(f),
        }
    }
}

/// Lets a Rust value become an atomic value, an item or a sequence.
macro_rules! convert {
    ($($source:ty => $build:expr,)*) => {$(
        impl From<$source> for Atomic {
            #[inline]
            fn from(value: $source) -> Self {
                $build(value)
            }
        }

        impl From<$source> for crate::Item {
            #[inline]
            fn from(value: $source) -> Self {
                Self::Atomic(value.into())
            }
        }
    )*};
}

convert! {
    bool => Self::Boolean,
    i64 => Self::Integer,
    usize => |count| Self::Integer(count as i64),
    f64 => Self::Double,
    Decimal => Self::Decimal,
    Str => Self::String,
    String => Self::string,
    &str => Self::string,
    std::borrow::Cow<'_, str> => |text: std::borrow::Cow<str>| Self::string(&*text),
    Name => Self::QName,
}
