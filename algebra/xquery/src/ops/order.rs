//! `order by`. Where only the first tuples are wanted, the others are dropped as they come.

use axml_xdm::{Atomic, Result};
use smallvec::SmallVec;

use super::At;
use super::tuples::{Input, Next};
use crate::runtime::{BoxOp, Cx, Flow, Slot, Wanted};
use crate::spill::{Column, Sorter};

/// The fewest tuples that gather between two prunings.
const SLACK: usize = 128;

/// What is known of the number of sorted tuples that can matter.
pub enum Limit {
    None,
    /// A `count` clause passes those whose number is at most this value.
    Count(BoxOp),
    /// Each tuple adds an item to the result, so no more are needed than items are wanted.
    EachYields,
    /// The same of each tuple for which this is not empty. The others add nothing.
    YieldsIf(BoxOp),
}

pub struct Order {
    pub keys: Vec<BoxOp>,
    pub columns: Vec<Column>,
    /// The variables that differ between tuples and are read later.
    pub kept: Vec<Slot>,
    pub limit: Limit,
}

impl Order {
    pub fn run(&self, cx: &Cx, wanted: Wanted, input: Input, next: Next) -> Result<Flow> {
        let mut sorter = Sorter::new(cx, &self.columns, self.kept.len());
        match self.needed(cx, wanted).filter(|needed| (1..1 << 32).contains(needed)) {
            Some(needed) => self.gather_first(cx, needed, input, &mut sorter)?,
            None => input(&mut || {
                for (at, (key, column)) in self.keys.iter().zip(&self.columns).enumerate() {
                    sorter.push_key(at, key.atom(cx).at(&column.span)?);
                }
                self.keep(cx, &mut sorter)
            })?,
        };
        sorter.finish(cx, &mut |values| {
            self.kept.iter().zip(values).for_each(|(slot, value)| cx.frame.set(*slot, std::mem::take(value)));
            next()
        })
    }

    #[inline]
    fn keep(&self, cx: &Cx, sorter: &mut Sorter) -> Result<Flow> {
        for slot in &self.kept {
            sorter.push_value(cx.frame.get(*slot).value()?);
        }
        sorter.end_row(cx).map(|()| Flow::More)
    }

    fn needed(&self, cx: &Cx, wanted: Wanted) -> Option<usize> {
        match &self.limit {
            Limit::None => None,
            // An error is left for the clause to raise.
            Limit::Count(bound) => bound.atom(cx).ok()??.as_i64()?.try_into().ok(),
            Limit::EachYields | Limit::YieldsIf(_) => wanted(),
        }
    }

    /// Keeps at least the first `needed` tuples. Most others cost one comparison with the last of those.
    fn gather_first(&self, cx: &Cx, needed: usize, input: Input, sorter: &mut Sorter) -> Result<Flow> {
        let (mut bar, mut keys) = (Vec::new(), SmallVec::<[_; 2]>::new());
        let mut prune_at = 2 * needed + SLACK;
        input(&mut || {
            keys.clear();
            for (at, (key, column)) in self.keys.iter().zip(&self.columns).enumerate() {
                let key = key.atom(cx).at(&column.span)?;
                key.iter().for_each(|key| sorter.note(at, key));
                keys.push(key);
            }
            if !bar.is_empty() && self.is_beaten(cx, &keys, &bar)? {
                return Ok(Flow::More);
            }
            if let Limit::YieldsIf(result) = &self.limit {
                match result.exists(cx) {
                    Ok(true) => {}
                    Ok(false) => return Ok(Flow::More),
                    // The error stands only if the tuple is reached, so it pushes no other out.
                    Err(_) => prune_at = usize::MAX,
                }
            }
            keys.drain(..).enumerate().for_each(|(at, key)| sorter.push_key(at, key));
            self.keep(cx, sorter)?;
            if sorter.held() >= prune_at {
                bar = sorter.prune(cx, needed - 1, |keys, bar| self.is_beaten(cx, keys, bar))?;
                prune_at = 2 * sorter.held() + SLACK;
            }
            Ok(Flow::More)
        })
    }

    /// Whether a tuple is sure to come after another. If their keys are equal, it is the later one.
    #[inline]
    fn is_beaten(&self, cx: &Cx, keys: &[Option<Atomic>], by: &[Option<Atomic>]) -> Result<bool> {
        for (column, (key, other)) in self.columns.iter().zip(keys.iter().zip(by)) {
            let (key, other) = (key.as_ref(), other.as_ref());
            let order = column.compare(key, other, cx.run.timezone())?;
            if order.is_lt() || key.zip(other).is_some_and(|(key, other)| hangs_on_promotion(key, other)) {
                return Ok(false);
            } else if order.is_gt() {
                break;
            }
        }
        Ok(true)
    }
}

/// Whether a float or a double among the keys still to come could change how two numbers compare.
#[inline]
fn hangs_on_promotion(a: &Atomic, b: &Atomic) -> bool {
    let is_double = |key: &Atomic| matches!(key, Atomic::Double(_));
    a.is_numeric() && !is_double(a) && !is_double(b) && a.as_f32() == b.as_f32() && a != b
}
