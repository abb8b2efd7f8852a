//! Whether evaluating an expression twice can be told from evaluating it once.

use axml_syntax::{Callee, Expr, ExprKind, Module};
use axml_xdm::ItemType;

use super::{builtin, yields};

/// Ordered from the most freely reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Purity {
    Pure,
    /// Each evaluation may give nodes with new identities.
    MakesNodes,
    /// It traces or updates.
    Acts,
}

/// The purity of each declared function.
pub struct Purities(Vec<Purity>);

impl Purities {
    pub fn of_functions(module: &Module) -> Self {
        let mut known = Self(vec![Purity::Pure; module.functions.len()]);
        loop {
            let mut settled = true;
            for (index, function) in module.functions.iter().enumerate() {
                let purity = known.of(&function.lambda.body);
                settled &= std::mem::replace(&mut known.0[index], purity) == purity;
            }
            if settled {
                return known;
            }
        }
    }

    pub fn of(&self, expr: &Expr) -> Purity {
        expr.walk().map(|part| self.own(part)).max().unwrap_or(Purity::Pure)
    }

    /// Whether one result can stand for every evaluation with the same inputs.
    pub fn is_reusable(&self, expr: &Expr) -> bool {
        match self.of(expr) {
            Purity::Pure => true,
            Purity::MakesNodes => yields(expr).is_atomic(),
            Purity::Acts => false,
        }
    }

    fn own(&self, expr: &Expr) -> Purity {
        use ExprKind::*;
        match &expr.kind {
            Update(_) => Purity::Acts,
            Element(_) | Attribute(..) | Document(_) | Text(_) | Comment(_) | Pi(..) | Namespace(..) => {
                Purity::MakesNodes
            }
            Apply(..) | Copy { .. } => Purity::MakesNodes,
            Call(Callee::User(id), _) | FunctionRef(Callee::User(id), _) => self.0[id.0 as usize],
            _ => builtin(expr).map_or(Purity::Pure, |builtin| {
                let is_function =
                    |at| matches!(builtin.param(at).item, ItemType::AnyFunction | ItemType::Function(_));
                if builtin.name.local() == "trace" {
                    Purity::Acts
                } else if builtin.flags.makes_nodes || (0..builtin.arity).any(is_function) {
                    Purity::MakesNodes
                } else {
                    Purity::Pure
                }
            }),
        }
    }
}
