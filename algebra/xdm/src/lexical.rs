//! White space, characters and names, as XML 1.0 defines them.

use std::borrow::Cow;

/// Whether the character is XML white space.
#[inline]
pub fn is_space(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r')
}

/// Whether the character may appear in a document.
#[inline]
pub fn is_char(c: char) -> bool {
    matches!(c, '\t' | '\n' | '\r' | ' '..='\u{FFFD}' | '\u{10000}'..)
}

/// The text without white space at its ends.
#[inline]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [(b'!'..), .., (b'!'..)] | [(b'!'..)] => text,
        _ => text.trim_matches(is_space),
    }
}

/// The runs of text between white space.
pub fn words(text: &str) -> impl Iterator<Item = &str> {
    // This also splits at a form feed, which XML does not allow in text.
    text.split_ascii_whitespace()
}

/// What `fn:normalize-space` gives.
pub fn collapse(text: &str) -> Cow<'_, str> {
    let text = trim(text);
    let pairs = text.bytes().zip(text.bytes().skip(1));
    if !pairs.fold(false, |loose, (a, b)| loose | (a < b' ') | ((a == b' ') & (b == b' '))) {
        return Cow::Borrowed(text);
    }
    let mut out = String::with_capacity(text.len() + 1);
    for word in words(text) {
        out.push_str(word);
        out.push(' ');
    }
    out.pop();
    Cow::Owned(out)
}

/// Whether the character can start a name without a colon.
#[inline]
pub fn is_name_start(c: char) -> bool {
    matches!(c, 'a'..='z' | 'A'..='Z' | '_' | '\u{C0}'..='\u{D6}' | '\u{D8}'..='\u{F6}' | '\u{F8}'..='\u{2FF}'
        | '\u{370}'..='\u{37D}' | '\u{37F}'..='\u{1FFF}' | '\u{200C}'..='\u{200D}' | '\u{2070}'..='\u{218F}'
        | '\u{2C00}'..='\u{2FEF}' | '\u{3001}'..='\u{D7FF}' | '\u{F900}'..='\u{FDCF}' | '\u{FDF0}'..='\u{FFFD}'
        | '\u{10000}'..='\u{EFFFF}')
}

/// Whether the character can continue a name without a colon.
#[inline]
pub fn is_name_char(c: char) -> bool {
    is_name_start(c)
        || matches!(c, '0'..='9' | '-' | '.' | '\u{B7}' | '\u{300}'..='\u{36F}' | '\u{203F}'..='\u{2040}')
}

/// Whether the text is a name without a colon.
pub fn is_ncname(text: &str) -> bool {
    text.starts_with(is_name_start) && text.chars().all(is_name_char)
}

/// Whether the text is one or more name characters or colons.
pub fn is_nmtoken(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c == ':' || is_name_char(c))
}

/// Whether the text is a name, in which colons count as letters.
pub fn is_name(text: &str) -> bool {
    text.starts_with(|c| c == ':' || is_name_start(c)) && is_nmtoken(text)
}

/// The prefix (empty if there is none) and local part of a lexical QName.
pub fn split_qname(text: &str) -> Option<(&str, &str)> {
    match text.split_once(':') {
        Some((prefix, local)) => (is_ncname(prefix) && is_ncname(local)).then_some((prefix, local)),
        None => is_ncname(text).then_some(("", text)),
    }
}

/// Whether every character is an ASCII digit, as in the empty text.
#[inline]
pub(crate) fn all_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Removes the digits at the start of the text, and gives them.
pub(crate) fn take_digits<'a>(text: &mut &'a str) -> &'a str {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    *text = rest;
    digits
}

/// Removes a character from the start of the text, if it is there.
#[inline]
pub(crate) fn eat(text: &mut &str, c: char) -> bool {
    text.strip_prefix(c).map(|rest| *text = rest).is_some()
}

/// Removes a point and its digits, if any, and gives them as nanoseconds. Finer digits are dropped.
pub(crate) fn take_nanos(text: &mut &str) -> Option<u32> {
    if !eat(text, '.') {
        return Some(0);
    }
    let digits = take_digits(text);
    let nine = digits.bytes().chain(std::iter::repeat(b'0')).take(9);
    (!digits.is_empty()).then(|| nine.fold(0, |nanos, digit| nanos * 10 + u32::from(digit - b'0')))
}

/// Writes nanoseconds as a point and its significant digits, or nothing for zero.
pub(crate) fn write_nanos(nanos: u32, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
    if nanos == 0 { Ok(()) } else { write!(f, ".{}", ecow::eco_format!("{nanos:09}").trim_end_matches('0')) }
}

/// The value of a decimal digit of any script.
pub fn digit_value(c: char) -> Option<u32> {
    use icu_properties::{CodePointMapData, props::GeneralCategory};
    if c.is_ascii() {
        return c.to_digit(10);
    }
    // Unicode encodes digits in runs of ten from zero, and some runs adjoin.
    let is_digit =
        |&c: &char| CodePointMapData::<GeneralCategory>::new().get(c) == GeneralCategory::DecimalNumber;
    let run = ('\0'..=c).rev().take_while(is_digit).count() as u32;
    Some(run.checked_sub(1)? % 10)
}
