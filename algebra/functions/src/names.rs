//! Functions on QNames and namespaces.

use axml_tree::{Name, Node};
use axml_xdm::{Atomic, AtomicType, Error, Result, Sequence, lexical, ns, quoted};

use crate::args::Args;
use crate::{Context, Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:QName($uri as xs:string?, $name as xs:string) as xs:QName", |_, args| {
        let (prefix, local) = split(args.str(1))?;
        if args.str(0).is_empty() && !prefix.is_empty() {
            return Err(Error::new(
                "FOCA0002",
                format!("the prefix {} needs a namespace URI", quoted(prefix)),
            ));
        }
        Ok(Name::new(prefix, args.str(0), local).into())
    }),
    declare("fn:resolve-QName($name as xs:string?, $element as element()) as xs:QName?", resolve_qname),
    declare("fn:prefix-from-QName($arg as xs:QName?) as xs:NCName?", |_, args| {
        Ok(args.optional_name(0).map(Name::prefix).filter(|prefix| !prefix.is_empty()).map(ncname).into())
    }),
    declare("fn:local-name-from-QName($arg as xs:QName?) as xs:NCName?", |_, args| {
        Ok(args.optional_name(0).map(|name| ncname(name.local())).into())
    }),
    declare("fn:namespace-uri-from-QName($arg as xs:QName?) as xs:anyURI?", |_, args| {
        Ok(args.optional_name(0).map(|name| Atomic::AnyUri(name.uri().into())).into())
    }),
    declare(
        "fn:namespace-uri-for-prefix($prefix as xs:string?, $element as element()) as xs:anyURI?",
        |_, args| Ok(namespace(args.node(1), args.str(0)).map(|uri| Atomic::AnyUri(uri.into())).into()),
    ),
    declare("fn:in-scope-prefixes($element as element()) as xs:string*", |_, args| {
        Ok(bindings(args.node(0)).map(|(prefix, _)| prefix).collect())
    }),
];

fn ncname(text: &str) -> Atomic {
    Atomic::OtherString(AtomicType::NcName, text.into())
}

fn split(text: &str) -> Result<(&str, &str)> {
    let invalid = || Error::new("FOCA0002", format!("{} is not a valid QName", quoted(text)));
    lexical::split_qname(lexical::trim(text)).ok_or_else(invalid)
}

fn bindings(element: &Node) -> impl Iterator<Item = (&str, &str)> {
    element.doc.in_scope_namespaces(element.id).into_iter().chain([("xml", ns::XML)])
}

fn namespace<'a>(element: &'a Node, prefix: &str) -> Option<&'a str> {
    bindings(element).find(|(bound, _)| *bound == prefix).map(|(_, uri)| uri)
}

fn resolve_qname(_: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let Some((prefix, local)) = args.optional_str(0).map(split).transpose()? else {
        return Ok(Sequence::empty());
    };
    let uri = namespace(args.node(1), prefix).or(prefix.is_empty().then_some(""));
    let uri =
        uri.ok_or_else(|| Error::new("FONS0004", format!("the prefix {} is not in scope", quoted(prefix))))?;
    Ok(Name::new(prefix, uri, local).into())
}
