//! `if`, `switch`, `typeswitch` and `try`.

use axml_syntax::{NamePattern, Span};
use axml_xdm::{Atomic, Collation, Error, Result, Sequence, SequenceType, Str, deep_equal};

use super::At;
use crate::runtime::{BoxOp, Cx, Op, Relay, Slot, peek};

pub struct If {
    pub test: BoxOp,
    pub then: BoxOp,
    pub otherwise: BoxOp,
    pub span: Span,
}

impl Relay for If {
    #[inline]
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        work(if self.test.ebv(cx).at(&self.span)? { &*self.then } else { &*self.otherwise }, cx)
    }

    fn relays_stream(&self) -> bool {
        self.then.streams() || self.otherwise.streams()
    }
}

pub struct Switch {
    pub operand: BoxOp,
    pub cases: Vec<(Vec<BoxOp>, BoxOp)>,
    /// Every value with the number of its case, if all are string literals compared by code point.
    pub words: Option<Vec<(Str, usize)>>,
    pub default: BoxOp,
    pub collation: Collation,
    pub span: Span,
}

impl Switch {
    fn choose(&self, cx: &Cx) -> Result<&dyn Op> {
        let operand = self.operand.atom(cx)?;
        if let (Some(words), Some(text)) = (&self.words, operand.as_ref().and_then(Atomic::as_str)) {
            let found = words.iter().find(|(word, _)| word == text);
            return Ok(&**found.map_or(&self.default, |(_, case)| &self.cases[*case].1));
        }
        let operand = Sequence::from(operand);
        let is_same = |value: &Sequence| {
            deep_equal(&operand, &value.atomize_optional()?.into(), &self.collation, cx.run.timezone())
        };
        for (values, body) in &self.cases {
            for value in values {
                if peek(value.eval(cx), is_same)? {
                    return Ok(&**body);
                }
            }
        }
        Ok(&*self.default)
    }
}

impl Relay for Switch {
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        work(self.choose(cx).at(&self.span)?, cx)
    }

    fn relays_stream(&self) -> bool {
        self.default.streams() || self.cases.iter().any(|(_, body)| body.streams())
    }
}

pub struct TypeCase {
    pub types: Vec<SequenceType>,
    pub slot: Option<Slot>,
    pub body: BoxOp,
}

pub struct Typeswitch {
    pub operand: BoxOp,
    /// The last is the default.
    pub cases: Vec<TypeCase>,
}

impl Relay for Typeswitch {
    fn relay<T>(&self, cx: &Cx, work: impl FnOnce(&dyn Op, &Cx) -> Result<T>) -> Result<T> {
        let value = self.operand.eval(cx)?;
        let matching = self.cases.iter().position(|case| case.types.iter().any(|ty| ty.matches(&value)));
        let case = &self.cases[matching.unwrap_or(self.cases.len() - 1)];
        if let Some(slot) = case.slot {
            cx.frame.set(slot, value);
        }
        work(&*case.body, cx)
    }

    fn relays_stream(&self) -> bool {
        self.cases.iter().any(|case| case.body.streams())
    }
}

pub struct Catch {
    pub codes: Vec<NamePattern>,
    /// In the order of [`axml_syntax::CATCH_VARIABLES`].
    pub slots: [Slot; 7],
    pub body: BoxOp,
}

impl Catch {
    fn takes(&self, error: &Error) -> bool {
        let fits = |part: &Option<Str>, actual: &str| part.as_ref().is_none_or(|part| part == actual);
        self.codes
            .iter()
            .any(|code| fits(&code.uri, error.code().uri()) && fits(&code.local, error.code().local()))
    }
}

/// Never streams: the consumer's errors are not the body's, and a failed body gives no item.
pub struct Try {
    pub body: BoxOp,
    pub catches: Vec<Catch>,
}

impl Op for Try {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        cx.run.forget_prolog_failure();
        let earlier = cx.run.swap_pending(Vec::new());
        let outcome = self.body.eval(cx);
        let added = cx.run.swap_pending(earlier);
        let error = match outcome {
            Ok(value) => {
                added.into_iter().try_for_each(|primitive| cx.run.defer(primitive))?;
                return Ok(value);
            }
            Err(error) if error.is_fatal() || cx.run.prolog_failed() => return Err(error),
            Err(error) => error,
        };
        let Some(catch) = self.catches.iter().find(|catch| catch.takes(&error)) else { return Err(error) };
        let known =
            [Atomic::QName(error.code().clone()).into(), error.message().into(), error.value().clone()];
        let values = known.into_iter().chain(std::iter::repeat_with(Sequence::empty));
        catch.slots.iter().zip(values).for_each(|(slot, value)| cx.frame.set(*slot, value));
        catch.body.eval(cx)
    }
}
