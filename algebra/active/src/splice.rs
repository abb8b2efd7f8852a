//! Puts results in the place of their calls, as lists or as sets.

use std::collections::BTreeMap;
use std::sync::Arc;

use axml_tree::{ANY, Document, Kind, Name, NodeId, Sink};
use axml_xdm::{Error, Result, recurse};
use foldhash::HashSet;

use crate::call::is_distinct;
use crate::marks::Marks;
use crate::matcher::Tree;
use crate::origins::{Origin, Traced, Tracer};
use crate::parcel::{Parcel, Piece};

/// What a call yields.
#[derive(Clone, Default)]
pub struct Yield {
    pub(crate) parcel: Arc<Parcel>,
    /// The call is on a cycle.
    pub(crate) is_set: bool,
}

impl Yield {
    /// Roughly its size in bytes.
    pub fn byte_size(&self) -> usize {
        self.parcel.byte_size()
    }
}

/// What makes two results on a cycle the same, in the order that they take.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Identity<'a> {
    Stored(Origin<'a>),
    /// The string value, then the structure.
    Built(String),
}

impl<'a> Piece<'a> {
    fn identity(self) -> Identity<'a> {
        match self {
            Self::Atom(atomic) => Identity::Built(format!("{atomic}\0")),
            Self::Node(from, id) => from.origin(id).map_or_else(
                || Identity::Built([&from.doc.string_value(id), "\0", &self.value(false)].concat()),
                Identity::Stored,
            ),
        }
    }

    /// Text that is equal for equal results.
    pub fn value(self, any_order: bool) -> String {
        let mut text = String::new();
        match self {
            Self::Atom(atomic) => text = format!("\u{1}{}\0\0{atomic}\0\u{2}", Kind::Text as u8),
            Self::Node(from, id) => describe(&from.doc, id, any_order, &mut text),
        }
        text
    }
}

/// The separators are characters that XML cannot hold.
fn describe(doc: &Document, id: NodeId, any_order: bool, out: &mut String) {
    let name = doc.name_ref(id);
    out.extend(['\u{1}', char::from(b'0' + doc.kind(id) as u8)]);
    [name.local(), name.uri(), doc.value(id)].into_iter().for_each(|part| out.extend([part, "\0"]));
    let sorted = |nodes: &mut dyn Iterator<Item = NodeId>, out: &mut String| {
        let alone = |id| {
            let mut text = String::new();
            recurse(|| describe(doc, id, any_order, &mut text));
            text
        };
        let mut parts: Vec<String> = nodes.map(alone).collect();
        parts.sort_unstable();
        out.extend(parts);
    };
    sorted(&mut doc.attributes(id, &ANY), out);
    if any_order {
        sorted(&mut doc.children(id, &ANY), out);
    } else {
        doc.children(id, &ANY).for_each(|child| recurse(|| describe(doc, child, false, out)));
    }
    out.push('\u{2}');
}

/// Each list as a set, without what is `present` or in an earlier list: stored nodes by owner, document
/// and position, then built ones by value.
fn as_sets<'a>(present: impl Iterator<Item = Origin<'a>>, lists: Vec<Vec<Piece<'a>>>) -> Vec<Vec<Piece<'a>>> {
    let mut sets = vec![Vec::new(); lists.len()];
    let mut all: Vec<_> = present.map(|origin| (Identity::Stored(origin), None)).collect();
    for (set, list) in lists.into_iter().enumerate() {
        all.extend(list.into_iter().map(|piece| (piece.identity(), Some((set, piece)))));
    }
    // The lists are mostly in order already, and a stable sort merges such runs.
    all.sort_by(|(a, _), (b, _)| a.cmp(b));
    all.dedup_by(|(a, _), (b, _)| a == b);
    all.into_iter().filter_map(|(_, first)| first).for_each(|(set, piece)| sets[set].push(piece));
    sets
}

pub(crate) fn as_set(pieces: Vec<Piece<'_>>) -> Vec<Piece<'_>> {
    as_sets(std::iter::empty(), vec![pieces]).remove(0)
}

/// What stands in the place of each of some calls.
#[derive(Default)]
pub(crate) struct Splices<'a>(BTreeMap<NodeId, Vec<Piece<'a>>>);

impl<'a> Splices<'a> {
    pub fn new(
        raw: &'a Traced,
        tree: &Tree,
        marks: &Marks,
        yields: &'a BTreeMap<NodeId, Yield>,
    ) -> Result<Self> {
        let doc = &raw.doc;
        let mut families: BTreeMap<NodeId, Vec<NodeId>> = BTreeMap::new();
        let mut placed = BTreeMap::new();
        for (&call, yielded) in yields {
            placed.insert(call, yielded.parcel.pieces()?);
            families.entry(doc.parent(call).unwrap_or(call)).or_default().push(call);
        }
        for (parent, calls) in families {
            let stored = || {
                let children = doc
                    .children(parent, &ANY)
                    .filter(|&id| marks.kept.contains_key(&id) && !tree.is_call(id));
                children.map(|id| Piece::Node(raw, id))
            };
            let (sets, lists): (Vec<NodeId>, Vec<_>) = calls.iter().partition(|call| yields[call].is_set);
            if !sets.is_empty() {
                let present = stored().chain(lists.iter().flat_map(|call| placed[call].iter().copied()));
                let origins = present.filter_map(|piece| {
                    if let Piece::Node(from, id) = piece { from.origin(id) } else { None }
                });
                let found = as_sets(origins, sets.iter().map(|call| placed[call].clone()).collect());
                placed.extend(sets.into_iter().zip(found));
            }
            let (distinct, plain): (Vec<_>, Vec<_>) = calls.iter().partition(|&&call| is_distinct(doc, call));
            if !distinct.is_empty() {
                let present = stored().chain(plain.iter().flat_map(|call| placed[call].iter().copied()));
                let mut seen: HashSet<_> = present.map(|piece| piece.value(true)).collect();
                for call in distinct {
                    placed
                        .entry(call)
                        .and_modify(|pieces| pieces.retain(|piece| seen.insert(piece.value(true))));
                }
            }
            check_attributes(tree, parent, calls.iter().map(|call| (*call, &placed[call][..])))?;
        }
        Ok(Self(placed))
    }

    /// Writes the results of the call at `id`, if there is one.
    pub fn replace(&self, id: NodeId, out: &mut Tracer) -> bool {
        let Some(pieces) = self.0.get(&id) else { return false };
        let mut after_atom = false;
        for piece in pieces {
            match piece {
                Piece::Node(from, id) => out.copy(from, *id),
                Piece::Atom(atomic) => {
                    out.built().text(&format!("{}{atomic}", if after_atom { " " } else { "" }))
                }
            }
            after_atom = matches!(piece, Piece::Atom(_));
        }
        true
    }
}

/// Attributes among results follow the rules of an element constructor.
fn check_attributes<'a>(
    tree: &Tree,
    parent: NodeId,
    calls: impl Iterator<Item = (NodeId, &'a [Piece<'a>])>,
) -> Result<()> {
    let doc = &tree.doc;
    let (mut names, mut after_content) = (HashSet::<Name>::default(), false);
    for (call, piece) in calls.flat_map(|(call, pieces)| pieces.iter().map(move |piece| (call, piece))) {
        let name = match piece {
            Piece::Node(from, id) if from.doc.kind(*id) == Kind::Attribute => {
                from.doc.name_ref(*id).to_name()
            }
            _ => {
                after_content = true;
                continue;
            }
        };
        let refuse = |code, cause| {
            let error = Error::new(code, format!("a call returned the attribute {name}, {cause}"));
            Err(error.with_hint("return its value, with string(), to get text"))
        };
        if doc.kind(parent) != Kind::Element {
            return refuse("XPTY0004", "and is not inside an element");
        } else if after_content || tree.content_before(call).is_some() {
            return refuse("XQTY0024", "which would come after other content");
        } else if doc.attribute(parent, name.uri(), name.local()).is_some() || !names.insert(name.clone()) {
            return refuse("XQDY0025", "which its parent already has");
        }
    }
    Ok(())
}
