//! A node's whole result, divided among its receivers as it is made.

use std::sync::Arc;

use axml_plan::{Mode, Node};
use axml_xdm::{Atomic, Error, Item, MAX_HELD_ITEMS, Result, Sequence};
use axml_xquery::Output;

use crate::errors::malformed;
use crate::protocol::{Frame, decode, plain};
use crate::spool::Spool;
use crate::wire::Batch;
use crate::{Engine, bloom};

/// About what a row of values takes in memory.
const ROW_BYTES: usize = 256;

/// What one receiver gets: some batches, and then some items.
pub struct Share {
    pub batches: Spool,
    /// The number of items in the batches.
    pub packed: u64,
    pub items: Sequence,
}

impl Share {
    pub fn count(&self) -> u64 {
        self.packed + self.items.len() as u64
    }

    /// For a receiver on this peer.
    pub fn read(self: Arc<Self>) -> impl Iterator<Item = Result<Sequence>> + Send {
        let items = self.items.clone();
        let unpack = |message: &[u8]| match decode(message)? {
            Frame::Items(items) => items.unpack(),
            _ => Err(malformed("a batch is missing")),
        };
        let batches =
            (0..).map_while(move |index| Some(self.batches.get(index)?.and_then(|message| unpack(&message))));
        batches.chain([Ok(items)])
    }

    fn pack(&mut self) -> Result<()> {
        self.packed = self.count();
        let (mut items, mut batch) = (std::mem::take(&mut self.items).into_iter(), Batch::default());
        while let Some(item) = items.next() {
            batch.push(item)?;
            if batch.is_full() || items.len() == 0 {
                self.batches.push(plain(&Frame::Items(std::mem::take(&mut batch).finish()?))?)?;
            }
        }
        Ok(())
    }
}

/// Takes a node's result. Rows of values are packed once they are many, and go to disk after that.
pub struct Divider {
    mode: Mode,
    /// One for each receiver, unless all get the same.
    shares: Vec<Share>,
    pub items: u64,
    limit: u64,
    /// The rows that are not packed, and the most that may be.
    rows: usize,
    max_rows: usize,
}

impl Divider {
    pub fn new(engine: &Engine, node: &Node) -> Self {
        let (mode, receivers, copy) =
            node.send.as_ref().map_or((Mode::Direct, 1, false), |send| (send.mode, send.to.len(), send.copy));
        let count = if matches!(mode, Mode::Partition | Mode::Shuffle) { receivers.max(1) } else { 1 };
        let budget = engine.0.tuning.spill_bytes;
        let share = |_| Share {
            batches: Spool::new(&engine.0.disk, budget / count),
            packed: 0,
            items: Sequence::empty(),
        };
        Self {
            mode,
            shares: (0..count).map(share).collect(),
            items: 0,
            limit: node.limit.unwrap_or(u64::MAX).min(MAX_HELD_ITEMS as u64),
            rows: 0,
            max_rows: if copy && mode != Mode::Filter { budget / ROW_BYTES } else { usize::MAX },
        }
    }

    /// Gives a row's items to the receivers of its keys.
    fn shuffle(&mut self, row: &Item) -> Result<()> {
        let members = if let Item::Array(row) = row { row.get(0).zip(row.get(1)) } else { None };
        let Some((keys, items)) = members else {
            return Err(Error::axml("invalid-plan", "a shuffle takes arrays of two members: [keys, items]"));
        };
        let mut receivers: Vec<_> =
            values(keys).chunks(1).map(|key| receiver(key, self.shares.len())).collect();
        receivers.sort_unstable();
        receivers.dedup();
        receivers.into_iter().for_each(|receiver| self.shares[receiver].items.append(items.clone()));
        Ok(())
    }

    pub fn finish(mut self) -> Result<Vec<Arc<Share>>> {
        if self.mode == Mode::Filter {
            self.shares[0].items = bloom::pack(&self.shares[0].items)?;
        }
        Ok(self.shares.into_iter().map(Arc::new).collect())
    }
}

impl Output for Divider {
    fn item(&mut self, item: Item) -> Result<()> {
        self.items += 1;
        check_count(self.items, self.limit)?;
        // A node is smaller as it is than as a copy.
        self.rows += usize::from(item.as_node().is_none());
        match (self.mode, &item) {
            (Mode::Shuffle, row) => self.shuffle(row)?,
            (Mode::Partition, _) => {
                let receiver = partition_of(&item, self.shares.len());
                self.shares[receiver].items.push(item);
            }
            _ => self.shares[0].items.push(item),
        }
        if self.rows > self.max_rows {
            self.rows = 0;
            self.shares.iter_mut().try_for_each(Share::pack)?;
        }
        Ok(())
    }
}

/// The receiver of a key. Equal keys hash alike on every peer, whatever their types and however
/// the peer was built.
fn receiver(key: &[Atomic], receivers: usize) -> usize {
    let mut hasher = flate2::Crc::new();
    for value in key {
        match (value.as_str(), value.as_f64().filter(|number| !number.is_nan())) {
            (Some(text), _) => hasher.update(text.as_bytes()),
            (_, Some(number)) => hasher.update(&(number as f32 + 0.0).to_le_bytes()),
            _ => {}
        }
    }
    (u64::from(hasher.sum()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize % receivers
}

/// The receiver of an item that is sent by partition.
pub fn partition_of(item: &Item, receivers: usize) -> usize {
    let key = if let Item::Array(row) = item { row.get(0).cloned() } else { Some(item.clone().into()) };
    receiver(&values(&key.unwrap_or_default()), receivers)
}

pub fn check_count(items: u64, limit: u64) -> Result<()> {
    match items > limit {
        true => Err(Error::new("XPDY0130", "a node of the plan has too many items to hold").fatal()),
        false => Ok(()),
    }
}

/// What cannot be atomized is left for the receiver to refuse.
fn values(key: &Sequence) -> Vec<Atomic> {
    let mut values = Vec::new();
    _ = key.atomize_with(|value| {
        values.push(value);
        Ok(())
    });
    values
}
