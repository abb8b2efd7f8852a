//! The pictures of dates and times: text, and markers such as `[MNn,*-3]`.

use axml_xdm::{Error, Result, lexical};

use super::digits::Digits;
use super::english::Case;
use super::integer::Numbering;
use super::timezone::Zone;

/// The greatest width that a marker may ask for.
const MAX_WIDTH: usize = 10_000;

pub(super) enum Piece {
    Text(String),
    Marker(Marker),
}

pub(super) struct Marker {
    pub component: char,
    pub style: Style,
    pub ordinal: bool,
    pub least: usize,
    /// For a year or a fraction, the most digits; for a name, the most letters.
    pub most: Option<usize>,
}

pub(super) enum Style {
    Number(Numbering),
    Name(Case),
    Fraction(Digits),
    Zone(Zone),
}

fn invalid(message: impl Into<String>) -> Error {
    Error::new("FOFD1340", message)
}

pub(super) fn parse(mut picture: &str) -> Result<Vec<Piece>> {
    let mut pieces = Vec::new();
    while let Some(at) = picture.find(['[', ']']) {
        let (text, rest) = picture.split_at(at);
        let doubled = rest.starts_with("[[") || rest.starts_with("]]");
        pieces.push(Piece::Text(if doubled { &picture[..=at] } else { text }.into()));
        if doubled {
            picture = &rest[2..];
            continue;
        }
        let closed = rest.strip_prefix('[').and_then(|rest| rest.split_once(']'));
        let (inside, after) =
            closed.ok_or_else(|| invalid("a bracket that is not part of a marker must be doubled"))?;
        let inside = inside.replace(lexical::is_space, "");
        pieces.push(Piece::Marker(marker(&inside).map_err(|error| error.with_code("FOFD1340"))?));
        picture = after;
    }
    pieces.push(Piece::Text(picture.into()));
    Ok(pieces)
}

/// The least and greatest widths.
fn widths(modifier: &str) -> Result<(Option<usize>, Option<usize>)> {
    let malformed = || invalid(format!("a width is `min` or `min-max`, each `*` or from 1 to {MAX_WIDTH}"));
    let bound = |text: &str| match text.parse() {
        _ if text == "*" => Ok(None),
        Ok(width @ 1..=MAX_WIDTH) if !text.starts_with('+') => Ok(Some(width)),
        _ => Err(malformed()),
    };
    let (least, most) = modifier.split_once('-').unwrap_or((modifier, "*"));
    let (least, most) = (bound(least)?, bound(most)?);
    if most.is_some() && least > most { Err(malformed()) } else { Ok((least, most)) }
}

fn marker(text: &str) -> Result<Marker> {
    let component = text.chars().next().filter(|&c| "YMDdFWwHhPmsfZzCE".contains(c));
    let component =
        component.ok_or_else(|| invalid(format!("[{text}] names no component of a date or time")))?;
    let (presentation, width) = text[1..].rsplit_once(',').map_or((&text[1..], None), |(p, w)| (p, Some(w)));
    let (least, mut most) = width.map(widths).transpose()?.unwrap_or_default();
    let least = least.unwrap_or(0);
    let token = presentation
        .strip_suffix(['a', 't', 'c', 'o'])
        .filter(|_| presentation != "a")
        .unwrap_or(presentation);
    let second = &presentation[token.len()..];
    let case = match token {
        "n" => Some(Case::Lower),
        "N" => Some(Case::Upper),
        "Nn" => Some(Case::Title),
        _ => None,
    };
    let style = match (component, case) {
        ('Z' | 'z', _) => Style::Zone(Zone::parse(token, second == "t")?),
        ('f', _) => {
            let mut digits = Digits::of_token(token.chars())?.unwrap_or(Digits::plain('0', 1));
            // A lone digit sets no limit.
            most = match width {
                Some(_) => most.map(|most| most.max(digits.least)),
                None => Some(digits.signs).filter(|&signs| signs > 1),
            };
            digits.least = digits.least.max(least);
            Style::Fraction(digits)
        }
        ('P' | 'C' | 'E', _) | ('M' | 'F', Some(_)) => Style::Name(case.unwrap_or(Case::Lower)),
        _ => match Numbering::parse(token)? {
            None if component == 'F' => Style::Name(Case::Lower),
            None => {
                let usual = if matches!(component, 'm' | 's') { 2 } else { 1 };
                Style::Number(Numbering::Digits(Digits::plain('0', least.max(usual))))
            }
            Some(Numbering::Digits(mut digits)) => {
                most = most.or(Some(digits.signs).filter(|&signs| signs > 1 && width.is_none()));
                digits.least = digits.least.max(least);
                Style::Number(Numbering::Digits(digits))
            }
            Some(numbering) => Style::Number(numbering),
        },
    };
    Ok(Marker { component, style, ordinal: second == "o", least, most })
}
