//! Indexes of a document: built on demand, kept with it, and inherited by its next version.

use std::any::{Any, TypeId};
use std::hash::BuildHasher;
use std::mem::Discriminant;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use foldhash::quality::RandomState;
use smallvec::SmallVec;

use crate::paths::{Detail, Paths};
use crate::{Document, Memo, NodeId, Test};

/// The most indexes of each sort that a document keeps.
const MAX_INDEXES: usize = 256;
/// Fewer pages than this are visited one by one.
pub(crate) const FEW_PAGES: usize = 16;
/// Only the start of a value is hashed, so that indexing nested elements stays linear.
pub const HASHED_BYTES: usize = 256;
const REQUESTS_FOR_UNNAMED: usize = 6;
/// The most nodes in an index that is not of one name.
const MAX_UNNAMED: usize = 4 << 20;
/// In a map of old page numbers to new ones, a page whose entries no longer hold.
pub(crate) const STALE: u32 = u32::MAX;

#[derive(Default)]
pub(crate) struct Indexes {
    postings: AllPostings,
    /// Those of the version before, and the number that each of its pages now has.
    earlier: (AllPostings, Vec<u32>),
    values: Memo<Test, Arc<ValueIndex>, MAX_INDEXES>,
    derived: Memo<TypeId, Arc<dyn Any + Send + Sync>, MAX_INDEXES>,
    pub paths: Memo<(Test, Discriminant<Detail>), Arc<Paths>, MAX_INDEXES>,
}

/// By a test and a set of kinds.
type AllPostings = Memo<(Test, u8), Arc<Postings>, MAX_INDEXES>;

/// The pages in which some node passes a test.
pub(crate) struct Postings {
    pub pages: Vec<u32>,
    /// How many nodes pass before each of them, and then in all.
    totals: Vec<u32>,
}

impl Postings {
    /// The index in `pages` of the first page from `number` on.
    pub fn first_from(&self, number: usize) -> usize {
        self.pages.partition_point(|&page| (page as usize) < number)
    }

    /// How many nodes pass in a run of whole pages.
    pub fn count(&self, pages: Range<usize>) -> usize {
        (self.totals[self.first_from(pages.end)] - self.totals[self.first_from(pages.start)]) as usize
    }
}

/// Pairs of a value's hash and a node, sorted.
struct Table {
    hasher: RandomState,
    entries: Vec<u64>,
}

impl Table {
    fn build(doc: &Document, test: &Test, pages: impl Iterator<Item = usize>) -> Self {
        let mut table = Self { hasher: RandomState::default(), entries: Vec::new() };
        let mut start = Vec::with_capacity(HASHED_BYTES);
        for id in pages.flat_map(|page| doc.scan(NodeId::at(page, 0)..NodeId::at(page + 1, 0), test)) {
            start.clear();
            for piece in doc.string_pieces(id) {
                start.extend_from_slice(&piece.as_bytes()[..piece.len().min(HASHED_BYTES - start.len())]);
                if start.len() == HASHED_BYTES {
                    break;
                }
            }
            table.entries.push(table.key(&start) | u64::from(id.0));
        }
        table.entries.sort_unstable();
        table.entries.shrink_to_fit();
        table
    }

    fn key(&self, value: &[u8]) -> u64 {
        self.hasher.hash_one(&value[..value.len().min(HASHED_BYTES)]) << 32
    }

    /// Hashes are spread evenly, so the search starts where the key should be, and widens from there.
    fn first_from(&self, key: u64) -> usize {
        let entries = &self.entries[..];
        let (guess, mut reach) = (((u128::from(key) * entries.len() as u128) >> 64) as usize, 32);
        loop {
            let (low, high) = (guess.saturating_sub(reach), entries.len().min(guess + reach));
            if (low == 0 || entries[low - 1] < key) && entries.get(high).is_none_or(|&entry| entry >= key) {
                return low + entries[low..high].partition_point(|&entry| entry < key);
            }
            reach *= 4;
        }
    }

    fn candidates(&self, value: &str) -> impl ExactSizeIterator<Item = NodeId> {
        let key = self.key(value.as_bytes());
        let from = self.first_from(key);
        let (rest, is_alike) = (&self.entries[from..], |entry: &u64| entry >> 32 == key >> 32);
        // Most values are rare, so the end is looked for nearby first.
        let near = if rest.get(8).is_some_and(is_alike) { rest } else { &rest[..rest.len().min(8)] };
        rest[..near.partition_point(is_alike)].iter().map(|&entry| NodeId(entry as u32))
    }
}

/// The table of an earlier version, and the number that each of its pages now has.
struct Inherited {
    table: Arc<Table>,
    pages: Vec<u32>,
}

#[derive(Default)]
struct ValueIndex {
    inherited: Option<Inherited>,
    /// Covers the pages that `inherited` does not.
    own: OnceLock<Arc<Table>>,
    requests: AtomicUsize,
}

impl ValueIndex {
    fn own(&self, doc: &Document, test: &Test) -> &Table {
        self.own.get_or_init(|| {
            let mut covered = vec![false; doc.pages().len()];
            for &page in self.inherited.iter().flat_map(|old| &old.pages).filter(|&&page| page != STALE) {
                covered[page as usize] = true;
            }
            Arc::new(Table::build(doc, test, (0..covered.len()).filter(|&page| !covered[page])))
        })
    }

    /// The index of the next version, unless so much has changed that a new one is cheaper.
    fn inherit(&self, moves: &[u32], page_count: usize) -> Option<Self> {
        let old = match &self.inherited {
            Some(old) => {
                let pages = old.pages.iter().map(|&page| moves.get(page as usize).copied().unwrap_or(STALE));
                Inherited { table: old.table.clone(), pages: pages.collect() }
            }
            None => Inherited { table: self.own.get()?.clone(), pages: moves.to_vec() },
        };
        let kept = old.pages.iter().filter(|&&page| page != STALE).count();
        let worthwhile = kept > 0 && page_count - kept <= FEW_PAGES + page_count / 32;
        worthwhile.then(|| Self { inherited: Some(old), ..Self::default() })
    }
}

impl Indexes {
    /// The indexes of the next version, given the new number of each page that it shares, and of each
    /// of those in which no string value has changed.
    pub fn inherit(&self, shared: Vec<u32>, unchanged: &[u32], page_count: usize) -> Self {
        Self {
            postings: Memo::default(),
            derived: Memo::default(),
            paths: Memo::default(),
            earlier: (self.postings.derive(|_, postings| Some(postings)), shared),
            values: self.values.derive(|_, old| old.inherit(unchanged, page_count).map(Arc::new)),
        }
    }

    /// How many nodes pass in each page that the version before had, if it knew.
    fn earlier_counts(&self, key: &(Test, u8), page_count: usize) -> Option<Vec<Option<u32>>> {
        let ((postings, moves), mut counts) = (&self.earlier, vec![None; page_count]);
        let postings = postings.find(key)?;
        let passing = postings.pages.iter().zip(postings.totals.windows(2));
        let passing = passing.map(|(&page, totals)| (moves[page as usize], totals[1] - totals[0]));
        for (page, count) in
            moves.iter().map(|&page| (page, 0)).chain(passing).filter(|&(page, _)| page != STALE)
        {
            counts[page as usize] = Some(count);
        }
        Some(counts)
    }
}

impl Document {
    /// The nodes that pass a test and have this string value, in document order.
    ///
    /// The first look-up with a test builds an index, in one pass over the nodes that pass it.
    pub fn lookup(&self, test: &Test, value: &str) -> impl ExactSizeIterator<Item = NodeId> + use<> {
        let index = self.indexes().values.get(test, Arc::default);
        let mut found: SmallVec<[NodeId; 4]> = index.own(self, test).candidates(value).collect();
        if let Some(old) = &index.inherited {
            let kept = old.table.candidates(value).filter(|id| old.pages[id.page()] != STALE);
            found.extend(kept.map(|id| NodeId::at(old.pages[id.page()] as usize, id.row())));
            found.sort();
        }
        found.retain(|id| self.has_string_value(*id, value));
        found.into_iter()
    }

    /// Whether to look values up rather than scan for them. An index of every text or attribute is
    /// large, so it waits until the document has been asked for it a few times.
    pub fn is_worth_indexing(&self, test: &Test) -> bool {
        if test.local().is_some() {
            return true;
        }
        let index = self.indexes().values.get(test, Arc::default);
        index.inherited.is_some()
            || index.requests.fetch_add(1, Relaxed) >= REQUESTS_FOR_UNNAMED
                && self.scan(self.root()..self.limit(), test).count() <= MAX_UNNAMED
    }

    /// At least the number of nodes that [`Self::lookup`] finds, and seldom many more. It reads no node.
    pub fn lookup_bound(&self, test: &Test, value: &str) -> usize {
        let index = self.indexes().values.get(test, Arc::default);
        let inherited = index.inherited.as_ref().map_or(0, |old| old.table.candidates(value).len());
        index.own(self, test).candidates(value).len() + inherited
    }

    /// Whether a node's string value is `value`, without joining text that spans pages.
    #[inline]
    fn has_string_value(&self, id: NodeId, value: &str) -> bool {
        if self.page(id).size(id.row()) > 0 {
            return self.string_value(id) == value;
        }
        self.string_pieces(id).try_fold(value, |rest, piece| rest.strip_prefix(piece)) == Some("")
    }

    /// An index that another crate makes from the nodes and the DOCTYPE. It is kept with this version.
    pub fn derived<T: Any + Send + Sync>(&self, make: impl FnOnce(&Self) -> T) -> Arc<T> {
        let kept = self.indexes().derived.get(&TypeId::of::<T>(), || Arc::new(make(self)));
        kept.downcast().expect("it is kept under its type")
    }

    /// The number of descendants that pass a test. It does not depend on the size of the subtree.
    pub fn count_descendants(&self, id: NodeId, test: &Test) -> usize {
        self.descendants(id, test).count()
    }

    /// The pages that hold nodes of `kinds` that pass a test.
    pub(crate) fn postings(&self, test: &Test, kinds: u8) -> Arc<Postings> {
        let key = (test.clone(), kinds);
        self.indexes().postings.get(&key, || {
            let known = self.indexes().earlier_counts(&key, self.pages().len()).unwrap_or_default();
            let (mut postings, mut total) = (Postings { pages: Vec::new(), totals: vec![0] }, 0);
            for (number, page) in self.pages().iter().enumerate() {
                let look = || test.tags(kinds, page).map(|tag| page.count(tag) as u32).sum();
                let count = known.get(number).copied().flatten().unwrap_or_else(look);
                if count > 0 {
                    total += count;
                    postings.pages.push(number as u32);
                    postings.totals.push(total);
                }
            }
            Arc::new(postings)
        })
    }
}
