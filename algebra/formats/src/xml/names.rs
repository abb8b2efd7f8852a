//! Names as written, and the namespaces that expand them.
//!
//! Each spelling is checked once, and remembers the name that it last expanded to.

use std::ops::Range;

use axml_tree::{Builder, Name, Symbol};
use axml_xdm::lexical::split_qname;
use axml_xdm::ns;
use foldhash::{HashMap, HashSet};

use super::cursor::{Cursor, Fault, Result};
use super::scan::{LANES, Window};

/// A name as written.
#[derive(Clone, Copy)]
pub(super) struct Spelling(usize);

/// The index of the empty prefix and of the empty URI.
const NONE: usize = 0;

struct Entry {
    /// The name that it expanded to last, and that name's URI.
    name: Symbol,
    uri: usize,
    /// How it starts, and its length.
    head: Window,
    length: usize,
    prefix: usize,
    /// The prefix that it declares, if it is `xmlns` or starts with `xmlns:`.
    declares: Option<usize>,
    /// The last tag that had it as an attribute.
    tag: u64,
}

/// Gives each distinct string an index.
#[derive(Default)]
struct Interner {
    strings: Vec<Box<str>>,
    indexes: HashMap<Box<str>, usize>,
}

impl Interner {
    fn intern(&mut self, text: &str) -> usize {
        self.indexes.get(text).copied().unwrap_or_else(|| {
            self.strings.push(text.into());
            self.indexes.insert(text.into(), self.strings.len() - 1);
            self.strings.len() - 1
        })
    }
}

#[derive(Default)]
pub(super) struct Names {
    /// The spellings that fit in a window, by its key, and then the others.
    short: HashMap<u128, Spelling>,
    long: HashMap<Box<str>, Spelling>,
    entries: Vec<Entry>,
    prefixes: Interner,
    uris: Interner,
    /// The URI of each prefix.
    bound: Vec<usize>,
    /// Each declaration in force: its prefix, and the URI that it hides.
    declarations: Vec<(usize, usize)>,
}

impl Names {
    pub fn new() -> Self {
        let mut names = Names::default();
        names.prefix("");
        names.uris.intern("");
        let xml = names.prefix("xml");
        names.bound[xml] = names.uris.intern(ns::XML);
        names
    }

    fn prefix(&mut self, prefix: &str) -> usize {
        let index = self.prefixes.intern(prefix);
        self.bound.resize(self.prefixes.strings.len(), NONE);
        index
    }

    /// The name that is written in a range of a text.
    #[inline(always)]
    pub fn spelling(&mut self, text: &str, written: Range<usize>) -> Result<Spelling> {
        match self.find(text, written.clone()) {
            Some(spelling) => Ok(spelling),
            None => self.add(&text[written.clone()], written.start),
        }
    }

    /// The name that is `written` in the DTD, for the tag at `at`.
    pub fn by_text(&mut self, written: &str, at: usize) -> Result<Spelling> {
        self.find(written, 0..written.len()).map_or_else(|| self.add(written, at), Ok)
    }

    #[inline(always)]
    fn find(&self, text: &str, written: Range<usize>) -> Option<Spelling> {
        match written.end - written.start {
            length @ ..=LANES => self.short.get(&Window::at(text, written.start).key(length)).copied(),
            _ => self.long.get(&text[written]).copied(),
        }
    }

    /// Where this name ends, if it is what the text has at `at`.
    #[inline(always)]
    pub fn skip(&self, spelling: Spelling, text: &str, at: usize) -> Option<usize> {
        let Entry { head, length, name, .. } = &self.entries[spelling.0];
        let is_there = head.shared_with(Window::at(text, at)) >= *length
            || text.as_bytes()[at..].starts_with(name.name().lexical().as_bytes());
        is_there.then_some(at + length)
    }

    #[cold]
    fn add(&mut self, written: &str, at: usize) -> Result<Spelling> {
        let Some((prefix, local)) = split_qname(written) else {
            let mut cursor = Cursor { text: written, at: 0 };
            let named = cursor.name().is_ok();
            return Err(Fault::new(
                at + cursor.at,
                match cursor.rest().chars().next() {
                    Some(c) if named => format!("a name may not hold {c:?}"),
                    Some(c) => format!("a name may not start with {c:?}"),
                    None if named => {
                        format!("in '{written}', a colon may stand only between a prefix and a name")
                    }
                    None => "expected a name".into(),
                },
            ));
        };
        let declares = match (prefix, local) {
            ("", "xmlns") => Some(NONE),
            ("xmlns", declared) => Some(self.prefix(declared)),
            _ => None,
        };
        let (name, prefix) = (Name::new(prefix, "", local).into(), self.prefix(prefix));
        let spelling = Spelling(self.entries.len());
        let (head, length) = (Window::at(written, 0), written.len());
        self.entries.push(Entry { name, uri: NONE, head, length, prefix, declares, tag: 0 });
        match length {
            ..=LANES => self.short.insert(head.key(length), spelling),
            _ => self.long.insert(written.into(), spelling),
        };
        Ok(spelling)
    }

    #[inline]
    pub fn written(&self, spelling: Spelling) -> &str {
        self.entries[spelling.0].name.name().lexical()
    }

    /// Notes that a tag has this attribute, and tells whether that is news.
    #[inline]
    pub fn first_in_tag(&mut self, spelling: Spelling, tag: u64) -> bool {
        std::mem::replace(&mut self.entries[spelling.0].tag, tag) != tag
    }

    /// How many declarations are in force.
    #[inline]
    pub fn bindings(&self) -> usize {
        self.declarations.len()
    }

    /// Puts an attribute in force, if it declares a namespace.
    #[inline]
    pub fn bind<'a>(&mut self, spelling: Spelling, value: impl FnOnce() -> &'a str, at: usize) -> Result<()> {
        let Some(prefix) = self.entries[spelling.0].declares else { return Ok(()) };
        let cause = match (&*self.prefixes.strings[prefix], value()) {
            ("xml", ns::XML) => return Ok(()),
            ("xml", _) | (_, ns::XML) => "the prefix xml and its namespace may be bound only to each other",
            ("xmlns", _) | (_, ns::XMLNS) => "the prefix xmlns and its namespace may not be declared",
            (_, "") if prefix != NONE => "a prefix may not be bound to an empty namespace",
            (_, uri) => {
                let hidden = std::mem::replace(&mut self.bound[prefix], self.uris.intern(uri));
                self.declarations.push((prefix, hidden));
                return Ok(());
            }
        };
        Err(Fault::new(at, cause))
    }

    /// The prefix and URI of each declaration after the first so many.
    pub fn bound_since(&self, count: usize) -> impl Iterator<Item = (&str, &str)> {
        let strings = |&(prefix, _): &(usize, _)| {
            (&*self.prefixes.strings[prefix], &*self.uris.strings[self.bound[prefix]])
        };
        self.declarations[count..].iter().map(strings)
    }

    /// Ends the declarations after the first so many.
    #[inline]
    pub fn unbind(&mut self, count: usize) {
        while self.declarations.len() > count
            && let Some((prefix, hidden)) = self.declarations.pop()
        {
            self.bound[prefix] = hidden;
        }
    }

    /// The default namespace applies only to elements.
    #[inline(always)]
    fn expand(&mut self, spelling: Spelling, is_element: bool, at: usize) -> Result<&Symbol> {
        let entry = &mut self.entries[spelling.0];
        let uri = if is_element || entry.prefix != NONE { self.bound[entry.prefix] } else { NONE };
        if uri != entry.uri || (uri == NONE && entry.prefix != NONE) {
            entry.move_to(uri, &self.uris.strings[uri], at)?;
        }
        Ok(&entry.name)
    }

    #[inline(always)]
    pub fn start_element(&mut self, spelling: Spelling, at: usize, builder: &mut Builder) -> Result<()> {
        builder.start_symbol(self.expand(spelling, true, at)?);
        Ok(())
    }

    /// Adds an attribute to the tree unless it declares a namespace, and tells whether it is in one.
    #[inline(always)]
    pub fn attribute(
        &mut self,
        spelling: Spelling,
        value: &str,
        at: usize,
        builder: &mut Builder,
    ) -> Result<bool> {
        let Entry { declares: None, prefix, .. } = self.entries[spelling.0] else { return Ok(false) };
        builder.attribute_symbol(self.expand(spelling, false, at)?, value);
        Ok(prefix != NONE)
    }

    /// Checks that the attributes of a tag, just added and spelt differently, have different names.
    pub fn check_distinct(&self, attributes: impl Iterator<Item = (Spelling, usize)> + Clone) -> Result<()> {
        let entries = attributes.map(|(spelling, at)| (&self.entries[spelling.0], at));
        let mut prefixed = entries.filter(|(entry, _)| entry.prefix != NONE && entry.declares.is_none());
        let first = prefixed.clone().next().map(|(entry, _)| entry.prefix);
        if prefixed.clone().all(|(entry, _)| Some(entry.prefix) == first) {
            return Ok(());
        }
        let mut seen = HashSet::default();
        match prefixed.find(|(entry, _)| !seen.insert(entry.name.name())) {
            Some((Entry { name, .. }, at)) => Err(Fault::new(
                at,
                format!("the attribute '{}' is given twice, under two prefixes", name.name()),
            )),
            None => Ok(()),
        }
    }
}

impl Entry {
    /// Expands the spelling anew, in the namespace with this index and text.
    #[cold]
    fn move_to(&mut self, uri: usize, text: &str, at: usize) -> Result<()> {
        let (prefix, local) = (self.name.name().prefix(), self.name.name().local());
        if uri == NONE && self.prefix != NONE {
            return Err(Fault::new(
                at,
                format!("the prefix '{prefix}' is not declared; add xmlns:{prefix}=\"...\""),
            ));
        }
        (self.name, self.uri) = (Name::new(prefix, text, local).into(), uri);
        Ok(())
    }
}
