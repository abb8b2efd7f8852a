//! Elements that travel as XML text, because the asking peer would only write them out.
//!
//! That spares the sender building pages of them, and the receiver checking and reading those.

use axml_syntax::{Expr, ExprKind, Module};
use axml_tree::XmlWriter;
use axml_xdm::{Result, Str};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::errors::malformed;

/// The first batch is small, so that the answer starts soon. Larger ones wake fewer threads.
const FIRST_BYTES: usize = 60 << 10;
const LATER_BYTES: usize = 240 << 10;

/// Some elements, one a line.
#[derive(Serialize, Deserialize)]
pub struct Markup {
    pub count: u64,
    lines: Bytes,
}

impl Markup {
    pub fn lines(&self) -> Result<&str> {
        std::str::from_utf8(&self.lines).map_err(malformed)
    }
}

/// Gathers elements into batches.
pub struct Lines {
    pub xml: XmlWriter,
    /// The number and the length of the elements that are whole.
    count: u64,
    length: usize,
    full: usize,
}

impl Default for Lines {
    fn default() -> Self {
        Self { xml: XmlWriter::new(Vec::new()), count: 0, length: 0, full: FIRST_BYTES }
    }
}

impl Lines {
    /// Follows each element that was written to [`Self::xml`].
    pub fn end_element(&mut self) {
        self.xml.raw(b"\n");
        self.length = self.xml.buffered() + self.xml.get_mut().len();
        self.count += 1;
    }

    pub fn is_full(&self) -> bool {
        self.length >= self.full
    }

    /// The whole elements so far, if there are any.
    pub fn take(&mut self) -> Result<Option<Markup>> {
        self.xml.flush().map_err(malformed)?;
        let room = if self.is_full() { LATER_BYTES + 2 * FIRST_BYTES } else { 0 };
        let mut lines = std::mem::replace(self.xml.get_mut(), Vec::with_capacity(room));
        lines.truncate(std::mem::take(&mut self.length));
        self.full = LATER_BYTES;
        Ok((self.count > 0).then(|| Markup { count: std::mem::take(&mut self.count), lines: lines.into() }))
    }
}

/// The channels that make up a query's answer, if it is nothing but different channels one after another.
pub fn passed_on(module: &Module) -> Option<Vec<&Str>> {
    let parts = match &module.body.kind {
        ExprKind::Sequence(parts) => &parts[..],
        _ => std::slice::from_ref(&module.body),
    };
    let names: Vec<_> = parts.iter().map(channel).collect::<Option<_>>()?;
    let are_different = names.iter().enumerate().all(|(at, name)| !names[..at].contains(name));
    (are_different && module.options.is_empty() && module.context_item.value.is_none()).then_some(names)
}

fn channel(expr: &Expr) -> Option<&Str> {
    if let ExprKind::Receive(name) = &expr.kind { Some(name) } else { None }
}
