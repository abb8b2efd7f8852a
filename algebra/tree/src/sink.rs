//! The events by which trees are built, written and transformed.

use std::ops::Range;

use crate::{Document, Kind, Name, NodeId};

/// Takes a tree as events in document order.
///
/// Namespaces and attributes come straight after their element's start. No event fails: a sink that
/// can fail remembers the first error, and reports it when it is finished.
pub trait Sink {
    fn start_element(&mut self, name: &Name);
    /// Declares a namespace. An empty prefix is the default namespace, and an empty URI undeclares it.
    fn namespace(&mut self, prefix: &str, uri: &str);
    fn attribute(&mut self, name: &Name, value: &str);
    /// Adds text. Adjacent text makes one node.
    fn text(&mut self, text: &str);
    fn comment(&mut self, text: &str);
    fn pi(&mut self, target: &str, data: &str);
    fn end_element(&mut self);

    /// Whether [`Self::xml`] may be called.
    fn takes_xml(&self) -> bool {
        false
    }

    /// Adds whole elements that an [`crate::XmlWriter`] wrote for the namespaces in scope here.
    fn xml(&mut self, _elements: &[u8]) {
        unreachable!("this sink takes only events")
    }

    /// Adds a copy of a node. An element declares every namespace in scope on it, and a document
    /// stands for its children.
    fn copy(&mut self, doc: &Document, id: NodeId) {
        match doc.kind(id) {
            Kind::Document => self.copy_children(doc, id),
            Kind::Element => self.copy_element(doc, id, &doc.in_scope_namespaces(id)),
            Kind::Attribute => self.attribute(&doc.name_ref(id).to_name(), doc.value(id)),
            Kind::Text => self.text(doc.value(id)),
            Kind::Comment => self.comment(doc.value(id)),
            Kind::Pi => self.pi(doc.local_name(id), doc.value(id)),
            Kind::Namespace => self.namespace(doc.local_name(id), doc.value(id)),
        }
    }

    /// Adds a copy of each child of a node, as `copy` does.
    fn copy_children(&mut self, doc: &Document, id: NodeId) {
        for child in doc.children(id, &crate::ANY) {
            self.copy(doc, child);
        }
    }

    /// Adds a copy of an element that declares these namespaces in place of its own. Its descendants
    /// are copied as they are. Sinks override this to copy in bulk.
    fn copy_element(&mut self, doc: &Document, id: NodeId, namespaces: &[(&str, &str)]) {
        self.start_element(&doc.name_ref(id).to_name());
        for (prefix, uri) in namespaces {
            self.namespace(prefix, uri);
        }
        for attribute in doc.attributes(id, &crate::ANY) {
            self.attribute(&doc.name_ref(attribute).to_name(), doc.value(attribute));
        }
        replay(self, doc, doc.content_start(id)..doc.end(id));
        self.end_element();
    }
}

/// Sends a run of whole sibling subtrees as events, with just the namespaces that they declare.
pub fn replay<S: Sink + ?Sized>(sink: &mut S, doc: &Document, range: Range<NodeId>) {
    if range.is_empty() {
        return;
    }
    let top = doc.depth(range.start);
    let mut open = top;
    let mut names: Vec<Option<Name>> = Vec::new();
    for (_, page, rows) in doc.spans(range) {
        names.clear();
        for row in rows {
            let (tag, depth) = (page.tag(row), page.depth(row));
            (depth..open).for_each(|_| sink.end_element());
            open = depth;
            match page.tag_kind(tag) {
                Kind::Document => return sink.copy_children(doc, NodeId::ROOT),
                Kind::Text => sink.text(page.value(row)),
                Kind::Comment => sink.comment(page.value(row)),
                Kind::Pi => sink.pi(page.name(tag).local(), page.value(row)),
                Kind::Namespace => sink.namespace(page.name(tag).local(), page.value(row)),
                kind @ (Kind::Element | Kind::Attribute) => {
                    names.resize(names.len().max(usize::from(tag) + 1), None);
                    let name = names[usize::from(tag)].get_or_insert_with(|| page.name(tag).to_name());
                    if kind == Kind::Element {
                        sink.start_element(name);
                        open += 1;
                    } else {
                        sink.attribute(name, page.value(row));
                    }
                }
            }
        }
    }
    (top..open).for_each(|_| sink.end_element());
}

macro_rules! forward {
    ($($method:ident($($argument:ident: $type:ty),*);)*) => {$(
        #[inline]
        fn $method(&mut self, $($argument: $type),*) {
            (**self).$method($($argument),*);
        }
    )*};
}

impl<S: Sink + ?Sized> Sink for &mut S {
    fn takes_xml(&self) -> bool {
        (**self).takes_xml()
    }

    forward! {
        xml(elements: &[u8]);
        start_element(name: &Name);
        namespace(prefix: &str, uri: &str);
        attribute(name: &Name, value: &str);
        text(text: &str);
        comment(text: &str);
        pi(target: &str, data: &str);
        end_element();
        copy(doc: &Document, id: NodeId);
        copy_children(doc: &Document, id: NodeId);
        copy_element(doc: &Document, id: NodeId, namespaces: &[(&str, &str)]);
    }
}
