//! Functions that take or give functions.

use std::slice;

use axml_xdm::{Atomic, Collation, Error, Item, Result, Sequence, SortKeys};

use crate::args::Args;
use crate::{Context, Declaration, declare, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare(
        "fn:function-lookup($name as xs:QName, $arity as xs:integer) as function(*)?",
        |context, args| {
            let wanted = args.optional_name(0).zip(usize::try_from(args.integer(1)).ok());
            Ok(wanted.and_then(|(name, arity)| context.function(name, arity)).into())
        },
    )
    .uses_item()
    .uses_position()
    .uses_size()
    .uses_host(),
    declare("fn:function-name($function as function(*)) as xs:QName?", |_, args| {
        Ok(if let Item::Function(function) = args.item(0) { function.name().cloned() } else { None }.into())
    }),
    declare("fn:function-arity($function as function(*)) as xs:integer", |_, args| {
        Ok(args.item(0).arity().into())
    }),
    declare("fn:apply($function as function(*), $array as array(*)) as item()*", |_, args| {
        let (arity, given) = (args.item(0).arity().unwrap_or_default(), args.array(1));
        if arity != given.len() {
            let message = format!("the function takes {arity} arguments, and the array has {}", given.len());
            return Err(Error::new("FOAP0001", message));
        }
        args.item(0).call(&given.iter().cloned().collect::<Vec<_>>())
    }),
    declare(
        "fn:for-each($seq as item()*, $action as function(item()) as item()*) as item()*",
        |context, args| work::concat(context, singletons(&args[0]).map(|item| args.item(1).call(&[item]))),
    ),
    declare(
        "fn:filter($seq as item()*, $test as function(item()) as xs:boolean) as item()*",
        |context, args| work::concat(context, filter(singletons(&args[0]), args.item(1))),
    ),
    declare(
        "fn:fold-left($seq as item()*, $zero as item()*, $step as function(item()*, item()) as item()*) as item()*",
        |context, args| fold(context, singletons(&args[0]), args, |total, item| [total, item]),
    ),
    declare(
        "fn:fold-right($seq as item()*, $zero as item()*, $step as function(item(), item()*) as item()*) as item()*",
        |context, args| fold(context, singletons(&args[0]).rev(), args, |total, item| [item, total]),
    ),
    declare(
        "fn:for-each-pair($a as item()*, $b as item()*, $action as function(item(), item()) as item()*) as item()*",
        |context, args| {
            work::concat(
                context,
                singletons(&args[0]).zip(singletons(&args[1])).map(|(a, b)| args.item(2).call(&[a, b])),
            )
        },
    ),
    declare(
        "fn:sort($input as item()*[, $collation as xs:string?[, $key as function(item()) as xs:anyAtomicType*]]) as item()*",
        |context, args| {
            let order = sort(context, singletons(&args[0]), args)?;
            work::collect(context, order.into_iter().filter_map(|index| args[0].get(index)))
        },
    ),
];

fn singletons(items: &Sequence) -> impl DoubleEndedIterator<Item = Sequence> {
    items.iter().map(|item| item.into_owned().into())
}

/// The values that pass a test.
pub(crate) fn filter(
    values: impl Iterator<Item = Sequence>,
    test: &Item,
) -> impl Iterator<Item = Result<Sequence>> {
    values.filter_map(|value| {
        let passes = test.call(slice::from_ref(&value)).and_then(|answer| answer.ebv());
        passes.map(|passes| passes.then_some(value)).transpose()
    })
}

/// Folds values with the zero and the function in the second and third arguments.
pub(crate) fn fold(
    context: &mut dyn Context,
    mut values: impl Iterator<Item = Sequence>,
    args: &[Sequence],
    arrange: impl Fn(Sequence, Sequence) -> [Sequence; 2],
) -> Result<Sequence> {
    values.try_fold(args[1].clone(), |total, value| {
        context.tick(1)?;
        match args.item(2) {
            Item::Function(step) => step.call_taking(&mut arrange(total, value)),
            other => other.call(&arrange(total, value)),
        }
    })
}

/// The indexes of values in the order of the collation and key in the second and third arguments.
pub(crate) fn sort(
    context: &mut dyn Context,
    values: impl Iterator<Item = Sequence>,
    args: &[Sequence],
) -> Result<Vec<usize>> {
    let (collation, timezone) = (args.collation(1, context)?, context.timezone());
    let key = |value: Sequence| match args.optional_item(2) {
        Some(key) => key.call(&[value]),
        None => value.atomize(),
    };
    let keys = work::try_collect(context, values.map(key))?;
    let mut order: Vec<_> = (0..keys.len()).collect();
    if keys.iter().all(|key| key.len() <= 1) {
        let column = keys.into_iter().map(|key| key.into_single().ok().and_then(atomic)).collect();
        return Ok(SortKeys::sort(&[(SortKeys::new(column, &collation, timezone, false)?, false)]).collect());
    }
    sort_from(0, &mut order, &keys, &collation, timezone)?;
    Ok(order)
}

fn atomic(item: Item) -> Option<Atomic> {
    if let Item::Atomic(value) = item { Some(value) } else { None }
}

/// Sorts rows whose keys agree before a depth. Later values are compared only between rows that tie.
fn sort_from(
    depth: usize,
    rows: &mut [usize],
    keys: &[Sequence],
    collation: &Collation,
    timezone: i16,
) -> Result<()> {
    let column = rows.iter().map(|&row| keys[row].get(depth).and_then(atomic)).collect();
    let column = [(SortKeys::new(column, collation, timezone, false)?, false)];
    let order: Vec<_> = SortKeys::sort(&column).map(|index| (index, rows[index])).collect();
    let mut start = 0;
    for tied in order.chunk_by(|a, b| column[0].0.compare(a.0, b.0).is_eq()) {
        let run = &mut rows[start..start + tied.len()];
        run.iter_mut().zip(tied).for_each(|(slot, (_, row))| *slot = *row);
        if run.len() > 1 && run.iter().any(|&row| keys[row].len() > depth + 1) {
            axml_xdm::recurse(|| sort_from(depth + 1, run, keys, collation, timezone))?;
        }
        start += tied.len();
    }
    Ok(())
}
