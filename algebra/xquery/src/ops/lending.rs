//! Calls of the built-in functions that borrow their first argument: a text or a node.

use axml_functions::Body;
use axml_xdm::{Atomic, Item, Result, Sequence};

use super::At;
use super::builtin::{Call, Caller, with_args};
use crate::runtime::{BoxOp, Cx, Each, Flow, Lent, Op, several};

/// Its first argument is one item at most, or holds no array.
pub struct Lending {
    pub call: Call,
    /// The context item, for a call with no argument.
    pub implicit: Option<BoxOp>,
    /// The arguments, if all after the first are constant, with an empty one in its place.
    pub constants: Option<Vec<Sequence>>,
}

impl Lending {
    #[inline(always)]
    fn with<T>(&self, cx: &Cx, take: impl FnMut(&mut Sequence) -> Result<T>) -> Result<T> {
        let call = &self.call;
        let arg = |index, place: &mut Sequence| if index == 0 { Ok(()) } else { call.arg(cx, index, place) };
        match &self.constants {
            Some(args) => self.lend(cx, args, take),
            None => with_args(call.args.len(), arg, |args| self.lend(cx, args, take)),
        }
        .at(&call.span)
    }

    #[inline]
    fn lend<T>(
        &self,
        cx: &Cx,
        args: &[Sequence],
        mut take: impl FnMut(&mut Sequence) -> Result<T>,
    ) -> Result<T> {
        let (call, mut taken) = (&self.call, None);
        self.implicit.as_ref().unwrap_or_else(|| &call.args[0]).each(cx, &mut |item| {
            if taken.is_some() {
                return Err(several().within(format_args!("argument 1 of {}", call.builtin.name)));
            }
            let caller = &mut Caller { cx, statics: &call.statics, lent: None };
            let mut outcome = match (call.builtin.body(), item) {
                (Body::OfNode(body), Lent::Node(doc, id)) => body(Some((doc, id))),
                (Body::OfText(body), Lent::Node(doc, id)) => body(caller, &doc.string_value(id), args),
                (
                    Body::OfText(body),
                    Lent::Other(Item::Atomic(Atomic::String(text) | Atomic::Untyped(text))),
                ) => body(&mut Caller { lent: Some(text), ..*caller }, text, args),
                _ => self.pass(cx, item, args),
            };
            // The value is read where it was written. To move it would stall the processor.
            let Ok(value) = &mut outcome else { return outcome.map(|_| Flow::Stop) };
            taken = Some(take(value)?);
            Ok(Flow::More)
        })?;
        taken.map_or_else(
            || take(&mut call.builtin.call(&mut Caller { cx, statics: &call.statics, lent: None }, args)?),
            Ok,
        )
    }

    /// Makes the call with a first argument that cannot be lent.
    #[inline(never)]
    fn pass(&self, cx: &Cx, first: Lent, args: &[Sequence]) -> Result<Sequence> {
        let arg = |index: usize, place: &mut Sequence| {
            *place = if index == 0 { first.to_item().into() } else { args[index].clone() };
            self.call.builtin.coerce(index, place)
        };
        with_args(self.call.args.len(), arg, |args| self.call.call(cx, args))
    }
}

impl Op for Lending {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.with(cx, |value| Ok(std::mem::take(value)))
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.with(cx, |value| Lent::each_of(value, each))
    }

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        self.with(cx, |value| value.ebv())
    }
}
