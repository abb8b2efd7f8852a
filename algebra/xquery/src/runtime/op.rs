//! The interface of a compiled expression.

use axml_xdm::{Atomic, Error, Item, Result, Sequence};

use super::{Cx, Lent, hold};
use crate::ops::content::Content;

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

/// Works out after how many items a consumer will stop, if it knows.
pub type Wanted<'a> = &'a dyn Fn() -> Option<usize>;

pub type BoxOp = Box<dyn Op>;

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
        Lent::each_of(&self.eval(cx)?, each)
    }

    /// As `each`, but it may end once it has lent the items that are `wanted`.
    #[inline]
    fn first(&self, cx: &Cx, _wanted: Wanted, each: Each) -> Result<Flow> {
        self.each(cx, each)
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        if !self.streams() {
            return Ok(self.eval(cx)?.len());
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
            return self.eval(cx)?.ebv();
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
                Some(_) => Err(Error::new("XPTY0004", "expected at most one value, found several")),
            })?;
            Ok(Flow::More)
        })?;
        Ok(found)
    }

    /// Adds the result to a node under construction, or to the query's output.
    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        self.each(cx, &mut |item| content.item(item).and_then(|()| cx.tick()).map(|()| Flow::More)).map(drop)
    }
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

    relayed! {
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
