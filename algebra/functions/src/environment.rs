//! Functions that read the query's context, or report from it.

use axml_tree::Name;
use axml_xdm::{Atomic, AtomicType, Error, ns};

use crate::args::Args;
use crate::{Declaration, declare};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:position() as xs:integer", |context, _| Ok(context.position()?.into())).uses_position(),
    declare("fn:last() as xs:integer", |context, _| Ok(context.size()?.into())).uses_size(),
    declare("fn:default-collation() as xs:string", |context, _| {
        Ok(context.statics().default_collation.uri().into())
    }),
    declare("fn:default-language() as xs:language", |_, _| {
        Ok(Atomic::OtherString(AtomicType::Language, "en".into()).into())
    }),
    declare("fn:static-base-uri() as xs:anyURI?", |context, _| match &context.statics().base_uri {
        Some(uri) if !axml_xdm::uri::is_absolute(uri) => {
            Err(Error::new("XPST0001", "the declared base URI is relative, and the query has no other"))
        }
        uri => Ok(uri.clone().map(Atomic::AnyUri).into()),
    }),
    declare(
        "fn:error([$code as xs:QName?[, $description as xs:string[, $value as item()*]]]) as none",
        |_, args| {
            let code =
                args.optional_name(0).cloned().unwrap_or_else(|| Name::new("err", ns::ERR, "FOER0000"));
            let error = Error::named(code, args.optional_str(1).unwrap_or("the query called fn:error"));
            Err(error.with_value(args.get(2).cloned().unwrap_or_default()))
        },
    ),
    declare("fn:trace($value as item()*[, $label as xs:string]) as item()*", |context, args| {
        context.host().trace(args.str(1), &args[0]);
        Ok(args[0].clone())
    })
    .uses_host(),
];
