//! What can be told of an expression without running it.

mod keyed;
mod purity;
mod results;
mod yields;

pub use keyed::{Keyed, keyed, steps_of};
pub use purity::{Purities, Purity};
pub(crate) use results::Results;
pub use yields::{Yields, at_most_one, is_positional, yields};

use axml_functions::Builtin;
use axml_syntax::{Callee, Expr, ExprKind};

/// The built-in function that an expression calls or names.
pub fn builtin(expr: &Expr) -> Option<&'static Builtin> {
    match &expr.kind {
        ExprKind::Call(Callee::Builtin(name), args) => axml_functions::lookup(name, args.len()),
        ExprKind::FunctionRef(Callee::Builtin(name), arity) => axml_functions::lookup(name, *arity),
        _ => None,
    }
}

/// The local name and the arguments of a call to an `fn:` function.
pub fn standard_call(expr: &Expr) -> Option<(&str, &[Expr])> {
    match &expr.kind {
        ExprKind::Call(Callee::Builtin(name), args) if name.uri() == axml_xdm::ns::FN => {
            Some((name.local(), args))
        }
        _ => None,
    }
}
