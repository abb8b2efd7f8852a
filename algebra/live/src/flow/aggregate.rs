//! Aggregates that take values out as well as in, and always equal a pass over the values in order.

use std::cmp::Ordering;
use std::collections::BTreeMap;

use axml_xdm::{
    Arithmetic, Atomic, AtomicType, Collation, Item, Result, Sequence, arithmetic, sort_order, text_to_double,
};

use crate::{Cell, refusal};

/// Whole numbers add exactly as doubles, in any order, while their magnitudes total less than this.
const EXACT: i128 = 1 << 53;
/// Longer decimals might be rounded as they are added.
const MAX_DECIMAL_TEXT: usize = 24;
const INEXACT: &str = "the rounding of a sum depends on the order of its terms";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Aggregate {
    /// Its values are counts, as are those of the next two.
    Count,
    Exists,
    Empty,
    Sum,
    Average,
    Min,
    Max,
}

/// Admits values that are equal only if they are written alike, so that which came first cannot matter.
#[derive(Clone, Default)]
pub(super) struct Uniform(Option<AtomicType>);

impl Uniform {
    pub fn admit(&mut self, cell: &Cell) -> Result<()> {
        use AtomicType::*;
        let admitted = match cell {
            Cell::Atom(kind, text) if *self.0.get_or_insert(*kind) == *kind => match kind {
                String | Untyped | Integer | Decimal | Boolean => true,
                Double => *text != "-0" && *text != "NaN",
                Date => text.len() == "2000-01-01".len(),
                DateTime => text.ends_with('Z'),
                _ => false,
            },
            _ => false,
        };
        admitted
            .then_some(())
            .ok_or_else(|| refusal("equal values may differ in type or in how they are written"))
    }
}

/// A value among others that [`Uniform`] has admitted.
struct Ranked(Atomic);

impl Ord for Ranked {
    fn cmp(&self, other: &Self) -> Ordering {
        sort_order(&self.0, &other.0, &Collation::Codepoint, 0).unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Ranked {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Ranked {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Ranked {}

pub(crate) struct Accumulator {
    aggregate: Aggregate,
    values: i64,
    doubles: i64,
    decimals: i64,
    /// The total of the integers and doubles, and of their magnitudes.
    whole: i128,
    magnitude: i128,
    /// The total of the decimals.
    fractional: Atomic,
    uniform: Uniform,
    ranked: BTreeMap<Ranked, i64>,
}

impl Accumulator {
    pub fn new(aggregate: Aggregate) -> Self {
        let (values, doubles, decimals, whole, magnitude, uniform, ranked) = Default::default();
        let fractional = Atomic::Integer(0);
        Self { aggregate, values, doubles, decimals, whole, magnitude, fractional, uniform, ranked }
    }

    pub fn add(&mut self, cells: &[Cell], count: i64) -> Result<()> {
        for cell in cells {
            self.values += count;
            let value = match cell {
                Cell::Atom(AtomicType::Untyped, text) => Atomic::Double(text_to_double(text)?),
                _ => cell.value()?,
            };
            match self.aggregate {
                Aggregate::Min | Aggregate::Max => self.rank(value, count)?,
                _ => self.total(&value, cell.text(), count)?,
            }
        }
        Ok(())
    }

    fn rank(&mut self, value: Atomic, count: i64) -> Result<()> {
        self.uniform.admit(&Cell::Atom(value.kind(), value.to_str()))?;
        let left = self.ranked.remove(&Ranked(value.clone())).unwrap_or(0) + count;
        self.ranked.extend((left != 0).then_some((Ranked(value), left)));
        Ok(())
    }

    fn total(&mut self, value: &Atomic, text: &str, count: i64) -> Result<()> {
        let whole = match *value {
            Atomic::Integer(whole) => whole,
            Atomic::Double(real)
                if real.fract() == 0.0
                    && real.abs() < EXACT as f64
                    && real.to_bits() != (-0.0f64).to_bits() =>
            {
                self.doubles += count;
                real as i64
            }
            Atomic::Decimal(_) if text.len() <= MAX_DECIMAL_TEXT => {
                self.decimals += count;
                let term = arithmetic(Arithmetic::Multiply, value, &Atomic::Integer(count), 0)?;
                self.fractional = arithmetic(Arithmetic::Add, &self.fractional, &term, 0)?;
                0
            }
            _ => return Err(refusal(INEXACT)),
        };
        self.whole += i128::from(whole) * i128::from(count);
        self.magnitude += i128::from(whole).abs() * i128::from(count);
        Ok(())
    }

    fn sum(&self) -> Result<Atomic> {
        if self.magnitude >= EXACT || self.doubles > 0 && self.decimals > 0 {
            return Err(refusal(INEXACT));
        }
        let whole = Atomic::Integer(self.whole as i64);
        match (self.doubles, self.decimals) {
            (0, 0) => Ok(whole),
            (0, _) => arithmetic(Arithmetic::Add, &whole, &self.fractional, 0),
            _ => Ok(Atomic::Double(self.whole as f64)),
        }
    }

    pub fn value(&self) -> Result<Sequence> {
        let value = match self.aggregate {
            Aggregate::Count | Aggregate::Sum => Some(self.sum()?),
            Aggregate::Exists => Some(Atomic::Boolean(self.whole > 0)),
            Aggregate::Empty => Some(Atomic::Boolean(self.whole == 0)),
            Aggregate::Average if self.values == 0 => None,
            Aggregate::Average => {
                Some(arithmetic(Arithmetic::Divide, &self.sum()?, &Atomic::Integer(self.values), 0)?)
            }
            Aggregate::Min => self.ranked.keys().next().map(|least| least.0.clone()),
            Aggregate::Max => self.ranked.keys().next_back().map(|greatest| greatest.0.clone()),
        };
        Ok(value.into_iter().map(Item::from).collect())
    }
}
