//! PostgreSQL. Every cell is asked for as text, so any type can be read.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use axml_xdm::{Error, Result};
use axml_xquery::Control;
use futures::TryStreamExt;
use tokio::runtime::Handle;
use tokio::task::JoinHandle;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Config, NoTls, Row};

use crate::backend::{Backend, Cells, Class, Column, Dialect, Statement, Table, Value, element, quote};
use crate::failure;

static DIALECT: Dialect = Dialect {
    parameter: '$',
    collation: "\"C\"",
    unindexed: "",
    sum: |cell| format!("sum({cell})"),
    shown: |value| format!("({value})::text"),
};
/// For connecting, and for anything else but the query's own statements.
const PROMPTLY: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(25);

/// Each column of a relation: its name and type, whether its text compares by bytes, and its place in the key.
const CATALOG: &str = "
    SELECT a.attrelid::regclass::text, a.attname::text, a.atttypid::regtype::text,
           coalesce(c.collisdeterministic, true) AND current_setting('server_encoding') = 'UTF8',
           array_position(i.indkey::int2[], a.attnum)
    FROM pg_attribute a
    LEFT JOIN pg_collation c ON c.oid = a.attcollation
    LEFT JOIN pg_index i ON i.indrelid = a.attrelid AND i.indisprimary
    WHERE a.attrelid = to_regclass($1) AND a.attnum > 0 AND NOT a.attisdropped
    ORDER BY a.attnum";

struct Postgres {
    client: Arc<Client>,
    catalog: tokio_postgres::Statement,
    runtime: Handle,
    /// The end of the last transaction.
    ending: Option<JoinHandle<std::result::Result<(), tokio_postgres::Error>>>,
    is_sound: bool,
}

/// The library's own message only says what kind of error it is.
fn refused(error: tokio_postgres::Error) -> Error {
    failure(error.source().map_or_else(|| error.to_string(), |cause| format!("{error}: {cause}")))
}

fn promptly<T>(
    runtime: &Handle,
    work: impl Future<Output = std::result::Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    let outcome = runtime.block_on(async { tokio::time::timeout(PROMPTLY, work).await });
    outcome.map_err(|_| failure(format!("the server did not answer within {PROMPTLY:?}")))?.map_err(refused)
}

pub fn connect(url: &str, runtime: &Handle) -> Result<Box<dyn Backend>> {
    let config: Config = url.parse().map_err(refused)?;
    let (client, catalog) = promptly(runtime, async {
        let (client, connection) = config.connect(NoTls).await?;
        tokio::spawn(connection);
        client
            .batch_execute("SET extra_float_digits = 3; SET TimeZone = 'UTC'; SET IntervalStyle = 'iso_8601'")
            .await?;
        let catalog = client.prepare(CATALOG).await?;
        Ok((Arc::new(client), catalog))
    })?;
    Ok(Box::new(Postgres { client, catalog, runtime: runtime.clone(), ending: None, is_sound: true }))
}

fn column(row: &Row) -> Column {
    let (name, cell) = (row.get(1), format!("t.{}", quote(row.get(1))));
    let number = format!("replace({cell}::text, 'Infinity', 'INF')");
    let (class, shown, operand) = match row.get(2) {
        "smallint" | "integer" | "bigint" => (Class::Integer, format!("{cell}::text"), cell),
        "double precision" => (Class::RealOrNan, number, cell),
        "real" | "numeric" => (Class::RealOrNan, number, format!("{cell}::text::float8")),
        "text" | "character varying" if row.get(3) => (Class::Text, format!("{cell}::text"), cell),
        other => {
            let shown = match other {
                "bytea" => format!("encode({cell}, 'hex')"),
                _ if other == "date" || other.starts_with("timestamp") => {
                    format!("(to_json({cell}) #>> '{{}}')")
                }
                _ => format!("{cell}::text"),
            };
            (Class::Other, shown.clone(), shown)
        }
    };
    Column { element: element(name), class, shown, operand }
}

impl Backend for Postgres {
    fn begin(&mut self) -> Result<()> {
        let ending = self.ending.take();
        promptly(&self.runtime, async {
            if let Some(ending) = ending {
                ending.await.unwrap_or(Ok(()))?;
            }
            self.client.batch_execute("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY").await
        })
    }

    fn end(&mut self) -> bool {
        let client = self.client.clone();
        self.ending = Some(self.runtime.spawn(async move { client.batch_execute("ROLLBACK").await }));
        self.is_sound
    }

    fn table(&mut self, name: &str) -> Result<Option<Table>> {
        let written = name.splitn(2, '.').map(quote).collect::<Vec<_>>().join(".");
        let rows = promptly(&self.runtime, self.client.query(&self.catalog, &[&written]))?;
        let columns: Vec<_> = rows.iter().map(column).collect();
        let mut key: Vec<(i32, &str)> =
            rows.iter().filter_map(|row| Some((row.get::<_, Option<_>>(4)?, row.get(1)))).collect();
        key.sort_unstable();
        let by_value = |column: &Column| match column.class {
            Class::Integer => column.operand.clone(),
            _ => format!("{} COLLATE \"C\"", column.shown),
        };
        let order = match key.is_empty() {
            true => columns.iter().map(by_value).collect(),
            false => key.into_iter().map(|(_, name)| format!("t.{}", quote(name))).collect(),
        };
        Ok(rows.first().map(|first| Table { name: first.get(0), columns, order }))
    }

    fn accepts(&mut self, _: &Table, _: &Column, _: &Control) -> Result<bool> {
        Ok(true)
    }

    fn dialect(&self) -> &'static Dialect {
        &DIALECT
    }

    fn run(&mut self, statement: &Statement, control: &Control, cells: Cells) -> Result<()> {
        let values = statement.values.iter().map(|value| -> (&(dyn ToSql + Sync), Type) {
            match value {
                Value::Integer(whole) => (whole, Type::INT8),
                Value::Real(real) => (real, Type::FLOAT8),
                Value::Text(text) => (text, Type::TEXT),
            }
        });
        let read = async {
            let mut rows =
                std::pin::pin!(self.client.query_typed_raw(&statement.text, values).await.map_err(refused)?);
            while let Some(row) = rows.try_next().await.map_err(refused)? {
                (0..row.len()).try_for_each(|index| cells(index, row.try_get(index).map_err(refused)?))?;
                control.check()?;
            }
            Ok(())
        };
        let cancelled = async {
            while !control.is_cancelled() {
                tokio::time::sleep(POLL).await;
            }
            control.check()
        };
        let outcome = self.runtime.block_on(async {
            tokio::select! {
                outcome = read => outcome,
                outcome = cancelled => outcome,
            }
        });
        if outcome.is_err() {
            // The cancellation may land late, so the connection serves no other query.
            self.is_sound = false;
            let token = self.client.cancel_token();
            self.runtime.spawn(async move { token.cancel_query(NoTls).await });
        }
        outcome
    }
}
