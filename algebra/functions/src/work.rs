//! Loops over many items that still notice cancellation, and the limit on what is held.

use axml_xdm::{Atomic, Item, Result, Sequence, hold};

use crate::Context;

const BATCH: usize = 4096;

/// Hands each value to `each`.
#[inline]
pub(crate) fn each<T>(
    context: &mut dyn Context,
    values: impl IntoIterator<Item = T>,
    mut each: impl FnMut(T) -> Result<()>,
) -> Result<()> {
    for (done, value) in (1..).zip(values) {
        each(value)?;
        if done % BATCH == 0 {
            context.tick(BATCH)?;
        }
    }
    Ok(())
}

/// Hands each value of an atomized sequence to `visit`.
#[inline]
pub(crate) fn each_atomic(
    context: &mut dyn Context,
    values: &Sequence,
    mut visit: impl FnMut(&Atomic) -> Result<()>,
) -> Result<()> {
    match values.as_slice() {
        Some(items) => each(context, items.iter().filter_map(Item::as_atomic), visit),
        None => each(context, values, |item| item.as_atomic().map_or(Ok(()), &mut visit)),
    }
}

/// Collects values that may fail.
#[inline]
pub(crate) fn try_collect<T>(
    context: &mut dyn Context,
    values: impl IntoIterator<Item = Result<T>>,
) -> Result<Vec<T>> {
    let values = values.into_iter();
    hold(values.size_hint().0)?;
    let mut all = Vec::with_capacity(values.size_hint().0);
    each(context, values, |value| {
        all.push(value?);
        hold(all.len())
    })?;
    Ok(all)
}

/// Collects items.
#[inline]
pub(crate) fn collect(
    context: &mut dyn Context,
    items: impl IntoIterator<Item = impl Into<Item>>,
) -> Result<Sequence> {
    try_collect(context, items.into_iter().map(|item| Ok(item.into()))).map(Sequence::from)
}

/// Joins sequences that may fail.
#[inline]
pub(crate) fn concat(
    context: &mut dyn Context,
    parts: impl IntoIterator<Item = Result<Sequence>>,
) -> Result<Sequence> {
    let mut all = Vec::new();
    for part in parts {
        let part = part?;
        hold(all.len() + part.len())?;
        part.move_to(&mut all);
        context.tick(1)?;
    }
    Ok(all.into())
}
