//! Cuts text into tokens with quick-xml, a batch at a time.

use std::io::Read;

use quick_xml::errors::{Error, IllFormedError, SyntaxError};
use quick_xml::events::Event;

use super::cursor::{BARE_AMPERSAND, Fault};
use super::decode::Characters;
use crate::{Cause, Position, ReadError};

/// The longest tag, comment, CDATA section, processing instruction or DOCTYPE, in bytes.
pub const MAX_MARKUP: usize = 1 << 29;

/// Bytes read for one batch: few enough to stay in a core's cache.
const BATCH: usize = 1 << 17;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Start,
    Empty,
    End,
    Text,
    Reference,
    CData,
    Comment,
    Pi,
    Declaration,
    Doctype,
}

/// A token starts where the one before it ends.
#[derive(Clone, Copy)]
pub(super) struct Token {
    pub kind: Kind,
    pub end: u32,
}

/// Appends the tokens of `text`. Unless the text is `complete`, a token that more text could change is left out.
pub(super) fn tokenise(text: &str, complete: bool, tokens: &mut Vec<Token>) -> Result<(), Fault> {
    // quick-xml would drop a leading U+FEFF, which here is content.
    let skipped = text.len() - text.trim_start_matches('\u{FEFF}').len();
    if skipped > 0 {
        tokens.push(Token { kind: Kind::Text, end: skipped as u32 });
    }
    // A forbidden `]]>` must not be split between two batches.
    let held = if complete { 0 } else { text.bytes().rev().take(2).take_while(|&byte| byte == b']').count() };
    let mut reader = quick_xml::Reader::from_str(&text[skipped..text.len() - held]);
    reader.config_mut().check_end_names = false;
    reader.config_mut().allow_unmatched_ends = true;
    let error = loop {
        let kind = match reader.read_event() {
            Ok(Event::Start(_)) => Kind::Start,
            Ok(Event::Empty(_)) => Kind::Empty,
            Ok(Event::End(_)) => Kind::End,
            Ok(Event::Text(_)) => Kind::Text,
            Ok(Event::GeneralRef(_)) => Kind::Reference,
            Ok(Event::CData(_)) => Kind::CData,
            Ok(Event::Comment(_)) => Kind::Comment,
            Ok(Event::PI(_)) => Kind::Pi,
            Ok(Event::Decl(_)) => Kind::Declaration,
            Ok(Event::DocType(_)) => Kind::Doctype,
            Ok(Event::Eof) => return Ok(()),
            Err(error) => break error,
        };
        tokens.push(Token { kind, end: (skipped + reader.buffer_position() as usize) as u32 });
    };
    let at = tokens.last().map_or(0, |token| token.end as usize);
    let rest = &text[at..];
    let (cut_short, cause) = match error {
        Error::IllFormed(IllFormedError::UnclosedReference) => {
            (!rest[1..].contains(['<', '&']), BARE_AMPERSAND.into())
        }
        Error::Syntax(SyntaxError::InvalidBangMarkup) => {
            (rest.len() <= 2, "'<!' starts no comment, CDATA section or DOCTYPE here".into())
        }
        Error::Syntax(error) => (true, error.to_string()),
        Error::IllFormed(error) => (false, error.to_string()),
        error => (false, error.to_string()),
    };
    if cut_short && !complete { Ok(()) } else { Err(Fault::new(at, cause)) }
}

/// A run of whole tokens.
pub(super) struct Batch {
    pub text: String,
    pub tokens: Vec<Token>,
    pub start: Position,
    /// Present on the last batch: where the input ends, or what is wrong just after these tokens.
    pub end: Option<Result<Position, ReadError>>,
}

impl Default for Batch {
    fn default() -> Self {
        Batch { text: String::new(), tokens: Vec::new(), start: Position::START, end: None }
    }
}

/// The batches of one input.
pub(super) struct Batches<R> {
    characters: Characters<R>,
    /// The start of a token that the last batch could not finish.
    carried: String,
    position: Position,
}

impl<R: Read> Batches<R> {
    pub fn new(characters: Characters<R>) -> Self {
        Batches { characters, carried: String::new(), position: Position::START }
    }

    /// The next batch, in the buffers of a spent one.
    pub fn next(&mut self, Batch { mut text, mut tokens, .. }: Batch) -> Batch {
        let start = self.position;
        text.clear();
        tokens.clear();
        text.push_str(&self.carried);
        let end = self.scan(&mut text, &mut tokens).transpose();
        Batch { text, tokens, start, end }
    }

    fn scan(&mut self, text: &mut String, tokens: &mut Vec<Token>) -> Result<Option<Position>, ReadError> {
        let start = self.position;
        if text.len() > MAX_MARKUP {
            let cause =
                Cause::Limit(format!("this markup is longer than the limit of {} MiB", MAX_MARKUP >> 20));
            return Err(ReadError::at(start, cause));
        }
        // Doubling keeps the rescanning of one long token linear.
        let filled = self.characters.fill(text, text.len().clamp(BATCH, MAX_MARKUP));
        tokenise(text, matches!(filled, Ok(true)), tokens).map_err(|fault| fault.locate(text, start))?;
        let last = filled.map_err(|cause| ReadError::at(start.after(text), cause))?;
        let used = tokens.last().map_or(0, |token| token.end as usize);
        text[used..].clone_into(&mut self.carried);
        text.truncate(used);
        self.position = start.after(text);
        Ok(last.then_some(self.position))
    }
}
