//! Functions that resolve and escape URIs.

use axml_xdm::{Atomic, Error, Item, Result, Sequence, quoted, uri};
use percent_encoding::{AsciiSet, CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::args::Args;
use crate::{Context, Declaration, declare};

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const NOT_IN_URIS: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'<')
    .add(b'>')
    .add(b'"')
    .add(b'{')
    .add(b'}')
    .add(b'|')
    .add(b'\\')
    .add(b'^')
    .add(b'`');

pub(crate) const FUNCTIONS: &[Declaration] = &[
    declare("fn:resolve-uri($relative as xs:string?[, $base as xs:string]) as xs:anyURI?", resolve_uri),
    declare("fn:encode-for-uri($uri-part as xs:string?) as xs:string", |_, args| {
        escape(args, NOT_UNRESERVED)
    }),
    declare("fn:iri-to-uri($iri as xs:string?) as xs:string", |_, args| escape(args, NOT_IN_URIS)),
    declare("fn:escape-html-uri($uri as xs:string?) as xs:string", |_, args| escape(args, CONTROLS)),
];

/// Escapes the characters of the set, and all that are not ASCII.
fn escape(args: &[Sequence], set: &'static AsciiSet) -> Result<Sequence> {
    let mut escaped = String::with_capacity(2 * args.str(0).len());
    escaped.extend(utf8_percent_encode(args.str(0), set));
    Ok(Item::from(escaped).into())
}

/// The reference, unless no escaping of its characters would make it a URI reference.
fn checked(reference: &str) -> Result<&str> {
    let is_escape =
        |rest: &str| rest.as_bytes().get(..2).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit));
    let first_segment = reference.split(['/', '?', '#']).next().unwrap_or_default();
    let valid = reference.split('%').skip(1).all(is_escape)
        && reference.matches('#').count() < 2
        && (!first_segment.contains(':') || uri::is_absolute(reference));
    if valid {
        Ok(reference)
    } else {
        Err(Error::new("FORG0002", format!("{} is not a URI", quoted(reference))))
    }
}

fn resolve_uri(context: &mut dyn Context, args: &[Sequence]) -> Result<Sequence> {
    let Some(relative) = args.optional_str(0) else { return Ok(Sequence::empty()) };
    if uri::is_absolute(checked(relative)?) {
        return Ok(Item::from(Atomic::AnyUri(relative.into())).into());
    }
    let base = args.optional_str(1).or(context.statics().base_uri.as_deref());
    let base = checked(base.ok_or_else(|| Error::new("FONS0005", "the query has no base URI"))?)?;
    let hierarchical =
        base.split_once(':').is_some_and(|(scheme, path)| path.starts_with('/') || scheme == "jar");
    let resolved =
        uri::resolve(base, relative).filter(|_| hierarchical && !base.contains('#')).ok_or_else(|| {
            Error::new(
                "FORG0002",
                format!("a base URI is absolute, hierarchical and has no fragment, unlike {}", quoted(base)),
            )
        })?;
    Ok(Item::from(Atomic::AnyUri(resolved.into())).into())
}
