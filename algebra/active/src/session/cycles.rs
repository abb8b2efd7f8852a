//! Which calls are on a cycle: those whose choice of results hangs on their own results.

use std::collections::{BTreeSet, HashMap};

use axml_xdm::{Error, Result};
use petgraph::algo::{astar, kosaraju_scc};
use petgraph::graphmap::DiGraphMap;

use super::graph::{Graph, chain};

#[derive(Default)]
pub(super) struct Cycles {
    /// From a call to each call whose results it reads.
    reads: DiGraphMap<usize, ()>,
    /// Those reads that count, negate or number the results.
    counts: BTreeSet<(usize, usize)>,
    grown: bool,
    /// The strongly connected component of each call that is on a cycle.
    components: HashMap<usize, usize>,
}

impl Cycles {
    pub fn read(&mut self, reader: usize, read: usize, counted: bool) {
        self.grown |= self.reads.add_edge(reader, read, ()).is_none();
        self.grown |= counted && self.counts.insert((reader, read));
    }

    /// The number of calls on cycles.
    pub fn len(&self) -> usize {
        self.components.len()
    }

    pub fn holds(&self, call: usize) -> bool {
        self.components.contains_key(&call)
    }
}

impl Graph<'_> {
    /// Finds the cycles among the reads so far, and refuses one that has no least fixpoint.
    pub fn update_cycles(&mut self) -> Result<()> {
        let cycles = &mut self.cycles;
        if !std::mem::take(&mut cycles.grown) {
            return Ok(());
        }
        let known = cycles.components.len();
        for (number, calls) in kosaraju_scc(&cycles.reads).into_iter().enumerate() {
            if calls.len() > 1 || cycles.reads.contains_edge(calls[0], calls[0]) {
                cycles.components.extend(calls.into_iter().map(|call| (call, number)));
            }
        }
        self.changed |= cycles.components.len() > known;
        let together = |a, b| {
            cycles.components.get(a).is_some_and(|component| Some(component) == cycles.components.get(b))
        };
        let Some(&(reader, read)) = cycles.counts.iter().find(|(a, b)| together(a, b)) else { return Ok(()) };
        let (_, back) = astar(&cycles.reads, read, |call| call == reader, |_| 1, |_| 0).unwrap_or_default();
        let name = |call: usize| self.calls[call].request.callee.to_string();
        let message = format!(
            "{} applies negation, aggregation or position to its own cycle's results; the chain is {}",
            name(reader),
            chain([reader].into_iter().chain(back).map(name).collect())
        );
        Err(Error::axml("not-monotone", message)
            .with_hint("do that in a query or service outside the cycle")
            .fatal())
    }
}
