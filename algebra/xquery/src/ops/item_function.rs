//! Function items: inline functions, named references, partial application and dynamic calls.

use std::sync::{Arc, Weak};

use axml_functions::Builtin;
use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{
    AtomicType, Callable, Error, Function, Item, Number, Occurrence, Result, Sequence, SequenceType,
    Signature,
};
use axml_xdm::{StaticContext, recurse};
use smallvec::SmallVec;

use super::At;
use super::basic::number_of;
use super::builtin::{Caller, with_args};
use super::function::Code;
use crate::parallel::{helper_of_thread, left_undone};
use crate::runtime::{BoxOp, Cx, Each, Flow, Focus, Frame, Held, Lent, Op, Read, Run, Slot, peek};

fn running(run: &Weak<Run>) -> Result<Arc<Run>> {
    if let Some(helper) = helper_of_thread() {
        return if helper.this.ptr_eq(run) { Ok(helper) } else { Err(left_undone()) };
    }
    run.upgrade().ok_or_else(|| Error::new("FOTY0013", "the query that made this function has ended"))
}

struct Closure {
    run: Weak<Run>,
    code: Arc<Code>,
    captured: Vec<Sequence>,
}

impl Callable for Closure {
    fn name(&self) -> Option<&Name> {
        self.code.name.as_ref()
    }

    fn signature(&self) -> &Signature {
        &self.code.signature
    }

    fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        self.enter(|index, variable| variable.set_value(&args[index]))
    }

    fn call_taking(&self, args: &mut [Sequence]) -> Result<Sequence> {
        self.enter(|index, variable| *variable = Held::Value(std::mem::take(&mut args[index])))
    }
}

impl Closure {
    #[inline(always)]
    fn enter(&self, mut pass: impl FnMut(usize, &mut Held)) -> Result<Sequence> {
        let (mut frame, arity) = (Frame::default(), self.code.signature.params.len());
        frame.fit(self.code.body.layout);
        for index in 0..arity {
            let variable = frame.get_mut(Slot(index));
            pass(index, variable);
            self.code.coerce(index, variable)?;
        }
        self.captured
            .iter()
            .zip(arity..)
            .for_each(|(value, index)| frame.get_mut(Slot(index)).set_value(value));
        self.code.eval(&*running(&self.run)?, &mut frame)
    }
}

/// Closures that capture each other form chains of any length.
impl Drop for Closure {
    fn drop(&mut self) {
        recurse(|| self.captured.clear());
    }
}

pub fn of_code(cx: &Cx, code: &Arc<Code>, captured: Vec<Sequence>) -> Function {
    Function::new(Closure { run: cx.run.this.clone(), code: code.clone(), captured })
}

struct Native {
    run: Weak<Run>,
    builtin: &'static Builtin,
    signature: Signature,
    statics: Arc<StaticContext>,
    /// The item, position and size where the function was named.
    focus: Option<(Item, usize, usize)>,
}

impl Callable for Native {
    fn name(&self) -> Option<&Name> {
        Some(&self.builtin.name)
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        self.enter(args.len(), |index| args[index].clone())
    }

    fn call_taking(&self, args: &mut [Sequence]) -> Result<Sequence> {
        self.enter(args.len(), |index| std::mem::take(&mut args[index]))
    }
}

impl Native {
    #[inline(always)]
    fn enter(&self, count: usize, mut pass: impl FnMut(usize) -> Sequence) -> Result<Sequence> {
        let focus = self.focus.as_ref().map(|&(ref item, position, size)| Focus {
            item: item.into(),
            position,
            size,
        });
        let cx = Cx { run: &*running(&self.run)?, frame: &Frame::default(), focus };
        let arg = |index: usize, place: &mut Sequence| {
            *place = pass(index);
            self.builtin.coerce(index, place)
        };
        let call = |args: &mut [Sequence]| {
            Caller { cx: &cx, statics: &self.statics, lent: None }.invoke(self.builtin, args)
        };
        cx.run.nest(|| with_args(count, arg, call))
    }
}

pub fn of_builtin(
    cx: &Cx,
    builtin: &'static Builtin,
    arity: usize,
    statics: &Arc<StaticContext>,
) -> Function {
    let focus = cx.focus.map(|focus| (focus.item.to_item(), focus.position, focus.size));
    let signature = builtin.signature(arity);
    Function::new(Native { run: cx.run.this.clone(), builtin, signature, statics: statics.clone(), focus })
}

/// An expression that makes a function item.
pub enum Make {
    Inline(Arc<Code>, Vec<Slot>),
    Declared(usize),
    Builtin(&'static Builtin, usize, Arc<StaticContext>),
}

impl Op for Make {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        Ok(match self {
            Self::Inline(code, captured) => of_code(
                cx,
                code,
                captured.iter().map(|slot| cx.frame.get(*slot).value()).collect::<Result<_>>()?,
            ),
            Self::Declared(index) => of_code(cx, &cx.run.program.functions[*index], Vec::new()),
            Self::Builtin(builtin, arity, statics) => of_builtin(cx, builtin, *arity, statics),
        }
        .into())
    }
}

fn one_function(value: &Sequence) -> Result<&Item> {
    let refusal = || Error::new("XPTY0004", format!("expected one function, found {}", value.describe()));
    value.single().ok_or_else(refusal)
}

/// `function(args)`.
pub struct Apply {
    pub function: BoxOp,
    pub args: Vec<BoxOp>,
    pub span: Span,
}

impl Op for Apply {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut result = Sequence::empty();
        self.lend(cx, &mut |value| {
            result.clone_from(value);
            Ok(Flow::More)
        })?;
        Ok(result)
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.lend(cx, &mut |value| Lent::each_of(value, each))
    }

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        let mut number = None;
        self.lend(cx, &mut |value| {
            number = number_of(value, other);
            Ok(Flow::More)
        })?;
        Ok(number)
    }

    fn lend(&self, cx: &Cx, read: Read) -> Result<Flow> {
        self.function.lend(cx, &mut |function| match (one_function(function).at(&self.span)?, &self.args[..])
        {
            (table @ (Item::Map(_) | Item::Array(_)), [key]) => {
                read(peek(key.eval(cx), |key| table.look_up(key)).at(&self.span)?)
            }
            (function, args) => {
                let arg =
                    |index: usize, place: &mut Sequence| args[index].eval(cx).map(|value| *place = value);
                peek(with_args(args.len(), arg, |args| function.call(args)).at(&self.span), &mut *read)
            }
        })
    }
}

struct Partial {
    function: Item,
    args: Vec<Option<Sequence>>,
    signature: Signature,
}

impl Callable for Partial {
    fn name(&self) -> Option<&Name> {
        None
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        let mut given = args.iter();
        let all: SmallVec<[_; 4]> =
            self.args.iter().filter_map(|arg| arg.as_ref().or_else(|| given.next())).cloned().collect();
        recurse(|| self.function.call(&all))
    }
}

impl Drop for Partial {
    fn drop(&mut self) {
        recurse(|| (self.function, self.args) = (false.into(), Vec::new()));
    }
}

/// `function(a, ?)`.
pub struct ApplyPartly {
    pub function: BoxOp,
    pub args: Vec<Option<BoxOp>>,
    pub span: Span,
}

impl ApplyPartly {
    fn make(&self, cx: &Cx) -> Result<Sequence> {
        let function = one_function(&self.function.eval(cx)?)?.clone();
        if function.arity() != Some(self.args.len()) {
            let found = Sequence::from(function).describe();
            return Err(Error::new(
                "XPTY0004",
                format!("{found} does not take {} arguments", self.args.len()),
            ));
        }
        let keyed = |key| Signature {
            params: vec![SequenceType::atomic(key, Occurrence::One)],
            result: SequenceType::ANY,
        };
        let whole = match &function {
            Item::Function(function) => function.signature().clone(),
            Item::Array(_) => keyed(AtomicType::Integer),
            _ => keyed(AtomicType::AnyAtomic),
        };
        let (mut args, mut params) = (Vec::new(), Vec::new());
        for (arg, param) in self.args.iter().zip(whole.params) {
            args.push(arg.as_ref().map(|arg| param.coerce(arg.eval(cx)?)).transpose()?);
            params.extend(arg.is_none().then_some(param));
        }
        Ok(Function::new(Partial { function, args, signature: Signature { params, result: whole.result } })
            .into())
    }
}

impl Op for ApplyPartly {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.make(cx).at(&self.span)
    }
}
