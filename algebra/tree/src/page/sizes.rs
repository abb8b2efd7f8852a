//! Derives the size column from the depth column.

use wide::u8x16;

use super::search::{LANES, at_most};

/// How many bytes past the last depth are read, and ignored.
pub(super) const OVERREAD: usize = LANES;

/// Fills the size column, as `Page::size` defines it. A size never depends on another page.
///
/// `depths` goes on for [`OVERREAD`] bytes after its rows.
pub(super) fn fill_sizes(depths: &[u8], sizes: &mut [u8]) {
    let rows = sizes.len();
    let depths = &depths[..rows + OVERREAD];
    for (row, (size, window)) in sizes.iter_mut().zip(depths.array_windows::<{ LANES + 1 }>()).enumerate() {
        let [depth, next @ ..] = *window;
        let depth = u8x16::splat(depth);
        let length = match at_most(u8x16::from_array(next), depth) {
            0 => long_size(&depths[row..], depth),
            closers => 1 + closers.trailing_zeros() as usize,
        };
        *size = if row + length < rows { length as u8 } else { 0 };
    }
}

/// The size of a subtree of more than [`LANES`] rows, or 0 if it is too large for the column.
#[inline(never)]
fn long_size(depths: &[u8], depth: u8x16) -> usize {
    let blocks = depths[1..].as_chunks::<LANES>().0.iter().enumerate().take(256 / LANES).skip(1);
    let mut closers = blocks.map(|(at, &block)| (at, at_most(u8x16::from_array(block), depth)));
    let found = closers.find(|&(_, closers)| closers != 0);
    found.map_or(0, |(at, closers)| (1 + at * LANES + closers.trailing_zeros() as usize) % 256)
}
