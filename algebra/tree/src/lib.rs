//! The document model of axml: immutable trees in columnar pages.
//!
//! - A node is a [`Document`] and a [`NodeId`]. No node is a heap object, and ids sort in document order.
//! - A [`Page`] has one layout in memory, on disk and on the wire, and is named by its [`struct@Hash`].
//! - Trees are made by sending [`Sink`] events to a [`Builder`], and written by an [`XmlWriter`].
//! - An edit gives a new version that shares every page it did not touch.
//! - Nothing here recurses on the depth of a tree, and no bytes can make an opened page panic.
//! - The crate never touches a socket, a file or the clock, and never parses XML.
//!
//! ```
//! use axml_tree::{Builder, Edit, Name, Sink, Test};
//!
//! let mut builder = Builder::document();
//! builder.start_element(&Name::local_only("title"));
//! builder.text("Vesoul");
//! builder.end_element();
//! let before = builder.finish()?;
//!
//! let target = before.descendants(before.root(), &Test::element("", "title")).next().unwrap();
//! let after = before.edit(&[Edit::SetValue { target, value: "Amsterdam".into() }])?;
//! assert_eq!(after.to_xml(), "<title>Amsterdam</title>");
//! assert_eq!(before.to_xml(), "<title>Vesoul</title>");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod axes;
mod builder;
mod document;
mod edit;
mod error;
mod fixup;
mod hash;
mod index;
mod memo;
mod name;
mod node;
mod node_test;
mod outline;
mod page;
mod paths;
mod scan;
mod sink;
mod symbol;
mod xml;

pub use axes::{Attributes, Siblings};
pub use builder::{Builder, PageObserver};
pub use document::{Document, Identity, Meta};
pub use edit::{Edit, Position, Splice};
pub use error::TreeError;
pub use fixup::Fixup;
pub use hash::Hash;
pub use index::HASHED_BYTES;
pub use memo::Memo;
pub use name::{Name, NameRef, XML_NAMESPACE};
pub use node::{Kind, Node, NodeId};
pub use node_test::{ANY, ELEMENTS, Test};
pub use page::{FORMAT, Page};
pub use paths::{Detail, PathStatistics};
pub use scan::Scan;
pub use sink::{Sink, replay};
pub use symbol::Symbol;
pub use xml::{XmlWriter, escape_attribute, escape_text};
