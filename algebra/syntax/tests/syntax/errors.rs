use axml_syntax::{locate, render};

use crate::{code, read};

#[test]
fn each_static_error_has_its_code() {
    let cases = r#"
        XPST0003 1 = 2 = 3
        XPST0003 1 to 2 to 3
        XPST0003 10div 3
        XPST0003 / * 5
        XPST0003 1 (: open
        XPST0003 "&nbsp;"
        XPST0003 <a>}</a>
        XPST0003 $nothing +
        XPST0003 item(1)
        XPST0003 declare variable $a := 1; declare namespace p = "u"; 1
        XPST0003 declare axml:next; 1
        XPST0008 (for $a in 1 return $a), $a
        XPST0008 declare variable $a := $a; 1
        XPST0008 schema-element(a)
        XPST0017 count()
        XPST0017 axml:receive("c1")
        XPST0017 xs:NOTATION("a")
        XPST0051 1 instance of xs:NMTOKENS
        XPST0080 1 cast as xs:anyAtomicType
        XPST0081 <a xmlns:p="u"/>, p:b
        XPST0081 <a b="{q:c}" xmlns:p="u"/>
        none <a b="{p:c}" xmlns:p="u"/>
        XQST0009 import schema "u"; 1
        XQST0022 <a xmlns="{1}"/>
        XQST0031 xquery version "9"; 1
        XQST0033 declare namespace p = "u"; declare namespace p = "v"; 1
        XQST0034 declare function local:f() { 1 }; declare function local:f() { 2 }; 1
        XQST0038 declare default collation "u"; 1
        XQST0039 function($a, $Q{}a) { 1 }
        XQST0040 <a xmlns:p="u" xmlns:q="u" p:b="" q:b=""/>
        XQST0045 declare function f() { 1 }; 1
        XQST0049 declare variable $a := 1; declare variable $a external; 1
        XQST0052 1 cast as xs:untyped
        XQST0059 import module "u"; 1
        XQST0068 declare boundary-space strip; declare boundary-space strip; 1
        XQST0070 declare namespace xml = "u"; 1
        XQST0075 validate { <a/> }
        XQST0076 for $a in 1 order by $a collation "u" return 1
        XQST0079 (# local:p #) {}
        XQST0089 for $a at $a in 1 return 1
        XQST0090 "&#0;"
        XQST0094 let $a := 1 return for $b in 1 group by $a return 1
        XQST0097 declare default decimal-format zero-digit = "1"; 1
        XQST0098 declare default decimal-format digit = "7"; 1
        XQST0103 for tumbling window $w in 1 start $w when 1 return 1
        XQST0110 declare option output:indent "no"; declare option output:indent "no"; 1
        XQST0111 declare decimal-format a; declare decimal-format b; declare decimal-format Q{}a; 1
        XQST0118 <a></b>
        XUST0001 (delete node a, 1)
        XUST0001 count(delete node a)
        XUST0001 for $a in delete node a return ()
        XUST0001 declare function local:f() { delete node a }; 1
        XUST0001 declare updating function local:f() { () }; local:f#0
        XUST0002 copy $a := b modify 1 return $a
        XUST0028 declare updating function local:f() as item() { () }; 1
        none if (a) then delete node a else (error(), ())
    "#;
    for (wanted, query) in cases.lines().filter_map(|line| line.trim().split_once(' ')) {
        assert_eq!(code(read(query)), wanted, "{query}");
    }
}

#[test]
fn misspellings_get_a_suggestion() {
    for (query, hint) in [
        ("cuont(1)", "did you mean `count`?"),
        ("sqrt(1)", "did you mean `math:sqrt`?"),
        ("date('')", "did you mean `xs:date`?"),
        ("declare function local:total() { 1 }; total()", "did you mean `local:total`?"),
        ("for $book in 1 return $boko", "did you mean `$book`?"),
        ("declare variable $limit := 1; $Limit", "did you mean `$limit`?"),
        ("decendant::a", "did you mean `descendant`?"),
        ("mth:sqrt(1)", "did you mean `math`?"),
        ("1 instance of integer", "did you mean `xs:integer`?"),
        ("a == 1", "equality is written `=` or `eq`"),
    ] {
        assert_eq!(read(query).unwrap_err().hint(), Some(hint), "{query}");
    }
    assert_eq!(read("zzzzzz()").unwrap_err().hint(), None);
    assert_eq!(read("string-join()").unwrap_err().message(), "string-join takes 1 or 2 arguments, not 0");
}

#[test]
fn the_caret_is_under_the_fault() {
    let query = "\u{feff}1,\r\n\t'日本', cuont(1)\r\n";
    let wanted = "XPST0017: there is no function cuont#1\n --> line 2, column 8\n\
                  2 |     '日本', cuont(1)\n  |             ^^^^^\nhint: did you mean `count`?";
    assert_eq!(render(&read(query).unwrap_err(), query), wanted);
    assert_eq!(locate("\u{feff}ab", 4), (1, 2));
}

#[test]
fn a_long_line_is_cut_around_the_fault() {
    let query = format!("{}$x{}", "1, ".repeat(1000), ", 1".repeat(1000));
    let rendered = render(&read(&query).unwrap_err(), &query);
    assert!(rendered.contains("$x") && rendered.len() < 400, "{rendered}");
}
