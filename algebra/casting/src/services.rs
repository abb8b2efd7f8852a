//! What casting needs from outside, and how it reads nodes.

use axml_active::ContentModel;
use axml_tree::{Document, Kind, NodeId};
use axml_xdm::{Error, Result, Sequence, Str, lexical, ns};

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

fn is_own(doc: &Document, id: NodeId, local: &str) -> bool {
    doc.kind(id) == Kind::Element && doc.local_name(id) == local && doc.name_ref(id).uri() == ns::AXML
}

pub(crate) fn is_call(doc: &Document, id: NodeId) -> bool {
    is_own(doc, id, "call")
}

pub(crate) fn is_param(doc: &Document, id: NodeId) -> bool {
    is_own(doc, id, "param")
}

/// What a node is in a content model. White space, comments and instructions are nothing.
pub(crate) fn symbol(doc: &Document, id: NodeId) -> Option<String> {
    let attribute = |name| doc.attribute(id, "", name).unwrap_or_default();
    match doc.kind(id) {
        Kind::Element
            if doc.local_name(id) == "call" && [ns::AXML, ns::INERT].contains(&doc.name_ref(id).uri()) =>
        {
            let service = attribute("service");
            Some(format!("call:{}", service.rsplit_once('@').map_or(service, |(name, _)| name)))
        }
        Kind::Element if is_param(doc, id) => Some(format!("param:{}", attribute("name"))),
        Kind::Element => Some(doc.name_ref(id).to_name().to_string()),
        Kind::Text if !lexical::trim(doc.value(id)).is_empty() => Some("#PCDATA".into()),
        _ => None,
    }
}
