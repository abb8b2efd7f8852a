//! Functions and their calls.

use std::sync::Arc;

use axml_functions::{Body, Builtin};
use axml_syntax::{Callee, Expr, Lambda, Span, VarId};
use axml_tree::Name;
use axml_xdm::{Error, Result, Sequence, SequenceType, Signature};

use super::expr::{Tail, constant};
use super::scope::Scope;
use super::{Compiler, Mode};
use crate::analysis::{Purity, Yields, standard_call, yields};
use crate::ops::append::Append;
use crate::ops::function::{self, Code};
use crate::ops::item_function::Make;
use crate::ops::lending::Lending;
use crate::ops::thinned::Thinned;
use crate::ops::{basic, builtin, scalar};
use crate::runtime::{self, BoxOp};

fn find(name: &Name, arity: usize) -> Result<&'static Builtin> {
    axml_functions::lookup(name, arity)
        .ok_or_else(|| Error::new("XPST0017", format!("there is no function {name}#{arity}")))
}

impl Compiler<'_> {
    pub(super) fn call(&mut self, expr: &Expr, callee: &Callee, args: &[Expr], tail: Tail) -> Result<BoxOp> {
        let span = expr.span.clone();
        let name = match callee {
            Callee::User(id) => {
                let call = function::Call { function: id.0 as usize, args: self.exprs(args)?, span };
                // Only the first caller checks the result, so a callee may promise no more than it does.
                let result = self.module.function(*id).lambda.result.as_ref();
                let is_tail = tail.is_some_and(|outer| result.is_none_or(|inner| inner == outer));
                return Ok(if is_tail { Box::new(function::TailCall(call)) } else { Box::new(call) });
            }
            Callee::Builtin(name) => name.clone(),
            Callee::Constructor(target) => target.kind().name(),
        };
        let partly = matches!(standard_call(expr), Some(("head" | "exists" | "empty" | "subsequence", _)));
        if let Some(call) = self.lending(&name, args, &span)? {
            return Ok(call);
        }
        let checks_one = matches!(standard_call(expr), Some(("exactly-one" | "zero-or-one", _)))
            && self.optimises()
            && self.purities.of(expr) != Purity::Acts;
        let spent = args.first().and_then(|first| self.scope.spent(first));
        let thins =
            matches!(standard_call(expr), Some(("distinct-values", _))) && self.mode == Mode::Optimised;
        let (written, mut args) = (args, self.wanted(partly, |this| this.exprs(args))?);
        if thins && args[0].streams() {
            let thinned = Box::new(Thinned(args.remove(0)));
            args.insert(0, self.split(&written[0], thinned));
        }
        if self.mode == Mode::Scouting && matches!(standard_call(expr), Some(("trace", _))) {
            return Ok(args.remove(0));
        }
        let (local, streams) = (
            standard_call(expr).map_or("", |(local, _)| local),
            args.first().is_some_and(|arg| arg.streams()),
        );
        let call: BoxOp = match (local, args.len()) {
            ("position" | "last", 0) => Box::new(scalar::Position { last: local == "last", span }),
            ("count", 1) => Box::new(scalar::Count(args.remove(0))),
            ("exists" | "empty", 1) => {
                Box::new(scalar::Exists { wanted: local == "exists", operand: args.remove(0) })
            }
            ("boolean" | "not", 1) => {
                Box::new(scalar::Truth { wanted: local == "boolean", operand: args.remove(0), span })
            }
            ("data", 1) => Box::new(scalar::Data(args.remove(0), span)),
            ("head", 1) => Box::new(scalar::Prefix(args.remove(0), 1)),
            ("unordered", 1) => args.remove(0),
            (_, arity) => {
                let call =
                    builtin::Call { builtin: find(&name, arity)?, args, statics: self.statics.clone(), span };
                match (local, arity) {
                    ("sum" | "min" | "max", 1) if streams => Box::new(builtin::Fold(call)),
                    ("subsequence", 3) if streams => Box::new(builtin::Subsequence(call)),
                    ("concat", _) if self.optimises() => Box::new(Append { call, spent }),
                    _ if let Some(slot) = spent.filter(|_| self.optimises()) => {
                        Box::new(builtin::Spending(call, slot))
                    }
                    _ if checks_one && streams => Box::new(scalar::AtMostOne(call)),
                    _ => Box::new(call),
                }
            }
        };
        let call = self.anchored(expr, call)?;
        self.statistic(expr, call)
    }

    /// A call that lends its first argument, if the function borrows it.
    fn lending(&mut self, name: &Name, args: &[Expr], span: &Span) -> Result<Option<BoxOp>> {
        let builtin = find(name, args.len())?;
        let is_lent = |first: &Expr| yields(first) != Yields::Anything || self.is_single(first);
        if matches!(builtin.body(), Body::OfValues(_) | Body::Changing(_))
            || !self.optimises()
            || !args.first().is_none_or(is_lent)
        {
            return Ok(None);
        }
        let later = args.iter().enumerate().skip(1).map(|(index, arg)| {
            let mut value = constant(arg)?;
            builtin.coerce(index, &mut value).ok().map(|()| value)
        });
        let constants = [Some(Sequence::empty())].into_iter().chain(later).collect();
        let implicit = args.is_empty().then(|| Box::new(basic::ContextItem(span.clone())) as BoxOp);
        let mut ops = Vec::new();
        for arg in args {
            // The text of a node is lent as it is.
            ops.push(self.expr(match (standard_call(arg), builtin.body()) {
                (Some(("string", [node])), Body::OfText(_))
                    if ops.is_empty() && yields(node) == Yields::Nodes =>
                {
                    node
                }
                _ => arg,
            })?);
        }
        let call = builtin::Call { builtin, args: ops, statics: self.statics.clone(), span: span.clone() };
        Ok(Some(Box::new(Lending { call, implicit, constants })))
    }

    pub(super) fn function_ref(&mut self, callee: &Callee, arity: usize) -> Result<BoxOp> {
        Ok(Box::new(match callee {
            Callee::User(id) => Make::Declared(id.0 as usize),
            Callee::Builtin(name) => Make::Builtin(find(name, arity)?, arity, self.statics.clone()),
            Callee::Constructor(target) => {
                Make::Builtin(find(&target.kind().name(), arity)?, arity, self.statics.clone())
            }
        }))
    }

    pub(super) fn lambda(&mut self, expr: &Expr, lambda: &Lambda) -> Result<BoxOp> {
        let captured: Vec<_> = expr.free_vars().into_iter().collect();
        let slots = captured.iter().map(|id| self.scope.slot(*id)).collect();
        Ok(Box::new(Make::Inline(self.function(None, lambda, &captured)?, slots)))
    }

    pub(super) fn function(
        &mut self,
        name: Option<Name>,
        lambda: &Lambda,
        captured: &[VarId],
    ) -> Result<Arc<Code>> {
        let declared = |ty: &Option<SequenceType>| ty.clone().unwrap_or(SequenceType::ANY);
        let signature = Signature {
            params: lambda.params.iter().map(|param| declared(&param.ty)).collect(),
            result: declared(&lambda.result),
        };
        let outer = std::mem::replace(&mut self.scope, Scope::of_function());
        for (param, ty) in lambda.params.iter().zip(&signature.params) {
            self.scope.bind(param.id, !ty.occurrence.allows(2));
        }
        for id in captured {
            let local = outer.locals[id];
            self.scope.bind_at(*id, local.level.min(1), local.single);
        }
        let op = self.expr_in(&lambda.body, Some(&signature.result))?;
        let layout = std::mem::replace(&mut self.scope, outer).layout;
        let needs_no_check = self.results.is_sure(lambda);
        Ok(Arc::new(Code { name, signature, body: runtime::Body { op, layout }, needs_no_check }))
    }
}
