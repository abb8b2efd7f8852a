//! XQuery text to checked expressions, and back.
//!
//! [`parse`] reads XQuery 3.1 with XQuery Update into one tree, a [`Module`], which the evaluator
//! and the planner share. [`print()`] turns any part of it back into a query of the same meaning.
//!
//! - Every static error is raised here, so a `Module` has none.
//! - Each binding of a local variable has its own [`VarId`], so moving an expression captures nothing.
//! - [`MAX_DEPTH`] bounds a tree's depth. Later passes recurse through [`axml_xdm::recurse`].
//!
//! ```
//! use axml_syntax::{Library, Options, parse, print};
//! use axml_tree::Name;
//!
//! struct NoFunctions;
//!
//! impl Library for NoFunctions {
//!     fn contains(&self, _: &Name, _: usize) -> bool { false }
//!     fn all(&self) -> Vec<(Name, usize)> { Vec::new() }
//! }
//!
//! let read = |text: &str| parse(text, &Options::default(), &NoFunctions);
//! let printed = print(&read("for $n in 1 to 3 return <n>{$n}</n>")?);
//! assert_eq!(print(&read(&printed)?), printed);
//! assert!(read("$undeclared").err().unwrap().is("XPST0008"));
//! # Ok::<(), axml_xdm::Error>(())
//! ```

mod expr;
mod flwor;
mod link;
mod module;
mod parser;
mod precedence;
mod print;
mod program;
mod report;
mod updating;
mod visit;

pub use axml_xdm::ns;
pub use expr::*;
pub use flwor::*;
pub use module::*;
pub use print::{display, free_name, print, print_expr};
pub use program::parse;
pub use report::{locate, render, suggest};
pub use visit::Focus;

/// How deeply the constructs of a query may nest. Each operator of a chain is one level.
pub const MAX_DEPTH: usize = 1000;
/// How many clauses one FLWOR expression may have.
pub const MAX_CLAUSES: usize = 1000;
/// How many library modules one query may import, directly or not.
pub const MAX_MODULES: usize = 1000;
/// The greatest arity in `name#arity`.
pub const MAX_ARITY: usize = 1_000_000;
