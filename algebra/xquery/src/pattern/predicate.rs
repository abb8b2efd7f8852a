//! Predicates, applied to a stream of items: for a step and for `E[...]` alike.

use std::ops::Range;

use axml_xdm::{Atomic, Comparison, Item, Number, Result, Sequence, recurse};

use crate::ahead::Patience;
use crate::runtime::{BoxOp, Cx, Each, Flow, Held, Lent, go, hold};

pub enum Predicate {
    /// Ignores positions.
    Condition(BoxOp),
    /// A scout's condition, which steps over the items for which it waits for a call.
    Patient(BoxOp),
    /// `[3]`: the index, counted from zero.
    Nth(usize),
    /// `[last()]`.
    Last,
    /// `[E]`, where `E` is the same for every item.
    Fixed(BoxOp),
    /// `[position() < E]` and the like, where `E` is the same for every item. `test` is the whole.
    /// `ranges` is set for a general comparison, where `E` may be `1 to 5`.
    Position { op: Comparison, ranges: bool, bound: BoxOp, test: BoxOp },
    /// Any other. `by_size` is its form as `Fixed` or `Position`, if `last()` alone keeps it from being one.
    General { test: BoxOp, needs_size: bool, by_size: Option<Box<Predicate>> },
}

type Source<'a> = &'a mut dyn FnMut(Each) -> Result<Flow>;

impl Predicate {
    /// As [`Self::window`], where the items are at hand.
    #[inline]
    pub fn window_of(&self, cx: &Cx, items: &Sequence) -> Option<Range<usize>> {
        self.window_among(cx, (&*items.iter().next()?).into(), items.len())
    }

    /// As [`Self::window`], given the number of items and any one node or item.
    #[inline]
    pub fn window_among(&self, cx: &Cx, any: Lent, size: usize) -> Option<Range<usize>> {
        match self {
            Self::Last => Some(size.saturating_sub(1)..size),
            Self::General { by_size, .. } => by_size.as_ref()?.window(&cx.at(any, 1, size)),
            _ => self.window(cx),
        }
    }

    /// The indexes that pass, if the items themselves do not matter.
    #[inline]
    pub fn window(&self, cx: &Cx) -> Option<Range<usize>> {
        let index = |position: i64| usize::try_from(position.saturating_sub(1)).unwrap_or(0);
        let from_to = |first: i64, last: i64| index(first)..index(last.saturating_add(1));
        // An error is left for the test of the first item to raise, since there may be no item.
        match self {
            Self::Nth(at) => Some(*at..at + 1),
            Self::Fixed(value) => {
                let mut other = Sequence::empty();
                let value = match value.number(cx, &mut other).ok()? {
                    Some(Number::Integer(position)) => return Some(from_to(position, position)),
                    number => number.map_or(other, Sequence::from),
                };
                match value.single() {
                    Some(Item::Atomic(number)) if number.is_numeric() => {
                        let position = number.as_f64()? as i64;
                        Some(if is_position(number, position) { from_to(position, position) } else { 0..0 })
                    }
                    _ => Some(0..if value.ebv().ok()? { usize::MAX } else { 0 }),
                }
            }
            Self::Position { op, ranges, bound, .. } => {
                let bound = bound.eval(cx).ok()?;
                match (op, bound.single(), bound.as_range()) {
                    (Comparison::Eq, _, Some((first, last))) if *ranges => Some(from_to(first, last)),
                    (_, Some(&Item::Atomic(Atomic::Integer(n))), _) => match op {
                        Comparison::Eq => Some(from_to(n, n)),
                        Comparison::Lt => Some(0..index(n)),
                        Comparison::Le => Some(from_to(1, n)),
                        Comparison::Gt => Some(from_to(n.saturating_add(1), i64::MAX)),
                        Comparison::Ge => Some(from_to(n, i64::MAX)),
                        Comparison::Ne => None,
                    },
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

fn is_position(number: &Atomic, position: i64) -> bool {
    match number.as_decimal() {
        Some(exact) => exact == position.into(),
        None => number.as_f64() == Some(position as f64),
    }
}

fn passes(test: &BoxOp, cx: &Cx, item: Lent, position: usize, size: usize) -> Result<bool> {
    cx.tick()?;
    let verdict = test.prefix(&cx.at(item, position, size), 2)?;
    match verdict.single() {
        Some(Item::Atomic(number)) if number.is_numeric() => Ok(is_position(number, position as i64)),
        _ => verdict.ebv(),
    }
}

/// Hands on the items of `source` that pass every predicate, and reads no further than it must.
pub fn filter(predicates: &[Predicate], cx: &Cx, source: Source, each: Each) -> Result<Flow> {
    let Some((last, earlier)) = predicates.split_last() else { return source(each) };
    let mut input = |each: Each| match earlier.len() {
        0 => source(each),
        n if n % 8 == 0 => recurse(|| filter(earlier, cx, source, &mut |item| recurse(|| each(item)))),
        _ => filter(earlier, cx, source, each),
    };
    let mut seen = 0;
    if let Some(window) = last.window(cx) {
        let mut flow = Flow::More;
        if !window.is_empty() {
            input(&mut |item| {
                seen += 1;
                if seen > window.start {
                    flow = each(item)?;
                }
                Ok(if seen < window.end { flow } else { Flow::Stop })
            })?;
        }
        return Ok(flow);
    }
    match last {
        Predicate::Condition(test) => input(&mut |item| {
            cx.tick()?;
            if test.ebv(&cx.at(item, 1, 1))? { each(item) } else { Ok(Flow::More) }
        }),
        Predicate::Patient(test) => {
            let mut patience = Patience::new(true);
            let flow = input(&mut |item| {
                patience.turn(
                    test.ebv(&cx.at(item, 1, 1))
                        .and_then(|passes| if passes { each(item) } else { Ok(Flow::More) }),
                )
            });
            patience.end(flow)
        }
        Predicate::Nth(_) | Predicate::Last => {
            let mut latest = Held::default();
            input(&mut |item| {
                latest.set(item);
                Ok(Flow::More)
            })?;
            latest.each(each)
        }
        Predicate::General { test, needs_size: true, .. } => {
            let mut items = Sequence::empty();
            input(&mut |item| {
                items.push(item.to_item());
                hold(items.len()).map(|()| Flow::More)
            })?;
            if let Some(window) = last.window_of(cx, &items) {
                return Lent::each_of(&items.slice(window), each);
            }
            for (at, item) in items.iter().enumerate() {
                let item = Lent::from(&*item);
                if passes(test, cx, item, at + 1, items.len())? {
                    go!(each(item));
                }
            }
            Ok(Flow::More)
        }
        Predicate::Fixed(test) | Predicate::Position { test, .. } | Predicate::General { test, .. } => {
            input(&mut |item| {
                seen += 1;
                if passes(test, cx, item, seen, 0)? { each(item) } else { Ok(Flow::More) }
            })
        }
    }
}
