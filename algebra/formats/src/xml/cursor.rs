//! The lexical pieces that the XML declaration, the DTD and references share.

use axml_xdm::lexical::{is_char, is_name_char, is_name_start};

use super::is_space;
use crate::{Cause, Position, ReadError};

/// An error at a byte offset. Lines are counted only once something has gone wrong.
#[derive(Debug)]
pub(super) struct Fault(Box<(usize, Cause)>);

pub(super) type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    #[cold]
    pub fn new(at: usize, cause: impl Into<String>) -> Self {
        Self::of(at, Cause::Malformed(cause.into()))
    }

    #[cold]
    pub fn of(at: usize, cause: Cause) -> Self {
        Fault(Box::new((at, cause)))
    }

    /// Moves a fault in an entity's text to the reference at `at`. Only the outermost entity is named.
    pub fn in_entity(mut self, name: &str, at: usize, outermost: bool) -> Self {
        self.0.0 = at;
        if let (Cause::Malformed(cause), true) = (&mut self.0.1, outermost) {
            *cause = format!("in entity '{name}': {cause}");
        }
        self
    }

    /// The error, given the text that the offset is in and where that text starts.
    pub fn locate(self, text: &str, start: Position) -> ReadError {
        let (at, cause) = *self.0;
        ReadError::at(start.after(&text[..text.floor_char_boundary(at)]), cause)
    }
}

/// A character or entity reference.
pub(super) enum Reference<'a> {
    Char(char),
    Entity(&'a str),
}

const BARE_AMPERSAND: &str = "'&' starts no reference here; write a literal one as &amp;";

/// A reading position in a text.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    pub fn expected(&self, what: &str) -> Fault {
        match self.rest().chars().next() {
            Some(found) => Fault::new(self.at, format!("expected {what}, found {found:?}")),
            None => Fault::new(self.at, format!("expected {what}")),
        }
    }

    #[inline]
    pub fn eat(&mut self, word: &str) -> bool {
        let found = self.text.as_bytes()[self.at..].starts_with(word.as_bytes());
        self.at += if found { word.len() } else { 0 };
        found
    }

    pub fn expect(&mut self, word: &str) -> Result<()> {
        if self.eat(word) { Ok(()) } else { Err(self.expected(&format!("'{word}'"))) }
    }

    /// Takes bytes for as long as `keep` holds. It must treat all bytes past ASCII alike.
    #[inline]
    pub fn take_while(&mut self, keep: impl Fn(u8) -> bool) -> &'a str {
        let start = self.at;
        let rest = &self.text.as_bytes()[start..];
        self.at += rest.iter().position(|&byte| !keep(byte)).unwrap_or(rest.len());
        &self.text[start..self.at]
    }

    /// Skips white space, and tells whether there was any.
    #[inline]
    pub fn skip_space(&mut self) -> bool {
        let start = self.at;
        while self.peek().is_some_and(is_space) {
            self.at += 1;
        }
        self.at > start
    }

    pub fn space(&mut self) -> Result<()> {
        if self.skip_space() { Ok(()) } else { Err(self.expected("a space")) }
    }

    pub fn name_token(&mut self) -> Result<&'a str> {
        let rest = self.rest();
        match rest.find(|c| c != ':' && !is_name_char(c)).unwrap_or(rest.len()) {
            0 => Err(self.expected("a name")),
            length => {
                self.at += length;
                Ok(&rest[..length])
            }
        }
    }

    pub fn name(&mut self) -> Result<&'a str> {
        if !self.rest().starts_with(|c| c == ':' || is_name_start(c)) {
            return Err(self.expected("a name"));
        }
        self.name_token()
    }

    /// The name of an entity, a notation or a processing instruction, where namespaces forbid a colon.
    pub fn plain_name(&mut self) -> Result<&'a str> {
        let at = self.at;
        match self.name()? {
            name if name.contains(':') => {
                Err(Fault::new(at, format!("the name '{name}' may not hold a colon")))
            }
            name => Ok(name),
        }
    }

    /// Takes the text before `end`, and steps over `end`.
    pub fn until(&mut self, end: &str) -> Result<&'a str> {
        let (found, _) = self
            .rest()
            .split_once(end)
            .ok_or_else(|| Fault::new(self.at, format!("no closing {end} follows")))?;
        self.at += found.len() + end.len();
        Ok(found)
    }

    /// A cursor over the inside of the quoted literal that comes next.
    #[inline]
    pub fn quoted(&mut self) -> Result<Cursor<'a>> {
        let Some(quote @ (b'"' | b'\'')) = self.peek() else {
            return Err(self.expected("a value in quotes"));
        };
        let start = self.at + 1;
        let length = memchr::memchr(quote, &self.text.as_bytes()[start..]);
        let end = start + length.ok_or_else(|| Fault::new(self.at, "this quote is never closed"))?;
        self.at = end + 1;
        Ok(Cursor { text: &self.text[..end], at: start })
    }

    /// The quoted value after an `=`.
    #[inline]
    pub fn assigned(&mut self) -> Result<Cursor<'a>> {
        self.skip_space();
        if !self.eat("=") {
            return Err(self.expected("'=' and a value"));
        }
        self.skip_space();
        self.quoted()
    }

    /// The reference that starts at this `&`.
    #[inline]
    pub fn reference(&mut self) -> Result<Reference<'a>> {
        let at = self.at;
        self.at += 1;
        if !self.eat("#") {
            return match self.name() {
                Ok(name) if self.eat(";") => Ok(Reference::Entity(name)),
                _ => Err(Fault::new(at, BARE_AMPERSAND)),
            };
        }
        let radix = if self.eat("x") { 16 } else { 10 };
        let digits = self.take_while(|byte| char::from(byte).is_digit(radix));
        if digits.is_empty() || !self.eat(";") {
            return Err(Fault::new(at, "a character reference is written &#65; or &#x41;"));
        }
        match u32::from_str_radix(digits, radix).ok().and_then(char::from_u32) {
            Some(c) if is_char(c) => Ok(Reference::Char(c)),
            _ => Err(Fault::new(at, format!("{} is not a character of XML 1.0", &self.text[at..self.at]))),
        }
    }

    /// The text of the comment whose `<!--` was just read.
    pub fn comment(&mut self) -> Result<&'a str> {
        let text = self.until("--")?;
        if self.eat(">") { Ok(text) } else { Err(Fault::new(self.at - 2, "a comment may not hold '--'")) }
    }

    /// The target and data of the processing instruction whose `<?` was just read.
    pub fn pi(&mut self) -> Result<(&'a str, &'a str)> {
        let at = self.at - 2;
        let target = self.plain_name()?;
        if target.eq_ignore_ascii_case("xml") {
            return Err(Fault::new(at, "the XML declaration, <?xml ...?>, may stand only at the very start"));
        }
        if self.eat("?>") {
            return Ok((target, ""));
        }
        self.space()?;
        Ok((target, self.until("?>")?))
    }
}
