//! Names as written, and the namespaces that expand them.
//!
//! Each spelling is checked once, and remembers the name that it last expanded to.

use axml_tree::{Builder, Name, Sink};
use axml_xdm::lexical::split_qname;
use axml_xdm::ns;
use foldhash::HashMap;

use super::cursor::{Cursor, Fault, Result};

/// A name as written.
#[derive(Clone, Copy)]
pub(super) struct Spelling(usize);

/// The index of the empty prefix and of the empty URI.
const NONE: usize = 0;

struct Entry {
    /// The name that it expanded to last, and that name's URI.
    name: Name,
    uri: usize,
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
    spellings: HashMap<Box<str>, Spelling>,
    entries: Vec<Entry>,
    prefixes: Interner,
    uris: Interner,
    /// The URI of each prefix.
    bound: Vec<usize>,
    /// Each declaration in force: its prefix, and the URI that it hides.
    declarations: Vec<(usize, usize)>,
    /// The last tag that had each attribute in a namespace.
    expanded: HashMap<Name, u64>,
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

    #[inline]
    pub fn spelling(&mut self, written: &str, at: usize) -> Result<Spelling> {
        match self.spellings.get(written) {
            Some(&spelling) => Ok(spelling),
            None => self.add(written, at),
        }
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
        let (name, prefix) = (Name::new(prefix, "", local), self.prefix(prefix));
        let spelling = Spelling(self.entries.len());
        self.entries.push(Entry { name, uri: NONE, prefix, declares, tag: 0 });
        self.spellings.insert(written.into(), spelling);
        Ok(spelling)
    }

    #[inline]
    pub fn written(&self, spelling: Spelling) -> &str {
        self.entries[spelling.0].name.lexical()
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
    #[inline]
    fn expand(&mut self, spelling: Spelling, is_element: bool, at: usize) -> Result<&Name> {
        let entry = &mut self.entries[spelling.0];
        let uri = if is_element || entry.prefix != NONE { self.bound[entry.prefix] } else { NONE };
        if uri == NONE && entry.prefix != NONE {
            let prefix = entry.name.prefix();
            return Err(Fault::new(
                at,
                format!("the prefix '{prefix}' is not declared; add xmlns:{prefix}=\"...\""),
            ));
        }
        if uri != entry.uri {
            entry.name = Name::new(entry.name.prefix(), &self.uris.strings[uri], entry.name.local());
            entry.uri = uri;
        }
        Ok(&entry.name)
    }

    #[inline]
    pub fn start_element(&mut self, spelling: Spelling, at: usize, builder: &mut Builder) -> Result<()> {
        self.expand(spelling, true, at).map(|name| builder.start_element(name))
    }

    /// Adds an attribute to the tree, unless it declares a namespace.
    #[inline]
    pub fn attribute(
        &mut self,
        spelling: Spelling,
        value: &str,
        tag: u64,
        at: usize,
        builder: &mut Builder,
    ) -> Result<()> {
        if self.entries[spelling.0].declares.is_some() {
            return Ok(());
        }
        builder.attribute(self.expand(spelling, false, at)?, value);
        let Entry { name, prefix, .. } = &self.entries[spelling.0];
        if *prefix != NONE && self.expanded.insert(name.clone(), tag) == Some(tag) {
            return Err(Fault::new(at, format!("the attribute '{name}' is given twice, under two prefixes")));
        }
        Ok(())
    }
}
