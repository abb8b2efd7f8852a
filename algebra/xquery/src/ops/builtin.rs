//! Calls into the function library, and the context that it sees.

use std::sync::Arc;

use axml_functions::{Builtin, Context, Host};
use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{
    Atomic, AtomicType, Function, Item, ItemType, Moment, Result, Sequence, StaticContext, Str,
    text_to_double,
};

use super::{At, item_function};
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op, Slot, hold};

/// What a built-in function may ask of its caller.
pub struct Caller<'a> {
    pub cx: &'a Cx<'a>,
    pub statics: &'a Arc<StaticContext>,
    pub lent: Option<&'a Str>,
}

impl Context for Caller<'_> {
    fn item(&self) -> Result<Item> {
        Ok(self.cx.focus()?.item.to_item())
    }

    fn position(&self) -> Result<usize> {
        Ok(self.cx.focus()?.position)
    }

    fn size(&self) -> Result<usize> {
        Ok(self.cx.focus()?.size)
    }

    fn statics(&self) -> &StaticContext {
        self.statics
    }

    fn host(&self) -> &dyn Host {
        &*self.cx.run.host
    }

    fn now(&self) -> Moment {
        self.cx.run.now()
    }

    fn function(&self, name: &Name, arity: usize) -> Option<Function> {
        if let Some(builtin) = axml_functions::lookup(name, arity) {
            return Some(item_function::of_builtin(self.cx, builtin, arity, self.statics));
        }
        let program = &self.cx.run.program;
        let is_it = |declared: &axml_syntax::FunctionDecl| {
            declared.visible
                && !declared.updating
                && declared.name == *name
                && declared.lambda.params.len() == arity
        };
        let index = program.module.functions.iter().position(is_it)?;
        Some(item_function::of_code(self.cx, &program.functions[index], Vec::new()))
    }

    fn call(&self, call: &axml_functions::Call) -> Result<Sequence> {
        crate::ahead::answer(self.cx.run, call)
    }

    fn lent(&self) -> Option<&Str> {
        self.lent
    }

    fn memo(&self) -> &axml_functions::Memo {
        &self.cx.run.memo
    }

    fn tick(&mut self, work: usize) -> Result<()> {
        self.cx.tick().and_then(|()| hold(work))
    }
}

impl Caller<'_> {
    #[inline]
    pub fn invoke(&mut self, builtin: &Builtin, args: &mut [Sequence]) -> Result<Sequence> {
        if builtin.flags.host {
            self.cx.run.unless_helping()?;
        }
        builtin.call_taking(self, args)
    }
}

/// Makes a call with its arguments on the stack, where they are few. `arg` fills each in its place.
#[inline(always)]
pub fn with_args<T>(
    count: usize,
    mut arg: impl FnMut(usize, &mut Sequence) -> Result<()>,
    call: impl FnOnce(&mut [Sequence]) -> Result<T>,
) -> Result<T> {
    let (mut few, mut many);
    let args: &mut [Sequence] = if count <= 3 {
        few = [Sequence::empty(), Sequence::empty(), Sequence::empty()];
        &mut few[..count]
    } else {
        many = vec![Sequence::empty(); count];
        &mut many
    };
    for (index, place) in args.iter_mut().enumerate() {
        arg(index, place)?;
    }
    call(args)
}

pub struct Call {
    pub builtin: &'static Builtin,
    pub args: Vec<BoxOp>,
    pub statics: Arc<StaticContext>,
    pub span: Span,
}

impl Call {
    #[inline]
    pub fn arg(&self, cx: &Cx, index: usize, place: &mut Sequence) -> Result<()> {
        let (arg, param) = (&self.args[index], self.builtin.param(index));
        match param.item {
            // Many nodes are atomized as they are found, and so never stored.
            ItemType::Atomic(kind) if param.occurrence.allows(2) => {
                *place = arg.atoms(cx)?;
                if kind == AtomicType::AnyAtomic && !place.is_empty() {
                    return Ok(());
                }
            }
            ItemType::Atomic(AtomicType::Double) if let Some(number) = arg.number(cx, place)? => {
                *place = number.to_f64().into();
                return Ok(());
            }
            ItemType::Atomic(AtomicType::Double) => {}
            _ => *place = arg.eval(cx)?,
        }
        self.builtin.coerce(index, place)
    }

    #[inline]
    pub fn call(&self, cx: &Cx, args: &mut [Sequence]) -> Result<Sequence> {
        Caller { cx, statics: &self.statics, lent: None }.invoke(self.builtin, args)
    }

    #[inline]
    fn value(&self, cx: &Cx) -> Result<Sequence> {
        with_args(self.args.len(), |index, place| self.arg(cx, index, place), |args| self.call(cx, args))
    }
}

impl Op for Call {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.value(cx).at(&self.span)
    }
}

/// A call that changes what this variable holds, and is its last use. The variable is emptied once the
/// arguments have been evaluated, so that the function can make the change in place.
pub struct Spending(pub Call, pub Slot);

impl Op for Spending {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let Self(call, slot) = self;
        let spend = |args: &mut [Sequence]| {
            drop(cx.frame.get_unshared(*slot).map(|mut variable| std::mem::take(&mut *variable)));
            call.call(cx, args)
        };
        with_args(call.args.len(), |index, place| call.arg(cx, index, place), spend).at(&call.span)
    }
}

/// `fn:sum`, `fn:min` or `fn:max` of a stream, a batch at a time, each beginning with the result so far.
pub struct Fold(pub Call);

const BATCH: usize = 1024;

impl Op for Fold {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut batch = Vec::new();
        let reduce = |batch: &mut Vec<Item>| self.0.call(cx, &mut [std::mem::take(batch).into()]);
        self.0.args[0]
            .each(cx, &mut |item| {
                if batch.len() >= BATCH {
                    let so_far = reduce(&mut batch)?;
                    batch.reserve(BATCH);
                    batch.extend(so_far);
                }
                match item {
                    Lent::Node(doc, id) if Item::is_untyped(doc.kind(id)) => {
                        batch.push(text_to_double(&doc.string_value(id))?.into());
                    }
                    Lent::Other(&Item::Atomic(Atomic::Integer(value))) => batch.push(value.into()),
                    _ => item.atomize(|atom| {
                        batch.push(atom.into());
                        Ok(())
                    })?,
                }
                Ok(Flow::More)
            })
            .and_then(|_| reduce(&mut batch))
            .at(&self.0.span)
    }
}

/// `fn:subsequence` with a length, which reads its input no further than that.
pub struct Subsequence(pub Call);

impl Subsequence {
    fn value(&self, cx: &Cx) -> Result<Sequence> {
        let (mut start, mut length) = (Sequence::empty(), Sequence::empty());
        self.0.arg(cx, 1, &mut start)?;
        self.0.arg(cx, 2, &mut length)?;
        let end = start.atomize_one()?.number().round() + length.atomize_one()?.number().round();
        self.0.call(cx, &mut [self.0.args[0].prefix(cx, (end + 1.0) as usize)?, start, length])
    }
}

impl Op for Subsequence {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.value(cx).at(&self.0.span)
    }
}
