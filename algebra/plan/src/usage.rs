//! How a query uses the result of a subexpression.

use std::collections::{BTreeMap, BTreeSet};

use axml_syntax::{Clause, Expr, ExprKind, Focus, Module};
use axml_xdm::{Str, recurse};
use axml_xquery::analysis::{standard_call, yields};

/// What the surroundings of an expression promise.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    /// It is evaluated at most once.
    pub once: bool,
    /// Its nodes are only written out or copied, so nothing can tell them from copies.
    pub copied: bool,
}

impl Usage {
    pub const ANSWER: Self = Self { once: true, copied: true };
    pub const UNKNOWN: Self = Self { once: false, copied: false };

    /// Whether a copy of the result of `expr` will do.
    pub fn takes_copy(self, expr: &Expr) -> bool {
        self.copied || yields(expr).is_atomic()
    }

    /// The usage of each child of `expr`, in the order of [`Expr::children`].
    pub fn of_children(self, expr: &Expr) -> Vec<Self> {
        let mut usages = Vec::new();
        expr.each_child(&mut |_, focus| {
            usages.push(Self { once: self.once && focus == Focus::Same, copied: false })
        });
        let last = usages.len().saturating_sub(1);
        let (passed_on, copied) = match &expr.kind {
            ExprKind::Sequence(_) => (0..last + 1, self.copied),
            ExprKind::If(..) => (1..3, self.copied),
            ExprKind::Flwor { .. } | ExprKind::Map(..) => (last..last + 1, self.copied),
            ExprKind::Element(_) | ExprKind::Attribute(..) | ExprKind::Document(_) | ExprKind::Text(_) => {
                (0..last + 1, true)
            }
            ExprKind::Filter(_, predicate) if !reads_item(predicate) => (0..1, self.copied),
            _ => match standard_call(expr) {
                Some(("head" | "tail" | "reverse" | "subsequence", _)) => (0..1, self.copied),
                _ => (0..0, false),
            },
        };
        usages.iter_mut().take(passed_on.end).skip(passed_on.start).for_each(|usage| usage.copied = copied);
        let before_loop = match &expr.kind {
            ExprKind::Flwor { clauses, .. } => {
                1 + clauses.iter().take_while(|clause| matches!(clause, Clause::Let { .. })).count()
            }
            ExprKind::Quantified { .. } => 1,
            _ => usages.len(),
        };
        usages.iter_mut().skip(before_loop).for_each(|usage| usage.once = false);
        usages
    }
}

fn reads_item(predicate: &Expr) -> bool {
    predicate.walk_same_focus().any(|part| match standard_call(part) {
        Some(("position" | "last", _)) => false,
        Some(_) => part.uses_focus(),
        None => matches!(
            part.kind,
            ExprKind::ContextItem | ExprKind::Root | ExprKind::Step { .. } | ExprKind::FunctionRef(..)
        ),
    })
}

/// The channels that an expression reads.
pub(crate) fn received(expr: &Expr) -> impl Iterator<Item = &Str> {
    expr.walk()
        .filter_map(|part| if let ExprKind::Receive(channel) = &part.kind { Some(channel) } else { None })
}

/// The channels that a query reads.
pub fn channels_of(module: &Module) -> BTreeSet<Str> {
    module.roots().flat_map(received).cloned().collect()
}

/// Calls `visit` on every subexpression, with its usage.
pub(crate) fn each_use(expr: &Expr, usage: Usage, visit: &mut dyn FnMut(&Expr, Usage)) {
    visit(expr, usage);
    for (child, usage) in expr.children().into_iter().zip(usage.of_children(expr)) {
        recurse(|| each_use(child, usage, visit));
    }
}

/// The channels that a query only passes on, once, so that their items need not be kept.
pub fn read_once(module: &Module) -> BTreeSet<Str> {
    let mut once = BTreeMap::new();
    for top in module.roots() {
        let usage = if std::ptr::eq(top, &module.body) { Usage::ANSWER } else { Usage::UNKNOWN };
        each_use(top, usage, &mut |expr, usage| {
            if let ExprKind::Receive(channel) = &expr.kind {
                once.entry(channel.clone())
                    .and_modify(|once| *once = false)
                    .or_insert(usage.once && usage.copied);
            }
        });
    }
    once.into_iter().filter_map(|(channel, once)| once.then_some(channel)).collect()
}
