//! Function items: inline functions, named references, partial application and dynamic calls.

use std::sync::{Arc, Weak};

use axml_functions::Builtin;
use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{
    AtomicType, Callable, Error, Function, Item, Occurrence, Result, Sequence, SequenceType, Signature,
};
use axml_xdm::{StaticContext, recurse};
use smallvec::SmallVec;

use super::At;
use super::builtin::{Caller, with_args};
use super::function::Code;
use crate::runtime::{BoxOp, Cx, Focus, Frame, Layout, Op, Run, Slot};

fn running(run: &Weak<Run>) -> Result<Arc<Run>> {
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
        let mut frame = Frame::new(self.code.body.layout);
        for (index, arg) in args.iter().enumerate() {
            frame.set(Slot(index), self.code.coerce(index, arg.clone())?);
        }
        self.captured
            .iter()
            .zip(args.len()..)
            .for_each(|(value, index)| frame.set(Slot(index), value.clone()));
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
        let focus = self.focus.as_ref().map(|&(ref item, position, size)| Focus {
            item: item.into(),
            position,
            size,
        });
        let cx = Cx { run: &*running(&self.run)?, frame: &Frame::new(Layout::default()), focus };
        let call =
            |args: &[Sequence]| self.builtin.call(&mut Caller { cx: &cx, statics: &self.statics }, args);
        cx.run.nest(|| with_args(args.len(), |index| self.builtin.coerce(index, args[index].clone()), call))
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

fn one_function(op: &BoxOp, cx: &Cx) -> Result<Item> {
    op.eval(cx)?
        .into_single()
        .map_err(|found| Error::new("XPTY0004", format!("expected one function, found {}", found.describe())))
}

/// `function(args)`.
pub struct Apply {
    pub function: BoxOp,
    pub args: Vec<BoxOp>,
    pub span: Span,
}

impl Op for Apply {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let function = one_function(&self.function, cx).at(&self.span)?;
        with_args(self.args.len(), |index| self.args[index].eval(cx), |args| function.call(args))
            .at(&self.span)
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
        let function = one_function(&self.function, cx)?;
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
