//! Entities: their declarations, their bounded expansion, and attribute-value normalisation.

use std::sync::Arc;

use foldhash::HashMap;

use super::cursor::{Cursor, Fault, Reference, Result};
use crate::Cause;
use crate::input::check_expansion;

/// How deep entities may refer to each other.
const MAX_ENTITY_DEPTH: usize = 64;
/// What one reference counts for besides its text, so that empty entities are not free.
const REFERENCE_COST: usize = 16;

const PREDEFINED: [(&str, char); 5] =
    [("&amp;", '&'), ("&lt;", '<'), ("&gt;", '>'), ("&quot;", '"'), ("&apos;", '\'')];

#[derive(Clone)]
pub(super) enum Entity {
    Internal(Arc<str>),
    External,
    Unparsed,
}

/// What a reference stands for.
pub(super) enum Replacement<'a> {
    Chars(char, Option<char>),
    /// An entity's name, and its text, which is still to be parsed.
    Text(&'a str, Arc<str>),
}

#[derive(Default)]
pub(super) struct Entities {
    pub general: HashMap<Box<str>, Entity>,
    /// Whether declarations may be in a file that is not read.
    pub declared_elsewhere: bool,
    /// Bytes of input so far.
    pub input: u64,
    expanded: u64,
    /// The texts being expanded, outermost first.
    open: Vec<Arc<str>>,
}

impl Entities {
    /// Reads and resolves the reference at the cursor.
    pub fn resolve<'a>(&self, cursor: &mut Cursor<'a>) -> Result<Replacement<'a>> {
        let at = cursor.at;
        let one = |c| Ok(Replacement::Chars(c, None));
        if let Some(&(_, c)) = PREDEFINED.iter().find(|(written, _)| cursor.eat(written)) {
            return one(c);
        }
        let name = match cursor.reference()? {
            Reference::Char(c) => return one(c),
            Reference::Entity(name) => name,
        };
        let cause = match self.general.get(name) {
            Some(Entity::Internal(text)) => return Ok(Replacement::Text(name, text.clone())),
            Some(Entity::External) => "is external, and external entities are never fetched".into(),
            Some(Entity::Unparsed) => "is unparsed, so it cannot be referred to".into(),
            None => match (html_characters(&cursor.text[at + 1..cursor.at]), self.declared_elsewhere) {
                (Some((first, second)), true) => return Ok(Replacement::Chars(first, second)),
                (Some((c, None)), false) => {
                    format!("is HTML's, and is not declared here; write &#{};", u32::from(c))
                }
                (_, true) => "is not declared in the document, and its external DTD is never fetched".into(),
                (_, false) => "is not declared".into(),
            },
        };
        Err(Fault::new(at, format!("the entity &{name}; {cause}")))
    }

    /// Counts bytes that the document did not spell out.
    pub fn charge(&mut self, bytes: usize, at: usize) -> Result<()> {
        self.expanded += (bytes + REFERENCE_COST) as u64;
        check_expansion("entities and attribute defaults", self.expanded, self.input)
            .map_err(|cause| Fault::of(at, cause))
    }

    /// Starts expanding an entity. `leave` must follow.
    pub fn enter(&mut self, name: &str, text: &Arc<str>, at: usize) -> Result<()> {
        if self.open.iter().any(|open| Arc::ptr_eq(open, text)) {
            return Err(Fault::new(at, format!("the entity '{name}' refers to itself")));
        }
        if self.open.len() == MAX_ENTITY_DEPTH {
            let cause = format!("entities nest deeper than the limit of {MAX_ENTITY_DEPTH}");
            return Err(Fault::of(at, Cause::Limit(cause)));
        }
        self.open.push(text.clone());
        self.charge(text.len(), at)
    }

    /// Ends an expansion, and reports its fault at the reference.
    pub fn leave(&mut self, name: &str, at: usize, outcome: Result<()>) -> Result<()> {
        self.open.pop();
        outcome.map_err(|fault| fault.in_entity(name, at, self.open.is_empty()))
    }

    /// Appends an attribute's normalised value. Unless its type is CDATA, spaces are `collapsed`.
    pub fn attribute_value(&mut self, literal: Cursor<'_>, collapsed: bool, out: &mut String) -> Result<()> {
        let start = out.len();
        self.expand_value(literal, out)?;
        if collapsed {
            let value = out.split_off(start);
            for word in value.split(' ').filter(|word| !word.is_empty()) {
                out.extend((out.len() > start).then_some(' '));
                out.push_str(word);
            }
        }
        Ok(())
    }

    fn expand_value(&mut self, mut cursor: Cursor<'_>, out: &mut String) -> Result<()> {
        loop {
            out.push_str(cursor.take_while(is_plain_in_value));
            let at = cursor.at;
            match cursor.peek() {
                None => return Ok(()),
                Some(b'<') => return Err(Fault::new(at, "an attribute value may not hold '<'; write &lt;")),
                Some(b'&') => match self.resolve(&mut cursor)? {
                    Replacement::Chars(first, second) => {
                        out.extend([Some(first), second].into_iter().flatten())
                    }
                    Replacement::Text(name, text) => {
                        self.enter(name, &text, at)?;
                        let outcome = self.expand_value(Cursor { text: &text, at: 0 }, out);
                        self.leave(name, at, outcome)?;
                    }
                },
                Some(_) => {
                    out.push(' ');
                    cursor.at += 1;
                }
            }
        }
    }
}

/// Whether a byte of an attribute value stands for itself.
#[inline]
fn is_plain_in_value(byte: u8) -> bool {
    (byte >= b' ') & (byte != b'&') & (byte != b'<')
}

/// The one or two characters of an HTML name, given with its semicolon.
fn html_characters(name: &str) -> Option<(char, Option<char>)> {
    let &(first, second) = html5ever::data::NAMED_ENTITIES.get(name)?;
    let real = |code| char::from_u32(code).filter(|&c| c != '\0');
    Some((real(first)?, real(second)))
}
