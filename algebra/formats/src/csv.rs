//! Tables of separated cells, read by the `csv` crate, as `<csv><row><column>`.

use axml_tree::{Builder, Document, Name, Sink, Symbol};
use axml_xdm::lexical::is_char;
use csv::StringRecord;

use crate::input::Stream;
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

pub(crate) fn read(mut stream: Stream, options: &Options) -> Result<Document, ReadError> {
    // Excel's way to name the delimiter.
    let (mut from, declared) = match stream.text.as_bytes() {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n', ..] => (5, Some(*delimiter)),
        _ => (0, None),
    };
    while !stream.has_ended
        && memchr::memchr2_iter(b'\n', b'\r', stream.text.as_bytes()).nth(2 * SAMPLE).is_none()
    {
        stream.advance(0)?;
    }
    let mut table = Table::new(&whole_lines(&stream).1, from, declared, options);
    loop {
        let (end, mut part) = whole_lines(&stream);
        if let Some(at) = memchr::memchr(0, &part.as_bytes()[..end]) {
            let cause = "found a zero byte; if this is text in UTF-16, give --encoding utf-16le";
            return Err(ReadError::malformed(stream.start.after(&part[..at]), cause));
        }
        if table.is_spaced {
            part = without_spaces_after(table.delimiter.into(), &part);
        }
        if let Some(at) = text_after_quote(&part, table.delimiter) {
            let cause = "text follows a closing quote; inside a quoted cell, write a quote twice";
            return Err(ReadError::malformed(stream.start.after(&part[..at]), cause));
        }
        let mut rows =
            Rows { lines_before: stream.start.line - 1, ..Rows::new(&part, from, table.delimiter) };
        let (mut row, end_of_part) = (StringRecord::new(), part.len() - SENTINEL.len());
        table.padding += end;
        while rows.next(&mut row)? {
            table.add(&row, || rows.position(&row))?;
        }
        let used = match rows.unclosed(&row) {
            None if stream.has_ended => return table.finish(),
            None => end_of_part,
            Some(_) if stream.has_ended => {
                return Err(ReadError::malformed(rows.position(&row), "a quote in this row is never closed"));
            }
            Some(at) => at,
        };
        from = from.saturating_sub(used);
        stream.text.replace_range(..end, &part[..end_of_part]);
        stream.advance(used)?;
    }
}

/// The length of the text before its last line break, or of all if it has ended, and a copy with the sentinel.
fn whole_lines(Stream { text, has_ended, .. }: &Stream) -> (usize, String) {
    let end = if *has_ended { text.len() } else { text.rfind(['\n', '\r']).unwrap_or(0) };
    (end, [&text[..end], SENTINEL].concat())
}

/// What the first rows tell of a table, and the tree so far.
struct Table {
    delimiter: u8,
    /// Whether it is typed as `a, b, c`.
    is_spaced: bool,
    sample: Vec<StringRecord>,
    titles: usize,
    given_header: Option<u64>,
    /// The line of the header, once it has been passed.
    header: Option<u64>,
    /// The number of rows above the header so far, and the line of the last.
    skipped: (usize, Option<u64>),
    columns: Vec<Label>,
    /// How many more empty cells may be added to short rows.
    padding: usize,
    row: Symbol,
    builder: Builder,
}

impl Table {
    fn new(text: &str, from: usize, declared: Option<u8>, options: &Options) -> Self {
        let delimiter = options.delimiter.or(declared).unwrap_or_else(|| likeliest_delimiter(text));
        let sample = Rows::new(text, from, delimiter).sample();
        let titles = count_titles(&sample);
        let is_spaced =
            |row: &StringRecord| row.len() > 1 && row.iter().skip(1).all(|cell| cell.starts_with(' '));
        let mut builder = crate::builder(options);
        builder.start_element(&Name::local_only("csv"));
        Table {
            delimiter,
            is_spaced: sample.get(titles).is_some_and(is_spaced),
            sample,
            titles,
            given_header: options.header,
            header: options.header.filter(|&line| line == 0),
            skipped: (0, None),
            columns: Vec::new(),
            padding: FREE_PADDING,
            row: Name::local_only("row").into(),
            builder,
        }
    }

    fn add(&mut self, row: &StringRecord, position: impl Fn() -> Position) -> Result<(), ReadError> {
        let Some(header) = self.header else { return self.add_heading(row, position()) };
        let (filled, named) = (filled_width(row), self.columns.len());
        if filled > named && self.given_header.is_none() {
            let cause = format!(
                "this row has {filled} cells, but line {header} names {named} columns; quote cells that hold {:?}, \
                 or {GIVE_HEADER}",
                char::from(self.delimiter)
            );
            return Err(ReadError::malformed(position(), cause));
        }
        self.columns.extend((named..filled).map(|index| column(index, "")));
        self.padding = self.padding.checked_sub(named.saturating_sub(row.len())).ok_or_else(|| {
            ReadError::at(
                position(),
                Cause::Limit("the rows so far lack more cells than the input has bytes".into()),
            )
        })?;
        self.builder.start_symbol(&self.row);
        for (index, column) in self.columns.iter().enumerate() {
            cell(column, row.get(index).unwrap_or_default(), &mut self.builder);
        }
        self.builder.end_element();
        Ok(())
    }

    /// Takes a title, or the header.
    fn add_heading(&mut self, row: &StringRecord, position: Position) -> Result<(), ReadError> {
        let cells: Vec<_> = row.iter().take(filled_width(row)).map(str::trim).collect();
        let (skipped, title_line) = self.skipped;
        if self.given_header.map_or(skipped < self.titles, |line| position.line < line) {
            self.builder.comment(&mapping::comment(&cells.join(" ")));
            self.skipped = (skipped + 1, Some(position.line));
            return Ok(());
        }
        // A blank row sets a title apart beyond doubt.
        let titles = if title_line == Some(position.line - 1) { self.titles } else { 0 };
        let doubt = doubt_about_header(&cells).or_else(|| doubt_about_title(&self.sample, titles));
        if let (None, Some(doubt)) = (self.given_header, doubt) {
            return Err(ReadError::malformed(position, format!("{doubt}; {GIVE_HEADER}")));
        }
        self.columns.extend(cells.into_iter().enumerate().map(|(index, name)| column(index, name)));
        self.header = Some(position.line);
        Ok(())
    }

    fn finish(mut self) -> Result<Document, ReadError> {
        self.builder.end_element();
        Ok(self.builder.finish()?)
    }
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
    lines_before: u64,
    reader: csv::Reader<&'a [u8]>,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, start: usize, delimiter: u8) -> Self {
        let mut settings = csv::ReaderBuilder::new();
        let settings = settings.delimiter(delimiter).has_headers(false).flexible(true);
        Rows { text, start, lines_before: 0, reader: settings.from_reader(&text.as_bytes()[start..]) }
    }

    fn next(&mut self, row: &mut StringRecord) -> Result<bool, ReadError> {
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
    fn unclosed(&self, row: &StringRecord) -> Option<usize> {
        let position = row.position().filter(|_| row.as_slice().ends_with(SENTINEL))?;
        // The line break before it stays, so that a part never starts with what the crate takes for a byte order mark.
        Some(self.start + (position.byte() as usize).saturating_sub(1))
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
        Position { line: self.lines_before + position.line() + blank.count() as u64, column: 1 }
    }
}
