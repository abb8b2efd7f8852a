//! The kind and name that a node of a pattern asks for.

use std::fmt;

use axml_tree::{Kind, Name, Test};
use axml_xdm::{NodeTest, Str};
use serde::{Deserialize, Serialize};

const KINDS: [Kind; 6] =
    [Kind::Document, Kind::Element, Kind::Attribute, Kind::Text, Kind::Comment, Kind::Pi];

/// A set of node kinds, and perhaps a namespace and a local name.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Label {
    kinds: u8,
    uri: Option<Str>,
    local: Option<Str>,
}

fn bit(kind: Kind) -> u8 {
    1 << kind as u8
}

impl Label {
    /// Any node of these kinds.
    pub fn of(kinds: &[Kind]) -> Self {
        Self { kinds: kinds.iter().fold(0, |set, &kind| set | bit(kind)), uri: None, local: None }
    }

    /// Any node but a namespace node.
    pub fn any() -> Self {
        Self::of(&KINDS)
    }

    /// Any node on the child axis.
    pub fn content() -> Self {
        Self::of(&[Kind::Element, Kind::Text, Kind::Comment, Kind::Pi])
    }

    /// Any node that can have children.
    pub fn parent() -> Self {
        Self::of(&[Kind::Document, Kind::Element])
    }

    /// The nodes of a kind that have a name, or any name.
    pub fn named(kind: Kind, name: Option<&Name>) -> Self {
        let (uri, local) = name.map(|name| (name.uri().into(), name.local().into())).unzip();
        Self { kinds: bit(kind), uri, local }
    }

    /// A label of at least the nodes that pass a test.
    pub(crate) fn of_test(test: &NodeTest) -> Self {
        match test {
            NodeTest::Any => Self::any(),
            NodeTest::Document(_) => Self::of(&[Kind::Document]),
            NodeTest::Element(name, _) => Self::named(Kind::Element, name.as_ref()),
            NodeTest::Attribute(name, _) => Self::named(Kind::Attribute, name.as_ref()),
            NodeTest::Text => Self::of(&[Kind::Text]),
            NodeTest::Comment => Self::of(&[Kind::Comment]),
            NodeTest::Pi(_) => Self::of(&[Kind::Pi]),
            NodeTest::Namespace => Self::of(&[]),
            NodeTest::Wildcard { attribute, uri, local } => {
                let kinds = bit(if *attribute { Kind::Attribute } else { Kind::Element });
                Self { kinds, uri: uri.clone(), local: local.clone() }
            }
        }
    }

    /// Whether no node has it.
    pub fn is_empty(&self) -> bool {
        self.kinds == 0
    }

    /// Whether a node of this kind can have it.
    pub fn allows(&self, kind: Kind) -> bool {
        self.kinds & bit(kind) != 0
    }

    /// The namespace, if it asks for one.
    pub fn uri(&self) -> Option<&str> {
        self.uri.as_deref()
    }

    /// The local name, if it asks for one.
    pub fn local(&self) -> Option<&str> {
        self.local.as_deref()
    }

    /// Whether it asks for one name.
    pub fn is_exact(&self) -> bool {
        self.uri.is_some() && self.local.is_some()
    }

    /// The nodes that have both labels.
    pub fn intersect(&self, other: &Self) -> Self {
        let clash = |a: &Option<Str>, b: &Option<Str>| a.is_some() && b.is_some() && a != b;
        let kinds = self.kinds & other.kinds;
        if kinds == 0 || clash(&self.uri, &other.uri) || clash(&self.local, &other.local) {
            return Self::of(&[]);
        }
        let either = |a: &Option<Str>, b: &Option<Str>| a.as_ref().or(b.as_ref()).cloned();
        Self { kinds, uri: either(&self.uri, &other.uri), local: either(&self.local, &other.local) }
    }

    /// Whether every node with the other label has this one.
    pub fn contains(&self, other: &Self) -> bool {
        self.intersect(other) == *other
    }

    /// The same test, compiled.
    pub(crate) fn test(&self) -> Test {
        let kinds: Vec<Kind> = KINDS.into_iter().filter(|&kind| self.allows(kind)).collect();
        match kinds[..] {
            [kind] => Test::new(kind, self.uri.as_deref(), self.local()),
            _ => Test::kinds(&kinds),
        }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut kinds = KINDS.into_iter().filter(|&kind| self.allows(kind));
        let sigil = match (kinds.next(), kinds.next()) {
            (Some(Kind::Element), None) | (Some(Kind::Document), Some(Kind::Element))
                if !self.allows(Kind::Text) =>
            {
                ""
            }
            (Some(Kind::Attribute), None) => "@",
            (Some(Kind::Document), None) => return f.write_str("document-node()"),
            (Some(Kind::Text), None) => return f.write_str("text()"),
            (Some(Kind::Comment), None) => return f.write_str("comment()"),
            (Some(Kind::Pi), None) => return f.write_str("processing-instruction()"),
            _ => return f.write_str("node()"),
        };
        match (self.uri.as_deref(), self.local()) {
            (None, None) => write!(f, "{sigil}*"),
            (None, Some(local)) => write!(f, "{sigil}*:{local}"),
            (Some(""), Some(local)) => write!(f, "{sigil}{local}"),
            (Some(uri), local) => write!(f, "{sigil}Q{{{uri}}}{}", local.unwrap_or("*")),
        }
    }
}
