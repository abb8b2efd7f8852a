//! Tables of separated cells, read by the `csv` crate, as `<csv><row><column>`.

mod guess;
mod rows;

use axml_tree::{Builder, Document, Name, Sink, Symbol};
use axml_xdm::lexical::is_char;
use csv::StringRecord;
use guess::{count_titles, doubt_about_header, doubt_about_title, likeliest_delimiter};
use rows::{Rows, SAMPLE, SENTINEL, filled_width, text_after_quote, without_spaces_after};

use crate::input::Stream;
use crate::json::Unit;
use crate::mapping::{self, Label};
use crate::{Cause, Options, Position, ReadError};

/// The empty cells that may be added to short rows, beyond one for each byte of input.
const FREE_PADDING: usize = 1 << 20;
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
        let mut rows = Rows::new(&part, from, table.delimiter);
        rows.lines_before = stream.start.line - 1;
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
    let (bytes, mut part) = (text.as_bytes(), [&text[..end], SENTINEL].concat());
    // Lines are counted by their line feeds, which a file from an old Mac lacks.
    for at in memchr::memchr_iter(b'\r', &bytes[..end]).filter(|at| bytes.get(at + 1) != Some(&b'\n')) {
        part.replace_range(at..=at, "\n");
    }
    (end, part)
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
        if let (None, Some(wanted), (_, Some(last))) = (self.header, self.given_header, self.skipped) {
            let cause = format!("--header gives line {wanted}, but the last row starts on line {last}");
            return Err(Cause::Malformed(cause).into());
        }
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
