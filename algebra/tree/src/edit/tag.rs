//! The start tag of an element after edits to its name and attributes.

use foldhash::{HashMap, HashSet};

use super::changes::AllChanges;
use crate::{ANY, Document, Name, Node, NodeId, TreeError};

pub(super) struct StartTag<'a> {
    pub name: Name,
    pub namespaces: Vec<(String, String)>,
    pub attributes: Vec<(Name, &'a str)>,
}

/// `undeclare` says that the element's parent gains a default namespace, which it must not inherit.
pub(super) fn start_tag<'a>(
    doc: &'a Document,
    id: NodeId,
    all: &AllChanges<'a>,
    undeclare: bool,
) -> Result<StartTag<'a>, TreeError> {
    let own = all.get(id)?;
    let copied = |node: &'a Node| (node.doc.name_ref(node.id).to_name(), node.doc.value(node.id));
    let mut attributes = Vec::new();
    for old in doc.attributes(id, &ANY) {
        let changes = all.get(old)?;
        if let Some(nodes) = changes.replace {
            attributes.extend(nodes.iter().map(copied));
        } else if !changes.delete {
            let name = changes.name.cloned().unwrap_or_else(|| doc.name_ref(old).to_name());
            attributes.push((name, changes.value.unwrap_or(doc.value(old))));
        }
    }
    attributes.extend(own.attributes.iter().copied().map(copied));

    let mut scope = Scope { old: doc.in_scope_namespaces(id).into_iter().collect(), ..Scope::default() };
    if let Some(name) = own.name {
        scope.bind(name)?;
    }
    for (name, _) in attributes.iter().filter(|(name, _)| !name.prefix().is_empty()) {
        scope.bind(name)?;
    }
    let mut seen = HashSet::default();
    for (name, _) in &mut attributes {
        if name.prefix().is_empty() && !name.uri().is_empty() {
            *name = scope.prefixed(name);
        }
        if !seen.insert(name.clone()) {
            return Err(TreeError::DuplicateAttribute(name.clone()));
        }
    }

    let kept = doc.declared_namespaces(id).filter(|(prefix, _)| scope.added(prefix).is_none());
    let mut namespaces: Vec<(String, String)> =
        kept.map(|(prefix, uri)| (prefix.into(), uri.into())).collect();
    namespaces.extend(scope.new);
    if undeclare && namespaces.iter().all(|(prefix, _)| !prefix.is_empty()) {
        namespaces.push(Default::default());
    }
    let name = own.name.cloned().unwrap_or_else(|| doc.name_ref(id).to_name());
    Ok(StartTag { name, namespaces, attributes })
}

/// The namespaces that were in scope on an element, and those that its new names add.
#[derive(Default)]
struct Scope<'a> {
    old: HashMap<&'a str, &'a str>,
    new: Vec<(String, String)>,
    /// Where each prefix is in `new`.
    places: HashMap<String, usize>,
}

impl Scope<'_> {
    fn added(&self, prefix: &str) -> Option<&str> {
        self.places.get(prefix).map(|&place| self.new[place].1.as_str())
    }

    fn bind(&mut self, name: &Name) -> Result<(), TreeError> {
        let (prefix, uri) = (name.prefix(), name.uri());
        match (self.old.get(prefix), self.added(prefix)) {
            (Some(&old), _) if old != uri => return Err(TreeError::PrefixInUse(name.clone())),
            (_, Some(added)) if added != uri => return Err(TreeError::PrefixClash(name.clone())),
            (None, None) if !uri.is_empty() && prefix != "xml" => {
                self.places.insert(prefix.into(), self.new.len());
                self.new.push((prefix.into(), uri.into()));
            }
            _ => {}
        }
        Ok(())
    }

    /// An attribute in a namespace needs a prefix: this gives it the first that can be bound.
    fn prefixed(&mut self, name: &Name) -> Name {
        if name.uri() == crate::XML_NAMESPACE {
            return Name::new("xml", name.uri(), name.local());
        }
        let mut candidates =
            (1..).map(|number: u64| Name::new(&format!("ns_{number}"), name.uri(), name.local()));
        candidates.find(|candidate| self.bind(candidate).is_ok()).unwrap_or_else(|| name.clone())
    }
}
