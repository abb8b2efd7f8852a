//! The parser, its errors and the printer, with a library of a few functions.

mod errors;
mod limits;
mod modules;
mod printing;

use axml_syntax::{Library, Module, Options, ns, parse};
use axml_tree::Name;
use axml_xdm::Result;

struct Few;

impl Library for Few {
    fn contains(&self, name: &Name, arity: usize) -> bool {
        self.all().contains(&(name.clone(), arity)) || name.is(ns::FN, "concat") && arity > 2
    }

    fn all(&self) -> Vec<(Name, usize)> {
        let standard = [
            ("concat", 2),
            ("count", 1),
            ("data", 1),
            ("error", 0),
            ("QName", 2),
            ("string-join", 1),
            ("string-join", 2),
        ];
        let standard = standard.map(|(local, arity)| (Name::new("fn", ns::FN, local), arity));
        standard.into_iter().chain([(Name::new("math", ns::MATH, "sqrt"), 1)]).collect()
    }
}

fn read(text: &str) -> Result<Module> {
    parse(text, &Options::default(), &Few)
}

fn read_fragment(text: &str) -> Module {
    let options = Options { fragment: true, ..Options::default() };
    parse(text, &options, &Few).unwrap_or_else(|error| panic!("{}", axml_syntax::render(&error, text)))
}

fn code(outcome: Result<Module>) -> String {
    outcome.map_or_else(|error| error.code_text(), |_| "none".into())
}
