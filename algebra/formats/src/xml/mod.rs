//! XML 1.0 (fifth edition) with namespaces.
//!
//! Reading has two stages. The first decodes, checks characters and has quick-xml cut tokens. The
//! second checks the tokens and builds the tree. On a long input each stage has a thread.

mod content;
mod cursor;
mod declaration;
mod decode;
mod dtd;
mod element;
mod entities;
mod names;
mod tokens;

use std::io::Read;
use std::sync::mpsc;

use axml_tree::Document;
use content::Content;
pub use dtd::AttributeType;
use tokens::{Batch, Batches};

use crate::{Options, ReadError};

/// How many batches the first stage may be ahead.
const AHEAD: usize = 8;

pub(crate) fn read(input: &mut dyn Read, fragment: bool, options: &Options) -> Result<Document, ReadError> {
    let mut batches = Batches::new(decode::Characters::new(input, options)?);
    let mut content = Content::new(fragment, options);
    let mut batch = Batch::default();
    // A thread does not pay for itself on a few batches.
    for _ in 0..AHEAD {
        batch = batches.next(batch);
        if let Some(end) = content.batch(&mut batch)? {
            return content.finish(end);
        }
    }
    let (send_full, full) = mpsc::sync_channel::<Batch>(AHEAD);
    let (send_spent, spent) = mpsc::channel();
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().spawn_scoped(scope, move || {
            for mut batch in full {
                if let Some(end) = content.batch(&mut batch)? {
                    return content.finish(end);
                }
                let _ = send_spent.send(batch);
            }
            Err(std::io::Error::other("reading stopped early").into())
        })?;
        loop {
            let batch = batches.next(spent.try_recv().unwrap_or_default());
            let last = batch.end.is_some();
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
    matches!(byte, b' ' | b'\n' | b'\t' | b'\r')
}
