//! `instance of`, `treat as`, casts, and the check of a declared type.

use std::sync::Arc;

use axml_syntax::{CastTarget, Span};
use axml_tree::Name;
use axml_xdm::{
    AtomicType, Result, Sequence, SequenceType, StaticContext, cast_sequence, from_text, try_from_text,
};

use super::{At, boolean};
use crate::runtime::{BoxOp, Cx, Flow, Lent, Op, peek, several};

/// Checks the value of a variable that declares its type.
pub fn check(ty: &SequenceType, value: &Sequence, name: &Name) -> Result<()> {
    if ty.matches(value) { Ok(()) } else { Err(ty.mismatch(value).within(format_args!("${name}"))) }
}

pub struct InstanceOf(pub BoxOp, pub SequenceType);

impl Op for InstanceOf {
    boolean!();

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        peek(self.0.eval(cx), |value| Ok(self.1.matches(value)))
    }
}

pub struct Treat(pub BoxOp, pub SequenceType, pub Span);

impl Op for Treat {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let value = self.0.eval(cx)?;
        if self.1.matches(&value) {
            Ok(value)
        } else {
            Err(self.1.mismatch(&value).with_code("XPDY0050")).at(&self.2)
        }
    }
}

pub struct Cast {
    /// Each item of the operand is one value.
    pub one_by_one: bool,
    pub operand: BoxOp,
    pub target: CastTarget,
    pub statics: Arc<StaticContext>,
    /// `castable as`.
    pub only_test: bool,
    pub span: Span,
}

impl Cast {
    fn of_values(&self, value: &Sequence) -> Result<Sequence> {
        let cast = cast_sequence(value, self.target.kind(), self.target.optional, &self.statics);
        if self.only_test { Ok(cast.is_ok().into()) } else { cast }
    }

    #[inline]
    fn of_text(&self, text: &str) -> Result<Sequence> {
        match self.only_test {
            true => Ok(matches!(try_from_text(text, self.target.kind()), Ok(Some(_))).into()),
            false => from_text(text, self.target.kind()).map(Sequence::from),
        }
    }

    /// Casts the text of a node without copying it.
    fn value(&self, cx: &Cx) -> Result<Sequence> {
        if !self.one_by_one || self.target.list || self.target.kind() == AtomicType::QName {
            return self.of_values(&self.operand.atoms(cx)?);
        }
        let mut first = None;
        let flow = self.operand.each(cx, &mut |item| {
            match (&first, item) {
                (None, Lent::Node(doc, id)) => first = Some(self.of_text(&doc.string_value(id))),
                (None, Lent::Other(item)) => {
                    first = Some(self.of_values(&Sequence::from(item.clone()).atomize()?))
                }
                (Some(_), _) => return Ok(Flow::Stop),
            }
            Ok(Flow::More)
        })?;
        match flow {
            Flow::More => first.unwrap_or_else(|| self.of_values(&Sequence::empty())),
            Flow::Stop if self.only_test => Ok(false.into()),
            Flow::Stop => Err(several()),
        }
    }
}

impl Op for Cast {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        self.value(cx).at(&self.span)
    }
}
