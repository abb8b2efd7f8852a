//! Random documents, and random queries over them.

use fastrand::Rng;

/// The content of a root element: nested `a` and `b` with keys, numbers and mixed text.
pub fn content(rng: &mut Rng, depth: u32) -> String {
    let count = rng.usize(..if depth == 0 { 9 } else { 3 });
    let child = |_| {
        let (name, key, number) = (["a", "a", "b"][rng.usize(..3)], rng.u8(..7), rng.u8(..10));
        let inner = if depth < 2 { content(rng, depth + 1) } else { String::new() };
        let fraction = if rng.u8(..12) == 0 { ".1" } else { "" };
        let extra = ["", "", "", " ", "x", "<!--c-->", "<n:z xmlns:n='urn:n'/>"][rng.usize(..7)];
        format!("<{name} k='k{key}' n='{number}{fraction}'><v>k{}</v>{inner}</{name}>{extra}", rng.u8(..7))
    };
    (0..count).map(child).collect()
}

/// Each form is a name and its alternatives. `%name%` stands for any alternative of that form.
const GRAMMAR: &[(&str, &[&str])] = &[
    (
        "query",
        &[
            "%nodes%",
            "%nodes% ! %of-item%",
            "%aggregate%",
            "%aggregate%",
            "<o>{%nodes%}</o>",
            "(%aggregate%, %aggregate%)",
            "%join%",
            "%join%",
            "%join%",
            "%join%",
            "count(%join%)",
            "<o>{%join%}</o>",
            "(%join%)[%limit%]",
            "%group%",
            "%group%",
            "(%sorted%)[%limit%]",
            "subsequence(%sorted%, 2, 3)",
            "(%sorted-nodes%)[%limit%] ! %of-item%",
            "(%nodes%)[%limit%] ! %of-item%",
            "%identity%",
            "%identity%",
            "let $s := %nodes% return (count($s), $s[%limit%] ! %of-item%, count($s/..))",
            "let $n := count(%nodes%) return %nodes%[@n < $n] ! %of-item%",
            "try { %nodes% ! xs:integer(@n) } catch err:FORG0001 { 'caught' }",
            "if (%nodes%) then %aggregate% else xs:integer(%doc%/r/name())",
            "for $i in 1 to 2 return count((<w>{%nodes%}</w>, %doc%/r)/*)",
            "declare function local:f($x) { $x/..[@k = %doc%//a/@k] }; %nodes% ! local:f(.) ! string(@n)",
            "declare variable $g := %nodes%; count($g | %nodes%), $g[1] ! %of-item%",
            "declare function local:f($k as xs:string) as element()* { %nodes%[@k = $k] }; for $x in %nodes%[@n > 6] return local:f($x/v) ! %of-item%",
            "declare function local:f($x) { for $y in %nodes% where %match% return $y }; for $x in %nodes%[@n > 7] return (count(local:f($x)), local:f(local:f($x)[1])/string(@n))",
            "for $x in %nodes% let $n := number($x/@n) order by $n count $c where $c <= 3 return ($c, $n, $x ! %of-item%)",
            "let $s := for $x in %nodes% order by $x/v return <s>{$x/@n}</s> return $s[%limit%]",
            "for $i in 1 to 2 let $s := %nodes% ! <s/> return count(($s, $s)/.)",
            "%group%",
            "%nodes% ! map { 'x': . } ! ?x ! %of-item%",
            "for $u in %nodes%/root() ! document-uri() return count(doc($u)//a intersect %nodes%)",
            "%sorted%",
            "for $x in %doc%//* group by $k := string($x/@k) where count($x) > 1 return <g>{$x[1]/v, %doc%//*[v = $k]/string(@n)}</g>",
            "for $x in %doc%//*[@n] order by $x/v count $c where $c < 3 return ($x/v, %nodes%[@n = $c]/v)",
            "%nodes%[@k = %nodes%[v = %nodes%[@n > 7]/@k]/v] ! %of-item%",
            "for $z in (for $x in %nodes%, $y in %nodes% where %match% and $x/@n > 7 return $y) return %nodes%[@k = $z/v]/v",
            "%loop%",
            "%loop%",
            "%loop%",
            "count(%loop%)",
            "%nodes%[@n > %number%] ! %of-item%",
            "declare variable $n := 1 + 1; (%sorted%)[position() <= $n], subsequence(%nodes%, $n, $n)",
            "declare function local:g($n as xs:double) { %nodes%[@n = $n] }; declare function local:f($x) { local:g($x/@n)/v }; %nodes%[@n > 6] ! local:f(.)",
            "let $f := function($k as xs:string) as xs:integer { count(%nodes%[@k = $k]) } return %nodes% ! $f(v)",
            "for-each(filter(%nodes%, function($x) { $x/@n > 5 }), function($x) { %nodes%[@k = $x/v]/string(@n) })",
            "sort(%nodes%, (), function($x) { number($x/b[1]/@n) })[%limit%] ! %of-item%",
            "for $p in 1 to 4 where $p > 1 return count(collection('*@p' || $p)//a[%test%])",
        ],
    ),
    ("number", &["avg(%nodes%/@n)", "count(%nodes%)", "(%nodes%)[1]/@n", "%nodes%[v = 'k1']/@n"]),
    (
        "loop",
        &[
            "for $x in %nodes%[@n > 7] return <p>{$x/v, %of-turn%}</p>",
            "for $x in %nodes% where $x/@n > 6 and %of-turn% return $x ! %of-item%",
            "for $x in %nodes%[@n < 2] let $m := %of-turn% order by count($m) return ($m, %of-turn%)",
            "for $x in (%doc%//a)[position() < 3] order by $x/v return %of-turn%",
            "for $x in %nodes% group by $k := string($x/@k) where count($x) > 1 return <g>{$x[1]/v, %nodes%[v = $k]/string(@n)}</g>",
            "for $x in %nodes%, $y in %nodes%, $z in %nodes% where $x/@k = $z/v and $y/@n = $z/@n return $x/@n || $y/@k",
            "for $x in %nodes%, $y in %nodes% let $v := $y//v where %match% return <p>{count($v), $y/@n, $x/@k = $v}</p>",
            "for $x in %nodes%, $y in %nodes% where $x/@k = $y/v or $y/@k = $x/v return string-length($y)",
            "for $x in collection('*@*')//*[@n], $y in %doc%/r/a[1] where $x/@n < $y/@n return $y/v",
        ],
    ),
    (
        "of-turn",
        &[
            "count(%nodes%[@n < $x/@n])",
            "exists(%nodes%[@k = $x/v])",
            "sum(%nodes%[v = $x/@k]/@n)",
            "(%nodes%[@n > $x/@n])[1]/v",
            "%source%//a[@k = $x/@k][1]",
            "%nodes%[contains(., $x/v)]/v",
        ],
    ),
    (
        "source",
        &[
            "%doc%",
            "%doc%",
            "%doc%",
            "%doc%",
            "collection('c/*@*')",
            "collection('*@*')",
            "(%doc%, %doc%)",
            "(%doc% | %doc%)",
        ],
    ),
    (
        "nodes",
        &[
            "%source%//a",
            "%source%//b",
            "%source%/r/*",
            "%source%//a[%test%]",
            "%source%//*[%test%]",
            "%source%/r/a[%test%]/*[@k]",
            "(%source%//a, %source%//b)",
            "(%source%//b | %source%/r/a)",
            "(%source%//a)[%test%]",
            "%source%//v/..",
            "%source%//a[%key% = %source%//b/%key%]",
            "%source%//a[not(%key% = %source%//b[%test%]/%key%)]",
        ],
    ),
    ("key", &["@k", "@k", "v", "*/@k", "string(@k)"]),
    (
        "test",
        &[
            "@k = 'k1'",
            "@n > 6",
            "@n < 3",
            "v = ('k2', 'k3')",
            "b",
            "not(a)",
            "1",
            "last()",
            "contains(., 'k4')",
            "../@n > 4",
        ],
    ),
    ("limit", &["1", "2", "position() <= 3", "position() = 2 to 4", "last()"]),
    (
        "of-item",
        &[
            "string(@k)",
            ".",
            "v",
            "name(..)",
            "@n",
            "count(ancestor::*)",
            "string(following-sibling::*[1]/@k)",
            "path()",
            "count(preceding::b)",
            "text()",
            "<c n='{@n}'>{v}</c>",
            "string(root()/r/*[1]/@n)",
            "[@k, 1]?1",
        ],
    ),
    (
        "aggregate",
        &[
            "count(%nodes%)",
            "sum(%nodes%/@n)",
            "avg(%nodes%/@n)",
            "min(%nodes%/@n)",
            "max(%nodes% ! string(v))",
            "exists(%nodes%)",
            "empty(%nodes%)",
            "distinct-values(%nodes%/%key%)",
            "sum(%nodes% ! count(*))",
            "some $x in %nodes%, $y in %nodes% satisfies %match% and $x/@n > 7",
            "some $x in %nodes% satisfies $x[%test%]",
            "every $x in %nodes% satisfies $x/@n < 9",
            "every $x in %nodes% satisfies $x/@k = %nodes%/v",
        ],
    ),
    (
        "match",
        &[
            "$x/%key% = $y/%key%",
            "$x/%key% = $y/%key%",
            "$y/@k eq $x/@k",
            "$x/@n = $y/@n + 1",
            "($x/@k = $y/@k or $x/@n = 1)",
        ],
    ),
    ("pair", &["1", "$x/@n || $y/@n", "<p>{$x ! %of-item%, $y/v}</p>", "$y ! %of-item%", "$x is $y", "$x"]),
    (
        "join",
        &[
            "for $x in %nodes%, $y in %nodes% where %match% return %pair%",
            "for $x in %nodes%, $y in %nodes% where %match% and $y[%test%] return %pair%",
            "for $x in %nodes% where $x/@n > 6 for $y in %nodes%[%key% = $x/%key%] return %pair%",
            "for $x at $i in %nodes%, $y in %nodes% where %match% and $x/@n > 5 return $i",
            "for $x in %nodes%, $y in %nodes% count $c where %match% and $y/@n < 2 return $c",
            "for $x in %nodes%, $y allowing empty in %nodes%[@k = $x/v] where $x/@n < 3 return count($y)",
            "for $x in %nodes%[@n > 7] return <p>{count(%nodes%[%key% = $x/%key%])}</p>",
            "for $x in %nodes% let $m := for $y in %nodes% where %match% return $y return count($m/v)",
            "for $x in %nodes% where empty(%nodes%[@k = $x/v][@n > 4]) return $x ! %of-item%",
            "for $x in %nodes% where exists(%nodes%[@n = 3][@k = $x/v]) return $x ! %of-item%",
            "for $x in %nodes% where some $y in %nodes% satisfies (%match% and $y/@n = 2) return $x ! %of-item%",
            "for $o in %nodes%, $x in $o/*, $y in %nodes% where %match% and $x/@n > 6 return %pair%",
            "for $x in %nodes%[@n = 1], $y in %nodes%[@k = $x/v], $z in %nodes%[@k = $y/v] return $z/@n || $y/@n",
            "for $x in %nodes% let $k := $x/@k, $n := $x/@n where $n > 7 return %nodes%[@k = $k][1]/string(@n)",
            "for $x in %nodes%, $y in %nodes% where %match% and xs:integer($y/@n) > 5 order by $y/v return %pair%",
            "%nodes%[@n > 6] ! (let $k := v where @n < 9 return %nodes%[@k = $k]) ! %of-item%",
            "%nodes%/(let $k := @k return %nodes%[v = $k][@n > 5])/@n ! string()",
            "for $k in ('k1', 'k5') return %nodes%[@k = $k] ! %of-item%",
            "for $x in %nodes%, $y in %nodes% where %match% group by $k := string($x/@k) return count($y)",
        ],
    ),
    (
        "group",
        &[
            "for $x in %nodes% group by $k := string($x/@k) return <g k='{$k}'>{%of-group%, %of-group%}</g>",
            "for $x in %nodes% let $n := number($x/@n) group by $k := $x/@k, $b := $n > 4 where count($x) > 1 return ($k, $b, max($n), %of-group%)",
            "for $x in %nodes% where $x/* group by $k := $x/@none order by $k return %of-group%",
            "for $x in %nodes% group by $k := number($x/@n) order by count($x) descending return ($k, %of-group%)",
        ],
    ),
    (
        "of-group",
        &[
            "count($x)",
            "sum($x/@n)",
            "avg($x/@n)",
            "min($x/@n)",
            "distinct-values($x/v)",
            "count($x/..)",
            "string-join($x ! string(@n))",
            "$x[1]/v",
            "exists($x[b])",
            "sum(for $y in $x where $y/@n > 2 return count($y/*))",
        ],
    ),
    (
        "sorted",
        &[
            "for $x in %nodes% order by number($x/@n) descending, $x/@k return $x ! %of-item%",
            "for $x in %nodes% order by $x/b[1]/@k empty greatest return $x/a/string(@n)",
            "%sorted-nodes%",
        ],
    ),
    ("sorted-nodes", &["for $x in %nodes% order by $x/v return $x"]),
    (
        "identity",
        &[
            "count(%nodes% intersect %nodes%)",
            "(%nodes% except %nodes%) ! %of-item%",
            "(%nodes%, %nodes%)/v/string()",
            "for $x in (%nodes%)[%limit%], $y in (%nodes%)[%limit%] return ($x is $y, $x << $y)",
            "count(distinct-values((%nodes%, %nodes%) ! generate-id()))",
            "count(outermost((%nodes%, %nodes%)))",
        ],
    ),
];

/// A query over the documents with these full names.
pub fn query(rng: &mut Rng, documents: &[String]) -> String {
    expand(rng, "%query%", documents)
}

fn expand(rng: &mut Rng, text: &str, documents: &[String]) -> String {
    let piece = |(index, piece): (usize, &str)| match piece {
        _ if index % 2 == 0 => piece.to_owned(),
        "doc" => format!("doc('{}')", documents[rng.usize(..documents.len())]),
        _ => {
            let (_, forms) = GRAMMAR.iter().find(|(name, _)| *name == piece).unwrap();
            let form = forms[rng.usize(..forms.len())];
            expand(rng, form, documents)
        }
    };
    text.split('%').enumerate().map(piece).collect()
}
