//! Start tags, their attributes, and the elements that are open.

use std::ops::Range;

use axml_tree::{Builder, Sink, Symbol};
use foldhash::HashMap;

use super::cursor::{Cursor, Fault, Result};
use super::dtd::{AttributeList, AttributeType};
use super::entities::Entities;
use super::names::{Names, Spelling};
use super::scan;
use crate::{Cause, MAX_DEPTH};

struct Open {
    name: Spelling,
    /// How many namespace bindings were in force before it.
    bindings: usize,
    /// Where its tag is in the current batch.
    at: usize,
    /// Its line, once the batch is over; zero before.
    line: u64,
}

struct Attribute {
    name: Spelling,
    at: usize,
    value: Range<usize>,
    /// Whether `value` is in the normalised values, and not in the tag itself.
    normalised: bool,
}

pub(super) struct Elements {
    /// An attribute for each outermost element.
    pub mark: Option<(Symbol, String)>,
    /// The DTD's attribute lists, by element.
    pub lists: HashMap<Box<str>, AttributeList>,
    names: Names,
    open: Vec<Open>,
    attributes: Vec<Attribute>,
    values: String,
    /// Counts start tags.
    serial: u64,
}

impl Elements {
    pub fn new() -> Self {
        Elements {
            mark: None,
            lists: HashMap::default(),
            names: Names::new(),
            open: Vec::new(),
            attributes: Vec::new(),
            values: String::new(),
            serial: 0,
        }
    }

    #[inline]
    pub fn depth(&self) -> usize {
        self.open.len()
    }

    /// Takes the start tag whose name is at `at`, and tells where it ends.
    #[inline(always)]
    pub fn start(
        &mut self,
        text: &str,
        at: usize,
        entities: &mut Entities,
        builder: &mut Builder,
    ) -> Result<usize> {
        if self.open.len() == MAX_DEPTH {
            return Err(Fault::of(at, Cause::too_deep()));
        }
        let end = scan::name_end(text, at);
        if end == at {
            return Err(Fault::new(at - 1, "'<' starts no tag here; write a literal one as &lt;"));
        }
        let name = self.names.spelling(text, at..end)?;
        self.open.push(Open { name, bindings: self.names.bindings(), at, line: 0 });
        if text.as_bytes().get(end) == Some(&b'>') && self.lists.is_empty() && self.open.len() > 1 {
            self.names.start_element(name, at, builder)?;
            return Ok(end + 1);
        }
        self.rest_of_tag(name, at, Cursor { text, at: end }, entities, builder)
    }

    #[inline(never)]
    fn rest_of_tag(
        &mut self,
        name: Spelling,
        at: usize,
        mut tag: Cursor<'_>,
        entities: &mut Entities,
        builder: &mut Builder,
    ) -> Result<usize> {
        self.read_attributes(&tag.text[at..tag.at], &mut tag, entities)?;
        let is_empty = tag.eat("/");
        if !tag.eat(">") {
            return Err(tag.expected("'>'"));
        }
        let value = |attribute: &Attribute| {
            &(if attribute.normalised { &self.values } else { tag.text })[attribute.value.clone()]
        };
        let bindings = self.names.bindings();
        for attribute in &self.attributes {
            self.names.bind(attribute.name, || value(attribute), attribute.at)?;
        }
        self.names.start_element(name, at, builder)?;
        for (prefix, uri) in self.names.bound_since(bindings) {
            builder.namespace(prefix, uri);
        }
        let mut prefixed = 0;
        for attribute in &self.attributes {
            prefixed +=
                usize::from(self.names.attribute(attribute.name, value(attribute), attribute.at, builder)?);
        }
        if let Some((mark, value)) = self.mark.as_ref().filter(|_| self.open.len() == 1) {
            let clashes = |(prefix, uri)| prefix == mark.name().prefix() || uri == mark.name().uri();
            if !self.names.bound_since(bindings).any(clashes) {
                builder.attribute_symbol(mark, value);
            }
        }
        if prefixed > 1 {
            self.names
                .check_distinct(self.attributes.iter().map(|attribute| (attribute.name, attribute.at)))?;
        }
        if is_empty {
            self.close(builder);
        }
        Ok(tag.at)
    }

    #[inline(always)]
    fn read_attributes(
        &mut self,
        element: &str,
        tag: &mut Cursor<'_>,
        entities: &mut Entities,
    ) -> Result<()> {
        self.attributes.clear();
        self.values.clear();
        self.serial += 1;
        let list = if self.lists.is_empty() { None } else { self.lists.get(element) };
        loop {
            let spaced = tag.skip_space();
            let at = tag.at;
            match tag.peek() {
                Some(b'>' | b'/') => break,
                None => {
                    return Err(Fault::new(at, format!("the tag <{element} is never closed; expected '>'")));
                }
                Some(_) if !spaced => return Err(tag.expected("a space, or the end of the tag")),
                Some(_) => tag.at = scan::name_end(tag.text, at),
            }
            let (text, written) = (tag.text, at..tag.at);
            let name = self.names.spelling(text, written.clone())?;
            if !self.names.first_in_tag(name, self.serial) {
                return Err(Fault::new(at, format!("the attribute '{}' is given twice", &text[written])));
            }
            let kind = list.and_then(|list| list.types.get(&text[written]));
            let collapsed = kind.is_some_and(|&kind| kind != AttributeType::CData);
            if !collapsed && let Some(value) = plain_value(tag) {
                self.attributes.push(Attribute { name, at, value, normalised: false });
                continue;
            }
            let from = self.values.len();
            entities.attribute_value(tag.assigned()?, collapsed, &mut self.values)?;
            self.attributes.push(Attribute { name, at, value: from..self.values.len(), normalised: true });
        }
        for (written, default) in list.map_or(&[][..], |list| &list.defaults) {
            let (at, from) = (tag.at, self.values.len());
            let name = self.names.by_text(written, at)?;
            if self.names.first_in_tag(name, self.serial) {
                entities.charge(default.len(), at)?;
                self.values.push_str(default);
                self.attributes.push(Attribute {
                    name,
                    at,
                    value: from..self.values.len(),
                    normalised: true,
                });
            }
        }
        Ok(())
    }

    /// Where the end tag whose name is at `at` ends, if it is that of the innermost element.
    #[inline(always)]
    pub fn end_tag(&self, text: &str, at: usize) -> Option<usize> {
        let mut tag = Cursor { text, at: self.names.skip(self.open.last()?.name, text, at)? };
        if tag.peek() != Some(b'>') {
            tag.skip_space();
        }
        tag.eat(">").then_some(tag.at)
    }

    #[inline(always)]
    pub fn close(&mut self, builder: &mut Builder) {
        if let Some(open) = self.open.pop() {
            self.names.unbind(open.bindings);
            builder.end_element();
        }
    }

    /// Gives lines to the open elements that started in this batch, which ends on `line`.
    pub fn note_lines(&mut self, text: &str, mut line: u64) {
        let mut until = text.len();
        for open in self.open.iter_mut().rev().take_while(|open| open.line == 0) {
            line -= memchr::memchr_iter(b'\n', &text.as_bytes()[open.at..until]).count() as u64;
            (open.line, until) = (line, open.at);
        }
    }

    /// The innermost open element, for a message.
    pub fn innermost(&self) -> String {
        match self.open.last() {
            Some(Open { name, line: 0, .. }) => format!("<{}>", self.names.written(*name)),
            Some(Open { name, line, .. }) => format!("<{}> of line {line}", self.names.written(*name)),
            None => String::new(),
        }
    }
}

/// Takes `="value"` if it is written just so, and the value stands for itself.
#[inline(always)]
fn plain_value(tag: &mut Cursor<'_>) -> Option<Range<usize>> {
    let bytes = tag.text.as_bytes();
    let [b'=', quote @ (b'"' | b'\''), ..] = bytes[tag.at..] else { return None };
    let value = tag.at + 2..scan::plain_value_end(tag.text, tag.at + 2, quote);
    (bytes.get(value.end) == Some(&quote)).then(|| {
        tag.at = value.end + 1;
        value
    })
}
