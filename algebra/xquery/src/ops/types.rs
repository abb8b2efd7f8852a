//! `instance of`, `treat as`, casts, and the check of a declared type.

use std::sync::Arc;

use axml_syntax::{CastTarget, Span};
use axml_tree::Name;
use axml_xdm::{Result, Sequence, SequenceType, StaticContext, cast_sequence};

use super::{At, boolean};
use crate::runtime::{BoxOp, Cx, Op};

/// Checks the value of a variable that declares its type.
pub fn check(ty: &SequenceType, value: &Sequence, name: &Name) -> Result<()> {
    if ty.matches(value) { Ok(()) } else { Err(ty.mismatch(value).within(format_args!("${name}"))) }
}

pub struct InstanceOf(pub BoxOp, pub SequenceType);

impl Op for InstanceOf {
    boolean!();

    fn ebv(&self, cx: &Cx) -> Result<bool> {
        Ok(self.1.matches(&self.0.eval(cx)?))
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
    pub operand: BoxOp,
    pub target: CastTarget,
    pub statics: Arc<StaticContext>,
    /// `castable as`.
    pub only_test: bool,
    pub span: Span,
}

impl Op for Cast {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let value = self.operand.atoms(cx).at(&self.span)?;
        let cast = cast_sequence(&value, self.target.kind(), self.target.optional, &self.statics);
        if self.only_test { Ok(cast.is_ok().into()) } else { cast.at(&self.span) }
    }
}
