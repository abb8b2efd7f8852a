//! Reads the signatures in declarations. They are constants, so a malformed one is a panic, which
//! the library's own test meets first.

use std::sync::Arc;

use axml_tree::Name;
use axml_xdm::{AtomicType, ItemType, NodeTest, Occurrence, SequenceType, Signature, ns};

/// What stands for a last argument that is left out.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Implicit {
    /// `.`
    Item,
    /// `string(.)`
    String,
}

/// What look-up needs to know of a declaration.
pub(crate) struct Outline {
    pub name: Name,
    pub least: usize,
    pub most: usize,
    pub variadic: bool,
    pub default: Option<Implicit>,
}

pub(crate) fn outline(text: &str) -> Outline {
    let (name, params) = text.split_once('(').expect("a signature has parameters");
    let required = params.split_once('[').map_or(params, |(required, _)| required);
    Outline {
        name: qualified(name),
        least: required.matches('$').count(),
        most: params.matches('$').count(),
        variadic: params.contains("..."),
        default: params
            .split_once(":= ")
            .map(|(_, value)| if value.starts_with('.') { Implicit::Item } else { Implicit::String }),
    }
}

fn qualified(name: &str) -> Name {
    let (prefix, local) = name.split_once(':').expect("a name in a signature has a prefix");
    let uri = match prefix {
        "fn" => ns::FN,
        "math" => ns::MATH,
        "map" => ns::MAP,
        "array" => ns::ARRAY,
        "xs" => ns::XS,
        "axml" => ns::AXML,
        _ => panic!("unknown prefix in {name}"),
    };
    Name::new(prefix, uri, local)
}

/// The types of all the parameters, optional ones included, and of the result.
pub(crate) fn parse(text: &str) -> Signature {
    let mut reader = Reader(text);
    let mut params = Vec::new();
    while let Some((_, param)) = reader.0.split_once('$') {
        reader.0 = param;
        params.push(reader.type_after_as());
    }
    Signature { params, result: reader.type_after_as() }
}

struct Reader<'a>(&'a str);

impl<'a> Reader<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0.trim_start().strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end = text.find(|c: char| !c.is_alphanumeric() && !":-".contains(c)).unwrap_or(text.len());
        self.0 = &text[end..];
        &text[..end]
    }

    fn type_after_as(&mut self) -> SequenceType {
        self.0 = self.0.split_once(" as ").expect("a signature gives every type").1;
        self.sequence_type()
    }

    fn sequence_type(&mut self) -> SequenceType {
        // The specification's name for the result of a function that never returns.
        if self.eat("none") {
            return SequenceType::ANY;
        }
        let item = self.item_type();
        let indicators =
            [("?", Occurrence::ZeroOrOne), ("*", Occurrence::ZeroOrMore), ("+", Occurrence::OneOrMore)];
        let indicated = indicators.into_iter().find(|(token, _)| self.eat(token));
        SequenceType::new(item, indicated.map_or(Occurrence::One, |(_, occurrence)| occurrence))
    }

    fn atomic_type(word: &str) -> AtomicType {
        AtomicType::from_name(&qualified(word)).unwrap_or_else(|| panic!("unknown type {word}"))
    }

    fn node_test(&mut self, keyword: &str) -> NodeTest {
        match (keyword, self.eat("*") || self.0.starts_with(')')) {
            ("node", _) => NodeTest::Any,
            ("element", true) => NodeTest::Element(None, None),
            ("element", false) => NodeTest::Element(Some(qualified(self.word())), None),
            ("document-node", true) => NodeTest::Document(None),
            ("document-node", false) => match self.item_type() {
                ItemType::Node(test) => NodeTest::Document(Some(Box::new(test))),
                other => panic!("{other} is not an element test"),
            },
            _ => panic!("unknown type {keyword}()"),
        }
    }

    fn item_type(&mut self) -> ItemType {
        let word = self.word();
        if !self.eat("(") {
            return ItemType::Atomic(Self::atomic_type(word));
        }
        let item = match word {
            "item" => ItemType::Item,
            "function" if self.eat("*") => ItemType::AnyFunction,
            "map" if self.eat("*") => ItemType::AnyMap,
            "array" if self.eat("*") => ItemType::AnyArray,
            "map" => {
                let keys = Self::atomic_type(self.word());
                self.eat(",");
                ItemType::Map(keys, Box::new(self.sequence_type()))
            }
            "function" => {
                let mut params = Vec::new();
                while !self.eat(")") {
                    params.push(self.sequence_type());
                    self.eat(",");
                }
                return ItemType::Function(Arc::new(Signature { params, result: self.type_after_as() }));
            }
            _ => ItemType::Node(self.node_test(word)),
        };
        assert!(self.eat(")"), "unclosed {word}(");
        item
    }
}
