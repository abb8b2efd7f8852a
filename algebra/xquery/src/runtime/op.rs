//! The interface of a compiled expression.

use axml_xdm::{Atomic, Error, Item, Number, Result, Sequence};

use super::{Cx, Held, Leaf, Lent, hold};
use crate::ops::content::Content;
use crate::parallel::{Extent, Runs};

/// Whether a consumer wants further items.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    More,
    Stop,
}

/// Passes on an error, or a consumer's wish to stop.
macro_rules! go {
    ($step:expr) => {
        if $step? == $crate::runtime::Flow::Stop {
            return Ok($crate::runtime::Flow::Stop);
        }
    };
}
pub(crate) use go;

/// A consumer of items.
pub type Each<'a> = &'a mut dyn FnMut(Lent) -> Result<Flow>;

/// A consumer of a whole value.
pub type Read<'a> = &'a mut dyn FnMut(&Sequence) -> Result<Flow>;

/// Works out after how many items a consumer will stop, if it knows.
pub type Wanted<'a> = &'a dyn Fn() -> Option<usize>;

/// Chooses indexes among so many items, one of which it is shown.
pub type Pick<'a> = &'a dyn Fn(Lent, usize) -> Option<std::ops::Range<usize>>;

pub type BoxOp = Box<dyn Op>;

/// Reads a value where it lies. To move one that was just written stalls the processor.
#[inline(always)]
pub fn peek<T, U>(outcome: Result<T>, read: impl FnOnce(&T) -> Result<U>) -> Result<U> {
    match outcome {
        Ok(ref value) => read(value),
        Err(error) => Err(error),
    }
}

/// [`Op::number`] of a value that is at hand.
#[inline(always)]
pub fn number_in(outcome: Result<Sequence>, other: &mut Sequence) -> Result<Option<Number>> {
    let number = outcome.as_ref().ok().and_then(Number::in_sequence);
    if number.is_none() {
        *other = outcome?;
    }
    Ok(number)
}

/// A compiled expression. Its consumer asks for the least that it needs.
///
/// An operator either computes a value and implements only `eval`, or sets `streams`, implements
/// `each`, and has [`collect`] for `eval`. The rest follows, and is overridden where that is faster.
pub trait Op: Send + Sync {
    fn eval(&self, cx: &Cx) -> Result<Sequence>;

    /// Whether `each` is cheaper than `eval`.
    fn streams(&self) -> bool {
        false
    }

    /// Lends each item in order. Gives `Stop` only if the consumer did.
    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        peek(self.eval(cx), |value| Lent::each_of(value, each))
    }

    /// Lends the whole result. One that is stored somewhere is not cloned, which threads would contend for.
    fn lend(&self, cx: &Cx, read: Read) -> Result<Flow> {
        peek(self.eval(cx), read)
    }

    /// As `each`, but it may end once it has lent the items that are `wanted`.
    #[inline]
    fn first(&self, cx: &Cx, _wanted: Wanted, each: Each) -> Result<Flow> {
        self.each(cx, each)
    }

    /// Lends the items at the indexes that `pick` chooses, given how many there are. It gives `None`, having
    /// lent nothing, if `pick` does or if it would have to visit the other items.
    fn each_at(&self, _: &Cx, _pick: Pick, _: Each) -> Result<Option<Flow>> {
        Ok(None)
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        if !self.streams() {
            return peek(self.eval(cx), |value| Ok(value.len()));
        }
        let mut count = 0;
        self.each(cx, &mut |_| {
            count += 1;
            Ok(Flow::More)
        })?;
        Ok(count)
    }

    fn exists(&self, cx: &Cx) -> Result<bool> {
        Ok(self.each(cx, &mut |_| Ok(Flow::Stop))? == Flow::Stop)
    }

    /// The effective boolean value.
    fn ebv(&self, cx: &Cx) -> Result<bool> {
        if !self.streams() {
            return peek(self.eval(cx), Sequence::ebv);
        }
        let mut seen = Sequence::empty();
        let flow = self.each(cx, &mut |item| {
            if !(seen.is_empty() && matches!(item, Lent::Node(..))) {
                seen.push(item.to_item());
            }
            Ok(if seen.len() == 1 { Flow::More } else { Flow::Stop })
        })?;
        if seen.is_empty() { Ok(flow == Flow::Stop) } else { seen.ebv() }
    }

    /// The first `limit` items.
    fn prefix(&self, cx: &Cx, limit: usize) -> Result<Sequence> {
        if !self.streams() {
            return Ok(self.eval(cx)?.slice(0..limit));
        }
        let mut items = Sequence::empty();
        if limit > 0 {
            self.first(cx, &|| Some(limit), &mut |item| {
                items.push(item.to_item());
                hold(items.len())?;
                Ok(if items.len() < limit { Flow::More } else { Flow::Stop })
            })?;
        }
        Ok(items)
    }

    /// The atomized result.
    fn atoms(&self, cx: &Cx) -> Result<Sequence> {
        if !self.streams() {
            return self.eval(cx)?.atomize();
        }
        let mut atoms = Gathered::default();
        self.each(cx, &mut |item| item.atomize(|atom| atoms.push(atom.into())).map(|()| Flow::More))?;
        Ok(atoms.finish())
    }

    /// The atomized result, which must be at most one value.
    fn atom(&self, cx: &Cx) -> Result<Option<Atomic>> {
        if !self.streams() {
            return match self.eval(cx)?.into_single() {
                Ok(Item::Atomic(atom)) => Ok(Some(atom)),
                Ok(item) => Sequence::from(item).atomize_optional(),
                Err(other) => other.atomize_optional(),
            };
        }
        let mut found = None;
        self.each(cx, &mut |item| {
            item.atomize(|atom| match found.replace(atom) {
                None => Ok(()),
                Some(_) => Err(several()),
            })?;
            Ok(Flow::More)
        })?;
        Ok(found)
    }

    /// The result if it is one number that fits a register. Any other is left in `other`, which is empty
    /// until then.
    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        number_in(self.eval(cx), other)
    }

    /// What it is, if a [`super::Term`] can stand in for it.
    fn leaf(&self) -> Option<Leaf> {
        None
    }

    /// Makes the result the value of a variable.
    fn store(&self, cx: &Cx, variable: &mut Held) -> Result<()> {
        *variable = Held::Value(self.eval(cx)?);
        Ok(())
    }

    /// Whether the result can be had in parts. See [`crate::parallel`].
    fn divides(&self) -> bool {
        false
    }

    /// What there is to divide. After `None` the operator is run whole.
    fn extent(&self, _: &Cx, _: Runs) -> Result<Option<Extent>> {
        Ok(None)
    }

    /// Adds the result to a node under construction, or to the query's output.
    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        emit_each(self, cx, content)
    }
}

/// [`Op::emit`], an item at a time.
#[inline]
pub fn emit_each(op: &(impl Op + ?Sized), cx: &Cx, content: &mut Content) -> Result<()> {
    op.each(cx, &mut |item| content.item(item).and_then(|()| cx.tick()).map(|()| Flow::More)).map(drop)
}

/// A sequence being built, which allocates only from its second item on.
#[derive(Default)]
struct Gathered {
    first: Option<Item>,
    all: Vec<Item>,
}

impl Gathered {
    #[inline]
    fn push(&mut self, item: Item) -> Result<()> {
        if self.all.is_empty() && self.first.is_none() {
            self.first = Some(item);
            return Ok(());
        }
        if let Some(first) = self.first.take() {
            self.all.push(first);
        }
        self.all.push(item);
        hold(self.all.len())
    }

    #[inline]
    fn finish(self) -> Sequence {
        self.first.map_or_else(|| self.all.into(), Sequence::from)
    }
}

/// `eval` for an operator that streams.
#[inline]
pub fn collect(op: &impl Op, cx: &Cx) -> Result<Sequence> {
    let mut items = Gathered::default();
    op.each(cx, &mut |item| items.push(item.to_item()).map(|()| Flow::More))?;
    Ok(items.finish())
}

/// The error for a second value where one at most may stand.
#[cold]
pub fn several() -> Error {
    Error::new("XPTY0004", "expected at most one value, found several")
}

/// The error for an item that is not a node where only nodes may stand.
#[cold]
pub fn nodes_only(code: &str, place: &str, item: &Item) -> Error {
    Error::new(code, format!("{place} must be a node, and is {}", Sequence::from(item.clone()).describe()))
}

/// An operator that prepares something, and then leaves the work to another.
pub trait Relay: Send + Sync {
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T>;

    #[inline]
    fn relay_each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.relay(cx, |op, cx| op.each(cx, each))
    }

    /// Whether any operator that it relays to streams.
    fn relays_stream(&self) -> bool;

    /// Whether it always relays to an operator that divides, having evaluated nothing itself.
    fn relays_parts(&self) -> bool {
        false
    }
}

macro_rules! relayed {
    ($($method:ident($($arg:ident: $ty:ty),*) -> $result:ty;)*) => {$(
        fn $method(&self, cx: &Cx, $($arg: $ty),*) -> Result<$result> {
            self.relay(cx, |op, cx| op.$method(cx, $($arg),*))
        }
    )*};
}

impl<R: Relay> Op for R {
    fn streams(&self) -> bool {
        self.relays_stream()
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.relay_each(cx, each)
    }

    fn divides(&self) -> bool {
        self.relays_parts()
    }

    relayed! {
        extent(runs: Runs) -> Option<Extent>;
        number(other: &mut Sequence) -> Option<Number>;
        store(variable: &mut Held) -> ();
        eval() -> Sequence;
        count() -> usize;
        exists() -> bool;
        ebv() -> bool;
        prefix(limit: usize) -> Sequence;
        atoms() -> Sequence;
        atom() -> Option<Atomic>;
        emit(content: &mut Content) -> ();
    }
}
