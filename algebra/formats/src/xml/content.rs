//! The second stage: what may stand where in a document, and the tree that it makes.

use axml_tree::{Builder, Document, Sink};
use memchr::memmem;

use super::cursor::{Cursor, Fault, Result};
use super::declaration::Declaration;
use super::dtd;
use super::element::Elements;
use super::entities::{Entities, Replacement};
use super::is_space;
use super::tokens::{Batch, Kind, Token, tokenise};
use crate::{Options, Position, ReadError};

/// How far the top level has got.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Start,
    Prolog,
    AfterDoctype,
    AfterRoot,
}

pub(super) struct Content {
    builder: Builder,
    elements: Elements,
    entities: Entities,
    stage: Stage,
    fragment: bool,
    standalone: bool,
}

impl Content {
    pub fn new(fragment: bool, options: &Options) -> Self {
        Content {
            builder: crate::builder(options),
            elements: Elements::new(),
            entities: Entities::default(),
            stage: Stage::Start,
            fragment,
            standalone: false,
        }
    }

    /// Takes a batch. After the last one, tells where the input ends.
    pub fn batch(&mut self, batch: &mut Batch) -> std::result::Result<Option<Position>, ReadError> {
        self.entities.input += batch.text.len() as u64;
        let outcome = self.tokens(&batch.text, &batch.tokens, 0, Some(batch.start));
        outcome.map_err(|fault| fault.locate(&batch.text, batch.start))?;
        self.elements.note_lines(&batch.text, batch.start);
        batch.end.take().transpose()
    }

    pub fn finish(self, end: Position) -> std::result::Result<Document, ReadError> {
        if self.elements.depth() > 0 {
            let open = self.elements.innermost();
            return Err(ReadError::malformed(end, format!("the input ends before {open} is closed")));
        }
        if self.stage < Stage::AfterRoot && !self.fragment {
            return Err(ReadError::malformed(end, "the input holds no element"));
        }
        Ok(self.builder.finish()?)
    }

    /// Takes the tokens of a batch, which has a `start`, or of an entity, which must leave the
    /// `floor` outermost elements open.
    fn tokens(&mut self, text: &str, tokens: &[Token], floor: usize, start: Option<Position>) -> Result<()> {
        let suspect = memmem::find(text.as_bytes(), b"]]>").is_some();
        let mut next = 0;
        for token in tokens {
            let (at, end) = (next, token.end as usize);
            next = end;
            if self.elements.depth() == 0 && !self.top_level(token.kind, Cursor { text: &text[..end], at })? {
                continue;
            }
            let inside = |before: usize, after: usize| Cursor { text: &text[..end - after], at: at + before };
            match token.kind {
                Kind::Text => {
                    let text = &text[at..end];
                    if suspect && let Some(found) = text.find("]]>") {
                        return Err(Fault::new(at + found, "text may not hold ']]>'; write ]]&gt;"));
                    }
                    self.builder.text(text);
                }
                Kind::Start => self.elements.start(inside(1, 1), &mut self.entities, &mut self.builder)?,
                Kind::Empty => {
                    self.elements.start(inside(1, 2), &mut self.entities, &mut self.builder)?;
                    self.elements.close(&mut self.builder);
                }
                Kind::End => {
                    let name = &text[at + 2..end - 1];
                    if self.elements.depth() == floor {
                        return Err(Fault::new(at, format!("</{name}> closes no element")));
                    }
                    if !self.elements.is_closed_by(name) {
                        if let Some(start) = start {
                            self.elements.note_lines(text, start);
                        }
                        let open = self.elements.innermost();
                        return Err(Fault::new(at, format!("found </{name}>, but {open} is still open")));
                    }
                    self.elements.close(&mut self.builder);
                }
                Kind::Reference => self.reference(inside(0, 0))?,
                Kind::CData => {
                    let mut cursor = inside(0, 3);
                    cursor.expect("<![CDATA[")?;
                    self.builder.text(cursor.rest());
                }
                Kind::Comment => self.builder.comment(inside(4, 0).comment()?),
                Kind::Pi | Kind::Declaration => {
                    let (target, data) = inside(2, 0).pi()?;
                    self.builder.pi(target, data);
                }
                Kind::Doctype => {
                    return Err(Fault::new(at, "a DOCTYPE may stand only once, before the root"));
                }
            }
        }
        Ok(())
    }

    /// Checks a token outside every element, and tells whether it is content too.
    #[cold]
    fn top_level(&mut self, kind: Kind, mut cursor: Cursor<'_>) -> Result<bool> {
        let stage = self.stage;
        self.stage = stage.max(Stage::Prolog);
        match kind {
            Kind::Declaration if stage == Stage::Start => {
                self.standalone = Declaration::parse(cursor.text, self.fragment)?.standalone;
                Ok(false)
            }
            _ if self.fragment => Ok(true),
            Kind::Doctype if stage < Stage::AfterDoctype => {
                self.stage = Stage::AfterDoctype;
                self.builder.set_doctype(cursor.rest());
                self.elements.lists = dtd::parse(cursor, self.standalone, &mut self.entities)?;
                Ok(false)
            }
            Kind::Start | Kind::Empty if stage == Stage::AfterRoot => {
                Err(Fault::new(cursor.at, "this is a second root element; a document has only one"))
            }
            Kind::Start | Kind::Empty => {
                self.stage = Stage::AfterRoot;
                Ok(true)
            }
            Kind::Text | Kind::Reference | Kind::CData => {
                cursor.take_while(is_space);
                let cause = match cursor.peek() {
                    None => return Ok(false),
                    Some(_) if stage == Stage::AfterRoot => "text may not follow the root element",
                    Some(b'{' | b'[') => "this looks like JSON, not XML; give --format json",
                    Some(_) => "expected an element, found text; if this is not XML, give --format",
                };
                Err(Fault::new(cursor.at, cause))
            }
            _ => Ok(true),
        }
    }

    fn reference(&mut self, mut cursor: Cursor<'_>) -> Result<()> {
        let at = cursor.at;
        match self.entities.resolve(&mut cursor)? {
            Replacement::Chars(first, second) => {
                for c in [Some(first), second].into_iter().flatten() {
                    self.builder.text(c.encode_utf8(&mut [0; 4]));
                }
                Ok(())
            }
            Replacement::Text(name, text) => {
                self.entities.enter(name, &text, at)?;
                let outcome = self.entity(&text);
                self.entities.leave(name, at, outcome)
            }
        }
    }

    fn entity(&mut self, text: &str) -> Result<()> {
        let (floor, mut tokens) = (self.elements.depth(), Vec::new());
        tokenise(text, true, &mut tokens)?;
        self.tokens(text, &tokens, floor, None)?;
        if self.elements.depth() > floor {
            return Err(Fault::new(0, format!("{} is never closed", self.elements.innermost())));
        }
        Ok(())
    }
}
