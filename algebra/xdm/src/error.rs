//! Static and dynamic errors.

use std::fmt;
use std::ops::Range;

use axml_tree::Name;

use crate::{Sequence, ns};

/// The outcome of anything that can raise an XQuery error.
pub type Result<T> = std::result::Result<T, Error>;

/// An XQuery error: a code, a message, and what is known of its place and remedy.
#[derive(Clone, Debug)]
pub struct Error(Box<Details>);

#[derive(Clone, Debug)]
struct Details {
    code: Name,
    message: String,
    value: Sequence,
    span: Option<Range<usize>>,
    hint: Option<String>,
    fatal: bool,
}

impl Error {
    /// An error with a W3C code, such as `XPTY0004`.
    #[cold]
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self::named(Name::new("err", ns::ERR, code), message)
    }

    /// An error with a code in the `axml` namespace, such as `peer-away`.
    #[cold]
    pub fn axml(code: &str, message: impl Into<String>) -> Self {
        Self::named(Name::new("axml", ns::AXML, code), message)
    }

    /// An error with any code.
    #[cold]
    pub fn named(code: Name, message: impl Into<String>) -> Self {
        let message = message.into();
        Self(Box::new(Details {
            code,
            message,
            value: Sequence::empty(),
            span: None,
            hint: None,
            fatal: false,
        }))
    }

    /// Marks the error as one that `try`/`catch` lets through: cancellation, limits, the network.
    pub fn fatal(mut self) -> Self {
        self.0.fatal = true;
        self
    }

    /// Records the bytes of the query at fault, unless a narrower place is already known.
    pub fn at(mut self, span: impl Into<Range<usize>>) -> Self {
        self.0.span.get_or_insert(span.into());
        self
    }

    /// Forgets the place, for an error that leaves the text it was raised in.
    pub fn without_span(mut self) -> Self {
        self.0.span = None;
        self
    }

    /// Adds a next step for the user.
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    /// Attaches the value that `$err:value` gives.
    pub fn with_value(mut self, value: Sequence) -> Self {
        self.0.value = value;
        self
    }

    /// Replaces the code by another W3C code.
    pub fn with_code(mut self, code: &str) -> Self {
        self.0.code = Name::new("err", ns::ERR, code);
        self
    }

    /// Puts `context` and a colon before the message.
    pub fn within(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    /// The code.
    pub fn code(&self) -> &Name {
        &self.0.code
    }

    /// Whether the code is this W3C code.
    pub fn is(&self, code: &str) -> bool {
        self.0.code.local() == code && self.0.code.uri() == ns::ERR
    }

    /// The code as users see it: bare for W3C codes, else prefixed or as `Q{uri}local`.
    pub fn code_text(&self) -> String {
        let code = &self.0.code;
        if code.uri() == ns::ERR || code.uri().is_empty() {
            code.local().to_owned()
        } else if code.prefix().is_empty() {
            code.eqname()
        } else {
            code.to_string()
        }
    }

    /// What went wrong.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The value given to `fn:error`, or the empty sequence.
    pub fn value(&self) -> &Sequence {
        &self.0.value
    }

    /// The bytes of the query at fault.
    pub fn span(&self) -> Option<Range<usize>> {
        self.0.span.clone()
    }

    /// A next step for the user.
    pub fn hint(&self) -> Option<&str> {
        self.0.hint.as_deref()
    }

    /// Whether `try`/`catch` lets the error through.
    pub fn is_fatal(&self) -> bool {
        self.0.fatal
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.code_text(), self.message())
    }
}

impl std::error::Error for Error {}

/// Users' text as a message shows it: quoted, and cut short if long.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(60) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
