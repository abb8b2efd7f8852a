//! XML 1.0 (fifth edition) with namespaces.
//!
//! Reading has two stages. The first decodes, checks characters and counts lines. The second reads the
//! markup and builds the tree, in one pass. On a long input each stage has a thread.

mod batches;
mod content;
mod cursor;
mod declaration;
mod decode;
mod dtd;
mod element;
mod entities;
mod markup;
mod names;
mod scan;

use std::io::Read;
use std::sync::mpsc;

use axml_tree::Document;
use batches::{Batch, Batches};
pub(crate) use content::Content;
pub use dtd::AttributeType;

use crate::{Options, ReadError};

/// How many batches the first stage may be ahead.
const AHEAD: usize = 8;
/// A thread does not pay for itself on this many.
const FEW_BATCHES: usize = 2;

/// What may stand outside every element.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shape {
    /// One element, after any DOCTYPE.
    Document,
    /// Whatever may stand inside an element.
    Fragment,
    /// Any number of elements. Only they are kept, inside one more.
    Events,
}

pub(crate) fn read(input: &mut dyn Read, shape: Shape, options: &Options) -> Result<Document, ReadError> {
    read_into(input, Content::new(shape, options), options)
}

pub(crate) fn read_into(
    input: &mut dyn Read,
    mut content: Content,
    options: &Options,
) -> Result<Document, ReadError> {
    let mut batches = Batches::new(decode::Characters::new(input, options)?);
    let mut text = String::new();
    for _ in 0..FEW_BATCHES {
        let mut batch = batches.next(text);
        if content.batch(&mut batch)? {
            return content.finish(batch.end);
        }
        text = batch.text;
    }
    let (send_full, full) = mpsc::sync_channel::<Batch>(AHEAD);
    let (send_spent, spent) = mpsc::channel();
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().spawn_scoped(scope, move || {
            for mut batch in full {
                if content.batch(&mut batch)? {
                    return content.finish(batch.end);
                }
                let _ = send_spent.send(batch.text);
            }
            Err(std::io::Error::other("reading stopped early").into())
        })?;
        loop {
            let batch = batches.next(spent.try_recv().unwrap_or_default());
            let last = batch.last.is_some();
            if send_full.send(batch).is_err() || last {
                break;
            }
        }
        drop(send_full);
        builder.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The attributes that a `<!DOCTYPE ...>` gives a type: element, attribute and type, the names as written.
pub fn attribute_types(doctype: &str) -> Vec<(String, String, AttributeType)> {
    let cursor = cursor::Cursor { text: doctype, at: 0 };
    let mut entities = entities::Entities::default();
    let mut all = Vec::new();
    for (element, list) in dtd::parse(cursor, false, &mut entities).unwrap_or_default() {
        all.extend(list.types.into_iter().map(|(name, kind)| (element.to_string(), name.into(), kind)));
    }
    all
}

#[inline]
fn is_space(byte: u8) -> bool {
    axml_xdm::lexical::is_space(byte.into())
}
