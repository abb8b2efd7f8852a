//! `fn:parse-ietf-date`

use axml_xdm::{Atomic, AtomicType, Error, Item, Moment, Result, Sequence, lexical, quoted};

use super::english::{DAYS, MONTHS};
use crate::Context;
use crate::args::Args;

/// With their hours east of UTC.
const ZONES: [(&str, i16); 11] = [
    ("UTC", 0),
    ("UT", 0),
    ("GMT", 0),
    ("EST", -5),
    ("EDT", -4),
    ("CST", -6),
    ("CDT", -5),
    ("MST", -7),
    ("MDT", -6),
    ("PST", -8),
    ("PDT", -7),
];

pub(super) fn parse_ietf_date(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let Some(text) = args.optional_str(0) else { return Ok(Sequence::empty()) };
    let moment = Reader(lexical::trim(text).as_bytes()).moment().ok_or_else(|| {
        Error::new(
            "FORG0010",
            format!("{} is not a date like \"Wed, 06 Jun 1994 07:29:35 GMT\"", quoted(text)),
        )
    })?;
    Ok(Item::from(Atomic::Moment(AtomicType::DateTime, moment)).into())
}

/// What is left to read.
#[derive(Clone, Copy)]
struct Reader<'a>(&'a [u8]);

/// The hour, minute, second and nanosecond.
type Time = (u32, u32, u32, u32);

impl<'a> Reader<'a> {
    fn eat(&mut self, token: &str) -> bool {
        let found = self
            .0
            .split_at_checked(token.len())
            .filter(|(head, _)| head.eq_ignore_ascii_case(token.as_bytes()));
        found.map(|(_, rest)| self.0 = rest).is_some()
    }

    fn run(&mut self, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        let run;
        (run, self.0) = self.0.split_at(self.0.iter().take_while(|byte| test(byte)).count());
        run
    }

    fn space(&mut self) -> bool {
        !self.run(|&byte| lexical::is_space(byte.into())).is_empty()
    }

    fn separator(&mut self) -> Option<()> {
        (self.space() | self.eat("-") | self.space()).then_some(())
    }

    /// A number with one of these counts of digits.
    fn number(&mut self, lengths: [usize; 2]) -> Option<u32> {
        Some(self.run(u8::is_ascii_digit)).filter(|digits| lengths.contains(&digits.len())).map(value)
    }

    /// What `read` finds after any space. If it finds nothing, nothing is taken.
    fn optional<T>(&mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        let mut ahead = *self;
        ahead.space();
        read(&mut ahead).inspect(|_| *self = ahead)
    }

    fn month(&mut self) -> Option<u32> {
        (1..).zip(MONTHS).find(|(_, name)| self.eat(&name[..3])).map(|(number, _)| number)
    }

    fn year(&mut self) -> Option<i64> {
        let before = self.0.len();
        let year = i64::from(self.number([2, 4])?);
        Some(if before - self.0.len() == 2 { 1900 + year } else { year })
    }

    fn moment(mut self) -> Option<Moment> {
        if DAYS.iter().any(|day| self.eat(day) || self.eat(&day[..3])) {
            self.eat(",");
            self.space().then_some(())?;
        }
        let (date, (time, zone)) = if let Some(month) = self.month() {
            let (_, day, time) = (self.separator()?, self.number([1, 2])?, self.time()?);
            self.space().then_some(())?;
            ((self.year()?, month, day), time)
        } else {
            let (day, _, month, _) =
                (self.number([1, 2])?, self.separator()?, self.month()?, self.separator()?);
            ((self.year()?, month, day), self.time()?)
        };
        Moment::new(date, time, Some(zone)).filter(|_| self.0.is_empty())
    }

    /// Space, a time, and its timezone in minutes.
    fn time(&mut self) -> Option<(Time, i16)> {
        self.space().then_some(())?;
        let (hour, _, minute) = (self.number([1, 2])?, self.eat(":").then_some(())?, self.number([2, 2])?);
        let (mut second, mut nanos) = (0, 0);
        if self.eat(":") {
            second = self.number([2, 2])?;
            if self.eat(".") {
                let digits = Some(self.run(u8::is_ascii_digit)).filter(|digits| !digits.is_empty())?;
                let kept = &digits[..digits.len().min(9)];
                nanos = value(kept) * 10_u32.pow(9 - kept.len() as u32);
            }
        }
        let zone = self.optional(Self::zone_name).or_else(|| self.optional(Self::offset));
        Some(((hour, minute, second, nanos), zone.unwrap_or(0)))
    }

    fn zone_name(&mut self) -> Option<i16> {
        ZONES.into_iter().find(|(name, _)| self.eat(name)).map(|(_, hours)| 60 * hours)
    }

    /// An offset, and perhaps a name in parentheses, which counts for nothing.
    fn offset(&mut self) -> Option<i16> {
        let sign = if self.eat("-") { -1 } else { self.eat("+").then_some(1)? };
        let digits = self.run(u8::is_ascii_digit);
        let (hours, minutes) = match digits.len() {
            1 | 2 if self.eat(":") => (digits, self.run(u8::is_ascii_digit)),
            1 | 2 => (digits, &[][..]),
            len @ (3 | 4) => digits.split_at(len - 2),
            _ => return None,
        };
        self.optional(|name| {
            name.eat("(").then_some(())?;
            name.optional(Self::zone_name)?;
            name.space();
            name.eat(")").then_some(())
        });
        matches!(minutes, [] | [b'0'..=b'5', _]).then(|| sign * (60 * value(hours) + value(minutes)) as i16)
    }
}

/// Of at most nine digits.
fn value(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |value, digit| 10 * value + u32::from(digit - b'0'))
}
