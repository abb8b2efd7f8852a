//! Opens bytes that may be damaged or forged. What passes here is safe to navigate.

use bytes::Bytes;

use super::{AUX, ENTRY, FORMAT, HEADER, Hashed, LONG, Page, ROW, sizes};
use crate::name::{KIND_BITS, fingerprint};
use crate::node::MAX_ROWS;
use crate::{Hash, Kind, TreeError};

fn require(holds: bool, otherwise: &'static str) -> Result<(), TreeError> {
    if holds { Ok(()) } else { Err(TreeError::Damaged(otherwise)) }
}

fn utf8(bytes: Option<&[u8]>) -> Result<&str, TreeError> {
    let bytes = bytes.ok_or(TreeError::Damaged("a value lies outside its heap"))?;
    std::str::from_utf8(bytes).map_err(|_| TreeError::Damaged("text is not UTF-8"))
}

/// Whether a row of this kind and depth can come straight after another.
fn can_follow((before, above): (Kind, u32), (kind, depth): (Kind, u32)) -> bool {
    match kind {
        Kind::Document => false,
        Kind::Attribute | Kind::Namespace if before == Kind::Element => depth == above + 1,
        Kind::Attribute | Kind::Namespace => before.is_in_tag() && depth == above && depth > 0,
        Kind::Text if before == Kind::Text => (1..above).contains(&depth),
        _ => (1..=above + u32::from(before.is_container())).contains(&depth),
    }
}

impl Page {
    /// Opens a page in place, checking everything that navigation relies on.
    pub fn from_bytes(bytes: Bytes) -> Result<Self, TreeError> {
        let page = Self::from_header(bytes)?;
        page.check_tags()?;
        page.check_rows()?;
        page.check_values()?;
        Ok(page)
    }

    /// Opens a page that must have this hash.
    pub fn verified(bytes: Bytes, hash: Hash) -> Result<Self, TreeError> {
        let page = Self::from_bytes(bytes)?;
        require(page.hash() == hash, "its hash is not the one asked for")?;
        Ok(Self { hash: Hashed::Known(hash), ..page })
    }

    /// Checks that pages, each sound alone, join into one tree.
    pub(crate) fn check_sequence(pages: &[Self]) -> Result<(), TreeError> {
        require(pages.first().is_some_and(|first| first.depth(0) == 0), "the first page has no root")?;
        let joined = |pair: &[Self]| can_follow(pair[0].shape(pair[0].rows() - 1), pair[1].shape(0));
        require(pages.windows(2).all(joined), "it does not follow from the page before")
    }

    fn shape(&self, row: usize) -> (Kind, u32) {
        (self.kind(row), self.depth(row))
    }

    fn from_header(bytes: Bytes) -> Result<Self, TreeError> {
        require(bytes.len() >= HEADER && u32::try_from(bytes.len()).is_ok(), "its length is impossible")?;
        require(bytes[0] == FORMAT, "it is of an unknown format version")?;
        let (kinds, hash) = (bytes[1], Hashed::later(bytes.len()));
        let mut page = Self {
            bytes,
            rows: 0,
            tags: 0,
            kinds,
            is_built: false,
            least_depth: 0,
            names: 0,
            aux: 0,
            text: 0,
            hash,
        };
        let (rows, tags) = (page.u16_at(2), page.u16_at(4));
        require((1..=MAX_ROWS).contains(&rows) && (1..=255).contains(&tags), "its counts are impossible")?;
        let names = (HEADER + ROW * rows + (4 + ENTRY) * tags) as u64;
        let aux = names + u64::from(page.u32_at(10));
        let text = aux + u64::from(page.u32_at(14));
        require(text <= page.bytes.len() as u64, "it is cut short")?;
        page.least_depth = page.u32_at(6);
        require(page.least_depth < u32::MAX - 256, "its depth is impossible")?;
        (page.rows, page.tags) = (rows as u16, tags as u16);
        (page.names, page.aux, page.text) = (names as u32, aux as u32, text as u32);
        Ok(page)
    }

    fn check_tags(&self) -> Result<(), TreeError> {
        let mut counts = [0; 256];
        for &tag in self.tags() {
            counts[usize::from(tag)] += 1;
        }
        require(counts[self.tags.into()..].iter().all(|&count| count == 0), "a row has an unknown tag")?;
        let heap = &self.bytes[self.names as usize..self.aux as usize];
        let mut kinds = 0;
        for (tag, print) in self.prints().enumerate() {
            let [start, local, uri, length, count] = self.entry(tag as u8);
            let name = utf8(heap.get(start..start + length))?;
            let kind = Kind::of_print(print);
            let local_part = name.get(local..uri).ok_or(TreeError::Damaged("a name is out of bounds"))?;
            let well_formed = match kind {
                Kind::Element | Kind::Attribute => local == 0 || name.as_bytes()[local - 1] == b':',
                Kind::Pi | Kind::Namespace => local == 0 && uri == length,
                Kind::Document | Kind::Text | Kind::Comment => length == 0,
            };
            require(well_formed && print & KIND_BITS == kind as u32, "a name does not suit its kind")?;
            require(print & !KIND_BITS == fingerprint(local_part), "a fingerprint is wrong")?;
            require(count == counts[tag], "a count is wrong")?;
            kinds |= kind.bit();
        }
        require(kinds == self.kinds, "its set of kinds is wrong")
    }

    fn check_rows(&self) -> Result<(), TreeError> {
        require(self.depths().contains(&0), "its least depth is wrong")?;
        let mut before = self.shape(0);
        for row in 1..self.rows() {
            let shape = self.shape(row);
            require(can_follow(before, shape), "a node cannot stand where it does")?;
            before = shape;
        }
        let mut sizes = vec![0; self.rows()];
        sizes::fill_sizes(&self.bytes[HEADER + self.rows()..], &mut sizes);
        require(sizes == self.column(2), "a subtree size is wrong")
    }

    /// Each heap must be exactly the values of its rows, in order.
    fn check_values(&self) -> Result<(), TreeError> {
        let text = utf8(Some(&self.bytes[self.text as usize..]))?;
        let aux = &self.bytes[self.aux as usize..self.text as usize];
        let (mut text_at, mut aux_at, mut in_text) = (0, 0, false);
        for row in 0..self.rows() {
            let (kind, offset) = (self.kind(row), self.offset(row));
            if kind.is_aux() {
                require(offset >= AUX && offset - AUX == aux_at, "an offset is wrong")?;
                let (start, length) = match aux.get(aux_at..) {
                    Some(&[LONG, a, b, c, d, ..]) => (aux_at + 5, u32::from_le_bytes([a, b, c, d]) as usize),
                    Some(&[length, ..]) if length != LONG => (aux_at + 1, length.into()),
                    _ => return Err(TreeError::Damaged("a value lies outside its heap")),
                };
                aux_at = start.saturating_add(length);
                utf8(aux.get(start..aux_at))?;
            } else {
                let advances = if in_text { offset > text_at } else { offset == text_at };
                require(advances && offset < AUX && text.is_char_boundary(offset), "an offset is wrong")?;
                (text_at, in_text) = (offset, kind == Kind::Text);
            }
        }
        // Only a text node that is a whole tree may be empty.
        let ends = if in_text {
            text_at < text.len() || self.shape(0) == (Kind::Text, 0)
        } else {
            text_at == text.len()
        };
        require(ends && aux_at == aux.len(), "a heap has the wrong length")
    }
}
