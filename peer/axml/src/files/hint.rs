//! The hint for `//item` finding nothing because the document has a default namespace.
//!
//! It is itself a query, so it is the same for files and for a peer's documents.

use std::collections::BTreeSet;

use axml_syntax::{Expr, ExprKind, Module};
use axml_xdm::NodeTest;

/// How many of a query's names are looked for.
const MOST_NAMES: usize = 8;

/// A query that gives the hint as a string, or nothing if it does not apply. It reads the context
/// item, if `module` has one, and the documents that `module` names outright.
pub fn namespace_probe(module: &Module, has_context: bool) -> Option<String> {
    let mut sources: BTreeSet<_> = has_context.then(|| ".".to_owned()).into_iter().collect();
    let mut names = Vec::new();
    for expr in module.roots().flat_map(Expr::walk) {
        match (&expr.kind, expr.standard_function()) {
            (ExprKind::Step { test: NodeTest::Element(Some(name), _), .. }, _)
                if name.uri().is_empty() && names.len() < MOST_NAMES && !names.contains(&name.local()) =>
            {
                names.push(name.local());
            }
            (ExprKind::Call(_, args), Some((function, 1)))
                if matches!(function.local(), "doc" | "collection") =>
            {
                if let ExprKind::Literal(uri) = &args[0].kind {
                    let uri = uri.to_str().replace("&", "&amp;").replace("\"", "&quot;");
                    sources.insert(format!("{}(\"{uri}\")[1]", function.local()));
                }
            }
            _ => {}
        }
    }
    if names.is_empty() || sources.is_empty() {
        return None;
    }
    let sources = Vec::from_iter(sources).join(", ");
    let strays: Vec<_> =
        names.iter().map(|name| format!("($in[not($in//{name})]/(.//*:{name})[1])[1]")).collect();
    Some(format!(
        r#"let $in := ({sources})
        for $stray in ({})[1]
        let $name := local-name($stray), $uri := namespace-uri($stray)
        let $quoted := "'" || replace(replace($uri, "'", "'\\''"), "\p{{Cc}}", "") || "'"
        return ``[`{{$name}}` is in a namespace here, so the bare name finds nothing; add --ns `{{$quoted}}`, or write *:`{{$name}}`]``"#,
        strays.join(", ")
    ))
}
