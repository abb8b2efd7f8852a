//! The kind and the number of the items that an expression gives.

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind};
use axml_xdm::{AtomicType, ItemType, NodeTest, SequenceType, recurse};

use super::{builtin, standard_call};

/// What every item of a result is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Yields {
    Nothing,
    Nodes,
    /// Atomic values that are not numbers.
    Words,
    Atoms,
    Anything,
}

impl Yields {
    pub fn is_atomic(self) -> bool {
        matches!(self, Self::Nothing | Self::Words | Self::Atoms)
    }

    pub fn may_be_number(self) -> bool {
        matches!(self, Self::Atoms | Self::Anything)
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, either) | (either, Self::Nothing) => either,
            _ if self == other => self,
            _ if self.is_atomic() && other.is_atomic() => Self::Atoms,
            _ => Self::Anything,
        }
    }

    fn of_atomic(kind: AtomicType) -> Self {
        if kind.is_numeric() || kind.is_abstract() { Self::Atoms } else { Self::Words }
    }

    fn of_type(ty: &SequenceType) -> Self {
        match ty.item {
            ItemType::Node(_) => Self::Nodes,
            ItemType::Atomic(kind) => Self::of_atomic(kind),
            _ => Self::Anything,
        }
    }
}

fn union<'a>(parts: impl IntoIterator<Item = &'a Expr>) -> Yields {
    parts.into_iter().map(yields).fold(Yields::Nothing, Yields::or)
}

/// What the items of `expr` are sure to be.
pub fn yields(expr: &Expr) -> Yields {
    use ExprKind::*;
    recurse(|| match &expr.kind {
        Literal(value) => Yields::of_atomic(value.kind()),
        Sequence(parts) => union(parts),
        Root | Step { .. } | Element(_) | Attribute(..) | Document(_) | Text(_) | Comment(_) | Pi(..) => {
            Yields::Nodes
        }
        Path(_, last) | Map(_, last) | Filter(last, _) | Flwor { ret: last, .. } => yields(last),
        Binary(BinaryOp::Union | BinaryOp::Intersect | BinaryOp::Except, ..) => Yields::Nodes,
        Binary(BinaryOp::Range | BinaryOp::Arithmetic(_), ..) | Unary { .. } => Yields::Atoms,
        Binary(..) | Quantified { .. } | InstanceOf(..) | Castable(..) => Yields::Words,
        If(_, then, otherwise) => union([&**then, otherwise]),
        Switch { cases, default, .. } => union(cases.iter().map(|case| &case.body).chain([&**default])),
        Typeswitch { cases, .. } => union(cases.iter().map(|case| &case.body)),
        Treat(_, ty) => Yields::of_type(ty),
        Cast(_, target) => Yields::of_atomic(target.ty),
        Call(..) => match standard_call(expr) {
            Some(("exactly-one" | "zero-or-one" | "one-or-more" | "head" | "tail" | "reverse", [all])) => {
                yields(all)
            }
            _ => builtin(expr).map_or(Yields::Anything, |builtin| Yields::of_type(builtin.result())),
        },
        _ => Yields::Anything,
    })
}

/// Whether a predicate's verdict may depend on the item's position.
pub fn is_positional(predicate: &Expr) -> bool {
    yields(predicate).may_be_number() || predicate.uses_position()
}

/// Whether `expr` never gives two items. `single` tells that of a local or global variable.
pub fn at_most_one(expr: &Expr, single: &dyn Fn(&Expr) -> bool) -> bool {
    use ExprKind::*;
    let one = |expr| at_most_one(expr, single);
    let picks_one = |predicate: &Expr| match &predicate.kind {
        Literal(value) => value.is_numeric(),
        _ => matches!(standard_call(predicate), Some(("last", _))),
    };
    recurse(|| match &expr.kind {
        Var(_) | Global(_) => single(expr),
        Literal(_)
        | ContextItem
        | Root
        | Unary { .. }
        | Quantified { .. }
        | InstanceOf(..)
        | Castable(..) => true,
        Element(_) | Attribute(..) | Document(_) | Text(_) | Comment(_) | Pi(..) | Namespace(..) => true,
        Lambda(_) | FunctionRef(..) | NewMap(_) | SquareArray(_) | CurlyArray(_) => true,
        Sequence(parts) => parts.is_empty(),
        Cast(_, target) => !target.list,
        Binary(op, ..) => {
            !matches!(op, BinaryOp::Range | BinaryOp::Union | BinaryOp::Intersect | BinaryOp::Except)
        }
        Path(a, b) | Map(a, b) | If(_, a, b) => one(a) && one(b),
        Filter(base, predicate) => picks_one(predicate) || one(base),
        Step { axis: Axis::SelfNode | Axis::Parent, .. } => true,
        Step { axis: Axis::Attribute, test: NodeTest::Attribute(Some(_), _), .. } => true,
        Step { predicates, .. } => predicates.iter().any(picks_one),
        Flwor { clauses, ret } => {
            clauses.iter().all(|clause| matches!(clause, Clause::Let { .. })) && one(ret)
        }
        Call(..) => builtin(expr).is_some_and(|builtin| !builtin.result().occurrence.allows(2)),
        _ => false,
    })
}
