//! Evaluates a process's expressions, and refuses the versions that break its constraints.

use std::sync::Arc;
use std::time::Duration;

use axml_tree::{ELEMENTS, NodeId};
use axml_xdm::{Result, Sequence};
use axml_xquery::{Inputs, Options, Query, check};

use super::process::{Process, fault};
use crate::cache::Cache;
use crate::deadline::within;
use crate::prepare::Text;

/// Constraints are checked while other writers wait.
const PATIENCE: Duration = Duration::from_secs(10);

/// Its expressions see the artifact and nothing else.
pub struct Judge {
    runtime: tokio::runtime::Handle,
    compiled: Cache<Text, Arc<Query>>,
}

impl Judge {
    pub fn new(runtime: tokio::runtime::Handle) -> Self {
        Self { runtime, compiled: Cache::new(512) }
    }

    fn compile(&self, process: &Process, at: NodeId, text: &str) -> Result<Arc<Query>> {
        let bound = process
            .doc
            .in_scope_namespaces(at)
            .into_iter()
            .filter(|(prefix, _)| !prefix.is_empty() && text.contains(prefix));
        let namespaces: Vec<_> = bound.map(|(prefix, uri)| (prefix.to_owned(), uri.to_owned())).collect();
        let key = Text { query: text.into(), namespaces: namespaces.clone(), ..Text::default() };
        if let Some(query) = self.compiled.get(&key) {
            return Ok(query);
        }
        let query = check(text, &Options { namespaces, ..Options::default() })
            .and_then(|module| Query::compile(&module));
        let query = Arc::new(query.map_err(|error| error.without_span().within(format_args!("{text:?}")))?);
        self.compiled.insert(key, query.clone());
        Ok(query)
    }

    /// The value of an expression written at `at`, with the root element as its context.
    pub fn evaluate(&self, process: &Process, at: NodeId, text: &str) -> Result<Sequence> {
        let (query, context) =
            (self.compile(process, at, text)?, Some(process.doc.node(process.root).into()));
        let value = within(&self.runtime, PATIENCE, "a guard or an invariant", |control| {
            query.evaluate(Inputs { context, control, ..Inputs::default() })
        });
        value.map_err(|error| error.without_span().within(format_args!("{text:?}")))
    }

    /// The faults that show without running anything.
    pub fn check_definition(&self, process: &Process) -> Result<()> {
        process.check_diagram()?;
        for step in &process.steps {
            self.compile(process, step.id, &step.guard)?;
        }
        let attributes = process
            .doc
            .descendants(process.id, &ELEMENTS)
            .flat_map(|id| ["test", "select"].map(|name| (id, name)));
        attributes
            .filter_map(|(id, name)| Some((id, process.get(id, name)?)))
            .try_for_each(|(id, text)| self.compile(process, id, text).map(drop))
    }

    /// Whether an artifact on the peer `here` may go from one version to the next.
    pub fn check_evolution(
        &self,
        before: Option<&Process>,
        after: Option<&Process>,
        here: &str,
    ) -> Result<()> {
        match (before, after) {
            (None, None) => return Ok(()),
            (None, Some(new)) => {
                let start =
                    new.get(new.id, "start").filter(|start| new.is_diagram() && *start != new.state());
                if let Some(start) = start.filter(|_| new.log.is_empty()) {
                    return Err(fault(format!("a new artifact must be in the state {start}")));
                }
            }
            (Some(old), Some(new)) if old.definition() == new.definition() => {
                self.check_change(old, new, here)?
            }
            _ => {
                return Err(fault(
                    "an artifact's process cannot be changed or dropped; `axml rm` deletes the artifact",
                ));
            }
        }
        for (process, &id) in after.iter().flat_map(|new| new.invariants.iter().map(move |id| (new, id))) {
            let test = process.get(id, "test").unwrap_or_default();
            if !self.evaluate(process, id, test)?.ebv()? {
                return Err(fault(format!("the invariant {test:?} would not hold")));
            }
        }
        Ok(())
    }

    fn check_change(&self, old: &Process, new: &Process, here: &str) -> Result<()> {
        // A write after a move whose reply was lost would fork the artifact.
        if let Some(to) = old.destination(here) {
            return Err(fault(format!("the artifact is on its way to {to}; change it there")));
        }
        let is_kept = |(&was, &is): (&NodeId, &NodeId)| {
            old.get(was, "key") == new.get(is, "key")
                && (old.get(was, "done").is_none() || new.get(is, "done").is_some())
        };
        if new.log.len() < old.log.len() || !old.log.iter().zip(&new.log).all(is_kept) {
            return Err(fault("an artifact's log may only grow, or its effects could apply again"));
        }
        let (from, to) = (old.state(), new.state());
        let completes =
            old.pending().is_some_and(|fired| old.get(fired, "to") == Some(to) && new.pending().is_none());
        if from == to || !old.is_diagram() || completes {
            return Ok(());
        }
        for step in old.steps.iter().filter(|step| step.manual && old.pending().is_none()) {
            if step.from.as_deref() == Some(from)
                && step.to.as_deref() == Some(to)
                && old
                    .get(step.id, "when")
                    .map_or(Ok(true), |when| self.evaluate(new, new.id, when)?.ebv())?
            {
                return Ok(());
            }
        }
        Err(fault(format!("no manual transition allows a change of state from {from} to {to} now")))
    }
}
