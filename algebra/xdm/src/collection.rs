//! Many small documents as one sequence, with indexes that span them.

use std::hash::BuildHasher;
use std::sync::Arc;

use axml_tree::{Document, HASHED_BYTES, Memo, Test};
use foldhash::quality::FixedState;

use crate::{Item, Sequence};

/// The most indexes of each sort that a collection keeps.
const MAX_INDEXES: usize = 32;
/// A document of more pages is left to its own indexes, and may hold any value.
const MAX_PAGES: usize = 16;
/// No value has this key. It marks the documents that are not indexed.
const ANY_VALUE: u64 = 0;
const POSITION: u64 = u32::MAX as u64;

/// Stored documents of one owner, in document order.
#[derive(Default)]
pub struct Collection {
    roots: Sequence,
    /// Sorted pairs of a value's key and the position of a document that has it.
    values: Memo<Test, Arc<Vec<u64>>, MAX_INDEXES>,
    counts: Memo<Test, usize, MAX_INDEXES>,
}

fn key(value: &str) -> u64 {
    let hash = FixedState::default().hash_one(&value.as_bytes()[..value.len().min(HASHED_BYTES)]);
    (hash | 1) << 32
}

/// Adds the entries of these documents, and sorts.
fn index<'a>(
    mut entries: Vec<u64>,
    test: &Test,
    documents: impl Iterator<Item = (usize, &'a Document)>,
) -> Arc<Vec<u64>> {
    for (position, doc) in documents {
        if doc.pages().len() > MAX_PAGES {
            entries.push(ANY_VALUE | position as u64);
        } else {
            entries.extend(
                doc.scan(doc.root()..doc.limit(), test)
                    .map(|id| key(&doc.string_value(id)) | position as u64),
            );
        }
    }
    // A stable sort merges new entries into inherited ones in one pass.
    entries.sort();
    entries.dedup();
    Arc::new(entries)
}

fn count<'a>(test: &Test, documents: impl Iterator<Item = &'a Document>) -> usize {
    documents.map(|doc| doc.count_descendants(doc.root(), test)).sum()
}

fn document(item: &Item) -> Option<&Document> {
    item.as_node().map(|node| &node.doc)
}

impl Collection {
    /// The documents, whose names ascend.
    pub fn new(documents: impl IntoIterator<Item = Document>) -> Self {
        Self { roots: documents.into_iter().map(Document::into_root).collect(), ..Self::default() }
    }

    /// The document nodes.
    pub fn roots(&self) -> &Sequence {
        &self.roots
    }

    fn items(&self) -> &[Item] {
        self.roots.as_slice().unwrap_or_default()
    }

    /// Whether `items` is a clone of [`Self::roots`], and not a part or a copy.
    pub fn is(&self, items: &Sequence) -> bool {
        items.as_slice().is_some_and(|items| std::ptr::eq(items, self.items()))
    }

    /// The documents, in order.
    pub fn documents(&self) -> impl Iterator<Item = &Document> {
        self.items().iter().filter_map(document)
    }

    /// Where the document with this name is, or else where it would be.
    fn search(&self, name: &str) -> Result<usize, usize> {
        self.items().binary_search_by_key(&Some(name), |item| Some(document(item)?.identity()?.name.as_str()))
    }

    /// The document with this name.
    pub fn named(&self, name: &str) -> Option<&Document> {
        document(&self.items()[self.search(name).ok()?])
    }

    /// The collection in which each name, given in ascending order, has this document or none. It
    /// inherits the indexes.
    pub fn changed(&self, changes: &[(&str, Option<Document>)]) -> Self {
        let old = self.items();
        let mut roots = Vec::with_capacity(old.len() + changes.len());
        let mut moves = Vec::<Option<u32>>::with_capacity(old.len());
        let (mut gone, mut come) = (Vec::new(), Vec::new());
        for change in changes.iter().map(Some).chain([None]) {
            let found = change.map_or(Err(old.len()), |(name, _)| self.search(name));
            let unchanged = &old[moves.len()..found.unwrap_or_else(|place| place)];
            moves.extend((roots.len() as u32..).take(unchanged.len()).map(Some));
            roots.extend_from_slice(unchanged);
            if let Ok(place) = found {
                moves.push(None);
                gone.extend(document(&old[place]));
            }
            if let Some((_, Some(doc))) = change {
                come.push((roots.len(), doc));
                roots.push(doc.clone().into_root().into());
            }
        }
        let moved = |entry: &u64| Some(entry & !POSITION | u64::from(moves[(entry & POSITION) as usize]?));
        let values = self.values.derive(|test, entries| {
            Some(index(entries.iter().filter_map(moved).collect(), test, come.iter().copied()))
        });
        let counts = self.counts.derive(|test, before| {
            Some(before - count(test, gone.iter().copied()) + count(test, come.iter().map(|(_, doc)| *doc)))
        });
        Self { values, counts, roots: roots.into() }
    }

    /// In order, at least the documents in which a node passes the test and has one of these string values.
    pub fn candidates<'v>(&self, test: &Test, values: impl IntoIterator<Item = &'v str>) -> Vec<&Document> {
        let entries = self.values.get(test, || index(Vec::new(), test, self.documents().enumerate()));
        let mut keys: Vec<_> = values.into_iter().map(key).chain([ANY_VALUE]).collect();
        keys.sort_unstable();
        keys.dedup();
        let with = |key: u64| {
            let from = &entries[entries.partition_point(|entry| *entry < key)..];
            from.iter().take_while(move |entry| *entry & !POSITION == key).map(|entry| entry & POSITION)
        };
        let mut positions: Vec<_> = keys.into_iter().flat_map(with).collect();
        positions.sort();
        positions.dedup();
        positions.into_iter().filter_map(|position| document(&self.items()[position as usize])).collect()
    }

    /// The number of descendants of all the documents that pass a test.
    pub fn count_descendants(&self, test: &Test) -> usize {
        self.counts.get(test, || count(test, self.documents()))
    }
}
