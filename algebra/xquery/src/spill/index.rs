//! The table of a join, on disk.
//!
//! Items lie on one tape, and each key with its item's place on another. The first probe that needs
//! the keys in some order has them sorted onto a third. Memory then holds one key of each block.

use std::sync::OnceLock;

use axml_xdm::{Atomic, Comparison, Item, Result, Sequence, StaticContext, general_compare};

use super::{Block, Column, Sorter, Tape};
use crate::ops::keys::{Kinds, Row, Way, as_double, total_order};
use crate::runtime::{Cx, Flow};

/// A probe reads and tries the keys of at least one block.
const BLOCK: usize = 512;

pub struct Index {
    items: Tape,
    kinds: Kinds,
    in_rows: Entries,
    /// `None` if some text is not a number, which the comparison with that key must report.
    by_number: OnceLock<Option<Entries>>,
    by_order: OnceLock<Option<Entries>>,
}

/// Each entry is a key, and the start and the length of its item.
struct Entries {
    tape: Tape,
    /// Each with what its last entry is sorted by.
    blocks: Vec<(Atomic, Block)>,
}

impl Entries {
    fn new(cx: &Cx) -> Result<Self> {
        Ok(Self { tape: Tape::new(cx)?, blocks: Vec::new() })
    }

    fn push(&mut self, rank: &Atomic, entry: &[Sequence]) -> Result<()> {
        entry.iter().try_for_each(|value| self.tape.write_key(value.single().and_then(Item::as_atomic)))?;
        self.blocks.extend(self.tape.cut(BLOCK).map(|block| (rank.clone(), block)));
        Ok(())
    }

    fn flush(&mut self, last: Option<Atomic>) -> Result<()> {
        self.blocks.extend(last.zip(self.tape.cut(1)));
        self.tape.flush()
    }

    fn scan(
        &self,
        cx: &Cx,
        blocks: &[(Atomic, Block)],
        mut each: impl FnMut(Atomic, Block) -> Result<Flow>,
    ) -> Result<Flow> {
        let mut loaded = Vec::new();
        for (_, block) in blocks {
            cx.tick()?;
            self.tape.load(*block, &mut loaded)?;
            let mut bytes = &loaded[..];
            while !bytes.is_empty() {
                let mut read = || self.tape.read_value(&mut bytes);
                let (key, start, length) = (read()?, read()?, read()?);
                crate::runtime::go!(each(key, Block::at(&start, &length)));
            }
        }
        Ok(Flow::More)
    }

    /// The blocks that can hold a key for which `key op probe` holds.
    fn near(&self, op: Comparison, probe: &Atomic, timezone: i16) -> &[(Atomic, Block)] {
        let order = |(last, _): &(Atomic, Block)| total_order(last, probe, timezone);
        let from = self.blocks.partition_point(|block| order(block).is_lt());
        let ties = self.blocks[from..].iter().take_while(|block| order(block).is_le()).count();
        let to = self.blocks.len().min(from + ties + 1);
        match op {
            Comparison::Lt | Comparison::Le => &self.blocks[..to],
            Comparison::Gt | Comparison::Ge => &self.blocks[from..],
            Comparison::Eq | Comparison::Ne => &self.blocks[from..to],
        }
    }
}

impl Index {
    pub fn new(cx: &Cx) -> Result<Self> {
        let (items, in_rows, (by_number, by_order)) = (Tape::new(cx)?, Entries::new(cx)?, Default::default());
        Ok(Self { items, kinds: Kinds::default(), in_rows, by_number, by_order })
    }

    /// Adds further items, with their keys in the order of their rows.
    pub fn extend(&mut self, items: Vec<Item>, keys: Vec<(Atomic, Row)>) -> Result<()> {
        let unsorted = Atomic::Integer(0);
        for keys in keys.chunk_by(|a, b| a.1 == b.1) {
            self.items.write_item(&items[keys[0].1 as usize])?;
            let [start, length] = self.items.cut(0).unwrap_or_default().values();
            for (key, _) in keys {
                self.kinds.add(key);
                self.in_rows.push(&unsorted, &[key.clone().into(), start.clone(), length.clone()])?;
            }
        }
        self.items.flush()?;
        self.in_rows.flush(Some(unsorted))
    }

    /// The entries by the rank of their keys, or `None` if some key has none.
    fn sorted<'a>(
        &self,
        cx: &Cx,
        cell: &'a OnceLock<Option<Entries>>,
        rank: impl Fn(&Atomic) -> Option<Atomic>,
    ) -> Result<Option<&'a Entries>> {
        if let Some(sorted) = cell.get() {
            return Ok(sorted.as_ref());
        }
        let columns = [Column::default()];
        let mut sorter = Sorter::new(cx, &columns, 3);
        let flow = self.in_rows.scan(cx, &self.in_rows.blocks, |key, item| match rank(&key) {
            None => Ok(Flow::Stop),
            Some(rank) if rank.is_nan() => Ok(Flow::More),
            Some(rank) => {
                sorter.push(cx, rank, [key.into()].into_iter().chain(item.values())).map(|()| Flow::More)
            }
        })?;
        if flow == Flow::Stop {
            return Ok(cell.get_or_init(|| None).as_ref());
        }
        let (mut sorted, mut last) = (Entries::new(cx)?, None);
        sorter.finish(cx, &mut |entry| {
            last = rank(&entry[0].atomize_one()?);
            last.iter().try_for_each(|rank| sorted.push(rank, entry)).map(|()| Flow::More)
        })?;
        sorted.flush(last)?;
        Ok(cell.get_or_init(|| Some(sorted)).as_ref())
    }

    /// Adds the item of each key for which `key op probe` holds, until there are `enough`.
    pub fn find(
        &self,
        cx: &Cx,
        (op, probe): (Comparison, &Atomic),
        statics: &StaticContext,
        enough: usize,
        found: &mut Vec<Block>,
    ) -> Result<()> {
        let zone = cx.run.timezone();
        let sorted = match self.kinds.way(op, probe, statics) {
            Way::TryEach => None,
            Way::Hash(_) | Way::Order => {
                self.sorted(cx, &self.by_order, |key| Some(key.clone()))?.zip(Some(probe.clone()))
            }
            Way::Number(number) => self
                .sorted(cx, &self.by_number, |key| as_double(key).map(Atomic::Double))?
                .zip(Some(number.into())),
        };
        let (entries, blocks) = match sorted {
            Some((_, rank)) if rank.is_nan() => return Ok(()),
            Some((sorted, rank)) => (sorted, sorted.near(op, &rank, zone)),
            None => (&self.in_rows, &self.in_rows.blocks[..]),
        };
        let try_one = |key, item| {
            found.extend(general_compare(op, &key, probe, statics, zone)?.then_some(item));
            Ok(if found.len() < enough { Flow::More } else { Flow::Stop })
        };
        entries.scan(cx, blocks, try_one).map(drop)
    }

    /// An item that [`Self::find`] gave. Blocks sort as their rows do.
    pub fn item(&self, block: Block) -> Result<Sequence> {
        let mut bytes = Vec::new();
        self.items.load(block, &mut bytes)?;
        self.items.read(&mut &bytes[..])
    }
}
