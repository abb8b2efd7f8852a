//! The clauses of a FLWOR expression.

use axml_xdm::Str;

use crate::expr::{Binding, Expr, VarId};

/// One clause. A `for` or `let` of several variables is several clauses.
#[derive(Clone, Debug)]
pub enum Clause {
    For {
        var: Binding,
        at: Option<VarId>,
        allowing_empty: bool,
        source: Expr,
    },
    Let {
        var: Binding,
        value: Expr,
    },
    Where(Expr),
    Count(VarId),
    /// Always stable.
    OrderBy(Vec<OrderKey>),
    /// `group by $k := e` is preceded by a `let`. Grouping binds every variable anew, so later
    /// clauses see only the `to` of each key and of each of the `others`.
    GroupBy {
        keys: Vec<GroupKey>,
        others: Vec<Rebind>,
    },
    Window(Box<Window>),
}

/// One key of `order by`, with the prolog's default for empty keys applied.
#[derive(Clone, Debug)]
pub struct OrderKey {
    pub key: Expr,
    pub descending: bool,
    pub empty_greatest: bool,
    /// The absolute URI of a known collation, or `None` for the default one.
    pub collation: Option<Str>,
}

/// A variable before grouping, and the one that stands for it afterwards.
#[derive(Clone, Copy, Debug)]
pub struct Rebind {
    pub from: VarId,
    pub to: VarId,
}

/// One key of `group by`: `to` is the atomized value of `from`.
#[derive(Clone, Debug)]
pub struct GroupKey {
    pub from: VarId,
    pub to: VarId,
    /// The absolute URI of a known collation, or `None` for the default one.
    pub collation: Option<Str>,
}

/// `for tumbling window` or `for sliding window`.
#[derive(Clone, Debug)]
pub struct Window {
    pub sliding: bool,
    pub var: Binding,
    pub source: Expr,
    pub start: WindowEdge,
    pub end: Option<WindowEdge>,
    /// `only end`: a window whose end never comes is dropped.
    pub only_end: bool,
}

/// The `start` or `end` condition of a window.
#[derive(Clone, Debug)]
pub struct WindowEdge {
    pub item: Option<VarId>,
    pub at: Option<VarId>,
    pub previous: Option<VarId>,
    pub next: Option<VarId>,
    pub when: Expr,
}

impl WindowEdge {
    /// The variables it binds.
    pub fn vars(&self) -> impl Iterator<Item = VarId> + use<> {
        [self.item, self.at, self.previous, self.next].into_iter().flatten()
    }
}

impl Clause {
    /// The variables it binds.
    pub fn binds(&self) -> Vec<VarId> {
        match self {
            Clause::For { var, at, .. } => [var.id].into_iter().chain(*at).collect(),
            Clause::Let { var, .. } => vec![var.id],
            Clause::Count(id) => vec![*id],
            Clause::Where(_) | Clause::OrderBy(_) => Vec::new(),
            Clause::GroupBy { keys, others } => {
                keys.iter().map(|key| key.to).chain(others.iter().map(|other| other.to)).collect()
            }
            Clause::Window(window) => {
                let edges = [&window.start].into_iter().chain(&window.end);
                edges.flat_map(WindowEdge::vars).chain([window.var.id]).collect()
            }
        }
    }
}
