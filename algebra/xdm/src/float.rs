//! The lexical forms of `xs:float` and `xs:double`.

use std::fmt::{self, Display, LowerExp};
use std::str::FromStr;

use crate::lexical;

/// Reads an `xs:double`, with any white space around it.
#[inline]
pub fn parse_double(text: &str) -> Option<f64> {
    parse_short(text.as_bytes()).or_else(|| parse(text))
}

/// Up to 15 digits with an optional point. Both operands of the division are exact, so it rounds rightly.
#[inline]
fn parse_short(text: &[u8]) -> Option<f64> {
    const POWERS: [f64; 15] =
        [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14];
    if text.len() > 15 || !text.last()?.is_ascii_digit() {
        return None;
    }
    let (mut digits, mut places) = (0_i64, 0);
    for (at, byte) in text.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
            b'.' if places == 0 => places = text.len() - at - 1,
            _ => return None,
        }
    }
    Some(digits as f64 / POWERS[places])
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

#[cfg(test)]
#[test]
fn short_numerals_read_as_the_standard_library_reads_them() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let text: String =
            (0..random.usize(..18)).map(|_| char::from(b"01234567899.."[random.usize(..13)])).collect();
        assert_eq!(parse_double(&text), text.parse().ok(), "{text}");
    }
}
