//! Readers of XML, JSON, CSV and HTML into axml trees.
//!
//! - Each reader gives a well-formed [`Document`], or a [`ReadError`] with the place and the cause.
//! - Nothing is fetched: not a DTD, not an external entity.
//! - No input is decoded with replacement characters, and no reader recurses on its input's depth.
//! - [`mapping`] says how keys and columns become elements.
//!
//! ```
//! use axml_formats::{Format, Options, read};
//!
//! let options = Options::named("songs");
//! let songs = read(&b"title,year\nVesoul,1968\n"[..], Format::Csv, &options)?;
//! assert!(songs.to_xml().contains("<title>Vesoul</title><year>1968</year>"));
//!
//! let error = read(&b"<songs>\n</song>"[..], Format::Xml, &options).err().unwrap();
//! assert!(error.to_string().contains("line 2"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod csv;
mod error;
mod format;
mod html;
mod input;
pub mod json;
pub mod mapping;
mod xml;

#[cfg(test)]
mod tests;

use std::io::Read;

use axml_tree::{Builder, Document, Name, PageObserver};
pub use encoding_rs::Encoding;
pub use error::{Cause, Position, ReadError};
pub use format::Format;
use input::Stream;
pub use xml::{AttributeType, attribute_types};
use xml::{Content, Shape};

/// How deep elements, objects and arrays may nest.
pub const MAX_DEPTH: usize = 10_000;

/// What the caller knows about an input.
#[derive(Clone, Default)]
pub struct Options {
    /// What errors call the input.
    pub name: Option<String>,
    /// The document's URI.
    pub uri: Option<String>,
    /// Its base URI, if that is not its own.
    pub base_uri: Option<String>,
    /// Overrides what the input declares. A byte order mark still wins.
    pub encoding: Option<&'static Encoding>,
    /// The separator of CSV cells. Without it, the first rows decide.
    pub delimiter: Option<u8>,
    /// The line of a CSV file that names the columns, or 0 for none. Without it, the first rows decide.
    pub header: Option<u64>,
    /// Is shown the pages as they are made, so that they can be stored meanwhile.
    pub on_page: Option<PageObserver>,
}

impl Options {
    /// The options of an input that errors call `name`.
    pub fn named(name: impl Into<String>) -> Self {
        Options { name: Some(name.into()), ..Options::default() }
    }

    fn blame(&self, error: ReadError) -> ReadError {
        ReadError { name: self.name.clone(), ..error }
    }
}

fn builder(options: &Options) -> Builder {
    let mut builder = Builder::document();
    if let Some(uri) = &options.uri {
        builder.set_uri(uri);
    }
    if let Some(uri) = &options.base_uri {
        builder.meta().base = Some(uri.as_str().into());
    }
    if let Some(observer) = options.on_page.clone() {
        builder.on_page(observer);
    }
    builder
}

/// Reads a document in any format, gzipped or not. `input` may be a `&[u8]`, and needs no buffering.
pub fn read(mut input: impl Read, format: Format, options: &Options) -> Result<Document, ReadError> {
    read_stream(&mut input, format, options).map_err(|error| options.blame(error))
}

fn read_stream(input: &mut dyn Read, format: Format, options: &Options) -> Result<Document, ReadError> {
    let mut input = input::unpacked(input)?;
    match format {
        Format::Xml => xml::read(&mut input, Shape::Document, options),
        Format::Json => json::read(Stream::new(&mut input, options.encoding)?, false, options),
        Format::JsonLines => json::read(Stream::new(&mut input, options.encoding)?, true, options),
        Format::Csv => csv::read(Stream::new(&mut input, options.encoding)?, options),
        Format::Html => html::read(&mut input, options),
    }
}

/// Reads an XML document from its bytes.
pub fn read_xml(bytes: &[u8], options: &Options) -> Result<Document, ReadError> {
    read(bytes, Format::Xml, options)
}

/// Reads XML that is already text, so its declared encoding does not count. A `fragment` is what
/// may stand inside an element, after an optional text declaration.
pub fn parse_xml(text: &str, fragment: bool, options: &Options) -> Result<Document, ReadError> {
    let options = Options { encoding: Some(encoding_rs::UTF_8), ..options.clone() };
    let shape = if fragment { Shape::Fragment } else { Shape::Document };
    xml::read(&mut text.as_bytes(), shape, &options).map_err(|error| options.blame(error))
}

/// Reads any number of XML elements, gzipped or not, as the children of one named `events`. White space,
/// comments and instructions between them are dropped.
///
/// A `mark` gives each event an attribute with this prefixed name and this value. An event that declares
/// the name's prefix or its namespace is left as it is.
pub fn read_marked_events(
    mut input: impl Read,
    mark: Option<(&Name, &str)>,
    options: &Options,
) -> Result<Document, ReadError> {
    let events = input::unpacked(&mut input)
        .and_then(|mut input| xml::read_into(&mut input, Content::events(mark, options), options));
    events.map_err(|error| options.blame(error))
}

/// Reads plain text, gzipped or not. It is UTF-8 unless a byte order mark or the options say otherwise.
pub fn read_text(mut input: impl Read, options: &Options) -> Result<String, ReadError> {
    let text = input::unpacked(&mut input)
        .and_then(|mut input| Stream::new(&mut input, options.encoding)?.into_text());
    text.map_err(|error| options.blame(error))
}
