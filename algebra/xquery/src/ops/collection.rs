//! Paths and filters over many small documents, which the host has put in order and indexed.

use std::sync::Arc;

use axml_xdm::{Collection, Result, Sequence};

use crate::pattern::LookUp;
use crate::runtime::{BoxOp, Cx, Op};

/// The collection that these items are, if they are one.
#[inline]
pub fn indexed(cx: &Cx, items: &Sequence) -> Option<Arc<Collection>> {
    let starts_at_a_root = items.len() > 1 && items.as_slice()?[0].as_node()?.id == axml_tree::NodeId::ROOT;
    starts_at_a_root.then(|| cx.run.host.indexed(items))?
}

/// The base of a filter, less the documents that the index shows to fail one of its conditions.
pub struct Narrowed {
    pub base: BoxOp,
    pub look_up: LookUp,
}

impl Op for Narrowed {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        let items = self.base.eval(cx)?;
        let collection = indexed(cx, &items);
        Ok(match collection.as_ref().and_then(|collection| self.look_up.documents(cx, collection)) {
            Some(documents) => documents.into_iter().map(|doc| doc.clone().into_root()).collect(),
            None => items,
        })
    }
}
