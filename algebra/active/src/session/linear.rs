//! Whether a service on a cycle is linear: each of its results comes from at most one of the cycle's.
//!
//! Its results over a union are then the union of its results, so it need see each only once. That
//! holds if the cycle's results reach it through one loop or one test, and it looks only down from them.

use std::collections::HashMap;

use axml_syntax::{Axis, BinaryOp, Clause, Expr, ExprKind, Module, VarId};
use axml_tree::{ANY, Document, Kind, Node, NodeId};
use axml_xdm::{NodeTest, Str, recurse};
use axml_xquery::analysis::{Yields, builtin, is_positional, standard_call, yields};
use foldhash::HashSet;

/// A tree, and its calls on the cycle. There are none if it never changes.
type Calls = (Document, Vec<NodeId>);

/// The documents that a service reads, as far as the cycle changes them.
pub(super) struct Changing<'a> {
    /// By the name in `doc`.
    pub documents: &'a dyn Fn(&str) -> Option<Calls>,
    /// The local names of all the elements in the cycle's results.
    pub names: &'a HashSet<Str>,
}

/// How a value depends on the cycle's results.
#[derive(Clone, Default)]
struct Value {
    /// The most of them that one of its items comes from.
    degree: usize,
    /// The calls on the cycle below its nodes, each with that node. Such a node changes as a whole.
    above: Vec<(Node, NodeId)>,
}

struct Judge<'a> {
    changing: &'a Changing<'a>,
    variables: HashMap<VarId, Value>,
}

pub(super) fn is_linear(module: &Module, changing: &Changing) -> bool {
    let mut judge = Judge { changing, variables: HashMap::new() };
    module.roots().all(|root| {
        judge.degree(root).is_some_and(|degree| degree <= usize::from(std::ptr::eq(root, &module.body)))
    })
}

impl Judge<'_> {
    /// `None` unless each item is there whatever other results the cycle has, and stays as it is.
    fn degree(&mut self, expr: &Expr) -> Option<usize> {
        self.value(expr).filter(|value| value.above.is_empty()).map(|value| value.degree)
    }

    fn constant<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>) -> Option<usize> {
        parts.into_iter().all(|part| self.degree(part) == Some(0)).then_some(0)
    }

    /// The degree of an effective boolean value that further results can only make true.
    fn test(&mut self, test: &Expr) -> Option<usize> {
        recurse(|| match (&test.kind, standard_call(test)) {
            (ExprKind::Binary(BinaryOp::And, a, b), _) => Some(self.test(a)? + self.test(b)?),
            (ExprKind::Binary(BinaryOp::Or, a, b), _) => Some(self.test(a)?.max(self.test(b)?)),
            (ExprKind::Binary(BinaryOp::General(_), a, b), _) => Some(self.degree(a)? + self.degree(b)?),
            (_, Some(("exists", [items]))) => self.degree(items),
            _ if yields(test) == Yields::Nodes => self.degree(test),
            _ => self.constant([test]),
        })
    }

    /// The degree once predicates have been applied to items of this one.
    fn filtered(&mut self, degree: usize, predicates: &[Expr]) -> Option<usize> {
        predicates.iter().try_fold(degree, |degree, test| match is_positional(test) {
            true => self.constant([test]).filter(|_| degree == 0),
            false => Some(degree + self.test(test)?),
        })
    }

    fn value(&mut self, expr: &Expr) -> Option<Value> {
        recurse(|| match (&expr.kind, standard_call(expr)) {
            (ExprKind::Var(id), _) => Some(self.variables.get(id).cloned().unwrap_or_default()),
            (_, Some(("doc", [name]))) => {
                let (doc, calls) = (self.changing.documents)(name.as_string()?)?;
                Some(Value {
                    degree: 0,
                    above: calls.into_iter().map(|call| (doc.node(doc.root()), call)).collect(),
                })
            }
            (ExprKind::Path(base, step), _) if matches!(step.kind, ExprKind::Step { .. }) => {
                let base = self.value(base)?;
                self.step(base, step)
            }
            (ExprKind::Step { .. }, _) => self.step(Value::default(), expr),
            _ => Some(Value { degree: self.items(expr)?, above: Vec::new() }),
        })
    }

    fn items(&mut self, expr: &Expr) -> Option<usize> {
        const LOOK_AROUND: [&str; 7] =
            ["root", "id", "idref", "element-with-id", "path", "generate-id", "function-lookup"];
        match &expr.kind {
            ExprKind::Path(base, each) | ExprKind::Map(base, each) => {
                let outer = self.degree(base).filter(|degree| *degree == 0 || !each.uses_position())?;
                Some(outer + self.degree(each)?)
            }
            ExprKind::Filter(base, test) => {
                let degree = self.degree(base)?;
                self.filtered(degree, std::slice::from_ref(test))
            }
            ExprKind::Sequence(_) | ExprKind::Binary(BinaryOp::Union, ..) => {
                expr.children().into_iter().try_fold(0, |most, part| Some(self.degree(part)?.max(most)))
            }
            ExprKind::If(test, then, otherwise) => {
                self.constant([&**test])?;
                Some(self.degree(then)?.max(self.degree(otherwise)?))
            }
            ExprKind::Flwor { clauses, ret } => {
                let tuples = clauses.iter().try_fold(0, |degree, clause| self.clause(degree, clause))?;
                Some(tuples + self.degree(ret)?)
            }
            ExprKind::Root | ExprKind::Binary(BinaryOp::Precedes | BinaryOp::Follows, ..) => None,
            _ if builtin(expr)
                .is_some_and(|call| call.flags.host || LOOK_AROUND.contains(&call.name.local())) =>
            {
                None
            }
            _ => self.constant(expr.children()),
        }
    }

    /// The degree of the tuples after a clause.
    fn clause(&mut self, degree: usize, clause: &Clause) -> Option<usize> {
        match clause {
            Clause::For { at: None, allowing_empty: false, source, .. } => {
                Some(degree + self.degree(source)?)
            }
            Clause::Where(test) => Some(degree + self.test(test)?),
            Clause::Let { var, value } => {
                let value = self.value(value).filter(|value| var.ty.is_none() || value.degree == 0)?;
                self.variables.insert(var.id, value);
                Some(degree)
            }
            Clause::For { .. } | Clause::OrderBy(_) => self.constant(clause.children()).and(Some(degree)),
            // Grouping would give the other variables new names.
            _ => {
                let is_plain =
                    self.variables.values().all(|value| value.degree == 0 && value.above.is_empty());
                self.constant(clause.children()).filter(|_| degree == 0 && is_plain)
            }
        }
    }

    fn step(&mut self, from: Value, step: &Expr) -> Option<Value> {
        let ExprKind::Step { axis, test, predicates } = &step.kind else { return None };
        let (least, most) = match axis {
            Axis::Attribute => {
                return Some(Value {
                    degree: from.degree + self.filtered(0, predicates)?,
                    above: Vec::new(),
                });
            }
            Axis::SelfNode => (0, 0),
            Axis::Child => (1, 1),
            Axis::Descendant => (1, u32::MAX),
            Axis::DescendantOrSelf => (0, u32::MAX),
            _ => return None,
        };
        let name = match test {
            NodeTest::Element(name, _) => name.as_ref().map(|name| name.local()),
            NodeTest::Wildcard { local, .. } => local.as_deref(),
            // Text joins up around a call that gives nothing. A `//` leads on only from elements.
            _ if from.above.is_empty() || *axis == Axis::DescendantOrSelf && *test == NodeTest::Any => None,
            _ => return None,
        };
        let (mut above, mut meets_results) = (Vec::new(), false);
        for (Node { doc, id }, call) in &from.above {
            let down = |below: NodeId| doc.depth(below).checked_sub(doc.depth(*id));
            let is_found = |below: &NodeId| {
                down(*below).is_some_and(|down| (least..=most).contains(&down))
                    && name.is_none_or(|name| {
                        doc.kind(*below) == Kind::Element && doc.local_name(*below) == name
                    })
            };
            above.extend(doc.ancestors(*call, &ANY).filter(is_found).map(|found| (doc.node(found), *call)));
            meets_results |=
                down(*call)? <= most && name.is_none_or(|name| self.changing.names.contains(name));
        }
        above.sort();
        above.dedup();
        let met = usize::from(meets_results);
        // The step starts from a result, or leads to one, but never both.
        let degree = from.degree.max(met) + self.filtered(met, predicates)? - met;
        (above.is_empty() || predicates.is_empty()).then_some(Value { degree, above })
    }
}
