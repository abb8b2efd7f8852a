//! Namespace fix-up: makes the declarations of a stream of events agree with its names.

use ecow::EcoString;
use smallvec::SmallVec;

use crate::name::same;
use crate::{Document, Name, NodeId, Sink};

struct Binding {
    prefix: EcoString,
    uri: EcoString,
    /// The number of elements open when it was declared.
    depth: usize,
}

/// A [`Sink`] that adds missing declarations, drops redundant ones, and gives an attribute another
/// prefix when its own is taken. Send an element's namespaces before its attributes.
pub struct Fixup<S> {
    inner: S,
    /// The declarations in scope, outermost first.
    scope: Vec<Binding>,
    /// The prefixes whose meaning the open start tag relies on, other than the default.
    used: SmallVec<[EcoString; 2]>,
    default_used: bool,
    depth: usize,
    conflict: Option<EcoString>,
}

impl<S: Sink> Fixup<S> {
    pub fn new(inner: S) -> Self {
        Self::within(inner, &[])
    }

    /// For content that will stand where these namespaces are already in scope.
    pub fn within(inner: S, namespaces: &[(&str, &str)]) -> Self {
        let outer =
            |&(prefix, uri): &(&str, &str)| Binding { prefix: prefix.into(), uri: uri.into(), depth: 0 };
        let scope = namespaces.iter().map(outer).collect();
        Self { inner, scope, used: SmallVec::new(), default_used: false, depth: 0, conflict: None }
    }

    /// The sink that receives the events.
    pub fn get_mut(&mut self) -> &mut S {
        &mut self.inner
    }

    /// Gives the sink back.
    pub fn into_inner(self) -> S {
        self.inner
    }

    /// The first prefix that a `namespace` event tried to bind although its start tag already gave it
    /// another meaning. That declaration was dropped.
    pub fn take_conflict(&mut self) -> Option<EcoString> {
        self.conflict.take()
    }

    /// The prefixes declared here, outermost first. One that is declared again is repeated.
    pub fn prefixes(&self) -> impl Iterator<Item = &str> {
        self.scope.iter().map(|binding| binding.prefix.as_str())
    }

    /// The namespace that a prefix is bound to here, or the empty string.
    #[inline]
    pub fn resolve(&self, prefix: &str) -> &str {
        match self.scope.iter().rfind(|binding| same(&*binding.prefix, prefix)) {
            Some(binding) => &binding.uri,
            None if prefix == "xml" => crate::XML_NAMESPACE,
            None => "",
        }
    }

    /// Makes a prefix mean `uri` on the open start tag, unless it already means something else there.
    #[inline]
    fn bind(&mut self, prefix: &str, uri: &str) -> bool {
        let used =
            if prefix.is_empty() { self.default_used } else { self.used.iter().any(|used| used == prefix) };
        if !same(self.resolve(prefix), uri) {
            if used {
                return false;
            }
            self.scope.push(Binding { prefix: prefix.into(), uri: uri.into(), depth: self.depth });
            self.inner.namespace(prefix, uri);
        }
        if prefix.is_empty() {
            self.default_used = true;
        } else if !used {
            self.used.push(prefix.into());
        }
        true
    }

    /// A prefix for an attribute that cannot keep its own: one in scope, or else a new one.
    fn other_prefix(&self, name: &Name) -> String {
        if name.uri() == crate::XML_NAMESPACE {
            return "xml".into();
        }
        let usable = |prefix: &&str| !prefix.is_empty() && self.resolve(prefix) == name.uri();
        if let Some(prefix) = self.scope.iter().rev().map(|binding| binding.prefix.as_str()).find(usable) {
            return prefix.into();
        }
        let stem = if name.prefix().is_empty() { "ns" } else { name.prefix() };
        let mut candidates = (1..).map(|number: u64| format!("{stem}_{number}"));
        candidates.find(|prefix| self.resolve(prefix).is_empty()).unwrap_or_default()
    }
}

impl<S: Sink> Sink for Fixup<S> {
    #[inline]
    fn start_element(&mut self, name: &Name) {
        self.inner.start_element(name);
        self.depth += 1;
        self.used.clear();
        self.default_used = false;
        self.bind(name.prefix(), name.uri());
    }

    fn namespace(&mut self, prefix: &str, uri: &str) {
        if self.depth == 0 {
            self.inner.namespace(prefix, uri);
        } else if (prefix.is_empty() || !uri.is_empty()) && !self.bind(prefix, uri) {
            // XML 1.0 cannot undeclare a prefix, so such an event is dropped and is no conflict.
            self.conflict.get_or_insert_with(|| prefix.into());
        }
    }

    #[inline]
    fn attribute(&mut self, name: &Name, value: &str) {
        let (prefix, uri) = (name.prefix(), name.uri());
        if uri.is_empty() || self.depth == 0 || (!prefix.is_empty() && self.bind(prefix, uri)) {
            return self.inner.attribute(name, value);
        }
        let prefix = self.other_prefix(name);
        self.bind(&prefix, uri);
        self.inner.attribute(&Name::new(&prefix, uri, name.local()), value);
    }

    #[inline]
    fn text(&mut self, text: &str) {
        self.inner.text(text);
    }

    fn comment(&mut self, text: &str) {
        self.inner.comment(text);
    }

    fn pi(&mut self, target: &str, data: &str) {
        self.inner.pi(target, data);
    }

    #[inline]
    fn end_element(&mut self) {
        while self.scope.pop_if(|binding| binding.depth == self.depth.max(1)).is_some() {}
        self.depth = self.depth.saturating_sub(1);
        self.inner.end_element();
    }

    fn copy_element(&mut self, doc: &Document, id: NodeId, namespaces: &[(&str, &str)]) {
        let missing = namespaces.iter().copied().filter(|&(prefix, uri)| self.resolve(prefix) != uri);
        let mut missing: SmallVec<[_; 4]> = missing.collect();
        // Unprefixed names in the copy are in no namespace, and must stay so.
        if !self.resolve("").is_empty() && namespaces.iter().all(|(prefix, _)| !prefix.is_empty()) {
            missing.push(("", ""));
        }
        self.inner.copy_element(doc, id, &missing);
    }
}
