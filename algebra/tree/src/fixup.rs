//! Namespace fix-up: makes the declarations of a stream of events agree with its names.

use ecow::EcoString;
use foldhash::HashMap;
use smallvec::SmallVec;

use crate::name::same;
use crate::{Document, Name, NodeId, Sink};

/// Up to this many prefixes are searched in turn, and more through a hash table.
const FEW_PREFIXES: usize = 16;

struct Binding {
    prefix: EcoString,
    uri: EcoString,
    /// The number of elements open when it was declared.
    depth: usize,
    /// The binding of the same prefix that this one hides.
    hides: Option<usize>,
    /// The last start tag that relied on it.
    used_by: u64,
}

/// The declarations in scope, outermost first.
#[derive(Default)]
struct Scope {
    bindings: Vec<Binding>,
    /// The innermost binding of each prefix among those past the first few.
    later: Option<HashMap<EcoString, usize>>,
}

impl Scope {
    #[inline]
    fn find(&self, prefix: &str) -> Option<usize> {
        let first = &self.bindings[..self.bindings.len().min(FEW_PREFIXES)];
        let later = self.later.as_ref().and_then(|later| later.get(prefix).copied());
        later.or_else(|| first.iter().rposition(|binding| same(&*binding.prefix, prefix)))
    }

    fn push(&mut self, prefix: &str, uri: &str, depth: usize, used_by: u64) {
        let (prefix, at) = (EcoString::from(prefix), self.bindings.len());
        let hides = if at < FEW_PREFIXES {
            None
        } else {
            self.later.get_or_insert_default().insert(prefix.clone(), at)
        };
        self.bindings.push(Binding { prefix, uri: uri.into(), depth, hides, used_by });
    }

    /// Ends the declarations of the element at this depth.
    #[inline]
    fn leave(&mut self, depth: usize) {
        while let Some(Binding { prefix, hides, .. }) = self.bindings.pop_if(|binding| binding.depth == depth)
        {
            match (&mut self.later, hides) {
                (Some(later), Some(hidden)) => drop(later.insert(prefix, hidden)),
                (Some(later), None) => drop(later.remove(&prefix)),
                (None, _) => {}
            }
        }
    }
}

/// A [`Sink`] that adds missing declarations, drops redundant ones, and gives an attribute another
/// prefix when its own is taken. Send an element's namespaces before its attributes.
pub struct Fixup<S> {
    inner: S,
    scope: Scope,
    /// Counts start tags.
    tag: u64,
    /// The prefixes that the open start tag relies on although nothing declares them, such as `xml`.
    used_unbound: SmallVec<[EcoString; 2]>,
    /// The same for the empty prefix, which nearly every tag has.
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
        let mut scope = Scope::default();
        namespaces.iter().for_each(|(prefix, uri)| scope.push(prefix, uri, 0, 0));
        Self {
            inner,
            scope,
            tag: 0,
            used_unbound: SmallVec::new(),
            default_used: false,
            depth: 0,
            conflict: None,
        }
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

    /// The prefixes declared here and their namespaces, outermost first. One that is declared again is repeated.
    pub fn bindings(&self) -> impl DoubleEndedIterator<Item = (&str, &str)> {
        self.scope.bindings.iter().map(|binding| (binding.prefix.as_str(), binding.uri.as_str()))
    }

    /// The namespace that a prefix is bound to here, or the empty string.
    #[inline]
    pub fn resolve(&self, prefix: &str) -> &str {
        self.meaning(prefix, self.scope.find(prefix))
    }

    #[inline]
    fn meaning(&self, prefix: &str, binding: Option<usize>) -> &str {
        match binding {
            Some(at) => &self.scope.bindings[at].uri,
            None if prefix == "xml" => crate::XML_NAMESPACE,
            None => "",
        }
    }

    /// Makes a prefix mean `uri` on the open start tag, unless it already means something else there.
    #[inline]
    fn bind(&mut self, prefix: &str, uri: &str) -> bool {
        let binding = self.scope.find(prefix);
        let used = match binding {
            Some(at) => self.scope.bindings[at].used_by == self.tag,
            None if prefix.is_empty() => self.default_used,
            None => self.used_unbound.iter().any(|used| used == prefix),
        };
        let holds = same(self.meaning(prefix, binding), uri);
        match binding {
            _ if used => return holds,
            _ if !holds => {
                self.scope.push(prefix, uri, self.depth, self.tag);
                self.inner.namespace(prefix, uri);
            }
            Some(at) => self.scope.bindings[at].used_by = self.tag,
            None if prefix.is_empty() => self.default_used = true,
            None => self.used_unbound.push(prefix.into()),
        }
        true
    }

    /// A prefix for an attribute that cannot keep its own: one in scope, or else a new one.
    fn other_prefix(&self, name: &Name) -> String {
        if name.uri() == crate::XML_NAMESPACE {
            return "xml".into();
        }
        let usable = |prefix: &&str| !prefix.is_empty() && self.resolve(prefix) == name.uri();
        if let Some(prefix) = self.bindings().rev().map(|(prefix, _)| prefix).find(usable) {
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
        self.tag += 1;
        self.used_unbound.clear();
        self.default_used = self.scope.bindings.is_empty() && name.borrowed().is_bare();
        if !self.default_used {
            self.bind(name.prefix(), name.uri());
        }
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
        if name.borrowed().is_bare() {
            return self.inner.attribute(name, value);
        }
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
        self.scope.leave(self.depth.max(1));
        self.depth = self.depth.saturating_sub(1);
        self.inner.end_element();
    }

    fn takes_xml(&self) -> bool {
        self.inner.takes_xml()
    }

    fn xml(&mut self, elements: &[u8]) {
        self.inner.xml(elements);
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
