//! Rows as the `csv` crate reads them, and what it would miss in their quotes.

use csv::StringRecord;

use crate::{Cause, Position, ReadError};

/// How many rows decide the delimiter and the header.
pub(super) const SAMPLE: usize = 100;
/// A last row that the reader adds. The `csv` crate accepts an unclosed quote, which then swallows it.
pub(super) const SENTINEL: &str = "\n\0";

/// The rows that are not blank.
pub(super) struct Rows<'a> {
    text: &'a str,
    start: usize,
    pub lines_before: u64,
    reader: csv::Reader<&'a [u8]>,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, start: usize, delimiter: u8) -> Self {
        let mut settings = csv::ReaderBuilder::new();
        let settings = settings.delimiter(delimiter).has_headers(false).flexible(true);
        Rows { text, start, lines_before: 0, reader: settings.from_reader(&text.as_bytes()[start..]) }
    }

    pub fn next(&mut self, row: &mut StringRecord) -> Result<bool, ReadError> {
        loop {
            let read = self.reader.read_record(row).map_err(|error| Cause::Malformed(error.to_string()))?;
            if !read || row.as_slice() == &SENTINEL[1..] || row.as_slice().ends_with(SENTINEL) {
                return Ok(false);
            } else if filled_width(row) > 0 {
                return Ok(true);
            }
        }
    }

    /// Once the rows have ended: where the last starts, if a quote in it is still open.
    pub fn unclosed(&self, row: &StringRecord) -> Option<usize> {
        let position = row.position().filter(|_| row.as_slice().ends_with(SENTINEL))?;
        // The line break before it stays, so that a part never starts with what the crate takes for a byte order mark.
        Some(self.start + (position.byte() as usize).saturating_sub(1))
    }

    pub fn sample(mut self) -> Vec<StringRecord> {
        let next = || {
            let mut row = StringRecord::new();
            self.next(&mut row).ok()?.then_some(row)
        };
        std::iter::from_fn(next).take(SAMPLE).collect()
    }

    /// Where a row starts. The crate's own position is that of the blank lines before it.
    pub fn position(&self, row: &StringRecord) -> Position {
        let Some(position) = row.position() else { return Position::START };
        let rest = &self.text.as_bytes()[self.start + position.byte() as usize..];
        let blank =
            rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).filter(|&&byte| byte == b'\n');
        Position { line: self.lines_before + position.line() + blank.count() as u64, column: 1 }
    }
}

/// How many cells a row has up to its last that is not blank.
pub(super) fn filled_width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

/// Where text follows a cell's closing quote. The `csv` crate would drop the quotes in silence.
pub(super) fn text_after_quote(text: &str, delimiter: u8) -> Option<usize> {
    let (bytes, mut closed) = (text.as_bytes(), None);
    let mut quotes = memchr::memchr_iter(b'"', bytes);
    let ends_cell = |byte: &u8| [delimiter, b'\n', b'\r'].contains(byte);
    while let Some(open) = quotes.next() {
        if open == 0 || ends_cell(&bytes[open - 1]) || closed == Some(open - 1) {
            let close = quotes.next()?;
            let next = bytes[close + 1..].iter().find(|&&byte| byte != b' ');
            if bytes.get(close + 1) != Some(&b'"') && next.is_some_and(|byte| !ends_cell(byte)) {
                return Some(close + 1);
            }
            closed = Some(close);
        }
    }
    None
}

/// The text of a table typed as `a, b, c`, without those spaces. The `csv` crate sees no quote after one.
pub(super) fn without_spaces_after(delimiter: char, text: &str) -> String {
    #[derive(Clone, Copy)]
    enum Place {
        /// At the start of a row or after a closing quote, where a quote opens.
        Edge,
        AfterDelimiter,
        /// In a cell with no opening quote, where a quote is text.
        Plain,
        Quoted,
    }
    let mut place = Place::Edge;
    let keep = |&c: &char| {
        place = match (place, c) {
            (Place::Quoted, '"') => Place::Edge,
            (Place::Quoted, _) | (Place::Edge | Place::AfterDelimiter, '"') => Place::Quoted,
            (Place::AfterDelimiter, ' ') => return false,
            _ if c == delimiter => Place::AfterDelimiter,
            (_, '\n' | '\r') => Place::Edge,
            _ => Place::Plain,
        };
        true
    };
    text.chars().filter(keep).collect()
}
