//! Functions on JSON text.

mod from_xml;
mod to_items;
mod to_xml;

use axml_formats::ReadError;
use axml_formats::json::{Parser, Text, Unit, first_unit};
use axml_xdm::{AtomicType, Error, Item, Map, Result, Sequence};

use crate::args::Args;
use crate::{Declaration, declare, options};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:parse-json($json-text as xs:string?[, $options as map(*)]) as item()?", |_, args| {
        let reading = Reading::new(args.optional_map(1), Duplicates::UseLast)?;
        args.optional_str(0).map_or(Ok(Sequence::empty()), |text| to_items::parse(text, &reading))
    }),
    declare("fn:json-doc($href as xs:string?[, $options as map(*)]) as item()?", |context, args| {
        let reading = Reading::new(args.optional_map(1), Duplicates::UseLast)?;
        let Some(href) = args.optional_str(0) else { return Ok(Sequence::empty()) };
        let text = context.host().text(href, context.statics().base_uri.as_deref(), None)?;
        to_items::parse(&text, &reading).map_err(|error| error.within(href))
    })
    .uses_host(),
    declare(
        "fn:json-to-xml($json-text as xs:string?[, $options as map(*)]) as document-node()?",
        |context, args| {
            let reading = Reading::new(args.optional_map(1), Duplicates::Retain)?;
            if options::flag(args.optional_map(1), "validate")? {
                return Err(Error::new("FOJS0004", "there is no schema validation"));
            }
            args.optional_str(0).map_or(Ok(Sequence::empty()), |text| {
                to_xml::parse(text, &reading, context.statics().base_uri.as_deref())
            })
        },
    )
    .makes_nodes(),
    declare("fn:xml-to-json($input as node()?[, $options as map(*)]) as xs:string?", |_, args| {
        let indent = options::flag(args.optional_map(1), "indent")?;
        Ok(args.optional_node(0).map(|node| from_xml::write(node, indent)).transpose()?.into())
    }),
];

/// What `fn:parse-json` gives with no options.
pub fn parse_json(text: &str) -> Result<Sequence> {
    to_items::parse(text, &Reading::new(None, Duplicates::UseLast)?)
}

/// What to do with a key that an object has already.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Duplicates {
    Reject,
    UseFirst,
    /// Only in maps.
    UseLast,
    /// Only in XML.
    Retain,
}

/// The options of the functions that read JSON.
struct Reading {
    duplicates: Duplicates,
    escape: bool,
    fallback: Option<Item>,
}

impl Reading {
    /// `own` is the one policy for duplicates that only the calling function has.
    fn new(map: Option<&Map>, own: Duplicates) -> Result<Self> {
        options::flag(map, "liberal")?;
        let duplicates = match (
            options::get(map, "duplicates", AtomicType::String)?.map(|v| v.to_str()).as_deref(),
            own,
        ) {
            (Some("reject"), _) => Duplicates::Reject,
            (Some("use-first"), _) | (None, Duplicates::UseLast) => Duplicates::UseFirst,
            (Some("use-last"), Duplicates::UseLast) | (Some("retain") | None, Duplicates::Retain) => own,
            (other, _) => {
                let other = other.unwrap_or_default();
                return Err(Error::new(
                    "FOJS0005",
                    format!("{other:?} is not a value of the option duplicates"),
                ));
            }
        };
        let fallback = map.and_then(|map| map.get_str("fallback")).map(|value| {
            let function = value.single().filter(|item| item.arity() == Some(1)).cloned();
            function
                .ok_or_else(|| Error::new("XPTY0004", "the option fallback must be a function of one string"))
        });
        let reading =
            Reading { duplicates, escape: options::flag(map, "escape")?, fallback: fallback.transpose()? };
        if reading.escape && reading.fallback.is_some() {
            return Err(Error::new("FOJS0005", "the options escape and fallback exclude each other"));
        }
        Ok(reading)
    }

    /// The value of a string or a key.
    #[inline]
    fn string<'a>(&self, text: Text<'a>, scratch: &'a mut String) -> Result<&'a str> {
        if text.plain {
            return Ok(text.raw);
        }
        scratch.clear();
        let mut raw = text.raw;
        while let Some((unit, rest)) = first_unit(raw) {
            match (unit.xml(), &self.fallback) {
                (Some(c), _) if !(self.escape && (c == '\\' || c.is_control())) => scratch.push(c),
                _ if self.escape => unit.push_escape(scratch),
                (_, Some(fallback)) => {
                    scratch.push_str(&replacement(fallback, unit, &raw[..raw.len() - rest.len()])?)
                }
                _ => scratch.push(char::REPLACEMENT_CHARACTER),
            }
            raw = rest;
        }
        Ok(scratch)
    }
}

/// What the fallback function gives for a character that XML forbids.
fn replacement(fallback: &Item, unit: Unit, written: &str) -> Result<axml_xdm::Str> {
    let mut escape = String::new();
    if written.starts_with('\\') {
        escape.push_str(written);
    } else {
        unit.push_escape(&mut escape);
    }
    Ok(options::one("fallback", &fallback.call(&[escape.into()])?, AtomicType::String)?.to_str())
}

fn parser(text: &str) -> Parser<'_> {
    Parser::new(text.strip_prefix('\u{FEFF}').unwrap_or(text))
}

#[cold]
fn malformed(error: ReadError) -> Error {
    crate::parsing::unreadable("FOJS0001", "JSON", error)
}

#[cold]
fn duplicate(key: &str) -> Error {
    Error::new("FOJS0003", format!("a JSON object has the key {key:?} twice"))
}
