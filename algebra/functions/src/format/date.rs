//! `fn:format-dateTime`, `fn:format-date` and `fn:format-time`.

use axml_xdm::{Atomic, AtomicType, Error, Item, Moment, Result, Sequence, StaticContext, quoted};

use super::english::{DAYS, MONTHS};
use super::marker::{self, Marker, Piece, Style};
use super::number::expand_name;
use super::{Recent, cached};
use crate::Context;
use crate::args::Args;

/// The calendars that the specification names, besides the two that are supported.
const OTHER_CALENDARS: &str =
    "AH AME AM AP AS BE CB CE CL CS EE FE JE KE KY ME MS NS OS RS SE SH SS TE VE VS";

const SECONDS_A_DAY: i64 = 86_400;

pub(super) fn format(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    thread_local!(static PICTURES: Recent<(), Vec<Piece>> = Recent::default());
    let Some(&Atomic::Moment(kind, moment)) = args.optional_atomic(0) else { return Ok(Sequence::empty()) };
    let pieces = cached(&PICTURES, args.str(1), &(), || marker::parse(args.str(1)))?;
    let mut out = String::with_capacity(64);
    let language = args.str(2).split('-').next().unwrap_or_default();
    if !language.is_empty() && !language.eq_ignore_ascii_case("en") {
        out.push_str("[Language: en]");
    }
    let calendar = calendar(args.str(3), context.statics())?.unwrap_or_else(|| {
        out.push_str("[Calendar: AD]");
        "AD"
    });
    let absent = match kind {
        AtomicType::Date => "HhPmsf",
        AtomicType::Time => "YMDdFWwE",
        _ => "",
    };
    let fields = Fields { moment, date: moment.date(), calendar };
    for piece in pieces.iter() {
        match piece {
            Piece::Text(text) => out.push_str(text),
            Piece::Marker(Marker { component, .. }) if absent.contains(*component) => {
                return Err(Error::new(
                    "FOFD1350",
                    format!("a value of type {kind} has no component [{component}]"),
                ));
            }
            Piece::Marker(marker) => fields.write(marker, &mut out),
        }
    }
    Ok(Item::from(out).into())
}

/// The calendar, if it is a supported one.
fn calendar(text: &str, statics: &StaticContext) -> Result<Option<&'static str>> {
    if text.is_empty() {
        return Ok(Some("AD"));
    }
    match expand_name(text, statics).as_ref().map(|name| (name.uri(), name.local())) {
        Some(("", "AD")) => Ok(Some("AD")),
        Some(("", "ISO")) => Ok(Some("ISO")),
        Some((uri, local)) if !uri.is_empty() || OTHER_CALENDARS.split(' ').any(|known| known == local) => {
            Ok(None)
        }
        _ => Err(Error::new("FOFD1340", format!("there is no calendar {}", quoted(text)))),
    }
}

struct Fields {
    moment: Moment,
    date: (i64, u32, u32),
    calendar: &'static str,
}

/// From one.
fn day_of_year(moment: Moment) -> i64 {
    let first = Moment::new((moment.date().0, 1, 1), (0, 0, 0, 0), None);
    moment.days() - first.unwrap_or(moment).days() + 1
}

impl Fields {
    /// From zero, for Monday.
    fn weekday(&self) -> i64 {
        (self.moment.days() + 3).rem_euclid(7)
    }

    fn number(&self, marker: &Marker) -> u64 {
        let ((year, month, day), (hour, minute, second, _)) = (self.date, self.moment.time());
        // A week belongs to the year and the month of its Thursday.
        let thursday = || Moment::from_unix((self.moment.days() - self.weekday() + 3) * SECONDS_A_DAY, 0, 0);
        match marker.component {
            'Y' => {
                let modulus = marker.most.and_then(|digits| 10_u64.checked_pow(digits as u32));
                year.unsigned_abs() % modulus.unwrap_or(u64::MAX)
            }
            'M' => month.into(),
            'D' => day.into(),
            'd' => day_of_year(self.moment).unsigned_abs(),
            'F' => self.weekday().unsigned_abs() + 1,
            'W' => day_of_year(thursday()).unsigned_abs().div_ceil(7),
            'w' => thursday().date().2.div_ceil(7).into(),
            'H' => hour.into(),
            'h' => ((hour + 11) % 12 + 1).into(),
            'm' => minute.into(),
            _ => second.into(),
        }
    }

    /// In title case.
    fn name(&self, component: char) -> &'static str {
        let (year, month, _) = self.date;
        match component {
            'M' => MONTHS[month as usize - 1],
            'F' => DAYS[self.weekday() as usize],
            'P' if self.moment.time().0 < 12 => "Am",
            'P' => "Pm",
            'E' if self.calendar == "ISO" => ["", "-"][usize::from(year < 0)],
            'E' if year > 0 => "AD",
            'E' => "BC",
            _ => self.calendar,
        }
    }

    fn write(&self, marker: &Marker, out: &mut String) {
        let start = out.len();
        let cut = |text: &str| text.len().min(marker.most.unwrap_or(usize::MAX));
        match &marker.style {
            Style::Number(numbering) => {
                numbering.write(itoa::Buffer::new().format(self.number(marker)), marker.ordinal, out);
            }
            Style::Name(case) => {
                let name = self.name(marker.component);
                // Three letters are the conventional abbreviation.
                let len =
                    if cut(name) < name.len() { cut(name).min(marker.least.max(3)) } else { name.len() };
                out.push_str(&name[..len]);
                case.apply(&mut out[start..]);
            }
            Style::Fraction(digits) => {
                let mut buffer = itoa::Buffer::new();
                let nanos = &buffer.format(1_000_000_000 + self.moment.time().3)[1..];
                digits.write_fraction(&nanos.as_bytes()[..cut(nanos)], out);
            }
            Style::Zone(zone) => {
                return zone.write(
                    self.moment.timezone(),
                    if marker.component == 'z' { "GMT" } else { "" },
                    out,
                );
            }
        }
        if marker.least > 0 {
            out.extend(std::iter::repeat_n(' ', marker.least.saturating_sub(out[start..].chars().count())));
        }
    }
}
