//! Node tests, compiled so that most rows are rejected by one comparison.

use ecow::EcoString;

use crate::name::{KIND_BITS, fingerprint, same};
use crate::page::Page;
use crate::{Kind, Name};

/// Up to this many rows, testing each is cheaper than finding the test's tag in the page.
pub(crate) const FEW_ROWS: usize = 6;

/// A set of kinds, and optionally a namespace and a local name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Test {
    pub(crate) kinds: u8,
    print: u32,
    /// The bits of a fingerprint that must equal `print`.
    mask: u32,
    uri: Option<EcoString>,
    local: Option<EcoString>,
    /// If set, a node must pass one of these instead.
    either: Option<Box<[Test]>>,
}

/// The test that every node passes.
pub static ANY: Test = Test::any();

/// The test that elements pass.
pub static ELEMENTS: Test = Test::kind(Kind::Element);

impl Test {
    /// Every node.
    pub const fn any() -> Self {
        Self { kinds: 0x7f, print: 0, mask: 0, uri: None, local: None, either: None }
    }

    /// Every node of one kind.
    pub const fn kind(kind: Kind) -> Self {
        Self { kinds: kind.bit(), print: 0, mask: 0, uri: None, local: None, either: None }
    }

    /// Every node of any of these kinds.
    pub fn kinds(kinds: &[Kind]) -> Self {
        Self { kinds: kinds.iter().fold(0, |set, kind| set | kind.bit()), ..Self::any() }
    }

    /// Nodes of one kind. `None` is a wildcard, and `Some("")` as `uri` is no namespace.
    pub fn new(kind: Kind, uri: Option<&str>, local: Option<&str>) -> Self {
        Self {
            kinds: kind.bit(),
            print: local.map_or(0, fingerprint),
            mask: if local.is_some() { !KIND_BITS } else { 0 },
            uri: uri.map(Into::into),
            local: local.map(Into::into),
            either: None,
        }
    }

    /// Nodes that pass any of these tests. It asks for no one namespace or local name.
    pub fn either(tests: Vec<Self>) -> Self {
        let kinds = tests.iter().fold(0, |set, test| set | test.kinds);
        Self { kinds, either: Some(tests.into()), ..Self::any() }
    }

    /// Nodes of one kind with exactly this name.
    pub fn named(kind: Kind, name: &Name) -> Self {
        Self::new(kind, Some(name.uri()), Some(name.local()))
    }

    /// Elements with exactly this name.
    pub fn element(uri: &str, local: &str) -> Self {
        Self::new(Kind::Element, Some(uri), Some(local))
    }

    /// Attributes with exactly this name.
    pub fn attribute(uri: &str, local: &str) -> Self {
        Self::new(Kind::Attribute, Some(uri), Some(local))
    }

    /// Whether nodes of this kind can pass.
    pub fn admits(&self, kind: Kind) -> bool {
        self.kinds & kind.bit() != 0
    }

    /// The namespace asked for, unless it is a wildcard.
    pub fn uri(&self) -> Option<&str> {
        self.uri.as_deref()
    }

    /// The local name asked for, unless it is a wildcard.
    pub fn local(&self) -> Option<&str> {
        self.local.as_deref()
    }

    /// Whether rows with this tag pass, and are of one of `kinds`.
    #[inline(always)]
    pub(crate) fn accepts(&self, kinds: u8, page: &Page, tag: u8) -> bool {
        self.accepts_print(kinds, page.print(tag)) && self.accepts_name(page, tag)
    }

    /// The tags of a page that pass, and are of one of `kinds`.
    #[inline]
    pub(crate) fn tags<'a>(&'a self, kinds: u8, page: &'a Page) -> impl Iterator<Item = u8> + 'a {
        page.prints()
            .enumerate()
            .filter(move |&(tag, print)| {
                self.accepts_print(kinds, print) && self.accepts_name(page, tag as u8)
            })
            .map(|(tag, _)| tag as u8)
    }

    /// The one tag of a page that can pass, or `NO_TAG`; `None` if there may be several.
    /// Its name is still to be confirmed.
    #[inline(always)]
    pub(crate) fn candidate(&self, kinds: u8, page: &Page) -> Option<u8> {
        let kinds = self.kinds & kinds;
        let has_one_print = self.mask != 0 || kinds & (Kind::Text.bit() | Kind::Comment.bit()) != 0;
        if kinds.is_power_of_two() && has_one_print {
            page.only_tag(self.print | kinds.trailing_zeros())
        } else {
            None
        }
    }

    #[inline(always)]
    fn accepts_print(&self, kinds: u8, print: u32) -> bool {
        print & self.mask == self.print && (self.kinds & kinds) >> (print & KIND_BITS) & 1 != 0
    }

    /// Fingerprints only rule names out: a match is always confirmed on the text.
    #[inline(always)]
    pub(crate) fn accepts_name(&self, page: &Page, tag: u8) -> bool {
        (self.local.is_none() && self.uri.is_none() && self.either.is_none()) || self.confirm(page, tag)
    }

    #[inline]
    fn confirm(&self, page: &Page, tag: u8) -> bool {
        let name = page.name(tag);
        match (&self.local, &self.uri) {
            (Some(local), Some(uri)) if name.is_bare() => same(name.text, local.as_str()) && uri.is_empty(),
            _ => self.confirm_parts(page, tag),
        }
    }

    #[inline(never)]
    fn confirm_parts(&self, page: &Page, tag: u8) -> bool {
        if let Some(tests) = &self.either {
            return tests.iter().any(|test| test.accepts(u8::MAX, page, tag));
        }
        let name = page.name(tag);
        let (local, uri) = name.text.as_bytes()[name.local..].split_at(name.uri - name.local);
        self.local.as_ref().is_none_or(|wanted| same(wanted.as_bytes(), local))
            && self.uri.as_ref().is_none_or(|wanted| same(wanted.as_bytes(), uri))
    }
}
