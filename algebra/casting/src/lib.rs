//! Casting: which of a document's calls to make so that it has a wanted type.
//!
//! - A type is a [`Dtd`] in which `call:s` marks where a call to service `s` may remain.
//! - The children of each element are a game between the sender, who keeps or makes each call from
//!   left to right, and the services, which may answer anything that they declare.
//! - A [`Caster`] decides those games at every level, and plays them. It reaches services only
//!   through [`Services`].
//!
//! ```
//! use axml_casting::{Dtd, Verdict, validate};
//!
//! let dtd = Dtd::parse("<!ELEMENT songs (song+)> <!ELEMENT song (#PCDATA)>")?;
//! let read = |xml: &str| axml_formats::read_xml(xml.as_bytes(), &Default::default());
//! assert_eq!(validate(&read("<songs><song>Vesoul</song></songs>")?, &dtd)?.verdict, Verdict::Safe);
//! assert_eq!(validate(&read("<songs/>")?, &dtd)?.verdict, Verdict::Impossible);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod attributes;
mod automaton;
mod decide;
mod decision;
mod dtd;
mod game;
mod nodes;
mod perform;
mod services;
#[cfg(test)]
mod tests;

pub use decide::{Caster, DEFAULT_DEPTH, validate};
pub use decision::{Decision, Obstacle};
pub use dtd::Dtd;
pub use game::{Defeat, Verdict};
pub use services::{Services, Written};
