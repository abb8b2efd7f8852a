//! Functions that reduce a sequence to one value.

use std::cmp::Ordering;

use axml_xdm::{
    Arithmetic, Atomic, AtomicType, Decimal, Error, Result, Sequence, arithmetic, cast, order, text_to_double,
};

use crate::args::Args;
use crate::{Context, Declaration, declare, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:count($arg as item()*) as xs:integer", |_, args| Ok(args[0].len().into())),
    declare(
        "fn:sum($arg as xs:anyAtomicType*[, $zero as xs:anyAtomicType?]) as xs:anyAtomicType?",
        |context, args| {
            Ok(sum(context, &args[0])?
                .map_or_else(|| args.get(1).cloned().unwrap_or(0_i64.into()), Sequence::from))
        },
    ),
    declare("fn:avg($arg as xs:anyAtomicType*) as xs:anyAtomicType?", |context, args| {
        let mean =
            sum(context, &args[0])?.map(|sum| arithmetic(Arithmetic::Divide, &sum, &args[0].len().into(), 0));
        Ok(mean.transpose()?.into())
    }),
    declare(
        "fn:max($arg as xs:anyAtomicType*[, $collation as xs:string]) as xs:anyAtomicType?",
        |context, args| extreme(context, args, Ordering::Greater),
    ),
    declare(
        "fn:min($arg as xs:anyAtomicType*[, $collation as xs:string]) as xs:anyAtomicType?",
        |context, args| extreme(context, args, Ordering::Less),
    ),
];

/// Runs `then` on a value, or on the double that it spells if it is untyped.
#[inline]
fn typed(value: &Atomic, then: impl FnOnce(&Atomic) -> Result<()>) -> Result<()> {
    if let Atomic::Untyped(text) = value { then(&text_to_double(text)?.into()) } else { then(value) }
}

fn sum(context: &mut dyn Context, values: &Sequence) -> Result<Option<Atomic>> {
    if let Some((first, last)) = values.as_range() {
        let total = (i128::from(first) + i128::from(last)) * values.len() as i128 / 2;
        return Ok(Some(Atomic::integer(Decimal::new(total, 0))));
    }
    let mut total: Option<Atomic> = None;
    work::each_atomic(context, values, |value| {
        typed(value, |value| {
            let span = matches!(
                value,
                Atomic::Duration(AtomicType::DayTimeDuration | AtomicType::YearMonthDuration, _)
            );
            match (&mut total, value) {
                (Some(Atomic::Double(total)), Atomic::Double(value)) => *total += value,
                (Some(Atomic::Decimal(total)), Atomic::Decimal(value)) => *total = total.plus(value)?,
                (Some(Atomic::Integer(total)), Atomic::Integer(value))
                    if total.checked_add(*value).is_some() =>
                {
                    *total += value
                }
                (None, _) if value.is_numeric() || span => total = Some(value.clone()),
                (Some(total), _)
                    if total.is_numeric() && value.is_numeric() || total.kind() == value.kind() =>
                {
                    *total = arithmetic(Arithmetic::Add, total, value, 0)?;
                }
                _ => {
                    let to =
                        total.as_ref().map(|total| format!(" to an {}", total.kind())).unwrap_or_default();
                    return Err(Error::new(
                        "FORG0006",
                        format!("cannot add values of type {}{to}", value.kind()),
                    ));
                }
            }
            Ok(())
        })
    })?;
    Ok(total)
}

fn extreme(context: &mut dyn Context, args: &[Sequence], wanted: Ordering) -> Result<Sequence> {
    let (collation, timezone) = (args.collation(1, context)?, context.timezone());
    if let Some((first, last)) = args[0].as_range() {
        return Ok(if wanted.is_lt() { first } else { last }.into());
    }
    let mut best: Option<Atomic> = None;
    let (mut doubles, mut floats, mut strings) = (false, false, false);
    work::each_atomic(context, &args[0], |value| {
        typed(value, |value| {
            match (&mut best, value) {
                (Some(Atomic::Integer(best)), Atomic::Integer(value)) if value.cmp(best) != wanted => {
                    return Ok(());
                }
                (Some(Atomic::Double(best)), Atomic::Double(value))
                    if value.partial_cmp(best) == Some(wanted.reverse()) =>
                {
                    return Ok(());
                }
                _ => {}
            }
            doubles |= matches!(value, Atomic::Double(_));
            floats |= matches!(value, Atomic::Float(_));
            strings |= matches!(value, Atomic::String(_) | Atomic::OtherString(..));
            let best = best.get_or_insert_with(|| value.clone());
            let order =
                order(value, best, &collation, timezone).map_err(|error| error.with_code("FORG0006"))?;
            if order == Some(wanted) || value.is_nan() {
                *best = value.clone();
            }
            Ok(())
        })
    })?;
    let Some(best) = best else { return Ok(Sequence::empty()) };
    let promoted = match best.kind() {
        _ if doubles => AtomicType::Double,
        _ if floats => AtomicType::Float,
        AtomicType::AnyUri if strings => AtomicType::String,
        kind => kind,
    };
    cast(&best, promoted, context.statics()).map(Sequence::from)
}
