//! Builds a document from events.

use std::cell::Cell;
use std::ops::Range;
use std::sync::Arc;

use crate::page::PageWriter;
use crate::{Document, Kind, Meta, Name, NameRef, NodeId, Page, Sink, Symbol, TreeError};

thread_local! {
    /// Queries construct many tiny trees, so each thread keeps the buffers of its last builders.
    // Boxed because a writer is 17 KB, and moves in and out of here once a tree.
    #[allow(clippy::vec_box)]
    static SPARE: Cell<Vec<Box<PageWriter>>> = const { Cell::new(Vec::new()) };
}

const MAX_SPARE: usize = 8;

/// Is given all the pages so far whenever one is complete, so that they can be stored meanwhile. It may
/// exchange any for an equal one: see [`Page::moved_to`].
pub type PageObserver = Arc<dyn Fn(&mut [Page]) + Send + Sync>;

/// A [`Sink`] that makes a [`Document`].
///
/// It checks the shape of the tree. Names, duplicate attributes and namespace declarations are the
/// caller's to get right: see [`Fixup`](crate::Fixup).
pub struct Builder {
    pub(crate) writer: Box<PageWriter>,
    /// The depth of the next node.
    depth: u32,
    /// The depth when no element is open.
    floor: u32,
    in_tag: bool,
    meta: Option<Box<Meta>>,
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// A builder whose first node, of any kind, is the root.
    pub fn new() -> Self {
        let mut spare = SPARE.take();
        let writer = spare.pop().unwrap_or_else(PageWriter::new);
        SPARE.set(spare);
        Self { writer, depth: 0, floor: 0, in_tag: false, meta: None }
    }

    /// A builder whose root is a document node, which takes what follows as its children.
    pub fn document() -> Self {
        let mut builder = Self { depth: 1, floor: 1, ..Self::new() };
        builder.writer.push(Kind::Document, NameRef::NONE, 0, "");
        builder
    }

    /// The metadata that the document will have.
    pub fn meta(&mut self) -> &mut Meta {
        self.meta.get_or_insert_default()
    }

    /// Sets the document's URI.
    pub fn set_uri(&mut self, uri: &str) {
        self.meta().uri = Some(uri.into());
    }

    /// Sets the whole DOCTYPE declaration, from `<!DOCTYPE` to `>`.
    pub fn set_doctype(&mut self, doctype: &str) {
        self.meta().doctype = Some(doctype.into());
    }

    /// Says how many comments and instructions stand between the DOCTYPE and the element.
    pub fn follow_doctype(&mut self, nodes: usize) {
        let meta = self.meta();
        meta.doctype =
            meta.doctype.as_ref().map(|doctype| (doctype.to_string() + &"\n".repeat(nodes)).into());
    }

    /// The number of nodes so far, which is the [rank](Document::rank) of the next one.
    pub fn rows(&self) -> u64 {
        self.writer.total_rows()
    }

    /// Shows the pages to an observer as they are made.
    pub fn on_page(&mut self, observer: PageObserver) {
        self.writer.on_page = Some(observer);
    }

    /// The number of elements that are open.
    pub fn open_elements(&self) -> usize {
        (self.depth - self.floor) as usize
    }

    #[inline]
    fn start_element_ref(&mut self, name: NameRef<'_>) {
        self.push(Kind::Element, name, "");
        self.depth += 1;
        self.in_tag = true;
    }

    /// As [`Sink::start_element`], and faster for a name that is used often.
    #[inline(always)]
    pub fn start_symbol(&mut self, name: &Symbol) {
        self.admit(Kind::Element);
        self.writer.push_symbol(Kind::Element, name, self.depth, "");
        self.depth += 1;
        self.in_tag = true;
    }

    /// As [`Sink::attribute`], and faster for a name that is used often.
    #[inline(always)]
    pub fn attribute_symbol(&mut self, name: &Symbol, value: &str) {
        self.admit(Kind::Attribute);
        self.writer.push_symbol(Kind::Attribute, name, self.depth, value);
    }

    /// The document, or the first thing that went wrong.
    pub fn finish(mut self) -> Result<Document, TreeError> {
        if self.writer.is_empty() {
            self.writer.fail(TreeError::Malformed("there is no node"));
        } else if self.depth != self.floor {
            self.writer.fail(TreeError::Malformed("an element is not closed"));
        }
        let pages = self.writer.finish();
        let mut spare = SPARE.take();
        if spare.len() < MAX_SPARE {
            spare.push(self.writer);
        }
        SPARE.set(spare);
        Ok(Document::assemble(pages?, self.meta, None))
    }

    /// Goes on at another depth, for an edit that fills in between the rows of an existing tree.
    pub(crate) fn move_to(&mut self, depth: u32) {
        (self.depth, self.floor, self.in_tag) = (depth, 0, false);
    }

    #[inline(always)]
    fn push(&mut self, kind: Kind, name: NameRef<'_>, value: &str) {
        self.admit(kind);
        self.writer.push(kind, name, self.depth, value);
    }

    /// Checks that a node of this kind may come next.
    #[inline(always)]
    fn admit(&mut self, kind: Kind) {
        if self.depth == 0 {
            if !self.writer.is_empty() {
                self.writer.fail(TreeError::Malformed("there is more than one root"));
            }
        } else if !kind.is_in_tag() {
            self.in_tag = false;
        } else if !self.in_tag {
            self.writer.fail(TreeError::Malformed("an attribute or namespace is outside a start tag"));
        }
    }

    /// Copies the content of one element. Whole pages inside it are shared if the depth is the same.
    pub(crate) fn copy_content(&mut self, doc: &Document, content: Range<NodeId>, shift: u32) {
        let inside = content.start.page() + 1..doc.previous(content.end).map_or(0, NodeId::page);
        for (number, page, rows) in doc.spans(content) {
            if shift == 0 && inside.contains(&number) {
                self.writer.share(page);
            } else {
                self.writer.copy_rows(page, rows, shift);
            }
        }
    }
}

impl Sink for Builder {
    #[inline]
    fn start_element(&mut self, name: &Name) {
        self.start_element_ref(name.borrowed());
    }

    fn namespace(&mut self, prefix: &str, uri: &str) {
        self.push(Kind::Namespace, NameRef::local_only(prefix), uri);
    }

    #[inline]
    fn attribute(&mut self, name: &Name, value: &str) {
        self.push(Kind::Attribute, name.borrowed(), value);
    }

    #[inline(always)]
    fn text(&mut self, text: &str) {
        if self.depth == 0 && !self.writer.is_empty() && !self.writer.ends_in_root_text() {
            return self.writer.fail(TreeError::Malformed("there is more than one root"));
        }
        self.in_tag &= text.is_empty();
        self.writer.push_text(self.depth, text);
    }

    fn comment(&mut self, text: &str) {
        self.push(Kind::Comment, NameRef::NONE, text);
    }

    fn pi(&mut self, target: &str, data: &str) {
        self.push(Kind::Pi, NameRef::local_only(target), data);
    }

    #[inline]
    fn end_element(&mut self) {
        if self.depth == self.floor {
            return self.writer.fail(TreeError::Malformed("an end tag has no start tag"));
        }
        self.depth -= 1;
        self.in_tag = false;
    }

    fn copy_element(&mut self, doc: &Document, id: NodeId, namespaces: &[(&str, &str)]) {
        let shift = self.depth.wrapping_sub(doc.depth(id));
        self.start_element_ref(doc.name_ref(id));
        for (prefix, uri) in namespaces {
            self.namespace(prefix, uri);
        }
        for attribute in doc.attributes(id, &crate::ANY) {
            self.push(Kind::Attribute, doc.name_ref(attribute), doc.value(attribute));
        }
        self.copy_content(doc, doc.content_start(id)..doc.end(id), shift);
        self.end_element();
    }
}
