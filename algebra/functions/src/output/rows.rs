//! Items as the rows of a table, written as CSV or aligned for reading.
//!
//! The last row may bring a new column, so rows are kept, packed, until the end.

use axml_tree::{Document, Kind, NodeId};
use axml_xdm::{Item, Result, Sequence};
use foldhash::HashMap;
use unicode_width::UnicodeWidthStr;

use super::Parameters;
use super::json::{Dialect, Json};
use super::records::{self, Record};

/// A cell wider than this is written whole, but does not widen its column.
const WIDEST: usize = 60;

/// What tells one column from another.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Column<S> {
    Position(usize),
    Attribute(S),
    Named(S),
}

#[derive(Default)]
pub(super) struct Rows {
    columns: Vec<Column<Box<str>>>,
    places: HashMap<Column<Box<str>>, usize>,
    /// The text of all cells.
    text: String,
    /// Each cell's column, and where its text ends.
    cells: Vec<(usize, usize)>,
    /// Where each row's cells end.
    rows: Vec<usize>,
    compact: Parameters,
}

impl Rows {
    /// Adds an item's row. A document has one for each child of its root.
    pub fn add(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Node(node) if node.doc.kind(node.id) == Kind::Document => {
                for root in Record::of(&node.doc, node.id).children {
                    let children = Record::of(&node.doc, root).children;
                    let rows = if children.is_empty() { &[root][..] } else { &children };
                    rows.iter().try_for_each(|&row| self.element(&node.doc, row))?;
                }
                return Ok(());
            }
            Item::Node(node) if node.doc.kind(node.id) == Kind::Element => {
                return self.element(&node.doc, node.id);
            }
            Item::Map(map) => {
                for (key, value) in map.iter() {
                    self.value(Column::Named(&key.to_str()), value)?;
                }
            }
            Item::Array(array) => {
                for (index, member) in array.iter().enumerate() {
                    self.value(Column::Position(index), member)?;
                }
            }
            _ => self.value(Column::Position(0), &item.clone().into())?,
        }
        self.rows.push(self.cells.len());
        Ok(())
    }

    fn element(&mut self, doc: &Document, id: NodeId) -> Result<()> {
        let record = Record::of(doc, id);
        for &attribute in &record.attributes {
            self.nodes(Column::Attribute(&records::key(doc, attribute)), doc, &[attribute])?;
        }
        if record.is_array() {
            for (index, &member) in record.children.iter().enumerate() {
                self.nodes(Column::Position(index), doc, &[member])?;
            }
        } else {
            for (key, ids) in record.members(doc) {
                self.nodes(Column::Named(&key), doc, &ids)?;
            }
        }
        if record.is_scalar() || record.text().is_some() {
            self.text.push_str(&record.text);
            self.end_cell(Column::Named(&if record.children.is_empty() {
                records::key(doc, id)
            } else {
                "#text".into()
            }));
        }
        self.rows.push(self.cells.len());
        Ok(())
    }

    /// A cell is text where one text says it all, and else JSON.
    fn nodes(&mut self, column: Column<&str>, doc: &Document, ids: &[NodeId]) -> Result<()> {
        match ids {
            &[id] if Record::of(doc, id).is_scalar() => self.text.push_str(&doc.string_value(id)),
            _ => records::member(doc, ids, &mut Json::new(&mut self.text, &self.compact, Dialect::Records))?,
        }
        self.end_cell(column);
        Ok(())
    }

    fn value(&mut self, column: Column<&str>, value: &Sequence) -> Result<()> {
        super::room::check(self.text.len())?;
        match value.single() {
            Some(Item::Node(node)) => return self.nodes(column, &node.doc, &[node.id]),
            Some(Item::Atomic(atomic)) => super::json::push_atomic(atomic, &mut self.text),
            _ if value.is_empty() => {}
            _ => Json::new(&mut self.text, &self.compact, Dialect::Records).sequence(value)?,
        }
        self.end_cell(column);
        Ok(())
    }

    fn end_cell(&mut self, column: Column<&str>) {
        let column = match column {
            Column::Position(index) => Column::Position(index),
            Column::Attribute(name) => Column::Attribute(name.into()),
            Column::Named(name) => Column::Named(name.into()),
        };
        let place = *self.places.entry(column).or_insert_with_key(|column| {
            self.columns.push(column.clone());
            self.columns.len() - 1
        });
        self.cells.push((place, self.text.len()));
    }

    /// Hands over the header, if any column has a name, and then each row.
    fn each(&self, mut take: impl FnMut(&[&str], bool) -> Result<()>) -> Result<()> {
        let name = |column: &Column<Box<str>>| match column {
            Column::Position(_) => String::new(),
            Column::Attribute(name) if self.places.contains_key(&Column::Named(name.clone())) => {
                format!("@{name}")
            }
            Column::Attribute(name) | Column::Named(name) => name.to_string(),
        };
        let names: Vec<_> = self.columns.iter().map(name).collect();
        let mut row: Vec<_> = names.iter().map(String::as_str).collect();
        if row.iter().any(|name| !name.is_empty()) {
            take(&row, true)?;
        }
        let (mut first, mut from) = (0, 0);
        for &last in &self.rows {
            row.fill("");
            for &(column, end) in &self.cells[first..last] {
                (row[column], from) = (&self.text[from..end], end);
            }
            first = last;
            take(&row, false)?;
        }
        Ok(())
    }

    /// Hands over each line of the CSV.
    pub fn csv(&self, mut emit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut line = String::new();
        self.each(|row, _| {
            line.clear();
            for (index, cell) in row.iter().enumerate() {
                line.extend((index > 0).then_some(','));
                push_csv_cell(cell, &mut line);
            }
            // A blank line would be no row at all.
            line.push_str(if line.is_empty() { "\"\"\n" } else { "\n" });
            emit(&line)
        })
    }

    /// Hands over each line of the aligned table. Columns of numbers are set to the right.
    pub fn table(&self, mut emit: impl FnMut(&str) -> Result<()>) -> Result<()> {
        let mut layout = vec![(0, true); self.columns.len()];
        self.each(|row, header| {
            for (cell, (width, numeric)) in row.iter().zip(&mut layout) {
                *width = visible(cell).width().min(WIDEST).max(*width);
                *numeric &= header || cell.is_empty() || is_number(cell);
            }
            Ok(())
        })?;
        let mut line = String::new();
        self.each(|row, header| {
            line.clear();
            for (cell, &(width, numeric)) in row.iter().zip(&layout) {
                let cell = visible(cell);
                let padding = " ".repeat(width.saturating_sub(cell.width()));
                line.extend(if numeric { [&*padding, &cell, "  "] } else { [&*cell, &padding, "  "] });
            }
            line.truncate(line.trim_end_matches(' ').len());
            line.push('\n');
            if header {
                let rules: Vec<_> = layout.iter().map(|&(width, _)| "-".repeat(width)).collect();
                line.extend([&rules.join("  "), "\n"]);
            }
            emit(&line)
        })
    }
}

fn is_number(cell: &str) -> bool {
    cell.ends_with(|c: char| c.is_ascii_digit()) && cell.parse::<f64>().is_ok()
}

/// A spreadsheet takes a cell that starts with `'` for text. A number with a sign needs no guard.
fn push_csv_cell(cell: &str, line: &mut String) {
    let is_formula = |text: &str| text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    let guarded = (cell.starts_with(['\t', '\r']) || is_formula(cell)) && !is_number(cell);
    let quoted = cell.bytes().any(|byte| matches!(byte, b'"' | b',' | b';' | b'\t' | b'\n' | b'\r'));
    line.extend(quoted.then_some('"'));
    line.extend(guarded.then_some('\''));
    if quoted {
        line.extend([&*cell.replace('"', "\"\""), "\""]);
    } else {
        line.push_str(cell);
    }
}

/// A cell on one line, with nothing in it that a terminal would obey.
fn visible(cell: &str) -> std::borrow::Cow<'_, str> {
    if !cell.contains(char::is_control) {
        return cell.into();
    }
    let words: Vec<_> = cell.split_ascii_whitespace().collect();
    words.join(" ").replace(char::is_control, "\u{FFFD}").into()
}
