//! What a query wants of a table, in the query's own terms. Columns go by their elements' names.

use std::collections::BTreeSet;

use axml_xdm::{Comparison, Error, Result};
use serde::{Deserialize, Serialize};

use crate::SCHEME;

/// The database and the table in a document's name.
pub fn split(uri: &str) -> Result<(&str, &str)> {
    let parts = uri.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
    parts.ok_or_else(|| Error::new("FODC0002", format!("{uri:?} is not of the form sql:DATABASE/TABLE")))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Request {
    pub rows: Rows,
    /// `None` is all of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<BTreeSet<String>>,
    /// Only so many of the first rows that meet the conditions matter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<u32>,
    /// The answer is then an array of the value, or nothing if the database cannot compute it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub aggregate: Option<(Aggregate, Option<String>)>,
}

impl Request {
    pub fn whole(table: &str) -> Self {
        Self { rows: Rows { table: table.into(), ..Rows::default() }, ..Self::default() }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rows {
    /// The document's name.
    pub table: String,
    /// They are found by `//row`, which would also find a column of that name.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub anywhere: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conditions: Vec<Condition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Aggregate {
    Count,
    Sum,
    Avg,
    Min,
    Max,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Condition {
    /// Something that only the query can evaluate.
    Unknown,
    And(Vec<Condition>),
    Or(Vec<Condition>),
    Not(Box<Condition>),
    Present(String),
    /// `value` indexes the request's operands. A `general` comparison is `=`, and another is `eq`.
    Compare {
        column: String,
        relation: Comparison,
        value: usize,
        general: bool,
    },
    /// The column equals `key` in one of the `other` rows.
    Joins {
        column: String,
        other: Rows,
        key: String,
    },
}
