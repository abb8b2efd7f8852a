//! What two versions of a document do not share.
//!
//! Versions share the pages that no edit touched, so this needs no record of the edits. It serves
//! alike for one update, for several, and for a file that was put again.

use std::ops::Range;

use axml_tree::{ANY, Document, NodeId, Page};
use foldhash::HashMap;

/// Runs of nodes that went, and the runs that came in their places.
///
/// The nodes between the runs are the same in both versions, and so are the names and namespaces of
/// their ancestors.
#[derive(Debug, Default)]
pub struct Difference {
    /// In the old version, in order.
    pub removed: Vec<Range<NodeId>>,
    /// In the new version, one for each of `removed`.
    pub inserted: Vec<Range<NodeId>>,
}

impl Difference {
    /// Either version may be absent.
    pub fn between(old: Option<&Document>, new: Option<&Document>) -> Self {
        let all =
            |doc: Option<&Document>| doc.map(|doc| doc.next(doc.root())..doc.limit()).into_iter().collect();
        let narrow = old.zip(new).and_then(|(old, new)| Self::narrow(old, new));
        narrow.unwrap_or_else(|| Self { removed: all(old), inserted: all(new) })
    }

    fn narrow(old: &Document, new: &Document) -> Option<Self> {
        let mut found = Self::default();
        let (mut old_ranks, mut new_ranks) = (Starts::of(old), Starts::of(new));
        for (went, came) in unshared(old.pages(), new.pages()) {
            let (went, came) = trim(old, old_ranks.nodes(went), new, new_ranks.nodes(came));
            if went.is_empty() && came.is_empty() {
                continue;
            }
            if went.start == old.root()
                || came.start == new.root()
                || above(old, went.end) != above(new, came.end)
            {
                return None;
            }
            found.removed.push(went);
            found.inserted.push(came);
        }
        Some(found)
    }
}

/// Turns rising page numbers into positions.
struct Starts<'a> {
    doc: &'a Document,
    page: usize,
    rank: usize,
}

impl<'a> Starts<'a> {
    fn of(doc: &'a Document) -> Self {
        Self { doc, page: 0, rank: 0 }
    }

    fn nodes(&mut self, pages: Range<usize>) -> Range<NodeId> {
        self.at(pages.start)..self.at(pages.end)
    }

    fn at(&mut self, page: usize) -> NodeId {
        self.rank += self.doc.pages()[self.page..page].iter().map(Page::rows).sum::<usize>();
        self.page = page;
        self.doc.at_rank(self.rank as u64)
    }
}

fn same_page(a: &Page, b: &Page) -> bool {
    std::ptr::eq(&a.bytes()[..], &b.bytes()[..]) || a.hash() == b.hash()
}

/// Pairs of runs of pages, with equal pages between them. Any such cover is right, and a small one is fast.
fn unshared(old: &[Page], new: &[Page]) -> Vec<(Range<usize>, Range<usize>)> {
    let start = old.iter().zip(new).take_while(|(a, b)| same_page(a, b)).count();
    let ends = old[start..].iter().rev().zip(new[start..].iter().rev());
    let tail = ends.take_while(|(a, b)| same_page(a, b)).count();
    let (old_end, new_end) = (old.len() - tail, new.len() - tail);
    let mut places: HashMap<_, Vec<usize>> = HashMap::default();
    (start..new_end).for_each(|number| places.entry(new[number].hash()).or_default().push(number));
    let (mut runs, mut old_at, mut new_at) = (Vec::new(), start, start);
    for (number, page) in old.iter().enumerate().take(old_end).skip(start) {
        let later = |places: &Vec<usize>| places.get(places.partition_point(|&at| at < new_at)).copied();
        if let Some(place) = places.get(&page.hash()).and_then(later) {
            runs.push((old_at..number, new_at..place));
            (old_at, new_at) = (number + 1, place + 1);
        }
    }
    runs.push((old_at..old_end, new_at..new_end));
    runs.retain(|(went, came)| !went.is_empty() || !came.is_empty());
    runs
}

fn name(doc: &Document, id: NodeId) -> [&str; 3] {
    let name = doc.name_ref(id);
    [name.local(), name.prefix(), name.uri()]
}

/// Takes off the nodes that both runs begin with, and those that both end with.
fn trim(
    old: &Document,
    mut went: Range<NodeId>,
    new: &Document,
    mut came: Range<NodeId>,
) -> (Range<NodeId>, Range<NodeId>) {
    let same = |a, b| {
        (old.kind(a), old.depth(a), old.value(a)) == (new.kind(b), new.depth(b), new.value(b))
            && name(old, a) == name(new, b)
    };
    while !went.is_empty() && !came.is_empty() && same(went.start, came.start) {
        (went.start, came.start) = (old.next(went.start), new.next(came.start));
    }
    while !went.is_empty()
        && !came.is_empty()
        && let Some((a, b)) = old.previous(went.end).zip(new.previous(came.end))
        && same(a, b)
    {
        (went.end, came.end) = (a, b);
    }
    (went, came)
}

/// An ancestor's name, and the namespaces that it declares.
type Tag<'a> = ([&'a str; 3], Vec<(&'a str, &'a str)>);

fn above(doc: &Document, id: NodeId) -> Vec<Tag<'_>> {
    if id >= doc.limit() {
        return Vec::new();
    }
    doc.ancestors(id, &ANY).map(|up| (name(doc, up), doc.declared_namespaces(up).collect())).collect()
}
