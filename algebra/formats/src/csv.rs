//! Tables of separated cells, read by the `csv` crate, as `<csv><row><column>`.

use axml_tree::{Builder, Document, Name, Sink};
use axml_xdm::lexical::is_char;
use csv::StringRecord;

use crate::json::Unit;
use crate::mapping::{self, Label};
use crate::{Cause, Options, Position, ReadError};

const DELIMITERS: [u8; 4] = *b",;\t|";
/// How many rows decide the delimiter and the header.
const SAMPLE: usize = 100;
/// The empty cells that may be added to short rows, beyond one for each byte of input.
const FREE_PADDING: usize = 1 << 20;
/// A last row that the reader adds. The `csv` crate accepts an unclosed quote, which then swallows it.
const SENTINEL: &str = "\n\0";

pub(crate) fn read(mut text: String, options: &Options) -> Result<Document, ReadError> {
    if let Some(at) = memchr::memchr(0, text.as_bytes()) {
        let cause = "found a zero byte; if this is text in UTF-16, give --encoding utf-16le";
        return Err(ReadError::malformed(Position::START.after(&text[..at]), cause));
    }
    text.push_str(SENTINEL);
    // Excel's way to name the delimiter.
    let (start, declared) = match text.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (5, Some(*delimiter)),
        _ => (0, None),
    };
    let delimiter = options.delimiter.or(declared).unwrap_or_else(|| likeliest_delimiter(&text));
    let mut rows = Rows::new(&text, start, delimiter);
    let width = Rows::new(&text, start, delimiter).sample().iter().map(filled_width).max().unwrap_or(0);

    let mut builder = crate::builder(options);
    builder.start_element(&Name::local_only("csv"));
    let mut row = StringRecord::new();
    let mut table = Table { padding: FREE_PADDING + text.len(), ..Table::default() };
    while options.header != Some(0) && rows.next(&mut row)? {
        let is_title = match options.header {
            Some(line) => rows.position(&row).line < line,
            None => width > 1 && filled_width(&row) == 1,
        };
        if !is_title {
            table.name_columns(&row);
            break;
        }
        let cells: Vec<_> = row.iter().take(filled_width(&row)).collect();
        builder.comment(&mapping::comment(&cells.join(" ")));
    }
    let header = rows.position(&row).line;
    let name = Name::local_only("row");
    while rows.next(&mut row)? {
        let (filled, named) = (filled_width(&row), table.columns.len());
        if filled > named && options.header.is_none() {
            let cause = format!(
                "this row has {filled} cells, but line {header} names {named} columns; quote cells that hold {:?}, \
                 or give the line of the column names with --header (0 for none)",
                char::from(delimiter)
            );
            return Err(ReadError::malformed(rows.position(&row), cause));
        }
        table.columns.extend((named..filled).map(unnamed));
        table.padding = table.padding.checked_sub(named.saturating_sub(row.len())).ok_or_else(|| {
            let cause = Cause::Limit("the rows so far lack more cells than the input has bytes".into());
            ReadError::at(rows.position(&row), cause)
        })?;
        builder.start_element(&name);
        for (index, column) in table.columns.iter().enumerate() {
            cell(column, row.get(index).unwrap_or_default(), &mut builder);
        }
        builder.end_element();
    }
    builder.end_element();
    Ok(builder.finish()?)
}

#[derive(Default)]
struct Table {
    columns: Vec<Label>,
    /// How many more empty cells may be added.
    padding: usize,
}

impl Table {
    fn name_columns(&mut self, row: &StringRecord) {
        let names = row.iter().take(filled_width(row)).map(str::trim).enumerate();
        self.columns.extend(names.map(|(index, name)| match name {
            "" => unnamed(index),
            _ => Label::new(mapping::escaped(name.chars().map(Unit::Char), &mut String::new())),
        }));
    }
}

#[inline]
fn cell(label: &Label, cell: &str, builder: &mut Builder) {
    label.start(builder);
    if cell.bytes().all(|byte| (b' '..0xEF).contains(&byte)) {
        builder.text(cell);
    } else if cell.chars().all(is_char) {
        builder.text(&cell.replace("\r\n", "\n").replace('\r', "\n"));
    } else {
        builder.attribute(&Name::local_only(mapping::TYPE), "escaped");
        builder.text(mapping::escaped(cell.chars().map(Unit::Char), &mut String::new()));
    }
    builder.end_element();
}

fn unnamed(index: usize) -> Label {
    Label::new(&format!("column{}", index + 1))
}

/// How many cells a row has up to its last that is not blank.
fn filled_width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

/// The delimiter under which most of the first rows are as wide as the first row that it splits,
/// and then the one that makes them widest.
fn likeliest_delimiter(text: &str) -> u8 {
    let score = |delimiter: &&u8| {
        let widths: Vec<_> = Rows::new(text, 0, **delimiter).sample().iter().map(StringRecord::len).collect();
        let width = widths.iter().copied().find(|&width| width > 1);
        (widths.iter().filter(|&&other| Some(other) == width).count(), width)
    };
    // The last of equals wins, and decimal commas make a comma the least telling.
    *DELIMITERS.iter().max_by_key(score).filter(|best| score(best).0 > 0).unwrap_or(&b',')
}

/// The rows that are not blank.
struct Rows<'a> {
    text: &'a str,
    start: usize,
    reader: csv::Reader<&'a [u8]>,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, start: usize, delimiter: u8) -> Self {
        let mut settings = csv::ReaderBuilder::new();
        let settings = settings.delimiter(delimiter).has_headers(false).flexible(true);
        Rows { text, start, reader: settings.from_reader(&text.as_bytes()[start..]) }
    }

    fn next(&mut self, row: &mut StringRecord) -> Result<bool, ReadError> {
        loop {
            let read = self.reader.read_record(row).map_err(|error| Cause::Malformed(error.to_string()))?;
            if !read || row.as_slice() == &SENTINEL[1..] {
                return Ok(false);
            } else if row.as_slice().ends_with(SENTINEL) {
                return Err(ReadError::malformed(self.position(row), "a quote in this row is never closed"));
            } else if filled_width(row) > 0 {
                return Ok(true);
            }
        }
    }

    fn sample(mut self) -> Vec<StringRecord> {
        let next = || {
            let mut row = StringRecord::new();
            self.next(&mut row).ok()?.then_some(row)
        };
        std::iter::from_fn(next).take(SAMPLE).collect()
    }

    /// Where a row starts. The crate's own position is that of the blank lines before it.
    fn position(&self, row: &StringRecord) -> Position {
        let Some(position) = row.position() else { return Position::START };
        let rest = &self.text.as_bytes()[self.start + position.byte() as usize..];
        let blank =
            rest.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).filter(|&&byte| byte == b'\n');
        Position { line: position.line() + blank.count() as u64, column: 1 }
    }
}
