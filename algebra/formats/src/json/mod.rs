//! JSON (RFC 8259) as a stream of events over hifijson's lexer, and as a document.

mod tree;

use axml_xdm::lexical::is_char;
use hifijson::escape::Lex as _;
use hifijson::num::LexWrite as _;
use hifijson::str::LexWrite as _;
use hifijson::token::Lex as _;
use hifijson::{Read as _, SliceLexer, escape};
pub(crate) use tree::read;

use crate::{Cause, MAX_DEPTH, Position, ReadError};

/// One step through a JSON value.
#[derive(Clone, Copy, Debug)]
pub enum Event<'a> {
    StartObject,
    StartArray,
    /// The end of the innermost object or array.
    End,
    Key(Text<'a>),
    String(Text<'a>),
    /// A number, as written.
    Number(&'a str),
    Boolean(bool),
    Null,
}

/// The inside of a string, as written. Its escapes are well formed.
#[derive(Clone, Copy, Debug)]
pub struct Text<'a> {
    pub raw: &'a str,
    /// Whether it is printable ASCII with no escape, and so stands for itself under every option.
    pub plain: bool,
}

/// A character of a string.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    Char(char),
    /// Half of a surrogate pair, without its other half.
    Surrogate(u16),
}

impl Unit {
    /// The character, if XML allows it.
    #[inline]
    pub fn xml(self) -> Option<char> {
        match self {
            Unit::Char(c) if is_char(c) => Some(c),
            _ => None,
        }
    }

    /// Appends the unit's escape: the short one if there is one.
    pub fn push_escape(self, out: &mut String) {
        let mut units = [0; 2];
        let units = match self {
            Unit::Char(c @ ('"' | '\\' | '/')) => return out.extend(['\\', c]),
            Unit::Char('\n') => return out.push_str("\\n"),
            Unit::Char('\r') => return out.push_str("\\r"),
            Unit::Char('\t') => return out.push_str("\\t"),
            Unit::Char('\u{8}') => return out.push_str("\\b"),
            Unit::Char('\u{C}') => return out.push_str("\\f"),
            Unit::Char(c) => &*c.encode_utf16(&mut units),
            Unit::Surrogate(half) => &[half],
        };
        units.iter().for_each(|unit| out.push_str(&format!("\\u{unit:04X}")));
    }
}

/// The first unit of a string's inside and the text after it, unless it is empty or its escape is malformed.
#[inline]
pub fn first_unit(raw: &str) -> Option<(Unit, &str)> {
    let mut chars = raw.chars();
    let first = chars.next()?;
    if first != '\\' {
        return Some((Unit::Char(first), chars.as_str()));
    }
    let (&kind, after) = raw.as_bytes()[1..].split_first()?;
    let mut lexer = SliceLexer::new(after);
    match lexer.escape(kind) {
        Ok(c) => Some((Unit::Char(c), &raw[raw.len() - lexer.as_slice().len()..])),
        Err(_) if kind == b'u' => Some((Unit::Surrogate(SliceLexer::new(after).hex().ok()?), &raw[6..])),
        Err(_) => None,
    }
}

/// The characters of a string's inside, up to any malformed escape.
pub fn units(mut raw: &str) -> impl Iterator<Item = Unit> {
    std::iter::from_fn(move || {
        let unit;
        (unit, raw) = first_unit(raw)?;
        Some(unit)
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Next {
    Value,
    /// The first member of an object or array, or its end.
    First,
    /// A comma, or the end of an object or array.
    More,
}

/// Reads the values of a text, one event at a time.
pub struct Parser<'a> {
    text: &'a str,
    start: Position,
    lexer: SliceLexer<'a>,
    /// The closing bracket of each open object and array.
    open: Vec<u8>,
    next: Next,
}

impl<'a> Parser<'a> {
    pub fn new(text: &'a str) -> Self {
        Parser {
            text,
            start: Position::START,
            lexer: SliceLexer::new(text.as_bytes()),
            open: Vec::new(),
            next: Next::Value,
        }
    }

    /// How many objects and arrays are open.
    #[inline]
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Whether only white space is left.
    pub fn at_end(&mut self) -> bool {
        self.lexer.ws_peek().is_none()
    }

    /// Fails unless only white space is left.
    pub fn finish(&mut self) -> Result<(), ReadError> {
        if self.at_end() { Ok(()) } else { Err(self.expected("the end of the JSON text")) }
    }

    /// The next event. Once a whole value has been read, it is the start of another.
    #[inline]
    pub fn event(&mut self) -> Result<Event<'a>, ReadError> {
        if let (Some(&close), Next::First | Next::More) = (self.open.last(), self.next) {
            match self.lexer.ws_peek() {
                Some(byte) if byte == close => {
                    self.lexer.take_next();
                    self.open.pop();
                    self.next = Next::More;
                    return Ok(Event::End);
                }
                _ if self.next == Next::First => {}
                Some(b',') => drop(self.lexer.take_next()),
                _ => return Err(self.expected(&format!("',' or '{}'", char::from(close)))),
            }
            if close == b'}' {
                return self.key();
            }
        }
        self.value()
    }

    fn key(&mut self) -> Result<Event<'a>, ReadError> {
        if self.lexer.ws_peek() != Some(b'"') {
            return Err(self.expected("a key in double quotes"));
        }
        let key = self.string()?;
        self.lexer.expect(SliceLexer::ws_peek, b':').ok_or_else(|| self.expected("':'"))?;
        self.next = Next::Value;
        Ok(Event::Key(key))
    }

    fn value(&mut self) -> Result<Event<'a>, ReadError> {
        self.next = Next::More;
        match self.lexer.ws_peek() {
            Some(b'"') => self.string().map(Event::String),
            Some(b'-' | b'0'..=b'9') => {
                let start = self.offset();
                self.lexer.num_bytes().validated().map_err(|_| self.expected("a digit"))?;
                Ok(Event::Number(&self.text[start..self.offset()]))
            }
            Some(b'{' | b'[') if self.open.len() == MAX_DEPTH => Err(self.error(Cause::too_deep())),
            Some(bracket @ (b'{' | b'[')) => {
                self.lexer.take_next();
                self.open.push(if bracket == b'{' { b'}' } else { b']' });
                self.next = Next::First;
                Ok(if bracket == b'{' { Event::StartObject } else { Event::StartArray })
            }
            _ if self.lexer.strip_prefix(b"true") => Ok(Event::Boolean(true)),
            _ if self.lexer.strip_prefix(b"false") => Ok(Event::Boolean(false)),
            _ if self.lexer.strip_prefix(b"null") => Ok(Event::Null),
            _ => Err(self.expected("a JSON value")),
        }
    }

    #[inline]
    fn string(&mut self) -> Result<Text<'a>, ReadError> {
        let start = self.offset() + 1;
        // Surrogates are paired later: alone, they are valid JSON.
        let escaped = self.lexer.discarded().str_fold(
            false,
            |_, _| Ok::<_, hifijson::str::Error>(()),
            |lexer, escaped| {
                *escaped = true;
                match lexer.take_next().ok_or(escape::Error::Eof)? {
                    b'u' => Ok(lexer.hex::<u16>().map(drop)?),
                    kind => Ok(lexer.escape(kind).map(drop)?),
                }
            },
        );
        let escaped = escaped.map_err(|error| {
            let (at, cause) = match error {
                hifijson::str::Error::Eof => (start - 1, "this string is never closed".into()),
                hifijson::str::Error::Control => (
                    self.offset() - 1,
                    "a string may hold a line break or control character only as an escape".into(),
                ),
                other => (self.offset() - 1, other.to_string()),
            };
            ReadError::malformed(self.position(at), cause)
        })?;
        let raw = &self.text[start..self.offset() - 1];
        Ok(Text { raw, plain: !escaped && raw.bytes().fold(true, |all, byte| all & (byte < 0x7F)) })
    }

    #[inline]
    fn offset(&self) -> usize {
        self.text.len() - self.lexer.as_slice().len()
    }

    fn position(&self, offset: usize) -> Position {
        self.start.after(&self.text[..self.text.floor_char_boundary(offset)])
    }

    #[cold]
    fn error(&self, cause: Cause) -> ReadError {
        ReadError::at(self.position(self.offset()), cause)
    }

    #[cold]
    fn expected(&self, what: &str) -> ReadError {
        self.error(Cause::Malformed(match self.text[self.offset()..].chars().next() {
            Some('\0') => "found a zero byte; if the file is UTF-16, give --encoding utf-16le".into(),
            Some('N' | 'I')
                if ["NaN", "Infinity"].iter().any(|word| self.text[self.offset()..].starts_with(word)) =>
            {
                "JSON has no NaN or Infinity; write null or a string".into()
            }
            Some('/') => format!("expected {what}, found '/'; JSON has no comments"),
            Some(found @ ('}' | ']')) if self.text[..self.offset()].trim_ascii_end().ends_with(',') => {
                format!("JSON allows no comma before '{found}'")
            }
            Some(found) => format!("expected {what}, found {found:?}"),
            None => format!("expected {what}, but the input ends"),
        }))
    }
}
