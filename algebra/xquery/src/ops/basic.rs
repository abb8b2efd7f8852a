//! Constants, variables, the focus, sequences, and the operators that manage caches and the stack.

use axml_syntax::Span;
use axml_tree::Kind;
use axml_xdm::{Atomic, Error, Item, Number, Result, Sequence, Str, recurse};

use super::content::Content;
use super::{At, streaming};
use crate::runtime::{
    BoxOp, Cache, Cx, Each, Flow, Held, Leaf, Lent, Op, Read, Relay, Slot, go, hold, nodes_only, number_in,
};

/// [`Op::number`] of a value that is lent.
#[inline(always)]
pub fn number_of(value: &Sequence, other: &mut Sequence) -> Option<Number> {
    let number = Number::in_sequence(value);
    if number.is_none() {
        other.clone_from(value);
    }
    number
}

pub struct Constant(pub Sequence);

impl Op for Constant {
    fn eval(&self, _: &Cx) -> Result<Sequence> {
        Ok(self.0.clone())
    }

    fn each(&self, _: &Cx, each: Each) -> Result<Flow> {
        Lent::each_of(&self.0, each)
    }

    fn atom(&self, _: &Cx) -> Result<Option<Atomic>> {
        self.0.atomize_optional()
    }

    fn number(&self, _: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        Ok(number_of(&self.0, other))
    }

    fn leaf(&self) -> Option<Leaf> {
        Number::in_sequence(&self.0).map(Leaf::Number)
    }
}

pub struct Variable(pub Slot);

impl Op for Variable {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        cx.frame.get(self.0).value()
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        cx.frame.get(self.0).each(each)
    }

    fn lend(&self, cx: &Cx, read: Read) -> Result<Flow> {
        match &*cx.frame.get(self.0) {
            Held::Value(value) => read(value),
            held => read(&held.value()?),
        }
    }

    fn atom(&self, cx: &Cx) -> Result<Option<Atomic>> {
        match &*cx.frame.get(self.0) {
            Held::Node(node) => Ok(Some(Item::typed_value(node))),
            Held::Value(value) => value.atomize_optional(),
            Held::Unanswered => Err(crate::ahead::unanswered()),
        }
    }

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        match &*cx.frame.get(self.0) {
            Held::Value(value) => Ok(number_of(value, other)),
            held => number_in(held.value(), other),
        }
    }

    fn leaf(&self) -> Option<Leaf> {
        Some(Leaf::Variable(self.0))
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        match &*cx.frame.get(self.0) {
            Held::Value(value) => Ok(value.len()),
            Held::Node(_) => Ok(1),
            Held::Unanswered => Err(crate::ahead::unanswered()),
        }
    }

    fn store(&self, cx: &Cx, variable: &mut Held) -> Result<()> {
        match &*cx.frame.get(self.0) {
            Held::Node(node) => variable.set(Lent::Node(&node.doc, node.id)),
            Held::Value(value) => variable.set_value(value),
            Held::Unanswered => return Err(crate::ahead::unanswered()),
        }
        Ok(())
    }
}

pub struct Global(pub usize, pub Span);

impl Op for Global {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        cx.run.global(self.0).cloned().at(&self.1)
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        Lent::each_of(cx.run.global(self.0).at(&self.1)?, each)
    }

    fn lend(&self, cx: &Cx, read: Read) -> Result<Flow> {
        read(cx.run.global(self.0).at(&self.1)?)
    }
}

pub struct ContextItem(pub Span);

impl Op for ContextItem {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        Ok(cx.focus().at(&self.0)?.item.to_item().into())
    }

    fn streams(&self) -> bool {
        true
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        each(cx.focus().at(&self.0)?.item)
    }

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        match cx.focus().at(&self.0)?.item {
            Lent::Other(Item::Atomic(atom)) if let Some(number) = Number::of(atom) => Ok(Some(number)),
            _ => number_in(self.eval(cx), other),
        }
    }

    fn store(&self, cx: &Cx, variable: &mut Held) -> Result<()> {
        variable.set(cx.focus().at(&self.0)?.item);
        Ok(())
    }
}

/// A leading `/`.
pub struct Root(pub Span);

impl Op for Root {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        match cx.focus().at(&self.0)?.item {
            Lent::Node(doc, _) if doc.kind(doc.root()) == Kind::Document => each(Lent::Node(doc, doc.root())),
            Lent::Node(..) => {
                Err(Error::new("XPDY0050", "the context node is not inside a document")).at(&self.0)
            }
            Lent::Other(item) => Err(nodes_only("XPTY0020", "the context item of `/`", item)).at(&self.0),
        }
    }
}

/// `a, b, ...`
pub struct Concat(pub Vec<BoxOp>);

impl Op for Concat {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut all = Sequence::empty();
        for part in &self.0 {
            let value = part.eval(cx)?;
            hold(all.len() + value.len())?;
            all.append(value);
        }
        Ok(all)
    }

    fn streams(&self) -> bool {
        true
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        for part in &self.0 {
            go!(part.each(cx, each));
        }
        Ok(Flow::More)
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        self.0.iter().map(|part| part.count(cx)).sum()
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        self.0.iter().try_for_each(|part| part.emit(cx, content))
    }
}

/// The items of a plan's channel.
pub struct Receive(pub Str);

impl Op for Receive {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        cx.run.unless_helping()?;
        for batch in cx.run.host.receive(&self.0)? {
            cx.tick()?;
            go!(Lent::each_of(&batch?, each));
        }
        Ok(Flow::More)
    }
}

/// An expression that has one value throughout a loop.
pub struct Cached(pub Cache, pub BoxOp);

impl Op for Cached {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.0.with(cx, || self.1.eval(cx), |value: &Sequence| Ok(value.clone()))
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.0.with(cx, || self.1.eval(cx), |value: &Sequence| Lent::each_of(value, each))
    }

    fn lend(&self, cx: &Cx, read: Read) -> Result<Flow> {
        self.0.with(cx, || self.1.eval(cx), read)
    }

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        self.0.with(cx, || self.1.eval(cx), |value: &Sequence| Ok(number_of(value, other)))
    }
}

/// An expression whose value stays the same for as long as an operand gives the same one node.
pub struct Anchored {
    pub anchor: BoxOp,
    pub cache: Cache,
    pub value: BoxOp,
}

impl Op for Anchored {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let (anchor, make) = (self.anchor.eval(cx)?, || self.value.eval(cx));
        match anchor.single().and_then(Item::as_node) {
            Some(node) => {
                self.cache.with_anchor(cx, Some((&node.doc, node.id)), make, |value| Ok(value.clone()))
            }
            None => make(),
        }
    }
}

/// A loop over a focus, which starts with the cells of its invariant values empty.
pub struct Loop {
    pub cells: Vec<usize>,
    pub inner: BoxOp,
}

impl Relay for Loop {
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        cx.frame.clear(&self.cells);
        work(&*self.inner, cx)
    }

    fn relays_stream(&self) -> bool {
        self.inner.streams()
    }

    fn relays_parts(&self) -> bool {
        self.inner.divides()
    }
}

/// Stands at intervals in a deeply nested expression, and makes room on the stack. A consumer runs
/// on top of its producer, so items that come back out need room too.
pub struct Deep(pub BoxOp);

impl Relay for Deep {
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        recurse(|| work(&*self.0, cx))
    }

    fn relay_each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        recurse(|| self.0.each(cx, &mut |item| recurse(|| each(item))))
    }

    fn relays_stream(&self) -> bool {
        self.0.streams()
    }

    fn relays_parts(&self) -> bool {
        self.0.divides()
    }
}
