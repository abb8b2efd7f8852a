//! Start tags, their attributes, and the elements that are open.

use std::ops::Range;

use axml_tree::{Builder, Sink};
use foldhash::HashMap;

use super::cursor::{Cursor, Fault, Result};
use super::dtd::{AttributeList, AttributeType};
use super::entities::{Entities, is_plain_in_value};
use super::is_space;
use super::names::{Names, Spelling};
use crate::{Cause, MAX_DEPTH, Position};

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

    /// Opens the element whose tag, without its brackets, is at the cursor.
    #[inline]
    pub fn start(
        &mut self,
        mut tag: Cursor<'_>,
        entities: &mut Entities,
        builder: &mut Builder,
    ) -> Result<()> {
        let at = tag.at;
        if self.open.len() == MAX_DEPTH {
            return Err(Fault::of(at, Cause::too_deep()));
        }
        let written = tag.take_while(|byte| byte > b' ');
        if written.is_empty() {
            return Err(Fault::new(at - 1, "'<' starts no tag here; write a literal one as &lt;"));
        }
        let name = self.names.spelling(written, at)?;
        self.open.push(Open { name, bindings: self.names.bindings(), at, line: 0 });
        if tag.peek().is_none() && self.lists.is_empty() {
            return self.names.start_element(name, at, builder);
        }
        self.read_attributes(written, &mut tag, entities)?;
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
        for attribute in &self.attributes {
            self.names.attribute(attribute.name, value(attribute), self.serial, attribute.at, builder)?;
        }
        Ok(())
    }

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
            if tag.peek().is_none() {
                break;
            } else if !spaced {
                return Err(tag.expected("a space, or the end of the tag"));
            }
            let written = tag.take_while(|byte| byte > b' ' && byte != b'=');
            let name = self.names.spelling(written, at)?;
            if !self.names.first_in_tag(name, self.serial) {
                return Err(Fault::new(at, format!("the attribute '{written}' is given twice")));
            }
            let literal = tag.assigned()?;
            let collapsed =
                list.and_then(|list| list.types.get(written)).is_some_and(|&t| t != AttributeType::CData);
            let normalised =
                collapsed || !literal.rest().bytes().fold(true, |all, b| all & is_plain_in_value(b));
            let mut value = literal.at..literal.text.len();
            if normalised {
                let from = self.values.len();
                entities.attribute_value(literal, collapsed, &mut self.values)?;
                value = from..self.values.len();
            }
            self.attributes.push(Attribute { name, at, value, normalised });
        }
        for (written, default) in list.map_or(&[][..], |list| &list.defaults) {
            let (at, from) = (tag.at, self.values.len());
            let name = self.names.spelling(written, at)?;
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

    /// Whether the inside of an end tag names the innermost element.
    #[inline]
    pub fn is_closed_by(&self, tag: &str) -> bool {
        let name = self.open.last().map_or("", |open| self.names.written(open.name));
        tag.as_bytes().strip_prefix(name.as_bytes()).is_some_and(|rest| rest.iter().all(|&b| is_space(b)))
    }

    #[inline]
    pub fn close(&mut self, builder: &mut Builder) {
        if let Some(open) = self.open.pop() {
            self.names.unbind(open.bindings);
            builder.end_element();
        }
    }

    /// Gives lines to the open elements that started in this batch.
    pub fn note_lines(&mut self, text: &str, mut position: Position) {
        let known = self.open.iter().rposition(|open| open.line > 0).map_or(0, |last| last + 1);
        let mut from = 0;
        for open in &mut self.open[known..] {
            position = position.after(&text[from..open.at]);
            (open.line, from) = (position.line, open.at);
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
