//! A loop that is run in parts, with or without helpers, gives what the literal one gives.

use axml_functions::output::{Style, Writer};
use axml_xdm::Item;
use axml_xquery::{Inputs, Options, Query, check};
use fastrand::Rng;

use crate::differential::xml;

/// Records that nest and straddle pages.
fn records() -> Item {
    let root = xml(&mut Rng::with_seed(3), 1100, 50);
    assert!(root.as_node().unwrap().doc.pages().len() > 8);
    root
}

/// What is written, and the code of the error that ends it.
fn written(query: Query, context: &Item) -> (String, Option<String>) {
    let (mut out, inputs) = (Vec::new(), Inputs { context: Some(context.clone()), ..Inputs::default() });
    let mut writer = Writer::new(&mut out, Style::Xml);
    let error = query.run(inputs, &mut writer).err().map(|error| error.to_string());
    writer.finish().unwrap();
    (String::from_utf8(out).unwrap(), error)
}

fn agree(text: &str, context: &Item) -> Option<String> {
    let module = check(text, &Options::default()).unwrap();
    let [fast, literal] =
        [Query::compile, Query::compile_literally].map(|compile| written(compile(&module).unwrap(), context));
    assert_eq!(fast.1, literal.1, "{text}");
    assert!(fast.0 == literal.0, "{text}");
    fast.1
}

#[test]
fn the_parts_of_a_pattern_make_up_the_whole() {
    let context = records();
    for seed in 0..40 {
        let mut rng = Rng::with_seed(seed);
        let mut path = String::from(rng.choice(["/r", "/r/*", "/descendant::a"]).unwrap());
        for _ in 0..rng.usize(1..4) {
            path += rng.choice(["/", "/", "//"]).unwrap();
            path += rng.choice(["a", "b", "*", "node()"]).unwrap();
            path += rng.choice(["", "", "", "[@n]", "[1]", "[last()]"]).unwrap();
        }
        path += rng
            .choice(["", "", "/@k", "//@*", "/descendant-or-self::v", "/..", "/preceding-sibling::a[1]"])
            .unwrap();
        assert_eq!(agree(&format!("count({path}), {path} ! generate-id()"), &context), None);
    }
}

#[test]
fn drafts_keep_order_spacing_and_namespaces() {
    let context = records();
    for text in [
        "for $a in //a return <e k='{ $a/@k }'>{ $a/v }</e>",
        "<r>{ for $a in //a return if ($a/@n) then ($a/@k + 1, 'x') else ($a/v, text { $a/@k }, [1, <i/>]) }</r>",
        "<r xmlns='urn:d' xmlns:p='urn:p'>{ //*:b ! (<p:e p:k='1'><f/></p:e>, element Q{}g { }, *:v) }</r>",
        "<r>{ for $n in 1 to 3000 return attribute { 'a' || $n } { $n } }</r>",
        "(for $a in //a return <e><f>{ $a/@k }</f></e>)/f",
        "count(<r>{ //c }</r>//v)",
        "declare variable $late := <e/>; count((for $n in 1 to 5000 where $n > 2500 return $late) | ())",
        "let $f := function($n) { $n * 2 } for $n in 1 to 5000 return $f($n) + fold-left(1 to 3, 0, function($a, $b) { $a + $b })",
        "sum((for $n in 1 to 5000 return function() { $n }) ! .())",
        "for $a in /r/a return count(/r/b[@k = $a/@k])",
        "for $k in 1 to 3, $r in /r return count(for $a in $r//a where $a/@k = ($r/b[$k]/@k, $k) return $a/v)",
        "declare function local:f($e) { <e n='{ count($e/v) }'>{ $e/* ! local:f(.) }</e> }; local:f(/r)",
        "declare function local:f($e) { 1 + sum(for $c in $e/* return local:f($c)) }; local:f(/r)",
        "for $n in 1 to 5000 return try { 1 idiv ($n mod 7) } catch * { 'zero' }",
        "(for $n in 1 to 100000 return if ($n > 4000) then sum((1 to 4000000000) ! (. mod 2)) else $n)[4000]",
        "for $n in 1 to 12 return <e>{ if ($n = 9) then (1 to 500) ! string-join((1 to 100) ! 'x', '0123456789') else 1 to 500 }</e>",
    ] {
        assert_eq!(agree(text, &context), None);
    }
}

#[test]
fn the_first_error_is_raised_after_all_that_precedes_it() {
    let context = records();
    for text in [
        "for $n in 1 to 20000 return if ($n < 9000) then <e>{ $n }</e> else error((), 'at ' || $n)",
        "<r>{ for $n in 1 to 9000 return if ($n = 7000) then attribute late { } else <e/> }</r>",
    ] {
        assert!(agree(text, &context).is_some(), "{text}");
    }
}
