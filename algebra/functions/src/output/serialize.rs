//! Sequence normalization, and the choice of an output method.

use axml_tree::{Kind, Node};
use axml_xdm::{Error, Item, Result, Sequence, recurse};

use super::json::{Dialect, Json};
use super::markup::Markup;
use super::{Method, Parameters, adaptive, room};

/// What `fn:serialize` gives.
pub fn serialize(items: &Sequence, parameters: &Parameters) -> Result<String> {
    let mut out = String::new();
    match parameters.method {
        Method::Json => Json::new(&mut out, parameters, Dialect::Standard).sequence(items)?,
        Method::Adaptive => {
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push_str(parameters.item_separator.as_deref().unwrap_or("\n"));
                }
                adaptive::write(&item, parameters, &mut out)?;
            }
        }
        method => {
            let mut pieces = Pieces { parameters, pieces: Vec::new(), started: false, members: 0, bytes: 0 };
            pieces.add(items)?;
            document(&pieces.pieces, method, parameters, &mut out)?;
        }
    }
    room::check(out.len())?;
    parameters.charset.check(&out)?;
    Ok(out)
}

/// A child of the document that a sequence normalizes to.
pub(super) enum Piece {
    Text(String),
    Node(Node),
}

struct Pieces<'a> {
    parameters: &'a Parameters,
    pieces: Vec<Piece>,
    started: bool,
    /// The members of the arrays that have been opened, which may share endlessly many.
    members: usize,
    /// The length of all the texts.
    bytes: usize,
}

impl Pieces<'_> {
    fn add(&mut self, items: &Sequence) -> Result<()> {
        for item in items {
            axml_xdm::hold(self.pieces.len())?;
            if let Item::Array(array) = &*item {
                self.members += array.len();
                axml_xdm::hold(self.members)?;
                recurse(|| array.iter().try_for_each(|member| self.add(member)))?;
                continue;
            }
            let after_atomic = matches!(self.pieces.last(), Some(Piece::Text(_)));
            match (&self.parameters.item_separator, &*item) {
                (Some(separator), _) if self.started => self.text(separator)?,
                (None, Item::Atomic(_)) if after_atomic => self.text(" ")?,
                _ => {}
            }
            self.started = true;
            match &*item {
                Item::Atomic(atomic) => self.text(&atomic.to_str())?,
                Item::Node(node) => self.pieces.push(Piece::Node(child(node)?)),
                other => return Err(unwritable(other)),
            }
        }
        Ok(())
    }

    fn text(&mut self, more: &str) -> Result<()> {
        self.bytes += more.len();
        room::check(self.bytes)?;
        match self.pieces.last_mut() {
            Some(Piece::Text(text)) => text.push_str(more),
            _ => self.pieces.push(Piece::Text(more.into())),
        }
        Ok(())
    }
}

fn child(node: &Node) -> Result<Node> {
    match node.doc.kind(node.id) {
        Kind::Attribute | Kind::Namespace => Err(unwritable(&Item::Node(node.clone()))),
        _ => Ok(node.clone()),
    }
}

fn unwritable(item: &Item) -> Error {
    Error::new(
        "SENR0001",
        format!("an item of type {} cannot be serialized by this method", item.type_name()),
    )
    .with_hint("the adaptive method writes every item")
}

fn document(pieces: &[Piece], method: Method, parameters: &Parameters, out: &mut String) -> Result<()> {
    if method != Method::Text {
        return Markup::new(out, method, parameters).document(pieces);
    }
    for piece in pieces {
        room::check(out.len())?;
        let text = match piece {
            Piece::Text(text) => text.into(),
            Piece::Node(node) if matches!(node.doc.kind(node.id), Kind::Comment | Kind::Pi) => continue,
            Piece::Node(node) => node.doc.string_value(node.id),
        };
        parameters.expand(&text, out, |text, out| out.push_str(text));
    }
    Ok(())
}

/// Appends one node as a document of its own.
pub(super) fn node(node: &Node, method: Method, parameters: &Parameters, out: &mut String) -> Result<()> {
    document(&[Piece::Node(child(node)?)], method, parameters, out)
}

/// An item as one string: XML for a node that is markup, JSON for a map or an array that JSON can
/// hold, adaptive output for other function items, and else the string value.
pub fn value_text(item: &Item) -> Result<String> {
    let mut out = String::new();
    push_value(item, &Parameters::default(), &mut out).map(|()| out)
}

/// Whether a node is written as XML wherever it is shown.
pub(super) fn is_markup(node: &Node) -> bool {
    matches!(node.doc.kind(node.id), Kind::Document | Kind::Element | Kind::Comment | Kind::Pi)
}

/// Appends [`value_text`].
pub(super) fn push_value(item: &Item, parameters: &Parameters, out: &mut String) -> Result<()> {
    let start = out.len();
    match item {
        Item::Atomic(atomic) => atomic.push_to(out),
        Item::Node(item) if is_markup(item) => node(item, Method::Xml, parameters, out)?,
        Item::Node(item) => out.push_str(&item.doc.string_value(item.id)),
        _ if Json::new(out, parameters, Dialect::Exact).item(item).is_ok() => {}
        _ => {
            out.truncate(start);
            adaptive::write(item, parameters, out)?;
        }
    }
    Ok(())
}
