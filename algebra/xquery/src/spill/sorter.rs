//! A stable sort of rows, in memory while they fit and by merging runs from disk after that.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::mem::take;

use axml_xdm::{Atomic, Result, Sequence, SortKeys};
use smallvec::SmallVec;

use super::column::{Column, Promotion};
use super::{Block, Meter, Tape};
use crate::runtime::{Cx, Flow, go};

/// A merge holds one block of each run.
const BLOCK: usize = 32 << 10;

/// A consumer of sorted rows. It may take their values.
type Rows<'a> = &'a mut dyn FnMut(&mut [Sequence]) -> Result<Flow>;

pub struct Sorter<'a> {
    columns: &'a [Column],
    /// The number of values in a row.
    width: usize,
    keys: SmallVec<[Vec<Option<Atomic>>; 2]>,
    values: Vec<Sequence>,
    /// What the rows that are no longer in memory make of each column. Empty if there are none.
    promotions: Vec<Promotion>,
    meter: Meter,
    spilled: Option<Box<Spilled>>,
}

struct Spilled {
    tape: Tape,
    runs: Vec<Run>,
    rows: usize,
    /// Of each column, a key that all others must be comparable with.
    firsts: Vec<Option<Atomic>>,
}

/// Sorted rows. Each is its place in the run's input, its keys and its values.
struct Run {
    blocks: Vec<Block>,
    promotions: Vec<Promotion>,
}

impl<'a> Sorter<'a> {
    /// There is at least one column.
    #[inline]
    pub fn new(cx: &Cx, columns: &'a [Column], width: usize) -> Self {
        let keys = smallvec::smallvec![Vec::new(); columns.len()];
        Self {
            columns,
            width,
            keys,
            values: Vec::new(),
            promotions: Vec::new(),
            meter: Meter::new(cx),
            spilled: None,
        }
    }

    /// The number of rows in memory.
    #[inline]
    pub fn held(&self) -> usize {
        self.keys[0].len()
    }

    #[inline]
    pub fn push_key(&mut self, column: usize, key: Option<Atomic>) {
        self.meter.add_key(key.as_ref());
        self.keys[column].push(key);
    }

    /// Lets a key decide its column's type, even if its row is not kept.
    #[inline]
    pub fn note(&mut self, column: usize, key: &Atomic) {
        self.promotions.resize(self.columns.len(), Promotion::None);
        self.promotions[column] = self.promotions[column].max(Promotion::of(key));
    }

    #[inline]
    pub fn push_value(&mut self, value: Sequence) {
        self.meter.add(&value);
        self.values.push(value);
    }

    /// Follows the keys and the values of one row.
    #[inline]
    pub fn end_row(&mut self, cx: &Cx) -> Result<()> {
        if self.meter.is_full(self.values.len().max(self.held()))? { self.spill(cx) } else { Ok(()) }
    }

    /// Adds a row, for a sort by one key.
    pub fn push(&mut self, cx: &Cx, key: Atomic, values: impl IntoIterator<Item = Sequence>) -> Result<()> {
        self.push_key(0, Some(key));
        values.into_iter().for_each(|value| self.push_value(value));
        self.end_row(cx)
    }

    fn prepare(
        &self,
        cx: &Cx,
        keys: impl IntoIterator<Item = Vec<Option<Atomic>>>,
    ) -> Result<SmallVec<[(SortKeys, bool); 2]>> {
        let prepare = |(at, mut keys): (usize, Vec<Option<Atomic>>)| {
            if let Some(promotion) =
                self.promotions.get(at).filter(|promotion| **promotion != Promotion::None)
            {
                keys.iter_mut().for_each(|key| *key = key.take().map(|key| promotion.apply(key)));
            }
            self.columns[at].prepare(keys, cx.run.timezone())
        };
        keys.into_iter().enumerate().map(prepare).collect()
    }

    /// Drops the rows in memory that `is_beaten` by the one in the given place, and gives that row's keys.
    pub fn prune(
        &mut self,
        cx: &Cx,
        place: usize,
        is_beaten: impl Fn(&[Option<Atomic>], &[Option<Atomic>]) -> Result<bool>,
    ) -> Result<Vec<Option<Atomic>>> {
        let order: Vec<_> = SortKeys::sort(&self.prepare(cx, self.keys.clone())?).collect();
        let (keys, mut values) = (self.keys.iter_mut().map(take).collect::<Vec<_>>(), take(&mut self.values));
        let row = |row: usize| keys.iter().map(|column| column[row].clone()).collect::<SmallVec<[_; 2]>>();
        let (bar, mut kept) = (row(order[place]), order[..=place].to_vec());
        for &later in &order[place + 1..] {
            if !is_beaten(&row(later), &bar)? {
                kept.push(later);
            }
        }
        kept.sort_unstable();
        self.meter.empty();
        for kept in kept {
            row(kept).into_iter().enumerate().for_each(|(column, key)| self.push_key(column, key));
            for value in &mut values[kept * self.width..][..self.width] {
                self.push_value(take(value));
            }
        }
        Ok(bar.into_vec())
    }

    /// Writes the rows in memory as a run.
    #[cold]
    fn spill(&mut self, cx: &Cx) -> Result<()> {
        let mut spilled = match self.spilled.take() {
            Some(spilled) => spilled,
            None => Box::new(Spilled {
                tape: Tape::new(cx)?,
                runs: Vec::new(),
                rows: 0,
                firsts: vec![None; self.columns.len()],
            }),
        };
        spilled.rows += self.held();
        axml_xdm::hold(spilled.rows)?;
        self.promotions.resize(self.columns.len(), Promotion::None);
        for (at, keys) in self.keys.iter().enumerate() {
            let mut keys = keys.iter().flatten();
            let Some(first) = keys.next() else { continue };
            self.columns[at].compare(spilled.firsts[at].as_ref(), Some(first), cx.run.timezone())?;
            spilled.firsts[at] = Some(first.clone());
            self.promotions[at] = keys.chain([first]).map(Promotion::of).fold(self.promotions[at], Ord::max);
        }
        let run = self.write(cx, &mut spilled.tape)?;
        spilled.runs.push(run);
        self.spilled = Some(spilled);
        Ok(())
    }

    fn write(&mut self, cx: &Cx, tape: &mut Tape) -> Result<Run> {
        let (order, mut blocks) = (SortKeys::sort(&self.prepare(cx, self.keys.clone())?), Vec::new());
        for row in order {
            cx.tick()?;
            tape.write_key(Some(&row.into()))?;
            self.keys.iter().try_for_each(|keys| tape.write_key(keys[row].as_ref()))?;
            self.values[row * self.width..][..self.width].iter().try_for_each(|value| tape.write(value))?;
            blocks.extend(tape.cut(BLOCK));
        }
        blocks.extend(tape.cut(1));
        tape.flush()?;
        self.keys.iter_mut().for_each(Vec::clear);
        self.values.clear();
        self.meter.empty();
        Ok(Run { blocks, promotions: self.promotions.clone() })
    }

    /// Hands over the values of each row, in order.
    #[inline]
    pub fn finish(mut self, cx: &Cx, each: Rows) -> Result<Flow> {
        if self.spilled.is_some() {
            self.spill(cx)?;
        }
        if let Some(spilled) = self.spilled.take() {
            return self.merge(cx, *spilled, each);
        }
        let (keys, mut values) = (take(&mut self.keys), take(&mut self.values));
        let order = SortKeys::sort(&self.prepare(cx, keys)?);
        for row in order {
            cx.tick()?;
            go!(each(&mut values[row * self.width..][..self.width]));
        }
        Ok(Flow::More)
    }

    #[cold]
    fn merge(mut self, cx: &Cx, mut spilled: Spilled, each: Rows) -> Result<Flow> {
        let mut runs = take(&mut spilled.runs);
        for run in &mut runs {
            if run.promotions != self.promotions {
                *run = self.sort_again(cx, run, &mut spilled.tape)?;
            }
        }
        let (columns, width, tape, promotions) =
            (self.columns, self.width, &spilled.tape, &take(&mut self.promotions));
        drop(self);
        let mut heads = BinaryHeap::new();
        for (number, run) in runs.iter().enumerate() {
            let mut head = Box::new(Head::new(cx, columns, run, number));
            if head.advance(tape, promotions)?.is_some() {
                heads.push(head);
            }
        }
        let mut values = vec![Sequence::empty(); width];
        while let Some(mut head) = heads.peek_mut() {
            cx.tick()?;
            head.read_values(tape, &mut values)?;
            if head.advance(tape, promotions)?.is_none() {
                PeekMut::pop(head);
            }
            go!(each(&mut values));
        }
        Ok(Flow::More)
    }

    /// A later double can make a tie of two numbers that differed when their run was sorted.
    fn sort_again(&mut self, cx: &Cx, run: &Run, tape: &mut Tape) -> Result<Run> {
        let (mut head, mut rows) = (Head::new(cx, self.columns, run, 0), Vec::new());
        while let Some(place) = head.advance(tape, &self.promotions)? {
            let mut values = vec![Sequence::empty(); self.width];
            head.read_values(tape, &mut values)?;
            rows.push((place, head.keys.clone(), values));
        }
        rows.sort_unstable_by_key(|(place, ..)| *place);
        for (_, keys, values) in rows {
            self.keys.iter_mut().zip(keys).for_each(|(column, key)| column.push(key));
            self.values.extend(values);
        }
        self.write(cx, tape)
    }
}

/// The next row of a run, with its keys read and its values not yet.
struct Head<'a> {
    columns: &'a [Column],
    timezone: i16,
    /// The number of the run, which decides ties.
    number: usize,
    keys: SmallVec<[Option<Atomic>; 2]>,
    blocks: std::slice::Iter<'a, Block>,
    block: Vec<u8>,
    unread: usize,
}

impl<'a> Head<'a> {
    fn new(cx: &Cx, columns: &'a [Column], run: &'a Run, number: usize) -> Self {
        let (timezone, keys) = (cx.run.timezone(), smallvec::smallvec![None; columns.len()]);
        Self { columns, timezone, number, keys, blocks: run.blocks.iter(), block: Vec::new(), unread: 0 }
    }

    /// Reads the keys of the next row, if there is one, and gives its place in the run's input.
    fn advance(&mut self, tape: &Tape, promotions: &[Promotion]) -> Result<Option<i64>> {
        if self.unread == 0 {
            let Some(&block) = self.blocks.next() else { return Ok(None) };
            tape.load(block, &mut self.block)?;
            self.unread = self.block.len();
        }
        let mut bytes = &self.block[self.block.len() - self.unread..];
        let place = tape.read_key(&mut bytes)?.and_then(|place| place.as_i64());
        for (key, promotion) in self.keys.iter_mut().zip(promotions) {
            *key = tape.read_key(&mut bytes)?.map(|key| promotion.apply(key));
        }
        self.unread = bytes.len();
        Ok(place)
    }

    fn read_values(&mut self, tape: &Tape, values: &mut [Sequence]) -> Result<()> {
        let mut bytes = &self.block[self.block.len() - self.unread..];
        for value in values {
            *value = tape.read(&mut bytes)?;
        }
        self.unread = bytes.len();
        Ok(())
    }
}

/// The row that comes first is the greatest. Types were checked when the runs were written.
impl Ord for Head<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let keys = self.columns.iter().zip(self.keys.iter().zip(&other.keys));
        let mut orders =
            keys.filter_map(|(column, (a, b))| column.compare(a.as_ref(), b.as_ref(), self.timezone).ok());
        orders.find(|order| order.is_ne()).unwrap_or_else(|| self.number.cmp(&other.number)).reverse()
    }
}

impl PartialOrd for Head<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Head<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Head<'_> {}
