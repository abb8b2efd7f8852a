//! Calls of declared and inline functions.

use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{Error, Result, Sequence, Signature};

use super::At;
use super::content::Content;
use crate::runtime::{Body, BoxOp, Cx, Frame, MAX_TAIL_CALLS, Op, Run, Slot};

/// A compiled function. Its frame holds the arguments, then the captured variables.
pub struct Code {
    pub name: Option<Name>,
    pub signature: Signature,
    pub body: Body,
    /// The result is sure to have the declared type, so it can be written as it is made.
    pub needs_no_check: bool,
}

impl Code {
    fn title(&self) -> String {
        self.name.as_ref().map_or_else(|| "the function".into(), Name::to_string)
    }

    #[inline]
    pub fn coerce(&self, index: usize, value: Sequence) -> Result<Sequence> {
        let within = |error: Error| error.within(format_args!("argument {} of {}", index + 1, self.title()));
        self.signature.params[index].coerce(value).map_err(within)
    }

    /// Runs the body in a frame that has its arguments, and then each call that it ends with.
    #[inline]
    fn run<T>(
        &self,
        run: &Run,
        frame: &mut Frame,
        mut work: impl FnMut(&dyn Op, &Cx) -> Result<T>,
    ) -> Result<T> {
        run.nest(|| {
            let mut code = self;
            for _ in 0..MAX_TAIL_CALLS {
                run.control.check()?;
                let result = work(&*code.body.op, &Cx { run, frame, focus: None })?;
                let Some(next) = frame.tail_call.take() else { return Ok(result) };
                code = &run.program.functions[next];
                let mut args = frame.tail_args.take();
                *frame = Frame::new(code.body.layout);
                args.drain(..).enumerate().for_each(|(index, arg)| frame.set(Slot(index), arg));
                frame.tail_args = args.into();
            }
            let error =
                Error::new("XPDY0130", format!("{} made over {MAX_TAIL_CALLS} calls in a row", code.title()));
            Err(error.with_hint("check that the recursion ends").fatal())
        })
    }

    #[inline]
    pub fn eval(&self, run: &Run, frame: &mut Frame) -> Result<Sequence> {
        let result = self.run(run, frame, |op, cx| op.eval(cx))?;
        if self.needs_no_check {
            return Ok(result);
        }
        self.signature
            .result
            .coerce(result)
            .map_err(|error| error.within(format_args!("the result of {}", self.title())))
    }
}

pub struct Call {
    pub function: usize,
    pub args: Vec<BoxOp>,
    pub span: Span,
}

impl Call {
    #[inline]
    fn enter<T>(&self, cx: &Cx, work: impl FnOnce(&Code, &mut Frame) -> Result<T>) -> Result<T> {
        let code = &*cx.run.program.functions[self.function];
        let mut frame = Frame::new(code.body.layout);
        for (index, arg) in self.args.iter().enumerate() {
            frame.set(Slot(index), code.coerce(index, arg.eval(cx)?).at(&self.span)?);
        }
        work(code, &mut frame).at(&self.span)
    }
}

impl Op for Call {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.enter(cx, |code, frame| code.eval(cx.run, frame))
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        self.enter(cx, |code, frame| match code.needs_no_check {
            true => code.run(cx.run, frame, |op, cx| op.emit(cx, content)),
            false => code.eval(cx.run, frame)?.iter().try_for_each(|item| content.item((&*item).into())),
        })
    }
}

/// A call whose result is its caller's. It is made once the caller has returned, and so takes no stack.
pub struct TailCall(pub Call);

impl Op for TailCall {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let Call { function, args, span } = &self.0;
        let code = &cx.run.program.functions[*function];
        for (index, arg) in args.iter().enumerate() {
            let value = code.coerce(index, arg.eval(cx)?).at(span)?;
            cx.frame.tail_args.borrow_mut().push(value);
        }
        cx.frame.tail_call.set(Some(*function));
        Ok(Sequence::empty())
    }
}
