//! The `array:` functions.

use axml_xdm::{Array, Error, Item, Result, Sequence, recurse};

use crate::args::Args;
use crate::builtin::changing;
use crate::higher_order::{filter, fold, sort};
use crate::{Context, Declaration, declare, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("array:size($array as array(*)) as xs:integer", |_, args| Ok(args.array(0).len().into())),
    declare("array:get($array as array(*), $position as xs:integer) as item()*", |_, args| {
        args.array(0).member(args.integer(1)).cloned()
    }),
    declare(
        "array:put($array as array(*), $position as xs:integer, $member as item()*) as array(*)",
        |_, args| {
            let index = index(args.array(0), args.integer(1), 0)?;
            Ok(args.array(0).splice(index..index + 1, &Array::new(vec![args[2].clone()])).into())
        },
    ),
    changing("array:append($array as array(*), $member as item()*) as array(*)", |_, mut array, args| {
        if let Some(Item::Array(array)) = array.single_mut() {
            array.append(args[1].clone());
        }
        Ok(array)
    }),
    declare(
        "array:subarray($array as array(*), $start as xs:integer[, $length as xs:integer]) as array(*)",
        subarray,
    ),
    declare("array:remove($array as array(*), $positions as xs:integer*) as array(*)", remove),
    declare(
        "array:insert-before($array as array(*), $position as xs:integer, $member as item()*) as array(*)",
        |_, args| {
            let index = index(args.array(0), args.integer(1), 1)?;
            Ok(args.array(0).splice(index..index, &Array::new(vec![args[2].clone()])).into())
        },
    ),
    declare("array:head($array as array(*)) as item()*", |_, args| args.array(0).member(1).cloned()),
    declare("array:tail($array as array(*)) as array(*)", |_, args| {
        args.array(0).member(1).map(|_| args.array(0).slice(1..usize::MAX).into())
    }),
    declare("array:reverse($array as array(*)) as array(*)", |context, args| {
        build(context, reversed(args).map(Ok))
    }),
    declare("array:join($arrays as array(*)*) as array(*)", join),
    declare("array:flatten($input as item()*) as item()*", |context, args| {
        let mut items = Sequence::empty();
        flatten(context, &args[0], &mut items).map(|()| items)
    }),
    declare(
        "array:for-each($array as array(*), $action as function(item()*) as item()*) as array(*)",
        |context, args| build(context, members(args).map(|member| args.item(1).call(&[member]))),
    ),
    declare(
        "array:filter($array as array(*), $test as function(item()*) as xs:boolean) as array(*)",
        |context, args| build(context, filter(members(args), args.item(1))),
    ),
    declare(
        "array:fold-left($array as array(*), $zero as item()*, $step as function(item()*, item()*) as item()*) as item()*",
        |context, args| fold(context, members(args), args, |total, member| [total, member]),
    ),
    declare(
        "array:fold-right($array as array(*), $zero as item()*, $step as function(item()*, item()*) as item()*) as item()*",
        |context, args| fold(context, reversed(args), args, |total, member| [member, total]),
    ),
    declare(
        "array:for-each-pair($a as array(*), $b as array(*), $action as function(item()*, item()*) as item()*) as array(*)",
        |context, args| {
            build(context, members(args).zip(members(&args[1..])).map(|(a, b)| args.item(2).call(&[a, b])))
        },
    ),
    declare(
        "array:sort($array as array(*)[, $collation as xs:string?[, $key as function(item()*) as xs:anyAtomicType*]]) as array(*)",
        |context, args| {
            let order = sort(context, members(args), args)?;
            build(context, order.into_iter().filter_map(|index| args.array(0).get(index).cloned().map(Ok)))
        },
    ),
];

/// The most members that joining gives. Joined arrays share their parts, so memory does not stop them.
const MAX_MEMBERS: usize = axml_xdm::MAX_ITEMS;

fn members(args: &[Sequence]) -> impl Iterator<Item = Sequence> {
    args.array(0).iter().cloned()
}

fn reversed(args: &[Sequence]) -> impl Iterator<Item = Sequence> {
    let array = args.array(0);
    (0..array.len()).rev().filter_map(|index| array.get(index).cloned())
}

fn build(context: &mut dyn Context, members: impl Iterator<Item = Result<Sequence>>) -> Result<Sequence> {
    Ok(Array::new(work::try_collect(context, members)?).into())
}

/// The index of a position, which may be so far past the last member.
fn index(array: &Array, position: i64, past: usize) -> Result<usize> {
    let index = usize::try_from(position.saturating_sub(1)).ok();
    index.filter(|index| *index < array.len() + past).ok_or_else(|| array.out_of_bounds(position))
}

fn subarray(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let array = args.array(0);
    let start = index(array, args.integer(1), 1)?;
    let end = match args.optional_integer(2) {
        None => array.len(),
        Some(length @ ..0) => return Err(Error::new("FOAY0002", format!("the length {length} is negative"))),
        Some(length) => index(array, args.integer(1).saturating_add(length), 1)?,
    };
    Ok(array.slice(start..end).into())
}

fn remove(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let array = args.array(0);
    let positions = args[1].iter().filter_map(|position| position.as_atomic()?.as_i64());
    let mut indexes = work::try_collect(context, positions.map(|position| index(array, position, 0)))?;
    if let [only] = indexes[..] {
        return Ok(array.splice(only..only + 1, &Array::default()).into());
    }
    indexes.sort_unstable();
    let kept = members(args).enumerate().filter(|(index, _)| indexes.binary_search(index).is_err());
    build(context, kept.map(|(_, member)| Ok(member)))
}

fn join(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let items = args[0].as_slice().unwrap_or_default();
    let arrays =
        items.iter().filter_map(|item| if let Item::Array(array) = item { Some(array) } else { None });
    match arrays.clone().map(Array::len).sum::<usize>() {
        len if len > MAX_MEMBERS => {
            Err(Error::new("XPDY0130", format!("the array would have over {MAX_MEMBERS} members")))
        }
        len if len <= 16 * items.len() => build(context, arrays.flat_map(Array::iter).cloned().map(Ok)),
        _ => Ok(arrays.fold(Array::default(), |joined, array| joined.join(array)).into()),
    }
}

fn flatten(context: &mut dyn Context, input: &Sequence, flat: &mut Sequence) -> Result<()> {
    axml_xdm::hold(flat.len() + input.len())?;
    for item in input {
        context.tick(1)?;
        match &*item {
            Item::Array(array) => {
                recurse(|| array.iter().try_for_each(|member| flatten(context, member, flat)))?
            }
            _ => flat.push(item.into_owned()),
        }
    }
    Ok(())
}
