//! Seeded documents and queries over a small alphabet, so that they often meet.

use fastrand::Rng;

const NAMES: [&str; 3] = ["a", "b", "c"];

pub struct Random(pub Rng);

impl Random {
    pub fn pick(&mut self, options: &[&str]) -> String {
        options[self.0.usize(..options.len())].into()
    }

    /// Children for an element. Some are taken from `calls`.
    pub fn content(&mut self, depth: usize, calls: &[String]) -> String {
        let child = |me: &mut Self| match me.0.usize(..10) {
            0 | 1 if !calls.is_empty() => calls[me.0.usize(..calls.len())].clone(),
            2 => me.pick(&["1", "2", "<!--1-->"]),
            _ => {
                let (name, attribute) =
                    (me.pick(&NAMES), me.pick(&["", "", " k='1'", " k='2'", " k='1' j='2'"]));
                let content = if depth == 0 || me.0.usize(..3) == 0 {
                    me.pick(&["", "1", "2"])
                } else {
                    me.content(depth - 1, calls)
                };
                format!("<{name}{attribute}>{content}</{name}>")
            }
        };
        (0..self.0.usize(1..5)).map(|_| child(self)).collect()
    }

    fn step(&mut self, depth: usize) -> String {
        let test = self.pick(&["a", "b", "c", "a", "b", "c", "*", "*", "node()", "text()"]);
        let step = match self.0.usize(..16) {
            0 => "..".into(),
            1 => self.pick(&["@k", "@*"]),
            2 | 3 => {
                let axes = [
                    "ancestor",
                    "ancestor-or-self",
                    "parent",
                    "self",
                    "descendant",
                    "descendant-or-self",
                    "following-sibling",
                    "preceding-sibling",
                    "following",
                    "preceding",
                ];
                format!("{}::{test}", self.pick(&axes))
            }
            _ => test,
        };
        let predicates = if depth == 0 { 0 } else { self.0.usize(..6).saturating_sub(3) };
        (0..predicates).fold(step, |step, _| format!("{step}[{}]", self.predicate(".", depth - 1)))
    }

    pub fn path(&mut self, from: &str, depth: usize) -> String {
        let steps = self.0.usize(1..3);
        (0..steps).fold(from.into(), |path, _| {
            format!("{path}{}{}", self.pick(&["/", "/", "//"]), self.step(depth))
        })
    }

    fn test(&mut self, subject: &str, depth: usize) -> String {
        let (path, value) =
            (self.path(subject, depth), self.pick(&["'1'", "'2'", "''", "'12'", "('1', '2')"]));
        match self.0.usize(..12) {
            0 | 1 => path,
            2 => format!("not({path})"),
            3 => format!("count({path}) > 1"),
            4 => format!("{subject} = {value}"),
            5 => format!("{subject}/@k {} 1", self.pick(&["=", ">", "!="])),
            6 => format!("contains({subject}/{}, '1')", self.pick(&["@k", "."])),
            7 if depth > 0 => format!(
                "({} {} {})",
                self.test(subject, depth - 1),
                self.pick(&["and", "or"]),
                self.test(subject, depth - 1)
            ),
            8 => format!("{path} = {}", self.path(subject, 0)),
            _ => format!("{path} {} {value}", self.pick(&["=", "=", "!=", "<"])),
        }
    }

    fn predicate(&mut self, subject: &str, depth: usize) -> String {
        if self.0.usize(..5) == 0 {
            self.pick(&["1", "2", "last()", "position() > 1"])
        } else {
            self.test(subject, depth)
        }
    }

    fn nodes(&mut self, root: &str, depth: usize) -> String {
        if depth == 0 {
            let start = format!("{root}{}", self.pick(&["/r", "/r", "//a", "//b", "//*"]));
            return self.path(&start, 2);
        }
        let (a, v) = (self.nodes(root, depth - 1), format!("$v{depth}"));
        match self.0.usize(..14) {
            0 => format!(
                "(({a}) {} ({}))",
                self.pick(&["|", ",", "except", "intersect"]),
                self.nodes(root, depth - 1)
            ),
            1 => format!("({a})[{}]", self.predicate(".", 1)),
            2 => self.path(&format!("({a})"), 1),
            3 | 4 => format!("(for {v} in {a} where {} return {})", self.test(&v, 1), self.path(&v, 1)),
            5 => format!("(for {v} at $i in {a} where {} return {v}[$i < 3])", self.test(&v, 1)),
            6 => format!("(for {v} in {a} order by count({}) return {v})", self.path(&v, 0)),
            7 => format!(
                "(let {v} := {a} return if ({}) then {} else {v})",
                self.path(&v, 1),
                self.path(&v, 0)
            ),
            8 => format!(
                "{}({a})",
                self.pick(&["reverse", "head", "tail", "outermost", "local:same", "local:deep"])
            ),
            9 => format!("for-each({a}, function({v}) {{ {} }})", self.path(&v, 0)),
            10 => format!("map {{ 1: {a} }}?1"),
            11 => format!("(for {v} in {a} group by $k := name({v}) return {v}[1])"),
            _ => a,
        }
    }

    /// A query that raises no error on any document.
    pub fn query(&mut self, root: &str) -> String {
        let depth = self.0.usize(..3);
        let nodes = self.nodes(root, depth);
        let body = match self.0.usize(..9) {
            0 => format!("count({nodes})"),
            1 => format!("({nodes}) ! name()"),
            2 => format!("({nodes}) ! string()"),
            3 => format!("{} $q in {nodes} satisfies {}", self.pick(&["some", "every"]), self.test("$q", 1)),
            4 => format!(
                "for $q in {nodes} where {} return <q n='{{count({})}}'/>",
                self.test("$q", 1),
                self.path("$q", 1)
            ),
            5 => format!("({nodes}) ! count(root()//b)"),
            _ => nodes,
        };
        let mut functions = String::from("declare function local:same($x) { $x };");
        functions += "declare function local:deep($x) { for $y in $x return ($y/b, local:deep($y/a)) };";
        if body.contains("local:") { functions + &body } else { body }
    }
}
