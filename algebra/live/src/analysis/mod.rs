//! Cuts a query into feeds and the flow over them, or says why it cannot be maintained.

mod build;
mod group;
mod join;
mod local;
mod probe;
mod scan;

use axml_syntax::{Clause, Expr, ExprKind, Module, VarId};
use axml_tree::Name;
use axml_xdm::{Result, Sequence, recurse};
use axml_xquery::analysis::standard_call;
use axml_xquery::substitute;

use crate::flow::Operator;
use crate::index::Records;
use crate::program::{Program, Text};
use crate::{Feed, Flow, Shape, refusal};
use local::Locality;
use scan::Branch;

/// A query that needs more feeds than this is evaluated again instead.
const MAX_FEEDS: usize = 64;

/// How a query is maintained.
pub struct Maintained {
    /// What its sources run.
    pub feeds: Vec<Feed>,
    /// What combines their rows.
    pub flow: Flow,
}

/// The error says what stands in the way. `variables` are the values of the external variables.
pub fn analyse(module: &Module, variables: &[(Name, Sequence)]) -> Result<Maintained> {
    if module.updating || module.body.uses_focus() || module.context_item.value.is_some() {
        return Err(refusal("it depends on a context item"));
    }
    if !module.settings.statics.default_collation.is_codepoint() {
        return Err(refusal("it declares a collation"));
    }
    let (mut module, locality) = (module.clone(), Locality::of(module));
    let mut body = module.body.take();
    let records = module.new_var(Name::local_only("records"));
    let mut planner = Planner { module, locality, variables, records, feeds: Vec::new() };
    planner.inline_sources(&mut body);
    let flow = Flow::new(planner.flow(&body, Shape::Items)?);
    Ok(Maintained { feeds: planner.feeds, flow })
}

struct Planner<'a> {
    module: Module,
    locality: Locality,
    variables: &'a [(Name, Sequence)],
    /// In the body of a branch, it stands for the records.
    records: VarId,
    feeds: Vec<Feed>,
}

impl Planner<'_> {
    fn variable(&mut self, name: &str) -> VarId {
        self.module.new_var(Name::local_only(name))
    }

    fn is_local(&self, expr: &Expr) -> bool {
        self.locality.holds(expr)
    }

    fn program(&self, body: &Expr, parameters: &[VarId], shape: Shape) -> Result<Program> {
        match self.is_local(body) && body.free_vars().iter().all(|id| parameters.contains(id)) {
            true => Text::new(&self.module, body, parameters, shape).compile(),
            false => Err(refusal(local::REASON)),
        }
    }

    /// Puts the value of each leading `let` that is a plain path or a literal where it is used.
    fn inline_sources(&self, body: &mut Expr) {
        while let ExprKind::Flwor { clauses, ret } = &body.kind
            && let Some(Clause::Let { var, value }) = clauses.first()
            && var.ty.is_none()
            && (matches!(value.kind, ExprKind::Literal(_))
                || self.is_plain(value) && value.walk().all(|part| part.binds().is_empty()))
        {
            let (id, value) = (var.id, value.clone());
            match clauses.get(1) {
                None => *body = Expr::clone(ret),
                // A `group by` would bind the variable anew.
                Some(Clause::For { .. } | Clause::Let { .. }) if !group::uses_regrouped(body, id) => {
                    if let ExprKind::Flwor { clauses, .. } = &mut body.kind {
                        clauses.remove(0);
                        group::forget(clauses, id);
                    }
                }
                _ => return,
            }
            substitute(body, id, &value);
        }
    }

    /// The operator whose rows are the items of a closed expression.
    fn flow(&mut self, expr: &Expr, shape: Shape) -> Result<Operator> {
        recurse(|| {
            if let Some(branches) = self.local_branches(expr) {
                return self.feeds(branches, shape);
            }
            match (&expr.kind, standard_call(expr)) {
                (ExprKind::Sequence(parts), _) if !self.is_local(expr) => parts
                    .iter()
                    .map(|part| self.flow(part, shape))
                    .collect::<Result<_>>()
                    .map(Operator::Union),
                (_, Some(("distinct-values", [values]))) if !self.is_local(expr) => {
                    self.distinct(values, shape)
                }
                (ExprKind::Flwor { clauses, ret }, _) if matches!(&clauses[0], Clause::For { source, .. } if !self.is_local(source)) => {
                    match clauses.iter().any(|clause| matches!(clause, Clause::GroupBy { .. })) {
                        true => self.group(clauses, ret, shape),
                        false => self.join(clauses, ret, shape).map(|(join, _)| Operator::Join(join.into())),
                    }
                }
                _ => self.summary(expr, shape),
            }
        })
    }

    fn local_branches(&self, expr: &Expr) -> Option<Vec<Branch>> {
        let is_closed =
            |body: &Expr| self.is_local(body) && body.free_vars().iter().all(|id| *id == self.records);
        self.branches(expr).filter(|branches| branches.iter().all(|branch| is_closed(&branch.body)))
    }

    fn feeds(&mut self, branches: Vec<Branch>, shape: Shape) -> Result<Operator> {
        let mut parts = Vec::new();
        for Branch { origin, path, body } in branches {
            if path.is_empty() && !origin.glob {
                return Err(refusal("it reads a document as a whole, or by position"));
            }
            if self.feeds.len() == MAX_FEEDS {
                return Err(refusal("it reads too many sources"));
            }
            let (documents, mut whole) = (self.variable("documents"), body.clone());
            substitute(&mut whole, self.records, &scan::written(documents, &path));
            parts.push(Operator::Feed(self.feeds.len()));
            self.feeds.push(Feed {
                origin,
                records: Records { path, test: self.probe(&body) },
                from_records: Text::new(&self.module, &body, &[self.records], shape),
                from_documents: Text::new(&self.module, &whole, &[documents], shape),
            });
        }
        Ok(if parts.len() == 1 { parts.remove(0) } else { Operator::Union(parts) })
    }
}
