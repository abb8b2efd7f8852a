//! The operators of one query. Each turns the changes to its inputs into the change to its rows.

use axml_xdm::Result;
use axml_xquery::Inputs;

use super::{Group, Join, Mode, Summary};
use crate::program::Program;
use crate::{Bag, Row};

pub(crate) enum Operator {
    /// The rows of the inlet with this place in its unit.
    Feed(usize),
    /// A query that treats each item of its input alone.
    Each(Box<(Operator, Program)>),
    Union(Vec<Operator>),
    Join(Box<Join>),
    Group(Box<Group>),
    Summary(Box<Summary>),
}

impl Operator {
    pub(super) fn apply(&mut self, inputs: &Inputs, feeds: &mut [Bag]) -> Result<Bag> {
        match self {
            Self::Feed(number) => Ok(std::mem::take(&mut feeds[*number])),
            Self::Each(each) => {
                let mut change = Bag::default();
                for (count, rows) in each.0.apply(inputs, feeds)?.by_count() {
                    let items = Row::items(rows.into_iter())?;
                    each.1.run(inputs, vec![items], count, &mut change)?;
                }
                Ok(change)
            }
            Self::Union(parts) => parts.iter_mut().try_fold(Bag::default(), |mut all, part| {
                all.absorb(part.apply(inputs, feeds)?);
                Ok(all)
            }),
            Self::Join(join) => join.apply(inputs, feeds),
            Self::Group(group) => group.apply(inputs, feeds),
            Self::Summary(summary) => summary.apply(inputs, feeds),
        }
    }

    fn parts(&self) -> Vec<&Self> {
        match self {
            Self::Feed(_) => Vec::new(),
            Self::Each(each) => vec![&each.0],
            Self::Union(parts) => parts.iter().collect(),
            Self::Join(join) => join.sides.iter().map(|side| &side.input).collect(),
            Self::Group(group) => vec![&group.input],
            Self::Summary(summary) => summary.columns.iter().map(|(input, _)| input).collect(),
        }
    }

    /// Whether each of its rows comes from some rows of its inputs, whatever others there are.
    pub(super) fn is_monotone(&self) -> bool {
        match self {
            Self::Group(_) | Self::Summary(_) => false,
            Self::Join(join) if join.mode != Mode::Pairs => false,
            _ => self.parts().into_iter().all(Self::is_monotone),
        }
    }

    pub(super) fn describe(&self) -> String {
        let parts = self.parts().into_iter().map(Self::describe).collect::<Vec<_>>().join(", ");
        match self {
            Self::Feed(_) => "filter".into(),
            Self::Each(_) => parts,
            Self::Union(_) => format!("union({parts})"),
            Self::Join(_) => format!("join({parts})"),
            Self::Group(_) => format!("group({parts})"),
            Self::Summary(_) => format!("aggregate({parts})"),
        }
    }
}
