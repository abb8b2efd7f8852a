//! The axes, as iterators that allocate nothing. Reverse axes give the nearest node first.

use std::iter::successors;
use std::ops::Range;

use crate::node_test::FEW_ROWS;
use crate::page::NO_TAG;
use crate::{ANY, Document, Kind, NodeId, Page, Scan, Test};

/// How much of the text of each record in a long list is fetched ahead.
const RECORD_TEXT: usize = 192;

impl Document {
    /// The children of a node that pass a test.
    #[inline(always)]
    pub fn children<'a>(&'a self, id: NodeId, test: &'a Test) -> Siblings<'a> {
        let page = self.page(id);
        let (row, is_small) = (id.row(), (1..=FEW_ROWS).contains(&page.size(id.row())));
        let only = if is_small { None } else { test.candidate(Kind::CHILDREN, page) };
        Siblings { doc: self, test, page, number: id.page(), row: row + 1, depth: page.depth(row) + 1, only }
    }

    /// The children of a node that pass a test, from the one that holds a position inside it.
    pub fn children_from<'a>(&'a self, id: NodeId, position: NodeId, test: &'a Test) -> Siblings<'a> {
        let depth = self.depth(id) + 1;
        let first = self.last_at_most(self.next(position), depth).unwrap_or(position);
        let page = self.page(first);
        let only = test.candidate(Kind::CHILDREN, page);
        Siblings { doc: self, test, page, number: first.page(), row: first.row(), depth, only }
    }

    /// The later siblings of a node that pass a test.
    pub fn following_siblings<'a>(&'a self, id: NodeId, test: &'a Test) -> Siblings<'a> {
        if self.kind(id).is_in_tag() {
            // An attribute has no siblings, as it has no children.
            return self.children(id, test);
        }
        let (page, row) = (self.page(id), id.row());
        Siblings {
            doc: self,
            test,
            page,
            number: id.page(),
            row: page.end(row),
            depth: page.depth(row),
            only: None,
        }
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
        self.content(self.next(id)..self.end(id), test)
    }

    /// The nodes in a range of positions that pass a test, and can be children.
    #[inline]
    pub fn content<'a>(&'a self, range: Range<NodeId>, test: &'a Test) -> Scan<'a> {
        Scan::new(self, range, test, Kind::CHILDREN)
    }

    /// The ends of a chain of child steps, found from the bottom: by the last test and the depth, and
    /// then by climbing. For a long chain in a small subtree this beats a walk from the top.
    pub fn chain<'a>(
        &'a self,
        id: NodeId,
        above: impl DoubleEndedIterator<Item = &'a Test> + ExactSizeIterator + Clone + 'a,
        last: &'a Test,
    ) -> impl Iterator<Item = NodeId> + 'a {
        let depth = self.depth(id) as usize + above.len() + 1;
        self.descendants(id, last).filter(move |&end| {
            let climb = |id, test| self.parent(id).filter(|&parent| self.matches(parent, test));
            self.depth(end) as usize == depth && above.clone().try_rfold(end, climb).is_some()
        })
    }

    /// The attributes of a node and of its descendants that pass a test: `.//@name`.
    pub fn descendant_attributes<'a>(&'a self, id: NodeId, test: &'a Test) -> Scan<'a> {
        self.attributes_in(self.next(id)..self.end(id), test)
    }

    /// The attributes in a range of positions that pass a test.
    #[inline]
    pub fn attributes_in<'a>(&'a self, range: Range<NodeId>, test: &'a Test) -> Scan<'a> {
        Scan::new(self, range, test, Kind::Attribute.bit())
    }

    /// The nodes after a node's subtree that pass a test.
    pub fn following<'a>(&'a self, id: NodeId, test: &'a Test) -> Scan<'a> {
        self.content(self.end(id)..self.limit(), test)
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
        let in_page = move |(number, page, rows): (usize, &'a Page, Range<usize>)| {
            let only = test.candidate(Kind::CHILDREN, page);
            let passes = move |&row: &usize| {
                only.is_none_or(|tag| tag == page.tag(row))
                    && test.accepts(Kind::CHILDREN, page, page.tag(row))
            };
            if only == Some(NO_TAG) { 0..0 } else { rows }
                .rev()
                .filter(passes)
                .map(move |row| NodeId::at(number, row))
        };
        self.spans(self.root()..id).rev().flat_map(in_page).filter(move |&before| self.end(before) <= id)
    }

    /// How many nodes [`Self::preceding`] gives, without visiting them.
    pub fn count_preceding(&self, id: NodeId, test: &Test) -> usize {
        let around = self.ancestors(id, test).filter(|&above| self.kind(above) == Kind::Element);
        self.content(self.root()..id, test).count() - around.count()
    }
}

/// Nodes of one depth, up to the end of their parent. See [`Document::children`].
#[derive(Clone)]
pub struct Siblings<'a> {
    doc: &'a Document,
    test: &'a Test,
    page: &'a Page,
    number: usize,
    /// Where to go on from. It may be inside a sibling's subtree, or past the end of the page.
    row: usize,
    depth: u32,
    /// The only tag of the page that can pass, when that is known.
    only: Option<u8>,
}

impl Siblings<'_> {
    /// Moves to the next page that holds a sibling or the end of the parent.
    #[inline(never)]
    fn turn_page(&mut self) -> Option<()> {
        let number = self.doc.first_page_reaching(self.number + 1, self.depth);
        self.page = self.doc.pages().get(number)?;
        if let Some(next) = self.doc.pages().get(number + 1) {
            next.prefetch();
        }
        (self.number, self.only) = (number, self.test.candidate(Kind::CHILDREN, self.page));
        self.row = self.page.first_at_most(0, self.depth)?;
        if let Some(tag) = self.only.filter(|&tag| tag != NO_TAG) {
            self.page.prefetch_text(tag, RECORD_TEXT);
        }
        Some(())
    }
}

impl Iterator for Siblings<'_> {
    type Item = NodeId;

    #[inline(always)]
    fn next(&mut self) -> Option<NodeId> {
        loop {
            let page = self.page;
            let found = match self.only {
                Some(tag) => page.first_sibling(self.row, self.depth, tag),
                None => (self.row < page.rows()).then_some(self.row),
            };
            let Some(row) = found else {
                self.turn_page()?;
                continue;
            };
            if page.depth(row) != self.depth {
                return None;
            }
            self.row = page.end(row);
            if self.test.accepts(Kind::CHILDREN, page, page.tag(row)) {
                return Some(NodeId::at(self.number, row));
            }
        }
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

    #[inline(always)]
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
