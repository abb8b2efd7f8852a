//! What an expression reads, and whether another peer could evaluate it.

use std::collections::BTreeSet;

use axml_syntax::{Callee, Expr, ExprKind, Module};
use axml_xdm::Str;
use axml_xquery::analysis::{builtin, standard_call};

use crate::Source;

/// Facts about an expression and the functions and variables that it uses.
#[derive(Clone, Debug, Default)]
pub(crate) struct Reads {
    /// The documents and collections that it names in full.
    pub sources: BTreeSet<Source>,
    /// It needs the asking peer: for a computed name, a call, the web or a channel.
    pub pinned: bool,
    /// It makes function items, which cannot travel.
    pub functions: bool,
    /// The number of expression nodes that were looked at.
    pub size: usize,
}

/// The literal argument of `doc` or `collection`, and whether it is the latter.
pub(crate) fn source_call(expr: &Expr) -> Option<(&str, bool)> {
    match standard_call(expr)? {
        (name @ ("doc" | "collection"), [uri]) => Some((uri.as_string()?, name == "collection")),
        _ => None,
    }
}

/// The call that reads a source.
pub(crate) fn read(source: &Source, span: &axml_syntax::Span) -> Expr {
    let uri = Expr::string(source.to_string(), span.clone());
    Expr::call(if source.glob { "collection" } else { "doc" }, vec![uri], span.clone())
}

/// Whether the expression means the same wherever in the query it stands.
pub(crate) fn is_closed(expr: &Expr) -> bool {
    !expr.uses_focus() && expr.free_vars().is_empty()
}

impl Reads {
    /// `known` are the sources whose names have been resolved.
    pub fn of(expr: &Expr, module: &Module, known: &BTreeSet<Source>) -> Self {
        Self::with_channels(expr, module, known, &BTreeSet::new())
    }

    /// Any peer may read the `portable` channels.
    pub fn with_channels(
        expr: &Expr,
        module: &Module,
        known: &BTreeSet<Source>,
        portable: &BTreeSet<Str>,
    ) -> Self {
        let mut reads = Self::default();
        let (mut functions, mut globals) = (BTreeSet::new(), BTreeSet::new());
        let mut pending = vec![expr];
        while let Some(top) = pending.pop() {
            for part in top.walk() {
                match &part.kind {
                    ExprKind::Call(Callee::User(id), _) | ExprKind::FunctionRef(Callee::User(id), _)
                        if functions.insert(*id) =>
                    {
                        pending.push(&module.function(*id).lambda.body);
                    }
                    ExprKind::Global(id) if globals.insert(*id) => {
                        let value = module.global(*id).value.as_ref();
                        reads.pinned |=
                            value.is_some_and(|value| value.uses_focus() || holds_new_nodes(value));
                        pending.extend(value);
                    }
                    ExprKind::Receive(channel) => reads.pinned |= !portable.contains(channel),
                    _ => {}
                }
                reads.note(part, known);
            }
        }
        reads
    }

    fn note(&mut self, part: &Expr, known: &BTreeSet<Source>) {
        self.size += 1;
        if let Some((uri, glob)) = source_call(part) {
            let named = uri.rsplit_once('@').map(|(name, owner)| Source {
                owner: owner.into(),
                name: name.into(),
                glob,
            });
            match named.filter(|source| known.contains(source)) {
                Some(source) => self.sources.extend([source]),
                None => self.pinned = true,
            }
        } else if let Some(builtin) = builtin(part) {
            let name = builtin.name.local();
            self.pinned |= builtin.flags.host || matches!(name, "generate-id" | "function-lookup");
            self.functions |= name == "random-number-generator";
        }
        match part.kind {
            ExprKind::Update(_) => self.pinned = true,
            ExprKind::Lambda(_) | ExprKind::FunctionRef(..) | ExprKind::Partial(..) => self.functions = true,
            _ => {}
        }
    }

    /// Whether it reads nothing but its own variables and focus.
    pub fn is_self_contained(&self) -> bool {
        self.sources.is_empty() && !self.pinned
    }
}

/// Each peer would build its own nodes for such a variable, and they would not be the same nodes.
fn holds_new_nodes(value: &Expr) -> bool {
    use ExprKind::*;
    !axml_xquery::analysis::yields(value).is_atomic()
        && value.walk().any(|part| match &part.kind {
            Element(_) | Attribute(..) | Document(_) | Text(_) | Comment(_) | Pi(..) | Namespace(..) => true,
            Copy { .. } | Call(Callee::User(_), _) => true,
            _ => builtin(part).is_some_and(|builtin| builtin.flags.makes_nodes),
        })
}
