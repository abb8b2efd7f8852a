//! What a kind of database must provide.

use std::fmt::Write;

use axml_tree::Name;
use axml_xdm::{Result, lexical};
use axml_xquery::Control;

/// Receives each cell as text, with its place in its row. A null is `None`.
pub type Cells<'a> = &'a mut dyn FnMut(usize, Option<&str>) -> Result<()>;

/// One connection.
pub trait Backend: Send {
    /// Starts a read-only transaction.
    fn begin(&mut self) -> Result<()>;

    /// Ends it without waiting, and tells whether the connection can be used again.
    fn end(&mut self) -> bool;

    /// The catalog's entry for a table or view.
    fn table(&mut self, name: &str) -> Result<Option<Table>>;

    /// Whether every value of a column is of its class, so that conditions on it can be accepted.
    fn accepts(&mut self, table: &Table, column: &Column, control: &Control) -> Result<bool>;

    fn dialect(&self) -> &'static Dialect;

    fn run(&mut self, statement: &Statement, control: &Control, cells: Cells) -> Result<()>;
}

pub struct Dialect {
    /// What comes before a parameter's number.
    pub parameter: char,
    /// Orders text by code point.
    pub collation: &'static str,
    /// Put before a sort key, it keeps the key from deciding how rows are found.
    pub unindexed: &'static str,
    /// The exact sum of a column, or null if that is not a whole number.
    pub sum: fn(&str) -> String,
    /// An expression as [`Backend::run`] can deliver it.
    pub shown: fn(&str) -> String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Integer,
    /// Numbers that compare as doubles.
    Real,
    /// Those, or a NaN that the database sorts above them.
    RealOrNan,
    Text,
    /// Nothing is known of how its text compares.
    Other,
}

pub struct Column {
    pub element: Name,
    pub class: Class,
    /// The SQL for its text.
    pub shown: String,
    /// The SQL for its value, under which equal texts are equal and no others.
    pub operand: String,
}

pub struct Table {
    /// As written in SQL.
    pub name: String,
    pub columns: Vec<Column>,
    /// Sort keys that give document order.
    pub order: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Integer(i64),
    Real(f64),
    Text(String),
}

#[derive(Default)]
pub struct Statement {
    pub text: String,
    pub values: Vec<Value>,
}

pub fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

/// A column's element. As in SQL/XML, a character that a name cannot hold is written `_x0020_`.
pub fn element(column: &str) -> Name {
    let mut name = String::new();
    for (at, c) in column.char_indices() {
        let fits = if at == 0 { lexical::is_name_start(c) } else { lexical::is_name_char(c) };
        match fits && c != ':' && !column[at..].starts_with("_x") {
            true => name.push(c),
            false => _ = write!(name, "_x{:04X}_", u32::from(c)),
        }
    }
    Name::local_only(if name.is_empty() { "_x_" } else { &name })
}
