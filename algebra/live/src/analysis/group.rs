//! `group by`, `distinct-values`, and expressions over aggregates.

use axml_syntax::{Clause, Expr, ExprKind, Rebind, VarId};
use axml_xdm::{Result, recurse};
use axml_xquery::analysis::{Yields, is_positional, standard_call, yields};
use axml_xquery::substitute;

use super::build::{array, bind, call, flwor, is_closed, uses, var, with_first};
use super::scan::{linear_source, never_merges, treats_each_alone};
use super::{Planner, local};
use crate::flow::{Aggregate, Group, Operator, Summary};
use crate::{Shape, refusal};

/// The aggregate that a call is, its argument, and whether only the number of items matters.
fn aggregate(call: &Expr) -> Option<(Aggregate, &Expr, bool)> {
    let (name, [argument]) = standard_call(call)? else { return None };
    let (aggregate, counts) = match name {
        "count" => (Aggregate::Count, true),
        "exists" => (Aggregate::Exists, true),
        "empty" => (Aggregate::Empty, true),
        "not" if yields(argument) == Yields::Nodes => (Aggregate::Empty, true),
        "sum" => (Aggregate::Sum, false),
        "avg" => (Aggregate::Average, false),
        "min" => (Aggregate::Min, false),
        "max" => (Aggregate::Max, false),
        _ => return None,
    };
    Some((aggregate, argument, counts))
}

/// Whether a FLWOR groups by the variable, or uses what it becomes after grouping.
pub fn uses_regrouped(whole: &Expr, id: VarId) -> bool {
    let ExprKind::Flwor { clauses, .. } = &whole.kind else { return false };
    let groupings = clauses.iter().filter_map(|clause| match clause {
        Clause::GroupBy { keys, others } => Some((keys, others)),
        _ => None,
    });
    groupings.enumerate().any(|(number, (keys, others))| {
        number > 0
            || keys.iter().any(|key| key.from == id)
            || others.iter().any(|other| other.from == id && uses(whole, other.to) > 0)
    })
}

/// Leaves a variable out of grouping.
pub fn forget(clauses: &mut [Clause], id: VarId) {
    for clause in clauses {
        if let Clause::GroupBy { others, .. } = clause {
            others.retain(|other| other.from != id);
        }
    }
}

/// The aggregates of a group, as they are taken out of what follows `group by`.
#[derive(Default)]
struct Columns {
    aggregates: Vec<Aggregate>,
    parameters: Vec<VarId>,
    /// What each tuple adds to each aggregate.
    shares: Vec<Expr>,
    /// Variables that a path starts from. It would merge the nodes of two tuples with the same one.
    stepped: Vec<VarId>,
}

/// The grouped variable that `argument` is linear in, and whether a path takes steps from it.
fn grouped<'a>(mut argument: &Expr, others: &'a [Rebind]) -> Option<(&'a Rebind, bool)> {
    let mut stepped = false;
    loop {
        let first = match (&argument.kind, standard_call(argument)) {
            (ExprKind::Var(id), _) => {
                return others.iter().find(|other| other.to == *id).map(|other| (other, stepped));
            }
            (ExprKind::Filter(first, test), _) if !is_positional(test) => first,
            (ExprKind::Path(first, step), _) if never_merges(step) => {
                stepped |= !yields(step).is_atomic();
                first
            }
            _ if stepped => return None,
            (ExprKind::Map(first, each), _) if !each.uses_position() => first,
            (ExprKind::Lookup(first, key), _) if !key.as_ref().is_some_and(|key| key.uses_focus()) => first,
            (ExprKind::Flwor { clauses, .. }, _) => linear_source(clauses)?,
            (_, Some(("data", [first]))) => first,
            _ => return None,
        };
        if !with_first(argument, Expr::empty(0..0)).free_vars().is_empty() {
            return None;
        }
        argument = first;
    }
}

impl Planner<'_> {
    pub(super) fn group(&mut self, clauses: &[Clause], ret: &Expr, shape: Shape) -> Result<Operator> {
        let unfit = || refusal("a group is used other than by count, sum, avg, min or max");
        let at =
            clauses.iter().position(|clause| matches!(clause, Clause::GroupBy { .. })).ok_or_else(unfit)?;
        let (before, [Clause::GroupBy { keys, others }, after @ ..]) = clauses.split_at(at) else {
            return Err(unfit());
        };
        if !after.iter().all(treats_each_alone) || keys.iter().any(|key| key.collation.is_some()) {
            return Err(refusal(local::REASON));
        }
        let mut parameters: Vec<_> = keys.iter().map(|_| self.variable("key")).collect();
        let mut finish: Vec<_> =
            keys.iter().zip(&parameters).map(|(key, id)| bind(key.from, var(*id))).collect();
        finish.push(Clause::GroupBy { keys: keys.clone(), others: Vec::new() });
        finish.extend_from_slice(after);
        let (mut finish, mut columns) = (flwor(finish, ret.clone()), Columns::default());
        self.take_columns(&mut finish, others, &mut columns).ok_or_else(unfit)?;
        parameters.extend(columns.parameters);
        let finish = self.program(&finish, &parameters, shape)?;
        let row = array(keys.iter().map(|key| call("data", var(key.from))).chain(columns.shares).collect());
        let input = self.join(before, &row, Shape::Arrays, &columns.stepped)?;
        Ok(Operator::Group(Group::new(input, keys.len(), columns.aggregates, finish).into()))
    }

    /// Fails if a grouped variable is used outside an aggregate.
    fn take_columns(&mut self, part: &mut Expr, others: &[Rebind], columns: &mut Columns) -> Option<()> {
        if let Some((aggregate, argument, counts)) = aggregate(part)
            && let Some((variable, stepped)) = grouped(argument, others)
        {
            let (mut share, parameter) = (argument.clone(), self.variable("total"));
            substitute(&mut share, variable.to, &var(variable.from));
            columns.shares.push(call(if counts { "count" } else { "data" }, share));
            columns.aggregates.push(aggregate);
            columns.parameters.push(parameter);
            columns.stepped.extend(stepped.then_some(variable.from));
            *part = var(parameter);
            return Some(());
        }
        if matches!(part.kind, ExprKind::Var(id) if others.iter().any(|other| other.to == id)) {
            return None;
        }
        part.children_mut()
            .into_iter()
            .try_for_each(|child| recurse(|| self.take_columns(child, others, columns)))
    }

    pub(super) fn distinct(&mut self, values: &Expr, shape: Shape) -> Result<Operator> {
        let key = self.variable("key");
        let (input, finish) = (self.flow(values, Shape::Atoms)?, self.program(&var(key), &[key], shape)?);
        Ok(Operator::Group(Group::new(input, 1, Vec::new(), finish).into()))
    }

    /// An expression that reads its sources only inside aggregates.
    pub(super) fn summary(&mut self, whole: &Expr, shape: Shape) -> Result<Operator> {
        let (mut finish, mut columns) = (whole.clone(), Vec::new());
        self.take_totals(&mut finish, &mut columns)?;
        let (parameters, columns): (Vec<_>, _) = columns.into_iter().unzip();
        Ok(Operator::Summary(Summary::new(columns, self.program(&finish, &parameters, shape)?).into()))
    }

    fn take_totals(
        &mut self,
        part: &mut Expr,
        columns: &mut Vec<(VarId, (Operator, Aggregate))>,
    ) -> Result<()> {
        if let Some((aggregate, argument, counts)) = aggregate(part)
            && !self.is_local(argument)
            && is_closed(argument)
        {
            let input = self.flow(argument, if counts { Shape::Ones } else { Shape::Atoms })?;
            let parameter = self.variable("total");
            columns.push((parameter, (input, aggregate)));
            *part = var(parameter);
            return Ok(());
        }
        part.children_mut().into_iter().try_for_each(|child| recurse(|| self.take_totals(child, columns)))
    }
}
