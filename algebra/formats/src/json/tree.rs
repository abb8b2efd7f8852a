//! JSON as a document, read a part at a time.

use axml_tree::{Builder, Document, Name, Sink, Symbol};
use hifijson::token::Lex as _;

use super::{Event, Next, Parser, Text, units};
use crate::input::Stream;
use crate::mapping::{self, Keys};
use crate::{Cause, Options, ReadError};

/// A fault or a number that ends within this many bytes of the end of a part may be the work of that end.
const MARGIN: usize = 16;

/// Reads one value as a document, or with `lines` any number of them as an array.
pub(crate) fn read(mut stream: Stream, lines: bool, options: &Options) -> Result<Document, ReadError> {
    let mut tree = Tree::new(lines, options);
    let (mut open, mut next) = (Vec::new(), Next::Value);
    loop {
        let mut parser = Parser { start: stream.start, open, next, ..Parser::new(&stream.text) };
        let used = tree.read(&mut parser, stream.has_ended)?;
        if stream.has_ended {
            return tree.finish();
        }
        (open, next) = (parser.open, parser.next);
        stream.advance(used)?;
    }
}

/// Turns events into elements.
struct Tree {
    builder: Builder,
    keys: Keys,
    kind: Symbol,
    scratch: String,
    lines: bool,
    /// Whether the element of the next value has been started.
    is_named: bool,
    /// An object is marked as one only if it has no member to show it.
    in_empty_object: bool,
}

impl Tree {
    fn new(lines: bool, options: &Options) -> Self {
        let (mut builder, kind) = (crate::builder(options), Name::local_only(mapping::TYPE).into());
        builder.start_element(&Name::local_only("json"));
        if lines {
            builder.attribute_symbol(&kind, "array");
        }
        let (keys, scratch, in_empty_object) = Default::default();
        Tree { builder, keys, kind, scratch, lines, is_named: !lines, in_empty_object }
    }

    /// Takes the events of a part of the text that the rest cannot change, and tells where they end.
    fn read(&mut self, parser: &mut Parser, is_last: bool) -> Result<usize, ReadError> {
        loop {
            if parser.depth() == 0 && !self.is_named {
                match parser.lexer.ws_peek() {
                    None => return Ok(parser.offset()),
                    Some(_) if self.lines => {}
                    Some(b'{' | b'[') => {
                        let cause = "a second value starts here; for one value a line, give --format jsonl";
                        return Err(parser.error(Cause::Malformed(cause.into())));
                    }
                    Some(_) => parser.finish()?,
                }
            }
            let (before, next) = (parser.offset(), parser.next);
            match parser.event() {
                Err(_) | Ok(Event::Number(_)) if !is_last && parser.lexer.as_slice().len() < MARGIN => {
                    parser.next = next;
                    return Ok(before);
                }
                event => self.add(event?),
            }
        }
    }

    #[inline]
    fn add(&mut self, event: Event) {
        let Tree { builder, keys, kind, scratch, .. } = self;
        let is_named = std::mem::replace(&mut self.is_named, matches!(event, Event::Key(_)));
        let in_empty_object =
            std::mem::replace(&mut self.in_empty_object, matches!(event, Event::StartObject));
        if !is_named && !matches!(event, Event::Key(_) | Event::End) {
            keys.start(mapping::ITEM, builder);
        }
        let (marked, content) = match event {
            Event::Key(Text { raw, plain: true }) => return keys.start(raw, builder),
            Event::Key(Text { raw, .. }) => {
                return keys.start(mapping::escaped(units(raw), scratch), builder);
            }
            Event::StartObject => return,
            Event::StartArray => return builder.attribute_symbol(kind, "array"),
            Event::End => (in_empty_object.then_some("object"), ""),
            Event::String(Text { raw, plain: true }) => (None, raw),
            Event::String(Text { raw, .. }) => mapping::string(|| units(raw), scratch),
            Event::Number(number) => (Some("number"), number),
            Event::Boolean(value) => (Some("boolean"), if value { "true" } else { "false" }),
            Event::Null => (Some("null"), ""),
        };
        if let Some(marked) = marked {
            builder.attribute_symbol(kind, marked);
        }
        builder.text(content);
        builder.end_element();
    }

    fn finish(mut self) -> Result<Document, ReadError> {
        if self.lines {
            self.builder.end_element();
        }
        Ok(self.builder.finish()?)
    }
}
