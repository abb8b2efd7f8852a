//! Sequence types: matching, subtyping and printing.

use std::fmt;
use std::sync::Arc;

use axml_tree::{Document, Kind, Name, NodeId};

use crate::{AtomicType, Item, Sequence, Str, ns};

/// A type of sequences.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SequenceType {
    /// The type of each item.
    pub item: ItemType,
    /// How many items there may be.
    pub occurrence: Occurrence,
}

/// How many items a sequence type allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Occurrence {
    /// `empty-sequence()`
    Zero,
    /// No indicator.
    One,
    /// `?`
    ZeroOrOne,
    /// `*`
    ZeroOrMore,
    /// `+`
    OneOrMore,
}

/// A type of items.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum ItemType {
    /// `item()`
    Item,
    /// An atomic or union type.
    Atomic(AtomicType),
    /// A kind test.
    Node(NodeTest),
    /// `function(*)`
    AnyFunction,
    /// `function(...) as ...`
    Function(Arc<Signature>),
    /// `map(*)`
    AnyMap,
    /// `map(K, V)`
    Map(AtomicType, Box<SequenceType>),
    /// `array(*)`
    AnyArray,
    /// `array(T)`
    Array(Box<SequenceType>),
}

/// A kind test.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum NodeTest {
    /// `node()`
    Any,
    /// `document-node()`, perhaps with the test of its element.
    Document(Option<Box<NodeTest>>),
    /// `element(name, type)`
    Element(Option<Name>, Option<Name>),
    /// `attribute(name, type)`
    Attribute(Option<Name>, Option<Name>),
    /// `text()`
    Text,
    /// `comment()`
    Comment,
    /// `processing-instruction(target)`
    Pi(Option<Str>),
    /// `namespace-node()`
    Namespace,
    /// `p:*` or `*:a`, for elements or else attributes. Only an axis step has one.
    Wildcard { attribute: bool, uri: Option<Str>, local: Option<Str> },
}

/// The types of a function's parameters and result.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Signature {
    /// One type a parameter.
    pub params: Vec<SequenceType>,
    /// The result's type.
    pub result: SequenceType,
}

impl Occurrence {
    /// Whether a sequence may have this many items.
    #[inline]
    pub fn allows(self, len: usize) -> bool {
        match self {
            Self::Zero => len == 0,
            Self::One => len == 1,
            Self::ZeroOrOne => len <= 1,
            Self::ZeroOrMore => true,
            Self::OneOrMore => len >= 1,
        }
    }
}

impl SequenceType {
    /// `item()*`
    pub const ANY: Self = Self::new(ItemType::Item, Occurrence::ZeroOrMore);
    /// `empty-sequence()`
    pub const EMPTY: Self = Self::new(ItemType::Item, Occurrence::Zero);
    /// `xs:integer`
    pub const INTEGER: Self = Self::atomic(AtomicType::Integer, Occurrence::One);

    /// The type of so many such items.
    pub const fn new(item: ItemType, occurrence: Occurrence) -> Self {
        Self { item, occurrence }
    }

    /// The type of so many such atomic values.
    pub const fn atomic(kind: AtomicType, occurrence: Occurrence) -> Self {
        Self::new(ItemType::Atomic(kind), occurrence)
    }

    /// Whether this is `item()*`, which needs no check.
    #[inline]
    pub fn is_any(&self) -> bool {
        matches!((&self.item, self.occurrence), (ItemType::Item, Occurrence::ZeroOrMore))
    }

    /// `instance of`
    #[inline]
    pub fn matches(&self, value: &Sequence) -> bool {
        self.occurrence.allows(value.len())
            && match (&self.item, value.as_slice()) {
                (ItemType::Item, _) => true,
                (kind, Some(items)) => items.iter().all(|item| kind.matches(item)),
                (kind, None) => kind.matches(&0_i64.into()),
            }
    }

    /// Whether every sequence of this type is one of `other`.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        let has_items =
            self.occurrence != Occurrence::Zero && self.item != ItemType::Atomic(AtomicType::Error);
        let mut lengths = (0..=if has_items { 2 } else { 0 }).filter(|&len| self.occurrence.allows(len));
        lengths.all(|len| other.occurrence.allows(len))
            && (!has_items || self.item.is_subtype_of(&other.item))
    }

    fn or_empty(&self) -> Self {
        let occurrence = match self.occurrence {
            Occurrence::One => Occurrence::ZeroOrOne,
            Occurrence::OneOrMore => Occurrence::ZeroOrMore,
            other => other,
        };
        Self::new(self.item.clone(), occurrence)
    }
}

impl ItemType {
    /// Whether the item is of this type.
    #[inline]
    pub fn matches(&self, item: &Item) -> bool {
        match (self, item) {
            (Self::Item, _) | (Self::Node(NodeTest::Any), Item::Node(_)) => true,
            (Self::Atomic(kind), Item::Atomic(atomic)) => atomic.kind().is_subtype_of(*kind),
            (Self::Node(test), Item::Node(node)) => test.matches(&node.doc, node.id),
            (_, Item::Node(_) | Item::Atomic(_)) => false,
            _ => self.matches_function(item),
        }
    }

    fn matches_function(&self, item: &Item) -> bool {
        match (self, item) {
            (Self::AnyFunction, _) | (Self::AnyMap, Item::Map(_)) | (Self::AnyArray, Item::Array(_)) => true,
            (Self::Map(keys, values), Item::Map(map)) => {
                map.iter().all(|(key, value)| key.kind().is_subtype_of(*keys) && values.matches(value))
            }
            (Self::Array(members), Item::Array(array)) => array.iter().all(|member| members.matches(member)),
            (Self::Function(wanted), Item::Function(function)) => function.signature().is_subtype_of(wanted),
            (Self::Function(wanted), Item::Map(map)) => {
                wanted.takes_only(AtomicType::AnyAtomic)
                    && wanted.result.occurrence.allows(0)
                    && map.iter().all(|(_, value)| wanted.result.matches(value))
            }
            (Self::Function(wanted), Item::Array(array)) => {
                wanted.takes_only(AtomicType::Integer)
                    && array.iter().all(|member| wanted.result.matches(member))
            }
            _ => false,
        }
    }

    /// Whether every item of this type is one of `other`.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        let any = || Box::new(SequenceType::ANY);
        match (self, other) {
            (_, Self::Item) => true,
            (Self::Atomic(a), Self::Atomic(b)) => a.is_subtype_of(*b),
            (Self::Node(a), Self::Node(b)) => a.is_subtype_of(b),
            (Self::AnyMap, _) => Self::Map(AtomicType::AnyAtomic, any()).is_subtype_of(other),
            (Self::AnyArray, _) => Self::Array(any()).is_subtype_of(other),
            (Self::AnyFunction | Self::Function(_) | Self::Map(..) | Self::Array(_), Self::AnyFunction)
            | (Self::Map(..), Self::AnyMap)
            | (Self::Array(_), Self::AnyArray) => true,
            (Self::Function(a), Self::Function(b)) => a.is_subtype_of(b),
            (Self::Map(ka, va), Self::Map(kb, vb)) => ka.is_subtype_of(*kb) && va.is_subtype_of(vb),
            (Self::Array(a), Self::Array(b)) => a.is_subtype_of(b),
            (Self::Map(_, values), Self::Function(b)) => {
                b.takes_only(AtomicType::AnyAtomic) && values.or_empty().is_subtype_of(&b.result)
            }
            (Self::Array(members), Self::Function(b)) => {
                b.takes_only(AtomicType::Integer) && members.is_subtype_of(&b.result)
            }
            _ => false,
        }
    }
}

impl Signature {
    /// Whether a function of this signature can stand where one of `other` is wanted.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        self.params.len() == other.params.len()
            && self.result.is_subtype_of(&other.result)
            && other.params.iter().zip(&self.params).all(|(given, taken)| given.is_subtype_of(taken))
    }

    fn takes_only(&self, kind: AtomicType) -> bool {
        matches!(&self.params[..], [param] if param.is_subtype_of(&SequenceType::atomic(kind, Occurrence::One)))
    }
}

/// Whether the schema type with local name `derived` in `xs` is, or derives from, `base`.
fn derives(derived: &str, base: &Name) -> bool {
    base.uri() == ns::XS
        && match (AtomicType::from_local(derived), AtomicType::from_name(base)) {
            (Some(derived), Some(base)) => derived.is_subtype_of(base),
            (Some(_), None) if base.local() == "anySimpleType" => true,
            _ => base.local() == derived || base.local() == "anyType",
        }
}

impl NodeTest {
    /// Whether the node passes.
    pub fn matches(&self, doc: &Document, id: NodeId) -> bool {
        let named = |uri: &str, local: &str| doc.name_ref(id).is(uri, local);
        let passes = |name: &Option<Name>, kind: &Option<Name>, annotation: &str| {
            name.as_ref().is_none_or(|name| named(name.uri(), name.local()))
                && kind.as_ref().is_none_or(|kind| derives(annotation, kind))
        };
        match (self, doc.kind(id)) {
            (Self::Any, _)
            | (Self::Document(None), Kind::Document)
            | (Self::Text, Kind::Text)
            | (Self::Comment, Kind::Comment)
            | (Self::Namespace, Kind::Namespace) => true,
            (Self::Element(name, kind), Kind::Element) => passes(name, kind, "untyped"),
            (Self::Attribute(name, kind), Kind::Attribute) => passes(name, kind, "untypedAtomic"),
            (Self::Wildcard { attribute: false, uri, local }, Kind::Element)
            | (Self::Wildcard { attribute: true, uri, local }, Kind::Attribute) => {
                let name = doc.name_ref(id);
                uri.as_ref().is_none_or(|uri| uri == name.uri())
                    && local.as_ref().is_none_or(|local| local == name.local())
            }
            (Self::Pi(target), Kind::Pi) => target.as_ref().is_none_or(|target| named("", target)),
            (Self::Document(Some(test)), Kind::Document) => {
                let any = axml_tree::Test::any();
                let mut content =
                    doc.children(id, &any).filter(|&id| matches!(doc.kind(id), Kind::Element | Kind::Text));
                content.next().is_some_and(|root| test.matches(doc, root)) && content.next().is_none()
            }
            _ => false,
        }
    }

    /// Whether every node that passes this test passes `other`.
    pub fn is_subtype_of(&self, other: &Self) -> bool {
        match (self, other) {
            (_, Self::Any) | (Self::Document(_), Self::Document(None)) | (Self::Pi(_), Self::Pi(None)) => {
                true
            }
            (Self::Document(Some(a)), Self::Document(Some(b))) => a.is_subtype_of(b),
            (Self::Element(name_a, kind_a), Self::Element(name_b, kind_b))
            | (Self::Attribute(name_a, kind_a), Self::Attribute(name_b, kind_b)) => {
                (name_b.is_none() || name_a == name_b)
                    && kind_b
                        .as_ref()
                        .is_none_or(|base| derives(kind_a.as_ref().map_or("anyType", Name::local), base))
            }
            _ => self == other,
        }
    }
}

impl fmt::Display for SequenceType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let indicator = match self.occurrence {
            Occurrence::Zero => return f.write_str("empty-sequence()"),
            Occurrence::One => return self.item.fmt(f),
            Occurrence::ZeroOrOne => '?',
            Occurrence::ZeroOrMore => '*',
            Occurrence::OneOrMore => '+',
        };
        match &self.item {
            ItemType::Function(signature) => write!(f, "({signature}){indicator}"),
            item => write!(f, "{item}{indicator}"),
        }
    }
}

impl fmt::Display for ItemType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Item => f.write_str("item()"),
            Self::Atomic(kind) => kind.fmt(f),
            Self::Node(test) => test.fmt(f),
            Self::AnyFunction => f.write_str("function(*)"),
            Self::Function(signature) => signature.fmt(f),
            Self::AnyMap => f.write_str("map(*)"),
            Self::Map(keys, values) => write!(f, "map({keys}, {values})"),
            Self::AnyArray => f.write_str("array(*)"),
            Self::Array(members) => write!(f, "array({members})"),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let params: Vec<_> = self.params.iter().map(ToString::to_string).collect();
        write!(f, "function({}) as {}", params.join(", "), self.result)
    }
}

impl fmt::Display for NodeTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let eqname = |name: &Name| {
            let uri = name.uri().replace('&', "&amp;").replace('{', "&#123;").replace('}', "&#125;");
            format!("Q{{{uri}}}{}", name.local())
        };
        let (keyword, name, kind) = match self {
            Self::Any => return f.write_str("node()"),
            Self::Wildcard { uri, local, .. } => {
                let local = local.as_deref().unwrap_or("*");
                return match uri {
                    Some(uri) => f.write_str(&eqname(&Name::new("", uri, local))),
                    None => write!(f, "*:{local}"),
                };
            }
            Self::Text => return f.write_str("text()"),
            Self::Comment => return f.write_str("comment()"),
            Self::Namespace => return f.write_str("namespace-node()"),
            Self::Document(None) => return f.write_str("document-node()"),
            Self::Document(Some(test)) => return write!(f, "document-node({test})"),
            Self::Pi(target) => {
                return write!(f, "processing-instruction({})", target.as_deref().unwrap_or(""));
            }
            Self::Element(name, kind) => ("element", name.as_ref().map(eqname), kind),
            Self::Attribute(name, kind) => ("attribute", name.as_ref().map(eqname), kind),
        };
        match kind {
            Some(kind) => write!(f, "{keyword}({}, {})", name.as_deref().unwrap_or("*"), eqname(kind)),
            None => write!(f, "{keyword}({})", name.unwrap_or_default()),
        }
    }
}
