//! The updates that wait for a maintainer. Each is a batch of its own until too many wait.

use std::collections::VecDeque;
use std::sync::Arc;

use axml_live::{Bag, Rows};
use parking_lot::Mutex;

use super::BACKLOG;
use super::link::Update;
use super::wakers::Bell;

const MAX_BYTES: usize = 64 << 20;

pub fn absorb(rows: &mut Rows, more: Rows) {
    more.into_iter().for_each(|(number, bag)| rows.entry(number).or_default().absorb(bag));
}

#[derive(Default)]
struct Queue {
    /// Each with the number of its sender, and its size when it came.
    updates: VecDeque<(usize, Update, usize)>,
    bytes: usize,
}

pub struct Inbox {
    queue: Mutex<Queue>,
    bell: Arc<Bell>,
}

impl Inbox {
    pub fn new(bell: &Arc<Bell>) -> Arc<Self> {
        Arc::new(Self { queue: Mutex::default(), bell: bell.clone() })
    }

    pub fn push(&self, sender: usize, update: Update) {
        let Queue { updates, bytes } = &mut *self.queue.lock();
        let is_long = updates.len() > BACKLOG || *bytes > MAX_BYTES;
        match (updates.iter_mut().rfind(|(from, ..)| *from == sender).filter(|_| is_long), update) {
            (Some((_, Update::First(rows) | Update::Change(rows), _)), Update::Change(more)) => {
                absorb(rows, more)
            }
            (Some((_, last @ Update::Troubled(_), _)), later @ Update::Troubled(_)) => *last = later,
            (_, update) => {
                let size = match &update {
                    Update::First(rows) | Update::Change(rows) => rows.values().map(Bag::byte_size).sum(),
                    _ => 0,
                };
                updates.push_back((sender, update, size));
                *bytes += size;
            }
        }
        self.bell.notify.notify_one();
    }

    /// The oldest update of any sender whose turn it is.
    pub fn pop(&self, is_due: impl Fn(usize) -> bool) -> Option<(usize, Update)> {
        let mut queue = self.queue.lock();
        let at = queue.updates.iter().position(|(sender, ..)| is_due(*sender))?;
        let (sender, update, size) = queue.updates.remove(at)?;
        queue.bytes -= size;
        Some((sender, update))
    }

    pub fn has(&self, is_due: impl Fn(usize) -> bool) -> bool {
        self.queue.lock().updates.iter().any(|(sender, ..)| is_due(*sender))
    }
}

#[test]
fn a_long_queue_merges_changes_and_keeps_the_last_trouble() {
    let inbox = Inbox::new(&Arc::default());
    for _ in 0..1000 {
        inbox.push(0, Update::Change([(0, super::tests::bag("x"))].into()));
        inbox.push(1, Update::Troubled(Vec::new()));
    }
    assert_eq!(inbox.queue.lock().updates.len(), BACKLOG + 1);
    let added = std::iter::from_fn(|| inbox.pop(|sender| sender == 0)).map(|(_, update)| match update {
        Update::Change(rows) => rows[&0].cells(1).count(),
        _ => 0,
    });
    assert_eq!(added.sum::<usize>(), 1000);
}
