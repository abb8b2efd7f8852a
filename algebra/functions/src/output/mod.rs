//! Where a query's items go, and the ways to write them.
//!
//! [`Writer`] serves the command line and HTTP alike. [`Parameters`] and [`serialize`] are the
//! W3C serialization, which `fn:serialize` and `declare option output:*` ask for.

mod adaptive;
mod charset;
mod escape;
mod html;
pub(crate) mod json;
mod markup;
mod parameters;
mod records;
mod room;
mod rows;
mod scope;
mod serialize;
mod writer;

use axml_tree::{Name, Sink};
use axml_xdm::{Item, Result, Sequence, StaticContext, Str};
pub use parameters::{Method, Parameters};
pub use room::limit_text;
pub use serialize::{serialize, value_text};
pub use writer::{Style, Writer};

/// Receives a query's result, an item at a time.
pub trait Output {
    /// Told the query's `declare option`s and the namespaces that their values may use, before the first item.
    fn declare(&mut self, _options: &[(Name, Str)], _statics: &StaticContext) -> Result<()> {
        Ok(())
    }

    /// Takes the next item.
    fn item(&mut self, item: Item) -> Result<()>;

    /// Offers the next item, a constructed element, as events. After `true` the caller sends one
    /// element, its namespaces fixed up, to [`Self::sink`], and then calls [`Self::end_element`].
    fn begin_element(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// Whether [`Self::begin_element`] accepts every element, for a sink that [takes XML](Sink::takes_xml).
    fn takes_xml(&self) -> bool {
        false
    }

    /// Takes the events of the element that [`Self::begin_element`] accepted.
    fn sink(&mut self) -> &mut dyn Sink {
        unreachable!("this output accepts no events")
    }

    /// Ends the element that [`Self::begin_element`] accepted.
    fn end_element(&mut self) -> Result<()> {
        Ok(())
    }

    /// Takes so many elements as XML, each followed by a line break, if it [takes XML](Self::takes_xml).
    fn markup(&mut self, _lines: &str, _count: u64) -> Result<()> {
        unreachable!("this output takes no XML")
    }
}

impl Output for Sequence {
    fn item(&mut self, item: Item) -> Result<()> {
        self.push(item);
        Ok(())
    }
}
