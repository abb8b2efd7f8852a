//! The result of a part, kept until the main run reaches it.

use std::io::{self, Write};
use std::ops::Range;

use axml_functions::output::Output;
use axml_tree::{Document, Fixup, Kind, NodeId, Sink, XmlWriter};
use axml_xdm::{Item, Result, Str};

use super::left_undone;
use crate::ops::content::Content;
use crate::runtime::{Each, Flow, Lent, go};

/// The most bytes in a draft. A larger part is left to the main run, which streams it.
const MOST_BYTES: usize = 4 << 20;

enum Piece {
    /// A node of the draft's document.
    Node(NodeId),
    Item(Item),
    /// Elements, in the draft's XML.
    Xml(Range<usize>),
}

#[derive(Default)]
pub struct Draft {
    pieces: Vec<Piece>,
    doc: Option<Document>,
    xml: Vec<u8>,
    /// The bytes of text in its items.
    text: usize,
}

impl Draft {
    #[inline]
    pub fn push(&mut self, item: Lent) -> Result<()> {
        match item {
            Lent::Node(doc, id) if self.doc.get_or_insert_with(|| doc.clone()) == doc => {
                self.pieces.push(Piece::Node(id));
            }
            Lent::Other(Item::Atomic(atom)) => {
                self.text += atom.as_str().map_or(0, str::len);
                self.pieces.push(Piece::Item(Item::Atomic(atom.clone())));
            }
            _ => self.pieces.push(Piece::Item(item.to_item())),
        }
        self.check()
    }

    #[inline]
    fn check(&self) -> Result<()> {
        if self.text + size_of_val(&self.pieces[..]) > MOST_BYTES { Err(left_undone()) } else { Ok(()) }
    }

    #[inline]
    fn lend<'a>(&'a self, piece: &'a Piece) -> Option<Lent<'a>> {
        match piece {
            Piece::Node(id) => Some(Lent::Node(self.doc.as_ref()?, *id)),
            Piece::Item(item) => Some(item.into()),
            Piece::Xml(_) => None,
        }
    }

    /// Trades a helper's handle to the document for the main run's.
    pub fn held_through(mut self, handle: Option<&Document>) -> Self {
        if self.doc.as_ref() == handle {
            self.doc = handle.cloned();
        }
        self
    }

    /// Lends the items of a draft that was made by [`Self::push`].
    pub fn each(&self, each: Each) -> Result<Flow> {
        for item in self.pieces.iter().filter_map(|piece| self.lend(piece)) {
            go!(each(item));
        }
        Ok(Flow::More)
    }

    /// Adds a draft to the content that its [`Place`] was taken from.
    pub fn emit(&self, content: &mut Content) -> Result<()> {
        self.pieces.iter().try_for_each(|piece| match piece {
            Piece::Xml(bytes) => content.xml(&self.xml[bytes.clone()]),
            _ => self.lend(piece).map_or(Ok(()), |item| content.item(item)),
        })
    }
}

/// Where in a text of XML a result is going.
#[derive(Clone)]
pub enum Place {
    Result,
    /// Inside an element, with these prefixes and namespaces in scope.
    Element(Vec<(Str, Str)>),
}

/// Gathers bytes up to a draft's limit.
#[derive(Default)]
struct Limited(Vec<u8>);

impl Write for Limited {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.0.len() + bytes.len() > MOST_BYTES { Ok(0) } else { self.0.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Makes a draft in which elements are already written.
pub struct Drafter {
    draft: Draft,
    sink: Fixup<XmlWriter<Limited>>,
    in_element: bool,
    written: usize,
}

impl Drafter {
    pub fn new(place: &Place) -> Self {
        let scope = if let Place::Element(scope) = place { &scope[..] } else { &[] };
        let scope: Vec<_> = scope.iter().map(|(prefix, uri)| (prefix.as_str(), uri.as_str())).collect();
        let sink = Fixup::within(XmlWriter::new(Limited::default()), &scope);
        Self { draft: Draft::default(), sink, in_element: matches!(place, Place::Element(_)), written: 0 }
    }

    pub fn finish(self) -> Result<Draft> {
        Ok(Draft { xml: self.sink.into_inner().finish().map_err(|_| left_undone())?.0, ..self.draft })
    }
}

impl Output for Drafter {
    fn item(&mut self, item: Item) -> Result<()> {
        match &item {
            Item::Node(node) if self.in_element && node.kind() == Kind::Element => {
                self.sink.copy(&node.doc, node.id);
                self.end_element()
            }
            _ => self.draft.push((&item).into()),
        }
    }

    fn begin_element(&mut self) -> Result<bool> {
        Ok(true)
    }

    fn sink(&mut self) -> &mut dyn Sink {
        if self.sink.bindings().next().is_none() { self.sink.get_mut() } else { &mut self.sink }
    }

    fn end_element(&mut self) -> Result<()> {
        let writer = self.sink.get_mut();
        if writer.has_failed() {
            return Err(left_undone());
        }
        let end = writer.get_mut().0.len() + writer.buffered();
        let start = std::mem::replace(&mut self.written, end);
        match self.draft.pieces.last_mut() {
            Some(Piece::Xml(earlier)) if self.in_element => earlier.end = end,
            _ => self.draft.pieces.push(Piece::Xml(start..end)),
        }
        self.draft.check()
    }
}
