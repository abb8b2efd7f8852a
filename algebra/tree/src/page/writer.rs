//! Turns rows into pages, and chooses where to cut them.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::SmallVec;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{AUX, ENTRY, FORMAT, HEADER, Hashed, LONG, NO_TAG, Page, ROW, sizes};
use crate::name::same;
use crate::node::{MAX_PAGES, MAX_ROWS};
use crate::{Kind, NameRef, NodeId, PageObserver, Symbol, TreeError};

/// A page's weight is its heaps plus this much a row, so that a full page has `MAX_ROWS` at most.
const ROW_WEIGHT: usize = MAX_WEIGHT / MAX_ROWS;
/// No row starts at or past this weight, which keeps every offset below `AUX`.
const MAX_WEIGHT: usize = AUX;
/// Content cuts a page only from this weight on, and on average `MEAN_SLACK` later.
const MIN_WEIGHT: usize = 16 << 10;
const MEAN_SLACK: u64 = 5 << 10;
/// How much of the end of each heap decides a cut.
const WINDOW: usize = 48;
const MAX_TAGS: usize = 255;
const MAX_VALUE: usize = 1 << 30;
/// Each page spells out its names, and a long one fills a page for the price of an `<a/>`. So those
/// over this length may take only [`MAX_LONG_NAMES`] bytes in all.
const LONG_NAME: usize = 1 << 10;
const MAX_LONG_NAMES: usize = 64 << 20;
const SLOTS: usize = 512;

struct Entry {
    print: u32,
    start: u16,
    local: u16,
    uri: u16,
    length: u16,
}

/// Takes rows in document order. A page is cut only when the next row starts, so text can always
/// be merged into the last row.
pub(crate) struct PageWriter {
    pages: SmallVec<[Page; 1]>,
    error: Option<TreeError>,
    pub on_page: Option<PageObserver>,
    /// The rows in `pages`.
    sealed_rows: u64,
    /// The bytes of the long names of all pages so far.
    long_names: usize,
    rows: usize,
    tags: [u8; MAX_ROWS],
    /// Depths modulo 256, until the least is known.
    depths: [u8; MAX_ROWS + sizes::OVERREAD],
    offsets: [[u8; 2]; MAX_ROWS],
    least: u32,
    /// How much deeper the deepest row is.
    span: u32,
    /// Up to this weight, a row within the depths so far cannot start a new page.
    roomy: usize,
    entries: Vec<Entry>,
    /// The rows of each tag.
    counts: [u16; 256],
    /// Tells this page from every other of the process. It is 0 until a symbol needs it.
    stamp: u64,
    /// An open-addressed table of tags by fingerprint.
    slots: [u8; SLOTS],
    text_tag: u8,
    names: Vec<u8>,
    aux: Vec<u8>,
    text: Vec<u8>,
    /// The depth of the last row, if it is a text node.
    open_text: Option<u32>,
    /// The weight and the size of the heaps when a cut was last considered.
    considered: (usize, usize),
}

impl PageWriter {
    pub fn new() -> Box<Self> {
        Box::new(Self {
            pages: SmallVec::new(),
            error: None,
            on_page: None,
            sealed_rows: 0,
            long_names: 0,
            rows: 0,
            tags: [0; MAX_ROWS],
            depths: [0; MAX_ROWS + sizes::OVERREAD],
            offsets: [[0; 2]; MAX_ROWS],
            least: u32::MAX,
            span: 0,
            roomy: MIN_WEIGHT,
            entries: Vec::new(),
            counts: [0; 256],
            stamp: 0,
            slots: [NO_TAG; SLOTS],
            text_tag: NO_TAG,
            names: Vec::new(),
            aux: Vec::new(),
            text: Vec::new(),
            open_text: None,
            considered: (MIN_WEIGHT, 0),
        })
    }

    pub fn reserve(&mut self, pages: usize) {
        self.pages.reserve_exact(pages);
    }

    pub fn is_empty(&self) -> bool {
        self.rows == 0 && self.pages.is_empty()
    }

    pub fn ends_in_root_text(&self) -> bool {
        self.open_text == Some(0)
    }

    /// Records a failure for `finish`. The first one wins.
    #[cold]
    pub fn fail(&mut self, error: TreeError) {
        self.error.get_or_insert(error);
    }

    /// The position just after the last row. It may be one past the end of its page.
    pub fn position(&self) -> NodeId {
        NodeId::at(self.pages.len(), self.rows)
    }

    pub fn total_rows(&self) -> u64 {
        self.sealed_rows + self.rows as u64
    }

    /// How full the page being written is.
    #[inline(always)]
    pub fn weight(&self) -> usize {
        self.rows * ROW_WEIGHT + self.text.len() + self.aux.len() + self.names.len()
    }

    /// Adds any row.
    #[inline]
    pub fn push(&mut self, kind: Kind, name: NameRef<'_>, depth: u32, value: &str) {
        if kind == Kind::Text {
            return self.push_text(depth, value);
        }
        self.make_room(depth);
        let tag = self.tag(kind, name);
        self.push_tagged(kind, tag, depth, value);
    }

    /// Adds an element or an attribute.
    #[inline(always)]
    pub fn push_symbol(&mut self, kind: Kind, symbol: &Symbol, depth: u32, value: &str) {
        self.make_room(depth);
        let tag = match symbol.place(kind).get() {
            (stamp, tag) if stamp == self.stamp => tag,
            _ => self.place(kind, symbol),
        };
        self.push_tagged(kind, tag, depth, value);
    }

    #[cold]
    fn place(&mut self, kind: Kind, symbol: &Symbol) -> u8 {
        static STAMPS: AtomicU64 = AtomicU64::new(1);
        if self.stamp == 0 {
            self.stamp = STAMPS.fetch_add(1, Ordering::Relaxed);
        }
        let tag = self.tag(kind, symbol.name().borrowed());
        symbol.place(kind).set((self.stamp, tag));
        tag
    }

    /// Adds text, to the last row if that is a sibling text node.
    #[inline(always)]
    pub fn push_text(&mut self, depth: u32, value: &str) {
        if self.open_text != Some(depth) {
            if value.is_empty() && depth > 0 {
                return;
            }
            self.make_room(depth);
            if self.text_tag == NO_TAG {
                self.text_tag = self.tag(Kind::Text, NameRef::NONE);
            }
            self.push_row(self.text_tag, depth, self.text.len());
            self.open_text = Some(depth);
        }
        let end = self.text.len() + value.len();
        if end > MAX_VALUE && end - usize::from(u16::from_le_bytes(self.offsets[self.rows - 1])) > MAX_VALUE {
            return self.fail(TreeError::TooLarge("a text node takes over 1 GiB"));
        }
        match value.as_bytes() {
            &[byte] => self.text.push(byte),
            bytes => self.text.extend_from_slice(bytes),
        }
    }

    /// Adds rows of another page, `shift` levels deeper (wrapping, so that it can be negative).
    pub fn copy_rows(&mut self, page: &Page, rows: Range<usize>, shift: u32) {
        let mut known = [NO_TAG; 256];
        let mut known_for = self.pages.len();
        for row in rows {
            let (source, depth) = (page.tag(row), page.depth(row).wrapping_add(shift));
            let kind = page.tag_kind(source);
            if kind == Kind::Text {
                self.push_text(depth, page.value(row));
                continue;
            }
            self.make_room(depth);
            if known_for != self.pages.len() {
                (known, known_for) = ([NO_TAG; 256], self.pages.len());
            }
            let tag = &mut known[usize::from(source)];
            if *tag == NO_TAG {
                *tag = self.tag(kind, page.name(source));
            }
            self.push_tagged(kind, *tag, depth, if kind.is_aux() { page.value(row) } else { "" });
        }
    }

    /// Adds a whole page as it is. The caller knows that no text merges across either end.
    pub fn share(&mut self, page: &Page) {
        self.cut();
        self.add(page.clone());
    }

    /// The pages written. The writer is left empty, and can be used again.
    pub fn finish(&mut self) -> Result<SmallVec<[Page; 1]>, TreeError> {
        self.cut();
        (self.on_page, self.sealed_rows, self.long_names) = (None, 0, 0);
        let pages = std::mem::take(&mut self.pages);
        self.error.take().map_or(Ok(pages), Err)
    }

    #[inline(always)]
    fn push_tagged(&mut self, kind: Kind, tag: u8, depth: u32, value: &str) {
        self.open_text = None;
        if !kind.is_aux() {
            return self.push_row(tag, depth, self.text.len());
        }
        self.push_row(tag, depth, AUX | self.aux.len());
        if value.len() < usize::from(LONG) {
            self.aux.push(value.len() as u8);
        } else if value.len() <= MAX_VALUE {
            self.aux.push(LONG);
            self.aux.extend((value.len() as u32).to_le_bytes());
        } else {
            self.aux.push(0);
            return self.fail(TreeError::TooLarge("an attribute, comment or instruction takes over 1 GiB"));
        }
        self.aux.extend_from_slice(value.as_bytes());
    }

    #[inline(always)]
    fn push_row(&mut self, tag: u8, depth: u32, offset: usize) {
        let row = self.rows;
        self.tags[row] = tag;
        self.depths[row] = depth as u8;
        self.offsets[row] = (offset as u16).to_le_bytes();
        self.counts[usize::from(tag)] += 1;
        self.rows = row + 1;
    }

    /// Prepares for a row at this depth, and cuts the page if that row should start a new one.
    #[inline(always)]
    fn make_room(&mut self, depth: u32) {
        if depth.wrapping_sub(self.least) > self.span || self.weight() > self.roomy {
            self.consider_cut(depth);
        }
    }

    #[inline(never)]
    fn consider_cut(&mut self, depth: u32) {
        let least = self.least.min(depth);
        let span = if self.rows == 0 { 0 } else { (self.least + self.span).max(depth) - least };
        if span > 255 || self.entries.len() == MAX_TAGS || (self.weight() > MIN_WEIGHT && self.at_boundary())
        {
            self.cut();
            self.least = depth;
        } else {
            (self.least, self.span) = (least, span);
        }
    }

    /// Whether the latest content marks a cut. Equal content gives equal cuts wherever it stands in
    /// a document, so two versions fall back into step soon after a change.
    fn at_boundary(&mut self) -> bool {
        let (weight, heaps) = (self.weight(), self.text.len() + self.aux.len());
        if weight >= MAX_WEIGHT {
            return true;
        }
        if heaps == self.considered.1 {
            return false;
        }
        let gained = (weight - self.considered.0) as u64;
        self.considered = (weight, heaps);
        let hash = [&self.text, &self.aux]
            .into_iter()
            .fold(0, |seed, heap| xxh3_64_with_seed(&heap[heap.len().saturating_sub(WINDOW)..], seed));
        hash % MEAN_SLACK < gained
    }

    #[inline(always)]
    fn tag(&mut self, kind: Kind, name: NameRef<'_>) -> u8 {
        let print = name.print | kind as u32;
        let mut slot = (print ^ print >> 16) as usize % SLOTS;
        while let Some(entry) = self.entries.get(usize::from(self.slots[slot])) {
            if entry.print == print
                && usize::from(entry.uri) == name.uri
                && usize::from(entry.local) == name.local
                && same(&self.names[entry.start.into()..][..entry.length.into()], name.text.as_bytes())
            {
                return self.slots[slot];
            }
            slot = (slot + 1) % SLOTS;
        }
        if name.text.len() > LONG_NAME
            && let Some(stand_in) = self.count_long_name(kind, name.text.len())
        {
            return stand_in;
        }
        self.slots[slot] = self.entries.len() as u8;
        self.entries.push(Entry {
            print,
            start: self.names.len() as u16,
            local: name.local as u16,
            uri: name.uri as u16,
            length: name.text.len() as u16,
        });
        self.names.extend_from_slice(name.text.as_bytes());
        if self.entries.len() == MAX_TAGS {
            self.roomy = 0;
        }
        self.slots[slot]
    }

    /// Past a limit, it gives the tag that stands in for the name until `finish` fails.
    #[cold]
    fn count_long_name(&mut self, kind: Kind, length: usize) -> Option<u8> {
        self.long_names = self.long_names.saturating_add(length);
        let cause = if length > usize::from(u16::MAX) {
            "a name and its namespace take over 65,535 bytes"
        } else if self.long_names > MAX_LONG_NAMES {
            "names that take over 1 KiB with their namespaces are repeated past 64 MiB"
        } else {
            return None;
        };
        self.fail(TreeError::TooLarge(cause));
        Some(self.tag(kind, NameRef::NONE))
    }

    fn add(&mut self, page: Page) {
        if self.pages.len() == MAX_PAGES {
            return self.fail(TreeError::TOO_MANY_PAGES);
        }
        self.sealed_rows += page.rows() as u64;
        self.pages.push(page);
        if let Some(on_page) = &self.on_page {
            on_page(&mut self.pages);
        }
    }

    fn cut(&mut self) {
        if self.rows == 0 {
            return;
        }
        let page = self.seal();
        self.add(page);
        (self.rows, self.least, self.span, self.roomy, self.stamp) = (0, u32::MAX, 0, MIN_WEIGHT, 0);
        (self.text_tag, self.open_text, self.considered) = (NO_TAG, None, (MIN_WEIGHT, 0));
        self.slots.fill(NO_TAG);
        self.counts[..self.entries.len()].fill(0);
        self.entries.clear();
        for heap in [&mut self.names, &mut self.aux, &mut self.text] {
            heap.clear();
            heap.shrink_to(4 * MAX_WEIGHT);
        }
    }

    fn seal(&mut self) -> Page {
        let (rows, tags) = (self.rows, self.entries.len());
        let kinds = self.entries.iter().fold(0, |set, entry| set | Kind::of_print(entry.print).bit());
        let names = HEADER + ROW * rows + (4 + ENTRY) * tags;
        let aux = names + self.names.len();
        let text = aux + self.aux.len();

        let mut bytes = Vec::with_capacity(text + self.text.len());
        bytes.extend([FORMAT, kinds]);
        for field in [rows, tags] {
            bytes.extend((field as u16).to_le_bytes());
        }
        for field in [self.least, self.names.len() as u32, self.aux.len() as u32] {
            bytes.extend(field.to_le_bytes());
        }
        bytes.extend_from_slice(&self.tags[..rows]);
        for depth in &mut self.depths[..rows] {
            *depth = depth.wrapping_sub(self.least as u8);
        }
        bytes.extend_from_slice(&self.depths[..rows]);
        // The tags are written, so their column is free to hold the sizes.
        sizes::fill_sizes(&self.depths, &mut self.tags[..rows]);
        bytes.extend_from_slice(&self.tags[..rows]);
        bytes.extend_from_slice(self.offsets[..rows].as_flattened());
        for entry in &self.entries {
            bytes.extend_from_slice(&entry.print.to_le_bytes());
        }
        for (entry, &count) in self.entries.iter().zip(&self.counts) {
            let fields = [entry.start, entry.local, entry.uri, entry.length, count];
            bytes.extend_from_slice(fields.map(u16::to_le_bytes).as_flattened());
        }
        for heap in [&self.names, &self.aux, &self.text] {
            bytes.extend_from_slice(heap);
        }
        Page {
            hash: Hashed::later(bytes.len()),
            bytes: bytes.into(),
            rows: rows as u16,
            tags: tags as u16,
            kinds,
            is_built: true,
            least_depth: self.least,
            names: names as u32,
            aux: aux as u32,
            text: text as u32,
        }
    }
}
