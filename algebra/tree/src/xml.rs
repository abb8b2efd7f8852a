//! Writes trees as XML text.

use std::io::{self, Write};
use std::ops::Range;

use smallvec::SmallVec;

use crate::{ANY, Document, Kind, Name, NodeId, Sink};

/// How much is gathered before it is written out.
const CHUNK: usize = 64 << 10;

/// Appends text, escaped for the content of an element.
#[inline]
pub fn escape_text(out: &mut Vec<u8>, text: &str) {
    if text.len() >= 16 && is_plain(text) {
        return out.extend_from_slice(text.as_bytes());
    }
    escape(out, text, |byte| matches!(byte, b'&' | b'<' | b'>' | b'\r'));
}

/// Appends text, escaped for an attribute value between double quotes.
#[inline]
pub fn escape_attribute(out: &mut Vec<u8>, text: &str) {
    escape(out, text, |byte| matches!(byte, b'&' | b'<' | b'>' | b'"' | b'\r' | b'\n' | b'\t'));
}

fn is_plain(text: &str) -> bool {
    memchr::memchr3(b'&', b'<', b'>', text.as_bytes()).is_none()
        && memchr::memchr(b'\r', text.as_bytes()).is_none()
}

#[inline(always)]
fn escape(out: &mut Vec<u8>, text: &str, is_special: impl Fn(u8) -> bool) {
    let mut rest = text.as_bytes();
    while let Some(at) = rest.iter().position(|&byte| is_special(byte)) {
        out.extend_from_slice(&rest[..at]);
        out.extend_from_slice(match rest[at] {
            b'&' => b"&amp;",
            b'<' => b"&lt;",
            b'>' => b"&gt;",
            b'"' => b"&quot;",
            b'\t' => b"&#x9;",
            b'\n' => b"&#xA;",
            _ => b"&#xD;",
        });
        rest = &rest[at + 1..];
    }
    out.extend_from_slice(rest);
}

/// A [`Sink`] that writes UTF-8 XML, with no declaration and no added whitespace.
///
/// It buffers, so call [`Self::flush`] or [`Self::finish`]. An attribute or namespace outside a start
/// tag is written as `name="value"`.
pub struct XmlWriter<W = Vec<u8>> {
    out: W,
    error: Option<io::Error>,
    buffer: Vec<u8>,
    /// The names of the open elements, and where each starts.
    names: Vec<u8>,
    starts: Vec<usize>,
    /// Whether the last start tag still lacks its `>`.
    in_tag: bool,
}

impl<W: Write> XmlWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, error: None, buffer: Vec::new(), names: Vec::new(), starts: Vec::new(), in_tag: false }
    }

    /// Writes bytes as they are.
    #[inline]
    pub fn raw(&mut self, bytes: &[u8]) {
        self.buffer().extend_from_slice(bytes);
    }

    /// The output not yet written, to append to. Any open start tag is closed first.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        self.close_tag();
        self.drain_if_full();
        &mut self.buffer
    }

    /// Writes a whole document, with its DOCTYPE before its element.
    pub fn document(&mut self, doc: &Document) {
        if doc.kind(doc.root()) != Kind::Document {
            return self.copy(doc, doc.root());
        }
        let after_doctype = doc.after_doctype();
        for child in doc.children(doc.root(), &ANY) {
            if let Some(doctype) = doc.doctype().filter(|_| after_doctype == Some(child)) {
                self.raw(doctype.as_bytes());
            }
            self.copy(doc, child);
        }
    }

    /// How many bytes wait to be written out.
    #[inline]
    pub fn buffered(&self) -> usize {
        self.buffer.len()
    }

    /// Whether a write has failed. Further output is discarded until `flush` reports the error.
    pub fn has_failed(&self) -> bool {
        self.error.is_some()
    }

    /// The underlying writer. What is still buffered has not reached it.
    pub fn get_mut(&mut self) -> &mut W {
        &mut self.out
    }

    /// Writes out what is buffered, and reports the first write that failed.
    pub fn flush(&mut self) -> io::Result<()> {
        self.drain();
        self.error.take().map_or_else(|| self.out.flush(), Err)
    }

    /// Flushes, and gives the underlying writer back.
    pub fn finish(mut self) -> io::Result<W> {
        self.flush().map(|()| self.out)
    }

    fn drain(&mut self) {
        if self.error.is_none() {
            self.error = self.out.write_all(&self.buffer).err();
        }
        self.buffer.clear();
    }

    #[inline(always)]
    fn drain_if_full(&mut self) {
        if self.buffer.len() >= CHUNK {
            self.drain();
        }
    }

    #[inline(always)]
    fn close_tag(&mut self) {
        if self.in_tag {
            self.buffer.push(b'>');
            self.in_tag = false;
        }
    }

    #[inline(always)]
    fn start_tag(&mut self, name: &str) {
        self.close_tag();
        self.buffer.push(b'<');
        self.buffer.extend_from_slice(name.as_bytes());
        self.in_tag = true;
    }

    #[inline(always)]
    fn end_tag(buffer: &mut Vec<u8>, in_tag: &mut bool, name: &[u8]) {
        if std::mem::take(in_tag) {
            buffer.extend_from_slice(b"/>");
        } else {
            buffer.extend_from_slice(b"</");
            buffer.extend_from_slice(name);
            buffer.push(b'>');
        }
    }

    #[inline(always)]
    fn pair(&mut self, name: &[&str], value: &str) {
        if self.in_tag {
            self.buffer.push(b' ');
        }
        for part in name {
            self.buffer.extend_from_slice(part.as_bytes());
        }
        self.buffer.extend_from_slice(b"=\"");
        escape_attribute(&mut self.buffer, value);
        self.buffer.push(b'"');
    }

    /// Writes whole sibling subtrees straight from the columns.
    fn rows(&mut self, doc: &Document, range: Range<NodeId>, top: u32) {
        let mut open: SmallVec<[&str; 16]> = SmallVec::new();
        for (_, page, rows) in doc.spans(range) {
            if self.has_failed() {
                return;
            }
            let plain = rows.len() > 4 && is_plain(page.text(rows.clone()));
            for row in rows {
                let (tag, level) = (page.tag(row), (page.depth(row) - top) as usize);
                while let Some(name) = (open.len() > level).then(|| open.pop()).flatten() {
                    Self::end_tag(&mut self.buffer, &mut self.in_tag, name.as_bytes());
                }
                match page.tag_kind(tag) {
                    Kind::Element => {
                        let name = page.name(tag).lexical();
                        self.start_tag(name);
                        open.push(name);
                    }
                    Kind::Text if plain => {
                        self.close_tag();
                        self.buffer.extend_from_slice(page.value(row).as_bytes());
                    }
                    Kind::Text => self.text(page.value(row)),
                    Kind::Attribute => self.pair(&[page.name(tag).lexical()], page.value(row)),
                    Kind::Namespace => self.namespace(page.name(tag).local(), page.value(row)),
                    Kind::Comment => self.comment(page.value(row)),
                    Kind::Pi => self.pi(page.name(tag).local(), page.value(row)),
                    Kind::Document => {}
                }
            }
            self.drain_if_full();
        }
        for name in open.iter().rev() {
            Self::end_tag(&mut self.buffer, &mut self.in_tag, name.as_bytes());
        }
    }
}

impl<W: Write> Sink for XmlWriter<W> {
    #[inline]
    fn start_element(&mut self, name: &Name) {
        self.drain_if_full();
        self.start_tag(name.lexical());
        self.starts.push(self.names.len());
        self.names.extend_from_slice(name.lexical().as_bytes());
    }

    fn namespace(&mut self, prefix: &str, uri: &str) {
        match (prefix, uri) {
            ("", _) => self.pair(&["xmlns"], uri),
            // XML 1.0 cannot undeclare a prefix.
            (_, "") => {}
            _ => self.pair(&["xmlns:", prefix], uri),
        }
    }

    #[inline]
    fn attribute(&mut self, name: &Name, value: &str) {
        self.pair(&[name.lexical()], value);
    }

    #[inline]
    fn text(&mut self, text: &str) {
        if !text.is_empty() {
            escape_text(self.buffer(), text);
        }
    }

    fn comment(&mut self, text: &str) {
        for part in ["<!--", text, "-->"] {
            self.raw(part.as_bytes());
        }
    }

    fn pi(&mut self, target: &str, data: &str) {
        for part in ["<?", target, if data.is_empty() { "" } else { " " }, data, "?>"] {
            self.raw(part.as_bytes());
        }
    }

    #[inline]
    fn end_element(&mut self) {
        if let Some(start) = self.starts.pop() {
            Self::end_tag(&mut self.buffer, &mut self.in_tag, &self.names[start..]);
            self.names.truncate(start);
        }
    }

    fn takes_xml(&self) -> bool {
        true
    }

    fn xml(&mut self, elements: &[u8]) {
        self.raw(elements);
    }

    fn copy_element(&mut self, doc: &Document, id: NodeId, namespaces: &[(&str, &str)]) {
        self.drain_if_full();
        let name = doc.name_ref(id).lexical();
        self.start_tag(name);
        for (prefix, uri) in namespaces {
            self.namespace(prefix, uri);
        }
        for attribute in doc.attributes(id, &ANY) {
            self.pair(&[doc.name_ref(attribute).lexical()], doc.value(attribute));
        }
        self.rows(doc, doc.content_start(id)..doc.end(id), doc.depth(id) + 1);
        Self::end_tag(&mut self.buffer, &mut self.in_tag, name.as_bytes());
    }
}

fn written(write: impl FnOnce(&mut XmlWriter)) -> String {
    let mut writer = XmlWriter::new(Vec::new());
    write(&mut writer);
    writer.drain();
    String::from_utf8(writer.out).expect("only whole strings are written")
}

impl Document {
    /// The whole document as XML, with its DOCTYPE.
    pub fn to_xml(&self) -> String {
        written(|writer| writer.document(self))
    }
}

impl crate::Node {
    /// The node as XML.
    pub fn to_xml(&self) -> String {
        written(|writer| writer.copy(&self.doc, self.id))
    }
}
