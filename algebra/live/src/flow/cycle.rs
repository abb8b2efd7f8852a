//! Calls that read each other's results, kept at their least fixpoint.
//!
//! Counting derivations is not enough, as results on a cycle may hold each other up. So whatever loses
//! a derivation is deleted, with all that follows from it. What still has one then comes back, along
//! with what is new.

use axml_xdm::Result;
use axml_xquery::Inputs;
use foldhash::HashMap;
use petgraph::algo::kosaraju_scc;
use petgraph::graphmap::DiGraphMap;

use super::{Family, Gives, Rows, Unit};
use crate::{Bag, Row, refusal};

const MAX_ROUNDS: usize = 2000;
/// How far the results may outgrow a multiple of the rows that they come from.
const MAX_GROWTH: i64 = 64 << 20;
const MULTIPLE: i64 = 16;

/// The strongly connected components, each after those that it reads, and whether it is a cycle.
pub(super) fn components(
    units: impl Iterator<Item = usize>,
    reads: impl Iterator<Item = (usize, usize)>,
) -> Vec<(Vec<usize>, bool)> {
    let mut graph = DiGraphMap::<usize, ()>::from_edges(reads);
    units.for_each(|unit| _ = graph.add_node(unit));
    let is_cycle = |members: &[usize]| members.len() > 1 || graph.contains_edge(members[0], members[0]);
    kosaraju_scc(&graph).into_iter().map(|members| (members.clone(), is_cycle(&members))).collect()
}

struct Member {
    unit: usize,
    /// How many derivations each result has.
    derived: Bag,
    results: Bag,
    /// The changes to its inlets that its operators have not seen.
    due: Vec<Bag>,
}

pub(super) struct Cycle {
    members: Vec<Member>,
    /// How many rows a member has from the results of another, by their units.
    read: HashMap<(usize, usize), i64>,
    /// What the results may still grow by.
    room: i64,
}

impl Cycle {
    pub fn new(members: Vec<usize>, units: &[Unit]) -> Result<Self> {
        let member = |unit: usize| match units[unit].root.is_monotone() && units[unit].kind != Gives::Other {
            true => Ok(Member { unit, derived: Bag::default(), results: Bag::default(), due: Vec::new() }),
            false => Err(refusal("a call on a cycle does more than filter records, or join them and build")),
        };
        let members = members.into_iter().map(member).collect::<Result<_>>()?;
        Ok(Self { members, read: HashMap::default(), room: MAX_GROWTH })
    }

    /// Sets the change to each member's results, given those of the units before the cycle.
    pub fn apply(
        &mut self,
        inputs: &Inputs,
        units: &mut [Unit],
        families: &[Family],
        rows: &mut Rows,
        results: &mut [Bag],
    ) -> Result<()> {
        let mut outer = Vec::new();
        for member in &self.members {
            let mut changes = Vec::new();
            // A set is the same however often it is given a row, so the families need not merge theirs.
            for inlet in &mut units[member.unit].inlets {
                let mut change = inlet.take(rows, results);
                for family in inlet.families.iter().map(|&at| &families[at]) {
                    family
                        .units()
                        .try_for_each(|unit| inlet.read(inputs, family, &results[unit], &mut change))?;
                }
                self.room +=
                    change.iter().map(|(row, count)| MULTIPLE * count * row.byte_size() as i64).sum::<i64>();
                changes.push(change);
            }
            outer.push(changes);
        }
        for sign in [-1, 1] {
            let mut news = HashMap::<usize, Bag>::default();
            for (member, changes) in self.members.iter_mut().zip(&outer) {
                let part = |change: &Bag| {
                    change
                        .iter()
                        .filter(|(_, count)| count.signum() == sign)
                        .map(|(row, count)| (row.clone(), count))
                        .collect()
                };
                member.due = changes.iter().map(part).collect();
                // So far the change to its results is what was deleted.
                for (row, _) in results[member.unit].iter().filter(|(row, _)| member.derived.count(row) > 0) {
                    news.entry(member.unit).or_default().add(row.clone(), 1);
                }
            }
            for round in 0.. {
                self.publish(inputs, units, families, news, results)?;
                news = self.derive(inputs, units, sign)?;
                if news.is_empty() {
                    break;
                } else if round > MAX_ROUNDS || self.room < 0 {
                    return Err(refusal("the results of a cycle keep growing"));
                }
            }
        }
        self.check_reads(units, families)
    }

    /// Runs each member on what is due, and gives the results that come (1) or go (-1), by unit.
    fn derive(&mut self, inputs: &Inputs, units: &mut [Unit], sign: i64) -> Result<HashMap<usize, Bag>> {
        let mut news = HashMap::<usize, Bag>::default();
        for member in self.members.iter_mut().filter(|member| !member.due.iter().all(Bag::is_empty)) {
            for (row, count) in units[member.unit].root.apply(inputs, &mut member.due)?.iter() {
                member.derived.add(row.clone(), count);
                if (member.results.count(row) == 0) == (sign > 0) {
                    news.entry(member.unit).or_default().add(Row::clone(row), sign);
                }
            }
        }
        Ok(news)
    }

    /// Changes the results, and makes that due for the members that read them.
    fn publish(
        &mut self,
        inputs: &Inputs,
        units: &[Unit],
        families: &[Family],
        news: HashMap<usize, Bag>,
        results: &mut [Bag],
    ) -> Result<()> {
        for member in &mut self.members {
            for (row, sign) in news.get(&member.unit).into_iter().flat_map(Bag::iter) {
                member.results.add(row.clone(), sign);
                results[member.unit].add(row.clone(), sign);
                self.room -= sign * row.byte_size() as i64;
            }
            for (inlet, due) in units[member.unit].inlets.iter().zip(&mut member.due) {
                for family in inlet.families.iter().map(|&at| &families[at]) {
                    for (unit, came) in family.units().filter_map(|unit| Some((unit, news.get(&unit)?))) {
                        let mut change = Bag::default();
                        inlet.read(inputs, family, came, &mut change)?;
                        *self.read.entry((member.unit, unit)).or_default() +=
                            change.iter().map(|(_, count)| count).sum::<i64>();
                        due.absorb(change);
                    }
                }
            }
        }
        Ok(())
    }

    /// A call that builds its results is on a cycle, and so gives a set, only if they are really read.
    fn check_reads(&self, units: &[Unit], families: &[Family]) -> Result<()> {
        let members = || self.members.iter().map(|member| member.unit);
        if members().all(|unit| units[unit].kind == Gives::Records) {
            return Ok(());
        }
        let reads = members().flat_map(|reader| {
            units[reader]
                .inlets
                .iter()
                .flat_map(|inlet| inlet.reads(families))
                .map(move |read| (reader, read))
        });
        let sure = reads.filter(|edge| {
            members().any(|unit| unit == edge.1) && units[edge.1].kind == Gives::Records
                || self.read.get(edge).is_some_and(|rows| *rows > 0)
        });
        let found = components(members(), sure);
        let doubted: Vec<_> =
            found.into_iter().filter(|(_, is_cycle)| !is_cycle).map(|(units, _)| units[0]).collect();
        match self.members.iter().any(|member| doubted.contains(&member.unit) && !member.results.is_empty()) {
            true => Err(refusal("a call may read its own results, but finds nothing in them")),
            false => Ok(()),
        }
    }
}
