//! Calls into the function library, and the context that it sees.

use std::sync::Arc;

use axml_functions::{Builtin, Context, Host};
use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{Function, Item, ItemType, Moment, Result, Sequence, StaticContext};

use super::{At, item_function};
use crate::runtime::{BoxOp, Cx, Flow, Op, hold};

/// What a built-in function may ask of its caller.
pub struct Caller<'a> {
    pub cx: &'a Cx<'a>,
    pub statics: &'a Arc<StaticContext>,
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

    fn memo(&self) -> &axml_functions::Memo {
        &self.cx.run.memo
    }

    fn tick(&mut self, work: usize) -> Result<()> {
        self.cx.tick().and_then(|()| hold(work))
    }
}

/// Makes a call with its arguments on the stack, where they are few.
#[inline(always)]
pub fn with_args(
    count: usize,
    arg: impl Fn(usize) -> Result<Sequence>,
    call: impl FnOnce(&[Sequence]) -> Result<Sequence>,
) -> Result<Sequence> {
    match count {
        0 => call(&[]),
        1 => call(&[arg(0)?]),
        2 => call(&[arg(0)?, arg(1)?]),
        3 => call(&[arg(0)?, arg(1)?, arg(2)?]),
        _ => {
            let mut args = Vec::with_capacity(count);
            for index in 0..count {
                args.push(arg(index)?);
            }
            call(&args)
        }
    }
}

pub struct Call {
    pub builtin: &'static Builtin,
    pub args: Vec<BoxOp>,
    pub statics: Arc<StaticContext>,
    pub span: Span,
}

impl Call {
    #[inline]
    fn arg(&self, cx: &Cx, index: usize) -> Result<Sequence> {
        let (arg, param) = (&self.args[index], self.builtin.param(index));
        // Many nodes are atomized as they are found, and so never stored.
        let is_many_atoms = matches!(param.item, ItemType::Atomic(_)) && param.occurrence.allows(2);
        self.builtin.coerce(index, if is_many_atoms { arg.atoms(cx) } else { arg.eval(cx) }?)
    }

    #[inline]
    fn call(&self, cx: &Cx, args: &[Sequence]) -> Result<Sequence> {
        self.builtin.call(&mut Caller { cx, statics: &self.statics }, args)
    }

    #[inline]
    fn value(&self, cx: &Cx) -> Result<Sequence> {
        with_args(self.args.len(), |index| self.arg(cx, index), |args| self.call(cx, args))
    }
}

impl Op for Call {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.value(cx).at(&self.span)
    }
}

/// `fn:sum`, `fn:min` or `fn:max` of a stream, a batch at a time, each beginning with the result so far.
pub struct Fold(pub Call);

const BATCH: usize = 1024;

impl Op for Fold {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let mut batch = Sequence::empty();
        self.0.args[0]
            .each(cx, &mut |item| {
                if batch.len() >= BATCH {
                    batch = self.0.call(cx, &[std::mem::take(&mut batch)])?;
                }
                item.atomize(|atom| {
                    batch.push(atom);
                    Ok(())
                })?;
                Ok(Flow::More)
            })
            .and_then(|_| self.0.call(cx, &[batch]))
            .at(&self.0.span)
    }
}

/// `fn:subsequence` with a length, which reads its input no further than that.
pub struct Subsequence(pub Call);

impl Subsequence {
    fn value(&self, cx: &Cx) -> Result<Sequence> {
        let (start, length) = (self.0.arg(cx, 1)?, self.0.arg(cx, 2)?);
        let end = start.atomize_one()?.number().round() + length.atomize_one()?.number().round();
        self.0.call(cx, &[self.0.args[0].prefix(cx, (end + 1.0) as usize)?, start, length])
    }
}

impl Op for Subsequence {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.value(cx).at(&self.0.span)
    }
}
