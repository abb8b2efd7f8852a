//! The lexical forms of `xs:float` and `xs:double`.

use std::fmt::{self, Display, LowerExp};
use std::str::FromStr;

use crate::lexical;

/// Reads an `xs:double`, with any white space around it.
#[inline]
pub fn parse_double(text: &str) -> Option<f64> {
    parse(text)
}

#[inline]
pub(crate) fn parse<T: FromStr>(text: &str) -> Option<T> {
    let text = lexical::trim(text);
    // Rust reads the same numerals, but has more spellings of the special values.
    let valid = matches!(text.as_bytes(), [.., b'0'..=b'9' | b'.'] | b"INF" | b"+INF" | b"-INF" | b"NaN");
    if valid { text.parse().ok() } else { None }
}

/// Writes the shortest digits that read back as the same value.
pub(crate) fn write<T>(value: T, f: &mut fmt::Formatter<'_>) -> fmt::Result
where
    T: num_traits::Float + Display + LowerExp + From<f32>,
{
    if value.is_nan() {
        return f.write_str("NaN");
    }
    if value.is_infinite() {
        return f.write_str(if value.is_sign_negative() { "-INF" } else { "INF" });
    }
    let million: T = 1e6_f32.into();
    if value.is_zero() || (million.recip()..million).contains(&value.abs()) {
        return write!(f, "{value}");
    }
    let scientific = format!("{value:e}");
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or((&scientific, "0"));
    write!(f, "{mantissa}{}E{exponent}", if mantissa.contains('.') { "" } else { ".0" })
}
