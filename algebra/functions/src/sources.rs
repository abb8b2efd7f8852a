//! Functions that reach outside the query, through its host.

use axml_xdm::{Atomic, Error, Map, Result, Sequence, Str};

use crate::args::Args;
use crate::{Context, Declaration, declare, work};

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:doc($uri as xs:string?) as document-node()?", |context, args| {
        Ok(args.optional_str(0).map(|uri| context.host().doc(uri, base(context))).transpose()?.into())
    })
    .uses_host(),
    declare("fn:doc-available($uri as xs:string?) as xs:boolean", |context, args| {
        Ok(args
            .optional_str(0)
            .map_or(Ok(false), |uri| context.host().doc_available(uri, base(context)))?
            .into())
    })
    .uses_host(),
    declare("fn:collection([$uri as xs:string?]) as item()*", |context, args| {
        context.host().collection(args.optional_str(0), base(context))
    })
    .uses_host(),
    declare("fn:uri-collection([$uri as xs:string?]) as xs:anyURI*", |context, args| {
        Ok(context
            .host()
            .uri_collection(args.optional_str(0), base(context))?
            .into_iter()
            .map(Atomic::AnyUri)
            .collect())
    })
    .uses_host(),
    declare(
        "fn:unparsed-text($uri as xs:string?[, $encoding as xs:string]) as xs:string?",
        |context, args| Ok(text(context, args)?.into()),
    )
    .uses_host(),
    declare(
        "fn:unparsed-text-lines($uri as xs:string?[, $encoding as xs:string]) as xs:string*",
        |context, args| {
            let text = text(context, args)?.unwrap_or_default().replace("\r\n", "\n");
            work::collect(context, text.split_terminator(['\n', '\r']))
        },
    )
    .uses_host(),
    declare(
        "fn:unparsed-text-available($uri as xs:string?[, $encoding as xs:string]) as xs:boolean",
        |context, args| match text(context, args) {
            Err(error) if error.is_fatal() => Err(error),
            outcome => Ok(matches!(outcome, Ok(Some(_))).into()),
        },
    )
    .uses_host(),
    declare("fn:environment-variable($name as xs:string) as xs:string?", |context, args| {
        Ok(context
            .host()
            .environment()
            .into_iter()
            .find(|(name, _)| name == args.str(0))
            .map(|(_, value)| value)
            .into())
    })
    .uses_host(),
    declare("fn:available-environment-variables() as xs:string*", |context, _| {
        Ok(context.host().environment().into_iter().map(|(name, _)| name).collect())
    })
    .uses_host(),
    declare("axml:call($service as xs:string[, $params as map(*)]) as item()*", |context, args| {
        let target = crate::Target::Service(args.str(0));
        context.call(&crate::Call { target, params: args.optional_map(1).unwrap_or(&Map::default()) })
    })
    .uses_host(),
    declare("axml:http($url as xs:string[, $params as map(*)]) as item()*", |context, args| {
        let target = crate::Target::Web(args.str(0));
        context.call(&crate::Call { target, params: args.optional_map(1).unwrap_or(&Map::default()) })
    })
    .uses_host(),
    declare("axml:receive($channel as xs:string) as item()*", |context, args| {
        let batches = context.host().receive(args.str(0))?;
        work::concat(context, batches)
    })
    .uses_host(),
    // The specification lets a processor do without these two, if it says so by these codes.
    declare("fn:load-xquery-module($uri as xs:string[, $options as map(*)]) as map(*)", |_, _| {
        Err(Error::new("FOQM0006", "modules cannot be loaded while a query runs")
            .with_hint("use `import module`"))
    }),
    declare("fn:transform($options as map(*)) as map(*)", |_, _| {
        Err(Error::new("FOXT0001", "axml has no XSLT processor"))
    }),
];

fn base(context: &dyn Context) -> Option<&str> {
    context.statics().base_uri.as_deref()
}

fn text(context: &dyn Context, args: &[Sequence]) -> Result<Option<Str>> {
    let Some(uri) = args.optional_str(0) else { return Ok(None) };
    let text = context.host().text(uri, base(context), args.optional_str(1))?;
    match text.chars().find(|c| !axml_xdm::lexical::is_char(*c)) {
        Some(c) => Err(Error::new(
            "FOUT1190",
            format!("{uri:?} holds U+{:04X}, which XML does not allow", u32::from(c)),
        )),
        None => Ok(Some(text)),
    }
}
