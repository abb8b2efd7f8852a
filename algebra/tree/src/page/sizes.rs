//! Derives the size column from the depth column.

/// Fills the size column, as `Page::size` defines it. A size never depends on another page.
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
