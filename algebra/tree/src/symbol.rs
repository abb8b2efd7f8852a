//! Names that are looked up once a page, and not once a node.

use std::cell::Cell;

use crate::{Kind, Name};

/// A name that remembers its tag in the page being built. Readers keep one for each name they meet.
pub struct Symbol {
    name: Name,
    /// The stamp of a page and the tag there: as an element's name, and as an attribute's.
    places: [Cell<(u64, u8)>; 2],
}

impl Symbol {
    /// The name itself.
    #[inline]
    pub fn name(&self) -> &Name {
        &self.name
    }

    #[inline(always)]
    pub(crate) fn place(&self, kind: Kind) -> &Cell<(u64, u8)> {
        &self.places[usize::from(kind == Kind::Attribute)]
    }
}

impl From<Name> for Symbol {
    fn from(name: Name) -> Self {
        Self { name, places: [const { Cell::new((u64::MAX, 0)) }; 2] }
    }
}
