//! What the line editor asks: whether the input is whole, and how a word could go on.

use std::cell::RefCell;

use axml_engine::Request;
use rustyline::Context;
use rustyline::completion::Completer;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};

use super::{COMMANDS, Session};
use crate::cli::request::parse;
use crate::http::client::{Call, Client};
use crate::http::routes::words::Words;

pub struct Helper<'a>(pub(super) &'a RefCell<Session>);

impl rustyline::Helper for Helper<'_> {}
impl rustyline::highlight::Highlighter for Helper<'_> {}
impl rustyline::hint::Hinter for Helper<'_> {
    type Hint = String;
}

/// Whether the only fault of a query may be that it ends too soon.
pub fn is_unfinished(request: &Request) -> bool {
    let text = &request.query;
    !text.ends_with('\n')
        && !text.trim().is_empty()
        && parse(request).is_err_and(|error| {
            let at_the_end = error.span().is_some_and(|span| span.start >= text.trim_end().len());
            error.is("XPST0003") && (at_the_end || error.message().contains("closed"))
        })
}

impl Validator for Helper<'_> {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match self.0.borrow().awaits_more(context.input()) {
            true => ValidationResult::Incomplete,
            false => ValidationResult::Valid(None),
        })
    }
}

impl Completer for Helper<'_> {
    type Candidate = String;

    fn complete(&self, line: &str, at: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let session = self.0.borrow();
        let call = Call::post("/words").json(&session.asking(line));
        let words = Client::connect(&session.dir).and_then(|mut client| client.fetch(call));
        Ok(candidates(&line[..at], words.unwrap_or_default()))
    }
}

/// Where the word before the cursor starts, and what could stand there.
fn candidates(before: &str, words: Words) -> (usize, Vec<String>) {
    let open_quote = before.char_indices().fold(None, |open, (at, c)| match open {
        None if c == '"' || c == '\'' => Some((at, c)),
        Some((_, quote)) if quote == c => None,
        open => open,
    });
    let word = before.trim_end_matches(|c: char| c.is_alphanumeric() || "-_:.@".contains(c)).len();
    let functions = words.functions.into_iter().map(|(name, _)| name + "(");
    let (start, mut found): (usize, Vec<String>) = match (open_quote, before.split_once(' ')) {
        (_, Some((command @ (":use" | ":ls"), _))) => (command.len() + 1, words.documents),
        (_, None) if before.starts_with(':') => (0, COMMANDS.map(String::from).into()),
        (Some((quote, _)), _) => (quote + 1, words.documents),
        _ if before[..word].ends_with('/') => (word, words.names.into_iter().collect()),
        _ => (word, words.names.into_iter().chain(functions).collect()),
    };
    found.retain(|candidate| candidate.starts_with(&before[start..]));
    found.sort();
    found.dedup();
    (start, found)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_query_that_could_go_on_is_unfinished() {
        for text in
            ["for $x in 1 to 3", "(1,", "<a>", "<a b='", "'one", "(: note", "declare variable $x := 1;"]
        {
            assert!(is_unfinished(&Request::new(text)), "{text}");
        }
        for text in ["1 + 1", "1 + ) 2", "nothing()", "(1,\n", ""] {
            assert!(!is_unfinished(&Request::new(text)), "{text}");
        }
    }

    #[test]
    fn the_place_decides_what_is_offered() {
        let offered = |before| {
            let words = Words {
                functions: vec![("sort".into(), String::new())],
                documents: vec!["songs@p1".into()],
                names: ["song".into(), "@sold".into()].into(),
            };
            let (start, found) = candidates(before, words);
            format!("{start} {}", found.join(" "))
        };
        assert_eq!(offered("doc('so"), "5 songs@p1");
        assert_eq!(offered("doc('é')//so"), "11 song");
        assert_eq!(offered("a[@s"), "2 @sold");
        assert_eq!(offered("1 + so"), "4 song sort(");
        assert_eq!(offered(":u"), "0 :use");
        assert_eq!(offered(":use s"), "5 songs@p1");
    }
}
