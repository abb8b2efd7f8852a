//! Cuts a query into feeds and the operators over them, or says why it cannot be maintained.

mod build;
mod chain;
mod group;
mod join;
mod local;
mod nest;
mod probe;
mod scan;

use std::collections::BTreeMap;

use axml_syntax::{Clause, Expr, ExprKind, Module, VarId};
use axml_tree::Name;
use axml_xdm::{Item, Result, Sequence, Str, recurse};
use axml_xquery::Inputs;
use axml_xquery::analysis::{standard_call, yields};
use axml_xquery::substitute;

use crate::calls::{Asked, Target};
use crate::flow::{Gives, Operator};
use crate::index::Records;
use crate::program::{Program, Text, Values};
use crate::{Feed, Listing, Origin, Shape, carry, refusal};
use build::{array, bind, call, each, expr, flwor, var};
pub(crate) use local::Locality;
use nest::Derived;
use scan::{Branch, Start};

/// A query that has more sources than this is evaluated again instead.
const MAX_SOURCES: usize = 64;
/// Variables are written out until that has copied this many expression nodes, since each may double the last.
const MAX_COPIED: usize = 10_000;
/// A chain of joins tries each link before it takes it, so the work doubles with each chain around an
/// inner query. Inner queries are cut at most this often in all.
const MAX_INNER: usize = 256;

/// Where some rows of a query come from.
pub(crate) enum Source {
    Stored(Origin, Box<Feed>),
    Channel(Str),
    Call(Asked),
}

pub(crate) struct Analysed {
    pub sources: Vec<Source>,
    pub root: Operator,
    pub kind: Gives,
}

/// The error says what stands in the way. `variables` are the values of the external variables.
pub(crate) fn analyse(
    module: &Module,
    variables: &[(Name, Sequence)],
    shape: Shape,
    inputs: &Inputs,
) -> Result<Analysed> {
    let (mut planner, body) = Planner::new(module, variables, inputs)?;
    let passes = |branch: &Branch| matches!(branch.start, Start::Stored(_)) && planner.passes(&branch.body);
    let kind = match planner.local_branches(&body).is_some_and(|branches| branches.iter().all(passes)) {
        true => Gives::Records,
        false if builds(&body) => Gives::Built,
        false => Gives::Other,
    };
    let root = planner.flow(&body, shape);
    // A join reports the error of its first attempt, which would hide this one.
    planner.check_nesting()?;
    Ok(Analysed { root: root?, sources: planner.sources, kind })
}

/// As [`analyse`], for a query on one document whose order is to be kept.
pub(crate) fn listing(
    module: &Module,
    variables: &[(Name, Sequence)],
    inputs: &Inputs,
) -> Result<(Origin, Listing)> {
    let (mut planner, whole) = Planner::new(module, variables, inputs)?;
    let sorts = |part: &Expr| match &part.kind {
        ExprKind::Flwor { clauses, .. } => clauses.iter().any(|clause| matches!(clause, Clause::OrderBy(_))),
        _ => matches!(standard_call(part), Some(("reverse" | "sort", _))),
    };
    let branches = planner.local_branches(&whole).filter(|_| !whole.walk().any(sorts)).unwrap_or_default();
    let [Branch { start: Start::Stored(origin @ Origin { glob: false, .. }), path, body }] = &branches[..]
    else {
        return Err(refusal("it is more than a filter or a map over one document"));
    };
    if path.is_empty() {
        return Err(refusal(WHOLE));
    }
    let (record, given, mut one) = (planner.variable("record"), planner.variable("given"), body.clone());
    substitute(&mut one, planner.records, &var(record));
    let clauses =
        vec![each(record, var(planner.records)), bind(given, one), Clause::Where(call("exists", var(given)))];
    let pairs = flwor(clauses, expr(ExprKind::Sequence(vec![var(record), array(vec![var(given)])])));
    let listing = Listing {
        records: Records { path: path.clone(), test: planner.probe(body) },
        by_record: planner.text(&pairs, &[planner.records], Shape::Items),
        passes: planner.passes(body),
    };
    Ok((origin.clone(), listing))
}

const WHOLE: &str = "it reads a document as a whole, or by position";

/// Whether each item is a value, or an element that is built for it.
fn builds(whole: &Expr) -> bool {
    recurse(|| match &whole.kind {
        ExprKind::Element(_) => true,
        ExprKind::Sequence(parts) => parts.iter().all(builds),
        ExprKind::If(_, then, otherwise) => builds(then) && builds(otherwise),
        ExprKind::Path(_, last) | ExprKind::Map(_, last) | ExprKind::Filter(last, _) => builds(last),
        ExprKind::Flwor { ret, .. } => builds(ret),
        _ => yields(whole).is_atomic(),
    })
}

struct Planner<'a> {
    module: Module,
    locality: Locality,
    variables: &'a [(Name, Sequence)],
    values: Values,
    inputs: &'a Inputs,
    /// In the body of a branch, it stands for the records.
    records: VarId,
    sources: Vec<Source>,
    derived: Vec<Derived>,
    /// How often an inner query has been cut.
    inner: usize,
    /// The variables that hold the tuples of an earlier join, with the number of their members.
    tuples: BTreeMap<VarId, usize>,
}

impl<'a> Planner<'a> {
    /// The planner of a query, and its body.
    fn new(module: &Module, variables: &'a [(Name, Sequence)], inputs: &'a Inputs) -> Result<(Self, Expr)> {
        if module.updating || module.body.uses_focus() || module.context_item.value.is_some() {
            return Err(refusal("it depends on a context item"));
        }
        if !module.settings.statics.default_collation.is_codepoint() {
            return Err(refusal("it declares a collation"));
        }
        let values = variables.iter().map(|(name, value)| Ok((name.clone(), carry::cells(value)?)));
        let (mut module, locality) = (module.clone(), Locality::of(module));
        let (mut body, records) = (module.body.take(), module.new_var(Name::local_only("records")));
        let (values, (sources, derived, inner, tuples)) =
            (values.collect::<Result<_>>()?, Default::default());
        let planner =
            Self { module, locality, variables, values, inputs, records, sources, derived, inner, tuples };
        planner.inline_sources(&mut body);
        Ok((planner, body))
    }

    fn variable(&mut self, name: &str) -> VarId {
        self.module.new_var(Name::local_only(name))
    }

    fn is_local(&self, expr: &Expr) -> bool {
        self.locality.holds(expr)
    }

    /// Whether a variable may hold a node, which would be the same one for every record.
    fn is_given_nodes(&self) -> bool {
        self.values.iter().flat_map(|(_, cells)| cells).any(|cell| cell.type_name().ends_with("()"))
    }

    fn check_nesting(&self) -> Result<()> {
        match self.inner > MAX_INNER {
            true => Err(refusal("its inner queries are nested too deeply")),
            false => Ok(()),
        }
    }

    fn text(&self, body: &Expr, parameters: &[VarId], shape: Shape) -> Text {
        Text::new(&self.module, &self.values, body, parameters, shape)
    }

    fn program(&self, body: &Expr, parameters: &[VarId], shape: Shape) -> Result<Program> {
        match self.is_local(body) && body.free_vars().iter().all(|id| parameters.contains(id)) {
            true => self.text(body, parameters, shape).compile(),
            false => Err(refusal(local::REASON)),
        }
    }

    /// Puts the value of each leading `let` that is a plain path or a literal where it is used, and so
    /// too any other that is only the source of one `for`.
    fn inline_sources(&self, body: &mut Expr) {
        let mut copied = 0;
        while let ExprKind::Flwor { clauses, ret } = &body.kind
            && let Some(Clause::Let { var, value }) = clauses.first()
            && var.ty.is_none()
            && (matches!(value.kind, ExprKind::Literal(_))
                || self.is_plain(value) && value.walk().all(|part| part.binds().is_empty())
                || !self.is_local(value) && nest::is_looped_once(body, var.id))
        {
            let (id, value) = (var.id, value.clone());
            copied += build::uses(body, id) * (value.walk().count() - 1);
            match clauses.get(1) {
                _ if copied > MAX_COPIED => return,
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
            } else if let Some(simpler) = self.unnested(expr) {
                return self.flow(&simpler, shape);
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
                (ExprKind::Flwor { clauses, ret }, _) if self.loops_over_source(clauses) => {
                    match clauses.iter().any(|clause| matches!(clause, Clause::GroupBy { .. })) {
                        true => self.group(clauses, ret, shape),
                        false => self.join(clauses, ret, shape, &[]),
                    }
                }
                _ => self.summary(expr, shape),
            }
        })
    }

    fn loops_over_source(&self, clauses: &[Clause]) -> bool {
        matches!(&clauses[0], Clause::For { source, .. } if !self.is_local(source))
    }

    fn local_branches(&self, expr: &Expr) -> Option<Vec<Branch>> {
        let is_closed =
            |body: &Expr| self.is_local(body) && body.free_vars().iter().all(|id| *id == self.records);
        self.branches(expr).filter(|branches| branches.iter().all(|branch| is_closed(&branch.body)))
    }

    fn feeds(&mut self, branches: Vec<Branch>, shape: Shape) -> Result<Operator> {
        let mut parts =
            branches.into_iter().map(|branch| self.feed(branch, shape)).collect::<Result<Vec<_>>>()?;
        Ok(if parts.len() == 1 { parts.remove(0) } else { Operator::Union(parts) })
    }

    fn feed(&mut self, Branch { start, path, body }: Branch, shape: Shape) -> Result<Operator> {
        let input = match start {
            Start::Stored(Origin { glob: false, .. }) if path.is_empty() => return Err(refusal(WHOLE)),
            Start::Stored(origin) => {
                let (documents, mut whole) = (self.variable("documents"), body.clone());
                substitute(&mut whole, self.records, &scan::written(documents, &path));
                let feed = Feed {
                    records: Records { path, test: self.probe(&body) },
                    from_records: self.text(&body, &[self.records], shape),
                    from_documents: self.text(&whole, &[documents], shape),
                    is_traced: false,
                };
                return self.source(Source::Stored(origin, feed.into()));
            }
            Start::Channel(name) => self.source(Source::Channel(name))?,
            Start::Call(service, parameters) => {
                let arguments = parameters.map(|map| self.arguments(&map)).transpose()?.unwrap_or_default();
                self.source(Source::Call(Asked { target: Target::Service(service), arguments }))?
            }
            Start::Derived(number) => self.derived_flow(number, &body)?,
        };
        Ok(Operator::Each((input, self.program(&body, &[self.records], shape)?).into()))
    }

    fn source(&mut self, source: Source) -> Result<Operator> {
        self.sources.push(source);
        match self.sources.len() > MAX_SOURCES {
            true => Err(refusal("it reads too many sources")),
            false => Ok(Operator::Feed(self.sources.len() - 1)),
        }
    }

    /// The entries of the map that an `axml:call` is given.
    fn arguments(&self, map: &Expr) -> Result<Vec<(Str, Vec<crate::Cell>)>> {
        match self.program(map, &[], Shape::Items)?.evaluate(self.inputs, Vec::new())?.single() {
            Some(Item::Map(map)) => {
                map.iter().map(|(name, value)| Ok((name.to_str(), carry::cells(value)?))).collect()
            }
            _ => Err(refusal("the parameters of a call are not a map")),
        }
    }
}
