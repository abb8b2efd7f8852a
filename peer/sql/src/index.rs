//! An index over a table that has been read whole, for a loop that the database answers slowly.

use std::collections::HashMap;

use axml_tree::{Builder, ELEMENTS, Name, Node, NodeId, Sink, Test};
use axml_xdm::{Atomic, Comparison, Result, text_to_double};

use crate::failure;
use crate::request::Condition;

/// A cell equals a string as text, and a number as a double.
#[derive(PartialEq, Eq, Hash)]
pub enum Key {
    Text(String),
    Number(u64),
}

impl Key {
    fn number(value: f64) -> Self {
        // Adding zero makes the two zeros one.
        Self::Number((value + 0.0).to_bits())
    }

    fn of(operand: &Atomic) -> Option<Self> {
        operand.as_str().map(|text| Self::Text(text.into())).or_else(|| operand.as_f64().map(Self::number))
    }
}

/// Each column that the conditions require to have one of some values, with those values.
pub fn equalities<'c>(conditions: &'c [Condition], operands: &[Vec<Atomic>]) -> Vec<(&'c str, Vec<Key>)> {
    let read = |condition: &'c Condition| match condition {
        Condition::And(parts) => equalities(parts, operands),
        Condition::Compare { column, relation: Comparison::Eq, value, .. } => {
            let keys = operands.get(*value).and_then(|values| values.iter().map(Key::of).collect());
            Vec::from_iter(keys.map(|keys| (column.as_str(), keys)))
        }
        _ => Vec::new(),
    };
    conditions.iter().flat_map(read).collect()
}

/// The rows by their value in one column.
pub struct Index(HashMap<Key, Vec<NodeId>>);

impl Index {
    pub fn new(whole: &Node, column: &str) -> Self {
        let (doc, test, mut rows) = (&whole.doc, Test::element("", column), HashMap::<_, Vec<_>>::new());
        for row in doc.children(whole.id, &ELEMENTS).flat_map(|table| doc.children(table, &ELEMENTS)) {
            let Some(text) = doc.children(row, &test).next().map(|cell| doc.string_value(cell)) else {
                continue;
            };
            let number = text_to_double(&text).ok().map(Key::number);
            number
                .into_iter()
                .chain([Key::Text(text.into())])
                .for_each(|key| rows.entry(key).or_default().push(row));
        }
        Self(rows)
    }

    pub fn find<'a>(&'a self, keys: &'a [Key]) -> impl Iterator<Item = &'a [NodeId]> {
        keys.iter().filter_map(|key| self.0.get(key)).map(Vec::as_slice)
    }

    /// A table of just the rows that have one of these values.
    pub fn select(&self, whole: &Node, keys: &[Key]) -> Result<Node> {
        let mut rows: Vec<_> = self.find(keys).flatten().copied().collect();
        rows.sort_unstable();
        rows.dedup();
        let mut tree = Builder::document();
        tree.start_element(&Name::local_only("table"));
        rows.into_iter().for_each(|row| tree.copy(&whole.doc, row));
        tree.end_element();
        Ok(tree.finish().map_err(failure)?.into_root())
    }
}
