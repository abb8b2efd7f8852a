//! Typed access to arguments that have been coerced to their declared types.

use axml_tree::{Name, Node};
use axml_xdm::{Array, Atomic, Collation, Item, Map, Result, Sequence};

use crate::Context;

const COERCED: &str = "an argument has its declared type";

/// Reads an argument by index. The `optional_` forms give `None` for an argument that is empty or
/// left out; the others rely on the declaration for there being one item.
pub(crate) trait Args {
    fn optional_item(&self, index: usize) -> Option<&Item>;

    #[inline]
    fn item(&self, index: usize) -> &Item {
        self.optional_item(index).expect(COERCED)
    }

    #[inline]
    fn optional_atomic(&self, index: usize) -> Option<&Atomic> {
        self.optional_item(index)?.as_atomic()
    }

    #[inline]
    fn atomic(&self, index: usize) -> &Atomic {
        self.optional_atomic(index).expect(COERCED)
    }

    #[inline]
    fn optional_str(&self, index: usize) -> Option<&str> {
        self.optional_atomic(index)?.as_str()
    }

    /// A string; `""` if the argument is empty or left out.
    #[inline]
    fn str(&self, index: usize) -> &str {
        self.optional_str(index).unwrap_or_default()
    }

    /// An integer, saturating at the ends of `i64`.
    #[inline]
    fn optional_integer(&self, index: usize) -> Option<i64> {
        self.optional_atomic(index)?.as_i64()
    }

    #[inline]
    fn integer(&self, index: usize) -> i64 {
        self.optional_integer(index).expect(COERCED)
    }

    #[inline]
    fn optional_double(&self, index: usize) -> Option<f64> {
        self.optional_atomic(index)?.as_f64()
    }

    #[inline]
    fn double(&self, index: usize) -> f64 {
        self.optional_double(index).expect(COERCED)
    }

    #[inline]
    fn optional_name(&self, index: usize) -> Option<&Name> {
        if let Atomic::QName(name) = self.optional_atomic(index)? { Some(name) } else { None }
    }

    #[inline]
    fn optional_node(&self, index: usize) -> Option<&Node> {
        self.optional_item(index)?.as_node()
    }

    #[inline]
    fn node(&self, index: usize) -> &Node {
        self.optional_node(index).expect(COERCED)
    }

    #[inline]
    fn optional_map(&self, index: usize) -> Option<&Map> {
        if let Item::Map(map) = self.optional_item(index)? { Some(map) } else { None }
    }

    #[inline]
    fn map(&self, index: usize) -> &Map {
        self.optional_map(index).expect(COERCED)
    }

    #[inline]
    fn array(&self, index: usize) -> &Array {
        if let Item::Array(array) = self.item(index) { array } else { unreachable!("{COERCED}") }
    }

    /// The collation that the argument names, or else the default one.
    #[inline]
    fn collation(&self, index: usize, context: &dyn Context) -> Result<Collation> {
        let statics = context.statics();
        match self.optional_str(index) {
            Some(uri) => Collation::resolve(uri, statics.base_uri.as_deref()),
            None => Ok(statics.default_collation.clone()),
        }
    }
}

impl Args for [Sequence] {
    #[inline]
    fn optional_item(&self, index: usize) -> Option<&Item> {
        self.get(index)?.single()
    }
}
