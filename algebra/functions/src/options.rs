//! Reads the options that some functions take as a map.

use axml_xdm::{Atomic, AtomicType, ItemType, Map, Occurrence, Result, Sequence, SequenceType};

/// An option's value, coerced to one atomic value of a type.
pub(crate) fn one(name: &str, value: &Sequence, kind: AtomicType) -> Result<Atomic> {
    let coerced = SequenceType::new(ItemType::Atomic(kind), Occurrence::One).coerce(value.clone());
    coerced.map_err(|error| error.within(format_args!("the option {name}")))?.atomize_one()
}

/// As [`one`], for an option that may be left out.
pub(crate) fn get(options: Option<&Map>, name: &str, kind: AtomicType) -> Result<Option<Atomic>> {
    options.and_then(|map| map.get_str(name)).map(|value| one(name, value, kind)).transpose()
}

/// Whether an option is given as true.
pub(crate) fn flag(options: Option<&Map>, name: &str) -> Result<bool> {
    Ok(get(options, name, AtomicType::Boolean)? == Some(Atomic::Boolean(true)))
}
