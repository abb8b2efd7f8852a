//! What casting needs from outside.

use axml_active::ContentModel;
use axml_tree::{Document, NodeId};
use axml_xdm::{Error, Result, Sequence, Str};

/// A tree, and the peer that bare names in it mean.
#[derive(Clone)]
pub struct Written {
    pub doc: Document,
    pub author: Str,
}

/// The services of a network.
pub trait Services {
    /// What a service declares, by the name that `author` wrote: `ANY` if it declares nothing, and
    /// `None` if there is no such service.
    fn returns(&mut self, service: &str, author: &str) -> Result<Option<ContentModel>>;

    /// The same for a service of this bare name at any peer.
    fn returns_anywhere(&mut self, service: &str) -> Result<Option<ContentModel>>;

    /// Makes one call and leaves the calls in its answer. The peer is the author of those.
    fn make(&mut self, tree: &Written, call: NodeId) -> Result<(Sequence, Str)>;
}

/// Lets no call be made.
pub(crate) struct NoServices;

impl Services for NoServices {
    fn returns(&mut self, _: &str, _: &str) -> Result<Option<ContentModel>> {
        Ok(None)
    }

    fn returns_anywhere(&mut self, _: &str) -> Result<Option<ContentModel>> {
        Ok(None)
    }

    fn make(&mut self, _: &Written, _: NodeId) -> Result<(Sequence, Str)> {
        Err(Error::axml("cast", "validation makes no call"))
    }
}
