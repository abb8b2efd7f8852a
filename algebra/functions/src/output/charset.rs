//! The last steps of serialization: character maps, Unicode normalization and the encoding.

use std::borrow::Cow;

use axml_formats::Encoding;
use axml_xdm::{Error, Result};

use super::{Parameters, room};

/// An output encoding.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Charset {
    #[default]
    Utf8,
    Utf16 {
        little_endian: bool,
    },
    /// One byte a code point, up to this one: ASCII or Latin-1.
    UpTo(char),
    Other(&'static Encoding),
}

impl Charset {
    /// The web's standard takes ASCII and Latin-1 for Windows-1252, so the label counts too.
    pub fn of(encoding: &'static Encoding, label: &str) -> Self {
        let label = label.to_ascii_lowercase();
        match encoding.name() {
            "UTF-8" => Charset::Utf8,
            "UTF-16LE" | "UTF-16BE" => Charset::Utf16 { little_endian: label.ends_with("le") },
            "windows-1252" if label.ends_with("ascii") => Charset::UpTo('\x7F'),
            "windows-1252" if !label.ends_with("1252") => Charset::UpTo('\u{FF}'),
            _ => Charset::Other(encoding),
        }
    }

    #[inline]
    pub fn holds(self, c: char) -> bool {
        match self {
            Charset::Utf8 | Charset::Utf16 { .. } => true,
            Charset::UpTo(last) => c <= last,
            Charset::Other(encoding) => c.is_ascii() || !encoding.encode(c.encode_utf8(&mut [0; 4])).2,
        }
    }

    /// Fails on a character that the encoding lacks, in a place where no reference can stand for it.
    pub fn check(self, text: &str) -> Result<()> {
        if self == Charset::Utf8 {
            return Ok(());
        }
        match text.chars().find(|&c| !self.holds(c)) {
            Some(c) => Err(Error::new("SERE0008", format!("the output encoding has no {c:?}"))),
            None => Ok(()),
        }
    }

    /// The bytes of a text that has passed [`Self::check`].
    pub fn encode(self, text: &str) -> Cow<'_, [u8]> {
        match self {
            Charset::Utf8 => text.as_bytes().into(),
            Charset::Utf16 { little_endian: true } => {
                text.encode_utf16().flat_map(u16::to_le_bytes).collect()
            }
            Charset::Utf16 { .. } => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
            Charset::UpTo(_) => text.chars().map(|c| c as u8).collect(),
            Charset::Other(encoding) => encoding.encode(text).0,
        }
    }
}

impl Parameters {
    #[inline]
    pub(super) fn normalized<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.normalization_form.map_or(text.into(), |form| form.normalize(text))
    }

    /// Appends `text`: mapped characters as their strings, and the rest, normalized, through `escape`.
    #[inline]
    pub(super) fn expand(&self, mut text: &str, out: &mut String, mut escape: impl FnMut(&str, &mut String)) {
        let mapped = |(at, c): (usize, char)| Some((at, c, self.character_map.get(&c)?));
        while !self.character_map.is_empty()
            && let Some((at, c, replacement)) = text.char_indices().find_map(mapped)
        {
            // The rest would be wasted: whoever looks at the length next refuses it.
            if room::check(out.len()).is_err() {
                return;
            }
            escape(&self.normalized(&text[..at]), out);
            out.push_str(replacement);
            text = &text[at + c.len_utf8()..];
        }
        escape(&self.normalized(text), out);
    }
}
