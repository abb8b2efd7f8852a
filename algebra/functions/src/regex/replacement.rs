//! The replacement string of `fn:replace`.

use axml_xdm::{Error, Result};
use smallvec::SmallVec;

use super::engine::Found;
use crate::strings::push;

enum Piece<'a> {
    Text(&'a str),
    Group(usize),
}

pub(super) struct Replacement<'a>(SmallVec<[Piece<'a>; 8]>);

impl<'a> Replacement<'a> {
    /// For a pattern with so many groups. In a `literal` one, `$` and `\` stand for themselves.
    pub(super) fn parse(mut text: &'a str, groups: usize, literal: bool) -> Result<Self> {
        let mut pieces = SmallVec::new();
        while let Some(at) = text.bytes().position(|byte| !literal && matches!(byte, b'$' | b'\\')) {
            pieces.extend((at > 0).then(|| Piece::Text(&text[..at])));
            let mut end = at + 2;
            match text.as_bytes()[at..] {
                [b'\\', b'\\' | b'$', ..] => pieces.push(Piece::Text(&text[at + 1..end])),
                [b'$', first @ b'0'..=b'9', ref more @ ..] => {
                    let mut group = usize::from(first - b'0');
                    for digit in more.iter().take_while(|byte| byte.is_ascii_digit()) {
                        let longer = group * 10 + usize::from(digit - b'0');
                        if longer > groups.max(9) {
                            break;
                        }
                        (group, end) = (longer, end + 1);
                    }
                    pieces.extend((group <= groups).then_some(Piece::Group(group)));
                }
                _ => {
                    let error =
                        Error::new("FORX0004", "a replacement has a `$` with no digit, or a lone `\\`");
                    return Err(error.with_hint("write `\\$` and `\\\\` for those characters"));
                }
            }
            text = &text[end..];
        }
        pieces.extend((!text.is_empty()).then_some(Piece::Text(text)));
        Ok(Self(pieces))
    }

    pub(super) fn uses_groups(&self) -> bool {
        self.0.iter().any(|piece| matches!(piece, Piece::Group(1..)))
    }

    pub(super) fn expand(&self, input: &str, found: &Found, out: &mut String) -> Result<()> {
        self.0.iter().try_for_each(|piece| match *piece {
            Piece::Text(text) => push(out, text),
            Piece::Group(group) => push(out, &input[found.group(group).unwrap_or_default()]),
        })
    }
}
