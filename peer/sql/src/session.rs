//! One query's reading of the databases: how each of its requests is answered.

use std::collections::BTreeMap;
use std::time::Instant;

use axml_tree::Node;
use axml_xdm::{Item, Map, Result, Sequence};
use axml_xquery::Control;
use parking_lot::Mutex;

use crate::link::Link;
use crate::request::{Request, split};
use crate::statement::finds_only_rows;
use crate::{Databases, failure};

/// One query's view of the databases.
pub struct Session {
    databases: Databases,
    pushes: bool,
    /// Takes every request for a slow one, so that tests need no clock.
    pub(crate) impatient: bool,
    links: Mutex<BTreeMap<String, Link>>,
}

impl Session {
    pub(crate) fn new(databases: Databases, pushes: bool) -> Self {
        Self { databases, pushes, impatient: false, links: Mutex::default() }
    }

    fn with_link<T>(&self, uri: &str, work: impl FnOnce(&mut Link) -> Result<T>) -> Result<T> {
        let (mut links, (database, _)) = (self.links.lock(), split(uri)?);
        if let Some(link) = links.get_mut(database) {
            return work(link);
        }
        work(links.entry(database.into()).or_insert(Link::new(self.databases.begin(database)?, database)))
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
            link.note(text, started.elapsed());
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
        for (name, link) in std::mem::take(self.links.get_mut()) {
            self.databases.end(&name, link.backend);
        }
    }
}
