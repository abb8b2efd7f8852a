//! Slots for variables, and what stays the same in which loop.
//!
//! The loops around an expression are numbered from the outside. A value's level is that of the
//! innermost loop that can change it, or zero. A value of level `n` is cached in a cell that loop
//! `n + 1` empties when it starts. The calls of a function count as its first loop.

use axml_functions::Body;
use axml_syntax::{Callee, Expr, ExprKind, VarId};
use axml_xdm::Result;
use foldhash::HashMap;

use super::Compiler;
use crate::analysis::{at_most_one, builtin, standard_call};
use crate::ops::basic::Loop;
use crate::runtime::{BoxOp, Cache, Layout, Slot};

#[derive(Clone, Copy)]
pub struct Local {
    pub slot: Slot,
    pub level: usize,
    /// It never holds two items.
    pub single: bool,
}

#[derive(Default)]
pub struct Scope {
    pub locals: HashMap<VarId, Local>,
    pub layout: Layout,
    /// The cells of each open loop.
    loops: Vec<Vec<usize>>,
    /// How often the current code runs. Inside a cached value, it is less than the open loops.
    pub level: usize,
    focus_level: usize,
    in_function: bool,
    /// While the function's last call is being compiled: the last uses of variables that it changes.
    spent: Vec<*const Expr>,
}

/// What an expression's value varies with.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub level: usize,
    /// And with the root of a focus whose own level is higher.
    pub by_root: bool,
}

/// The variable that a first argument is, or that it lists, as in `map:merge(($map, $entry))`.
fn changed_variable(first: &Expr) -> Option<VarId> {
    let parts = if let ExprKind::Sequence(parts) = &first.kind { parts } else { std::slice::from_ref(first) };
    parts.iter().find_map(|part| if let ExprKind::Var(id) = part.kind { Some(id) } else { None })
}

impl Scope {
    pub fn of_function() -> Self {
        Self { loops: vec![Vec::new()], level: 1, focus_level: 1, in_function: true, ..Self::default() }
    }

    pub fn open_loops(&self) -> usize {
        self.loops.len()
    }

    /// Gives a slot to a variable that changes with the innermost loop.
    pub fn bind(&mut self, id: VarId, single: bool) -> Slot {
        self.bind_at(id, self.loops.len(), single)
    }

    pub fn bind_at(&mut self, id: VarId, level: usize, single: bool) -> Slot {
        let slot = Slot(self.layout.slots);
        self.layout.slots += 1;
        self.locals.insert(id, Local { slot, level, single });
        slot
    }

    pub fn slot(&self, id: VarId) -> Slot {
        self.locals[&id].slot
    }

    /// Notes the call that a function ends with, or with `None`, that it has been compiled.
    pub fn set_last(&mut self, last: Option<&Expr>) {
        // Only these are sure to be evaluated once. A predicate's operand, say, may be compiled twice.
        let sure = match last.map(|last| (last, &last.kind)) {
            Some((_, ExprKind::Call(Callee::User(_), args))) => &args[..],
            other => other.map_or(&[][..], |(last, _)| std::slice::from_ref(last)),
        };
        let reads = |within: Option<&Expr>, id| {
            let is_it = |part: &&Expr| matches!(part.kind, ExprKind::Var(read) if read == id);
            within.into_iter().flat_map(Expr::walk).filter(is_it).count()
        };
        let spent = |call: &Expr| {
            let ExprKind::Call(_, args) = &call.kind else { return None };
            let (first, id) = (args.first()?, changed_variable(args.first()?)?);
            let own_reads = match builtin(call)? {
                // It takes the variable before it evaluates its other arguments.
                _ if matches!(standard_call(call), Some(("concat", _)))
                    && matches!(first.kind, ExprKind::Var(_)) =>
                {
                    1
                }
                changing if matches!(changing.body(), Body::Changing(_)) => reads(Some(call), id),
                _ => return None,
            };
            (reads(last, id) == own_reads).then_some(std::ptr::from_ref(first))
        };
        self.spent = sure.iter().filter_map(spent).collect();
    }

    /// The slot of the variable in a first argument, if it is not read again in this call of its function.
    pub fn spent(&self, expr: &Expr) -> Option<Slot> {
        self.spent
            .contains(&std::ptr::from_ref(expr))
            .then(|| changed_variable(expr))?
            .map(|id| self.slot(id))
    }

    pub fn open_loop(&mut self) {
        self.loops.push(Vec::new());
        self.level = self.loops.len();
    }

    /// Gives the cells that the innermost loop must empty. The caller restores `level`.
    pub fn close_loop(&mut self) -> Vec<usize> {
        self.loops.pop().unwrap_or_default()
    }

    /// Whether this is a variable of a function that may hold many items, and is read outside any loop.
    pub fn is_argument(&self, expr: &Expr) -> bool {
        self.in_function
            && self.level == 1
            && matches!(expr.kind, ExprKind::Var(id) if self.locals.get(&id).is_some_and(|local| !local.single))
    }

    /// The level of the variables that an expression reads.
    pub fn variable_level(&self, expr: &Expr) -> usize {
        let level = |part: &Expr| {
            if let ExprKind::Var(id) = &part.kind {
                self.locals.get(id).map(|local| local.level)
            } else {
                None
            }
        };
        expr.walk().filter_map(level).max().unwrap_or(0)
    }

    pub fn reach(&self, expr: &Expr) -> Reach {
        let mut reach = Reach { level: self.variable_level(expr), by_root: false };
        if self.focus_level > reach.level {
            for part in expr.walk_same_focus() {
                reach.by_root |= matches!(part.kind, ExprKind::Root);
                if matches!(part.kind, ExprKind::ContextItem | ExprKind::Step { .. })
                    || builtin(part).is_some_and(|builtin| builtin.flags.uses_focus())
                {
                    return Reach { level: self.focus_level, by_root: false };
                }
            }
        }
        reach
    }
}

impl Compiler<'_> {
    /// What an expression varies with, if that is less than the code around it and it can be reused.
    pub(super) fn invariance(&self, expr: &Expr) -> Option<Reach> {
        let reach = (self.optimises() && self.scope.level > 0).then(|| self.scope.reach(expr))?;
        (reach.level < self.scope.level && self.purities.is_reusable(expr)).then_some(reach)
    }

    /// The level of a variable that is bound to this value.
    pub(super) fn level_of(&self, value: &Expr) -> usize {
        self.invariance(value)
            .filter(|reach| !reach.by_root)
            .map_or(self.scope.open_loops(), |reach| reach.level)
    }

    pub(super) fn is_single(&self, expr: &Expr) -> bool {
        at_most_one(expr, &|variable| match variable.kind {
            ExprKind::Var(id) => self.scope.locals.get(&id).is_some_and(|local| local.single),
            ExprKind::Global(id) => {
                let global = self.module.global(id);
                let value = global.value.as_ref().filter(|_| !global.external);
                global.ty.as_ref().is_some_and(|ty| !ty.occurrence.allows(2))
                    || value.is_some_and(|value| at_most_one(value, &|_| false))
            }
            _ => false,
        })
    }

    /// Makes a cell for a value, and compiles the code that fills it.
    pub(super) fn cached<T>(
        &mut self,
        reach: Reach,
        compile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(Cache, T)> {
        let shared = reach.level == 0 && self.scope.in_function;
        let count = if shared { &mut self.shared_cells } else { &mut self.scope.layout.cells };
        let index = std::mem::replace(count, *count + 1);
        if reach.level > 0 {
            self.scope.loops[reach.level].push(index);
        }
        let level = std::mem::replace(&mut self.scope.level, reach.level);
        let code = compile(self)?;
        self.scope.level = level;
        Ok((Cache { index, shared, by_root: reach.by_root, lasting: reach.level == 0 }, code))
    }

    /// Compiles code that runs once for each focus, and gives the cells of that loop.
    pub(super) fn for_each_focus<T>(
        &mut self,
        compile: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, Vec<usize>)> {
        let outer = (self.scope.level, self.scope.focus_level);
        self.scope.open_loop();
        self.scope.focus_level = self.scope.level;
        let code = compile(self)?;
        (self.scope.level, self.scope.focus_level) = outer;
        Ok((code, self.scope.close_loop()))
    }
}

/// An operator that first empties these cells.
pub fn looping(cells: Vec<usize>, inner: BoxOp) -> BoxOp {
    if cells.is_empty() { inner } else { Box::new(Loop { cells, inner }) }
}
