//! Which expressions depend on nothing but the subtrees that they are given.

use axml_syntax::{Axis, Callee, Expr, ExprKind, Module};
use axml_xdm::ns;
use axml_xquery::analysis::yields;

pub const REASON: &str = "it uses order, position, the clock, a call, or nodes outside a record";

/// Functions that see beyond their arguments' subtrees, or that give another answer another time.
const OUTWARD: &str = "root path base-uri document-uri generate-id lang id idref element-with-id doc \
    doc-available collection uri-collection unparsed-text unparsed-text-lines unparsed-text-available json-doc \
    environment-variable available-environment-variables current-dateTime current-date current-time \
    random-number-generator function-lookup load-xquery-module transform trace";

pub struct Locality {
    functions: Vec<bool>,
    globals: Vec<bool>,
}

impl Locality {
    pub fn of(module: &Module) -> Self {
        let mut known =
            Self { functions: vec![true; module.functions.len()], globals: vec![true; module.globals.len()] };
        loop {
            let functions: Vec<_> =
                module.functions.iter().map(|function| known.holds(&function.lambda.body)).collect();
            // A node in a global would be the same one for every record.
            let is_value =
                |value: &Expr| known.holds(value) && !value.uses_focus() && yields(value).is_atomic();
            let globals: Vec<_> =
                module.globals.iter().map(|global| global.value.iter().all(is_value)).collect();
            if (&functions, &globals) == (&known.functions, &known.globals) {
                return known;
            }
            known = Self { functions, globals };
        }
    }

    pub fn holds(&self, expr: &Expr) -> bool {
        expr.walk().all(|part| self.admits(part))
    }

    /// Whether one part is local if those inside it are.
    pub fn admits(&self, part: &Expr) -> bool {
        match &part.kind {
            ExprKind::Root | ExprKind::Receive(_) => false,
            ExprKind::Step { axis, .. } => matches!(
                axis,
                Axis::Child | Axis::Attribute | Axis::SelfNode | Axis::Descendant | Axis::DescendantOrSelf
            ),
            ExprKind::Global(id) => self.globals[id.0 as usize],
            ExprKind::Call(callee, _) | ExprKind::FunctionRef(callee, _) => match callee {
                Callee::User(id) => self.functions[id.0 as usize],
                Callee::Builtin(name) => {
                    name.uri() != ns::AXML && !OUTWARD.split(' ').any(|outward| outward == name.local())
                }
                Callee::Constructor(_) => true,
            },
            _ => true,
        }
    }
}
