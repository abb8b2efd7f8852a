//! URI references, taken as leniently as `xs:anyURI` takes them.

use oxiri::IriRef;

/// Whether the reference begins with a scheme.
pub fn is_absolute(reference: &str) -> bool {
    reference.split_once(':').is_some_and(|(scheme, _)| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte))
    })
}

/// Resolves a reference by RFC 3986. There is no result if neither it nor the base is absolute.
pub fn resolve(base: &str, reference: &str) -> Option<String> {
    if is_absolute(reference) {
        return Some(reference.to_owned());
    }
    let resolved = || IriRef::parse_unchecked(base).resolve_unchecked(&IriRef::parse_unchecked(reference));
    is_absolute(base).then(|| resolved().into_inner())
}
