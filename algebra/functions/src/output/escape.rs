//! Escaping and line breaks, for markup and JSON.

use std::fmt::Write;

use percent_encoding::{CONTROLS, utf8_percent_encode};

use super::charset::Charset;
use crate::normal_form::Form;

/// Where the first `special` byte is. A block is tested with no early exit, so that it takes one vector.
#[inline]
fn first_special(text: &str, special: impl Fn(u8) -> bool) -> Option<usize> {
    const BLOCK: usize = 16;
    let is_plain = |block: &&[u8; BLOCK]| !block.iter().fold(false, |any, &byte| any | special(byte));
    let plain = BLOCK * text.as_bytes().as_chunks().0.iter().take_while(is_plain).count();
    text.as_bytes()[plain..].iter().position(|&byte| special(byte)).map(|at| plain + at)
}

/// Appends `text`, handing each character whose first byte is `special` to `replace`, with the text after it.
#[inline]
pub(super) fn push_escaped(
    mut text: &str,
    out: &mut String,
    special: impl Fn(u8) -> bool,
    mut replace: impl FnMut(char, &str, &mut String),
) {
    while let Some(at) = first_special(text, &special) {
        out.push_str(&text[..at]);
        let mut chars = text[at..].chars();
        if let Some(c) = chars.next() {
            replace(c, chars.as_str(), out);
        }
        text = chars.as_str();
    }
    out.push_str(text);
}

/// Starts a line. Indentation stops growing at some depth, so that output stays linear in the input.
pub(super) fn new_line(depth: usize, out: &mut String) {
    const SPACES: &str = "                                                                                ";
    out.push('\n');
    out.push_str(&SPACES[..SPACES.len().min(2 * depth)]);
}

/// Where in markup a text stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Place {
    Text,
    Attribute,
    HtmlAttribute,
}

/// Appends a text of markup.
pub(super) fn escape(text: &str, out: &mut String, charset: Charset, place: Place) {
    let special = |byte| {
        !(b' '..0x7F).contains(&byte) | (byte == b'<') | (byte == b'>') | (byte == b'&') | (byte == b'"')
    };
    push_escaped(text, out, special, |c, rest, out| match (c, place) {
        ('&', Place::HtmlAttribute) if rest.starts_with('{') => out.push(c),
        ('<' | '>', Place::HtmlAttribute) | ('"' | '\n' | '\t', Place::Text) => out.push(c),
        ('&', _) => out.push_str("&amp;"),
        ('<', _) => out.push_str("&lt;"),
        ('>', _) => out.push_str("&gt;"),
        ('"', _) => out.push_str("&quot;"),
        ('\u{A0}'.., _) if c != '\u{2028}' && charset.holds(c) => out.push(c),
        _ => drop(write!(out, "&#x{:X};", u32::from(c))),
    });
}

/// The value of an HTML attribute that holds a URI.
pub(super) fn escape_uri(uri: &str) -> String {
    utf8_percent_encode(&Form::C.normalize(uri), CONTROLS).collect()
}
