//! Values between peers: everything but function items.
//!
//! Trees travel as their pages, and a node as its rank in one of them. Maps and arrays are written
//! flat, so no message can nest deeply enough to hurt its reader.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use axml_active::{Reach, project_from};
use axml_tree::{Builder, Document, Kind, Name, Node, NodeId, Sink};
use axml_xdm::{Array, Atomic, Error, Item, MapBuilder, Result, Sequence, recurse};
use serde::{Deserialize, Serialize};

use crate::errors::malformed;

const BATCH_BYTES: usize = 60 * 1024;

/// A sequence, ready to be encoded.
#[derive(Default, Serialize, Deserialize)]
pub struct Packed {
    trees: Vec<Document>,
    tokens: Vec<Token>,
}

#[derive(Serialize, Deserialize)]
enum Token {
    Atomic(Atomic),
    /// The rank is counted from that of the node before, which keeps it short.
    Node {
        tree: u32,
        step: i64,
    },
    /// Followed by so many keys, each with a `Sequence`.
    Map(usize),
    /// Followed by so many `Sequence`s.
    Array(usize),
    /// Followed by so many items.
    Sequence(usize),
}

/// Appends the tokens of items, given where each node is.
#[derive(Default)]
struct Tokens {
    tokens: Vec<Token>,
    rank: u64,
    bytes: usize,
}

type Locate<'a> = dyn FnMut(&Node) -> Result<(u32, u64)> + 'a;

impl Tokens {
    fn node(&mut self, (tree, rank): (u32, u64)) {
        self.tokens.push(Token::Node { tree, step: rank as i64 - self.rank as i64 });
        self.rank = rank;
    }

    fn atomic(&mut self, value: Atomic) {
        self.bytes += 4 + value.as_str().map_or(4, str::len);
        self.tokens.push(Token::Atomic(value));
    }

    fn item(&mut self, item: Item, locate: &mut Locate) -> Result<()> {
        match item {
            Item::Atomic(value) => self.atomic(value),
            Item::Node(node) => self.node(locate(&node)?),
            Item::Map(map) => {
                self.tokens.push(Token::Map(map.len()));
                for (key, value) in map.iter() {
                    self.atomic(key.clone());
                    self.sequence(value, locate)?;
                }
            }
            Item::Array(array) => {
                self.tokens.push(Token::Array(array.len()));
                array.iter().try_for_each(|member| self.sequence(member, locate))?;
            }
            Item::Function(_) => {
                return Err(Error::axml("function", "a function item cannot be sent to another peer"));
            }
        }
        Ok(())
    }

    fn sequence(&mut self, items: &Sequence, locate: &mut Locate) -> Result<()> {
        self.tokens.push(Token::Sequence(items.len()));
        recurse(|| items.iter().try_for_each(|item| self.item(item.into_owned(), locate)))
    }
}

impl Packed {
    /// Nodes keep their identity and order, and all that can be reached from them.
    pub fn new(items: &Sequence, reach: &Reach) -> Result<Self> {
        Self::cut(items, Some(reach))
    }

    /// Nodes come with their whole trees.
    pub fn whole(items: &Sequence) -> Result<Self> {
        Self::cut(items, None)
    }

    #[expect(clippy::mutable_key_type, reason = "a document's order does not depend on its caches")]
    fn cut(items: &Sequence, reach: Option<&Reach>) -> Result<Self> {
        // Where a node inside a map or an array may lead is not known, so its tree goes whole.
        let mut seeds = BTreeMap::<Document, (Vec<NodeId>, bool)>::new();
        for item in items {
            let nested = item.as_node().is_none();
            Tokens::default().item(item.into_owned(), &mut |node| {
                let (ids, whole) = seeds.entry(node.doc.clone()).or_default();
                ids.push(node.id);
                *whole |= nested;
                Ok((0, 0))
            })?;
        }
        let (mut trees, mut places) = (Vec::new(), BTreeMap::new());
        for (doc, (mut ids, whole)) in seeds {
            ids.sort_unstable();
            ids.dedup();
            let (tree, moved) = match reach.filter(|_| !whole) {
                Some(reach) => project_from(&doc, &ids, reach)?,
                None => (doc.clone(), ids.clone()),
            };
            places.insert(doc, (trees.len(), ids, moved));
            trees.push(tree);
        }
        let mut tokens = Tokens::default();
        let mut locate = |node: &Node| {
            let (tree, ids, moved) = &places[&node.doc];
            Ok((*tree as u32, trees[*tree].rank(moved[ids.partition_point(|id| *id < node.id)])))
        };
        items.iter().try_for_each(|item| tokens.item(item.into_owned(), &mut locate))?;
        Ok(Self { trees, tokens: tokens.tokens })
    }

    pub fn unpack(self) -> Result<Sequence> {
        let mut reader = Reader { trees: self.trees, tokens: self.tokens.into_iter(), rank: 0 };
        let mut items = Vec::with_capacity(reader.tokens.len());
        while reader.tokens.len() > 0 {
            items.push(reader.item()?);
        }
        Ok(items.into())
    }
}

struct Reader {
    trees: Vec<Document>,
    tokens: std::vec::IntoIter<Token>,
    rank: i64,
}

impl Reader {
    fn item(&mut self) -> Result<Item> {
        Ok(match self.tokens.next() {
            Some(Token::Atomic(value)) => value.into(),
            Some(Token::Node { tree, step }) => {
                self.rank = self.rank.saturating_add(step);
                let tree = self
                    .trees
                    .get(tree as usize)
                    .filter(|tree| (0..tree.node_count() as i64).contains(&self.rank));
                let tree = tree.ok_or_else(|| malformed("a node is outside its tree"))?;
                tree.node(tree.at_rank(self.rank as u64)).into()
            }
            Some(Token::Map(entries)) => {
                let mut map = MapBuilder::new();
                for _ in 0..entries {
                    let Some(Token::Atomic(key)) = self.tokens.next() else {
                        return Err(malformed("a key is missing"));
                    };
                    map.insert(key, self.sequence()?);
                }
                map.finish().into()
            }
            Some(Token::Array(members)) => {
                Array::new((0..members).map(|_| self.sequence()).collect::<Result<_>>()?).into()
            }
            _ => return Err(malformed("an item is missing")),
        })
    }

    fn sequence(&mut self) -> Result<Sequence> {
        let Some(Token::Sequence(length)) = self.tokens.next() else {
            return Err(malformed("a value is missing"));
        };
        recurse(|| (0..length).map(|_| self.item()).collect())
    }
}

/// Items that are copied as they come. Their nodes share one tree, so that each costs only its rows,
/// and are fit only to be written out or copied again.
#[derive(Default)]
pub struct Batch {
    tokens: Tokens,
    forest: Forest,
    begun: u64,
}

#[derive(Default)]
struct Forest {
    shared: Option<Builder>,
    /// The size of the shared tree's finished pages, and of the trees that travel alone.
    bytes: Arc<AtomicUsize>,
    alone: Vec<Document>,
}

impl Forest {
    fn shared(&mut self) -> &mut Builder {
        self.shared.get_or_insert_with(|| {
            let (mut builder, bytes) = (Builder::document(), self.bytes.clone());
            builder.on_page(Arc::new(move |pages| {
                bytes.fetch_add(pages.last().map_or(0, |page| page.bytes().len()), Ordering::Relaxed);
            }));
            builder
        })
    }

    fn copy(&mut self, Node { doc, id }: &Node) -> Result<(u32, u64)> {
        let kind = doc.kind(*id);
        // A document node cannot be a child, and an empty text node would vanish as one.
        if kind == Kind::Document || kind == Kind::Text && doc.value(*id).is_empty() {
            self.bytes.fetch_add(doc.byte_size(), Ordering::Relaxed);
            self.alone.push(doc.clone());
            return Ok((self.alone.len() as u32, doc.rank(*id)));
        }
        let shared = self.shared();
        let needs_holder = matches!(kind, Kind::Attribute | Kind::Text | Kind::Namespace);
        if needs_holder {
            shared.start_element(&Name::local_only("item"));
        }
        let rank = shared.rows();
        shared.copy(doc, *id);
        if needs_holder {
            shared.end_element();
        }
        Ok((0, rank))
    }
}

impl Batch {
    pub fn push(&mut self, item: Item) -> Result<()> {
        self.tokens.item(item, &mut |node| self.forest.copy(node))
    }

    /// Starts an element, whose events go to [`Self::sink`]. It counts only if it is ended.
    pub fn begin_element(&mut self) {
        self.begun = self.forest.shared().rows();
    }

    pub fn end_element(&mut self) {
        self.tokens.node((0, self.begun));
    }

    pub fn sink(&mut self) -> &mut dyn Sink {
        self.forest.shared()
    }

    pub fn is_empty(&self) -> bool {
        self.tokens.tokens.is_empty()
    }

    /// Whether it is large enough to go.
    pub fn is_full(&self) -> bool {
        self.tokens.bytes + self.tokens.tokens.len() + self.forest.bytes.load(Ordering::Relaxed)
            >= BATCH_BYTES
    }

    pub fn finish(mut self) -> Result<Packed> {
        let mut trees = std::mem::take(&mut self.forest.alone);
        if self.forest.shared.is_some() || !trees.is_empty() {
            let mut shared = std::mem::take(self.forest.shared());
            (0..shared.open_elements()).for_each(|_| shared.end_element());
            trees.insert(0, shared.finish().map_err(malformed)?);
        }
        Ok(Packed { trees, tokens: self.tokens.tokens })
    }
}
