//! From the changes to feeds to the change to the answer.
//!
//! The query and each call that it meets are a [`Unit`], whose [`Operator`]s combine its [`Inlet`]s. Units
//! run after those whose results they read, and units that read each other are a [`Cycle`].

mod aggregate;
mod cycle;
mod family;
mod group;
mod join;
mod operator;
mod unit;

use std::collections::BTreeMap;

use axml_xdm::Result;
use axml_xquery::Inputs;

pub(crate) use aggregate::Aggregate;
use cycle::{Cycle, components};
pub(crate) use family::Family;
pub(crate) use group::{Group, Summary};
pub(crate) use join::{Join, Mode};
pub(crate) use operator::Operator;
pub(crate) use unit::{Gives, Inlet, Unit};

use crate::{Bag, refusal};

/// Rows of feeds and channels, by number.
pub type Rows = BTreeMap<usize, Bag>;

enum Stratum {
    Unit(usize),
    Cycle(Cycle),
}

/// The state from which a query's answer is maintained. It begins with every feed empty.
pub struct Flow {
    /// The first is the query.
    units: Vec<Unit>,
    families: Vec<Family>,
    strata: Vec<Stratum>,
}

impl Flow {
    pub(crate) fn new(mut units: Vec<Unit>, mut families: Vec<Family>) -> Result<Self> {
        let edges = units.iter().enumerate().flat_map(|(reader, unit)| {
            unit.inlets.iter().flat_map(|inlet| inlet.reads(&families)).map(move |read| (reader, read))
        });
        let (mut strata, mut recursive) = (Vec::new(), Vec::new());
        for (members, is_cycle) in components(0..units.len(), edges) {
            if is_cycle {
                recursive.extend(&members);
                strata.push(Stratum::Cycle(Cycle::new(members, &units)?));
            } else {
                strata.push(Stratum::Unit(members[0]));
            }
        }
        if units
            .iter()
            .flat_map(|unit| &unit.inlets)
            .filter_map(|inlet| inlet.call)
            .any(|call| recursive.contains(&call))
        {
            return Err(refusal("it reads a cycle through `axml:call`"));
        }
        let is_traced = recursive.iter().any(|&unit: &usize| units[unit].kind == Gives::Records);
        families.iter_mut().try_for_each(|family| family.mark_sets(&recursive, is_traced))?;
        for unit in units[1..].iter_mut().filter(|_| is_traced) {
            match unit.kind {
                Gives::Records => unit.inlets.iter_mut().for_each(Inlet::trace),
                Gives::Built => {}
                Gives::Other => {
                    return Err(refusal("beside a cycle, a call gives stored nodes that are not records"));
                }
            }
        }
        Ok(Self { units, families, strata })
    }

    /// Whether the rows with this number must say where they are stored.
    pub(crate) fn traces(&self, number: usize) -> bool {
        self.units
            .iter()
            .flat_map(|unit| &unit.inlets)
            .any(|inlet| inlet.number == number && inlet.is_traced())
    }

    /// The change to the answer, given the change to each feed. The first call gives the whole answer.
    /// After an error the flow is of no more use.
    pub fn apply(&mut self, inputs: &Inputs, mut rows: Rows) -> Result<Bag> {
        let Self { units, families, strata } = self;
        let (mut results, mut children) = (vec![Bag::default(); units.len()], vec![None; families.len()]);
        for stratum in strata {
            let number = match stratum {
                Stratum::Unit(number) => *number,
                Stratum::Cycle(cycle) => {
                    cycle.apply(inputs, units, families, &mut rows, &mut results)?;
                    continue;
                }
            };
            let (unit, mut feeds) = (&mut units[number], Vec::new());
            for inlet in &mut unit.inlets {
                let mut change = inlet.take(&mut rows, &results);
                for &at in &inlet.families {
                    if children[at].is_none() {
                        children[at] = Some(families[at].apply(&mut rows, &results)?);
                    }
                    children[at]
                        .iter()
                        .try_for_each(|came| inlet.read(inputs, &families[at], came, &mut change))?;
                }
                feeds.push(change);
            }
            results[number] = unit.root.apply(inputs, &mut feeds)?;
        }
        // A family that only cycles read may still find that its results are ambiguous.
        for (family, _) in families.iter_mut().zip(children).filter(|(_, done)| done.is_none()) {
            family.apply(&mut rows, &results)?;
        }
        Ok(results.swap_remove(0))
    }

    /// The kinds of operator in it, from the feeds to the answer.
    pub fn describe(&self) -> String {
        self.units[0].root.describe()
            + match self.strata.iter().any(|stratum| matches!(stratum, Stratum::Cycle(_))) {
                true => ", through recursive calls",
                false if self.units.len() > 1 => ", through calls",
                false => "",
            }
    }
}
