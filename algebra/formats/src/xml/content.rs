//! The second stage: what may stand where in a document, and the tree that it makes.

use axml_tree::{Builder, Document, Name, Sink};
use memchr::memmem;

use super::batches::{Batch, MAX_MARKUP, check_markup};
use super::cursor::{Cursor, Fault, Result};
use super::declaration::Declaration;
use super::element::Elements;
use super::entities::{Entities, Replacement};
use super::markup::{self, Markup};
use super::{Shape, dtd, is_space, scan};
use crate::{Options, Position, ReadError};

/// How far the top level has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Start,
    Prolog,
    AfterDoctype,
    AfterRoot,
}

/// A comment, CDATA section, instruction or DOCTYPE that goes on in a later batch.
struct Unfinished {
    text: String,
    start: Position,
    /// The length at which it is worth reading again. Doubling keeps that linear.
    due: usize,
}

/// What a text is.
#[derive(Clone, Copy)]
enum Source {
    /// A part of the input that ends on this line.
    Input { last_line: u64, complete: bool },
    /// An entity's text, which must leave this many elements open.
    Entity { floor: usize },
}

pub(crate) struct Content {
    builder: Builder,
    elements: Elements,
    entities: Entities,
    stage: Stage,
    shape: Shape,
    /// The number of nodes before the DOCTYPE.
    doctype_at: Option<u64>,
    standalone: bool,
    unfinished: Option<Unfinished>,
}

impl Content {
    pub fn new(shape: Shape, options: &Options) -> Self {
        Content {
            builder: crate::builder(options),
            elements: Elements::new(),
            entities: Entities::default(),
            stage: Stage::Start,
            shape,
            doctype_at: None,
            standalone: false,
            unfinished: None,
        }
    }

    pub fn events(mark: Option<(&Name, &str)>, options: &Options) -> Self {
        let mut content = Self::new(Shape::Events, options);
        content.builder.start_element(&Name::local_only("events"));
        if let Some((name, value)) = mark {
            content.builder.namespace(name.prefix(), name.uri());
            content.elements.mark = Some((name.clone().into(), value.into()));
        }
        content
    }

    /// Takes a batch, and tells whether the input has ended.
    pub(super) fn batch(&mut self, batch: &mut Batch) -> std::result::Result<bool, ReadError> {
        self.entities.input += batch.text.len() as u64;
        if let Some(mut unfinished) = self.unfinished.take() {
            unfinished.text.push_str(&batch.text);
            if unfinished.text.len() < unfinished.due && batch.last.is_none() {
                self.unfinished = Some(unfinished);
                return Ok(false);
            }
            (batch.text, batch.start) = (unfinished.text, unfinished.start);
        }
        let (text, last_line) = (&batch.text, batch.end.line);
        let source = Source::Input { last_line, complete: matches!(batch.last, Some(Ok(()))) };
        let read = self.read(text, source).map_err(|fault| fault.locate(text, batch.start))?;
        self.elements.note_lines(text, last_line);
        if read < text.len() {
            let (start, text) = (batch.start.after(&text[..read]), text[read..].to_owned());
            check_markup(text.len(), start)?;
            self.unfinished = Some(Unfinished { due: (2 * text.len()).min(MAX_MARKUP), text, start });
        }
        Ok(batch.last.take().transpose()?.is_some())
    }

    pub fn finish(mut self, end: Position) -> std::result::Result<Document, ReadError> {
        if self.elements.depth() > 0 {
            let open = self.elements.innermost();
            return Err(ReadError::malformed(end, format!("the input ends before {open} is closed")));
        }
        if self.stage < Stage::AfterRoot && self.shape == Shape::Document {
            return Err(ReadError::malformed(end, "the input holds no element"));
        }
        if self.shape == Shape::Events {
            self.builder.end_element();
        }
        Ok(self.builder.finish()?)
    }

    /// Reads as much of a text as is whole, and tells how much that is.
    fn read(&mut self, text: &str, source: Source) -> Result<usize> {
        let forbidden = memmem::find(text.as_bytes(), b"]]>").is_some();
        let floor = if let Source::Entity { floor } = source { floor } else { 0 };
        let mut at = 0;
        loop {
            let end = scan::text_end(text, at);
            if end > at {
                if forbidden && let Some(found) = text[at..end].find("]]>") {
                    return Err(Fault::new(at + found, "text may not hold ']]>'; write ]]&gt;"));
                }
                if self.elements.depth() > 0 || self.outside_text(Cursor { text: &text[..end], at })? {
                    self.builder.text(&text[at..end]);
                }
            }
            at = match text.as_bytes()[end..] {
                [b'<', b'/', ..] => match self.elements.end_tag(text, end + 2) {
                    Some(next) if self.elements.depth() > floor => {
                        self.elements.close(&mut self.builder);
                        next
                    }
                    _ => return Err(self.bad_end_tag(text, end, source, floor)),
                },
                [b'<', b'!' | b'?', ..] => {
                    let complete = !matches!(source, Source::Input { complete: false, .. });
                    let Some((markup, next)) = markup::cut(text, end, complete)? else { return Ok(end) };
                    self.markup(markup, Cursor { text: &text[..next], at: end })?;
                    next
                }
                [b'<', ..] => {
                    if self.elements.depth() == 0 {
                        self.outside_element(end)?;
                    }
                    self.elements.start(text, end + 1, &mut self.entities, &mut self.builder)?
                }
                [] => return Ok(end),
                _ => self.reference(Cursor { text, at: end })?,
            };
        }
    }

    #[cold]
    fn bad_end_tag(&mut self, text: &str, at: usize, source: Source, floor: usize) -> Fault {
        let mut tag = Cursor { text, at: scan::name_end(text, at + 2) };
        let name = &text[at + 2..tag.at];
        tag.skip_space();
        if self.elements.depth() == floor {
            return Fault::new(at, format!("</{name}> closes no element"));
        } else if name.is_empty() || tag.peek() != Some(b'>') {
            return Fault::new(at, "an end tag is written </name>");
        }
        if let Source::Input { last_line, .. } = source {
            self.elements.note_lines(text, last_line);
        }
        Fault::new(at, format!("found </{name}>, but {} is still open", self.elements.innermost()))
    }

    /// Takes the markup that is all that is left at the cursor.
    #[inline(never)]
    fn markup(&mut self, markup: Markup, mut cursor: Cursor<'_>) -> Result<()> {
        let (Cursor { text, at }, stage) = (cursor, self.stage);
        self.stage = stage.max(Stage::Prolog);
        let is_kept = self.shape != Shape::Events || self.elements.depth() > 0;
        match markup {
            Markup::Declaration if stage == Stage::Start => {
                self.standalone = Declaration::parse(text, self.shape == Shape::Fragment)?.standalone;
            }
            Markup::Doctype if stage < Stage::AfterDoctype && self.shape == Shape::Document => {
                (self.stage, self.doctype_at) = (Stage::AfterDoctype, Some(self.builder.rows()));
                self.builder.set_doctype(cursor.rest());
                self.elements.lists = dtd::parse(cursor, self.standalone, &mut self.entities)?;
            }
            Markup::Doctype => return Err(Fault::new(at, "a DOCTYPE may stand only once, before the root")),
            Markup::CData => {
                if self.elements.depth() == 0 {
                    self.outside_text(cursor)?;
                }
                cursor.text = &text[..text.len() - "]]>".len()];
                cursor.expect("<![CDATA[")?;
                self.builder.text(cursor.rest());
            }
            Markup::Comment => {
                let comment = Cursor { text, at: at + 4 }.comment()?;
                if is_kept {
                    self.builder.comment(comment);
                }
            }
            Markup::Pi | Markup::Declaration => {
                let (target, data) = Cursor { text, at: at + 2 }.pi()?;
                if is_kept {
                    self.builder.pi(target, data);
                }
            }
        }
        Ok(())
    }

    /// Checks a start tag outside every element.
    #[inline(never)]
    fn outside_element(&mut self, at: usize) -> Result<()> {
        if self.stage == Stage::AfterRoot && self.shape == Shape::Document {
            return Err(Fault::new(at, "this is a second root element; a document has only one"));
        }
        if let Some(rows) = self.doctype_at {
            self.builder.follow_doctype((self.builder.rows() - rows) as usize);
        }
        self.stage = Stage::AfterRoot;
        Ok(())
    }

    /// Checks text outside every element, and tells whether it is content.
    #[inline(never)]
    fn outside_text(&mut self, mut cursor: Cursor<'_>) -> Result<bool> {
        self.stage = self.stage.max(Stage::Prolog);
        cursor.take_while(is_space);
        let cause = match cursor.peek() {
            _ if self.shape == Shape::Fragment => return Ok(true),
            None => return Ok(false),
            Some(_) if self.shape == Shape::Events => "an event is an element, but this text is outside any",
            Some(_) if self.stage == Stage::AfterRoot => "text may not follow the root element",
            Some(b'{' | b'[') => "this looks like JSON, not XML; give --format json",
            Some(_) => "expected an element, found text; if this is not XML, give --format",
        };
        Err(Fault::new(cursor.at, cause))
    }

    /// Takes the reference at the cursor, and tells where it ends.
    #[inline(never)]
    fn reference(&mut self, mut cursor: Cursor<'_>) -> Result<usize> {
        let at = cursor.at;
        if self.elements.depth() == 0 {
            self.outside_text(cursor)?;
        }
        match self.entities.resolve(&mut cursor)? {
            Replacement::Chars(first, second) => {
                for c in [Some(first), second].into_iter().flatten() {
                    self.builder.text(c.encode_utf8(&mut [0; 4]));
                }
            }
            Replacement::Text(name, text) => {
                self.entities.enter(name, &text, at)?;
                let outcome = self.entity(&text);
                self.entities.leave(name, at, outcome)?;
            }
        }
        Ok(cursor.at)
    }

    fn entity(&mut self, text: &str) -> Result<()> {
        let floor = self.elements.depth();
        self.read(text, Source::Entity { floor })?;
        if self.elements.depth() > floor {
            return Err(Fault::new(0, format!("{} is never closed", self.elements.innermost())));
        }
        Ok(())
    }
}
