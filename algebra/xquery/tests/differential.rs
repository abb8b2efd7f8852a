//! On random documents and queries, the optimised answer equals the literal one.

use std::fmt::Write;

use axml_functions::output::value_text;
use axml_xdm::{Item, Result};
use axml_xquery::{Inputs, Options, Query, check};
use fastrand::Rng;

use crate::scripts::{answer, document};

const NAMES: [&str; 4] = ["a", "b", "c", "d"];
const AXES: [&str; 10] = [
    "child",
    "descendant",
    "descendant-or-self",
    "self",
    "parent",
    "ancestor",
    "ancestor-or-self",
    "following-sibling",
    "preceding-sibling",
    "attribute",
];

/// Every value is a number, so that no comparison fails in one plan and is skipped by the other.
pub fn xml(rng: &mut Rng, records: usize, values: u32) -> Item {
    fn element(rng: &mut Rng, out: &mut String, depth: usize, values: u32) {
        let name = NAMES[rng.usize(..NAMES.len())];
        write!(out, "<{name} k='{}'", rng.u32(..values)).unwrap();
        if rng.bool() {
            write!(out, " n='{}.{}'", rng.u32(..4), 5 * rng.u32(..2)).unwrap();
        }
        out.push('>');
        for _ in 0..rng.usize(..=depth) {
            element(rng, out, depth - 1, values);
        }
        for _ in 0..rng.usize(..3) {
            write!(out, "<v>{}</v>", rng.u32(..values)).unwrap();
        }
        write!(out, "</{name}>").unwrap();
    }
    let mut out = String::from("<r>");
    (0..records).for_each(|_| element(rng, &mut out, 3, values));
    document(&(out + "</r>"))
}

struct Generator {
    rng: Rng,
    /// Variables that hold nodes.
    nodes: Vec<String>,
    /// Whether paths from the root may stand inside loops.
    is_small: bool,
    values: u32,
    names: usize,
}

impl Generator {
    fn pick(&mut self, choices: &[&str]) -> String {
        choices[self.rng.usize(..choices.len())].into()
    }

    fn variable(&mut self) -> Option<String> {
        self.rng.choice(&self.nodes).cloned()
    }

    fn key(&mut self) -> String {
        self.pick(&[
            "@k",
            "@k",
            "@n",
            "v",
            "v[1]",
            "*/@k",
            "a/v",
            "v/text()",
            "@k/(. + 1)",
            "@n/xs:decimal(.)",
        ])
    }

    fn value(&mut self, depth: usize) -> String {
        match (self.rng.u8(..8), self.variable()) {
            (0..4, Some(variable)) => format!("{variable}/{}", self.key()),
            (4, _) if depth > 0 && self.is_small => format!("{}/{}", self.path(depth - 1), self.key()),
            (5, _) => format!("(1 to {})", self.rng.u32(..20)),
            (6, _) => self.rng.u32(..self.values).to_string(),
            _ => format!("xs:untypedAtomic('{}')", self.rng.u32(..self.values)),
        }
    }

    /// A condition on `of`, which ends in a slash or is empty.
    fn condition(&mut self, of: &str, depth: usize) -> String {
        let op = self.pick(&["=", "=", "=", "<", ">=", "!="]);
        match self.rng.u8(..if depth > 0 { 10 } else { 6 }) {
            0 => format!("{of}{}", self.pick(&NAMES)),
            1 => format!("{} {op} {of}{}", self.value(depth), self.key()),
            2 => format!("{of}@k eq '{}'", self.rng.u32(..self.values)),
            3..6 => format!("{of}{} {op} {}", self.key(), self.value(depth)),
            6 => format!("{} and {}", self.condition(of, depth - 1), self.condition(of, depth - 1)),
            7 => format!("not({} or {})", self.condition(of, depth - 1), self.condition(of, depth - 1)),
            8 => format!("{of}*[{}]", self.condition("", depth - 1)),
            _ => {
                let (word, name) = (self.pick(&["some", "every"]), self.name());
                format!(
                    "({word} {name} in {of}* satisfies {})",
                    self.condition(&format!("{name}/"), depth - 1)
                )
            }
        }
    }

    fn predicates(&mut self, depth: usize) -> String {
        let predicate = |this: &mut Self| match this.rng.u8(..6) {
            0 => this.pick(&[
                "[1]",
                "[2]",
                "[last()]",
                "[position() < 3]",
                "[last() - 1]",
                "[position() = 2 to 3]",
                "[position() < last()]",
                "[position() > last() div 2]",
                "[@k = max(../*/@k)]",
            ]),
            _ => format!("[{}]", this.condition("", depth)),
        };
        (0..self.rng.usize(..5).saturating_sub(2)).map(|_| predicate(self)).collect()
    }

    fn path(&mut self, depth: usize) -> String {
        let mut path = match self.variable() {
            Some(variable) if self.rng.bool() => variable,
            _ => self.pick(&["/r", "/r", "$doc/r"]),
        };
        for _ in 0..self.rng.usize(1..3) {
            let (slash, name) = (self.pick(&["/", "/", "//"]), self.pick(&["a", "b", "c", "*", "(a|b)"]));
            path = format!("{path}{slash}{name}{}", self.predicates(depth));
        }
        if self.rng.u8(..4) == 0 { format!("({path}){}", self.predicates(depth)) } else { path }
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("$x{}", self.names)
    }

    fn flwor(&mut self, depth: usize) -> String {
        let (outer, mut text) = (self.nodes.len(), String::new());
        for clause in 0..self.rng.usize(1..if self.is_small { 5 } else { 3 }) {
            let (name, own) = (self.name(), self.nodes[outer..].last().cloned().unwrap_or_default());
            text += &match if clause == 0 { 0 } else { self.rng.u8(..9) } {
                0..2 => {
                    let (source, limit) = (self.path(depth), if self.is_small { 9 } else { 20 });
                    self.nodes.push(name.clone());
                    if clause == 0 && outer == 0 {
                        format!("for {name} in ({source})[position() < {limit}] ")
                    } else {
                        format!("for {name} in {source} ")
                    }
                }
                2 => {
                    let value = self.path(depth);
                    self.nodes.push(name.clone());
                    format!("let {name} := ({value})[1] ")
                }
                3 => format!("order by number({own}[1]/@n) descending "),
                4 => format!("count {name} where {name} mod 3 != 0 "),
                5 if self.nodes.len() == outer + 1 => {
                    self.nodes[outer] = format!("{own}[last()]");
                    format!("group by {name} := {own}[1]/@n ")
                }
                _ => format!("where {} ", self.condition(&format!("{own}/"), depth)),
            };
        }
        let last = self.nodes.last().cloned().unwrap_or_default();
        let ret = match self.rng.u8(..10) {
            6 => format!("sum({last}/../*[{}]/@k)", self.condition("", 0)),
            7 => format!("count({last}/ancestor::*//*[@k = {}])", self.value(0)),
            8 => format!("for $at in 1 to 3 return {}/*[$at]/string(@k)", self.path(0)),
            9 => format!("distinct-values({}/{})", self.path(0), self.key()),
            0 if depth > 0 && self.is_small => format!("<e>{{{}}}</e>", self.flwor(depth - 1)),
            1 if depth > 0 && self.is_small => format!("count({})", self.flwor(depth - 1)),
            2 => format!("count({})", self.path(depth)),
            3 => format!("count(local:find({}))", self.value(0)),
            _ => format!("({})[position() < 4]/string(@k)", self.path(depth)),
        };
        self.nodes.truncate(outer);
        format!("{text}return {ret}")
    }
}

fn run(query: &Query, context: &Item) -> Result<Vec<String>> {
    let items = query.evaluate(Inputs { context: Some(context.clone()), ..Inputs::default() })?;
    items.iter().map(|item| Ok(value_text(&item)?.to_string())).collect()
}

#[test]
fn optimising_never_changes_an_answer() {
    let seeds = std::env::var("AXML_SEEDS").map_or(800, |seeds| seeds.parse().unwrap());
    let (large, mut plans) = (xml(&mut Rng::with_seed(0), 220, 400), String::new());
    for seed in 0..seeds {
        let (mut rng, is_small) = (Rng::with_seed(seed), seed % 20 != 0);
        let context = if is_small { xml(&mut rng, 4, 6) } else { large.clone() };
        let mut generator =
            Generator { rng, nodes: Vec::new(), is_small, values: if is_small { 6 } else { 400 }, names: 0 };
        let text = format!(
            "declare variable $doc := /; declare function local:find($k) {{ $doc/r/*[@k = $k] }}; {}",
            generator.flwor(usize::from(is_small))
        );
        let module = check(&text, &Options::default()).unwrap();
        let (fast, literal) = (Query::compile(&module).unwrap(), Query::compile_literally(&module).unwrap());
        assert_eq!(run(&fast, &context).unwrap(), run(&literal, &context).unwrap(), "seed {seed}: {text}");
        plans += &fast.explain();
    }
    for strategy in ["hash join /", "sorted join", "look up", "once for the loop"] {
        assert!(plans.contains(strategy), "no query used: {strategy}");
    }
}

#[test]
fn a_pattern_equals_its_steps_taken_one_node_at_a_time() {
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let context = Some(xml(&mut rng, 3, 6));
        let (mut pattern, mut stepwise) = (String::from("/r/*"), String::from("/r/*"));
        let mut by_position = pattern.clone();
        for _ in 0..rng.usize(1..5) {
            let axis =
                rng.choice(AXES.iter().chain(&["following", "preceding"]).collect::<Vec<_>>()).unwrap();
            let test = rng.choice(["a", "*", "node()", "node()"]).unwrap();
            let step = format!(
                "{axis}::{test}{}",
                rng.choice(["", "", "", "[1]", "[last()]", "[@n]", "[2][@n]"]).unwrap()
            );
            let having = |condition| answer(&format!("{pattern}[{condition}] ! path(.)"), &context);
            assert_eq!(
                having(step.clone()),
                having(format!("count({step}) > 0")),
                "seed {seed}: {pattern}[{step}]"
            );
            pattern = format!("{pattern}/{step}");
            by_position = format!("{by_position}/{step}[position() > 0]");
            stepwise = format!("(({stepwise} ! {step}) | ())");
        }
        let shown = |path| answer(&format!("count({path}), {path} ! path(.)"), &context);
        assert_eq!(shown(&pattern), shown(&stepwise), "seed {seed}: {pattern}");
        assert_eq!(shown(&pattern), shown(&by_position), "seed {seed}: {pattern}");
    }
}

#[test]
fn a_look_up_finds_what_a_scan_finds() {
    let context = Some(xml(&mut Rng::with_seed(1), 400, 900));
    for path in ["//a", "/r/*/b", "/r//a//*", "//a[@n]/b", "/r/b//c"] {
        for key in ["@k", "v", "*/@k", "a[@n]/v", "v/text()", "@*"] {
            let found = |key: &str| {
                answer(&format!("{path}[{key} = ('7', '8', '77', '310', '5')] ! path(.)"), &context)
            };
            assert_eq!(found(key), found(&format!("{key}/string()")), "{path}[{key}]");
        }
    }
}

#[test]
fn path_statistics_give_what_a_scan_gives() {
    let rows = |n: i32| {
        format!("<a k='{}'><b k='{}' z='-0'><a k='{n}.5'/></b><c x='{n}'>{}</c></a>", n % 77, -n - 1, n % 9)
    };
    let odd = "<d xmlns:p='u' k='NaN'><c>none</c><p:c>99</p:c><b z='0'/></d>";
    let root = document(&format!("<r k='1e9'>{}{odd}</r>", (0..6000).map(rows).collect::<String>()));
    let (doc, context) = (root.as_node().unwrap().doc.clone(), Some(root));
    for path in [
        "//@k",
        "/r/a/@k",
        "/r/*/@k",
        "//a/@k",
        "/r/a//@k",
        "//b//a/@k",
        "/r/*/c",
        "/r/a/c",
        "//@z",
        "/r/a/@x",
        "/a/c",
    ] {
        for function in ["count", "min", "max", "distinct-values"] {
            let asked = |path: &str| {
                answer(&format!("try {{ {function}({path}) }} catch * {{ $err:code }}"), &context)
            };
            let scanned = asked(&format!("{path}[true() or .]"));
            (0..5).for_each(|_| assert_eq!(asked(path), scanned, "{function}({path})"));
        }
    }
    // They would not be there at a first request.
    assert_eq!(
        doc.paths(&axml_tree::Test::attribute("", "x"), axml_tree::Detail::None).unwrap()[0].count,
        6000
    );
}

#[test]
fn a_far_descendant_is_the_one_that_counting_finds() {
    let context = Some(xml(&mut Rng::with_seed(2), 1500, 900));
    for nodes in ["//v", "//*", "//text()", "//none", "/r/*[700]//*"] {
        for pick in
            ["last()", "last() - 2500", "65", "2000", "999999", "position() > last() - 3", "last() div 2"]
        {
            let found = |nodes: &str| answer(&format!("({nodes})[{pick}] ! path(.)"), &context);
            assert_eq!(found(nodes), found(&format!("{nodes}[true()]")), "({nodes})[{pick}]");
        }
    }
}
