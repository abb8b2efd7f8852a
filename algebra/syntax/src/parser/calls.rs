//! Function calls, references to functions, and inline functions.

use axml_tree::Name;
use axml_xdm::{AtomicType, Result, ns};

use super::Parser;
use super::names::Unprefixed;
use super::types::KIND_TESTS;
use crate::program::Reference;
use crate::{Binding, Callee, CastTarget, Expr, ExprKind, FunctionId, Lambda, MAX_ARITY};

/// Whether a name needs a prefix to be that of a function.
fn is_reserved(name: &str) -> bool {
    KIND_TESTS.contains(&name)
        || matches!(
            name,
            "array" | "empty-sequence" | "function" | "if" | "item" | "map" | "switch" | "typeswitch"
        )
}

/// A dynamic call, or a partial application if any argument is a placeholder.
pub(super) fn apply(function: Expr, args: Vec<Option<Expr>>) -> ExprKind {
    match args.iter().all(Option::is_some) {
        true => ExprKind::Apply(function.into(), args.into_iter().flatten().collect()),
        false => ExprKind::Partial(function.into(), args),
    }
}

impl Parser<'_> {
    pub(super) fn function_name(&mut self) -> Result<Name> {
        let written = self.eqname()?;
        if written.is_bare() && is_reserved(written.local) {
            let error =
                self.syntax_error_from(written.start, format!("`{}` cannot name a function", written.local));
            return Err(match written.local {
                "if" | "switch" | "typeswitch" => {
                    error.with_hint("as an operand, this expression needs parentheses")
                }
                _ => error,
            });
        }
        Ok(self.expand(&written, Unprefixed::Function))
    }

    /// An argument list, after the left side of an arrow if there is one.
    pub(super) fn arguments(&mut self, first: Option<Expr>) -> Result<Vec<Option<Expr>>> {
        let mut args = self.list(["(", ")"], |parser| {
            if parser.peek() == b'?' && matches!(parser.byte(parser.token_after(parser.pos + 1)), b',' | b')')
            {
                return parser.expect("?").map(|()| None);
            }
            parser.single().map(Some)
        })?;
        args.splice(..0, first.map(Some));
        Ok(args)
    }

    /// Until the program is linked, a declared function's id is that of the reference.
    fn callee(&mut self, name: Name, arity: usize, span: crate::Span) -> Callee {
        match AtomicType::from_name(&name) {
            Some(ty) if arity == 1 && !ty.is_abstract() => Callee::Constructor(CastTarget::new(ty, true)),
            _ if self.library.contains(&name, arity) => Callee::Builtin(name),
            _ => {
                let reference =
                    Reference { name, arity: Some(arity), unit: self.unit, span, near_local: None };
                Callee::User(FunctionId(self.program.refer(reference)))
            }
        }
    }

    pub(super) fn static_call(&mut self, first: Option<Expr>) -> Result<ExprKind> {
        let (start, name, end) = (self.pos, self.function_name()?, self.end);
        let args = self.arguments(first)?;
        if let [Some(channel)] = &args[..]
            && self.options.fragment
            && (name.local(), name.uri()) == ("receive", ns::AXML)
            && let Some(channel) = channel.as_string()
        {
            return Ok(ExprKind::Receive(channel.into()));
        }
        let callee = self.callee(name, args.len(), start..end);
        if args.iter().any(Option::is_none) {
            return Ok(apply(self.node(ExprKind::FunctionRef(callee, args.len()), start), args));
        }
        let mut args: Vec<Expr> = args.into_iter().flatten().collect();
        Ok(match callee {
            Callee::Constructor(target) => ExprKind::Cast(args.remove(0).into(), target),
            callee => ExprKind::Call(callee, args),
        })
    }

    /// What follows `operand =>`.
    pub(super) fn arrow(&mut self, operand: Expr) -> Result<ExprKind> {
        let start = self.pos;
        let function = match self.peek() {
            b'$' => Expr::new(self.variable()?, self.span(start)),
            b'(' => self.parenthesized()?,
            _ => return self.static_call(Some(operand)),
        };
        Ok(apply(function, self.arguments(Some(operand))?))
    }

    /// `name#arity`
    pub(super) fn function_reference(&mut self) -> Result<ExprKind> {
        let (start, name) = (self.pos, self.function_name()?);
        self.expect("#")?;
        let arity =
            self.integer()?.as_i64().and_then(|arity| usize::try_from(arity).ok()).unwrap_or(usize::MAX);
        let callee = self.callee(name, arity, start..self.end);
        if arity > MAX_ARITY && matches!(callee, Callee::Builtin(_)) {
            self.fault("FOAR0002", format!("a function item takes at most {MAX_ARITY} arguments"), start);
        }
        Ok(ExprKind::FunctionRef(callee, arity))
    }

    pub(super) fn inline_function(&mut self) -> Result<ExprKind> {
        let start = self.pos;
        let annotations = self.annotations()?;
        if annotations.visibilities > 0 {
            self.fault("XQST0125", "an inline function cannot be %public or %private", start);
        }
        if annotations.updating {
            self.fault("XUST0001", "an inline function cannot be updating", start);
        }
        self.expect_word("function")?;
        Ok(ExprKind::Lambda(self.lambda(Self::enclosed)?.into()))
    }

    /// Parameters, result type, and the body that `body` reads.
    pub(super) fn lambda(&mut self, body: impl FnOnce(&mut Self) -> Result<Expr>) -> Result<Lambda> {
        self.scoped(|parser| {
            let mark = parser.scope.mark();
            let params = parser.list(["(", ")"], |parser| {
                let (start, name) = (parser.pos, parser.var_name()?);
                Ok(Binding {
                    id: parser.bind_distinct(name, mark, "XQST0039", start),
                    ty: parser.type_declaration()?,
                })
            })?;
            Ok(Lambda { params, result: parser.type_declaration()?, body: body(parser)? })
        })
    }
}
