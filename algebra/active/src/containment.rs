//! Containment of patterns, by homomorphism, and the normal form that it gives.
//!
//! A "yes" is always right. A "no" may miss a containment that holds through wildcards.

use std::{ptr, slice};

use foldhash::HashMap;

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
        Proof::default().contains(&self.selector, &other.selector)
            && (self.output || !other.output || other.selector.is_never())
            && self.below.contains(&other.below)
    }

    /// Whether it or a branch below it is counted.
    pub(crate) fn counts(&self) -> bool {
        self.counted || self.below.branches.iter().any(Self::counts)
    }
}

impl Selector {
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
        drop_redundant(&mut self.conditions, |a, b| implies(slice::from_ref(a), slice::from_ref(b)));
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
    Proof::default().implies(known, wanted)
}

/// The pairs of conditions compared so far, by address. Choices and descendant edges lead to one pair
/// by exponentially many ways.
#[derive(Default)]
struct Proof(HashMap<(*const Condition, *const Condition), bool>);

impl Proof {
    /// Whether `larger` selects every node that `smaller` selects from the same place.
    fn contains(&mut self, larger: &Selector, smaller: &Selector) -> bool {
        larger.edge >= smaller.edge
            && larger.label.contains(&smaller.label)
            && (smaller.is_never() || self.implies(&smaller.conditions, &larger.conditions))
    }

    fn implies(&mut self, known: &[Condition], wanted: &[Condition]) -> bool {
        wanted.iter().all(|wanted| {
            known.iter().any(|known| self.follows(known, wanted))
                || matches!(wanted, Condition::Either(lists) if lists.iter().any(|list| self.implies(known, list)))
        })
    }

    fn follows(&mut self, known: &Condition, wanted: &Condition) -> bool {
        match (known, wanted) {
            _ if known == wanted => true,
            (Condition::Never, _) => true,
            (Condition::Either(lists), _) => self.once(known, wanted, |proof| {
                lists.iter().all(|list| proof.implies(list, slice::from_ref(wanted)))
            }),
            (Condition::Has(found), Condition::Has(sought)) => match sought.edge {
                Edge::Child => self.contains(sought, found),
                Edge::Descendant => self.once(known, wanted, |proof| {
                    proof.contains(sought, found) || proof.implies(&found.conditions, slice::from_ref(wanted))
                }),
            },
            // Comparing text cannot fail, so an equal text settles any other test of text.
            (
                Condition::Value(Relation::Equal, Constant::Text(text)),
                Condition::Value(relation, constant),
            ) => relation.holds(text, constant) == Some(true),
            _ => false,
        }
    }

    fn once(&mut self, known: &Condition, wanted: &Condition, prove: impl FnOnce(&mut Self) -> bool) -> bool {
        let pair = (ptr::from_ref(known), ptr::from_ref(wanted));
        if let Some(&holds) = self.0.get(&pair) {
            return holds;
        }
        let holds = prove(self);
        self.0.insert(pair, holds);
        holds
    }
}
