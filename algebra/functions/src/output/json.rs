//! Writing JSON: its punctuation and strings, and items as its values.

use axml_formats::json::Unit;
use axml_xdm::{Atomic, Error, Item, Map, Result, Sequence, recurse};
use foldhash::HashSet;

use super::escape::{new_line, push_escaped};
use super::{Parameters, records, serialize};

/// The rules for what JSON has no form for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Dialect {
    /// The JSON output method: a node is a string of markup, and the rest is an error.
    Standard,
    /// The same, but `/` is not escaped.
    Exact,
    /// An element is a record, a sequence is an array, and `NaN` is a string.
    Records,
}

/// A JSON text being written.
pub(crate) struct Json<'a> {
    pub out: &'a mut String,
    parameters: &'a Parameters,
    dialect: Dialect,
    /// How many objects and arrays are open.
    pub depth: usize,
}

impl<'a> Json<'a> {
    pub fn new(out: &'a mut String, parameters: &'a Parameters, dialect: Dialect) -> Self {
        Json { out, parameters, dialect, depth: 0 }
    }

    /// Writes an object or an array between its brackets, calling `member` for each member.
    pub fn list<T>(
        &mut self,
        [open, close]: [char; 2],
        members: impl IntoIterator<Item = T>,
        mut member: impl FnMut(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        self.out.push(open);
        self.depth += 1;
        let mut any = false;
        recurse(|| {
            members.into_iter().try_for_each(|value| {
                self.out.extend(any.then_some(','));
                any = true;
                super::room::check(self.out.len())?;
                self.line();
                member(self, value)
            })
        })?;
        self.depth -= 1;
        if any {
            self.line();
        }
        self.out.push(close);
        Ok(())
    }

    #[inline]
    fn line(&mut self) {
        if self.parameters.indent {
            new_line(self.depth, self.out);
        }
    }

    pub fn key(&mut self, key: &str) {
        self.string(key);
        self.colon();
    }

    pub fn colon(&mut self) {
        self.out.push_str(if self.parameters.indent { ": " } else { ":" });
    }

    pub fn string(&mut self, text: &str) {
        self.out.push('"');
        self.characters(text);
        self.out.push('"');
    }

    /// Writes a string in which each backslash already starts an escape. If one does not, this
    /// stops and gives the text from there.
    pub fn escaped_string<'t>(&mut self, mut text: &'t str) -> std::result::Result<(), &'t str> {
        self.out.push('"');
        while let Some(at) = text.find('\\') {
            self.characters(&text[..at]);
            let (_, rest) = axml_formats::json::first_unit(&text[at..]).ok_or(&text[at..])?;
            self.out.push_str(&text[at..text.len() - rest.len()]);
            text = rest;
        }
        self.characters(text);
        self.out.push('"');
        Ok(())
    }

    fn characters(&mut self, text: &str) {
        let (solidus, charset) = (self.dialect == Dialect::Standard, self.parameters.charset);
        let special = |byte| {
            !(b' '..0x7F).contains(&byte) | (byte == b'"') | (byte == b'\\') | (solidus & (byte == b'/'))
        };
        self.parameters.expand(text, self.out, |text, out| {
            push_escaped(text, out, special, |c, _, out| match c {
                '\u{A0}'.. if charset.holds(c) => out.push(c),
                _ => Unit::Char(c).push_escape(out),
            });
        });
    }

    pub fn sequence(&mut self, items: &Sequence) -> Result<()> {
        match items.len() {
            0 => self.out.push_str("null"),
            1 => items.iter().try_for_each(|item| self.item(&item))?,
            _ if self.dialect == Dialect::Records => {
                self.list(['[', ']'], items, |json, item| json.item(&item))?
            }
            count => {
                let error =
                    Error::new("SERE0023", format!("JSON has no form for a sequence of {count} items"));
                return Err(error.with_hint("put them in an array: array { ... }"));
            }
        }
        Ok(())
    }

    pub fn item(&mut self, item: &Item) -> Result<()> {
        match item {
            Item::Atomic(atomic) => self.atomic(atomic),
            Item::Map(map) => self.map(map),
            Item::Array(array) => self.list(['[', ']'], array.iter(), Self::sequence),
            Item::Node(node) if self.dialect == Dialect::Records => records::write(&node.doc, node.id, self),
            Item::Node(node) => {
                let mut text = String::new();
                serialize::node(
                    node,
                    self.parameters.json_node_output_method,
                    &Parameters::default(),
                    &mut text,
                )?;
                self.string(&text);
                Ok(())
            }
            Item::Function(_) => Err(Error::new("SERE0021", "JSON has no form for a function")),
        }
    }

    fn atomic(&mut self, atomic: &Atomic) -> Result<()> {
        match (atomic, atomic.as_f64()) {
            (Atomic::Float(_) | Atomic::Double(_), Some(number)) if !number.is_finite() => match self.dialect
            {
                Dialect::Records => self.string(&atomic.to_str()),
                _ => return Err(Error::new("SERE0020", format!("JSON has no form for {atomic}"))),
            },
            (Atomic::Boolean(_), _) | (_, Some(_)) => push_atomic(atomic, self.out),
            _ => self.string(&atomic.to_str()),
        }
        Ok(())
    }

    fn map(&mut self, map: &Map) -> Result<()> {
        // Keys that are all strings are distinct already, unless normalization merges them.
        let may_clash =
            self.parameters.normalization_form.is_some() || map.iter().any(|(key, _)| key.as_str().is_none());
        if may_clash && !self.parameters.allow_duplicate_names {
            let mut seen = HashSet::default();
            let mut names = map.iter().map(|(key, _)| self.parameters.normalized(&key.to_str()).into_owned());
            if let Some(name) = names.find(|name| !seen.insert(name.clone())) {
                return Err(Error::new("SERE0022", format!("two keys of a map are both written {name:?}")));
            }
        }
        self.list(['{', '}'], map.iter(), |json, (key, value)| {
            json.key(&key.to_str());
            json.sequence(value)
        })
    }
}

/// Appends a value's string, but a whole double as an integer: it was one in the JSON that it came from.
pub(super) fn push_atomic(atomic: &Atomic, out: &mut String) {
    match atomic {
        Atomic::Double(number) if number.fract() == 0.0 && (1.0..1e16).contains(&number.abs()) => {
            Atomic::Integer(*number as i64).push_to(out);
        }
        _ => atomic.push_to(out),
    }
}
