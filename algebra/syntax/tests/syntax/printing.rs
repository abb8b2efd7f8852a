use axml_syntax::{Expr, ExprKind, Module, free_name, print, print_expr};

use crate::{read, read_fragment};

/// The body's tree without its spans, or the prefix of standard functions.
fn shape(module: &Module) -> String {
    fn clear(expr: &mut Expr) {
        expr.span = 0..0;
        expr.each_child_mut(&mut |child, _| clear(child));
    }
    let mut body = module.body.clone();
    clear(&mut body);
    format!("{body:?}").replace("}fn:", "}")
}

#[test]
fn text_is_printed_plainly() {
    for (query, printed) in [
        ("(1 + 2) * (3 - (4 - 5)), ((6))", "((1 + 2) * (3 - (4 - 5)), 6)"),
        ("/descendant-or-self::node()/child::a/attribute::b[(1)]", "//a/@b[1]"),
        ("(a)[1] => count()", "count((a)[1])"),
        ("(1.0, 1e0, .5, 'a''\"&amp;\r\n')", "(1.0, 1e0, 0.5, \"a'&quot;&amp;&#10;\")"),
        ("<a b='{{{1}'> <c/>&#32;</a>", "<a b=\"&#123;{1}\"><c/>&#32;</a>"),
        ("let $a := 1 let $a := $a return $a", "let $a := 1 let $a.1 := $a return $a.1"),
        ("(\u{feff}a)", " \u{feff}a"),
        ("map{*:1}?*", "map { * : 1 }?*"),
    ] {
        assert_eq!(print(&read(query).unwrap()), printed);
    }
}

/// Each `E` stands for an expression in parentheses.
const FORMS: &str = r#"
    E or E; E and E; E = E; E lt E; E << E; E || E; E to E; E + E; E - E; E * E; E idiv E; E | E; E except E; -E; E ! E
    E/E; E//E; /E; //E; E[E]; a[E][E]; E(E); E(?, E); E?a; E?E; E?*; E, E; [E, E]; array { E }; map { E : E }
    E instance of item(); E treat as xs:int+; E cast as xs:int; E castable as xs:int?; xs:date(E)
    E instance of (function(map(xs:int, item())) as element(a))*; E => concat(E); ``[a`{E}`]``
    if (E) then E else E; switch (E) case E case E return E default return E; try { E } catch a | *:b { E }
    typeswitch (E) case $v as node() | text() return E default $v return E; every $v in E, $w in E satisfies E
    for $v allowing empty at $i in E where E count $n order by E descending empty greatest return ($v, $i, E)
    for $v in E let $w as item() := E group by $v, $k := E return ($v, $w, $k); function($v) as item() { $v, E }
    for sliding window $v in E start $s at $i when E only end previous $p next $n when E return $v
    element a { E }; element { E } { E }; attribute a { E }; text { E }; namespace a { E }; <a b="x{E}">x{E}<c/></a>
    <a xmlns="u" xmlns:p="v" p:b="">{Q{}a, a, @p:*, E}</a>; copy $v := E modify rename node $v as E return E
"#;

const ATOMS: [&str; 16] = [
    "1",
    "1.",
    "2e-3",
    "'<&amp;{\"'",
    "()",
    ".",
    "..",
    "/",
    "*",
    "*:a",
    "@a",
    "div",
    "return",
    "text()",
    "child::attribute()",
    "xs:NMTOKENS#1",
];

fn generate(random: &mut fastrand::Rng, forms: &[&str], depth: usize) -> String {
    if depth == 0 || random.u8(..5) == 0 {
        return ATOMS[random.usize(..ATOMS.len())].to_owned();
    }
    let mut pieces = forms[random.usize(..forms.len())].split('E').map(str::to_owned);
    let first = pieces.next().unwrap();
    pieces.fold(first, |text, piece| format!("{text}({}){piece}", generate(random, forms, depth - 1)))
}

#[test]
fn printing_then_parsing_gives_the_same_tree() {
    let forms: Vec<_> = FORMS.split([';', '\n']).map(str::trim).filter(|form| !form.is_empty()).collect();
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..3000 {
        // Text next to a string literal merges with it, so the first printing may change the parts.
        let query = generate(&mut random, &forms, 3);
        let module = read_fragment(&query);
        let copy = read_fragment(&print(&module));
        if !query.contains("x{(") {
            assert_eq!(shape(&copy), shape(&module), "{query}");
        }
        assert_eq!(shape(&read_fragment(&print(&copy))), shape(&copy), "{query}");
    }
}

#[test]
fn strings_stay_text() {
    let alphabet: Vec<char> = "\"'&<>{}`]; \t\r\n\u{85}\u{2028}(:a😀".chars().collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..500 {
        let text: String =
            (0..random.usize(1..6)).map(|_| alphabet[random.usize(..alphabet.len())]).collect();
        let mut module = read("<a b='x'>x</a>, 'x'").unwrap();
        fn fill(expr: &mut Expr, text: &str) {
            if expr.as_string().is_some() {
                *expr = Expr::string(text, 0..0);
            }
            expr.each_child_mut(&mut |child, _| fill(child, text));
        }
        fill(&mut module.body, &text);
        assert_eq!(shape(&read_fragment(&print(&module))), shape(&module), "{text:?}");
    }
}

#[test]
fn a_part_is_printed_with_what_it_needs() {
    let module = read_fragment(
        "declare variable $unused := 1; declare variable $n := 2; declare function local:f() { $n };
         for $x in 1 return count(($x, local:f(), axml:receive('c1')))",
    );
    let ExprKind::Flwor { clauses, ret } = &module.body.kind else {
        panic!("the body is a FLWOR expression")
    };
    assert_eq!(free_name(&module, clauses[0].binds()[0]).local(), "x_0");
    let wanted = "declare variable $n := 2;\ndeclare function local:f() { $n };\ndeclare variable $x_0 external;\n\
                  count(($x_0, local:f(), axml:receive(\"c1\")))";
    assert_eq!(print_expr(&module, ret), wanted);
}

#[test]
fn a_part_keeps_the_namespaces_of_the_tags_around_it() {
    let module = read_fragment("<a xmlns:p='u'>{xs:QName('p:b')}</a>");
    let copy = read_fragment(&print_expr(&module, module.body.children()[0]));
    assert_eq!(copy.settings.statics.namespace("p"), Some("u"));
}

#[test]
fn types_survive_a_rebound_prefix() {
    let module = read_fragment(
        "declare namespace s = 'http://www.w3.org/2001/XMLSchema'; declare namespace xs = 'xs:u';
         s:int(1) instance of map(s:int, element(xs:a))",
    );
    let copy = read_fragment(&print(&module));
    assert_eq!(print(&copy), print(&module));
    assert!(print(&copy).ends_with("element(Q{xs:u}a))"));
}
