//! The document model of axml: immutable trees in columnar pages.
//!
//! - A node is a [`Document`] and a [`NodeId`]. No node is a heap object, and ids sort in document order.
//! - A [`Page`] has one layout in memory, on disk and on the wire, and is named by its [`struct@Hash`].
//! - Trees are made by sending [`Sink`] events to a [`Builder`], and written by an [`XmlWriter`].
//! - An edit gives a new version that shares every page it did not touch.
//! - Nothing here recurses on the depth of a tree, and no bytes can make an opened page panic.
//! - The crate never touches a socket, a file or the clock, and never parses XML.

mod axes;
mod builder;
mod document;
mod edit;
mod error;
mod fixup;
mod hash;
mod index;
mod name;
mod node;
mod node_test;
mod outline;
mod page;
mod scan;
mod sink;
mod xml;

pub use axes::{Attributes, Siblings};
pub use builder::Builder;
pub use document::{Document, Identity, Meta};
pub use edit::{Edit, Position, Splice};
pub use error::TreeError;
pub use fixup::Fixup;
pub use hash::Hash;
pub use name::{Name, NameRef, XML_NAMESPACE};
pub use node::{Kind, Node, NodeId};
pub use node_test::{ANY, ELEMENTS, Test};
pub use page::{FORMAT, Page};
pub use scan::Scan;
pub use sink::{Sink, replay};
pub use xml::{XmlWriter, escape_attribute, escape_text};
