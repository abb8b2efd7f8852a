//! Checks attributes against their declarations. No call can change the outcome.

use axml_tree::{ANY, Document, NodeId};
use axml_xdm::{lexical, quoted};
use foldhash::{HashMap, HashSet};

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

/// The attributes declared for one element.
#[derive(Default)]
pub struct Attributes {
    by_name: HashMap<String, Attribute>,
    /// In the order declared, and without namespace declarations.
    required: Vec<String>,
}

impl Attributes {
    /// Of two declarations of one name, the first counts.
    pub fn declare(&mut self, attribute: Attribute) {
        if self.by_name.contains_key(&attribute.name) {
            return;
        }
        if attribute.required && attribute.name.split(':').next() != Some("xmlns") {
            self.required.push(attribute.name.clone());
        }
        self.by_name.insert(attribute.name.clone(), attribute);
    }

    /// The first fault in an element's attributes.
    pub fn check(&self, doc: &Document, element: NodeId, ids: &mut Ids) -> Result<(), String> {
        let mut present = HashSet::default();
        for id in doc.attributes(element, &ANY) {
            let (name, value) = (doc.name_ref(id).to_name().to_string(), doc.value(id));
            let attribute =
                self.by_name.get(&name).ok_or_else(|| format!("the attribute {name} is not declared"))?;
            let wanted = |wanted| format!("the attribute {name} is {}, and must be {wanted}", quoted(value));
            attribute.admit(value, element, ids).map_err(wanted)?;
            present.extend(attribute.required.then_some(name));
        }
        let missing = self.required.iter().find(|&name| !present.contains(name));
        missing.map_or(Ok(()), |name| Err(format!("the attribute {name} is missing")))
    }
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
