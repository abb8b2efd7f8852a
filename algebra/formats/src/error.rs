//! Why and where an input was refused.

use std::{fmt, io};

/// A place in a text. Lines and columns count from one, and columns count characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    pub line: u64,
    pub column: u64,
}

impl Position {
    pub(crate) const START: Position = Position { line: 1, column: 1 };

    /// The place reached by reading `text` from here.
    pub(crate) fn after(self, text: &str) -> Position {
        match memchr::memrchr(b'\n', text.as_bytes()) {
            None => Position { line: self.line, column: self.column + text.chars().count() as u64 },
            Some(last) => Position {
                line: self.line + memchr::memchr_iter(b'\n', text.as_bytes()).count() as u64,
                column: text[last..].chars().count() as u64,
            },
        }
    }
}

/// What went wrong.
#[derive(Debug, thiserror::Error)]
pub enum Cause {
    /// The input breaks a rule of its format.
    #[error("{0}")]
    Malformed(String),
    /// The input is past a stated limit.
    #[error("{0}")]
    Limit(String),
    /// The bytes could not be read.
    #[error("{0}")]
    Io(io::Error),
}

impl Cause {
    pub(crate) fn too_deep() -> Self {
        Cause::Limit(format!("the input nests deeper than the limit of {}", crate::MAX_DEPTH))
    }

    pub(crate) fn not_a_character(c: char) -> Self {
        Cause::Malformed(format!("U+{:04X} is not a character of XML 1.0", u32::from(c)))
    }
}

/// A refused input. It prints as `books.xml, line 3, column 7: cause`.
#[derive(Debug)]
pub struct ReadError {
    /// What the caller's options call the input.
    pub name: Option<String>,
    /// Absent when the cause has no one place.
    pub position: Option<Position>,
    pub cause: Cause,
}

impl ReadError {
    pub(crate) fn at(position: Position, cause: Cause) -> Self {
        ReadError { name: None, position: Some(position), cause }
    }

    pub(crate) fn malformed(position: Position, cause: impl Into<String>) -> Self {
        Self::at(position, Cause::Malformed(cause.into()))
    }
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{name}{} ", if self.position.is_some() { ',' } else { ':' })?;
        }
        if let Some(Position { line, column }) = self.position {
            write!(f, "line {line}, column {column}: ")?;
        }
        self.cause.fmt(f)
    }
}

impl std::error::Error for ReadError {}

impl From<Cause> for ReadError {
    fn from(cause: Cause) -> Self {
        ReadError { name: None, position: None, cause }
    }
}

impl From<io::Error> for ReadError {
    fn from(error: io::Error) -> Self {
        Cause::Io(error).into()
    }
}

impl From<axml_tree::TreeError> for ReadError {
    fn from(error: axml_tree::TreeError) -> Self {
        Cause::Limit(error.to_string()).into()
    }
}
