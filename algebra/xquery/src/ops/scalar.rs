//! Ranges, logic, and the functions that are asked of an operator rather than of its value.

use axml_syntax::Span;
use axml_xdm::{self as xdm, Atomic, AtomicType, Error, Number, Occurrence, Result, Sequence, SequenceType};

use super::{At, boolean, numeric, streaming};
use crate::runtime::{BoxOp, Cx, Each, Flow, Lent, Op};

/// `first to last`.
pub struct Range {
    pub first: BoxOp,
    pub last: BoxOp,
    pub span: Span,
}

impl Range {
    fn items(&self, cx: &Cx) -> Result<Sequence> {
        const BOUND: SequenceType = SequenceType::atomic(AtomicType::Integer, Occurrence::ZeroOrOne);
        let bound = |op: &BoxOp| match op.atom(cx)? {
            Some(Atomic::Integer(bound)) => Ok(Some(Atomic::Integer(bound))),
            other => BOUND.coerce(other.into())?.atomize_optional(),
        };
        let (Some(first), Some(last)) = (bound(&self.first)?, bound(&self.last)?) else {
            return Ok(Sequence::empty());
        };
        let small = |bound: &Atomic| bound.as_decimal()?.to_i64();
        if let Some((first, last)) = small(&first).zip(small(&last)) {
            return Sequence::range(first, last);
        }
        let steps =
            xdm::arithmetic(xdm::Arithmetic::Subtract, &last, &first, 0)?.as_i64().unwrap_or_default();
        if steps > 1 << 20 {
            return Err(Error::new(
                "XPDY0130",
                "a range beyond 64-bit integers may hold 1,048,576 items at most",
            ));
        }
        (0..=steps).map(|step| xdm::arithmetic(xdm::Arithmetic::Add, &first, &step.into(), 0)).collect()
    }
}

impl Op for Range {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.items(cx).at(&self.span)
    }
}

/// `a and b`, or `a or b`.
pub struct Logic {
    /// The operand value that settles the result: true for `or`.
    pub decisive: bool,
    pub operands: [BoxOp; 2],
    pub span: Span,
}

impl Op for Logic {
    boolean!();

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        for operand in &self.operands {
            if operand.ebv(cx).at(&self.span)? == self.decisive {
                return Ok(self.decisive);
            }
        }
        Ok(!self.decisive)
    }
}

/// `fn:boolean`, or `fn:not`.
pub struct Truth {
    pub wanted: bool,
    pub operand: BoxOp,
    pub span: Span,
}

impl Op for Truth {
    boolean!();

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        Ok(self.operand.ebv(cx).at(&self.span)? == self.wanted)
    }
}

/// `fn:exists`, or `fn:empty`.
pub struct Exists {
    pub wanted: bool,
    pub operand: BoxOp,
}

impl Op for Exists {
    boolean!();

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        Ok(self.operand.exists(cx)? == self.wanted)
    }
}

/// `fn:count`.
pub struct Count(pub BoxOp);

impl Op for Count {
    numeric!();

    fn number(&self, cx: &Cx, _: &mut Sequence) -> Result<Option<Number>> {
        Ok(Some(Number::Integer(self.0.count(cx)? as i64)))
    }
}

/// `fn:position`, or `fn:last`.
pub struct Position {
    pub last: bool,
    pub span: Span,
}

impl Op for Position {
    numeric!();

    fn number(&self, cx: &Cx, _: &mut Sequence) -> Result<Option<Number>> {
        let focus = cx.focus().at(&self.span)?;
        Ok(Some(Number::Integer(if self.last { focus.size } else { focus.position } as i64)))
    }
}

/// `fn:data`.
pub struct Data(pub BoxOp, pub Span);

impl Op for Data {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.0.atoms(cx).at(&self.1)
    }

    fn atom(&self, cx: &Cx) -> Result<Option<Atomic>> {
        self.0.atom(cx).at(&self.1)
    }
}

/// The first items of an argument, for a function that looks no further.
pub struct Prefix(pub BoxOp, pub usize);

impl Op for Prefix {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.0.prefix(cx, self.1)
    }
}

/// `fn:exactly-one` or `fn:zero-or-one` of a stream. The call is made only to raise its error.
pub struct AtMostOne(pub super::builtin::Call);

impl Op for AtMostOne {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        let (call, mut flow) = (&self.0, None);
        let mut first_only = |item: Lent| match flow {
            None => each(item).map(|wish| flow = Some(wish)).map(|()| Flow::More),
            Some(_) => Ok(Flow::Stop),
        };
        match (call.args[0].each(cx, &mut first_only)?, flow) {
            (Flow::More, Some(flow)) => Ok(flow),
            (Flow::More, None) => call.call(cx, &mut [Sequence::empty()]).map(|_| Flow::More).at(&call.span),
            (Flow::Stop, _) => call.eval(cx).map(|_| Flow::More),
        }
    }
}
