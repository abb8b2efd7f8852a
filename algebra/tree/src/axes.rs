//! The axes, as iterators that allocate nothing. Reverse axes give the nearest node first.

use std::iter::successors;
use std::ops::Range;

use crate::{ANY, Document, Kind, NodeId, Page, Test};

/// Below this many rows, testing each is cheaper than finding the test's tag in the page.
const SHORT_SCAN: usize = 24;

impl Document {
    /// The children of a node that pass a test.
    #[inline]
    pub fn children<'a>(&'a self, id: NodeId, test: &'a Test) -> Siblings<'a> {
        let page = self.page(id);
        Siblings::new(self, test, page, id.page(), id.row() + 1, page.depth(id.row()) + 1)
    }

    /// The later siblings of a node that pass a test.
    pub fn following_siblings<'a>(&'a self, id: NodeId, test: &'a Test) -> Siblings<'a> {
        let depth = if self.kind(id).is_in_tag() { u32::MAX } else { self.depth(id) };
        let mut siblings = Siblings::new(self, test, self.page(id), id.page(), id.row(), depth);
        siblings.skip_subtree();
        siblings
    }

    /// The attributes of an element that pass a test.
    #[inline]
    pub fn attributes<'a>(&'a self, id: NodeId, test: &'a Test) -> Attributes<'a> {
        Attributes::new(self, id, test, Kind::Attribute)
    }

    /// The namespace declarations written on an element.
    pub fn namespace_nodes(&self, id: NodeId) -> Attributes<'_> {
        Attributes::new(self, id, &ANY, Kind::Namespace)
    }

    /// The descendants of a node that pass a test. Attributes are not descendants.
    #[inline]
    pub fn descendants<'a>(&'a self, id: NodeId, test: &'a Test) -> Scan<'a> {
        Scan::new(self, self.next(id)..self.end(id), test, Kind::CHILDREN)
    }

    /// The attributes of a node and of its descendants that pass a test: `.//@name`.
    pub fn descendant_attributes<'a>(&'a self, id: NodeId, test: &'a Test) -> Scan<'a> {
        Scan::new(self, self.next(id)..self.end(id), test, Kind::Attribute.bit())
    }

    /// The nodes after a node's subtree that pass a test.
    pub fn following<'a>(&'a self, id: NodeId, test: &'a Test) -> Scan<'a> {
        Scan::new(self, self.end(id)..self.limit(), test, Kind::CHILDREN)
    }

    /// The nodes of every kind in a range of positions that pass a test.
    pub fn scan<'a>(&'a self, range: Range<NodeId>, test: &'a Test) -> Scan<'a> {
        Scan::new(self, range, test, u8::MAX)
    }

    /// The ancestors of a node that pass a test.
    pub fn ancestors<'a>(&'a self, id: NodeId, test: &'a Test) -> impl Iterator<Item = NodeId> + 'a {
        let mut at = id;
        let parents = std::iter::from_fn(move || self.parent(at).inspect(|&parent| at = parent));
        parents.filter(|&id| self.matches(id, test))
    }

    /// The earlier siblings of a node that pass a test.
    pub fn preceding_siblings<'a>(&'a self, id: NodeId, test: &'a Test) -> impl Iterator<Item = NodeId> + 'a {
        let depth = self.depth(id);
        let before = move |&id: &NodeId| {
            self.last_at_most(id, depth).filter(|&id| self.depth(id) == depth && !self.kind(id).is_in_tag())
        };
        successors(before(&id), before).filter(|&id| self.matches(id, test))
    }

    /// The nodes before a node, other than its ancestors, that pass a test.
    pub fn preceding<'a>(&'a self, id: NodeId, test: &'a Test) -> impl Iterator<Item = NodeId> + 'a {
        let mut least = self.depth(id);
        successors(self.previous(id), |&id| self.previous(id)).filter(move |&id| {
            let page = self.page(id);
            let depth = page.depth(id.row());
            let is_ancestor = depth < least;
            least = least.min(depth);
            !is_ancestor && test.accepts(Kind::CHILDREN, page, page.tag(id.row()))
        })
    }
}

/// Nodes of one depth, up to the end of their parent. See [`Document::children`].
#[derive(Clone)]
pub struct Siblings<'a> {
    doc: &'a Document,
    test: &'a Test,
    page: &'a Page,
    number: usize,
    row: usize,
    depth: u32,
}

impl<'a> Siblings<'a> {
    #[inline]
    fn new(doc: &'a Document, test: &'a Test, page: &'a Page, number: usize, row: usize, depth: u32) -> Self {
        Self { doc, test, page, number, row, depth }
    }

    #[inline(always)]
    fn skip_subtree(&mut self) {
        match self.page.size(self.row) {
            0 => {
                let end = self.doc.end(NodeId::at(self.number, self.row));
                match self.doc.pages().get(end.page()) {
                    Some(page) => (self.page, self.number, self.row) = (page, end.page(), end.row()),
                    None => self.depth = u32::MAX,
                }
            }
            size => self.row += size,
        }
    }
}

impl Iterator for Siblings<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        if self.row >= self.page.rows() {
            self.page = self.doc.pages().get(self.number + 1)?;
            (self.number, self.row) = (self.number + 1, 0);
        }
        while self.page.depth(self.row) == self.depth {
            let id = NodeId::at(self.number, self.row);
            let passes = self.test.accepts(Kind::CHILDREN, self.page, self.page.tag(self.row));
            self.skip_subtree();
            if passes {
                return Some(id);
            }
        }
        None
    }
}

/// The attributes or namespace declarations of a start tag. See [`Document::attributes`].
#[derive(Clone)]
pub struct Attributes<'a> {
    doc: &'a Document,
    test: &'a Test,
    page: &'a Page,
    number: usize,
    row: usize,
    kinds: u8,
}

impl<'a> Attributes<'a> {
    #[inline]
    fn new(doc: &'a Document, id: NodeId, test: &'a Test, kind: Kind) -> Self {
        let page = doc.page(id);
        let (number, row) = match page.kind(id.row()) {
            Kind::Element => (id.page(), id.row() + 1),
            _ => (doc.pages().len(), page.rows()),
        };
        Self { doc, test, page, number, row, kinds: kind.bit() }
    }
}

impl Iterator for Attributes<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        loop {
            if self.row >= self.page.rows() {
                self.page = self.doc.pages().get(self.number + 1)?;
                (self.number, self.row) = (self.number + 1, 0);
            }
            let tag = self.page.tag(self.row);
            if !self.page.tag_kind(tag).is_in_tag() {
                return None;
            }
            self.row += 1;
            if self.test.accepts(self.kinds, self.page, tag) {
                return Some(NodeId::at(self.number, self.row - 1));
            }
        }
    }
}

/// The nodes in a range of positions that pass a test. See [`Document::descendants`].
#[derive(Clone)]
pub struct Scan<'a> {
    doc: &'a Document,
    test: &'a Test,
    kinds: u8,
    /// What is left after the current page.
    rest: Range<NodeId>,
    page: &'a Page,
    number: usize,
    rows: Range<usize>,
    /// The only tag of the current page that passes, when that is known.
    only: Option<u8>,
}

impl<'a> Scan<'a> {
    #[inline]
    pub(crate) fn new(doc: &'a Document, rest: Range<NodeId>, test: &'a Test, kinds: u8) -> Self {
        Self { doc, test, kinds, rest, page: &doc.pages()[0], number: 0, rows: 0..0, only: None }
    }

    fn turn_page(&mut self) -> Option<()> {
        (self.number, self.page, self.rows) = self.doc.spans(self.rest.clone()).next()?;
        self.rest.start = NodeId::at(self.number + 1, 0);
        self.only = None;
        if !self.page.holds(self.kinds & self.test.kinds) {
            self.rows = 0..0;
        } else if self.rows.len() > SHORT_SCAN {
            let mut tags = self.test.tags(self.kinds, self.page);
            match tags.next() {
                None => self.rows = 0..0,
                first => self.only = first.filter(|_| tags.next().is_none()),
            }
        }
        Some(())
    }

    /// Counts what is left of the current page.
    fn count_rows(&self) -> usize {
        let (page, tags) = (self.page, &self.page.tags()[self.rows.clone()]);
        match self.only {
            _ if tags.len() == page.rows() => {
                self.test.tags(self.kinds, page).map(|tag| page.count(tag)).sum()
            }
            Some(tag) => memchr::memchr_iter(tag, tags).count(),
            None => tags.iter().filter(|&&tag| self.test.accepts(self.kinds, page, tag)).count(),
        }
    }
}

impl Iterator for Scan<'_> {
    type Item = NodeId;

    #[inline]
    fn next(&mut self) -> Option<NodeId> {
        loop {
            let tags = &self.page.tags()[self.rows.clone()];
            let found = match self.only {
                Some(tag) => memchr::memchr(tag, tags),
                None => tags.iter().position(|&tag| self.test.accepts(self.kinds, self.page, tag)),
            };
            if let Some(skipped) = found {
                self.rows.start += skipped + 1;
                return Some(NodeId::at(self.number, self.rows.start - 1));
            }
            self.rows = 0..0;
            self.turn_page()?;
        }
    }

    /// Whole pages are counted from their tables, and long runs of them from the document's totals.
    fn count(mut self) -> usize {
        let mut count = self.count_rows();
        while self.turn_page().is_some() {
            count += self.count_rows();
            let whole = self.rest.start.page()..self.rest.end.page();
            if let Some(total) = self.doc.count_in_pages(whole, self.test, self.kinds) {
                count += total;
                self.rest.start = NodeId::at(self.rest.end.page(), 0);
            }
        }
        count
    }
}
