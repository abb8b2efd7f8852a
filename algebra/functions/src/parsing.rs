//! Parsing and serializing XML.

use axml_formats::{Cause, Options, ReadError};
use axml_xdm::{Error, Item, Result, Sequence, ns};

use crate::args::Args;
use crate::output::{self, Parameters};
use crate::{Context, Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:parse-xml($arg as xs:string?) as document-node(element(*))?", |context, args| {
        parse(context, args, false)
    })
    .makes_nodes(),
    declare("fn:parse-xml-fragment($arg as xs:string?) as document-node()?", |context, args| {
        parse(context, args, true)
    })
    .makes_nodes(),
    declare("fn:serialize($arg as item()*[, $params as item()?]) as xs:string", |_, args| {
        Ok(output::serialize(&args[0], &parameters(args.optional_item(1))?)?.into())
    }),
];

fn parse(context: &dyn Context, args: &[Sequence], fragment: bool) -> Result<Sequence> {
    let Some(text) = args.optional_str(0) else { return Ok(Sequence::empty()) };
    let base_uri = context.statics().base_uri.as_deref().map(String::from);
    let document = axml_formats::parse_xml(text, fragment, &Options { base_uri, ..Options::default() });
    Ok(document.map_err(|error| unreadable("FODC0006", "XML", error))?.into_root().into())
}

/// The query error for a text that a reader refused.
pub(crate) fn unreadable(code: &str, format: &str, error: ReadError) -> Error {
    let code = if matches!(error.cause, Cause::Limit(_)) { "XPDY0130" } else { code };
    Error::new(code, format!("in the {format} text, {error}"))
}

fn parameters(given: Option<&Item>) -> Result<Parameters> {
    match given {
        None => Ok(Parameters::default()),
        Some(Item::Map(map)) => Parameters::from_map(map),
        Some(Item::Node(node))
            if node.name().is_some_and(|name| name.is(ns::OUTPUT, "serialization-parameters")) =>
        {
            Parameters::from_element(node)
        }
        Some(_) => Err(Error::new(
            "XPTY0004",
            "argument 2 of fn:serialize must be a map or an output:serialization-parameters element",
        )),
    }
}
