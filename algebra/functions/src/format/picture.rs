//! The pictures of `fn:format-number`.

use axml_xdm::{DecimalFormat, Error, Result};

use super::digits::Digits;

/// How to write the numbers of one sign.
#[derive(Clone)]
pub(super) struct SubPicture {
    pub prefix: String,
    pub suffix: String,
    pub whole: Digits,
    /// Its `signs` is the most digits to show.
    pub fraction: Digits,
    /// The number of digits before the point in a mantissa, and the exponent's pattern.
    pub exponent: Option<(usize, Digits)>,
    /// The power of ten that a percent or per-mille sign multiplies by.
    pub shift: i32,
}

fn invalid<T>(message: &str) -> Result<T> {
    Err(Error::new("FODF1310", message))
}

/// The sub-pictures for positive and for negative numbers.
pub(super) fn parse(picture: &str, format: &DecimalFormat) -> Result<[SubPicture; 2]> {
    let mut parts = picture.split(format.pattern_separator).map(|part| sub_picture(part, format));
    match (parts.next(), parts.next(), parts.next()) {
        (Some(positive), Some(negative), None) => Ok([positive?, negative?]),
        (Some(positive), None, _) => {
            let positive = positive?;
            let negative = SubPicture {
                prefix: format!("{}{}", format.minus_sign, positive.prefix),
                ..positive.clone()
            };
            Ok([positive, negative])
        }
        _ => invalid("there are more than two sub-pictures"),
    }
}

fn sub_picture(text: &str, format: &DecimalFormat) -> Result<SubPicture> {
    let is_digit = |c: char| u32::from(c).wrapping_sub(format.zero_digit.into()) < 10;
    let is_sign = |c: char| is_digit(c) || c == format.digit;
    let is_active = |c: char| is_sign(c) || c == format.decimal_separator || c == format.grouping_separator;
    let (prefix, rest) = text.split_at(text.find(is_active).unwrap_or(text.len()));
    let (body, suffix) = rest.split_at(rest.trim_end_matches(|c| !is_active(c)).len());
    let (mantissa, exponent) =
        body.split_once(format.exponent_separator).map_or((body, None), |(m, e)| (m, Some(e)));
    let (whole, fraction) = mantissa.split_once(format.decimal_separator).unwrap_or((mantissa, ""));
    let shift = match text
        .chars()
        .filter(|&c| c == format.percent || c == format.per_mille)
        .collect::<Vec<_>>()[..]
    {
        [] => 0,
        [sign] if exponent.is_none() => 2 + i32::from(sign == format.per_mille),
        _ => return invalid("a percent or per-mille sign excludes another, and an exponent"),
    };
    if !mantissa.contains(is_sign) {
        return invalid("there is no digit");
    } else if !mantissa.chars().all(is_active) || fraction.contains(format.decimal_separator) {
        return invalid(
            "only digits, grouping separators and one decimal separator may stand among the digits",
        );
    } else if exponent.is_some_and(|exponent| !exponent.chars().all(is_digit)) {
        return invalid("an exponent has only mandatory digits");
    }
    let (optional, separator) = (format.digit, Some(format.grouping_separator));
    let mut whole = Digits::parse(whole.chars().rev(), optional, separator)?.repeating();
    let mut fraction = Digits::parse(fraction.chars(), optional, separator)?;
    (whole.zero, fraction.zero) = (format.zero_digit, format.zero_digit);
    let exponent =
        exponent.map(|digits| (whole.least, Digits::plain(format.zero_digit, digits.chars().count())));
    // Something must be shown of zero.
    if whole.least == 0 && fraction.signs == 0 {
        match exponent {
            Some(_) => (fraction.least, fraction.signs) = (1, 1),
            None => whole.least = 1,
        }
    }
    if exponent.is_some() && whole.least == 0 && whole.signs > 0 {
        whole.least = 1;
    }
    if whole.least == 0 && fraction.least == 0 {
        fraction.least = 1;
    }
    Ok(SubPicture { prefix: prefix.into(), suffix: suffix.into(), whole, fraction, exponent, shift })
}
