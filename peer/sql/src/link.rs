//! One transaction with one database: its statements, and the trees that their rows make.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_tree::{Builder, Name, Node, Sink};
use axml_xdm::{Array, Atomic, Error, Result, Sequence, lexical};
use axml_xquery::Control;

use crate::backend::{Backend, Cells, Statement, Table};
use crate::failure;
use crate::index::{Index, equalities};
use crate::request::{Request, Rows, split};
use crate::statement::{Writer, aggregated};

/// A loop whose statements have taken so long in all, and so much more than a round trip each, scans
/// the table every turn. It gets the table once instead.
const PATIENCE: Duration = Duration::from_secs(1);
const SLOW: Duration = Duration::from_millis(5);
const MIN_TURNS: u32 = 8;

#[derive(Default)]
struct Runs {
    count: u32,
    time: Duration,
}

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
    pub log: BTreeMap<String, (usize, usize)>,
}

impl Link {
    pub fn new(backend: Box<dyn Backend>, database: &str) -> Self {
        Self {
            backend,
            database: database.into(),
            tables: HashMap::new(),
            wholes: HashMap::new(),
            requests: HashMap::new(),
            indexes: HashMap::new(),
            round_trip: Duration::ZERO,
            log: BTreeMap::new(),
        }
    }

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

    pub fn whole(&mut self, uri: &str, control: &Control) -> Result<Node> {
        if let Some(whole) = self.wholes.get(uri) {
            return Ok(whole.clone());
        }
        let whole = self.rows(&Request::whole(uri), &[], control)?;
        Ok(self.wholes.entry(uri.into()).or_insert(whole).clone())
    }

    /// Notes how long one answer to a request took.
    pub fn note(&mut self, request: &str, time: Duration) {
        let runs = self.requests.entry(request.into()).or_default();
        *runs = Runs { count: runs.count.saturating_add(1), time: runs.time + time };
    }

    pub fn is_slow(&self, request: &str) -> bool {
        self.requests.get(request).is_some_and(|runs| {
            runs.count >= MIN_TURNS && runs.time > PATIENCE.max((SLOW + self.round_trip) * runs.count)
        })
    }

    /// The rows that meet the narrowest equality, if there is one, found without the database.
    pub fn indexed(
        &mut self,
        rows: &Rows,
        operands: &[Vec<Atomic>],
        control: &Control,
    ) -> Result<Option<Node>> {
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

    pub fn pushed(
        &mut self,
        request: &Request,
        operands: &[Vec<Atomic>],
        control: &Control,
    ) -> Result<Sequence> {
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
