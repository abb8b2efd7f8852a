//! Sequence types, kind tests and the targets of casts.

use axml_tree::Name;
use axml_xdm::{
    AtomicType, ItemType, NodeTest, Occurrence, Result, SequenceType, Signature, Str, lexical, ns,
};

use super::Parser;
use super::names::{NO_NAMESPACE, Unprefixed};
use crate::CastTarget;

pub(super) const KIND_TESTS: [&str; 10] = [
    "node",
    "text",
    "comment",
    "namespace-node",
    "processing-instruction",
    "document-node",
    "element",
    "attribute",
    "schema-element",
    "schema-attribute",
];

impl Parser<'_> {
    /// `as type`, if it comes next.
    pub(super) fn type_declaration(&mut self) -> Result<Option<SequenceType>> {
        self.eat_word("as").then(|| self.sequence_type()).transpose()
    }

    pub(super) fn sequence_type(&mut self) -> Result<SequenceType> {
        if self.open("empty-sequence") {
            return self.expect(")").map(|()| SequenceType::EMPTY);
        }
        let item = self.item_type()?;
        let occurrence = match self.peek() {
            b'?' => Occurrence::ZeroOrOne,
            b'*' => Occurrence::ZeroOrMore,
            b'+' => Occurrence::OneOrMore,
            _ => return Ok(SequenceType::new(item, Occurrence::One)),
        };
        self.advance(1);
        Ok(SequenceType::new(item, occurrence))
    }

    /// Takes `keyword(`, if it comes next.
    fn open(&mut self, keyword: &str) -> bool {
        self.at_word_before(keyword, b'(') && self.eat_word(keyword) && self.eat("(")
    }

    pub(super) fn item_type(&mut self) -> Result<ItemType> {
        self.nested(|parser| {
            if let Some(test) = parser.kind_test()? {
                return Ok(ItemType::Node(test));
            }
            if parser.at("%") || parser.at_word_before("function", b'(') {
                return parser.function_test();
            }
            let item = if parser.open("item") {
                ItemType::Item
            } else if parser.open("map") {
                if parser.eat("*") {
                    ItemType::AnyMap
                } else {
                    let keys = parser.atomic_type()?;
                    parser.expect(",")?;
                    ItemType::Map(keys, parser.sequence_type()?.into())
                }
            } else if parser.open("array") {
                if parser.eat("*") {
                    ItemType::AnyArray
                } else {
                    ItemType::Array(parser.sequence_type()?.into())
                }
            } else if parser.eat("(") {
                parser.item_type()?
            } else {
                return parser.atomic_type().map(ItemType::Atomic);
            };
            parser.expect(")")?;
            Ok(item)
        })
    }

    fn function_test(&mut self) -> Result<ItemType> {
        self.annotations()?;
        self.expect_word("function")?;
        if self.at("(") && self.byte(self.token_after(self.pos + 1)) == b'*' {
            ["(", "*", ")"].into_iter().try_for_each(|symbol| self.expect(symbol))?;
            return Ok(ItemType::AnyFunction);
        }
        let params = self.list(["(", ")"], Self::sequence_type)?;
        self.expect_word("as")?;
        Ok(ItemType::Function(Signature { params, result: self.sequence_type()? }.into()))
    }

    fn atomic_type(&mut self) -> Result<AtomicType> {
        let (start, name) = (self.pos, self.name(Unprefixed::Element)?);
        let known = AtomicType::from_name(&name).filter(|ty| ty.list_member().is_none());
        Ok(known.unwrap_or_else(|| self.unknown_type("XPST0051", &name, start)))
    }

    fn unknown_type(&mut self, code: &str, name: &Name, start: usize) -> AtomicType {
        let mut error = axml_xdm::Error::new(code, format!("`{name}` is not a type that can be used here"));
        if name.uri() != ns::XS && AtomicType::from_local(name.local()).is_some() {
            error = error.with_hint(format!("did you mean `xs:{}`?", name.local()));
        } else if KIND_TESTS.contains(&name.local()) || name.local() == "item" {
            error = error.with_hint(format!("did you mean `{}()`?", name.local()));
        }
        self.defer(error, start);
        AtomicType::Error
    }

    pub(super) fn cast_target(&mut self) -> Result<CastTarget> {
        let (start, name) = (self.pos, self.name(Unprefixed::Element)?);
        let ty = match AtomicType::from_name(&name) {
            Some(ty) if !ty.is_abstract() => ty,
            None if (name.uri(), name.local()) != (ns::XS, "anySimpleType") => {
                self.unknown_type("XQST0052", &name, start)
            }
            _ => self.unknown_type("XPST0080", &name, start),
        };
        Ok(CastTarget::new(ty, self.eat("?")))
    }

    pub(super) fn at_kind_test(&self) -> bool {
        let word = self.word();
        KIND_TESTS.contains(&word) && self.at_word_before(word, b'(')
    }

    /// Reads nothing unless a kind test comes next.
    pub(super) fn kind_test(&mut self) -> Result<Option<NodeTest>> {
        let (start, keyword) = (self.pos, self.word());
        if !self.at_kind_test() || !self.open(keyword) {
            return Ok(None);
        }
        let empty = self.at(")");
        let test = match keyword {
            "node" => NodeTest::Any,
            "text" => NodeTest::Text,
            "comment" => NodeTest::Comment,
            "namespace-node" => NodeTest::Namespace,
            "processing-instruction" => NodeTest::Pi((!empty).then(|| self.target()).transpose()?),
            "document-node" if empty => NodeTest::Document(None),
            "document-node" => {
                if !matches!(self.word(), "element" | "schema-element") || !self.at_kind_test() {
                    return Err(self.expected("an element test or `)`"));
                }
                NodeTest::Document(self.kind_test()?.map(Box::new))
            }
            "element" if empty => NodeTest::Element(None, None),
            "attribute" if empty => NodeTest::Attribute(None, None),
            "element" => {
                NodeTest::Element(self.name_or_any(Unprefixed::Element)?, self.annotation_type(true)?)
            }
            "attribute" => NodeTest::Attribute(self.name_or_any(NO_NAMESPACE)?, self.annotation_type(false)?),
            _ => {
                let name = self.name(Unprefixed::Element)?;
                self.fault(
                    "XPST0008",
                    format!("no schema declares `{name}`: schemas are not supported"),
                    start,
                );
                NodeTest::Any
            }
        };
        self.expect(")")?;
        Ok(Some(test))
    }

    fn target(&mut self) -> Result<Str> {
        if !self.at_string() {
            return self.ncname().map(Str::from);
        }
        let (start, target) = (self.pos, self.uri_literal()?);
        if !lexical::is_ncname(&target) {
            self.fault("XPTY0004", "this cannot be the target of a processing instruction", start);
        }
        Ok(target)
    }

    fn name_or_any(&mut self, unprefixed: Unprefixed) -> Result<Option<Name>> {
        (!self.eat("*")).then(|| self.name(unprefixed)).transpose()
    }

    /// `, type` in an element or attribute test. No element is nilled, so `?` changes nothing.
    fn annotation_type(&mut self, nillable: bool) -> Result<Option<Name>> {
        if !self.eat(",") {
            return Ok(None);
        }
        let (start, name) = (self.pos, self.name(Unprefixed::Element)?);
        let other = name.uri() == ns::XS && matches!(name.local(), "anyType" | "anySimpleType" | "untyped");
        if !other && AtomicType::from_name(&name).is_none() {
            self.unknown_type("XPST0008", &name, start);
        }
        if nillable {
            self.eat("?");
        }
        Ok(Some(name))
    }
}
