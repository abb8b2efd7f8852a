//! A page: a run of rows in document order, in columns. `docs/pages.md` gives the layout.
//!
//! The only `unsafe` of the crate is here: a prefetch, and reading heaps as `str` unchecked.
//! That is sound because a `Page` comes from two places alone: the writer, which fills the heaps
//! from whole `str` values, and `Page::from_bytes`, which checks every range that is read below.

mod check;
mod search;
mod sizes;
mod writer;

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::name::KIND_BITS;
use crate::{Hash, Kind, NameRef};
pub(crate) use writer::PageWriter;

/// The version of the layout of pages: the first byte of each page.
pub const FORMAT: u8 = 1;

const HEADER: usize = 18;
/// Bytes a row: tag, depth, size and a two-byte offset.
const ROW: usize = 5;
/// Bytes a tag, after its fingerprint: where its name starts, the name's three bounds, and a count.
const ENTRY: usize = 10;
/// Set in the offset of a row whose value is in the aux heap.
const AUX: usize = 0x8000;
/// A tag that no row has.
pub(crate) const NO_TAG: u8 = u8::MAX;
/// In the aux heap, a length of this or more is this byte and then four more.
const LONG: u8 = 0xff;

/// The most bytes of a page that are fetched ahead.
const PREFETCHED: usize = 16 << 10;

#[inline]
fn prefetch(bytes: &[u8]) {
    #[cfg(target_arch = "x86_64")]
    for line in bytes.chunks(64) {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        // SAFETY: a prefetch is only a hint, and every x86-64 processor has it.
        unsafe { _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast()) };
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = bytes;
}

/// An immutable, self-contained run of nodes, with one layout in memory, on disk and on the wire.
#[derive(Clone)]
pub struct Page {
    bytes: Bytes,
    rows: u16,
    tags: u16,
    kinds: u8,
    is_built: bool,
    least_depth: u32,
    names: u32,
    aux: u32,
    text: u32,
    hash: Hashed,
}

/// Where a page keeps its hash.
#[derive(Clone)]
enum Hashed {
    /// In place, as a stored page does, so that a pass over a version's pages follows no pointer.
    Known(Hash),
    /// Shared by clones.
    Later(Arc<OnceLock<Hash>>),
    /// The page is too small to be worth an allocation.
    EachTime,
}

impl Hashed {
    fn later(length: usize) -> Self {
        if length > 1024 { Self::Later(Arc::default()) } else { Self::EachTime }
    }
}

impl Page {
    /// The page as it is stored and sent.
    pub fn bytes(&self) -> &Bytes {
        &self.bytes
    }

    /// The BLAKE3 hash of the page's bytes, computed once.
    pub fn hash(&self) -> Hash {
        let compute = || Hash::of(&self.bytes);
        match &self.hash {
            Hashed::Known(hash) => *hash,
            Hashed::Later(cell) => *cell.get_or_init(compute),
            Hashed::EachTime => compute(),
        }
    }

    /// The same page over an equal copy of its bytes, such as a mapped file. `None` if they differ.
    pub fn moved_to(&self, bytes: Bytes) -> Option<Self> {
        (std::ptr::eq(&*bytes, &*self.bytes) || bytes == self.bytes).then(|| Self {
            bytes,
            is_built: false,
            hash: Hashed::Known(self.hash()),
            ..self.clone()
        })
    }

    /// Whether the page is still in the memory in which it was built.
    pub fn is_built(&self) -> bool {
        self.is_built
    }

    /// The number of nodes.
    #[inline(always)]
    pub fn rows(&self) -> usize {
        self.rows.into()
    }

    /// The depth of the shallowest node. The root of a document is at 0.
    #[inline(always)]
    pub fn least_depth(&self) -> u32 {
        self.least_depth
    }

    /// Each kind and name in the page, with the number of nodes that have it.
    pub fn census(&self) -> impl Iterator<Item = (Kind, NameRef<'_>, usize)> {
        (0..self.tags).map(|tag| tag as u8).map(|tag| (self.tag_kind(tag), self.name(tag), self.count(tag)))
    }

    #[inline(always)]
    pub(crate) fn holds(&self, kinds: u8) -> bool {
        self.kinds & kinds != 0
    }

    /// Asks the processor to fetch all but the text. A scan spends most of its time waiting for memory
    /// unless it does this a page or two ahead.
    pub(crate) fn prefetch(&self) {
        prefetch(&self.bytes[..PREFETCHED.min(self.text as usize)]);
    }

    /// Asks for the start of the text of each row with this tag, so that the waits overlap.
    pub(crate) fn prefetch_text(&self, tag: u8, bytes: usize) {
        let mut from = 0;
        while let Some(row) = self.first_tagged(from..self.rows(), tag) {
            if let Some(text) = self.bytes.get(self.text as usize + self.offset(row)..) {
                prefetch(&text[..text.len().min(bytes)]);
            }
            from = row + 1;
        }
    }

    #[inline(always)]
    fn u16_at(&self, at: usize) -> usize {
        let bytes = &self.bytes[at..at + 2];
        u16::from_le_bytes([bytes[0], bytes[1]]).into()
    }

    #[inline(always)]
    fn u32_at(&self, at: usize) -> u32 {
        let bytes = &self.bytes[at..at + 4];
        u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]])
    }

    #[inline(always)]
    fn str_at(&self, range: Range<usize>) -> &str {
        // SAFETY: see the top of this file.
        unsafe { std::str::from_utf8_unchecked(&self.bytes[range]) }
    }

    #[inline(always)]
    fn column(&self, number: usize) -> &[u8] {
        &self.bytes[HEADER + number * self.rows()..][..self.rows()]
    }

    #[inline(always)]
    pub(crate) fn tags(&self) -> &[u8] {
        self.column(0)
    }

    /// Depths, less `least_depth`.
    #[inline(always)]
    fn depths(&self) -> &[u8] {
        self.column(1)
    }

    #[inline(always)]
    pub(crate) fn tag(&self, row: usize) -> u8 {
        assert!(row < self.rows(), "a node id of another document");
        self.bytes[HEADER + row]
    }

    #[inline(always)]
    pub(crate) fn depth(&self, row: usize) -> u32 {
        self.least_depth + u32::from(self.bytes[HEADER + self.rows() + row])
    }

    /// The rows in a subtree, or 0 if they are over 255 or no row of this page follows them.
    #[inline(always)]
    pub(crate) fn size(&self, row: usize) -> usize {
        self.bytes[HEADER + 2 * self.rows() + row].into()
    }

    /// The first row after a subtree, or the number of rows if there is none in this page.
    #[inline(always)]
    pub(crate) fn end(&self, row: usize) -> usize {
        match self.size(row) {
            0 => self.first_at_most(row + 1, self.depth(row)).unwrap_or(self.rows()),
            size => row + size,
        }
    }

    #[inline(always)]
    fn offset(&self, row: usize) -> usize {
        self.u16_at(HEADER + 3 * self.rows() + 2 * row)
    }

    #[inline(always)]
    pub(crate) fn print(&self, tag: u8) -> u32 {
        self.u32_at(HEADER + ROW * self.rows() + 4 * usize::from(tag))
    }

    /// A fingerprint of each local name in the page, from which a store summarises runs of pages.
    #[inline(always)]
    pub fn prints(&self) -> impl Iterator<Item = u32> {
        let column = &self.bytes[HEADER + ROW * self.rows()..][..4 * usize::from(self.tags)];
        column.as_chunks().0.iter().map(|&print| u32::from_le_bytes(print))
    }

    #[inline(always)]
    pub(crate) fn tag_kind(&self, tag: u8) -> Kind {
        Kind::of_print(self.print(tag))
    }

    #[inline(always)]
    pub(crate) fn kind(&self, row: usize) -> Kind {
        self.tag_kind(self.tag(row))
    }

    #[inline(always)]
    fn entry(&self, tag: u8) -> [usize; 5] {
        let at = self.names as usize - ENTRY * (usize::from(self.tags) - usize::from(tag));
        let entry = &self.bytes[at..at + ENTRY];
        std::array::from_fn(|field| u16::from_le_bytes([entry[2 * field], entry[2 * field + 1]]).into())
    }

    #[inline(always)]
    pub(crate) fn name(&self, tag: u8) -> NameRef<'_> {
        let [start, local, uri, length, _] = self.entry(tag);
        let start = self.names as usize + start;
        NameRef { text: self.str_at(start..start + length), local, uri, print: self.print(tag) & !KIND_BITS }
    }

    pub(crate) fn count(&self, tag: u8) -> usize {
        self.entry(tag)[4]
    }

    /// Where, in the page's bytes, the text of this row and those after it starts.
    #[inline(always)]
    fn text_from(&self, mut row: usize) -> usize {
        while row < self.rows() {
            let offset = self.offset(row);
            if offset < AUX {
                return self.text as usize + offset;
            }
            row += 1;
        }
        self.bytes.len()
    }

    /// The text nodes among these rows, joined.
    #[inline(always)]
    pub(crate) fn text(&self, rows: Range<usize>) -> &str {
        self.str_at(self.text_from(rows.start)..self.text_from(rows.end))
    }

    /// The value of one row: empty for a document or an element.
    #[inline(always)]
    pub(crate) fn value(&self, row: usize) -> &str {
        assert!(row < self.rows(), "a node id of another document");
        let offset = self.offset(row);
        if offset < AUX {
            return self.str_at(self.text as usize + offset..self.text_from(row + 1));
        }
        let at = self.aux as usize + offset - AUX;
        match self.bytes[at] {
            LONG => self.str_at(at + 5..at + 5 + self.u32_at(at + 1) as usize),
            length => self.str_at(at + 1..at + 1 + usize::from(length)),
        }
    }
}

impl std::fmt::Debug for Page {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Page({} rows, {} bytes)", self.rows, self.bytes.len())
    }
}
