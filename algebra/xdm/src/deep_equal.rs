//! `fn:deep-equal`.

use axml_tree::{Document, Kind, NodeId, Test};

use crate::{Atomic, Collation, Error, Item, Result, Sequence, equal, recurse};

/// Whether two sequences are deep-equal. A function other than a map or an array is `FOTY0015`.
pub fn deep_equal(a: &Sequence, b: &Sequence, collation: &Collation, timezone: i16) -> Result<bool> {
    Ok(a.len() == b.len() && all(a.iter().zip(b), |(a, b)| deep_equal_items(&a, &b, collation, timezone))?)
}

/// Whether two items are deep-equal.
pub fn deep_equal_items(a: &Item, b: &Item, collation: &Collation, timezone: i16) -> Result<bool> {
    let same = |a, b| recurse(|| deep_equal(a, b, collation, timezone));
    Ok(match (a, b) {
        (Item::Atomic(a), Item::Atomic(b)) => same_value(a, b, collation, timezone),
        (Item::Node(a), Item::Node(b)) => a == b || same_node((&a.doc, a.id), (&b.doc, b.id), collation),
        (Item::Array(a), Item::Array(b)) => {
            a.len() == b.len() && all(a.iter().zip(b.iter()), |(a, b)| same(a, b))?
        }
        (Item::Map(a), Item::Map(b)) => {
            a.len() == b.len()
                && all(a.iter(), |(key, value)| b.get(key).map_or(Ok(false), |other| same(value, other)))?
        }
        (Item::Function(_), _) | (_, Item::Function(_)) => {
            return Err(Error::new("FOTY0015", "functions cannot be compared"));
        }
        _ => false,
    })
}

fn all<T>(items: impl Iterator<Item = T>, test: impl FnMut(T) -> Result<bool>) -> Result<bool> {
    items.map(test).find(|outcome| !matches!(outcome, Ok(true))).unwrap_or(Ok(true))
}

#[inline]
pub(crate) fn same_value(a: &Atomic, b: &Atomic, collation: &Collation, timezone: i16) -> bool {
    equal(a, b, collation, timezone) == Some(true) || a.is_nan() && b.is_nan()
}

fn same_node((left, a): (&Document, NodeId), (right, b): (&Document, NodeId), collation: &Collation) -> bool {
    let kind = left.kind(a);
    if kind != right.kind(b) || left.name(a) != right.name(b) {
        return false;
    }
    if !matches!(kind, Kind::Document | Kind::Element) {
        return collation.equal(&left.string_value(a), &right.string_value(b));
    }
    let any = Test::any();
    let same = |a, b| same_node((left, a), (right, b), collation);
    let has_twin = |a| right.attributes(b, &any).any(|b| same(a, b));
    let in_order = || left.attributes(a, &any).zip(right.attributes(b, &any)).all(|(a, b)| same(a, b));
    if left.attributes(a, &any).count() != right.attributes(b, &any).count()
        || !(in_order() || left.attributes(a, &any).all(has_twin))
    {
        return false;
    }
    let counts = |doc: &Document, id| matches!(doc.kind(id), Kind::Element | Kind::Text);
    let mut others = right.children(b, &any).filter(|&id| counts(right, id));
    let mut children = left.children(a, &any).filter(|&id| counts(left, id));
    recurse(|| children.all(|a| others.next().is_some_and(|b| same(a, b)))) && others.next().is_none()
}
