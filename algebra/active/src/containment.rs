//! Containment of patterns, by homomorphism, and the normal form that it gives.
//!
//! A "yes" is always right. A "no" may miss a containment that holds through wildcards.

use crate::demand::{Branch, Condition, Constant, Demand, Edge, Relation, Selector};

/// Sibling branches beyond this many are merged when equal, but not compared in pairs.
const MAX_COMPARED: usize = 64;

impl Demand {
    /// Whether a projection on this demand also serves a query that has the `other`.
    pub fn contains(&self, other: &Self) -> bool {
        self.whole
            || !other.whole && other.branches.iter().all(|b| self.branches.iter().any(|a| a.contains(b)))
    }

    /// The same demand with its branches merged and sorted, and without those that another contains.
    pub fn normal(mut self) -> Self {
        self.branches.iter_mut().for_each(|branch| branch.selector.normalise());
        self.branches.sort();
        self.branches.dedup_by(|next, first| {
            let same = next.selector == first.selector;
            if same {
                first.output |= next.output;
                first.counted |= next.counted;
                first.below.whole |= next.below.whole;
                first.below.branches.append(&mut next.below.branches);
            }
            same
        });
        for branch in &mut self.branches {
            branch.below = std::mem::take(&mut branch.below).normal();
            branch.output |= branch.below.whole;
        }
        self.branches.retain(|branch| {
            !branch.selector.label.is_empty() && (branch.output || !branch.below.branches.is_empty())
        });
        if self.whole {
            self.branches.retain(Branch::counts);
        }
        drop_redundant(&mut self.branches, |a, b| !b.counts() && a.contains(b));
        self
    }
}

impl Branch {
    fn contains(&self, other: &Self) -> bool {
        self.selector.contains(&other.selector)
            && (self.output || !other.output || other.selector.is_never())
            && self.below.contains(&other.below)
    }

    /// Whether it or a branch below it is counted.
    pub(crate) fn counts(&self) -> bool {
        self.counted || self.below.branches.iter().any(Self::counts)
    }
}

impl Selector {
    /// Whether it selects every node that `other` selects from the same place.
    pub(crate) fn contains(&self, other: &Self) -> bool {
        self.edge >= other.edge
            && self.label.contains(&other.label)
            && (other.is_never() || implies(&other.conditions, &self.conditions))
    }

    /// Sorts the conditions, and drops those that another implies.
    pub(crate) fn normalise(&mut self) {
        if self.is_never() {
            self.conditions = vec![Condition::Never];
        }
        for condition in &mut self.conditions {
            if let Condition::Has(selector) = condition {
                selector.normalise();
            }
        }
        self.conditions.sort();
        self.conditions.dedup();
        drop_redundant(&mut self.conditions, Condition::implies);
    }
}

/// Drops each member that another one `covers`.
fn drop_redundant<T>(members: &mut Vec<T>, covers: impl Fn(&T, &T) -> bool) {
    let mut at = if members.len() <= MAX_COMPARED { members.len() } else { 0 };
    while at > 0 {
        at -= 1;
        if members.iter().enumerate().any(|(index, other)| index != at && covers(other, &members[at])) {
            members.remove(at);
        }
    }
}

/// Whether a node that passes all of `known` passes all of `wanted`.
pub(crate) fn implies(known: &[Condition], wanted: &[Condition]) -> bool {
    wanted.iter().all(|wanted| {
        known.iter().any(|known| known.implies(wanted))
            || matches!(wanted, Condition::Either(lists) if lists.iter().any(|list| implies(known, list)))
    })
}

impl Condition {
    fn implies(&self, wanted: &Self) -> bool {
        match (self, wanted) {
            _ if self == wanted => true,
            (Self::Never, _) => true,
            (Self::Either(lists), _) => lists.iter().all(|list| implies(list, std::slice::from_ref(wanted))),
            (_, Self::Either(lists)) => lists.iter().any(|list| implies(std::slice::from_ref(self), list)),
            (Self::Has(known), Self::Has(selector)) => {
                selector.contains(known)
                    || selector.edge == Edge::Descendant && known.conditions.iter().any(|c| c.implies(wanted))
            }
            // Comparing text cannot fail, so an equal text settles any other test of text.
            (Self::Value(Relation::Equal, Constant::Text(text)), Self::Value(relation, constant)) => {
                relation.holds(text, constant) == Some(true)
            }
            _ => false,
        }
    }
}
