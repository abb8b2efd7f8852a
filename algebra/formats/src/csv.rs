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
const GIVE_HEADER: &str = "give the line of the column names with --header, or --header 0 if there is none";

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
    let sample = Rows::new(&text, start, delimiter).sample();
    let titles = count_titles(&sample);
    if sample
        .get(titles)
        .is_some_and(|row| row.len() > 1 && row.iter().skip(1).all(|cell| cell.starts_with(' ')))
    {
        text = without_spaces_after(delimiter.into(), &text);
    }

    if let Some(at) = text_after_quote(&text, delimiter) {
        let cause = "text follows a closing quote; inside a quoted cell, write a quote twice";
        return Err(ReadError::malformed(Position::START.after(&text[..at]), cause));
    }

    let mut builder = crate::builder(options);
    builder.start_element(&Name::local_only("csv"));
    let (mut rows, mut row) = (Rows::new(&text, start, delimiter), StringRecord::new());
    let (mut columns, mut padding, mut skipped) = (Vec::new(), FREE_PADDING + text.len(), 0);
    let mut title_line = None;
    while options.header != Some(0) && rows.next(&mut row)? {
        let position = rows.position(&row);
        let cells: Vec<_> = row.iter().take(filled_width(&row)).map(str::trim).collect();
        if options.header.map_or(skipped < titles, |line| position.line < line) {
            builder.comment(&mapping::comment(&cells.join(" ")));
            (skipped, title_line) = (skipped + 1, Some(position.line));
            continue;
        }
        // A blank row sets a title apart beyond doubt.
        let titles = if title_line == Some(position.line - 1) { titles } else { 0 };
        let doubt = doubt_about_header(&cells).or_else(|| doubt_about_title(&sample, titles));
        if let (None, Some(doubt)) = (options.header, doubt) {
            return Err(ReadError::malformed(position, format!("{doubt}; {GIVE_HEADER}")));
        }
        columns.extend(cells.into_iter().enumerate().map(|(index, name)| column(index, name)));
        break;
    }
    let header = rows.position(&row).line;
    let name = Name::local_only("row");
    while rows.next(&mut row)? {
        let (filled, named) = (filled_width(&row), columns.len());
        if filled > named && options.header.is_none() {
            let cause = format!(
                "this row has {filled} cells, but line {header} names {named} columns; quote cells that hold {:?}, \
                 or {GIVE_HEADER}",
                char::from(delimiter)
            );
            return Err(ReadError::malformed(rows.position(&row), cause));
        }
        columns.extend((named..filled).map(|index| column(index, "")));
        padding = padding.checked_sub(named.saturating_sub(row.len())).ok_or_else(|| {
            let cause = Cause::Limit("the rows so far lack more cells than the input has bytes".into());
            ReadError::at(rows.position(&row), cause)
        })?;
        builder.start_element(&name);
        for (index, column) in columns.iter().enumerate() {
            cell(column, row.get(index).unwrap_or_default(), &mut builder);
        }
        builder.end_element();
    }
    builder.end_element();
    Ok(builder.finish()?)
}

fn column(index: usize, name: &str) -> Label {
    match name {
        "" => Label::new(&format!("column{}", index + 1)),
        _ => Label::new(mapping::escaped(name.chars().map(Unit::Char), &mut String::new())),
    }
}

fn is_number(cell: &str) -> bool {
    cell.ends_with(|c: char| c.is_ascii_digit()) && cell.parse::<f64>().is_ok()
}

/// Why the last title may itself be the header, of one column or with names left out.
fn doubt_about_title(sample: &[StringRecord], titles: usize) -> Option<String> {
    let (title, header) = (sample[..titles].last()?[0].trim(), sample.get(titles)?);
    let reads_as_data = header.iter().any(|cell| is_number(cell.trim()))
        || header.iter().skip(1).all(|cell| cell.starts_with(' '))
        || header.len() == 2 && !title.contains(' ');
    reads_as_data
        .then(|| format!("this row may be data, and {title:?} above it a column name rather than a title"))
}

/// Where text follows a cell's closing quote. The `csv` crate would drop the quotes in silence.
fn text_after_quote(text: &str, delimiter: u8) -> Option<usize> {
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

/// Why a row may not be the header. Only the first column, an index, commonly goes without a name.
fn doubt_about_header(cells: &[&str]) -> Option<String> {
    cells.iter().enumerate().find_map(|(index, cell)| match index {
        1.. if cell.is_empty() => Some(format!("this row gives column {} no name", index + 1)),
        _ if is_number(cell) && (index == 0 || cell.contains('.')) => {
            Some(format!("{cell} is no name for a column"))
        }
        _ => None,
    })
}

/// The rows of one cell above a table. If most of what follows has one cell too, they are the table.
fn count_titles(sample: &[StringRecord]) -> usize {
    let titles = sample.iter().take_while(|row| filled_width(row) == 1).count();
    let wide = sample[titles..].iter().filter(|row| row.len() > 1).count();
    if wide > 1 && 2 * wide > sample.len() - titles { titles } else { 0 }
}

/// The text of a table typed as `a, b, c`, without those spaces. The `csv` crate sees no quote after one.
fn without_spaces_after(delimiter: char, text: &str) -> String {
    let (mut quoted, mut at_start) = (false, false);
    let keep = |&c: &char| {
        quoted ^= c == '"';
        at_start = !quoted && (c == delimiter || at_start && c == ' ');
        !(at_start && c == ' ')
    };
    text.chars().filter(keep).collect()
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

/// How many cells a row has up to its last that is not blank.
fn filled_width(row: &StringRecord) -> usize {
    row.len() - row.iter().rev().take_while(|cell| cell.trim_ascii().is_empty()).count()
}

/// The delimiter under which most of the first rows are as wide as the header, and then the widest.
fn likeliest_delimiter(text: &str) -> u8 {
    let score = |delimiter: u8| {
        let sample = Rows::new(text, 0, delimiter).sample();
        let width = sample.get(count_titles(&sample)).map(StringRecord::len).filter(|&width| width > 1)?;
        Some((sample.iter().filter(|row| row.len() == width).count(), width, delimiter))
    };
    // A comma loses a tie, as it may be a decimal comma.
    DELIMITERS
        .into_iter()
        .filter_map(score)
        .max_by_key(|&(rows, width, _)| (rows, width))
        .map_or(b',', |best| best.2)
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
