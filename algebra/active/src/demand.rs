//! Tree patterns: what a query can reach of a source.

use std::cell::Cell;
use std::fmt;

use axml_xdm::{Atomic, Comparison};
use serde::{Deserialize, Deserializer, Serialize};

use crate::label::Label;

/// What is needed below one node. The default needs nothing but the node itself.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Demand {
    /// The whole subtree is needed.
    pub whole: bool,
    /// The needed nodes below it.
    #[serde(deserialize_with = "nested")]
    pub branches: Vec<Branch>,
}

/// How a node of a pattern hangs from the one above. Attributes count as children.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Edge {
    /// `/`
    Child,
    /// `//`
    Descendant,
}

/// The nodes at the end of an edge that have a label and pass some conditions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Selector {
    /// Where they are.
    pub edge: Edge,
    /// Their kind and name.
    pub label: Label,
    /// All of these hold.
    #[serde(deserialize_with = "nested")]
    pub conditions: Vec<Condition>,
}

/// One edge of a pattern, and what is needed beyond it.
///
/// A node that fails the conditions but is kept for another branch still gets `below`, so the
/// query's own predicate rejects it as it would in the whole document.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Branch {
    /// The nodes meant.
    pub selector: Selector,
    /// They are needed even if nothing below them is.
    pub output: bool,
    /// One more such node could take items out of the answer: they are counted, negated or numbered.
    pub counted: bool,
    /// What is needed below each.
    pub below: Demand,
}

/// A test that a node must pass to be needed.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Condition {
    /// No node passes. Such a branch holds what a predicate reads of the nodes kept for other reasons.
    Never,
    /// The node's own value compares so with a constant.
    Value(Relation, Constant),
    /// There is such a node below it.
    Has(Selector),
    /// There are at least two such nodes below it, where the query allows one.
    Several(Selector),
    /// All the conditions of one of the lists hold.
    Either(#[serde(deserialize_with = "nested")] Vec<Vec<Condition>>),
}

/// How a node's value must stand to a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[allow(missing_docs)]
pub enum Relation {
    Equal,
    Unequal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Contains,
    StartsWith,
}

/// The other side of a value test.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Constant {
    /// Compared by code points.
    Text(String),
    /// The bits of a double.
    Number(u64),
}

/// Reads one more level of a pattern from another peer. Too many would overflow the stack.
fn nested<'de, D: Deserializer<'de>, T: Deserialize<'de>>(input: D) -> Result<T, D::Error> {
    /// Far more than any query's pattern has.
    const MAX_LEVELS: usize = 600;
    thread_local!(static LEVELS: Cell<usize> = const { Cell::new(0) });
    let above = LEVELS.get();
    if above == MAX_LEVELS {
        return Err(serde::de::Error::custom("a pattern nests too deeply"));
    }
    LEVELS.set(above + 1);
    let read = axml_xdm::recurse(|| T::deserialize(input));
    LEVELS.set(above);
    read
}

impl Demand {
    /// Nothing below the node.
    pub fn none() -> Self {
        Self::default()
    }

    /// The whole subtree.
    pub fn whole() -> Self {
        Self { whole: true, branches: Vec::new() }
    }

    /// Whether any node below can be needed.
    pub fn is_live(&self) -> bool {
        self.whole || self.branches.iter().any(Branch::is_live)
    }

    /// What either needs.
    pub fn union(&self, other: &Self) -> Self {
        Self::union_of([self.clone(), other.clone()])
    }

    /// What any of them needs.
    pub fn union_of(demands: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::none();
        for demand in demands {
            all.whole |= demand.whole;
            all.branches.extend(demand.branches);
        }
        all.normal()
    }

    /// This demand on each child that has the label.
    pub(crate) fn under(self, label: Label) -> Self {
        let branch = Branch { selector: Selector::child(label), output: false, counted: false, below: self };
        Self { whole: false, branches: vec![branch] }
    }

    /// The number of edges on the longest path.
    pub(crate) fn depth(&self) -> usize {
        self.branches.iter().map(|branch| 1 + branch.below.depth()).max().unwrap_or(0)
    }

    /// The number of edges.
    pub(crate) fn size(&self) -> usize {
        self.branches.iter().map(|branch| 1 + branch.below.size()).sum()
    }
}

impl Selector {
    /// The children that have the label.
    pub fn child(label: Label) -> Self {
        Self { edge: Edge::Child, label, conditions: Vec::new() }
    }

    /// The conditions on a node for it to have a path to a node that passes `last`.
    pub(crate) fn chain(path: Vec<Self>, last: Vec<Condition>) -> Vec<Condition> {
        path.into_iter().rfold(last, |inner, mut selector| {
            selector.conditions.extend(inner);
            vec![Condition::Has(selector)]
        })
    }

    /// Whether no node passes.
    pub fn is_never(&self) -> bool {
        self.label.is_empty() || self.conditions.iter().any(Condition::is_never)
    }
}

impl Branch {
    /// Whether it can make a node needed.
    pub fn is_live(&self) -> bool {
        !self.selector.is_never() && (self.output || self.below.is_live())
    }
}

impl Condition {
    fn is_never(&self) -> bool {
        match self {
            Self::Never => true,
            Self::Value(..) => false,
            Self::Has(selector) | Self::Several(selector) => selector.is_never(),
            Self::Either(lists) => lists.iter().all(|list| list.iter().any(Self::is_never)),
        }
    }
}

impl Relation {
    /// Whether a node with this string value passes. `None` if the comparison is an error.
    pub(crate) fn holds(self, value: &str, constant: &Constant) -> Option<bool> {
        let order = match (self, constant) {
            (Self::Contains, Constant::Text(text)) => return Some(value.contains(text.as_str())),
            (Self::StartsWith, Constant::Text(text)) => return Some(value.starts_with(text.as_str())),
            (_, Constant::Text(text)) => Some(value.cmp(text)),
            (_, Constant::Number(bits)) => axml_xdm::parse_double(value)?.partial_cmp(&f64::from_bits(*bits)),
        };
        Some(match self {
            Self::Equal => order.is_some_and(|order| order.is_eq()),
            Self::Unequal => !order.is_some_and(|order| order.is_eq()),
            Self::Less => order.is_some_and(|order| order.is_lt()),
            Self::LessOrEqual => order.is_some_and(|order| order.is_le()),
            Self::Greater => order.is_some_and(|order| order.is_gt()),
            Self::GreaterOrEqual => order.is_some_and(|order| order.is_ge()),
            Self::Contains | Self::StartsWith => return None,
        })
    }

    /// The relation of a comparison, whose constant is on the left if `swapped`.
    pub(crate) fn of(comparison: Comparison, swapped: bool) -> Self {
        match (comparison, swapped) {
            (Comparison::Eq, _) => Self::Equal,
            (Comparison::Ne, _) => Self::Unequal,
            (Comparison::Lt, false) | (Comparison::Gt, true) => Self::Less,
            (Comparison::Le, false) | (Comparison::Ge, true) => Self::LessOrEqual,
            (Comparison::Gt, false) | (Comparison::Lt, true) => Self::Greater,
            (Comparison::Ge, false) | (Comparison::Le, true) => Self::GreaterOrEqual,
        }
    }
}

impl Constant {
    /// The constant that an untyped value is compared with, for text and numbers.
    pub(crate) fn of(value: &Atomic) -> Option<Self> {
        match value {
            Atomic::String(text) | Atomic::Untyped(text) => Some(Self::Text(text.to_string())),
            _ => value.as_f64().map(|number| Self::Number(number.to_bits())),
        }
    }
}

/// Paths, with `{a, b}` where they fork. `#` ends a path whose subtrees are needed whole, and `?`
/// marks a step that only adds to nodes kept by another.
impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.branches[..] {
            _ if self.whole => f.write_str("#"),
            [] => Ok(()),
            [only] => only.fmt(f),
            several => write!(f, "{{{}}}", joined(several, ", ")),
        }
    }
}

impl fmt::Display for Branch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let itself =
            if self.output && !self.below.whole && !self.below.branches.is_empty() { "!" } else { "" };
        write!(f, "{}{itself}{}", self.selector, self.below)
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.edge == Edge::Child { "/" } else { "//" }, self.label)?;
        if self.is_never() {
            return f.write_str("?");
        }
        self.conditions.iter().try_for_each(|condition| write!(f, "[{condition}]"))
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Never => f.write_str("false()"),
            Self::Has(selector) if selector.edge == Edge::Child => f.write_str(&selector.to_string()[1..]),
            Self::Has(selector) => write!(f, ".{selector}"),
            Self::Several(selector) => write!(f, "(.{selector})[2]"),
            Self::Either(lists) => f.write_str(&joined(
                &lists.iter().map(|list| joined(list, " and ")).collect::<Vec<_>>(),
                " or ",
            )),
            Self::Value(Relation::Contains, constant) => write!(f, "contains(., {constant})"),
            Self::Value(Relation::StartsWith, constant) => write!(f, "starts-with(., {constant})"),
            Self::Value(relation, constant) => {
                write!(f, ". {} {constant}", ["=", "!=", "<", "<=", ">", ">="][*relation as usize])
            }
        }
    }
}

impl fmt::Display for Constant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => write!(f, "{text:?}"),
            Self::Number(bits) => f64::from_bits(*bits).fmt(f),
        }
    }
}

fn joined(parts: &[impl ToString], separator: &str) -> String {
    parts.iter().map(ToString::to_string).collect::<Vec<_>>().join(separator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_that_nests_without_end_is_not_read() {
        let encoded = |depth| {
            let either = postcard::to_stdvec(&Condition::Either(vec![vec![Condition::Never]])).unwrap();
            let (never, level) = either.split_last().unwrap();
            [level.repeat(depth), vec![*never]].concat()
        };
        let is_read = |depth| postcard::from_bytes::<Condition>(&encoded(depth)).is_ok();
        assert_eq!([600, 601, 1_000_000, 1].map(is_read), [true, false, false, true]);
    }
}
