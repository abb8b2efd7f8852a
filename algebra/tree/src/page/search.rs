//! Searches of the columns, sixteen bytes at a time.
//!
//! A load may run past the end of its column into the next part of the page, which is always long
//! enough. What is found there is discarded.

use wide::{u8x16, u32x4};

use super::{HEADER, NO_TAG, Page, ROW};

pub(super) const LANES: usize = 16;

/// A bit for each lane that is at most `limit`.
#[inline(always)]
pub(super) fn at_most(lanes: u8x16, limit: u8x16) -> u32 {
    lanes.min(limit).simd_eq(lanes).to_bitmask()
}

impl Page {
    #[inline(always)]
    fn lanes(&self, at: usize) -> u8x16 {
        u8x16::from_array(*self.bytes[at..].first_chunk().expect("the tag table follows the columns"))
    }

    /// The first row from `row` on for which `mask`, given 16 tags and 16 depths, sets a bit.
    #[inline(always)]
    fn first(&self, mut row: usize, end: usize, mask: impl Fn(u8x16, u8x16) -> u32) -> Option<usize> {
        while row < end {
            let found = mask(self.lanes(HEADER + row), self.lanes(HEADER + self.rows() + row));
            if found != 0 {
                return Some(row + found.trailing_zeros() as usize).filter(|&row| row < end);
            }
            row += LANES;
        }
        None
    }

    #[inline(always)]
    fn relative(&self, depth: u32) -> Option<u8x16> {
        depth.checked_sub(self.least_depth).map(|relative| u8x16::splat(relative.min(255) as u8))
    }

    /// The first row at or after `from` that is no deeper than `depth`.
    pub(crate) fn first_at_most(&self, from: usize, depth: u32) -> Option<usize> {
        let limit = self.relative(depth)?;
        self.first(from, self.rows(), |_, depths| at_most(depths, limit))
    }

    /// The last row before `before` that is no deeper than `depth`.
    #[inline]
    pub(crate) fn last_at_most(&self, mut before: usize, depth: u32) -> Option<usize> {
        let limit = self.relative(depth)?;
        while before > 0 {
            let found = at_most(self.lanes(HEADER + self.rows() + before - LANES), limit) as u16;
            if found != 0 {
                return (before - 1).checked_sub(found.leading_zeros() as usize);
            }
            before = before.saturating_sub(LANES);
            // A distant row is neared in strides.
            for stride in self.depths()[..before].as_rchunks::<{ 4 * LANES }>().1.iter().rev() {
                let lanes = stride.as_chunks().0.iter().map(|&lanes| u8x16::from_array(lanes));
                let found = lanes.rfold(0, |found, lanes| found << LANES | u64::from(at_most(lanes, limit)));
                if found != 0 {
                    return Some(before - 1 - found.leading_zeros() as usize);
                }
                before -= stride.len();
            }
        }
        None
    }

    /// The first row at or after `from` that is shallower than `depth`, or at it with this tag.
    #[inline(always)]
    pub(crate) fn first_sibling(&self, from: usize, depth: u32, tag: u8) -> Option<usize> {
        let Ok(depth) = u8::try_from(depth - self.least_depth) else {
            return (from < self.rows()).then_some(from);
        };
        let (depth, tag) = (u8x16::splat(depth), u8x16::splat(tag));
        self.first(from, self.rows(), |tags, depths| {
            let level = depths.simd_eq(depth);
            (depths.min(depth).simd_eq(depths) & (tags.simd_eq(tag) | !level)).to_bitmask()
        })
    }

    /// The first of some rows that has this tag.
    #[inline(always)]
    pub(crate) fn first_tagged(&self, rows: std::ops::Range<usize>, tag: u8) -> Option<usize> {
        let tag = u8x16::splat(tag);
        self.first(rows.start, rows.end, |tags, _| tags.simd_eq(tag).to_bitmask())
    }

    /// The tag with this fingerprint, or `NO_TAG`. `None` if there may be several.
    #[inline(always)]
    pub(crate) fn only_tag(&self, print: u32) -> Option<u8> {
        let tags = usize::from(self.tags);
        let prints =
            self.bytes[HEADER + ROW * self.rows()..].as_chunks::<LANES>().0.get(..tags.div_ceil(4))?;
        let wanted = u32x4::splat(print.to_le());
        let word = |prints: &[[u8; LANES]]| {
            let mask =
                |&four: &[u8; LANES]| wide::bytemuck::cast::<_, u32x4>(four).simd_eq(wanted).to_bitmask();
            prints.iter().rfold(0, |found, four| found << 4 | u64::from(mask(four)))
        };
        let found = match tags {
            0..=64 => u128::from(word(prints) & u64::MAX >> (64 - tags)),
            65..=128 => {
                u128::from(word(&prints[16..]) & u64::MAX >> (128 - tags)) << 64
                    | u128::from(word(&prints[..16]))
            }
            _ => return None,
        };
        match found {
            0 => Some(NO_TAG),
            _ => (found & (found - 1) == 0).then_some(found.trailing_zeros() as u8),
        }
    }
}
