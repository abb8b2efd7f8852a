//! Runs the cases in `scripts/*.txt`. Cases are separated by blank lines, and a line's start says what it is:
//!
//! - `# ` a comment;
//! - `@ ` XML, which is the context item from here on;
//! - `> ` the query, or `? ` a query to explain;
//! - anything else, the answer: an item a line, `()` for none, or `error CODE`.
//!
//! In an answer, `\n` stands for a line break inside an item. Each query is also printed and read
//! again, as a plan fragment is, and must give the same answer.

use std::fs;
use std::path::Path;

use axml_functions::output::value_text;
use axml_xdm::{Item, Result};
use axml_xquery::{Inputs, Options, Query, check};

pub fn document(xml: &str) -> Item {
    axml_formats::read_xml(xml.as_bytes(), &Default::default()).unwrap().into_root().into()
}

pub fn compile(text: &str) -> Result<Query> {
    Query::compile(&check(text, &Options::default())?)
}

/// The answer in the form that scripts use.
pub fn answer(text: &str, context: &Option<Item>) -> String {
    let lines = || -> Result<Vec<String>> {
        let items = compile(text)?.evaluate(Inputs { context: context.clone(), ..Inputs::default() })?;
        items.iter().map(|item| Ok(value_text(&item)?.replace('\n', "\\n"))).collect()
    };
    match lines() {
        Ok(lines) if lines.is_empty() => "()".into(),
        Ok(lines) => lines.join("\n"),
        Err(error) => format!("error {}", error.code_text()),
    }
}

fn failures(script: &Path) -> Vec<String> {
    let (mut context, mut failures) = (None, Vec::new());
    for case in fs::read_to_string(script).unwrap().split("\n\n") {
        let marked =
            |mark| case.lines().filter_map(|line| line.strip_prefix(mark)).collect::<Vec<_>>().join("\n");
        let is_marked = |line: &&str| ["# ", "@ ", "> ", "? "].iter().any(|mark| line.starts_with(mark));
        let expected = case.lines().filter(|line| !is_marked(line)).collect::<Vec<_>>().join("\n");
        let (xml, query, explained) = (marked("@ "), marked("> "), marked("? "));
        if !xml.is_empty() {
            context = Some(document(&xml));
        }
        let got = match (query.is_empty(), explained.is_empty()) {
            (false, _) => answer(&query, &context),
            (_, false) => compile(&explained).unwrap().explain(),
            _ => String::new(),
        };
        if let Ok(module) = check(&query, &Options::default()) {
            let printed = axml_syntax::print(&module);
            let again = answer(&printed, &context);
            if again != got {
                failures.push(format!(
                    "{}:\n{case}\nbut printed as\n{printed}\ngot:\n{again}\n",
                    script.display()
                ));
            }
        }
        if got.trim_matches('\n') != expected.trim_matches('\n') {
            failures.push(format!("{}:\n{case}\nbut got:\n{got}\n", script.display()));
        }
    }
    failures
}

#[test]
fn every_case_gives_its_answer() {
    let scripts = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scripts")).unwrap();
    let scripts: Vec<_> = scripts.map(|entry| entry.unwrap().path()).collect();
    assert!(!scripts.is_empty());
    let failures: Vec<_> = scripts.iter().flat_map(|script| failures(script)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
