//! Functions on sequences and truth values.

use std::ops::Range;

use axml_xdm::{Atomic, DeepEqual, Error, Item, Key, Result, Rounding, Sequence, equal};
use foldhash::HashSet;

use crate::args::Args;
use crate::numbers::round_double;
use crate::{Context, Declaration, declare, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:true() as xs:boolean", |_, _| Ok(true.into())),
    declare("fn:false() as xs:boolean", |_, _| Ok(false.into())),
    declare("fn:boolean($arg as item()*) as xs:boolean", |_, args| Ok(args[0].ebv()?.into())),
    declare("fn:not($arg as item()*) as xs:boolean", |_, args| Ok((!args[0].ebv()?).into())),
    declare("fn:data([$arg as item()* := .]) as xs:anyAtomicType*", |_, args| args[0].atomize()),
    declare("fn:empty($arg as item()*) as xs:boolean", |_, args| Ok(args[0].is_empty().into())),
    declare("fn:exists($arg as item()*) as xs:boolean", |_, args| Ok((!args[0].is_empty()).into())),
    declare("fn:head($arg as item()*) as item()?", |_, args| Ok(args[0].first().into())),
    declare("fn:tail($arg as item()*) as item()*", |_, args| Ok(args[0].slice(1..usize::MAX))),
    declare(
        "fn:subsequence($arg as item()*, $start as xs:double[, $length as xs:double]) as item()*",
        |_, args| Ok(args[0].slice(window(args.double(1), args.optional_double(2)))),
    ),
    declare(
        "fn:insert-before($target as item()*, $position as xs:integer, $inserts as item()*) as item()*",
        |context, args| {
            let index = (args.integer(1).max(1) - 1) as usize;
            work::concat(
                context,
                [args[0].slice(0..index), args[2].clone(), args[0].slice(index..usize::MAX)].map(Ok),
            )
        },
    ),
    declare("fn:remove($target as item()*, $position as xs:integer) as item()*", |context, args| {
        let (items, position) = (&args[0], args.integer(1).max(0) as usize);
        match position {
            0 | 1 => Ok(items.slice(position..usize::MAX)),
            _ if position >= items.len() => Ok(items.slice(0..position - 1)),
            _ => work::concat(
                context,
                [items.slice(0..position - 1), items.slice(position..usize::MAX)].map(Ok),
            ),
        }
    }),
    declare("fn:reverse($arg as item()*) as item()*", |context, args| {
        work::collect(context, args[0].iter().rev().map(|item| item.into_owned()))
    }),
    declare("fn:unordered($arg as item()*) as item()*", |_, args| Ok(args[0].clone())),
    declare(
        "fn:distinct-values($arg as xs:anyAtomicType*[, $collation as xs:string]) as xs:anyAtomicType*",
        distinct_values,
    ),
    declare(
        "fn:index-of($arg as xs:anyAtomicType*, $search as xs:anyAtomicType[, $collation as xs:string]) as xs:integer*",
        index_of,
    ),
    declare(
        "fn:deep-equal($a as item()*, $b as item()*[, $collation as xs:string]) as xs:boolean",
        |context, args| {
            let (collation, timezone) = (&args.collation(2, context)?, context.timezone());
            Ok(DeepEqual { collation, timezone, tick: || context.tick(1) }
                .sequences(&args[0], &args[1])?
                .into())
        },
    ),
    declare("fn:zero-or-one($arg as item()*) as item()?", |_, args| {
        require(&args[0], args[0].len() <= 1, "FORG0003", "at most one item")
    }),
    declare("fn:one-or-more($arg as item()*) as item()+", |_, args| {
        require(&args[0], !args[0].is_empty(), "FORG0004", "at least one item")
    }),
    declare("fn:exactly-one($arg as item()*) as item()", |_, args| {
        require(&args[0], args[0].len() == 1, "FORG0005", "exactly one item")
    }),
];

/// The indexes, from zero, that `fn:subsequence` and `fn:substring` select.
#[inline]
pub fn window(start: f64, length: Option<f64>) -> Range<usize> {
    let round = |value: f64| {
        if value as i64 as f64 == value { value } else { round_double(value, 0, Rounding::HalfCeiling) }
    };
    let start = round(start);
    let end = length.map_or(f64::INFINITY, |length| start + round(length));
    if start < end { (start - 1.0) as usize..(end - 1.0) as usize } else { 0..0 }
}

fn require(items: &Sequence, holds: bool, code: &str, wanted: &str) -> Result<Sequence> {
    holds
        .then(|| items.clone())
        .ok_or_else(|| Error::new(code, format!("expected {wanted}, found {}", items.describe())))
}

fn distinct_values(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let (collation, timezone) = (args.collation(1, context)?, context.timezone());
    let Some(items @ [_, _, ..]) = args[0].as_slice() else { return Ok(args[0].clone()) };
    let has_floats = items.iter().any(|item| matches!(item, Item::Atomic(Atomic::Float(_))));
    let all_exact = !has_floats && !items.iter().any(|item| matches!(item, Item::Atomic(Atomic::Double(_))));
    let mut long_numbers = HashSet::default();
    let (mut seen, mut as_floats, mut distinct) = (HashSet::default(), HashSet::default(), Vec::new());
    work::each_atomic(context, &args[0], |value| {
        // A key hashes a number as a double, which many long ones share.
        if all_exact && let Some(long) = value.as_decimal().filter(|number| !number.is_short()) {
            distinct.extend(long_numbers.insert(long).then(|| Item::Atomic(value.clone())));
            return Ok(());
        }
        // A float equals every decimal that rounds to it, which no one hash can express.
        let rounded = (has_floats && !matches!(value, Atomic::Double(_)))
            .then(|| Some((matches!(value, Atomic::Float(_)), (value.as_f32()? + 0.0).to_bits())))
            .flatten();
        if !rounded.is_some_and(|(is_float, bits)| as_floats.contains(&(!is_float, bits)))
            && seen.insert(Key::new(value, &collation, timezone))
        {
            as_floats.extend(rounded);
            distinct.push(Item::Atomic(value.clone()));
        }
        Ok(())
    })?;
    Ok(distinct.into())
}

fn index_of(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let (search, collation, timezone) = (args.atomic(1), args.collation(2, context)?, context.timezone());
    let (mut position, mut found) = (0_usize, Sequence::empty());
    work::each_atomic(context, &args[0], |value| {
        position += 1;
        if equal(value, search, &collation, timezone) == Some(true) {
            found.push(position);
        }
        Ok(())
    })?;
    Ok(found)
}
