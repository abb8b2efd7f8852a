use std::sync::Arc;

use axml_syntax::{Module, Options, Resolver, Source, parse, print};
use axml_xdm::{Result, Str};

use crate::{Few, code, read_fragment};

struct Shelf;

impl Resolver for Shelf {
    fn resolve(
        &self,
        namespace: &str,
        _: &[Str],
        _: Option<&str>,
    ) -> std::result::Result<Vec<Source>, String> {
        let declarations = match namespace {
            "a" => {
                "import module namespace b = 'b'; declare %private variable $m:v := 1; declare function m:f() { b:f(), $m:v };"
            }
            "b" => "import module namespace a = 'a'; declare function m:f() { a:f() };",
            "broken" => "\ndeclare function m:f() { $missing };",
            "stray" => "declare variable $v := 1;",
            _ => return Err("no such file".into()),
        };
        let text = format!("module namespace m = '{namespace}'; {declarations}");
        Ok(vec![Source { uri: format!("file:/{namespace}.xqm"), text }])
    }
}

fn importing(namespace: &str, rest: &str) -> Result<Module> {
    let options = Options { resolver: Some(Arc::new(Shelf)), ..Options::default() };
    parse(&format!("import module namespace i = '{namespace}'; {rest}"), &options, &Few)
}

#[test]
fn modules_may_import_each_other() {
    let module = importing("a", "i:f()").unwrap();
    let seen: Vec<_> =
        module.functions.iter().map(|function| (function.name.uri(), function.visible)).collect();
    assert_eq!(seen, [("a", true), ("b", false)]);
}

#[test]
fn only_the_public_names_of_direct_imports_are_seen() {
    assert_eq!(importing("a", "$i:v").unwrap_err().hint(), Some("it is private to its module"));
    assert_eq!(code(importing("a", "Q{b}f()")), "XPST0017");
    assert_eq!(code(importing("a", "declare function i:f() { 1 }; 1")), "XQST0034");
    assert_eq!(code(importing("stray", "1")), "XQST0048");
}

#[test]
fn an_error_in_a_library_names_its_place_and_points_at_the_import() {
    let error = importing("broken", "1").unwrap_err();
    assert_eq!(error.message(), "file:/broken.xqm, line 2, column 26: there is no variable $missing");
    assert_eq!(error.span(), Some(0..36));
    assert_eq!(importing("c", "1").unwrap_err().to_string(), "XQST0059: cannot import \"c\": no such file");
}

#[test]
fn printed_libraries_keep_their_settings_and_private_names() {
    let copy = read_fragment(&print(&importing("a", "declare variable $i:v := 2; i:f(), $i:v").unwrap()));
    let functions = copy.functions.iter().map(|f| (f.settings.statics.base_uri.as_deref(), f.visible));
    assert_eq!(functions.collect::<Vec<_>>(), [(Some("file:/a.xqm"), true), (Some("file:/b.xqm"), false)]);
    assert_ne!(copy.globals[0].name, copy.globals[1].name);
}

#[test]
fn a_library_can_be_checked_by_itself() {
    let options = Options { resolver: Some(Arc::new(Shelf)), library: true, ..Options::default() };
    let check = |rest| code(parse(&format!("module namespace m = 'a'; {rest}"), &options, &Few));
    assert_eq!(check("import module namespace b = 'b'; declare function m:f() { b:f() };"), "none");
    assert_eq!(check("declare function m:f() { m:g() };"), "XPST0017");
    assert_eq!(check("declare function local:f() { 1 };"), "XQST0048");
    assert_eq!(check("declare context item := 1;"), "XQST0113");
    assert_eq!(check("1"), "XPST0003");
}
