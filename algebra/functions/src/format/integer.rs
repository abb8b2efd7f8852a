//! `fn:format-integer`, whose format tokens the components of dates have too.

use axml_xdm::{Error, Item, Result, Sequence};

use super::digits::Digits;
use super::english::{self, Case};
use super::{Recent, cached};
use crate::Context;
use crate::args::Args;

const ROMAN: [(u64, &str); 13] = [
    (1000, "M"),
    (900, "CM"),
    (500, "D"),
    (400, "CD"),
    (100, "C"),
    (90, "XC"),
    (50, "L"),
    (40, "XL"),
    (10, "X"),
    (9, "IX"),
    (5, "V"),
    (4, "IV"),
    (1, "I"),
];

/// A way to write whole numbers.
#[derive(Debug)]
pub(super) enum Numbering {
    Digits(Digits),
    Letters(&'static str),
    Roman(Case),
    Words(Case),
    /// One character for each number from 1 to 20, starting with this.
    Enclosed(char),
}

impl Numbering {
    /// The numbering that a format token names, if it is one that is supported.
    pub(super) fn parse(token: &str) -> Result<Option<Self>> {
        Ok(Some(match token {
            "a" => Self::Letters("abcdefghijklmnopqrstuvwxyz"),
            "A" => Self::Letters("ABCDEFGHIJKLMNOPQRSTUVWXYZ"),
            "α" => Self::Letters("αβγδεζηθικλμνξοπρστυφχψω"),
            "Α" => Self::Letters("ΑΒΓΔΕΖΗΘΙΚΛΜΝΞΟΠΡΣΤΥΦΧΨΩ"),
            "i" => Self::Roman(Case::Lower),
            "I" => Self::Roman(Case::Upper),
            "w" => Self::Words(Case::Lower),
            "W" => Self::Words(Case::Upper),
            "Ww" => Self::Words(Case::Title),
            "①" => Self::Enclosed('①'),
            "⑴" => Self::Enclosed('⑴'),
            "⒈" => Self::Enclosed('⒈'),
            _ => {
                return Ok(
                    Digits::of_token(token.chars().rev())?.map(|digits| Self::Digits(digits.repeating()))
                );
            }
        }))
    }

    /// Writes a number given as ASCII digits. One beyond the numbering's range stays in digits.
    pub(super) fn write(&self, digits: &str, ordinal: bool, out: &mut String) {
        let start = out.len();
        let suffix = if ordinal { english::ordinal_suffix(digits.as_bytes()) } else { "" };
        if let Self::Digits(pattern) = self {
            pattern.write(digits.as_bytes(), out);
            return out.push_str(suffix);
        }
        match (self, digits.parse::<u64>()) {
            (Self::Letters(alphabet), Ok(mut number @ 1..)) => {
                let base = alphabet.chars().count() as u64;
                while let Some(before) = number.checked_sub(1) {
                    out.insert(start, alphabet.chars().nth((before % base) as usize).unwrap_or_default());
                    number = before / base;
                }
            }
            (Self::Roman(case), Ok(mut number @ 1..10_000)) => {
                for (value, numeral) in ROMAN {
                    out.extend(std::iter::repeat_n(numeral, (number / value) as usize));
                    number %= value;
                }
                case.apply(&mut out[start..]);
            }
            (Self::Words(case), Ok(number)) => {
                english::write_words(number, ordinal, out);
                case.apply(&mut out[start..]);
            }
            (Self::Enclosed(one), Ok(number @ 1..=20)) => out.extend((*one..).nth(number as usize - 1)),
            _ => out.extend([digits, suffix]),
        }
    }
}

/// The numbering, and whether it is ordinal.
fn parse_picture(picture: &str) -> Result<(Numbering, bool)> {
    let (token, modifier) = picture.rsplit_once(';').unwrap_or((picture, ""));
    let kind = modifier.strip_suffix(['a', 't']).unwrap_or(modifier);
    let is_variant =
        |text: &str| text.is_empty() || text.len() > 2 && text.starts_with('(') && text.ends_with(')');
    if token.is_empty() || !kind.is_empty() && !kind.strip_prefix(['c', 'o']).is_some_and(is_variant) {
        return Err(Error::new(
            "FODF1310",
            "expected a format token, then perhaps `;` and a modifier such as `o`",
        ));
    }
    let numbering = Numbering::parse(token)?.unwrap_or(Numbering::Digits(Digits::plain('0', 1)));
    Ok((numbering, kind.starts_with('o')))
}

pub(super) fn format_integer(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    thread_local!(static PICTURES: Recent<(), (Numbering, bool)> = Recent::default());
    let Some(value) = args.optional_atomic(0) else { return Ok(Item::from("").into()) };
    let (numbering, ordinal) = &*cached(&PICTURES, args.str(1), &(), || parse_picture(args.str(1)))?;
    let text = value.to_str();
    let (sign, digits) = text.split_at(usize::from(text.starts_with('-')));
    let mut out = String::with_capacity(64) + sign;
    numbering.write(digits, *ordinal, &mut out);
    Ok(Item::from(out).into())
}
