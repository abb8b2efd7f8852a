//! The XQuery 3.1 data model: items, sequences, types, and the operations on atomic values.
//!
//! - Every value is immutable, `Send` and `Sync`, and clones in constant time.
//! - An [`Item`] and a [`Sequence`] are three words each. Neither allocates for a number, a short
//!   string, a node, or a sequence of at most one item.
//! - Integers and decimals are exact at any size up to [`MAX_DIGITS`]; nothing wraps.
//! - Nodes are untyped: there is no schema validation.
//! - Nothing here reads a clock: operations on dates are handed the implicit timezone, in minutes.
//!
//! ```
//! use axml_xdm::{Arithmetic, AtomicType, arithmetic, from_text};
//!
//! let (a, b) = (from_text("0.1", AtomicType::Decimal)?, from_text("0.2", AtomicType::Decimal)?);
//! assert_eq!(arithmetic(Arithmetic::Add, &a, &b, 0)?.to_string(), "0.3");
//! assert!(from_text("2027-02-30", AtomicType::Date).unwrap_err().is("FORG0001"));
//! # Ok::<(), axml_xdm::Error>(())
//! ```

mod arithmetic;
mod array;
mod atomic;
mod atomic_type;
mod cast;
mod coerce;
mod collation;
mod collection;
mod compare;
mod decimal;
mod deep_equal;
mod duration;
mod error;
mod float;
mod function;
mod item;
mod key;
pub mod lexical;
mod map;
mod moment;
pub mod ns;
mod number;
mod sequence;
mod sequence_type;
mod sort;
mod statics;
#[cfg(test)]
mod tests;
pub mod uri;
mod window;

pub use arithmetic::{Arithmetic, arithmetic, negate, numeric_operand};
pub use array::Array;
pub use atomic::Atomic;
pub use atomic_type::AtomicType;
pub use cast::{cast, cast_sequence, from_text, text_to_double, try_from_text};
pub use collation::Collation;
pub use collection::Collection;
pub use compare::{Comparison, compare_untyped, equal, general_compare, order, sort_order, value_compare};
pub use decimal::{Decimal, MAX_DIGITS, Rounding};
pub use deep_equal::{DeepEqual, deep_equal, deep_equal_items};
pub use duration::{Duration, SECOND};
pub use error::{Error, Result, quoted};
pub use float::parse_double;
pub use function::{Callable, Function};
pub use item::Item;
pub use key::Key;
pub use map::{Map, MapBuilder};
pub use moment::Moment;
pub use number::Number;
pub use sequence::{IntoIter, Iter, MAX_HELD_ITEMS, MAX_ITEMS, Sequence, hold};
pub use sequence_type::{ItemType, NodeTest, Occurrence, SequenceType, Signature};
pub use sort::SortKeys;
pub use statics::{DecimalFormat, StaticContext};

/// A string that is inline up to 15 bytes and shared beyond.
pub type Str = ecow::EcoString;

/// Runs one level of a recursion over nested values, on a new stack segment if this one is low.
#[inline(always)]
pub fn recurse<T>(level: impl FnOnce() -> T) -> T {
    stacker::maybe_grow(128 * 1024, 2 * 1024 * 1024, level)
}
