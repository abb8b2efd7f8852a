//! The first stage: checked text in batches, none of which ends inside a tag or a reference.
//!
//! Neither of those may hold a `<`, so a batch ends before one where it can.

use std::io::Read;

use quick_xml::parser::{ElementParser, Parser};

use super::decode::Characters;
use crate::{Cause, Position, ReadError};

/// The longest tag, comment, CDATA section, processing instruction or DOCTYPE, in bytes.
pub(super) const MAX_MARKUP: usize = 1 << 29;

/// Bytes read for one batch: few enough to stay in a core's cache.
const BATCH: usize = 1 << 18;

/// Refuses markup that starts at `start`, and is still unfinished after this many bytes.
pub(super) fn check_markup(length: usize, start: Position) -> Result<(), ReadError> {
    if length < MAX_MARKUP {
        return Ok(());
    }
    let cause = format!("this markup is longer than the limit of {} MiB", MAX_MARKUP >> 20);
    Err(ReadError::at(start, Cause::Limit(cause)))
}

pub(super) struct Batch {
    pub text: String,
    pub start: Position,
    pub end: Position,
    /// Present on the last batch: that the input ends here, or what is wrong further on.
    pub last: Option<Result<(), ReadError>>,
}

/// The batches of one input.
pub(super) struct Batches<R> {
    characters: Characters<R>,
    /// What was read after the end of the last batch.
    carried: String,
    position: Position,
}

impl<R: Read> Batches<R> {
    pub fn new(characters: Characters<R>) -> Self {
        Batches { characters, carried: String::new(), position: Position::START }
    }

    /// The next batch, in the buffer of a spent one.
    pub fn next(&mut self, mut text: String) -> Batch {
        let start = self.position;
        text.clear();
        text.shrink_to(4 * BATCH);
        text.push_str(&self.carried);
        let last = self.fill(&mut text).map(|ended| ended.then_some(())).transpose();
        if !matches!(last, Some(Ok(()))) {
            let end = whole_tokens(&text);
            text[end..].clone_into(&mut self.carried);
            text.truncate(end);
        }
        self.position = start.after(&text);
        Batch { text, start, end: self.position, last }
    }

    /// Appends text, and tells whether the input has ended.
    fn fill(&mut self, text: &mut String) -> Result<bool, ReadError> {
        check_markup(text.len(), self.position)?;
        // Doubling keeps the rescanning of one long tag linear.
        let size = text.len().min(MAX_MARKUP - text.len()).max(BATCH);
        let filled = self.characters.fill(text, size);
        filled.map_err(|cause| ReadError::at(self.position.after(text), cause))
    }
}

/// The length of a start of `text` that splits no tag, no reference and no forbidden `]]>`.
fn whole_tokens(text: &str) -> usize {
    let bytes = text.as_bytes();
    let from = match memchr::memrchr(b'<', bytes) {
        Some(0) if matches!(bytes, [_, b'!' | b'?', ..]) => Some(0),
        Some(0) => ElementParser::default().feed(bytes),
        Some(last) => return last,
        None => Some(0),
    };
    from.map_or(0, |from| before_split(bytes, from))
}

/// Where the character data from `from` on may be cut.
fn before_split(bytes: &[u8], from: usize) -> usize {
    match memchr::memrchr2(b'&', b';', &bytes[from..]) {
        Some(at) if bytes[from + at] == b'&' => from + at,
        _ => bytes.len() - bytes.iter().rev().take(2).take_while(|&&byte| byte == b']').count(),
    }
}
