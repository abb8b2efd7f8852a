//! FLWORs, as pipelines of tuple operators.

use axml_syntax::{self as syntax, Clause, Expr, ExprKind, Span, VarId, WindowEdge};
use axml_xdm::Result;

use super::Compiler;
use super::expr::Tail;
use crate::analysis::standard_call;
use crate::ops::group::{Group, GroupKey, Grouped};
use crate::ops::order::Order;
use crate::ops::tuples::{Binding, Flwor, For, Let, Operator, Stage};
use crate::ops::window::{Edge, Window};
use crate::runtime::{BoxOp, Slot};
use crate::spill::Column;

/// A FLWOR part of the way through its clauses.
struct Pipeline {
    stages: Vec<Stage>,
    /// The stages whose loops are open.
    loops: Vec<usize>,
    /// The number of loops around the FLWOR.
    outer_loops: usize,
    bound: Vec<VarId>,
    /// Those of them that always hold an item.
    filled: Vec<VarId>,
}

/// All that comes after a clause.
fn rest<'a>(later: &'a [Clause], ret: &'a Expr) -> impl Iterator<Item = &'a Expr> {
    later.iter().flat_map(Clause::children).chain([ret]).flat_map(Expr::walk)
}

/// Whether a grouped variable is read only as `count($variable)`.
fn is_only_counted(id: VarId, later: &[Clause], ret: &Expr) -> bool {
    let is_it = |expr: &Expr| matches!(expr.kind, ExprKind::Var(read) if read == id);
    let counts = |expr: &&Expr| matches!(standard_call(expr), Some(("count", [all])) if is_it(all));
    !later.iter().any(|clause| matches!(clause, Clause::GroupBy { .. }))
        && rest(later, ret).filter(|expr| is_it(expr)).count() == rest(later, ret).filter(counts).count()
}

impl Compiler<'_> {
    pub(super) fn flwor(&mut self, clauses: &[Clause], ret: &Expr, tail: Tail) -> Result<BoxOp> {
        let lets: Option<Vec<_>> = clauses
            .iter()
            .map(|clause| if let Clause::Let { var, value } = clause { Some((var, value)) } else { None })
            .collect();
        if let Some(lets) = lets {
            let bindings =
                lets.into_iter().map(|(var, value)| self.let_clause(var, value)).collect::<Result<_>>()?;
            return Ok(Box::new(Let { bindings, ret: self.expr_in(ret, tail)? }));
        }
        let level = self.scope.level;
        let mut pipeline = Pipeline {
            stages: Vec::new(),
            loops: Vec::new(),
            outer_loops: self.scope.open_loops(),
            bound: Vec::new(),
            filled: Vec::new(),
        };
        for (at, clause) in clauses.iter().enumerate() {
            let operator = self.clause(clause, &mut pipeline, &clauses[at + 1..], ret)?;
            pipeline.stages.push(Stage { operator, cells: Vec::new() });
            pipeline.bound.extend(clause.binds());
            if let Clause::For { allowing_empty: false, .. } | Clause::Count(_) = clause {
                pipeline.filled.extend(clause.binds());
            }
        }
        let ret = self.expr(ret)?;
        self.close_loops(&mut pipeline);
        self.scope.level = level;
        Ok(Box::new(Flwor { stages: pipeline.stages, ret }))
    }

    fn open_loop(&mut self, pipeline: &mut Pipeline) {
        pipeline.loops.push(pipeline.stages.len());
        self.scope.open_loop();
    }

    fn close_loops(&mut self, pipeline: &mut Pipeline) {
        while let Some(stage) = pipeline.loops.pop() {
            pipeline.stages[stage].cells = self.scope.close_loop();
        }
    }

    fn binding(&self, var: &syntax::Binding, slot: Slot, span: &Span) -> Binding {
        let declared =
            var.ty.clone().map(|ty| Box::new((ty, self.module.var_name(var.id).clone(), span.clone())));
        Binding { slot, declared, patient: self.patient }
    }

    fn let_clause(&mut self, var: &syntax::Binding, value: &Expr) -> Result<(Binding, BoxOp)> {
        let (level, single, op) = (self.level_of(value), self.is_single(value), self.expr(value)?);
        let slot = self.scope.bind_at(var.id, level, single);
        Ok((self.binding(var, slot, &value.span), op))
    }

    fn clause(
        &mut self,
        clause: &Clause,
        pipeline: &mut Pipeline,
        later: &[Clause],
        ret: &Expr,
    ) -> Result<Operator> {
        let module = self.module;
        Ok(match clause {
            Clause::For { var, at, allowing_empty, source } => {
                self.note(|_| format!("for ${}", module.var_name(var.id)));
                let op = self.expr(source)?;
                self.open_loop(pipeline);
                let (slot, at) = (self.scope.bind(var.id, true), at.map(|at| self.scope.bind(at, true)));
                Operator::For(For {
                    patient: self.patient && !later.iter().any(|clause| matches!(clause, Clause::Count(_))),
                    var: self.binding(var, slot, &source.span),
                    at,
                    allowing_empty: *allowing_empty,
                    source: op,
                })
            }
            Clause::Let { var, value } => {
                let (var, value) = self.let_clause(var, value)?;
                Operator::Let(var, value)
            }
            Clause::Where(test) => {
                self.note(|show| format!("filter {}", show(test)));
                Operator::Where(self.expr(test)?, test.span.clone())
            }
            Clause::Count(id) => Operator::Count(self.scope.bind(*id, true)),
            Clause::OrderBy(keys) => {
                self.note(|show| {
                    format!(
                        "sort by {}",
                        keys.iter().map(|key| show(&key.key)).collect::<Vec<_>>().join(", ")
                    )
                });
                let columns = keys.iter().map(|key| self.column(key)).collect::<Result<_>>()?;
                let keys = keys.iter().map(|key| self.expr(&key.key)).collect::<Result<_>>()?;
                let limit = self.limit(&pipeline.bound, &pipeline.filled, later, ret)?;
                Operator::Order(Order { keys, columns, limit, kept: self.replay(pipeline, later, ret) })
            }
            Clause::GroupBy { keys, others } => {
                self.note(|_| {
                    keys.iter()
                        .fold("group by".into(), |line, key| format!("{line} ${}", module.var_name(key.to)))
                });
                self.close_loops(pipeline);
                self.open_loop(pipeline);
                let keys = keys.iter().map(|key| {
                    let from = self.scope.slot(key.from);
                    Ok(GroupKey {
                        from,
                        to: self.scope.bind(key.to, true),
                        collation: self.collation(&key.collation)?,
                    })
                });
                let keys = keys.collect::<Result<_>>()?;
                let others = others
                    .iter()
                    .map(|other| Grouped {
                        from: self.scope.slot(other.from),
                        to: self.scope.bind(other.to, false),
                        counted: self.optimises() && is_only_counted(other.to, later, ret),
                    })
                    .collect();
                Operator::Group(Group { keys, others, span: ret.span.clone() })
            }
            Clause::Window(window) => {
                self.note(|_| format!("window ${}", module.var_name(window.var.id)));
                let source = self.expr(&window.source)?;
                self.open_loop(pipeline);
                let (start, end) =
                    (self.edge(&window.start)?, window.end.as_ref().map(|end| self.edge(end)).transpose()?);
                let slot = self.scope.bind(window.var.id, false);
                let var = self.binding(&window.var, slot, &window.source.span);
                Operator::Window(Box::new(Window {
                    sliding: window.sliding,
                    var,
                    source,
                    start,
                    end,
                    only_end: window.only_end,
                }))
            }
        })
    }

    fn column(&self, key: &syntax::OrderKey) -> Result<Column> {
        let (descending, empty_greatest, span) = (key.descending, key.empty_greatest, key.key.span.clone());
        Ok(Column { descending, empty_greatest, collation: self.collation(&key.collation)?, span })
    }

    /// Replaces the loops so far by one over stored tuples, and gives the slots that those must hold.
    fn replay(&mut self, pipeline: &mut Pipeline, later: &[Clause], ret: &Expr) -> Vec<Slot> {
        self.close_loops(pipeline);
        self.open_loop(pipeline);
        let mut read: foldhash::HashSet<_> = rest(later, ret)
            .filter_map(|part| if let ExprKind::Var(id) = part.kind { Some(id) } else { None })
            .collect();
        for clause in later {
            if let Clause::GroupBy { keys, others } = clause {
                read.extend(keys.iter().map(|key| key.from).chain(others.iter().map(|other| other.from)));
            }
        }
        let mut kept = Vec::new();
        for id in pipeline.bound.iter().filter(|id| read.contains(id)) {
            if let Some(local) =
                self.scope.locals.get_mut(id).filter(|local| local.level > pipeline.outer_loops)
            {
                local.level = pipeline.outer_loops + 1;
                kept.push(local.slot);
            }
        }
        kept
    }

    fn edge(&mut self, edge: &WindowEdge) -> Result<Edge> {
        let [item, at, previous, next] =
            [edge.item, edge.at, edge.previous, edge.next].map(|id| id.map(|id| self.scope.bind(id, true)));
        Ok(Edge { item, at, previous, next, when: self.expr(&edge.when)? })
    }
}
