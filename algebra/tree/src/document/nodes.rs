//! What can be asked of a single node: its name, its value and its neighbours.

use std::borrow::Cow;
use std::ops::Range;

use foldhash::HashSetExt;
use smallvec::SmallVec;

use crate::{Document, Kind, Name, NameRef, NodeId, Page, Test};

impl Document {
    /// A node's kind.
    #[inline(always)]
    pub fn kind(&self, id: NodeId) -> Kind {
        self.page(id).kind(id.row())
    }

    /// A node's depth. The root is at 0, and an attribute is one below its element.
    #[inline]
    pub fn depth(&self, id: NodeId) -> u32 {
        self.page(id).depth(id.row())
    }

    /// A node's name with no allocation. Every part is empty for a node that has none. An instruction
    /// is named by its target, and a namespace by its prefix.
    #[inline]
    pub fn name_ref(&self, id: NodeId) -> NameRef<'_> {
        let page = self.page(id);
        page.name(page.tag(id.row()))
    }

    /// A node's name, if it has one.
    pub fn name(&self, id: NodeId) -> Option<Name> {
        Some(self.name_ref(id)).filter(|name| !name.text.is_empty()).map(NameRef::to_name)
    }

    /// The local part of a node's name, or the empty string.
    #[inline]
    pub fn local_name(&self, id: NodeId) -> &str {
        self.name_ref(id).local()
    }

    /// Whether a node passes a test.
    #[inline(always)]
    pub fn matches(&self, id: NodeId, test: &Test) -> bool {
        let page = self.page(id);
        test.accepts(u8::MAX, page, page.tag(id.row()))
    }

    /// The value that a node holds itself: empty for a document or an element.
    #[inline]
    pub fn value(&self, id: NodeId) -> &str {
        self.page(id).value(id.row())
    }

    /// A node's string value. It is borrowed unless its text spans pages.
    #[inline]
    pub fn string_value(&self, id: NodeId) -> Cow<'_, str> {
        let (page, row) = (self.page(id), id.row());
        match page.size(row) {
            1 => page.value(row).into(),
            0 => self.long_string_value(id),
            size => page.text(row..row + size).into(),
        }
    }

    fn long_string_value(&self, id: NodeId) -> Cow<'_, str> {
        let mut pieces = self.string_pieces(id);
        match (pieces.next(), pieces.next()) {
            (first, None) => first.unwrap_or_default().into(),
            _ => self.string_pieces(id).collect::<SmallVec<[&str; 4]>>().concat().into(),
        }
    }

    /// A node's string value in pieces, none of them empty, with no copying.
    pub fn string_pieces(&self, id: NodeId) -> impl Iterator<Item = &str> {
        let end = if self.kind(id).is_container() { self.end(id) } else { id };
        let texts = self.spans(id..end).map(|(_, page, rows)| page.text(rows));
        std::iter::once(self.value(id)).chain(texts).filter(|piece| !piece.is_empty())
    }

    /// A node's parent. That of an attribute is its element.
    #[inline]
    pub fn parent(&self, id: NodeId) -> Option<NodeId> {
        self.last_at_most(id, self.depth(id).checked_sub(1)?)
    }

    /// The first position after a node's subtree: a node, or the end of the document.
    #[inline]
    pub fn end(&self, id: NodeId) -> NodeId {
        let (page, row) = (self.page(id), id.row());
        match page.size(row) {
            0 => self.long_end(id),
            size => NodeId(id.0 + size as u32),
        }
    }

    fn long_end(&self, id: NodeId) -> NodeId {
        let depth = self.depth(id);
        if depth == 0 {
            return self.limit();
        }
        if let Some(row) = self.page(id).first_at_most(id.row() + 1, depth) {
            return NodeId::at(id.page(), row);
        }
        let number = self.0.outline.first_reaching(id.page() + 1, depth);
        let row = self.pages().get(number).and_then(|page| page.first_at_most(0, depth));
        NodeId::at(number, row.unwrap_or(0))
    }

    /// Whether `a` is a proper ancestor of `b`.
    #[inline]
    pub fn is_ancestor(&self, a: NodeId, b: NodeId) -> bool {
        a < b && b < self.end(a)
    }

    /// The position after the last node.
    #[inline]
    pub fn limit(&self) -> NodeId {
        NodeId::at(self.pages().len(), 0)
    }

    /// The position after a node in document order: a node of any kind, or [`Self::limit`].
    #[inline]
    pub fn next(&self, id: NodeId) -> NodeId {
        if id.row() + 1 < self.page(id).rows() { NodeId(id.0 + 1) } else { NodeId::at(id.page() + 1, 0) }
    }

    /// The node before a position in document order, of any kind.
    #[inline]
    pub fn previous(&self, id: NodeId) -> Option<NodeId> {
        if id.row() > 0 {
            return Some(NodeId(id.0 - 1));
        }
        let number = id.page().checked_sub(1)?;
        Some(NodeId::at(number, self.pages()[number].rows() - 1))
    }

    /// The first position after a node and its attributes and namespaces.
    #[inline]
    pub fn content_start(&self, id: NodeId) -> NodeId {
        let next = self.next(id);
        if self.kind(id) != Kind::Element {
            return next;
        }
        let mut at = next;
        while at < self.limit() && self.kind(at).is_in_tag() {
            at = self.next(at);
        }
        at
    }

    /// The value of an element's attribute.
    pub fn attribute(&self, id: NodeId, uri: &str, local: &str) -> Option<&str> {
        let named = |&attribute: &NodeId| self.name_ref(attribute).is(uri, local);
        self.attributes(id, &crate::ANY).find(named).map(|attribute| self.value(attribute))
    }

    /// The prefixes and namespaces in scope on an element, nearest first. The binding of `xml` is
    /// left out, and so is a default namespace that was undeclared.
    pub fn in_scope_namespaces(&self, id: NodeId) -> Vec<(&str, &str)> {
        if !self.has_namespaces() {
            return Vec::new();
        }
        let (mut bindings, mut declaring) = (Vec::with_capacity(8), 0);
        for element in std::iter::successors(Some(id), |&id| self.parent(id)) {
            let before = bindings.len();
            bindings.extend(self.declared_namespaces(element));
            declaring += usize::from(bindings.len() > before);
        }
        // One start tag cannot declare a prefix twice, and most documents declare all on one.
        let mut seen = (declaring > 1).then(|| foldhash::HashSet::with_capacity(bindings.len()));
        bindings.retain(|&(prefix, uri)| {
            seen.as_mut().is_none_or(|seen| seen.insert(prefix)) && !uri.is_empty() && prefix != "xml"
        });
        bindings
    }

    /// The prefixes and namespaces that an element declares itself.
    pub fn declared_namespaces(&self, id: NodeId) -> impl Iterator<Item = (&str, &str)> {
        self.namespace_nodes(id).map(|row| (self.local_name(row), self.value(row)))
    }

    /// A range of positions, page by page: the page's number, the page and the rows.
    #[inline]
    pub(crate) fn spans(
        &self,
        range: Range<NodeId>,
    ) -> impl DoubleEndedIterator<Item = (usize, &Page, Range<usize>)> {
        let Range { start, end } = range;
        let last = if start < end { end.page() + usize::from(end.row() > 0) } else { 0 };
        (start.page()..last).map(move |number| {
            let page = &self.pages()[number];
            let from = if number == start.page() { start.row() } else { 0 };
            (number, page, from..if number == end.page() { end.row() } else { page.rows() })
        })
    }

    /// The first page from `number` on with a node no deeper than `depth`, or the number of pages.
    pub(crate) fn first_page_reaching(&self, number: usize, depth: u32) -> usize {
        self.0.outline.first_reaching(number, depth)
    }

    /// The last node before `id` that is no deeper than `depth`.
    pub(crate) fn last_at_most(&self, id: NodeId, depth: u32) -> Option<NodeId> {
        if let Some(row) = self.page(id).last_at_most(id.row(), depth) {
            return Some(NodeId::at(id.page(), row));
        }
        let number = self.0.outline.last_reaching(id.page().checked_sub(1)?, depth);
        let page = &self.pages()[number];
        page.last_at_most(page.rows(), depth).map(|row| NodeId::at(number, row))
    }
}
