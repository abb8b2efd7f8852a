//! Functions on dates, times and durations.

use axml_xdm::{Atomic, AtomicType, Decimal, Duration, Error, Item, Moment, Result, SECOND, Sequence};

use crate::args::Args;
use crate::{Context, Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:current-dateTime() as xs:dateTimeStamp", |context, _| {
        now(context, AtomicType::DateTimeStamp)
    })
    .uses_clock(),
    declare("fn:current-date() as xs:date", |context, _| now(context, AtomicType::Date)).uses_clock(),
    declare("fn:current-time() as xs:time", |context, _| now(context, AtomicType::Time)).uses_clock(),
    declare("fn:implicit-timezone() as xs:dayTimeDuration", |context, _| {
        Ok(offset(context.timezone()).into())
    })
    .uses_clock(),
    declare("fn:dateTime($date as xs:date?, $time as xs:time?) as xs:dateTime?", date_time),
    declare("fn:years-from-duration($arg as xs:duration?) as xs:integer?", |_, args| {
        span(args, |d| d.months() / 12)
    }),
    declare("fn:months-from-duration($arg as xs:duration?) as xs:integer?", |_, args| {
        span(args, |d| d.months() % 12)
    }),
    declare("fn:days-from-duration($arg as xs:duration?) as xs:integer?", |_, args| {
        span(args, |d| (d.nanos() / (86_400 * SECOND)) as i64)
    }),
    declare("fn:hours-from-duration($arg as xs:duration?) as xs:integer?", |_, args| {
        span(args, |d| (d.nanos() / (3600 * SECOND) % 24) as i64)
    }),
    declare("fn:minutes-from-duration($arg as xs:duration?) as xs:integer?", |_, args| {
        span(args, |d| (d.nanos() / (60 * SECOND) % 60) as i64)
    }),
    declare("fn:seconds-from-duration($arg as xs:duration?) as xs:decimal?", |_, args| {
        span(args, |d| Decimal::new(d.nanos() % (60 * SECOND), 9))
    }),
    declare("fn:year-from-dateTime($arg as xs:dateTime?) as xs:integer?", year),
    declare("fn:month-from-dateTime($arg as xs:dateTime?) as xs:integer?", month),
    declare("fn:day-from-dateTime($arg as xs:dateTime?) as xs:integer?", day),
    declare("fn:hours-from-dateTime($arg as xs:dateTime?) as xs:integer?", hours),
    declare("fn:minutes-from-dateTime($arg as xs:dateTime?) as xs:integer?", minutes),
    declare("fn:seconds-from-dateTime($arg as xs:dateTime?) as xs:decimal?", seconds),
    declare("fn:timezone-from-dateTime($arg as xs:dateTime?) as xs:dayTimeDuration?", timezone),
    declare("fn:year-from-date($arg as xs:date?) as xs:integer?", year),
    declare("fn:month-from-date($arg as xs:date?) as xs:integer?", month),
    declare("fn:day-from-date($arg as xs:date?) as xs:integer?", day),
    declare("fn:timezone-from-date($arg as xs:date?) as xs:dayTimeDuration?", timezone),
    declare("fn:hours-from-time($arg as xs:time?) as xs:integer?", hours),
    declare("fn:minutes-from-time($arg as xs:time?) as xs:integer?", minutes),
    declare("fn:seconds-from-time($arg as xs:time?) as xs:decimal?", seconds),
    declare("fn:timezone-from-time($arg as xs:time?) as xs:dayTimeDuration?", timezone),
    declare(
        "fn:adjust-dateTime-to-timezone($arg as xs:dateTime?[, $timezone as xs:dayTimeDuration?]) as xs:dateTime?",
        adjust,
    ),
    declare(
        "fn:adjust-date-to-timezone($arg as xs:date?[, $timezone as xs:dayTimeDuration?]) as xs:date?",
        adjust,
    ),
    declare(
        "fn:adjust-time-to-timezone($arg as xs:time?[, $timezone as xs:dayTimeDuration?]) as xs:time?",
        adjust,
    ),
];

fn moment(args: &[Sequence], index: usize) -> Option<Moment> {
    if let Atomic::Moment(_, moment) = args.optional_atomic(index)? { Some(*moment) } else { None }
}

fn duration(args: &[Sequence], index: usize) -> Option<Duration> {
    if let Atomic::Duration(_, duration) = args.optional_atomic(index)? { Some(*duration) } else { None }
}

fn span<T: Into<Item>>(args: &[Sequence], component: impl Fn(Duration) -> T) -> Result<Sequence> {
    Ok(duration(args, 0).map(component).into())
}

fn offset(minutes: i16) -> Atomic {
    Atomic::Duration(AtomicType::DayTimeDuration, Duration::from_minutes(minutes))
}

fn now(context: &dyn Context, kind: AtomicType) -> Result<Sequence> {
    Ok(Atomic::Moment(kind, context.now().restrict(kind)).into())
}

macro_rules! components {
    ($($name:ident($moment:ident) => $value:expr,)*) => {$(
        fn $name(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
            Ok(moment(args, 0).map_or_else(Sequence::empty, |$moment| $value.into()))
        }
    )*};
}

components! {
    year(moment) => moment.date().0,
    month(moment) => i64::from(moment.date().1),
    day(moment) => i64::from(moment.date().2),
    hours(moment) => i64::from(moment.time().0),
    minutes(moment) => i64::from(moment.time().1),
    seconds(moment) => Decimal::new(i128::from(moment.time().2) * SECOND + i128::from(moment.time().3), 9),
    timezone(moment) => moment.timezone().map(offset),
}

fn date_time(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let Some((date, time)) = moment(args, 0).zip(moment(args, 1)) else { return Ok(Sequence::empty()) };
    if date.timezone().zip(time.timezone()).is_some_and(|(a, b)| a != b) {
        return Err(Error::new("FORG0008", "the date and the time have different timezones"));
    }
    let whole = Moment::new(date.date(), time.time(), date.timezone().or(time.timezone()));
    let whole = whole.ok_or_else(|| Error::new("FODT0001", "the date is out of range"))?;
    Ok(Atomic::Moment(AtomicType::DateTime, whole).into())
}

fn adjust(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    const MINUTE: i128 = 60 * SECOND;
    let Some(moment) = moment(args, 0) else { return Ok(Sequence::empty()) };
    let adjusted = match duration(args, 1).map(Duration::nanos) {
        None if args.len() == 1 => moment.in_timezone(context.timezone())?,
        None => moment.with_timezone(None),
        Some(nanos) if nanos % MINUTE == 0 && nanos.abs() <= 840 * MINUTE => {
            moment.in_timezone((nanos / MINUTE) as i16)?
        }
        Some(_) => {
            let message = format!("{} is not a timezone: whole minutes, within 14 hours", args.atomic(1));
            return Err(Error::new("FODT0003", message));
        }
    };
    let kind = args.atomic(0).kind().primitive();
    Ok(Atomic::Moment(kind, adjusted.restrict(kind)).into())
}
