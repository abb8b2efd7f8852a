//! SQLite, embedded. A column may hold any type, so its class is checked against its values.

use std::collections::HashMap;
use std::fmt::Write;

use axml_xdm::{Atomic, Result};
use axml_xquery::Control;
use rusqlite::types::{Value as Bound, ValueRef};
use rusqlite::{Connection, OpenFlags, OptionalExtension};

use crate::backend::{Backend, Cells, Class, Column, Dialect, Statement, Table, Value, element, quote};
use crate::failure;

static DIALECT: Dialect = Dialect {
    parameter: '?',
    collation: "BINARY",
    unindexed: "+",
    // `sum` fails on overflow, and `total` is exact wherever the sum is accepted.
    sum: |cell| format!("CASE WHEN max(typeof({cell}) = 'real') = 0 THEN total({cell}) END"),
    shown: str::to_owned,
};
/// Steps of SQLite's machine between looks at whether the query was cancelled.
const STEPS: i32 = 100_000;

struct Sqlite {
    connection: Connection,
    is_utf8: bool,
    /// Changes with every commit to the file.
    version: i64,
    /// By table and column, at that version.
    verdicts: HashMap<(String, String), bool>,
    /// Whether each table is an ordinary one, whose columns convert what is put in them.
    ordinary: HashMap<String, bool>,
}

pub fn connect(path: &str) -> Result<Box<dyn Backend>> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    // The library's message names the file, which those who ask a query are not to learn.
    let connection = Connection::open_with_flags(path, flags)
        .map_err(|error| failure(error.to_string().replace(&format!(": {path}"), "")))?;
    let encoding: String = connection.query_row("PRAGMA encoding", [], |row| row.get(0)).map_err(failure)?;
    let (verdicts, ordinary) = Default::default();
    Ok(Box::new(Sqlite { connection, is_utf8: encoding == "UTF-8", version: -1, verdicts, ordinary }))
}

fn bound(value: &Value) -> Bound {
    match value {
        Value::Integer(whole) => Bound::Integer(*whole),
        Value::Real(real) => Bound::Real(*real),
        Value::Text(text) => Bound::Text(text.clone()),
    }
}

impl Sqlite {
    /// SQLite's rules of affinity, in their order.
    fn class(&self, declared: &str) -> Class {
        let declared = declared.to_ascii_uppercase();
        let has = |words: &[&str]| words.iter().any(|word| declared.contains(word));
        if has(&["INT"]) {
            Class::Integer
        } else if has(&["CHAR", "CLOB", "TEXT"]) {
            if self.is_utf8 { Class::Text } else { Class::Other }
        } else if has(&["BLOB", "ANY"]) || declared.is_empty() {
            Class::Other
        } else {
            Class::Real
        }
    }

    fn describe(&mut self, name: &str) -> rusqlite::Result<Option<Table>> {
        let listed = "SELECT type, wr FROM pragma_table_list(?1) WHERE schema = 'main'";
        let kind = |row: &rusqlite::Row| Ok((row.get::<_, String>(0)?, row.get::<_, bool>(1)?));
        let Some((kind, keyed)) =
            self.connection.prepare_cached(listed)?.query_row([name], kind).optional()?
        else {
            return Ok(None);
        };
        let declared: Vec<(String, String, i64)> = self
            .connection
            .prepare_cached("SELECT name, type, pk FROM pragma_table_xinfo(?1) WHERE hidden <> 1")?
            .query_map([name], |row| row.try_into())?
            .collect::<rusqlite::Result<_>>()?;
        let cell = |name: &str| format!("t.{}", quote(name));
        let binary = |name: &str| format!("{} COLLATE BINARY", cell(name));
        let is_free = |alias: &&str| declared.iter().all(|(name, ..)| !name.eq_ignore_ascii_case(alias));
        let order = match ["rowid", "_rowid_", "oid"].into_iter().find(is_free) {
            _ if keyed => {
                let mut key: Vec<_> = declared.iter().filter(|(.., place)| *place > 0).collect();
                key.sort_by_key(|(.., place)| *place);
                key.into_iter().map(|(name, ..)| binary(name)).collect()
            }
            Some(alias) if kind == "table" => vec![format!("t.{alias}")],
            _ => declared.iter().map(|(name, ..)| binary(name)).collect(),
        };
        let column = |(name, declared, _): &(String, String, i64)| {
            let class = self.class(declared);
            let operand = if class == Class::Text { binary(name) } else { cell(name) };
            Column { element: element(name), class, shown: cell(name), operand }
        };
        let columns = declared.iter().map(column).collect();
        self.ordinary.insert(quote(name), kind == "table");
        Ok(Some(Table { name: quote(name), columns, order }))
    }
}

impl Backend for Sqlite {
    fn begin(&mut self) -> Result<()> {
        self.connection.execute_batch("BEGIN").map_err(failure)?;
        let version =
            self.connection.query_row("PRAGMA data_version", [], |row| row.get(0)).map_err(failure)?;
        if std::mem::replace(&mut self.version, version) != version {
            self.verdicts.clear();
        }
        Ok(())
    }

    fn end(&mut self) -> bool {
        self.connection.progress_handler(0, None::<fn() -> bool>).is_ok()
            && self.connection.execute_batch("ROLLBACK").is_ok()
    }

    fn table(&mut self, name: &str) -> Result<Option<Table>> {
        self.describe(name).map_err(failure)
    }

    fn accepts(&mut self, table: &Table, column: &Column, control: &Control) -> Result<bool> {
        let (key, cell) = ((table.name.clone(), column.shown.clone()), &column.shown);
        if let Some(verdict) = self.verdicts.get(&key) {
            return Ok(*verdict);
        }
        // Text sorts after numbers and blobs after text, so an index finds a misfit at once.
        let misfit = match (self.ordinary.get(&table.name) == Some(&true), column.class) {
            (true, Class::Text) => format!("{cell} >= x''"),
            (true, _) => format!("{cell} >= ''"),
            (false, Class::Text) => format!("typeof({cell}) NOT IN ('text', 'null')"),
            (false, Class::Integer) => format!("typeof({cell}) NOT IN ('integer', 'null')"),
            (false, _) => format!("typeof({cell}) IN ('text', 'blob')"),
        };
        let text = format!("SELECT 1 FROM {} AS t WHERE {misfit} LIMIT 1", table.name);
        let mut fits = true;
        self.run(&Statement { text, values: Vec::new() }, control, &mut |_, _| {
            fits = false;
            Ok(())
        })?;
        self.verdicts.insert(key, fits);
        Ok(fits)
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn run(&mut self, statement: &Statement, control: &Control, cells: Cells) -> Result<()> {
        let control = control.clone();
        self.connection.progress_handler(STEPS, Some(move || control.is_cancelled())).map_err(failure)?;
        let mut prepared = self.connection.prepare_cached(&statement.text).map_err(failure)?;
        let (width, mut text) = (prepared.column_count(), String::new());
        let mut rows = prepared
            .query(rusqlite::params_from_iter(statement.values.iter().map(bound)))
            .map_err(failure)?;
        while let Some(row) = rows.next().map_err(failure)? {
            for index in 0..width {
                text.clear();
                match row.get_ref(index).map_err(failure)? {
                    ValueRef::Null => cells(index, None)?,
                    ValueRef::Text(bytes) => cells(index, Some(str::from_utf8(bytes).map_err(failure)?))?,
                    ValueRef::Blob(bytes) => cells(index, Some(&data_encoding::HEXLOWER.encode(bytes)))?,
                    ValueRef::Real(real) => cells(index, Some(&Atomic::Double(real).to_str()))?,
                    ValueRef::Integer(whole) => {
                        _ = write!(text, "{whole}");
                        cells(index, Some(&text))?;
                    }
                }
            }
        }
        Ok(())
    }
}
