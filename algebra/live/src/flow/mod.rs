//! The operators that turn changes to feeds into the change to the answer.

mod aggregate;
mod group;
mod join;
mod view;

use axml_xdm::Result;
use axml_xquery::Inputs;

pub(crate) use aggregate::Aggregate;
pub(crate) use group::{Group, Summary};
pub(crate) use join::{Join, Mode};

use crate::Bag;

/// The state from which a query's answer is maintained. It begins with every feed empty.
pub struct Flow {
    root: Operator,
    /// Each reads only feeds that those after it stand in for.
    views: Vec<view::View>,
}

pub(crate) enum Operator {
    Feed(usize),
    Union(Vec<Operator>),
    Join(Box<Join>),
    Group(Box<Group>),
    Summary(Box<Summary>),
}

impl Flow {
    pub(crate) fn new(root: Operator) -> Self {
        Self { root, views: Vec::new() }
    }

    /// The change to the answer, given the change to each feed. The first call gives the whole answer.
    /// After an error the flow is of no more use.
    pub fn apply(&mut self, inputs: &Inputs, mut feeds: Vec<Bag>) -> Result<Bag> {
        for view in self.views.iter_mut().rev() {
            feeds[view.feed] = view.apply(inputs, &mut feeds)?;
        }
        self.root.apply(inputs, &mut feeds)
    }

    /// The kinds of operator in it, from the feeds to the answer.
    pub fn describe(&self) -> String {
        self.root.describe() + if self.views.is_empty() { "" } else { ", through calls" }
    }
}

impl Operator {
    fn apply(&mut self, inputs: &Inputs, feeds: &mut [Bag]) -> Result<Bag> {
        match self {
            Self::Feed(number) => Ok(feeds.get_mut(*number).map(std::mem::take).unwrap_or_default()),
            Self::Union(parts) => parts.iter_mut().try_fold(Bag::default(), |mut all, part| {
                all.absorb(part.apply(inputs, feeds)?);
                Ok(all)
            }),
            Self::Join(join) => join.apply(inputs, feeds),
            Self::Group(group) => group.apply(inputs, feeds),
            Self::Summary(summary) => summary.apply(inputs, feeds),
        }
    }

    fn describe(&self) -> String {
        let (name, parts): (_, Vec<_>) = match self {
            Self::Feed(_) => return "filter".into(),
            Self::Union(parts) => ("union", parts.iter().collect()),
            Self::Join(join) => ("join", join.sides.iter().map(|side| &side.input).collect()),
            Self::Group(group) => ("group", vec![&group.input]),
            Self::Summary(summary) => ("aggregate", summary.columns.iter().map(|(input, _)| input).collect()),
        };
        format!("{name}({})", parts.into_iter().map(Self::describe).collect::<Vec<_>>().join(", "))
    }
}
