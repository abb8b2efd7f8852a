//! A peer's databases, and one query's reading of them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_tree::{Builder, Name, Node, Sink};
use axml_xdm::{Array, Atomic, Error, Item, Map, Result, Sequence, lexical};
use axml_xquery::Control;
use parking_lot::Mutex;
use tokio::runtime::Handle;

use crate::backend::{Backend, Cells, Statement, Table};
use crate::index::{Index, equalities};
use crate::request::{Request, Rows};
use crate::statement::{Writer, aggregated, finds_only_rows};
use crate::{SCHEME, failure, postgres, sqlite};

/// Connections to one database that are kept between queries.
const IDLE: usize = 8;
/// A loop whose statements have taken so long in all, and so much more than a round trip each, scans
/// the table every turn. It gets the table once instead.
const PATIENCE: Duration = Duration::from_secs(1);
const SLOW: Duration = Duration::from_millis(5);
const MIN_TURNS: u32 = 8;

struct Database {
    address: String,
    idle: Mutex<Vec<Box<dyn Backend>>>,
}

/// Databases by name. Each is connected to when it is first read.
#[derive(Clone)]
pub struct Databases {
    named: Arc<BTreeMap<String, Database>>,
    runtime: Handle,
}

impl Databases {
    /// An address is a `postgres://` URL, or else the path of a SQLite file.
    pub fn new(addresses: BTreeMap<String, String>, runtime: Handle) -> Self {
        let named =
            addresses.into_iter().map(|(name, address)| (name, Database { address, idle: Mutex::default() }));
        Self { named: Arc::new(named.collect()), runtime }
    }

    /// Whether an address is a server's, and not a path.
    pub fn is_url(address: &str) -> bool {
        address.starts_with("postgres://") || address.starts_with("postgresql://")
    }

    /// Unless it `pushes`, the session answers every request with the whole table.
    pub fn session(&self, pushes: bool) -> Session {
        Session { databases: self.clone(), pushes, impatient: false, links: Mutex::default() }
    }

    fn begin(&self, name: &str) -> Result<Box<dyn Backend>> {
        let database = self.named.get(name).ok_or_else(|| {
            Error::new("FODC0002", format!("this peer has no database {name:?}"))
                .with_hint(format!("add it with `axml serve --database {name}=FILE`, or a postgres:// URL"))
        })?;
        // A kept connection may have been closed since.
        while let Some(mut backend) = { database.idle.lock().pop() } {
            if backend.begin().is_ok() {
                return Ok(backend);
            }
        }
        let connected = match Self::is_url(&database.address) {
            true => postgres::connect(&database.address, &self.runtime),
            false => sqlite::connect(&database.address),
        };
        let begun = connected.and_then(|mut backend| backend.begin().map(|()| backend));
        begun.map_err(|error| error.within(format_args!("database {name}")))
    }
}

/// The database and the table in a document's name.
pub(crate) fn split(uri: &str) -> Result<(&str, &str)> {
    let parts = uri.strip_prefix(SCHEME).and_then(|rest| rest.split_once('/'));
    parts.ok_or_else(|| Error::new("FODC0002", format!("{uri:?} is not of the form sql:DATABASE/TABLE")))
}

#[derive(Default)]
struct Runs {
    count: u32,
    time: Duration,
}

/// One transaction.
pub(crate) struct Link {
    pub backend: Box<dyn Backend>,
    database: String,
    tables: HashMap<String, Arc<Table>>,
    wholes: HashMap<String, Node>,
    requests: HashMap<String, Runs>,
    /// By table and column.
    indexes: HashMap<(String, String), Index>,
    /// The longest that the catalog has taken to answer.
    round_trip: Duration,
    /// Each statement, with how often it ran and the rows that it gave.
    log: BTreeMap<String, (usize, usize)>,
}

impl Link {
    pub fn table(&mut self, uri: &str) -> Result<Arc<Table>> {
        if let Some(table) = self.tables.get(uri) {
            return Ok(table.clone());
        }
        let (database, name) = split(uri)?;
        let started = Instant::now();
        let found = if database == self.database { self.backend.table(name)? } else { None };
        self.round_trip = self.round_trip.max(started.elapsed());
        let table = found
            .ok_or_else(|| Error::new("FODC0002", format!("{database} has no table or view {name:?}")))?;
        Ok(self.tables.entry(uri.into()).or_insert(Arc::new(table)).clone())
    }

    fn run(&mut self, statement: Statement, control: &Control, cells: Cells) -> Result<()> {
        let mut rows = 0;
        let outcome = self.backend.run(&statement, control, &mut |index, cell| {
            rows += usize::from(index == 0);
            cells(index, cell)
        });
        control.check()?;
        let logged = self.log.entry(statement.text).or_default();
        *logged = (logged.0 + 1, logged.1 + rows);
        outcome
    }

    fn rows(&mut self, request: &Request, operands: &[Vec<Atomic>], control: &Control) -> Result<Node> {
        let (uri, row) = (&request.rows.table, Name::local_only("row"));
        let table = self.table(uri)?;
        let (statement, columns) =
            Writer { link: self, operands, control, values: Vec::new() }.select(request, &table)?;
        let (mut tree, last) = (Builder::document(), columns.len().saturating_sub(1));
        tree.set_uri(uri);
        tree.start_element(&Name::local_only("table"));
        let read = self.run(statement, control, &mut |index, cell| {
            if index == 0 {
                tree.start_element(&row);
            }
            if let Some((column, text)) = columns.get(index).zip(cell) {
                if let Some(c) = text.chars().find(|c| !lexical::is_char(*c)) {
                    let code = u32::from(c);
                    return Err(failure(format!(
                        "{} holds U+{code:04X}, which XML does not allow",
                        column.element
                    )));
                }
                tree.start_element(&column.element);
                tree.text(text);
                tree.end_element();
            }
            if index == last {
                tree.end_element();
            }
            Ok(())
        });
        read.map_err(|error| error.within(uri))?;
        tree.end_element();
        Ok(tree.finish().map_err(failure)?.into_root())
    }

    fn whole(&mut self, uri: &str, control: &Control) -> Result<Node> {
        if let Some(whole) = self.wholes.get(uri) {
            return Ok(whole.clone());
        }
        let mut request = Request::default();
        request.rows.table = uri.into();
        let whole = self.rows(&request, &[], control)?;
        Ok(self.wholes.entry(uri.into()).or_insert(whole).clone())
    }

    fn is_slow(&self, request: &str) -> bool {
        self.requests.get(request).is_some_and(|runs| {
            runs.count >= MIN_TURNS && runs.time > PATIENCE.max((SLOW + self.round_trip) * runs.count)
        })
    }

    /// The rows that meet the narrowest equality, if there is one, found without the database.
    fn indexed(&mut self, rows: &Rows, operands: &[Vec<Atomic>], control: &Control) -> Result<Option<Node>> {
        let wanted = equalities(&rows.conditions, operands);
        if wanted.is_empty() {
            return Ok(None);
        }
        let (whole, key) =
            (self.whole(&rows.table, control)?, |column: &str| (rows.table.clone(), column.to_owned()));
        for (column, _) in &wanted {
            self.indexes.entry(key(column)).or_insert_with(|| Index::new(&whole, column));
        }
        let choices = wanted.iter().map(|(column, keys)| (&self.indexes[&key(column)], keys));
        let narrowest = choices.min_by_key(|(index, keys)| index.find(keys).map(<[_]>::len).sum::<usize>());
        narrowest.map(|(index, keys)| index.select(&whole, keys)).transpose()
    }

    fn pushed(&mut self, request: &Request, operands: &[Vec<Atomic>], control: &Control) -> Result<Sequence> {
        let Some(aggregate) = &request.aggregate else {
            return self.rows(request, operands, control).map(Into::into);
        };
        let (table, mut row) = (self.table(&request.rows.table)?, Vec::new());
        let writer = Writer { link: self, operands, control, values: Vec::new() };
        let Some(statement) = writer.aggregate(&request.rows, &table, aggregate)? else {
            return Ok(Sequence::empty());
        };
        self.run(statement, control, &mut |_, cell| {
            row.push(cell.map(str::to_owned));
            Ok(())
        })?;
        Ok(aggregated(aggregate.0, &row)
            .map(|value| Array::new(vec![value.into()]).into())
            .unwrap_or_default())
    }
}

/// One query's view of the databases.
pub struct Session {
    databases: Databases,
    pushes: bool,
    /// Takes every request for a slow one, so that tests need no clock.
    pub(crate) impatient: bool,
    links: Mutex<BTreeMap<String, Link>>,
}

impl Session {
    fn with_link<T>(&self, uri: &str, work: impl FnOnce(&mut Link) -> Result<T>) -> Result<T> {
        let (mut links, (database, _)) = (self.links.lock(), split(uri)?);
        if let Some(link) = links.get_mut(database) {
            return work(link);
        }
        work(links.entry(database.into()).or_insert(Link {
            backend: self.databases.begin(database)?,
            database: database.into(),
            tables: HashMap::new(),
            wholes: HashMap::new(),
            requests: HashMap::new(),
            indexes: HashMap::new(),
            round_trip: Duration::ZERO,
            log: BTreeMap::new(),
        }))
    }

    /// A whole table. It is the same node each time.
    pub fn document(&self, uri: &str, control: &Control) -> Result<Node> {
        self.with_link(uri, |link| link.whole(uri, control))
    }

    /// Answers a call that [`push_down`](crate::push_down) wrote; `text` follows [`SERVICE`](crate::SERVICE).
    pub fn call(&self, text: &str, params: &Map, control: &Control) -> Result<Sequence> {
        let request: Request = serde_json::from_str(text).map_err(failure)?;
        let atoms = |value: &Sequence| {
            Ok(value.atomize()?.iter().filter_map(|item| item.as_atomic().cloned()).collect())
        };
        let operands: Vec<_> = match params.get_str("values").and_then(Sequence::single) {
            Some(Item::Array(values)) => values.iter().map(atoms).collect::<Result<_>>()?,
            _ => Vec::new(),
        };
        let Request { rows, columns, limit, aggregate } = &request;
        let is_plain =
            rows.conditions.is_empty() && columns.is_none() && limit.is_none() && aggregate.is_none();
        self.with_link(&rows.table, |link| {
            if !self.pushes || is_plain || !finds_only_rows(rows, &*link.table(&rows.table)?) {
                return Ok(aggregate.is_none().then(|| link.whole(&rows.table, control)).transpose()?.into());
            }
            if (link.is_slow(text) || self.impatient)
                && let Some(found) = link.indexed(rows, &operands, control)?
            {
                return Ok(aggregate.is_none().then_some(found).into());
            }
            let (started, answer) = (Instant::now(), link.pushed(&request, &operands, control));
            let runs = link.requests.entry(text.into()).or_default();
            *runs = Runs { count: runs.count.saturating_add(1), time: runs.time + started.elapsed() };
            answer
        })
    }

    /// The statements that were sent, one a line.
    pub fn log(&self) -> Vec<String> {
        let links = self.links.lock();
        let entries =
            links.iter().flat_map(|(database, link)| link.log.iter().map(move |entry| (database, entry)));
        entries
            .map(|(database, (text, (runs, rows)))| {
                format!("{database}: {text}  [runs: {runs}, rows: {rows}]")
            })
            .collect()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        for (name, mut link) in std::mem::take(self.links.get_mut()) {
            if let Some(database) = self.databases.named.get(&name).filter(|_| link.backend.end()) {
                let mut idle = database.idle.lock();
                if idle.len() < IDLE {
                    idle.push(link.backend);
                }
            }
        }
    }
}
