//! The namespaces in force in markup that is being written.

use axml_xdm::Str;
use foldhash::HashMap;

#[derive(Default)]
pub(super) struct Scope {
    /// The namespace of the empty prefix, which nearly every element asks for.
    default: Str,
    prefixed: HashMap<Str, Str>,
    /// The declarations on the open elements: each one's prefix, and the namespace that it hides.
    hidden: Vec<(Str, Str)>,
}

impl Scope {
    /// Whether a prefix stands for this namespace, or for none if that is empty.
    #[inline]
    pub fn binds(&self, prefix: &str, uri: &str) -> bool {
        let bound =
            if prefix.is_empty() { &self.default } else { self.prefixed.get(prefix).map_or("", Str::as_str) };
        // `memcmp` is at its slowest on empty strings.
        if uri.is_empty() { bound.is_empty() } else { bound == uri }
    }

    fn slot(&mut self, prefix: Str) -> &mut Str {
        if prefix.is_empty() { &mut self.default } else { self.prefixed.entry(prefix).or_default() }
    }

    pub fn bind(&mut self, prefix: &str, uri: &str) {
        let hidden = std::mem::replace(self.slot(prefix.into()), uri.into());
        self.hidden.push((prefix.into(), hidden));
    }

    /// A place to [go back](Self::restore) to.
    pub fn mark(&self) -> usize {
        self.hidden.len()
    }

    #[inline]
    pub fn restore(&mut self, mark: usize) {
        while self.hidden.len() > mark
            && let Some((prefix, uri)) = self.hidden.pop()
        {
            *self.slot(prefix) = uri;
        }
    }
}
