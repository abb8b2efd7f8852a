//! Writes a result as it comes, in one of the styles that users ask for.

use std::io::{self, Write};
use std::str::FromStr;
use std::{fmt, mem};

use axml_tree::{Name, Sink, XmlWriter};
use axml_xdm::{Error, Item, Result, Sequence, StaticContext, Str, hold};

use super::charset::Charset;
use super::json::{Dialect, Json};
use super::rows::Rows;
use super::serialize::{is_markup, push_value};
use super::{Method, Output, Parameters, serialize};

/// An item's text that is longer than this is not copied on its way out.
const LONG_LINE: usize = 64 << 10;

/// How a result is written. The first three give way to a query's `declare option output:*`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    /// One item a line, as XML: text is escaped, and an attribute is `name="value"`.
    #[default]
    Xml,
    /// One item a line: markup as XML, maps and arrays as JSON, and the rest as its string value.
    Plain,
    /// As `Plain`, indented.
    Indented,
    /// One JSON array of the items.
    Json,
    /// One JSON value a line.
    Ndjson,
    /// One row an item, under a header.
    Csv,
    /// One string value a line.
    Text,
    /// The rows of `Csv`, aligned.
    Table,
    /// One `{"type", "value"}` object a line.
    Typed,
}

const STYLES: [(Style, &str, &str); 9] = [
    (Style::Xml, "xml", "application/xml"),
    (Style::Plain, "plain", "text/plain"),
    (Style::Indented, "indented", "text/plain"),
    (Style::Json, "json", "application/json"),
    (Style::Ndjson, "ndjson", "application/x-ndjson"),
    (Style::Csv, "csv", "text/csv"),
    (Style::Text, "text", "text/plain"),
    (Style::Table, "table", "text/plain"),
    (Style::Typed, "typed", "application/x-ndjson"),
];

impl Style {
    /// The `Content-Type`, without its charset.
    pub fn media_type(self) -> &'static str {
        STYLES[self as usize].2
    }
}

impl fmt::Display for Style {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(STYLES[*self as usize].1)
    }
}

impl FromStr for Style {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        let known = STYLES.iter().find(|(_, known, _)| *known == name).map(|row| row.0);
        known.ok_or_else(|| format!("{name:?} is not one of {}", STYLES.map(|row| row.1).join(", ")))
    }
}

/// Lets the XML writer pass on its buffer after each item without flushing the destination.
struct Unflushed<W>(W);

impl<W: Write> Write for Unflushed<W> {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An [`Output`] that writes bytes. Each item is passed on when it is whole, so `W` should buffer.
///
/// A failed write is the fatal error `axml:output`, or `axml:closed` if the reader has gone.
pub struct Writer<W: Write> {
    xml: XmlWriter<Unflushed<W>>,
    style: Style,
    parameters: Parameters,
    /// The items so far, if the query declares its own serialization, which needs them all.
    declared: Option<Sequence>,
    rows: Rows,
    line: String,
    value: String,
    count: u64,
}

impl<W: Write> Writer<W> {
    pub fn new(out: W, style: Style) -> Self {
        Writer {
            xml: XmlWriter::new(Unflushed(out)),
            style,
            parameters: Parameters {
                indent: matches!(style, Style::Indented | Style::Json),
                ..Parameters::default()
            },
            declared: None,
            rows: Rows::default(),
            line: String::new(),
            value: String::new(),
            count: 0,
        }
    }

    /// How many items it has taken.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The destination.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.xml.get_mut().0
    }

    /// Writes what had to wait for the last item, and flushes.
    pub fn finish(mut self) -> Result<W> {
        self.write_declared()?;
        let mut emit = |line: &str| self.xml.get_mut().0.write_all(line.as_bytes()).map_err(failed);
        match self.style {
            Style::Json => emit(if self.count == 0 { "[]\n" } else { "\n]\n" })?,
            Style::Csv => self.rows.csv(emit)?,
            Style::Table => self.rows.table(emit)?,
            _ => {}
        }
        let Unflushed(mut out) = self.xml.finish().map_err(failed)?;
        out.flush().map(|()| out).map_err(failed)
    }

    fn write_declared(&mut self) -> Result<()> {
        let Some(items) = self.declared.take() else { return Ok(()) };
        let Parameters { charset, byte_order_mark, method, .. } = self.parameters;
        let mut text = serialize(&items, &self.parameters)?;
        text.extend((method != Method::Text && !text.is_empty()).then_some('\n'));
        if matches!(charset, Charset::Utf16 { .. }) || byte_order_mark && charset == Charset::Utf8 {
            text.insert(0, '\u{FEFF}');
        }
        self.get_mut().write_all(&charset.encode(&text)).map_err(failed)
    }

    /// Writes an item into the XML writer, or into `line`.
    fn write(&mut self, item: &Item, line: &mut String) -> Result<()> {
        match (self.style, item) {
            (Style::Xml, Item::Node(node)) => self.xml.copy(&node.doc, node.id),
            (Style::Plain, Item::Node(node)) if is_markup(node) => self.xml.copy(&node.doc, node.id),
            (Style::Xml, _) => {
                push_value(item, &self.parameters, line)?;
                self.xml.text(line);
                line.clear();
            }
            (Style::Text, Item::Node(node)) => line.extend(node.doc.string_pieces(node.id)),
            (Style::Json | Style::Ndjson, _) => {
                if self.style == Style::Json {
                    line.push_str(if self.count == 0 { "[\n  " } else { ",\n  " });
                }
                let mut json = Json::new(line, &self.parameters, Dialect::Records);
                json.depth = 1;
                json.item(item)?;
            }
            (Style::Typed, _) => {
                self.value.clear();
                push_value(item, &self.parameters, &mut self.value)?;
                line.extend(["{\"type\":\"", &item.type_name(), "\",\"value\":"]);
                Json::new(line, &self.parameters, Dialect::Exact).string(&self.value);
                line.push('}');
            }
            _ => push_value(item, &self.parameters, line)?,
        }
        Ok(())
    }

    /// Writes past the XML writer's buffer.
    fn write_through(&mut self, text: &str) -> Result<()> {
        self.xml.flush().and_then(|()| self.get_mut().write_all(text.as_bytes())).map_err(failed)
    }

    #[inline]
    fn end_item(&mut self) -> Result<()> {
        self.count += 1;
        if self.style != Style::Json {
            self.xml.raw(b"\n");
        }
        self.xml.flush().map_err(failed)
    }
}

impl<W: Write> Output for Writer<W> {
    fn declare(&mut self, options: &[(Name, Str)], statics: &StaticContext) -> Result<()> {
        if options.is_empty() || self.declared.is_some() {
            return Ok(());
        }
        let mut parameters = Parameters { item_separator: Some("\n".into()), ..self.parameters.clone() };
        if parameters.declare(options, statics)?
            && matches!(self.style, Style::Xml | Style::Plain | Style::Indented)
        {
            (self.parameters, self.declared) = (parameters, Some(Sequence::empty()));
        }
        Ok(())
    }

    fn item(&mut self, item: Item) -> Result<()> {
        if let Some(items) = &mut self.declared {
            self.count += 1;
            items.push(item);
            return hold(items.len());
        } else if matches!(self.style, Style::Csv | Style::Table) {
            self.count += 1;
            return self.rows.add(&item);
        }
        let mut line = mem::take(&mut self.line);
        self.write(&item, &mut line)?;
        if line.len() > LONG_LINE {
            self.write_through(&line)?;
        } else {
            self.xml.raw(line.as_bytes());
        }
        line.clear();
        self.line = line;
        self.end_item()
    }

    fn begin_element(&mut self) -> Result<bool> {
        Ok(self.takes_xml())
    }

    fn takes_xml(&self) -> bool {
        matches!(self.style, Style::Xml | Style::Plain) && self.declared.is_none()
    }

    fn markup(&mut self, lines: &str, count: u64) -> Result<()> {
        self.count += count;
        self.write_through(lines)
    }

    fn sink(&mut self) -> &mut dyn Sink {
        &mut self.xml
    }

    fn end_element(&mut self) -> Result<()> {
        self.end_item()
    }
}

#[cold]
fn failed(error: io::Error) -> Error {
    let code = if error.kind() == io::ErrorKind::BrokenPipe { "closed" } else { "output" };
    Error::axml(code, format!("cannot write the result: {error}")).fatal()
}
