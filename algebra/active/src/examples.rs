//! Small documents that match a pattern, on which two queries can be told apart.

use axml_tree::{Builder, Document, Fixup, Kind, Name, Sink};

use crate::demand::{Branch, Condition, Constant, Demand, Edge, Relation, Selector};

/// The name of wildcards, and of the elements along a descendant edge.
const FILLER: &str = "other-";

/// One way to turn a pattern into a tree.
#[derive(Clone, Copy)]
struct Style {
    /// Descendant edges pass through an element.
    stretched: bool,
    /// Added to each number that is tested.
    offset: f64,
    /// Each needed child of the root element comes twice.
    doubled: bool,
}

impl Demand {
    /// Documents in which the pattern finds something. For a tree pattern, they include its canonical model.
    pub fn examples(&self) -> Vec<Document> {
        [self.bare_examples(), self.with_tested().bare_examples()].concat()
    }

    /// The pattern, with what predicates read of a node taken as needed.
    fn with_tested(&self) -> Self {
        let tested = |branch: &Branch| {
            let alike = self
                .branches
                .iter()
                .filter(|other| other.selector.is_never() && other.selector.label == branch.selector.label);
            let below = Self::union_of(
                alike.chain([branch]).map(|other| Self { whole: false, ..other.below.clone() }),
            );
            Branch { below: below.with_tested(), ..branch.clone() }
        };
        Self { whole: false, branches: self.branches.iter().map(tested).collect() }
    }

    fn bare_examples(&self) -> Vec<Document> {
        let styles = [(true, 0.0, false), (false, 0.0, true), (true, 0.5, false), (true, -0.5, false)];
        let anything = Selector::child(crate::Label::of(&[Kind::Element]));
        let tops = self
            .branches
            .iter()
            .filter(|branch| branch.is_live())
            .map(|branch| (&branch.selector, Some(&branch.below)));
        let example = |(selector, below), (stretched, offset, doubled)| {
            let mut out = Fixup::new(Builder::document());
            Style { stretched, offset, doubled }.write(selector, below, true, &mut out);
            out.into_inner().finish().ok()
        };
        tops.chain([(&anything, None)])
            .flat_map(|top| styles.map(|style| example(top, style)))
            .flatten()
            .collect()
    }
}

/// The conditions, with the first alternative of each choice.
fn chosen<'a>(conditions: &'a [Condition]) -> Vec<&'a Condition> {
    let pick = |condition: &'a Condition| match condition {
        Condition::Either(lists) => lists.first().map_or_else(Vec::new, |list| chosen(list)),
        other => vec![other],
    };
    conditions.iter().flat_map(pick).collect()
}

fn name(selector: &Selector) -> Name {
    let uri = selector.label.uri().unwrap_or_default();
    Name::new(if uri.is_empty() { "" } else { "n" }, uri, selector.label.local().unwrap_or(FILLER))
}

impl Style {
    fn value(self, selector: &Selector) -> Option<String> {
        chosen(&selector.conditions).into_iter().find_map(|condition| match condition {
            Condition::Value(Relation::Unequal | Relation::Greater, Constant::Text(text)) => {
                Some(format!("{text}0"))
            }
            Condition::Value(_, Constant::Text(text)) => Some(text.clone()),
            Condition::Value(_, Constant::Number(bits)) => {
                Some((f64::from_bits(*bits) + self.offset).to_string())
            }
            _ => None,
        })
    }

    /// Writes an element for the selector, or one around what it selects. `top` is under the document node.
    fn write(self, selector: &Selector, below: Option<&Demand>, top: bool, out: &mut impl Sink) {
        let is_element = selector.label.allows(Kind::Element);
        if selector.edge == Edge::Descendant && self.stretched || top && !is_element {
            let next = Selector { edge: Edge::Child, ..selector.clone() };
            out.start_element(&Name::local_only(FILLER));
            self.fill(vec![(&next, below)], top, out);
            return out.end_element();
        }
        if !is_element {
            return out.text("1");
        }
        let tested = chosen(&selector.conditions).into_iter().filter_map(|condition| match condition {
            Condition::Has(inner) | Condition::Several(inner) => Some((inner, None)),
            _ => None,
        });
        let needed = below.into_iter().flat_map(|below| &below.branches).filter(|branch| branch.is_live());
        out.start_element(&name(selector));
        self.fill(
            tested.chain(needed.map(|branch| (&branch.selector, Some(&branch.below)))).collect(),
            top,
            out,
        );
        self.value(selector).into_iter().for_each(|text| out.text(&text));
        out.end_element();
    }

    fn fill(self, inner: Vec<(&Selector, Option<&Demand>)>, top: bool, out: &mut impl Sink) {
        let is_attribute = |selector: &Selector| {
            !selector.label.allows(Kind::Element)
                && selector.label.allows(Kind::Attribute)
                && (selector.edge == Edge::Child || !self.stretched)
        };
        let (mut attributes, children): (Vec<_>, Vec<_>) =
            inner.into_iter().partition(|(selector, _)| is_attribute(selector));
        attributes.sort_by_key(|(selector, _)| (name(selector), self.value(selector).is_none()));
        attributes.dedup_by_key(|(selector, _)| name(selector));
        for (selector, _) in attributes {
            out.attribute(&name(selector), &self.value(selector).unwrap_or_default());
        }
        for _ in 0..=usize::from(top && self.doubled) {
            children.iter().for_each(|(selector, below)| self.write(selector, *below, false, out));
        }
    }
}
