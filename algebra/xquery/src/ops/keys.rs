//! A table of keys that answers general comparisons: by hash for equal strings, by binary search for
//! numbers, dates and ordered strings, and by trying every key where types are mixed.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::ops::Range;
use std::sync::OnceLock;

use axml_xdm::{
    Atomic, AtomicType, Collation, Comparison, Result, StaticContext, Str, general_compare, order,
    parse_double,
};
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::runtime::Cx;

/// The index of the item that a key belongs to.
pub type Row = u32;

pub struct Keys {
    /// In the order of their rows.
    entries: Vec<(Atomic, Row)>,
    kinds: Kinds,
    by_text: OnceLock<HashMap<Str, SmallVec<[Row; 4]>>>,
    by_number: OnceLock<Option<Sorted<f64>>>,
    by_order: OnceLock<Sorted<Atomic>>,
}

/// Whether comparing a value as a double gives the language's answer.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Precision {
    /// It makes any comparison one of doubles.
    #[default]
    Double,
    /// A double holds it exactly.
    SmallInteger,
    Decimal,
    NotComparable,
}

impl Precision {
    fn of(value: &Atomic) -> Self {
        match value {
            Atomic::Double(_) | Atomic::Untyped(_) => Self::Double,
            Atomic::Integer(n) if n.unsigned_abs() < 1 << 53 => Self::SmallInteger,
            Atomic::Integer(_) | Atomic::OtherInteger(..) | Atomic::Decimal(_) => Self::Decimal,
            _ => Self::NotComparable,
        }
    }
}

/// What all the keys of a table have in common.
#[derive(Default)]
pub struct Kinds {
    first: Option<AtomicType>,
    differ: bool,
    not_all_text: bool,
    not_all_numbers: bool,
    /// The least exact key.
    precision: Precision,
}

/// How to find the keys that match one probe.
pub enum Way<'a> {
    Hash(&'a str),
    /// Among the keys as doubles, if all can be read so.
    Number(f64),
    Order,
    TryEach,
}

impl Kinds {
    #[inline]
    pub fn add(&mut self, key: &Atomic) {
        self.differ |= *self.first.get_or_insert(key.kind()) != key.kind();
        self.not_all_text |= !is_text(key);
        self.not_all_numbers |= !key.is_numeric();
        self.precision = self.precision.max(Precision::of(key));
    }

    #[inline]
    pub fn way<'a>(&self, op: Comparison, probe: &'a Atomic, statics: &StaticContext) -> Way<'a> {
        let text = probe.as_str().filter(|_| !self.not_all_text && is_text(probe));
        let are_numbers = || {
            Precision::of(probe).max(self.precision) != Precision::NotComparable
                && (probe.is_numeric() || !self.not_all_numbers)
        };
        match text {
            _ if op == Comparison::Ne => Way::TryEach,
            Some(_) if !statics.default_collation.is_codepoint() => Way::TryEach,
            Some(text) if op == Comparison::Eq => Way::Hash(text),
            Some(_) => Way::Order,
            None if are_numbers() => as_double(probe).map_or(Way::TryEach, Way::Number),
            None if is_instant(probe) && !self.differ && self.first == Some(probe.kind()) => Way::Order,
            None => Way::TryEach,
        }
    }
}

struct Sorted<K> {
    keys: Vec<K>,
    rows: Vec<Row>,
    /// Where each key is among the entries.
    entries: Vec<u32>,
}

impl<K> Sorted<K> {
    fn new(mut keys: Vec<(K, u32)>, entries: &[(Atomic, Row)], compare: impl Fn(&K, &K) -> Ordering) -> Self {
        keys.sort_by(|a, b| compare(&a.0, &b.0));
        let rows = keys.iter().map(|(_, entry)| entries[*entry as usize].1).collect();
        let (keys, entries) = keys.into_iter().unzip();
        Self { keys, rows, entries }
    }

    /// The keys for which `key op probe` holds. `compare` orders a key against the probe.
    fn range(&self, op: Comparison, compare: impl Fn(&K) -> Ordering) -> Range<usize> {
        let below = || self.keys.partition_point(|key| compare(key).is_lt());
        let through = || self.keys.partition_point(|key| compare(key).is_le());
        match op {
            Comparison::Lt => 0..below(),
            Comparison::Le => 0..through(),
            Comparison::Gt => through()..self.keys.len(),
            Comparison::Ge => below()..self.keys.len(),
            Comparison::Eq | Comparison::Ne => below()..through(),
        }
    }
}

fn is_text(value: &Atomic) -> bool {
    matches!(value, Atomic::Untyped(_) | Atomic::String(_))
}

pub fn as_double(value: &Atomic) -> Option<f64> {
    if let Atomic::Untyped(text) = value { parse_double(text) } else { value.as_f64() }
}

impl Keys {
    pub fn new(entries: Vec<(Atomic, Row)>) -> Self {
        let mut kinds = Kinds::default();
        entries.iter().for_each(|(key, _)| kinds.add(key));
        Self {
            kinds,
            by_text: OnceLock::new(),
            by_number: OnceLock::new(),
            by_order: OnceLock::new(),
            entries,
        }
    }

    /// Whether no row has two keys.
    pub fn has_one_per_row(&self) -> bool {
        self.entries.is_sorted_by(|a, b| a.1 < b.1)
    }

    /// The row of each key for which `key op probe` holds, in any order. Rows past `enough` may be left out.
    #[inline]
    pub fn rows(
        &self,
        cx: &Cx,
        op: Comparison,
        probe: &Atomic,
        statics: &StaticContext,
        enough: usize,
    ) -> Result<Cow<'_, [Row]>> {
        match self.kinds.way(op, probe, statics) {
            Way::Hash(text) => return Ok(self.by_text().get(text).map_or(&[][..], |rows| rows).into()),
            Way::Number(number) => {
                if let Some(sorted) = self.by_number() {
                    let compare = |key: &f64| key.partial_cmp(&number).unwrap_or(Ordering::Equal);
                    if number.is_nan() {
                        return Ok(Cow::default());
                    }
                    let (ours, theirs) = (self.kinds.precision, Precision::of(probe));
                    if ours.min(theirs) == Precision::Double || ours.max(theirs) != Precision::Decimal {
                        return Ok(sorted.rows[sorted.range(op, compare)].into());
                    }
                    // Different decimals can round to one double.
                    let (loose, tied) = (sorted.range(op, compare), sorted.range(Comparison::Eq, compare));
                    let near = &sorted.entries[loose.start.min(tied.start)..loose.end.max(tied.end)];
                    return self.try_each(
                        cx,
                        op,
                        probe,
                        statics,
                        enough,
                        near.iter().map(|&entry| entry as usize),
                    );
                }
            }
            Way::Order => {
                let zone = cx.run.timezone();
                let sorted = self.by_order(zone);
                return Ok(sorted.rows[sorted.range(op, |key| total_order(key, probe, zone))].into());
            }
            Way::TryEach => {}
        }
        self.try_each(cx, op, probe, statics, enough, 0..self.entries.len())
    }

    fn try_each(
        &self,
        cx: &Cx,
        op: Comparison,
        probe: &Atomic,
        statics: &StaticContext,
        enough: usize,
        entries: impl Iterator<Item = usize>,
    ) -> Result<Cow<'_, [Row]>> {
        cx.tick()?;
        let mut rows = Vec::new();
        for (key, row) in entries.map(|entry| &self.entries[entry]) {
            if general_compare(op, key, probe, statics, cx.run.timezone())? {
                rows.push(*row);
                if rows.len() >= enough {
                    break;
                }
            }
        }
        Ok(rows.into())
    }

    fn by_text(&self) -> &HashMap<Str, SmallVec<[Row; 4]>> {
        self.by_text.get_or_init(|| {
            let mut table: HashMap<Str, SmallVec<_>> =
                HashMap::with_capacity_and_hasher(self.entries.len(), Default::default());
            for (key, row) in &self.entries {
                table.entry(key.to_str()).or_default().push(*row);
            }
            table
        })
    }

    /// `None` if some text is not a number, which the comparison with that key must report.
    fn by_number(&self) -> Option<&Sorted<f64>> {
        let build = || {
            let numbers =
                self.entries.iter().zip(0..).map(|((key, _), entry)| Some((as_double(key)?, entry)));
            let mut numbers: Vec<_> = numbers.collect::<Option<_>>()?;
            numbers.retain(|(number, _)| !number.is_nan());
            Some(Sorted::new(numbers, &self.entries, f64::total_cmp))
        };
        self.by_number.get_or_init(build).as_ref()
    }

    /// The keys are all text, or all instants of one type.
    fn by_order(&self, timezone: i16) -> &Sorted<Atomic> {
        self.by_order.get_or_init(|| {
            let keys = self.entries.iter().map(|(key, _)| key.clone()).zip(0..).collect();
            Sorted::new(keys, &self.entries, |a, b| total_order(a, b, timezone))
        })
    }
}

fn is_instant(value: &Atomic) -> bool {
    matches!(value.kind(), AtomicType::Date | AtomicType::DateTime | AtomicType::Time)
}

pub fn total_order(a: &Atomic, b: &Atomic, timezone: i16) -> Ordering {
    order(a, b, &Collation::Codepoint, timezone).ok().flatten().unwrap_or(Ordering::Equal)
}
