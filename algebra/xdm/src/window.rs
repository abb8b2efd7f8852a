//! Windows on shared buffers of items. A window that reaches an end of its buffer's items can grow
//! into the free slots beyond, even while shared, so a fold that adds an item a step is linear.
//!
//! This is sound because a filled slot never changes while the buffer is shared, a window reads
//! only slots that were filled before it covered them, and a free slot is written only by the one
//! window whose compare-and-swap claimed it.

use std::mem::{self, ManuallyDrop};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicU32, fence};
use std::{ptr, slice};

use crate::{Item, MAX_ITEMS};

/// A vector's allocation, of which the slots from `start` to `end` are filled or claimed.
struct Buffer {
    slots: *mut Item,
    capacity: usize,
    start: AtomicU32,
    end: AtomicU32,
}

// SAFETY: a buffer owns its items as a vector does, and they are `Send` and `Sync`.
unsafe impl Send for Buffer where Item: Send {}
// SAFETY: as above; no slot is both read and written through a shared buffer.
unsafe impl Sync for Buffer where Item: Sync {}

impl Buffer {
    /// Moves the items out, leaving an empty buffer.
    fn take(&mut self) -> Vec<Item> {
        let (start, end) = (mem::take(self.start.get_mut()) as usize, mem::take(self.end.get_mut()) as usize);
        let slots = mem::replace(&mut self.slots, ptr::dangling_mut());
        // SAFETY: the pointer and the capacity are a vector's, and `start..end` is filled.
        unsafe {
            if start > 0 {
                ptr::copy(slots.add(start), slots, end - start);
            }
            Vec::from_raw_parts(slots, end - start, mem::take(&mut self.capacity))
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.take();
    }
}

/// An end of a window.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Side {
    Front,
    Back,
}

#[derive(Clone)]
pub(crate) struct Window {
    buffer: Arc<Buffer>,
    start: u32,
    end: u32,
}

impl Window {
    /// A window on all the items, with so many free slots before them.
    #[inline]
    pub fn new(mut items: Vec<Item>, room: usize) -> Self {
        // That many items would take 100 GB, which `hold` refuses long before.
        let end = u32::try_from(room + items.len()).expect("a sequence holds at most MAX_ITEMS items");
        items.reserve_exact(room);
        let mut items = ManuallyDrop::new(items);
        let (len, capacity, slots) = (items.len(), items.capacity(), items.as_mut_ptr());
        if room > 0 {
            // SAFETY: the allocation has `room + len` slots.
            unsafe { ptr::copy(slots, slots.add(room), len) };
        }
        let start = room as u32;
        Self {
            buffer: Arc::new(Buffer { slots, capacity, start: start.into(), end: end.into() }),
            start,
            end,
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        (self.end - self.start) as usize
    }

    #[inline]
    pub fn as_slice(&self) -> &[Item] {
        // SAFETY: a window covers only filled slots, which do not change while it holds the buffer.
        unsafe { slice::from_raw_parts(self.buffer.slots.add(self.start as usize), self.len()) }
    }

    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len());
        Self {
            buffer: self.buffer.clone(),
            start: self.start + range.start as u32,
            end: self.start + range.end as u32,
        }
    }

    #[inline]
    pub fn is_shared(&self) -> bool {
        Arc::strong_count(&self.buffer) > 1
    }

    /// The items, moved if nothing else holds them.
    pub fn into_vec(mut self) -> Vec<Item> {
        let Some(buffer) = Arc::get_mut(&mut self.buffer) else { return self.as_slice().to_vec() };
        let first = *buffer.start.get_mut();
        let mut items = buffer.take();
        items.truncate((self.end - first) as usize);
        items.drain(..(self.start - first) as usize);
        items
    }

    /// Whether nothing else holds the buffer, and the slot after the window is free.
    #[inline]
    pub fn has_own_room(&self) -> bool {
        let alone = !self.is_shared();
        // Sees what the windows that have been dropped claimed.
        fence(Acquire);
        alone
            && self.buffer.end.load(Relaxed) == self.end
            && (self.end as usize) < self.buffer.capacity.min(MAX_ITEMS)
    }

    /// Adds an item at the end, given [`Self::has_own_room`].
    #[inline]
    pub fn push(&mut self, item: Item) {
        assert!(self.has_own_room());
        // SAFETY: the slot is in the allocation and free, and no other window exists to claim it.
        unsafe { self.buffer.slots.add(self.end as usize).write(item) };
        self.end += 1;
        self.buffer.end.store(self.end, Relaxed);
    }

    /// Adds items at one side, if the slots there are free.
    #[inline]
    pub fn grow(&mut self, side: Side, items: &[Item]) -> bool {
        // An item that could lead back to this buffer would keep it alive for ever.
        if self.is_shared() && !items.iter().all(Item::is_plain) {
            return false;
        }
        let (edge, filled, moved) = match (side, u32::try_from(items.len())) {
            (Side::Front, Ok(len)) => (self.start, &self.buffer.start, self.start.checked_sub(len)),
            (Side::Back, Ok(len)) => (self.end, &self.buffer.end, self.end.checked_add(len)),
            (_, Err(_)) => return false,
        };
        let Some(moved) = moved.filter(|&moved| moved as usize <= self.buffer.capacity) else { return false };
        if filled.compare_exchange(edge, moved, Relaxed, Relaxed).is_err() {
            return false;
        }
        for (index, item) in (edge.min(moved) as usize..).zip(items) {
            // SAFETY: the slot is in the allocation and was just claimed. Cloning an item only counts
            // a reference, so every claimed slot is filled before anything can drop the buffer.
            unsafe { self.buffer.slots.add(index).write(item.clone()) };
        }
        (self.start, self.end) = (self.start.min(moved), self.end.max(moved));
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::{Array, Item, Sequence};

    fn read(items: &Sequence) -> Vec<String> {
        items.atomize().unwrap().iter().map(|item| item.to_str().unwrap().to_string()).collect()
    }

    #[test]
    fn growing_one_sequence_changes_no_other() {
        let mut rng = fastrand::Rng::with_seed(6);
        let mut pool = vec![(Sequence::empty(), Vec::new()); 4];
        for step in 0..3000 {
            let from = rng.usize(..pool.len());
            let (mut items, mut model) =
                if rng.bool() { pool[from].clone() } else { std::mem::take(&mut pool[from]) };
            let text = format!("a string too long to be inline {step}");
            let item = if step % 7 == 0 {
                Array::new(vec![text.clone().into()]).into()
            } else {
                Item::from(text.clone())
            };
            match rng.u8(..20) {
                0 => {
                    let range = rng.usize(..=model.len() / 4)..model.len() - rng.usize(..=model.len() / 4);
                    (items, model) = (items.slice(range.clone()), model[range].to_vec());
                }
                1 if model.len() < 100 => {
                    items.append(items.clone());
                    model.extend(model.clone());
                }
                2 => items = items.into_vec().into(),
                3..10 => {
                    let rest = std::mem::replace(&mut items, item.into());
                    items.append(rest);
                    model.insert(0, text);
                }
                _ => {
                    items.push(item);
                    model.push(text);
                }
            }
            pool[if rng.u8(..4) > 0 { from } else { rng.usize(..4) }] = (items, model);
            pool.iter().for_each(|(items, model)| assert_eq!(read(items), *model));
        }
    }

    #[test]
    fn a_shared_sequence_seldom_moves_as_it_grows() {
        let (mut items, mut moves) = (Sequence::range(1, 2).unwrap(), 0);
        for step in 0..10_000_i64 {
            let mut grown = items.clone();
            if step % 2 == 0 {
                grown.push(step);
            } else {
                let rest = std::mem::replace(&mut grown, step.into());
                grown.append(rest);
            }
            let after = grown.as_slice().unwrap().as_ptr_range();
            moves += usize::from(!items.as_slice().is_some_and(|before| after.contains(&before.as_ptr())));
            items = grown;
        }
        assert!(moves < 100, "{moves} moves");
    }
}
