//! XQuery. What is accepted must print as a query, and answer alike printed, optimised and literal.

use axml_functions::output::{Style, Writer};
use axml_syntax::{print, render};
use axml_xdm::Item;
use axml_xquery::{Inputs, Options, Query, check};

use crate::{Target, seeds, watchdog, xml};

/// Functions whose results may differ between two runs.
const UNSTABLE: [&str; 5] = ["current-", "random", "generate-id", "err:", "function-lookup"];

pub fn is_stable(text: &str) -> bool {
    !UNSTABLE.iter().any(|name| text.contains(name))
}

pub struct Queries(Item);

impl Queries {
    pub fn new() -> Self {
        watchdog::start();
        let text =
            "<r xmlns:p='u'><a id='1' k='x'>1<b>2</b><!--c--></a><a id='2'><b>3</b><p:c/></a><?p q?></r>";
        Self(xml::parsed(text).into_root().into())
    }

    fn answer(&self, query: Query) -> Option<String> {
        let inputs =
            Inputs { context: Some(self.0.clone()), control: watchdog::control(), ..Inputs::default() };
        if query.is_updating() {
            return query.update(inputs).ok().map(|updated| updated.len().to_string());
        }
        let mut writer = Writer::new(Vec::new(), Style::Plain);
        query.run(inputs, &mut writer).ok()?;
        Some(String::from_utf8_lossy(&writer.finish().ok()?).into())
    }
}

impl Target for Queries {
    fn seeds(&self) -> Vec<Vec<u8>> {
        seeds::bytes([
            seeds::files("examples", ".xq"),
            seeds::marked("algebra/xquery/tests", "> "),
            seeds::marked("algebra/xquery/tests", "? "),
            seeds::literals("algebra/syntax/tests", " "),
        ])
    }

    fn run(&self, input: &[u8]) {
        let text = String::from_utf8_lossy(input);
        let module = match check(&text, &Options::default()) {
            Ok(module) => module,
            Err(error) => return assert!(!render(&error, &text).is_empty()),
        };
        let printed = print(&module);
        let copy = check(&printed, &Options { fragment: true, ..Options::default() });
        let copy = copy.unwrap_or_else(|error| panic!("{text}\n{}", render(&error, &printed)));
        // An optimiser may skip work that would fail, so only answers are compared.
        let Some(optimised) = Query::compile(&module).ok().and_then(|query| self.answer(query)) else {
            return;
        };
        let literal = Query::compile_literally(&copy).ok().and_then(|query| self.answer(query));
        if let Some(literal) = literal.filter(|_| is_stable(&text)) {
            assert_eq!(optimised, literal, "{text}\n{printed}");
        }
    }
}
