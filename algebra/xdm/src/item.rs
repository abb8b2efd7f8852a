//! Items: the members of sequences.

use std::borrow::Cow;

use axml_tree::{Document, Kind, Node, NodeId};

use crate::{Array, Atomic, Error, Function, Map, Result, Sequence, SequenceType, Str, hold, recurse};

/// A node, an atomic value or a function item.
#[derive(Clone, Debug)]
pub enum Item {
    /// A node of some document.
    Node(Node),
    /// An atomic value.
    Atomic(Atomic),
    /// A map.
    Map(Map),
    /// An array.
    Array(Array),
    /// Any other function item.
    Function(Function),
}

impl Item {
    /// The node, if this is one.
    #[inline]
    pub fn as_node(&self) -> Option<&Node> {
        if let Self::Node(node) = self { Some(node) } else { None }
    }

    /// The atomic value, if this is one.
    #[inline]
    pub fn as_atomic(&self) -> Option<&Atomic> {
        if let Self::Atomic(atomic) = self { Some(atomic) } else { None }
    }

    /// The item's type as messages and the wire name it: `xs:integer`, `element()`, `map(*)`.
    pub fn type_name(&self) -> Cow<'static, str> {
        Cow::Borrowed(match self {
            Self::Atomic(atomic) => return atomic.kind().to_string().into(),
            Self::Map(_) => "map(*)",
            Self::Array(_) => "array(*)",
            Self::Function(_) => "function(*)",
            Self::Node(node) => match node.doc.kind(node.id) {
                Kind::Document => "document-node()",
                Kind::Element => "element()",
                Kind::Attribute => "attribute()",
                Kind::Text => "text()",
                Kind::Comment => "comment()",
                Kind::Pi => "processing-instruction()",
                Kind::Namespace => "namespace-node()",
            },
        })
    }

    /// What `fn:string` gives, borrowed where possible.
    #[inline]
    pub fn string_value(&self) -> Result<Cow<'_, str>> {
        match self {
            Self::Node(node) => Ok(node.doc.string_value(node.id)),
            Self::Atomic(atomic) => {
                Ok(atomic.as_str().map_or_else(|| atomic.to_string().into(), Cow::Borrowed))
            }
            _ => Err(Error::new(
                "FOTY0014",
                format!("an item of type {} has no string value", self.type_name()),
            )),
        }
    }

    /// What `fn:string` gives.
    #[inline]
    pub fn to_str(&self) -> Result<Str> {
        match self {
            Self::Atomic(atomic) => Ok(atomic.to_str()),
            _ => Ok(Str::from(&*self.string_value()?)),
        }
    }

    /// The typed value of a node.
    #[inline]
    pub fn typed_value(node: &Node) -> Atomic {
        Self::typed_value_at(&node.doc, node.id)
    }

    /// The typed value of a node of a document.
    #[inline]
    pub fn typed_value_at(doc: &Document, id: NodeId) -> Atomic {
        let text = Str::from(&*doc.string_value(id));
        if Self::is_untyped(doc.kind(id)) { Atomic::Untyped(text) } else { Atomic::String(text) }
    }

    /// Whether the typed value of such a node is untyped, and not a string.
    #[inline]
    pub fn is_untyped(kind: Kind) -> bool {
        !matches!(kind, Kind::Comment | Kind::Pi | Kind::Namespace)
    }

    /// Hands each value of the atomized item to `each`. Only an array has other than one.
    #[inline]
    pub fn atomize_with(&self, each: &mut impl FnMut(Atomic) -> Result<()>) -> Result<()> {
        match self {
            Self::Node(node) => each(Self::typed_value(node)),
            Self::Atomic(atomic) => each(atomic.clone()),
            _ => self.atomize_function(&mut 0, each),
        }
    }

    /// Arrays share their members, so a small one may have endlessly many within it. They are counted.
    fn atomize_function(
        &self,
        members: &mut usize,
        mut each: &mut dyn FnMut(Atomic) -> Result<()>,
    ) -> Result<()> {
        let Self::Array(array) = self else {
            return Err(Error::new(
                "FOTY0013",
                format!("an item of type {} cannot be atomized", self.type_name()),
            ));
        };
        *members += array.len();
        hold(*members)?;
        // `each` is handed down as it is: a reference to it at each level would make its call recurse too.
        array.iter().flat_map(Sequence::iter).try_for_each(|item| match &*item {
            Self::Array(_) => recurse(|| item.atomize_function(members, each)),
            other => other.atomize_with(&mut each),
        })
    }

    /// Whether the item is quickly seen to hold no sequence of several items.
    #[inline]
    pub(crate) fn is_plain(&self) -> bool {
        match self {
            Self::Node(_) | Self::Atomic(_) => true,
            Self::Map(map) => map.is_plain(),
            Self::Array(array) => array.is_plain(),
            Self::Function(_) => false,
        }
    }

    /// The number of arguments, for a function, a map or an array.
    pub fn arity(&self) -> Option<usize> {
        match self {
            Self::Map(_) | Self::Array(_) => Some(1),
            Self::Function(function) => Some(function.arity()),
            _ => None,
        }
    }

    /// What a map or an array holds for a key. Any other item holds nothing.
    #[inline]
    pub fn look_up(&self, key: &Sequence) -> Result<&Sequence> {
        static NOTHING: Sequence = Sequence::empty();
        match (self, key.single()) {
            (Self::Map(map), Some(Self::Atomic(key))) => Ok(map.get(key).unwrap_or(&NOTHING)),
            (Self::Map(map), _) => Ok(map.get(&key.atomize_one()?).unwrap_or(&NOTHING)),
            (Self::Array(array), Some(Self::Atomic(Atomic::Integer(position)))) => array.member(*position),
            (Self::Array(array), _) => {
                let position = SequenceType::INTEGER.coerce(key.clone())?.atomize_one()?;
                array.member(position.as_i64().unwrap_or_default())
            }
            _ => Ok(&NOTHING),
        }
    }

    /// Calls a function, a map or an array, having checked the number of arguments.
    pub fn call(&self, args: &[Sequence]) -> Result<Sequence> {
        match (self, args) {
            (Self::Function(function), _) if function.arity() == args.len() => function.call(args),
            (Self::Map(_) | Self::Array(_), [key]) => self.look_up(key).cloned(),
            _ => Err(Error::new(
                "XPTY0004",
                match self.arity() {
                    Some(arity) => {
                        format!("the function takes {arity} arguments, and was given {}", args.len())
                    }
                    None => format!("an item of type {} cannot be called", self.type_name()),
                },
            )),
        }
    }
}

macro_rules! wrap {
    ($($variant:ident),*) => {$(
        impl From<$variant> for Item {
            #[inline]
            fn from(value: $variant) -> Self {
                Self::$variant(value)
            }
        }
    )*};
}

wrap!(Node, Atomic, Map, Array, Function);
