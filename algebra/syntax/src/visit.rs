//! Generic traversal of the checked tree, and the properties that follow from its shape.

use std::collections::BTreeSet;

use axml_tree::Name;
use smallvec::{SmallVec, smallvec};

use crate::expr::{Callee, Expr, ExprKind, NodeName, Update, VarId};
use crate::flwor::Clause;

/// Which focus a subexpression is evaluated with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Focus {
    /// That of its parent.
    Same,
    /// Another: it is a predicate, the right side of `/` or `!`, or a function body.
    New,
}

/// One definition of "child" for both kinds of reference.
macro_rules! traversal {
    ($each:ident, $children:ident $(, $mut:tt)?) => {
        impl Expr {
            /// Calls `visit` on each direct subexpression, in the order written.
            pub fn $each<'a>(&'a $($mut)? self, visit: &mut dyn FnMut(&'a $($mut)? Expr, Focus)) {
                use ExprKind::*;
                let mut same = |child: &'a $($mut)? Expr| visit(child, Focus::Same);
                match & $($mut)? self.kind {
                    Literal(_) | Var(_) | Global(_) | ContextItem | Root | FunctionRef(..) | Receive(_) => {}
                    Sequence(items) | SquareArray(items) | Call(_, items) => items.into_iter().for_each(same),
                    Path(lhs, rhs) | Filter(lhs, rhs) | Map(lhs, rhs) => {
                        same(lhs);
                        visit(rhs, Focus::New);
                    }
                    Step { predicates, .. } => predicates.into_iter().for_each(|test| visit(test, Focus::New)),
                    Lambda(lambda) => visit(& $($mut)? lambda.body, Focus::New),
                    Binary(_, a, b) | Pi(a, b) | Namespace(a, b) | Quantified { source: a, test: b, .. } => {
                        same(a);
                        same(b);
                    }
                    Unary { operand, .. }
                    | InstanceOf(operand, _)
                    | Treat(operand, _)
                    | Cast(operand, _)
                    | Castable(operand, _)
                    | CurlyArray(operand)
                    | Document(operand)
                    | Text(operand)
                    | Comment(operand) => same(operand),
                    If(test, then, otherwise) => [test, then, otherwise].into_iter().for_each(|part| same(part)),
                    Flwor { clauses, ret } => {
                        clauses.into_iter().flat_map(|clause| clause.$children()).for_each(&mut same);
                        same(ret);
                    }
                    Switch { operand, cases, default } => {
                        same(operand);
                        for case in cases {
                            (& $($mut)? case.values).into_iter().for_each(&mut same);
                            same(& $($mut)? case.body);
                        }
                        same(default);
                    }
                    Typeswitch { operand, cases } => {
                        same(operand);
                        cases.into_iter().for_each(|case| same(& $($mut)? case.body));
                    }
                    Try { body, catches } => {
                        same(body);
                        catches.into_iter().for_each(|catch| same(& $($mut)? catch.body));
                    }
                    Apply(function, args) => {
                        same(function);
                        args.into_iter().for_each(same);
                    }
                    Partial(function, args) => {
                        same(function);
                        args.into_iter().flatten().for_each(same);
                    }
                    NewMap(entries) => entries.into_iter().flat_map(|(key, value)| [key, value]).for_each(same),
                    Lookup(base, key) => {
                        same(base);
                        key.into_iter().for_each(|key| same(key));
                    }
                    Element(element) => {
                        if let NodeName::Computed(name) = & $($mut)? element.name {
                            same(name);
                        }
                        (& $($mut)? element.content).into_iter().for_each(same);
                    }
                    Attribute(name, parts) => {
                        if let NodeName::Computed(name) = name {
                            same(name);
                        }
                        parts.into_iter().for_each(same);
                    }
                    ExprKind::Update(update) => match & $($mut)? **update {
                        self::Update::Delete { target } => same(target),
                        self::Update::Insert { source: a, target: b, .. }
                        | self::Update::Replace { target: a, with: b }
                        | self::Update::ReplaceValue { target: a, with: b }
                        | self::Update::Rename { target: a, name: b } => [a, b].into_iter().for_each(same),
                    },
                    Copy { copies, modify, ret } => {
                        copies.into_iter().for_each(|(_, source)| same(source));
                        same(modify);
                        same(ret);
                    }
                }
            }

            /// The direct subexpressions, in the order written.
            pub fn $children(& $($mut)? self) -> Vec<& $($mut)? Expr> {
                let mut children = Vec::new();
                self.$each(&mut |child, _| children.push(child));
                children
            }
        }

        impl Clause {
            /// The expressions of the clause, in the order written.
            pub fn $children(& $($mut)? self) -> Vec<& $($mut)? Expr> {
                match self {
                    Clause::For { source: only, .. } | Clause::Let { value: only, .. } | Clause::Where(only) => {
                        vec![only]
                    }
                    Clause::Count(_) | Clause::GroupBy { .. } => Vec::new(),
                    Clause::OrderBy(keys) => keys.into_iter().map(|key| & $($mut)? key.key).collect(),
                    Clause::Window(window) => {
                        let mut children = vec![& $($mut)? window.source, & $($mut)? window.start.when];
                        children.extend((& $($mut)? window.end).into_iter().map(|end| & $($mut)? end.when));
                        children
                    }
                }
            }
        }
    };
}

traversal!(each_child, children);
traversal!(each_child_mut, children_mut, mut);

impl Expr {
    /// This expression and all those inside it, parents first.
    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        self.walk_where(|_| true)
    }

    /// This expression and those inside it that share its focus, parents first.
    pub fn walk_same_focus(&self) -> impl Iterator<Item = &Expr> {
        self.walk_where(|focus| focus == Focus::Same)
    }

    fn walk_where(&self, enter: impl Fn(Focus) -> bool) -> impl Iterator<Item = &Expr> {
        let mut pending: SmallVec<[&Expr; 16]> = smallvec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            let first = pending.len();
            next.each_child(&mut |child, focus| {
                if enter(focus) {
                    pending.push(child);
                }
            });
            pending[first..].reverse();
            Some(next)
        })
    }

    /// The variables that this node itself binds for its subexpressions.
    pub fn binds(&self) -> Vec<VarId> {
        match &self.kind {
            ExprKind::Flwor { clauses, .. } => clauses.iter().flat_map(Clause::binds).collect(),
            ExprKind::Quantified { var, .. } => vec![var.id],
            ExprKind::Typeswitch { cases, .. } => cases.iter().filter_map(|case| case.var).collect(),
            ExprKind::Try { catches, .. } => catches.iter().flat_map(|catch| catch.vars).collect(),
            ExprKind::Lambda(lambda) => lambda.params.iter().map(|param| param.id).collect(),
            ExprKind::Copy { copies, .. } => copies.iter().map(|(id, _)| *id).collect(),
            _ => Vec::new(),
        }
    }

    /// The local variables that it uses but does not bind.
    pub fn free_vars(&self) -> BTreeSet<VarId> {
        let (mut used, mut bound) = (BTreeSet::new(), BTreeSet::new());
        for expr in self.walk() {
            match &expr.kind {
                ExprKind::Var(id) => used.extend([*id]),
                _ => bound.extend(expr.binds()),
            }
        }
        &used - &bound
    }

    /// Whether it may read the context item, position or size.
    pub fn uses_focus(&self) -> bool {
        self.walk_same_focus().any(|expr| match &expr.kind {
            ExprKind::ContextItem | ExprKind::Root | ExprKind::Step { .. } => true,
            _ => expr.standard_function().is_some_and(|(name, arity)| reads_focus(name.local(), arity)),
        })
    }

    /// Whether it may read the context position or size.
    pub fn uses_position(&self) -> bool {
        let mut functions = self.walk_same_focus().filter_map(Expr::standard_function);
        functions.any(|(name, _)| matches!(name.local(), "position" | "last" | "function-lookup"))
    }

    /// The `fn:` function that this node calls or refers to, with its arity.
    pub fn standard_function(&self) -> Option<(&Name, usize)> {
        let (name, arity) = match &self.kind {
            ExprKind::Call(Callee::Builtin(name), args) => (name, args.len()),
            ExprKind::FunctionRef(Callee::Builtin(name), arity) => (name, *arity),
            _ => return None,
        };
        (name.uri() == crate::ns::FN).then_some((name, arity))
    }
}

/// Whether `fn:{local}#{arity}` is focus-dependent.
fn reads_focus(local: &str, arity: usize) -> bool {
    match local {
        "position" | "last" | "string" | "data" | "number" | "name" | "local-name" | "namespace-uri"
        | "node-name" | "nilled" | "root" | "path" | "base-uri" | "document-uri" | "generate-id"
        | "has-children" | "string-length" | "normalize-space" => arity == 0,
        "lang" | "id" | "idref" | "element-with-id" => arity == 1,
        "function-lookup" => true,
        _ => false,
    }
}
