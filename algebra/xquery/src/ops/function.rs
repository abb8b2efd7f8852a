//! Calls of declared and inline functions.

use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{AtomicType, Error, ItemType, Number, Result, Sequence, Signature};

use super::content::Content;
use super::{At, numeric};
use crate::runtime::{Body, BoxOp, Cx, Frame, Held, MAX_TAIL_CALLS, Op, Run, Slot, number_in};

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

    #[inline(always)]
    pub fn coerce(&self, index: usize, variable: &mut Held) -> Result<()> {
        let param = &self.signature.params[index];
        let fits = match &*variable {
            Held::Value(value) => param.takes_as_is(value),
            Held::Node(node) => {
                param.occurrence.allows(1)
                    && match &param.item {
                        ItemType::Node(test) => test.matches(&node.doc, node.id),
                        other => *other == ItemType::Item,
                    }
            }
            Held::Unanswered => false,
        };
        if fits { Ok(()) } else { self.convert(index, variable) }
    }

    fn convert(&self, index: usize, variable: &mut Held) -> Result<()> {
        let within = |error: Error| error.within(format_args!("argument {} of {}", index + 1, self.title()));
        *variable = Held::Value(self.signature.params[index].convert(&variable.value()?).map_err(within)?);
        Ok(())
    }

    /// Runs the body in a frame that has its arguments, and then each call that it ends with.
    #[inline(always)]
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
                frame.restart(code.body.layout);
            }
            Err(code.endless())
        })
    }

    #[cold]
    fn endless(&self) -> Error {
        let error =
            Error::new("XPDY0130", format!("{} made over {MAX_TAIL_CALLS} calls in a row", self.title()));
        error.with_hint("check that the recursion ends").fatal()
    }

    /// The result, as [`Op::number`] gives it.
    #[inline(always)]
    pub fn number(&self, run: &Run, frame: &mut Frame, other: &mut Sequence) -> Result<Option<Number>> {
        let number = self.run(run, frame, |op, cx| op.number(cx, other))?;
        let result = &self.signature.result;
        let fits = |kind| {
            self.needs_no_check
                || matches!(result.item, ItemType::Atomic(declared) if declared == kind)
                    && result.occurrence.allows(1)
        };
        // Each is made anew, since a copy of both its words would wait for the two writes that made them.
        match number {
            Some(Number::Integer(value)) if fits(AtomicType::Integer) => Ok(Some(Number::Integer(value))),
            Some(Number::Double(value)) if fits(AtomicType::Double) => Ok(Some(Number::Double(value))),
            None if self.needs_no_check || result.takes_as_is(other) => Ok(None),
            _ => self.convert_result(number, other),
        }
    }

    fn convert_result(&self, number: Option<Number>, other: &mut Sequence) -> Result<Option<Number>> {
        let within = |error: Error| error.within(format_args!("the result of {}", self.title()));
        let value = number.map_or_else(|| std::mem::take(other), Sequence::from);
        number_in(self.signature.result.coerce(value).map_err(within), other)
    }

    #[inline]
    pub fn eval(&self, run: &Run, frame: &mut Frame) -> Result<Sequence> {
        let mut other = Sequence::empty();
        Ok(self.number(run, frame, &mut other)?.map_or(other, Sequence::from))
    }
}

pub struct Call {
    pub function: usize,
    pub args: Vec<BoxOp>,
    pub span: Span,
}

impl Call {
    #[inline(always)]
    fn enter<T>(&self, cx: &Cx, work: impl FnOnce(&Code, &mut Frame) -> Result<T>) -> Result<T> {
        let code = &*cx.run.program.functions[self.function];
        let mut frame = Frame::default();
        frame.fit(code.body.layout);
        for (index, arg) in self.args.iter().enumerate() {
            let variable = frame.get_mut(Slot(index));
            arg.store(cx, variable)?;
            code.coerce(index, variable).at(&self.span)?;
        }
        work(code, &mut frame).at(&self.span)
    }
}

impl Op for Call {
    numeric!();

    fn number(&self, cx: &Cx, other: &mut Sequence) -> Result<Option<Number>> {
        self.enter(cx, |code, frame| code.number(cx.run, frame, other))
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
    numeric!();

    fn number(&self, cx: &Cx, _: &mut Sequence) -> Result<Option<Number>> {
        let Call { function, args, span } = &self.0;
        let (code, mut values) = (&cx.run.program.functions[*function], cx.frame.tail_args.borrow_mut());
        values.resize_with(args.len(), Held::default);
        for (index, (arg, value)) in args.iter().zip(values.iter_mut()).enumerate() {
            arg.store(cx, value)?;
            code.coerce(index, value).at(span)?;
        }
        cx.frame.tail_call.set(Some(*function));
        Ok(None)
    }
}
