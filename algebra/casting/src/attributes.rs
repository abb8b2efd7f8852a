//! Checks attributes against their declarations. No call can change the outcome.

use axml_tree::{ANY, Document, NodeId};
use axml_xdm::{lexical, quoted};
use foldhash::HashSet;

pub struct Attribute {
    pub name: String,
    pub values: Values,
    pub required: bool,
    pub fixed: Option<String>,
}

pub enum Values {
    Text,
    Id,
    References { several: bool },
    Tokens { several: bool },
    OneOf(Vec<String>),
}

/// The IDs met so far, and the references to them with their elements.
#[derive(Default)]
pub struct Ids {
    known: HashSet<String>,
    references: Vec<(NodeId, String)>,
}

impl Ids {
    pub fn dangling(&self) -> impl Iterator<Item = &(NodeId, String)> {
        self.references.iter().filter(|(_, id)| !self.known.contains(id))
    }
}

/// The first fault in an element's attributes.
pub fn check(declared: &[Attribute], doc: &Document, element: NodeId, ids: &mut Ids) -> Result<(), String> {
    let present: Vec<_> = doc
        .attributes(element, &ANY)
        .map(|id| (doc.name_ref(id).to_name().to_string(), doc.value(id)))
        .collect();
    for (name, value) in &present {
        let attribute = declared.iter().find(|attribute| attribute.name == *name);
        let attribute = attribute.ok_or_else(|| format!("the attribute {name} is not declared"))?;
        let wanted = |wanted| format!("the attribute {name} is {}, and must be {wanted}", quoted(value));
        attribute.admit(value, element, ids).map_err(wanted)?;
    }
    let is_missing = |attribute: &&Attribute| {
        attribute.required
            && attribute.name.split(':').next() != Some("xmlns")
            && present.iter().all(|(name, _)| *name != attribute.name)
    };
    declared
        .iter()
        .find(is_missing)
        .map_or(Ok(()), |missing| Err(format!("the attribute {} is missing", missing.name)))
}

impl Attribute {
    /// An error says what the value must be.
    fn admit(&self, value: &str, element: NodeId, ids: &mut Ids) -> Result<(), String> {
        let words: Vec<_> = value.split_ascii_whitespace().collect();
        let all = |several: bool, fits: &dyn Fn(&str) -> bool| {
            (words.len() == 1 || several && !words.is_empty()) && words.iter().all(|word| fits(word))
        };
        match (&self.values, &self.fixed) {
            (Values::Text, Some(fixed)) if fixed != value => Err(quoted(fixed)),
            (_, Some(fixed)) if fixed.split_ascii_whitespace().ne(words.iter().copied()) => {
                Err(quoted(fixed))
            }
            (Values::Id, _) if !all(false, &lexical::is_name) || !ids.known.insert(words[0].into()) => {
                Err("a name that no other element has as its ID".into())
            }
            (Values::References { several }, _) if !all(*several, &lexical::is_name) => {
                Err("the name of an ID".into())
            }
            (Values::References { .. }, _) => {
                ids.references.extend(words.iter().map(|&word| (element, word.into())));
                Ok(())
            }
            (Values::Tokens { several }, _) if !all(*several, &lexical::is_nmtoken) => {
                Err("a name token".into())
            }
            (Values::OneOf(allowed), _) if !all(false, &|word| allowed.iter().any(|one| one == word)) => {
                Err(format!("one of {}", allowed.join(", ")))
            }
            _ => Ok(()),
        }
    }
}
