//! The depth column: searching it, and deriving subtree sizes from it.

use super::Page;

const LANES: usize = 32;

/// Written with no early exit, so that it compiles to vector instructions.
#[inline(always)]
fn any_at_most(chunk: &[u8; LANES], limit: u8) -> bool {
    chunk.iter().fold(false, |found, &depth| found | (depth <= limit))
}

impl Page {
    fn relative(&self, depth: u32) -> Option<u8> {
        depth.checked_sub(self.least_depth).map(|relative| relative.min(255) as u8)
    }

    /// The first row at or after `from` that is no deeper than `depth`.
    pub(crate) fn first_at_most(&self, from: usize, depth: u32) -> Option<usize> {
        let limit = self.relative(depth)?;
        let depths = &self.depths()[from..];
        let skipped =
            depths.as_chunks().0.iter().take_while(|chunk| !any_at_most(chunk, limit)).count() * LANES;
        depths[skipped..].iter().position(|&depth| depth <= limit).map(|row| from + skipped + row)
    }

    /// The last row before `before` that is no deeper than `depth`.
    pub(crate) fn last_at_most(&self, before: usize, depth: u32) -> Option<usize> {
        let limit = self.relative(depth)?;
        let depths = &self.depths()[..before];
        let chunks = depths.as_rchunks().1.iter().rev();
        let skipped = chunks.take_while(|chunk| !any_at_most(chunk, limit)).count() * LANES;
        depths[..before - skipped].iter().rposition(|&depth| depth <= limit)
    }
}

/// Fills the size column, as [`Page::size`] defines it. A size never depends on another page.
pub(super) fn fill_sizes(depths: &[u8], sizes: &mut [u8]) {
    // For each depth, the nearest later row that is no deeper. Only the entries up to `known`, the
    // depth of the next row, are current; for greater depths the answer is that next row.
    let mut closers = [u16::MAX; 256];
    let Some((&last, rest)) = depths.split_last() else { return };
    closers[usize::from(last)] = rest.len() as u16;
    sizes[rest.len()] = 0;
    let mut known = last;
    for (row, (&depth, size)) in rest.iter().zip(sizes).enumerate().rev() {
        let next = row as u16 + 1;
        for closer in closers.iter_mut().take(usize::from(depth)).skip(usize::from(known) + 1) {
            *closer = next;
        }
        let end = if depth >= known { next } else { closers[usize::from(depth)] };
        *size = u8::try_from(end - row as u16).unwrap_or(0);
        closers[usize::from(depth)] = row as u16;
        known = depth;
    }
}
