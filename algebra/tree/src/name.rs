//! Qualified names, owned and borrowed.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use ecow::EcoString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// The namespace that the prefix `xml` is always bound to.
pub const XML_NAMESPACE: &str = "http://www.w3.org/XML/1998/namespace";

/// The bits of a fingerprint that hold a node kind. The others hash the local name.
pub(crate) const KIND_BITS: u32 = 7;

pub(crate) fn fingerprint(local: &str) -> u32 {
    if local.is_empty() { 0 } else { xxhash_rust::xxh3::xxh3_64(local.as_bytes()) as u32 & !KIND_BITS }
}

/// Slice equality that compares short names in two overlapping words, with no call to `memcmp`,
/// which is slowest of all on empty strings.
#[inline(always)]
pub(crate) fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    let (a, b) = (a.as_ref(), b.as_ref());
    a.len() == b.len()
        && match a.len() {
            0 => true,
            n @ 1..4 => a[0] == b[0] && a[n / 2] == b[n / 2] && a[n - 1] == b[n - 1],
            4..8 => a.first_chunk::<4>() == b.first_chunk() && a.last_chunk::<4>() == b.last_chunk(),
            8..=16 => a.first_chunk::<8>() == b.first_chunk() && a.last_chunk::<8>() == b.last_chunk(),
            _ => a == b,
        }
}

/// A qualified name. It compares by namespace and local part, and prints as it was written.
#[derive(Clone)]
pub struct Name(Arc<Owned>);

struct Owned {
    text: EcoString,
    local: usize,
    uri: usize,
    print: u32,
}

/// A name borrowed from a page or from a [`Name`].
#[derive(Clone, Copy, Debug)]
pub struct NameRef<'a> {
    /// The lexical name, then the namespace. `local` and `uri` are where those parts start.
    pub(crate) text: &'a str,
    pub(crate) local: usize,
    pub(crate) uri: usize,
    pub(crate) print: u32,
}

impl<'a> NameRef<'a> {
    /// What nodes with no name are filed under.
    pub(crate) const NONE: Self = Self { text: "", local: 0, uri: 0, print: 0 };

    pub(crate) fn local_only(local: &'a str) -> Self {
        Self { text: local, local: 0, uri: local.len(), print: fingerprint(local) }
    }

    /// The prefix, or the empty string.
    #[inline]
    pub fn prefix(self) -> &'a str {
        &self.text[..self.local.saturating_sub(1)]
    }

    /// The local part.
    #[inline]
    pub fn local(self) -> &'a str {
        &self.text[self.local..self.uri]
    }

    /// The namespace, or the empty string.
    #[inline]
    pub fn uri(self) -> &'a str {
        &self.text[self.uri..]
    }

    /// `prefix:local`, or `local`.
    #[inline]
    pub fn lexical(self) -> &'a str {
        &self.text[..self.uri]
    }

    /// Whether it has neither a prefix nor a namespace.
    #[inline]
    pub fn is_bare(self) -> bool {
        self.local == 0 && self.uri == self.text.len()
    }

    /// Whether this is the name `local` in the namespace `uri`.
    #[inline]
    pub fn is(self, uri: &str, local: &str) -> bool {
        same(self.local(), local) && same(self.uri(), uri)
    }

    /// An owned copy.
    pub fn to_name(self) -> Name {
        Name(Arc::new(Owned { text: self.text.into(), local: self.local, uri: self.uri, print: self.print }))
    }
}

impl PartialEq for NameRef<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.print == other.print
            && self.uri - self.local == other.uri - other.local
            && same(&self.text.as_bytes()[self.local..], &other.text.as_bytes()[other.local..])
    }
}

impl Eq for NameRef<'_> {}

impl Hash for NameRef<'_> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.text[self.local..].hash(state);
    }
}

impl Name {
    /// A name from its parts. An absent prefix or namespace is the empty string.
    pub fn new(prefix: &str, uri: &str, local: &str) -> Self {
        let mut text = EcoString::with_capacity(prefix.len() + 1 + local.len() + uri.len());
        if !prefix.is_empty() {
            text.push_str(prefix);
            text.push(':');
        }
        let start = text.len();
        text.push_str(local);
        text.push_str(uri);
        Self(Arc::new(Owned { text, local: start, uri: start + local.len(), print: fingerprint(local) }))
    }

    /// A name in no namespace.
    pub fn local_only(local: &str) -> Self {
        NameRef::local_only(local).to_name()
    }

    /// The borrowed form.
    #[inline]
    pub fn borrowed(&self) -> NameRef<'_> {
        NameRef { text: &self.0.text, local: self.0.local, uri: self.0.uri, print: self.0.print }
    }

    /// The prefix, or the empty string.
    #[inline]
    pub fn prefix(&self) -> &str {
        self.borrowed().prefix()
    }

    /// The namespace, or the empty string.
    #[inline]
    pub fn uri(&self) -> &str {
        self.borrowed().uri()
    }

    /// The local part.
    #[inline]
    pub fn local(&self) -> &str {
        self.borrowed().local()
    }

    /// `prefix:local`, or `local`.
    #[inline]
    pub fn lexical(&self) -> &str {
        self.borrowed().lexical()
    }

    /// The name as `Q{uri}local`.
    pub fn eqname(&self) -> String {
        format!("Q{{{}}}{}", self.uri(), self.local())
    }

    /// Whether this is the name `local` in the namespace `uri`.
    pub fn is(&self, uri: &str, local: &str) -> bool {
        self.borrowed().is(uri, local)
    }
}

impl PartialEq for Name {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0) || self.borrowed() == other.borrowed()
    }
}

impl Eq for Name {}

impl Hash for Name {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.borrowed().hash(state);
    }
}

impl Ord for Name {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.uri(), self.local()).cmp(&(other.uri(), other.local()))
    }
}

impl PartialOrd for Name {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.lexical())
    }
}

impl fmt::Debug for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.uri() {
            "" => f.write_str(self.lexical()),
            uri => write!(f, "Q{{{uri}}}{}", self.lexical()),
        }
    }
}

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        (self.prefix(), self.uri(), self.local()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Name {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (prefix, uri, local) = <(String, String, String)>::deserialize(deserializer)?;
        Ok(Self::new(&prefix, &uri, &local))
    }
}
