//! Joins on equal keys. Both sides are kept by key, and the query is run on the rows that a change meets.

use axml_xdm::{AtomicType, Result, Sequence, Str};
use axml_xquery::Inputs;
use foldhash::{HashMap, HashSet};

use super::Operator;
use crate::program::Program;
use crate::{Bag, Cell, Row, carry, refusal};

const KEYS: usize = 0;
const VALUE: usize = 1;

/// How the result for an outer row depends on the inner rows with its keys.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Mode {
    /// Each pair adds its own part.
    Pairs,
    /// On all of them together, as in a count or a negation.
    Together,
    /// On which ones there are, however often each.
    Presence,
}

/// Rows of keys and an item.
pub(crate) struct Side {
    pub input: Operator,
    /// No row of the other side may meet two of these, or their order or identity would matter.
    pub unique: bool,
    by_key: HashMap<Str, Bag>,
}

impl Side {
    fn absorb(&mut self, change: &Bag, other_is_unique: bool) -> Result<()> {
        let several = || refusal("a record has several partners, whose order or identity matters");
        for (row, count) in change.iter() {
            let is_text = |key: &Cell| matches!(key, Cell::Atom(AtomicType::String | AtomicType::Untyped, _));
            if !row.column(KEYS).iter().all(is_text) {
                return Err(refusal("the key of a join is not text"));
            }
            let keys = keys([(row, count)]);
            if other_is_unique && keys.len() > 1 {
                return Err(several());
            }
            for key in keys {
                let rows = self.by_key.entry(key.clone()).or_default();
                rows.add(row.clone(), count);
                if rows.is_empty() {
                    self.by_key.remove(key);
                }
            }
        }
        let crowded = |rows: &Bag| rows.iter().map(|(_, count)| count).sum::<i64>() > 1;
        match self.unique
            && keys(change.iter()).into_iter().filter_map(|key| self.by_key.get(key)).any(crowded)
        {
            true => Err(several()),
            false => Ok(()),
        }
    }

    /// The rows that share a key with any of these.
    fn meeting<'a>(&self, rows: impl IntoIterator<Item = (&'a Row, i64)>) -> Bag {
        let mut met = Bag::default();
        for (row, count) in keys(rows).into_iter().filter_map(|key| self.by_key.get(key)).flat_map(Bag::iter)
        {
            if met.count(row) == 0 {
                met.add(row.clone(), count);
            }
        }
        met
    }
}

fn keys<'a>(rows: impl IntoIterator<Item = (&'a Row, i64)>) -> HashSet<&'a Str> {
    rows.into_iter().flat_map(|(row, _)| row.column(KEYS)).map(Cell::text).collect()
}

/// The items of rows, each at `most` so often.
fn items<'a>(rows: impl Iterator<Item = (&'a Row, i64)> + Clone, most: i64) -> Result<Sequence> {
    carry::items(rows.flat_map(|(row, count)| (0..count.min(most)).flat_map(|_| row.column(VALUE))))
}

pub(crate) struct Join {
    /// The outer side, then the inner one, as in the parameters of `query`.
    pub sides: [Side; 2],
    pub mode: Mode,
    query: Program,
}

impl Join {
    pub fn new(inputs: [Operator; 2], mode: Mode, query: Program) -> Self {
        Self {
            sides: inputs.map(|input| Side { input, unique: false, by_key: HashMap::default() }),
            mode,
            query,
        }
    }

    /// First the inner change against the old outer rows, then the outer change against the new inner ones.
    pub(super) fn apply(&mut self, inputs: &Inputs, feeds: &mut [Bag]) -> Result<Bag> {
        let Self { sides: [outer, inner], mode, query } = self;
        let (outer_change, inner_change) =
            (outer.input.apply(inputs, feeds)?, inner.input.apply(inputs, feeds)?);
        let mut change = Bag::default();
        let mut run = |outer: &Bag, outer_sign, inner: &Bag, inner_sign, count| {
            let is_idle = outer.signed(outer_sign).next().is_none()
                || *mode == Mode::Pairs && inner.signed(inner_sign).next().is_none();
            if is_idle {
                return Ok(());
            }
            let most = if *mode == Mode::Presence { 1 } else { i64::MAX };
            let sides =
                vec![items(outer.signed(outer_sign), i64::MAX)?, items(inner.signed(inner_sign), most)?];
            query.run(inputs, sides, count, &mut change)
        };
        let met = outer.meeting(inner_change.iter());
        if *mode == Mode::Pairs {
            [-1, 1].into_iter().try_for_each(|sign| run(&met, 1, &inner_change, sign, sign))?;
            inner.absorb(&inner_change, outer.unique)?;
        } else {
            run(&met, 1, &inner.meeting(met.iter()), 1, -1)?;
            inner.absorb(&inner_change, outer.unique)?;
            run(&met, 1, &inner.meeting(met.iter()), 1, 1)?;
        }
        for sign in [-1, 1] {
            run(&outer_change, sign, &inner.meeting(outer_change.signed(sign)), 1, sign)?;
        }
        outer.absorb(&outer_change, inner.unique)?;
        Ok(change)
    }
}
