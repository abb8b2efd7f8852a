//! Durations: a number of months and a number of nanoseconds.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::lexical::{eat, take_digits, take_nanos, write_nanos};
use crate::{AtomicType, Error, Result};

/// The nanoseconds in a second.
pub const SECOND: i128 = 1_000_000_000;

/// A duration. Its two parts never have opposite signs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Duration {
    months: i32,
    seconds: i64,
    nanos: i32,
}

impl Duration {
    /// So many months and nanoseconds, or `FODT0002`.
    pub fn new(months: i128, nanos: i128) -> Result<Self> {
        match (i32::try_from(months), i64::try_from(nanos / SECOND)) {
            (Ok(months), Ok(seconds)) => Ok(Self { months, seconds, nanos: (nanos % SECOND) as i32 }),
            _ => Err(Self::overflow()),
        }
    }

    pub(crate) fn overflow() -> Error {
        Error::new("FODT0002", "the duration is too long")
    }

    /// A timezone's offset.
    pub fn from_minutes(minutes: i16) -> Self {
        Self { seconds: i64::from(minutes) * 60, ..Self::default() }
    }

    /// The years and months, in months.
    pub fn months(self) -> i64 {
        self.months.into()
    }

    /// The days and smaller units, in nanoseconds.
    pub fn nanos(self) -> i128 {
        i128::from(self.seconds) * SECOND + i128::from(self.nanos)
    }

    /// The parts that a type has.
    pub(crate) fn restrict(self, kind: AtomicType) -> Self {
        match kind {
            AtomicType::YearMonthDuration => Self { seconds: 0, nanos: 0, ..self },
            AtomicType::DayTimeDuration => Self { months: 0, ..self },
            _ => self,
        }
    }

    /// `None` if the text is malformed, and an error if the value is too large.
    pub(crate) fn parse(kind: AtomicType, mut text: &str) -> Option<Result<Self>> {
        let sign = if eat(&mut text, '-') { -1 } else { 1 };
        let text = text.strip_prefix('P').filter(|text| !text.is_empty() && !text.ends_with('T'))?;
        let (mut date, mut time) = text.split_once('T').unwrap_or((text, ""));
        let months = take_units(&mut date, &[('Y', 12), ('M', 1)]);
        let days = take_units(&mut date, &[('D', 86_400 * SECOND)]);
        let clock = take_units(&mut time, &[('H', 3600 * SECOND), ('M', 60 * SECOND), ('S', SECOND)]);
        let fits = match kind {
            AtomicType::YearMonthDuration => days.or(clock).is_none(),
            AtomicType::DayTimeDuration => months.is_none(),
            _ => true,
        };
        let nanos = days.unwrap_or(0).saturating_add(clock.unwrap_or(0));
        (fits && date.is_empty() && time.is_empty())
            .then(|| Self::new(sign * months.unwrap_or(0), sign * nanos))
    }

    pub(crate) fn write(self, kind: AtomicType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self == Self::default() {
            return f.write_str(if kind == AtomicType::YearMonthDuration { "P0M" } else { "PT0S" });
        }
        f.write_str(if self.months < 0 || self.nanos() < 0 { "-P" } else { "P" })?;
        let part = |f: &mut fmt::Formatter<'_>, count, unit| {
            if count == 0 { Ok(()) } else { write!(f, "{count}{unit}") }
        };
        let (months, seconds) = (self.months().unsigned_abs(), self.seconds.unsigned_abs());
        part(f, months / 12, 'Y')?;
        part(f, months % 12, 'M')?;
        part(f, seconds / 86_400, 'D')?;
        if seconds % 86_400 != 0 || self.nanos != 0 {
            f.write_str("T")?;
        }
        part(f, seconds / 3600 % 24, 'H')?;
        part(f, seconds / 60 % 60, 'M')?;
        if seconds % 60 != 0 || self.nanos != 0 {
            write!(f, "{}", seconds % 60)?;
            write_nanos(self.nanos.unsigned_abs(), f)?;
            f.write_str("S")?;
        }
        Ok(())
    }
}

/// Removes those of the units that come next, and gives their saturating total if there were any.
fn take_units(text: &mut &str, units: &[(char, i128)]) -> Option<i128> {
    let mut total = None;
    for &(designator, size) in units {
        let mut rest = *text;
        let digits = take_digits(&mut rest);
        let nanos = if designator == 'S' { take_nanos(&mut rest)? } else { 0 };
        if !digits.is_empty() && eat(&mut rest, designator) {
            let amount =
                digits.parse().unwrap_or(i128::MAX).saturating_mul(size).saturating_add(nanos.into());
            total = Some(amount.saturating_add(total.unwrap_or(0)));
            *text = rest;
        }
    }
    total
}
