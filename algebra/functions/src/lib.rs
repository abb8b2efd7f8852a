//! The XQuery 3.1 function library.
//!
//! - A function is declared once, by its signature; that drives look-up, coercion and the reference.
//! - A body is handed arguments of the declared types, and checks only their values.
//! - Nothing here reads a file, a socket or a clock: all of that goes through the [`Host`].
//!
//! ```
//! use axml_functions::output::{Output, Style, Writer};
//! use axml_tree::Name;
//! use axml_xdm::{Atomic, ns};
//!
//! let substring = axml_functions::named(&Name::new("fn", ns::FN, "substring"));
//! assert_eq!(Vec::from_iter(substring.iter().map(|function| function.arity)), [2, 3]);
//!
//! let mut writer = Writer::new(Vec::new(), Style::Xml);
//! writer.item(Atomic::Integer(42).into())?;
//! assert_eq!(writer.finish()?, b"42\n");
//! # Ok::<(), axml_xdm::Error>(())
//! ```

mod aggregates;
mod args;
mod arrays;
mod builtin;
mod characters;
mod constructors;
mod context;
mod dates;
mod environment;
mod format;
mod higher_order;
mod ids;
mod json;
mod library;
mod maps;
mod math;
mod memo;
mod names;
mod nodes;
mod normal_form;
mod numbers;
mod options;
pub mod output;
mod parsing;
mod path;
mod random;
#[cfg(test)]
mod reference;
mod regex;
mod sequences;
mod signature;
mod sources;
mod strings;
mod uris;
mod work;

pub use builtin::{Body, Builtin, Declaration, Flags, declare};
pub use context::{Batches, Call, Context, Host, Need, NoHost, Target};
pub use json::parse_json;
pub use library::{FAMILIES, all, lookup, named};
pub use memo::Memo;
pub use sequences::window;
pub use strings::append;
