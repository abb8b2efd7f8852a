//! Groups, and aggregates over a whole input.

use axml_xdm::{Item, Result, Sequence};
use axml_xquery::Inputs;
use foldhash::HashMap;
use indexmap::IndexSet;

use super::Operator;
use super::aggregate::{Accumulator, Aggregate, Uniform};
use crate::program::Program;
use crate::{Bag, Cell, refusal};

/// Runs `finish` again, and adds to `change` how its rows differ from the `last` ones.
fn refresh(
    finish: &Program,
    inputs: &Inputs,
    arguments: Option<Vec<Sequence>>,
    last: &mut Bag,
    change: &mut Bag,
) -> Result<()> {
    change.subtract(&std::mem::take(last));
    if let Some(arguments) = arguments {
        finish.run(inputs, arguments, 1, last)?;
    }
    change.absorb(last.clone());
    Ok(())
}

type Key = Vec<Option<Cell>>;

struct Members {
    count: i64,
    accumulators: Vec<Accumulator>,
    rows: Bag,
}

/// Its input has a column for each key, and then one for each aggregate. So do the parameters of `finish`.
pub(crate) struct Group {
    pub input: Operator,
    keys: Vec<Uniform>,
    aggregates: Vec<Aggregate>,
    finish: Program,
    groups: HashMap<Key, Members>,
}

impl Group {
    pub fn new(input: Operator, keys: usize, aggregates: Vec<Aggregate>, finish: Program) -> Self {
        Self { input, keys: vec![Uniform::default(); keys], aggregates, finish, groups: HashMap::default() }
    }

    pub(super) fn apply(&mut self, inputs: &Inputs, feeds: &mut [Bag]) -> Result<Bag> {
        let mut touched = IndexSet::<Key, foldhash::fast::RandomState>::default();
        for (row, count) in self.input.apply(inputs, feeds)?.iter() {
            let key = self.keys.iter_mut().enumerate().map(|(number, uniform)| match row.column(number) {
                [] => Ok(None),
                [cell] => uniform.admit(cell).map(|()| Some(cell.clone())),
                _ => Err(refusal("a grouping key has several values")),
            });
            let key: Key = key.collect::<Result<_>>()?;
            let members = self.groups.entry(key.clone()).or_insert_with(|| Members {
                count: 0,
                accumulators: self.aggregates.iter().copied().map(Accumulator::new).collect(),
                rows: Bag::default(),
            });
            members.count += count;
            for (accumulator, number) in members.accumulators.iter_mut().zip(key.len()..) {
                accumulator.add(row.column(number), count)?;
            }
            touched.insert(key);
        }
        let mut change = Bag::default();
        for key in touched {
            let Some(mut members) = self.groups.remove(&key) else { continue };
            let keys = key.iter().map(|cell| cell.iter().map(|cell| cell.value().map(Item::from)).collect());
            let arguments = keys.chain(members.accumulators.iter().map(Accumulator::value));
            let arguments = (members.count > 0).then(|| arguments.collect()).transpose()?;
            refresh(&self.finish, inputs, arguments, &mut members.rows, &mut change)?;
            if members.count > 0 {
                self.groups.insert(key, members);
            }
        }
        Ok(change)
    }
}

/// An expression over aggregates, each of its own input.
pub(crate) struct Summary {
    pub columns: Vec<(Operator, Accumulator)>,
    finish: Program,
    rows: Option<Bag>,
}

impl Summary {
    pub fn new(columns: Vec<(Operator, Aggregate)>, finish: Program) -> Self {
        let columns = columns.into_iter().map(|(input, aggregate)| (input, Accumulator::new(aggregate)));
        Self { columns: columns.collect(), finish, rows: None }
    }

    pub(super) fn apply(&mut self, inputs: &Inputs, feeds: &mut [Bag]) -> Result<Bag> {
        let (mut due, mut change) = (self.rows.is_none(), Bag::default());
        for (input, accumulator) in &mut self.columns {
            for (row, count) in input.apply(inputs, feeds)?.iter() {
                accumulator.add(row.column(0), count)?;
                due = true;
            }
        }
        if due {
            let arguments = self.columns.iter().map(|(_, accumulator)| accumulator.value());
            let (arguments, rows) = (arguments.collect::<Result<_>>()?, self.rows.get_or_insert_default());
            refresh(&self.finish, inputs, Some(arguments), rows, &mut change)?;
        }
        Ok(change)
    }
}
