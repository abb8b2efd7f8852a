//! Sequences of items.

use std::borrow::Cow;
use std::ops::Range;
use std::{fmt, mem, slice, vec};

use crate::window::{Side, Window};
use crate::{Atomic, Error, Item, Result};

/// The most items that a sequence holds.
pub const MAX_ITEMS: usize = u32::MAX as usize;

/// The most items that one stored sequence, sort or grouping holds. Streamed results have no limit.
pub const MAX_HELD_ITEMS: usize = 100_000_000;

/// Refuses to keep more than [`MAX_HELD_ITEMS`] in memory.
#[inline]
pub fn hold(items: usize) -> Result<()> {
    #[cold]
    fn refusal() -> Error {
        Error::new("XPDY0130", format!("the query would hold more than {MAX_HELD_ITEMS} items in memory"))
            .fatal()
    }
    if items > MAX_HELD_ITEMS { Err(refusal()) } else { Ok(()) }
}

/// Sequences up to this long are left no room at their front.
const SHORT: usize = 16;

/// A sequence. Cloning and slicing take constant time, and a range of integers takes no memory.
#[derive(Clone, Default)]
pub struct Sequence(Repr);

/// `Many` and `Range` hold at least two items.
#[derive(Clone, Default)]
enum Repr {
    #[default]
    Empty,
    One(Item),
    Many(Window),
    Range {
        first: i64,
        len: usize,
    },
}

impl Sequence {
    /// The empty sequence.
    #[inline]
    pub const fn empty() -> Self {
        Self(Repr::Empty)
    }

    /// The integers from `first` to `last`, both included.
    pub fn range(first: i64, last: i64) -> Result<Self> {
        if first > last {
            return Ok(Self::empty());
        }
        if last.abs_diff(first) >= MAX_ITEMS as u64 {
            return Err(Error::new("XPDY0130", format!("{first} to {last} has more than {MAX_ITEMS} items")));
        }
        Ok(Self::run(first, (last - first) as usize + 1))
    }

    fn run(first: i64, len: usize) -> Self {
        if len == 1 { first.into() } else { Self(Repr::Range { first, len }) }
    }

    /// The number of items.
    #[inline]
    pub fn len(&self) -> usize {
        match &self.0 {
            Repr::Empty => 0,
            Repr::One(_) => 1,
            Repr::Many(window) => window.len(),
            Repr::Range { len, .. } => *len,
        }
    }

    /// Whether there is no item.
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.0, Repr::Empty)
    }

    /// The item, if there is exactly one.
    #[inline]
    pub fn single(&self) -> Option<&Item> {
        if let Repr::One(item) = &self.0 { Some(item) } else { None }
    }

    /// As [`Self::single`], to change it.
    #[inline]
    pub fn single_mut(&mut self) -> Option<&mut Item> {
        if let Repr::One(item) = &mut self.0 { Some(item) } else { None }
    }

    /// The item if there is exactly one, and else the sequence back.
    #[inline]
    pub fn into_single(self) -> std::result::Result<Item, Self> {
        if let Repr::One(item) = self.0 { Ok(item) } else { Err(self) }
    }

    /// The items in memory; `None` for a range.
    #[inline]
    pub fn as_slice(&self) -> Option<&[Item]> {
        match &self.0 {
            Repr::Empty => Some(&[]),
            Repr::One(item) => Some(slice::from_ref(item)),
            Repr::Many(window) => Some(window.as_slice()),
            Repr::Range { .. } => None,
        }
    }

    /// The first and last integers of a range.
    #[inline]
    pub fn as_range(&self) -> Option<(i64, i64)> {
        if let Repr::Range { first, len } = self.0 { Some((first, first + (len as i64 - 1))) } else { None }
    }

    /// The item at an index, counted from zero.
    #[inline]
    pub fn get(&self, index: usize) -> Option<Item> {
        match self.0 {
            Repr::Range { first, len } => (index < len).then(|| (first + index as i64).into()),
            _ => self.as_slice()?.get(index).cloned(),
        }
    }

    /// The first item.
    #[inline]
    pub fn first(&self) -> Option<Item> {
        self.get(0)
    }

    /// The items, borrowed unless they come from a range.
    #[inline]
    pub fn iter(&self) -> Iter<'_> {
        let (first, len) = if let Repr::Range { first, len } = self.0 { (first, len) } else { (0, 0) };
        Iter { items: self.as_slice().unwrap_or_default().iter(), first, steps: 0..len }
    }

    /// The items at these indexes, cut to those that exist.
    pub fn slice(&self, range: Range<usize>) -> Self {
        let end = range.end.min(self.len());
        let start = range.start.min(end);
        match (&self.0, end - start) {
            (Repr::Range { first, .. }, len @ 1..) => Self::run(first + start as i64, len),
            (Repr::Many(window), 2..) => Self(Repr::Many(window.slice(start..end))),
            (_, 0) => Self::empty(),
            _ => self.get(start).into(),
        }
    }

    /// Adds an item at the end, in amortised constant time.
    #[inline]
    pub fn push(&mut self, item: impl Into<Item>) {
        if let Repr::Many(window) = &mut self.0
            && window.has_own_room()
        {
            window.push(item.into());
        } else {
            self.append(Self(Repr::One(item.into())));
        }
    }

    /// Adds the items of `other` at the end, in time that grows with the shorter of the two.
    #[inline]
    pub fn append(&mut self, other: Self) {
        match (&self.0, &other.0) {
            (_, Repr::Empty) => {}
            (Repr::Empty, _) => *self = other,
            _ => self.join(other),
        }
    }

    fn join(&mut self, mut other: Self) {
        let len = self.len() + other.len();
        let side = if self.len() < other.len() { Side::Front } else { Side::Back };
        let (long, short) = if side == Side::Front { (&mut other, &*self) } else { (&mut *self, &other) };
        if let (Repr::Many(window), Some(items)) = (&mut long.0, short.as_slice())
            && window.grow(side, items)
        {
            if side == Side::Front {
                *self = other;
            }
            return;
        }
        let room = if len > SHORT && short.len() < len / 4 { len / 2 } else { 0 };
        let mut items =
            Vec::with_capacity(if len > SHORT { len + 2 * room } else { (len + 1).next_power_of_two() });
        mem::take(self).move_to(&mut items);
        other.move_to(&mut items);
        self.0 = Repr::Many(Window::new(items, room));
    }

    /// Whether the sequence holds nothing that could hold a sequence.
    pub(crate) fn is_plain(&self) -> bool {
        matches!(self.0, Repr::Empty | Repr::Range { .. } | Repr::One(Item::Atomic(_) | Item::Node(_)))
    }

    /// Adds the items to the end of a vector.
    #[inline]
    pub fn move_to(self, items: &mut Vec<Item>) {
        match self.0 {
            Repr::Empty => {}
            Repr::One(item) => items.push(item),
            Repr::Many(window) if window.is_shared() => items.extend_from_slice(window.as_slice()),
            Repr::Many(window) => items.append(&mut window.into_vec()),
            Repr::Range { first, len } => items.extend((0..len as i64).map(|step| Item::from(first + step))),
        }
    }

    /// The items as a vector, without copying if the sequence is not shared.
    pub fn into_vec(self) -> Vec<Item> {
        match self.0 {
            Repr::Many(window) => window.into_vec(),
            _ => self.into_iter().collect(),
        }
    }

    /// The effective boolean value.
    #[inline]
    pub fn ebv(&self) -> Result<bool> {
        match &self.0 {
            Repr::Empty => Ok(false),
            Repr::One(Item::Atomic(Atomic::Boolean(value))) => Ok(*value),
            Repr::One(Item::Node(_)) => Ok(true),
            _ => self.other_ebv(),
        }
    }

    fn other_ebv(&self) -> Result<bool> {
        match self.as_slice() {
            Some([Item::Node(_), ..]) => Some(true),
            Some([Item::Atomic(atomic)]) => {
                atomic.as_str().map(|text| !text.is_empty()).or_else(|| atomic.is_nonzero())
            }
            _ => None,
        }
        .ok_or_else(|| Error::new("FORG0006", format!("{} is neither true nor false", self.describe())))
    }

    /// The sequence with each node and array replaced by its atomic values.
    pub fn atomize(&self) -> Result<Self> {
        match self.as_slice() {
            Some([Item::Node(node)]) => Ok(Item::typed_value(node).into()),
            Some(items) if !items.iter().all(|item| matches!(item, Item::Atomic(_))) => {
                let mut atoms = Vec::with_capacity(items.len());
                self.atomize_with(|atomic| {
                    atoms.push(Item::Atomic(atomic));
                    hold(atoms.len())
                })?;
                Ok(atoms.into())
            }
            _ => Ok(self.clone()),
        }
    }

    /// Hands each value of the atomized sequence to `each`.
    #[inline]
    pub fn atomize_with(&self, mut each: impl FnMut(Atomic) -> Result<()>) -> Result<()> {
        self.iter().try_for_each(|item| item.atomize_with(&mut each))
    }

    /// The atomized value, of which there may be at most one.
    #[inline]
    pub fn atomize_optional(&self) -> Result<Option<Atomic>> {
        match &self.0 {
            Repr::Empty => Ok(None),
            Repr::One(Item::Atomic(atomic)) => Ok(Some(atomic.clone())),
            Repr::One(Item::Node(node)) => Ok(Some(Item::typed_value(node))),
            _ => {
                let mut found = None;
                self.atomize_with(|atomic| match found.replace(atomic) {
                    None => Ok(()),
                    Some(_) => Err(Error::new(
                        "XPTY0004",
                        format!("expected at most one value, found {}", self.describe()),
                    )),
                })?;
                Ok(found)
            }
        }
    }

    /// The atomized value, of which there must be exactly one.
    #[inline]
    pub fn atomize_one(&self) -> Result<Atomic> {
        self.atomize_optional()?.ok_or_else(|| Error::new("XPTY0004", "expected one value, found none"))
    }

    /// A few words on what the sequence is, for messages.
    pub fn describe(&self) -> String {
        match &self.0 {
            Repr::Empty => "the empty sequence".to_owned(),
            Repr::One(Item::Atomic(atomic)) => {
                format!("{}({})", atomic.kind(), crate::error::quoted(&atomic.to_str()))
            }
            Repr::One(item) => item.type_name().into_owned(),
            _ => format!("a sequence of {} items", self.len()),
        }
    }
}

impl<T: Into<Item>> From<T> for Sequence {
    #[inline]
    fn from(item: T) -> Self {
        Self(Repr::One(item.into()))
    }
}

impl<T: Into<Item>> From<Option<T>> for Sequence {
    #[inline]
    fn from(item: Option<T>) -> Self {
        item.map_or_else(Self::empty, Self::from)
    }
}

impl From<Vec<Item>> for Sequence {
    #[inline]
    fn from(mut items: Vec<Item>) -> Self {
        if items.len() < 2 {
            return items.pop().into();
        }
        Self(Repr::Many(Window::new(items, 0)))
    }
}

impl<T: Into<Item>> FromIterator<T> for Sequence {
    #[inline]
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter().map(Into::into);
        let Some(first) = items.next() else { return Self::empty() };
        let Some(second) = items.next() else { return first.into() };
        let mut all = Vec::with_capacity(items.size_hint().0.max(2) + 2);
        all.extend([first, second]);
        all.extend(items);
        all.into()
    }
}

impl<T: Into<Item>> Extend<T> for Sequence {
    fn extend<I: IntoIterator<Item = T>>(&mut self, items: I) {
        self.append(items.into_iter().collect());
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

/// The items of a borrowed sequence. At most one of `items` and `steps` has any.
#[derive(Clone)]
pub struct Iter<'a> {
    items: slice::Iter<'a, Item>,
    first: i64,
    steps: Range<usize>,
}

impl<'a> Iter<'a> {
    #[inline]
    fn integer(first: i64, step: usize) -> Cow<'a, Item> {
        Cow::Owned((first + step as i64).into())
    }
}

impl<'a> Iterator for Iter<'a> {
    type Item = Cow<'a, Item>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        self.nth(0)
    }

    #[inline]
    fn nth(&mut self, n: usize) -> Option<Self::Item> {
        self.items.nth(n).map(Cow::Borrowed).or_else(|| Some(Self::integer(self.first, self.steps.nth(n)?)))
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        let len = self.items.len() + self.steps.len();
        (len, Some(len))
    }
}

impl DoubleEndedIterator for Iter<'_> {
    #[inline]
    fn next_back(&mut self) -> Option<Self::Item> {
        self.items
            .next_back()
            .map(Cow::Borrowed)
            .or_else(|| Some(Self::integer(self.first, self.steps.next_back()?)))
    }
}

impl ExactSizeIterator for Iter<'_> {}

impl<'a> IntoIterator for &'a Sequence {
    type Item = Cow<'a, Item>;
    type IntoIter = Iter<'a>;

    #[inline]
    fn into_iter(self) -> Iter<'a> {
        self.iter()
    }
}

/// The items of an owned sequence: moved out if it is not shared, and else cloned one by one.
pub struct IntoIter(Source);

enum Source {
    Few(Option<Item>),
    Moved(vec::IntoIter<Item>),
    Shared(Sequence, Range<usize>),
}

impl Iterator for IntoIter {
    type Item = Item;

    #[inline]
    fn next(&mut self) -> Option<Item> {
        match &mut self.0 {
            Source::Few(item) => item.take(),
            Source::Moved(items) => items.next(),
            Source::Shared(sequence, indexes) => sequence.get(indexes.next()?),
        }
    }

    #[inline]
    fn size_hint(&self) -> (usize, Option<usize>) {
        match &self.0 {
            Source::Few(item) => item.iter().size_hint(),
            Source::Moved(items) => items.size_hint(),
            Source::Shared(_, indexes) => indexes.size_hint(),
        }
    }
}

impl ExactSizeIterator for IntoIter {}

impl IntoIterator for Sequence {
    type Item = Item;
    type IntoIter = IntoIter;

    #[inline]
    fn into_iter(self) -> IntoIter {
        let len = self.len();
        IntoIter(match self.0 {
            Repr::Empty => Source::Few(None),
            Repr::One(item) => Source::Few(Some(item)),
            Repr::Many(ref window) if !window.is_shared() => Source::Moved(self.into_vec().into_iter()),
            _ => Source::Shared(self, 0..len),
        })
    }
}
