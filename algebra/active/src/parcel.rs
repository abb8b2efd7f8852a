//! Values copied out of their trees: the arguments and results of calls.

use std::borrow::Cow;
use std::sync::Arc;

use axml_tree::{ANY, Builder, Document, Kind, Name, Node, NodeId, Sink};
use axml_xdm::{Array, Atomic, Error, Item, MapBuilder, Result, Sequence, recurse};
use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use crate::demand::{Branch, Demand, Selector};
use crate::label::Label;
use crate::marks::{Marker, Marks};
use crate::matcher::{Pattern, Tree, has_calls};
use crate::origins::{Traced, Tracer};
use crate::project::write;
use crate::splice::Splices;

/// The wrapper of items that a demand may cut down, and of nodes that it may not.
const SOME: &str = "some";
const ALL: &str = "all";

/// The items in postfix order, so that reading them needs no recursion.
#[derive(Clone, Debug, Serialize, Deserialize)]
enum Token {
    Atomic(Atomic),
    /// The attributes and children of the next wrapper.
    Nodes,
    /// A document with the children of the next wrapper.
    Document,
    /// Starts a member of an array, or a key or value of a map.
    Member,
    Array(usize),
    Map(usize),
}

/// A sequence whose nodes are copies, and know where they are stored.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Parcel {
    tokens: Vec<Token>,
    /// Its root has one wrapper for each `Nodes` and `Document`.
    forest: Option<Traced>,
}

/// One result as an element constructor takes it.
#[derive(Clone, Copy)]
pub(crate) enum Piece<'a> {
    Node(&'a Traced, NodeId),
    Atom(&'a Atomic),
}

/// The origins of the trees that a query has been given, by stamp.
pub(crate) type Tracks = HashMap<u64, Traced>;

/// A tree with its origins. One that no query was given is as it is.
pub(crate) fn traced<'a>(tracks: &'a Tracks, doc: &Document) -> Cow<'a, Traced> {
    tracks.get(&doc.stamp()).map_or_else(|| Cow::Owned(Traced::new(doc.clone())), Cow::Borrowed)
}

struct Packer<'a> {
    tokens: Vec<Token>,
    forest: Option<Tracer>,
    /// The last wrapper is still open, and takes more elements.
    sharing: bool,
    tracks: &'a Tracks,
}

impl Packer<'_> {
    fn wrapper(&mut self, name: &str, token: Token, shares: bool) -> &mut Tracer {
        let reused = shares && self.sharing && matches!(self.tokens.last(), Some(Token::Nodes));
        let started = self.forest.is_some();
        let forest = self.forest.get_or_insert_with(|| Tracer::new(Builder::new()));
        if !reused {
            if started {
                forest.sink.end_element()
            } else {
                forest.built().start_element(&Name::local_only("items"))
            }
            forest.built().start_element(&Name::local_only(name));
            self.tokens.push(token);
        }
        self.sharing = shares;
        forest
    }

    /// `pattern` is given for the items of the sequence itself.
    fn node(&mut self, node: &Node, pattern: Option<&Pattern>) -> Result<()> {
        let kind = node.kind();
        if kind == Kind::Namespace {
            return Err(Error::axml("call", "a call cannot take or return a namespace node"));
        }
        let from = &*traced(self.tracks, &node.doc);
        let mut marks = None;
        if let Some(pattern) = pattern.filter(|pattern| !pattern.whole) {
            // The calls in a built node can add anything to it.
            let built = from.origin(node.id).is_none();
            if !(built && has_calls(&node.doc)) {
                let Some(kept) = demanded(&node.doc, node.id, pattern) else { return Ok(()) };
                // On a cycle, built nodes are told apart by value, so none is cut down.
                marks = (!built).then_some(kept);
            }
        }
        let forest = match kind {
            Kind::Document => self.wrapper(ALL, Token::Document, false),
            _ if pattern.is_some() => self.wrapper(SOME, Token::Nodes, kind == Kind::Element),
            _ => self.wrapper(ALL, Token::Nodes, false),
        };
        match marks {
            Some(marks) => drop(write(forest, from, node.id, &marks, &Splices::default(), &[])),
            None if kind == Kind::Document => {
                node.doc.children(node.id, &ANY).for_each(|child| forest.copy(from, child))
            }
            None => forest.copy(from, node.id),
        }
        Ok(())
    }

    fn finish(self) -> Result<Parcel> {
        let close = |mut forest: Tracer| {
            (0..2).for_each(|_| forest.sink.end_element());
            forest.finish()
        };
        Ok(Parcel { tokens: self.tokens, forest: self.forest.map(close).transpose()? })
    }

    fn member(&mut self, items: &Sequence) -> Result<()> {
        self.tokens.push(Token::Member);
        recurse(|| self.items(items, None))
    }

    fn items(&mut self, items: &Sequence, pattern: Option<&Pattern>) -> Result<()> {
        for item in items.iter() {
            match &*item {
                Item::Atomic(atomic) => self.tokens.push(Token::Atomic(atomic.clone())),
                Item::Node(node) => self.node(node, pattern)?,
                Item::Array(array) => {
                    array.iter().try_for_each(|member| self.member(member))?;
                    self.tokens.push(Token::Array(array.len()));
                }
                Item::Map(map) => {
                    for (key, value) in map.iter() {
                        self.member(&key.clone().into())?;
                        self.member(value)?;
                    }
                    self.tokens.push(Token::Map(map.len()));
                }
                Item::Function(_) => {
                    return Err(Error::new("XPTY0004", "a call cannot take or return a function"));
                }
            }
        }
        Ok(())
    }
}

/// What a pattern on items keeps of one, if anything.
fn demanded(doc: &Document, id: NodeId, pattern: &Pattern) -> Option<Marks> {
    let tree = Tree::raw(doc);
    let mut marker = Marker::new(&tree);
    marker.item(id, pattern);
    Some(marker.finish()).filter(|marks| !marks.kept.is_empty())
}

fn malformed() -> Error {
    Error::axml("network", "the value of a call is malformed").fatal()
}

impl Parcel {
    /// Copies what a pattern on items needs of a sequence. Every item but a node is kept.
    pub(crate) fn pack(items: &Sequence, pattern: &Pattern, tracks: &Tracks) -> Result<Self> {
        let mut packer = Packer { tokens: Vec::new(), forest: None, sharing: false, tracks };
        packer.items(items, Some(pattern))?;
        packer.finish()
    }

    /// The items of some packed sequences of elements, one after another.
    pub(crate) fn of_elements(parcels: &[Arc<Self>]) -> Result<Self> {
        let mut packer =
            Packer { tokens: Vec::new(), forest: None, sharing: false, tracks: &Tracks::default() };
        for parcel in parcels {
            for piece in parcel.pieces()? {
                let Piece::Node(from, id) = piece else { return Err(malformed()) };
                packer.wrapper(SOME, Token::Nodes, true).copy(from, id);
            }
        }
        packer.finish()
    }

    /// The local names in its nodes, with repeats.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let pages = self.forest.iter().flat_map(|forest| forest.doc.pages());
        pages.flat_map(|page| page.census()).map(|(_, name, _)| name.local())
    }

    /// Copies a whole sequence, as an argument: equal values give equal parcels.
    pub(crate) fn argument(items: &Sequence) -> Result<Self> {
        let parcel = Self::pack(items, &Pattern::new(&Demand::whole()), &Tracks::default())?;
        Ok(Self { forest: parcel.forest.map(Traced::forget), ..parcel })
    }

    fn wrapped(&self) -> impl Iterator<Item = Vec<Piece<'_>>> {
        self.forest.iter().flat_map(|forest| {
            let doc = &forest.doc;
            let inside = move |id| {
                doc.attributes(id, &ANY)
                    .chain(doc.children(id, &ANY))
                    .map(|id| Piece::Node(forest, id))
                    .collect()
            };
            doc.children(doc.root(), &ANY).map(inside)
        })
    }

    /// The items with arrays flattened and documents replaced by their children.
    pub(crate) fn pieces(&self) -> Result<Vec<Piece<'_>>> {
        let (mut pieces, mut wrapped) = (Vec::new(), self.wrapped());
        for token in &self.tokens {
            match token {
                Token::Atomic(atomic) => pieces.push(Piece::Atom(atomic)),
                Token::Nodes | Token::Document => pieces.extend(wrapped.next().ok_or_else(malformed)?),
                Token::Member | Token::Array(_) => {}
                Token::Map(_) => {
                    return Err(Error::new("XQTY0105", "a map cannot be the content of an element"));
                }
            }
        }
        if pieces
            .iter()
            .any(|piece| matches!(piece, Piece::Node(from, id) if from.doc.kind(*id) == Kind::Document))
        {
            return Err(malformed());
        }
        Ok(pieces)
    }

    /// The items. Each node is the root of a tree of its own, whose origins go into `tracks`.
    pub(crate) fn unpack(&self, tracks: &mut Tracks) -> Result<Sequence> {
        let (mut members, mut wrapped) = (vec![Sequence::empty()], self.wrapped());
        for token in &self.tokens {
            let mut last = |count: usize| {
                members.len().checked_sub(count).map(|at| members.split_off(at)).ok_or_else(malformed)
            };
            let items: Sequence = match token {
                Token::Member => {
                    members.push(Sequence::empty());
                    continue;
                }
                Token::Atomic(atomic) => atomic.clone().into(),
                Token::Nodes => items(&wrapped.next().ok_or_else(malformed)?, tracks)?,
                Token::Document => {
                    tree(Builder::document(), &wrapped.next().ok_or_else(malformed)?, tracks)?.into()
                }
                Token::Array(count) => Item::from(Array::new(last(*count)?)).into(),
                Token::Map(count) => {
                    let mut map = MapBuilder::new();
                    for entry in last(count.saturating_mul(2))?.chunks_exact(2) {
                        map.insert(entry[0].atomize_one()?, entry[1].clone());
                    }
                    Item::from(map.finish()).into()
                }
            };
            members.last_mut().ok_or_else(malformed)?.append(items);
        }
        members.pop().ok_or_else(malformed)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.tokens.is_empty()
    }

    /// Whether a pattern on items needs anything of it.
    pub(crate) fn meets(&self, pattern: &Pattern) -> bool {
        let needed = |piece: &Piece| match piece {
            Piece::Node(from, id) => demanded(&from.doc, *id, pattern).is_some(),
            Piece::Atom(_) => {
                pattern.whole
                    || pattern
                        .steps
                        .iter()
                        .any(|step| step.live && step.finder.label.allows(Kind::Text) && step.branch.output)
            }
        };
        self.pieces().map_or(true, |pieces| pieces.iter().any(needed))
    }

    /// The tree of its nodes if that holds calls, and a demand on items as one on that tree.
    pub(crate) fn with_calls(&self, items: &Demand) -> Option<(&Traced, Demand)> {
        let forest = self.forest.as_ref().filter(|forest| has_calls(&forest.doc))?;
        let wrapper = |name, below| {
            let selector = Selector::child(Label::named(Kind::Element, Some(&Name::local_only(name))));
            Branch { selector, output: true, counted: false, below }
        };
        Some((
            forest,
            Demand {
                whole: false,
                branches: vec![wrapper(SOME, items.clone()), wrapper(ALL, Demand::whole())],
            },
        ))
    }

    /// The same items, once the calls in the tree of their nodes have been replaced.
    pub(crate) fn expanded(&self, forest: Traced) -> Self {
        Self { tokens: self.tokens.clone(), forest: Some(forest) }
    }

    /// Roughly its size in bytes.
    pub fn byte_size(&self) -> usize {
        let text = |token: &Token| {
            if let Token::Atomic(atomic) = token { atomic.as_str().map_or(0, str::len) } else { 0 }
        };
        let tokens: usize = self.tokens.iter().map(|token| size_of::<Token>() + text(token)).sum();
        tokens + self.forest.as_ref().map_or(0, |forest| forest.doc.byte_size())
    }

    /// How deep its nodes nest.
    pub(crate) fn depth(&self) -> u32 {
        let deepest = |doc: &Document| doc.descendants(doc.root(), &ANY).map(|id| doc.depth(id) - 1).max();
        self.forest.as_ref().and_then(|forest| deepest(&forest.doc)).unwrap_or(0)
    }
}

/// Equal for equal values.
pub(crate) fn digest(value: &impl Serialize) -> [u8; 32] {
    let mut hasher = blake3::Hasher::new();
    postcard::to_io(value, &mut hasher).expect("a hasher accepts every write");
    hasher.finalize().into()
}

/// Each piece as an item of its own.
pub(crate) fn items(pieces: &[Piece], tracks: &mut Tracks) -> Result<Sequence> {
    let item = |piece: &Piece| match piece {
        Piece::Atom(atomic) => Ok(Item::from((*atomic).clone())),
        node => tree(Builder::new(), &[*node], tracks),
    };
    pieces.iter().map(item).collect()
}

fn tree(builder: Builder, pieces: &[Piece], tracks: &mut Tracks) -> Result<Item> {
    let mut tracer = Tracer::new(builder);
    for piece in pieces {
        if let Piece::Node(from, id) = piece {
            tracer.copy(from, *id);
        }
    }
    let traced = tracer.finish()?;
    let root = traced.doc.clone().into_root();
    tracks.insert(root.doc.stamp(), traced);
    Ok(root.into())
}
