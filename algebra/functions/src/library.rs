//! The table of families, and look-up by name.

use std::sync::LazyLock;

use axml_tree::Name;

use crate::{Builtin, Declaration};

/// Each family's title and table, in the order of the reference.
pub const FAMILIES: &[(&str, &[Declaration])] = &[
    ("Strings", crate::strings::FUNCTIONS),
    ("Regular expressions", crate::regex::FUNCTIONS),
    ("Formatting", crate::format::FUNCTIONS),
    ("URIs", crate::uris::FUNCTIONS),
    ("Numbers", crate::numbers::FUNCTIONS),
    ("Mathematics", crate::math::FUNCTIONS),
    ("Random numbers", crate::random::FUNCTIONS),
    ("Aggregates", crate::aggregates::FUNCTIONS),
    ("Sequences and truth values", crate::sequences::FUNCTIONS),
    ("Dates, times and durations", crate::dates::FUNCTIONS),
    ("Nodes", crate::nodes::FUNCTIONS),
    ("IDs", crate::ids::FUNCTIONS),
    ("QNames and namespaces", crate::names::FUNCTIONS),
    ("Higher-order functions", crate::higher_order::FUNCTIONS),
    ("Maps", crate::maps::FUNCTIONS),
    ("Arrays", crate::arrays::FUNCTIONS),
    ("JSON", crate::json::FUNCTIONS),
    ("Parsing and serializing", crate::parsing::FUNCTIONS),
    ("Context and errors", crate::environment::FUNCTIONS),
    ("Documents, files and services", crate::sources::FUNCTIONS),
    ("Constructors", crate::constructors::FUNCTIONS),
];

/// Sorted by local name, then namespace, then arity.
static LIBRARY: LazyLock<Vec<Builtin>> = LazyLock::new(|| {
    let mut all: Vec<_> = FAMILIES.iter().flat_map(|(_, family)| *family).flat_map(Builtin::expand).collect();
    all.sort_by(|a, b| (key(&a.name), a.arity).cmp(&(key(&b.name), b.arity)));
    all
});

fn key(name: &Name) -> (&str, &str) {
    (name.local(), name.uri())
}

/// Every built-in function, once for each arity.
pub fn all() -> &'static [Builtin] {
    &LIBRARY
}

/// The functions with this name, by increasing arity.
pub fn named(name: &Name) -> &'static [Builtin] {
    let from = &all()[all().partition_point(|builtin| key(&builtin.name) < key(name))..];
    &from[..from.iter().take_while(|builtin| builtin.name == *name).count()]
}

/// The function with this name that takes so many arguments.
pub fn lookup(name: &Name, arity: usize) -> Option<&'static Builtin> {
    named(name).iter().find(|builtin| builtin.arity == arity || builtin.variadic && builtin.arity < arity)
}
