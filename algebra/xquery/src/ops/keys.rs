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
    all_text: bool,
    all_numbers: bool,
    /// The least exact key.
    precision: Precision,
    by_text: OnceLock<HashMap<Str, SmallVec<[Row; 4]>>>,
    by_number: OnceLock<Option<Sorted<f64>>>,
    by_order: OnceLock<Option<Sorted<Atomic>>>,
}

/// Whether comparing a value as a double gives the language's answer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Precision {
    /// It makes any comparison one of doubles.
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

fn as_double(value: &Atomic) -> Option<f64> {
    if let Atomic::Untyped(text) = value { parse_double(text) } else { value.as_f64() }
}

impl Keys {
    pub fn new(entries: Vec<(Atomic, Row)>) -> Self {
        let keys = || entries.iter().map(|(key, _)| key);
        Self {
            all_text: keys().all(is_text),
            all_numbers: keys().all(Atomic::is_numeric),
            precision: keys().map(Precision::of).max().unwrap_or(Precision::Double),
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
        let by_code_point = statics.default_collation.is_codepoint();
        let texts = self.all_text && is_text(probe);
        let precision = Precision::of(probe);
        if op == Comparison::Ne || texts && !by_code_point {
            return self.try_each(cx, op, probe, statics, enough, 0..self.entries.len());
        }
        if let (true, Comparison::Eq, Some(text)) = (texts, op, probe.as_str()) {
            return Ok(self.by_text().get(text).map_or(&[][..], |rows| rows).into());
        }
        if precision.max(self.precision) != Precision::NotComparable
            && (probe.is_numeric() || self.all_numbers)
            && let Some(number) = as_double(probe)
            && let Some(sorted) = self.by_number()
        {
            let compare = |key: &f64| key.partial_cmp(&number).unwrap_or(Ordering::Equal);
            if number.is_nan() {
                return Ok(Cow::default());
            }
            if precision.min(self.precision) == Precision::Double
                || precision.max(self.precision) != Precision::Decimal
            {
                return Ok(sorted.rows[sorted.range(op, compare)].into());
            }
            // Different decimals can round to one double.
            let (loose, tied) = (sorted.range(op, compare), sorted.range(Comparison::Eq, compare));
            let candidates = &sorted.entries[loose.start.min(tied.start)..loose.end.max(tied.end)];
            return self.try_each(
                cx,
                op,
                probe,
                statics,
                enough,
                candidates.iter().map(|&entry| entry as usize),
            );
        }
        let zone = cx.run.timezone();
        if (texts
            || self.entries.first().is_some_and(|(key, _)| is_instant(key) && key.kind() == probe.kind()))
            && let Some(sorted) = self.by_order(zone)
        {
            return Ok(sorted.rows[sorted.range(op, |key| total_order(key, probe, zone))].into());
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

    /// `None` unless the keys are all text, or all instants of one type.
    fn by_order(&self, timezone: i16) -> Option<&Sorted<Atomic>> {
        let build = || {
            let keys = self.entries.iter().map(|(key, _)| key);
            (self.all_text || keys.clone().all(|key| key.kind() == self.entries[0].0.kind())).then(|| {
                Sorted::new(keys.cloned().zip(0..).collect(), &self.entries, |a, b| {
                    total_order(a, b, timezone)
                })
            })
        };
        self.by_order.get_or_init(build).as_ref()
    }
}

fn is_instant(value: &Atomic) -> bool {
    matches!(value.kind(), AtomicType::Date | AtomicType::DateTime | AtomicType::Time)
}

fn total_order(a: &Atomic, b: &Atomic, timezone: i16) -> Ordering {
    order(a, b, &Collation::Codepoint, timezone).ok().flatten().unwrap_or(Ordering::Equal)
}
