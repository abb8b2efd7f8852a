//! Dates and times in the proleptic Gregorian calendar, which has a year zero.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::duration::SECOND;
use crate::lexical::{all_digits, eat, take_digits, take_nanos, write_nanos};
use crate::{AtomicType, Duration, Error, Result};

const DAY: i64 = 86_400;
const MAX_YEAR: i64 = i32::MAX as i64;
/// The days from 0000-03-01 to 1970-01-01.
const EPOCH: i64 = 719_468;
/// The days in 400 years.
const ERA: i64 = 146_097;

/// A wall-clock date and time, perhaps with a timezone. The fields that a type lacks hold the
/// reference values that the specification compares with: a time is on 1972-12-31.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Moment {
    seconds: i64,
    nanos: u32,
    timezone: Option<i16>,
}

/// Whether a type has a year, a month, a day and a time.
fn fields(kind: AtomicType) -> [bool; 4] {
    match kind {
        AtomicType::Date => [true, true, true, false],
        AtomicType::Time => [false, false, false, true],
        AtomicType::GYearMonth => [true, true, false, false],
        AtomicType::GYear => [true, false, false, false],
        AtomicType::GMonthDay => [false, true, true, false],
        AtomicType::GMonth => [false, true, false, false],
        AtomicType::GDay => [false, false, true, false],
        _ => [true; 4],
    }
}

fn month_length(year: i64, month: u32) -> u32 {
    match month {
        2 => 28 + u32::from(year % 4 == 0 && (year % 100 != 0 || year % 400 == 0)),
        4 | 6 | 9 | 11 => 30,
        _ => 31,
    }
}

/// Years are counted from March here, which puts the leap day last.
fn day_number(year: i64, month: u32, day: u32) -> i64 {
    let year = year - i64::from(month <= 2);
    let in_era = year.rem_euclid(400);
    let in_year = i64::from((153 * ((month + 9) % 12) + 2) / 5 + day) - 1;
    year.div_euclid(400) * ERA + in_era * 365 + in_era / 4 - in_era / 100 + in_year - EPOCH
}

fn overflow() -> Error {
    Error::new("FODT0001", format!("the year is beyond {MAX_YEAR}"))
}

impl Moment {
    /// The moment with these fields, if they are valid. 24:00:00 is the start of the next day.
    pub fn new(
        (year, month, day): (i64, u32, u32),
        (hour, minute, second, nanos): (u32, u32, u32, u32),
        timezone: Option<i16>,
    ) -> Option<Self> {
        let valid = (-MAX_YEAR..=MAX_YEAR).contains(&year)
            && (1..=12).contains(&month)
            && (1..=month_length(year, month)).contains(&day)
            && matches!((hour, minute, second, nanos), (..24, ..60, ..60, ..1_000_000_000) | (24, 0, 0, 0))
            && matches!(timezone, None | Some(-840..=840));
        valid.then(|| {
            let seconds = day_number(year, month, day) * DAY + i64::from(hour * 3600 + minute * 60 + second);
            Self { seconds, nanos, timezone }
        })
    }

    /// An instant since the Unix epoch, seen from a timezone in minutes east of UTC.
    pub fn from_unix(seconds: i64, nanos: u32, timezone: i16) -> Self {
        Self { seconds: seconds + i64::from(timezone) * 60, nanos, timezone: Some(timezone) }
    }

    /// The days since 1970-01-01, which was a Thursday.
    pub fn days(self) -> i64 {
        self.seconds.div_euclid(DAY)
    }

    /// The year, month and day.
    pub fn date(self) -> (i64, u32, u32) {
        let days = self.days() + EPOCH;
        let in_era = days.rem_euclid(ERA);
        let years = (in_era - in_era / 1460 + in_era / 36_524 - in_era / (ERA - 1)) / 365;
        let in_year = (in_era - (years * 365 + years / 4 - years / 100)) as u32;
        let from_march = (5 * in_year + 2) / 153;
        let month = (from_march + 2) % 12 + 1;
        let year = days.div_euclid(ERA) * 400 + years + i64::from(month <= 2);
        (year, month, in_year - (153 * from_march + 2) / 5 + 1)
    }

    /// The hour, minute, second and nanosecond.
    pub fn time(self) -> (u32, u32, u32, u32) {
        let seconds = self.seconds.rem_euclid(DAY) as u32;
        (seconds / 3600, seconds / 60 % 60, seconds % 60, self.nanos)
    }

    /// The timezone, in minutes east of UTC.
    pub fn timezone(self) -> Option<i16> {
        self.timezone
    }

    /// The same wall-clock reading with another timezone.
    pub fn with_timezone(self, timezone: Option<i16>) -> Self {
        Self { timezone, ..self }
    }

    /// The same instant as seen in a timezone. A moment without one is taken to be in it.
    pub fn in_timezone(self, timezone: i16) -> Result<Self> {
        let minutes = i128::from(timezone) - i128::from(self.timezone.unwrap_or(timezone));
        self.with_timezone(Some(timezone)).plus_nanos(minutes * 60 * SECOND)
    }

    /// The nanoseconds since the Unix epoch, given the implicit timezone.
    #[inline]
    pub fn instant(self, implicit: i16) -> i128 {
        let offset = i128::from(self.timezone.unwrap_or(implicit)) * 60;
        (i128::from(self.seconds) - offset) * SECOND + i128::from(self.nanos)
    }

    /// The fields that a type has, with the others at their reference values.
    pub fn restrict(self, kind: AtomicType) -> Self {
        let days = match fields(kind) {
            [true, true, true, true] => return self,
            [true, true, true, false] => self.days(),
            [.., true] => {
                return Self {
                    seconds: day_number(1972, 12, 31) * DAY + self.seconds.rem_euclid(DAY),
                    ..self
                };
            }
            [has_year, has_month, has_day, false] => {
                let (year, month, day) = self.date();
                let month = if has_month {
                    month
                } else if has_year {
                    1
                } else {
                    12
                };
                day_number(if has_year { year } else { 1972 }, month, if has_day { day } else { 1 })
            }
        };
        Self { seconds: days.saturating_mul(DAY), nanos: 0, ..self }
    }

    fn plus_nanos(self, nanos: i128) -> Result<Self> {
        let total = self.with_timezone(None).instant(0) + nanos;
        let seconds = i64::try_from(total.div_euclid(SECOND)).map_err(|_| overflow())?;
        let range = day_number(-MAX_YEAR, 1, 1)..=day_number(MAX_YEAR, 12, 31);
        let moved = Self { seconds, nanos: total.rem_euclid(SECOND) as u32, ..self };
        if range.contains(&moved.days()) { Ok(moved) } else { Err(overflow()) }
    }

    /// The moment a duration later, or earlier if `sign` is -1. A day past its month's end moves to that end.
    pub(crate) fn plus(self, duration: Duration, sign: i64) -> Result<Self> {
        let mut nanos = duration.nanos() * i128::from(sign);
        if duration.months() != 0 {
            let (year, month, day) = self.date();
            let months = year * 12 + i64::from(month) - 1 + duration.months() * sign;
            let (year, month) = (months.div_euclid(12), months.rem_euclid(12) as u32 + 1);
            let days = day_number(year, month, day.min(month_length(year, month))) - self.days();
            nanos += i128::from(days) * i128::from(DAY) * SECOND;
        }
        self.plus_nanos(nanos)
    }

    /// `None` if the text is malformed, and an error if the year is too large.
    pub(crate) fn parse(kind: AtomicType, mut text: &str) -> Option<Result<Self>> {
        let [has_year, has_month, has_day, has_time] = fields(kind);
        let text = &mut text;
        let mut year = 1972;
        if has_year {
            let sign = if eat(text, '-') { -1 } else { 1 };
            let digits = take_digits(text);
            if digits.len() < 4 || digits.len() > 4 && digits.starts_with('0') {
                return None;
            }
            year = sign * digits.parse().unwrap_or(i64::MAX);
        } else if !has_time {
            *text = text.strip_prefix(if has_month { "-" } else { "--" })?;
        }
        let month = if has_month { take_pair(text, "-")? } else { 1 };
        let day = if has_day { take_pair(text, "-")? } else { 1 };
        let mut time = (0, 0, 0, 0);
        if has_time {
            let hour = take_pair(text, if has_day { "T" } else { "" })?;
            time = (hour, take_pair(text, ":")?, take_pair(text, ":")?, take_nanos(text)?);
        }
        let timezone = parse_timezone(text)?;
        if year.abs() > MAX_YEAR {
            return Some(Err(overflow()));
        }
        let moment = Self::new((year, month, day), time, timezone)?.restrict(kind);
        // 24:00:00 may be in the next year.
        Some(if year == MAX_YEAR && moment.date().0 > year { Err(overflow()) } else { Ok(moment) })
    }

    pub(crate) fn write(self, kind: AtomicType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [has_year, has_month, has_day, has_time] = fields(kind);
        let ((year, month, day), (hour, minute, second, nanos)) = (self.date(), self.time());
        if has_year {
            write!(f, "{}{:04}", if year < 0 { "-" } else { "" }, year.abs())?;
        } else if !has_time {
            f.write_str(if has_month { "-" } else { "--" })?;
        }
        if has_month {
            write!(f, "-{month:02}")?;
        }
        if has_day {
            write!(f, "-{day:02}")?;
        }
        if has_time {
            write!(f, "{}{hour:02}:{minute:02}:{second:02}", if has_day { "T" } else { "" })?;
            write_nanos(nanos, f)?;
        }
        match self.timezone.map(|minutes| (if minutes < 0 { '-' } else { '+' }, minutes.unsigned_abs())) {
            None => Ok(()),
            Some((_, 0)) => f.write_str("Z"),
            Some((sign, minutes)) => write!(f, "{sign}{:02}:{:02}", minutes / 60, minutes % 60),
        }
    }
}

/// Removes a separator and two digits.
#[inline]
fn take_pair(text: &mut &str, separator: &str) -> Option<u32> {
    let (pair, rest) = text.strip_prefix(separator)?.split_at_checked(2)?;
    *text = rest;
    all_digits(pair).then(|| pair.bytes().fold(0, |value, digit| value * 10 + u32::from(digit - b'0')))
}

fn parse_timezone(mut text: &str) -> Option<Option<i16>> {
    let (sign, separator) = match text {
        "" => return Some(None),
        "Z" => return Some(Some(0)),
        _ if text.starts_with('-') => (-1, "-"),
        _ => (1, "+"),
    };
    let (hours, minutes) = (take_pair(&mut text, separator)?, take_pair(&mut text, ":")?);
    (text.is_empty() && minutes < 60).then_some(Some(sign * (hours * 60 + minutes) as i16))
}
