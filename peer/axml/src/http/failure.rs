//! A failure as it travels over HTTP.

use std::ops::Range;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

/// The code of a refusal that a later try may not meet.
pub const BUSY: &str = "axml:busy";

#[derive(Debug, Serialize, Deserialize)]
pub struct Failure {
    #[serde(skip)]
    pub status: u16,
    pub code: String,
    pub message: String,
    /// The whole story for a terminal: the line at fault with a caret, and a next step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<String>,
    /// The bytes of the query that are at fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub span: Option<Range<usize>>,
}

/// The JSON around a failure.
#[derive(Serialize, Deserialize)]
pub struct Envelope<F> {
    pub error: F,
}

impl Failure {
    pub fn new(status: u16, code: &str, message: impl ToString) -> Self {
        Self { status, code: code.to_owned(), message: message.to_string(), report: None, span: None }
    }

    pub fn bad_request(message: impl ToString) -> Self {
        Self::new(400, "axml:bad-request", message)
    }

    /// An error whose place is in `query`.
    pub fn in_query(error: axml_xdm::Error, query: &str) -> Self {
        let span = error.span().filter(|span| span.end <= query.len());
        Self { report: Some(axml_syntax::render(&error, query)), span, ..error.into() }
    }

    /// One line of JSON.
    pub fn to_line(&self) -> String {
        serde_json::to_string(&Envelope { error: self }).expect("a failure is plain text") + "\n"
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.report.as_deref().unwrap_or(&self.message).trim_end())
    }
}

impl std::error::Error for Failure {}

impl From<axml_xdm::Error> for Failure {
    fn from(error: axml_xdm::Error) -> Self {
        let code = error.code_text();
        let status = match code.as_str() {
            "FODC0002" | "axml:no-service" | "axml:no-version" | "axml:no-rule" => 404,
            "axml:peer-away" | "axml:away" | "axml:unavailable" | "axml:stale" | BUSY => 503,
            "axml:not-owner" => 403,
            "axml:moved" | "axml:invalid" | "axml:refused" => 409,
            "axml:precondition" => 412,
            "axml:limit" => 413,
            "axml:storage" | "axml:damaged" | "axml:internal" => 500,
            "axml:copies" => 504,
            "axml:disk-full" | "axml:quota" => 507,
            _ => 400,
        };
        match error.hint() {
            Some(hint) => Self::new(status, &code, format!("{} ({hint})", error.message())),
            None => Self::new(status, &code, error.message()),
        }
    }
}

impl From<axml_documents::Error> for Failure {
    fn from(error: axml_documents::Error) -> Self {
        Self::new(error.status(), error.code(), &error)
    }
}

impl From<axml_formats::ReadError> for Failure {
    fn from(error: axml_formats::ReadError) -> Self {
        match error.cause {
            axml_formats::Cause::Limit(_) => Self::new(413, "axml:limit", error),
            _ => Self::new(400, "axml:malformed", error),
        }
    }
}

impl From<axml_net::Error> for Failure {
    fn from(error: axml_net::Error) -> Self {
        match error {
            axml_net::Error::File { .. } => Self::new(500, "axml:storage", error),
            _ if error.away().is_some() => Self::new(503, "axml:peer-away", error),
            _ => Self::new(409, "axml:membership", error),
        }
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::bad_request(error)
    }
}

#[cfg(test)]
#[test]
fn a_code_has_the_same_status_when_it_comes_through_the_engine() {
    let status = |code| Failure::from(axml_xdm::Error::axml(code, "")).status;
    assert_eq!(["no-service", "limit", "internal", "quota", "call"].map(status), [404, 413, 500, 507, 400]);
}
