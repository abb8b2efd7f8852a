//! The patterns of all sources while they grow, and the axes over them.

use std::collections::{HashMap, HashSet};

use axml_syntax::Axis;
use axml_tree::Kind;

use super::Source;
use crate::demand::{Branch, Condition, Demand, Edge, Selector};
use crate::label::Label;

/// Below this many edges, a subtree is needed whole.
pub(crate) const MAX_DEPTH: usize = 24;

/// A node of a pattern, which stands for a set of nodes of its source.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Place(usize);

/// How much is needed of the nodes at a place.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Nothing,
    Node,
    Whole,
}

struct Entry {
    source: usize,
    /// `None` for the root of a source.
    above: Option<(Place, Selector)>,
    depth: usize,
    need: Need,
    below: Vec<Place>,
}

#[derive(Default)]
pub(super) struct Pattern {
    entries: Vec<Entry>,
    roots: Vec<(Source, Place)>,
    by_source: HashMap<Source, Place>,
    known: HashMap<(Place, Selector), Place>,
    /// The counted edges, whatever their conditions.
    counted: HashSet<(Place, Edge, Label)>,
}

impl Pattern {
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn root(&mut self, source: Source) -> Place {
        if let Some(place) = self.by_source.get(&source) {
            return *place;
        }
        let place = self.push(self.roots.len(), None, 0);
        self.by_source.insert(source.clone(), place);
        self.roots.push((source, place));
        place
    }

    fn push(&mut self, source: usize, above: Option<(Place, Selector)>, depth: usize) -> Place {
        self.entries.push(Entry { source, above, depth, need: Need::Nothing, below: Vec::new() });
        Place(self.entries.len() - 1)
    }

    pub fn source(&self, place: Place) -> &Source {
        &self.roots[self.entries[place.0].source].0
    }

    /// The root of the tree that the nodes at a place are in.
    pub fn top(&mut self, place: Place) -> Place {
        match self.source(place).base() {
            base @ (Source::Variable(_) | Source::Channel(_) | Source::Site) => {
                self.root(Source::Above(base.clone().into(), None))
            }
            _ => self.roots[self.entries[place.0].source].1,
        }
    }

    fn above(&self, place: Place) -> Option<(Place, Selector)> {
        self.entries[place.0].above.clone()
    }

    fn label(&self, place: Place) -> Label {
        self.entries[place.0].above.as_ref().map_or_else(Label::any, |(_, selector)| selector.label.clone())
    }

    /// The place that a selector leads to, unless no node can be there.
    pub fn add(&mut self, from: Place, selector: Selector) -> Option<Place> {
        if selector.label.is_empty() || self.label(from).intersect(&Label::parent()).is_empty() {
            return None;
        }
        let Entry { source, depth, .. } = self.entries[from.0];
        if depth == MAX_DEPTH {
            // The place now stands for everything in its subtrees.
            self.need(from, Need::Whole);
            let (parent, _) = self.above(from)?;
            return self.add(parent, anywhere(Label::any()));
        }
        let key = (from, selector);
        if let Some(&place) = self.known.get(&key) {
            return Some(place);
        }
        let place = self.push(source, Some(key.clone()), depth + 1);
        self.entries[from.0].below.push(place);
        self.known.insert(key, place);
        Some(place)
    }

    /// Those nodes at a place that have a label and pass more conditions.
    pub fn narrow(&mut self, place: Place, label: &Label, conditions: &[Condition]) -> Option<Place> {
        let Some((parent, mut selector)) = self.above(place) else {
            return (!self.label(place).intersect(label).is_empty()).then_some(place);
        };
        selector.label = selector.label.intersect(label);
        if conditions.iter().any(|condition| matches!(condition, Condition::Has(_))) {
            selector.label = selector.label.intersect(&Label::parent());
        }
        // Text is tested once it has merged with its neighbours, which a pattern cannot foresee.
        let testable = Label::of(&[Kind::Document, Kind::Element, Kind::Attribute]).contains(&selector.label);
        let usable = conditions.iter().filter(|&condition| testable || *condition == Condition::Never);
        selector.conditions.extend(usable.filter(|condition| nesting(condition) < MAX_DEPTH).cloned());
        selector.normalise();
        self.add(parent, selector)
    }

    pub fn need(&mut self, place: Place, need: Need) {
        let entry = &mut self.entries[place.0];
        let before = entry.need;
        entry.need = need.max(before);
        if before != Need::Nothing {
            return;
        }
        // Text nodes would merge if what stands between them were left out.
        if let Some((parent, selector)) = self.above(place)
            && selector.label.allows(Kind::Text)
            && let Some(siblings) =
                self.add(parent, Selector { edge: selector.edge, ..anywhere(Label::content()) })
        {
            self.need(siblings, Need::Node);
        }
    }

    pub fn count(&mut self, place: Place) {
        self.counted
            .extend(self.above(place).map(|(parent, selector)| (parent, selector.edge, selector.label)));
    }

    pub fn is_counted(&self, place: Place) -> bool {
        self.above(place).is_some_and(|(parent, to)| self.counted.contains(&(parent, to.edge, to.label)))
    }

    /// The places of the nodes with a label on an axis.
    pub fn axis(&mut self, place: Place, axis: Axis, label: &Label) -> Vec<Place> {
        let content = label.intersect(&Label::content());
        let mut found = Vec::new();
        if matches!(axis, Axis::SelfNode | Axis::DescendantOrSelf | Axis::AncestorOrSelf) {
            found.extend(self.narrow(place, label, &[]));
        }
        match axis {
            Axis::SelfNode => {}
            Axis::Child => found.extend(self.add(place, Selector::child(content))),
            Axis::Attribute => {
                found.extend(
                    self.add(place, Selector::child(label.intersect(&Label::of(&[Kind::Attribute])))),
                );
            }
            Axis::Descendant | Axis::DescendantOrSelf => found.extend(self.add(place, anywhere(content))),
            Axis::Parent => {
                let parents = self.parents(place, Edge::Child);
                found.extend(parents.into_iter().filter_map(|parent| self.narrow(parent, label, &[])));
            }
            Axis::Ancestor | Axis::AncestorOrSelf => {
                let mut pending = vec![place];
                while let Some(next) = pending.pop() {
                    let parents = self.parents(next, Edge::Descendant);
                    pending.extend(parents.first().filter(|&&parent| parent != next));
                    found.extend(parents.into_iter().filter_map(|parent| self.narrow(parent, label, &[])));
                }
            }
            Axis::FollowingSibling | Axis::PrecedingSibling => {
                let parents = self.parents(place, Edge::Child);
                found.extend(
                    parents
                        .into_iter()
                        .filter_map(|parent| self.add(parent, Selector::child(content.clone()))),
                );
            }
            Axis::Following | Axis::Preceding => {
                self.need(place, Need::Node);
                let top = self.top(place);
                found.extend(self.add(top, anywhere(content)));
            }
        }
        found
    }

    /// The place above, then the nodes along a descendant edge that have this place as a child, or as
    /// a descendant, by `reach`.
    fn parents(&mut self, place: Place, reach: Edge) -> Vec<Place> {
        self.need(place, Need::Node);
        let Some((parent, selector)) = self.above(place) else {
            let (base, levels) = match self.source(place) {
                Source::Above(base, Some(levels)) => (base.clone(), *levels),
                base @ (Source::Variable(_) | Source::Channel(_) | Source::Site) => (base.clone().into(), 0),
                _ => return Vec::new(),
            };
            if reach == Edge::Child {
                return vec![self.root(Source::Above(base, Some(levels + 1)))];
            }
            // The ancestors of these nodes are always kept, so they are the kept nodes of the tree.
            let top = self.top(place);
            let kept = Selector { conditions: vec![Condition::Never], ..anywhere(Label::parent()) };
            return [top].into_iter().chain(self.add(top, kept)).collect();
        };
        let has = [Condition::Has(Selector { edge: reach.min(selector.edge), ..selector.clone() })];
        let mut found = Vec::from_iter(self.narrow(parent, &Label::any(), &has));
        if selector.edge == Edge::Descendant {
            let between = self.add(parent, anywhere(Label::parent()));
            found.extend(between.and_then(|between| self.narrow(between, &Label::any(), &has)));
        }
        found
    }

    /// Marks what is needed of the nodes at a place when they are items with this demand.
    pub fn graft(&mut self, place: Place, items: &Demand) {
        if items.whole {
            return self.need(place, Need::Whole);
        }
        for branch in &items.branches {
            let Selector { edge, label, conditions } = &branch.selector;
            let itself = self.narrow(place, label, conditions);
            let below =
                if *edge == Edge::Descendant { self.add(place, branch.selector.clone()) } else { None };
            itself.into_iter().chain(below).for_each(|place| self.attach(place, branch));
        }
    }

    fn attach(&mut self, place: Place, branch: &Branch) {
        if branch.output || branch.below.whole {
            self.need(place, if branch.below.whole { Need::Whole } else { Need::Node });
        }
        for next in &branch.below.branches {
            if let Some(place) = self.add(place, next.selector.clone()) {
                self.attach(place, next);
            }
        }
    }

    pub fn demands(&self) -> Vec<(Source, Demand)> {
        self.roots.iter().map(|(source, root)| (source.clone(), self.demand(*root).normal())).collect()
    }

    fn demand(&self, place: Place) -> Demand {
        let entry = &self.entries[place.0];
        let branch = |&below: &Place| {
            let (_, selector) = self.above(below)?;
            let output = self.entries[below.0].need != Need::Nothing;
            Some(Branch { selector, output, counted: self.is_counted(below), below: self.demand(below) })
        };
        Demand { whole: entry.need == Need::Whole, branches: entry.below.iter().filter_map(branch).collect() }
    }
}

pub(super) fn anywhere(label: Label) -> Selector {
    Selector { edge: Edge::Descendant, label, conditions: Vec::new() }
}

/// The number of tests in a condition, which bounds how deep it nests.
fn nesting(condition: &Condition) -> usize {
    match condition {
        Condition::Never | Condition::Value(..) => 1,
        Condition::Has(selector) | Condition::Several(selector) => {
            1 + selector.conditions.iter().map(nesting).sum::<usize>()
        }
        Condition::Either(lists) => {
            1 + lists.iter().map(|list| list.iter().map(nesting).sum()).max().unwrap_or(0)
        }
    }
}
