//! Writes as much of a request in SQL as has the same meaning there.

use axml_xdm::{Atomic, Comparison, Result};
use axml_xquery::Control;

use crate::backend::{Class, Column, Statement, Table, Value};
use crate::link::Link;
use crate::request::{Aggregate, Condition, Request, Rows};

/// Below this, a double and an integer compare as two doubles do.
const EXACT: f64 = (1u64 << 53) as f64;
const MAX_VALUES: usize = 10_000;
/// The most terms of one `AND` or `OR`. SQLite bounds the depth of an expression.
const MAX_TERMS: usize = 64;

/// A condition that holds for every row that the query's does, and if `exact` for no other.
struct Filter {
    sql: String,
    exact: bool,
}

fn exact(sql: impl Into<String>) -> Option<Filter> {
    Some(Filter { sql: sql.into(), exact: true })
}

fn symbol(relation: Comparison) -> &'static str {
    if relation == Comparison::Ne { "<>" } else { relation.symbol() }
}

fn find<'t>(table: &'t Table, element: &str) -> Option<&'t Column> {
    table.columns.iter().find(|column| column.element.local() == element)
}

/// Whether the path to the rows finds nothing else.
pub fn finds_only_rows(rows: &Rows, table: &Table) -> bool {
    !rows.anywhere || find(table, "row").is_none()
}

/// The value that stands for an operand in a comparison with the text of a column of this class.
fn parameter(class: Class, relation: Comparison, operand: &Atomic, general: bool) -> Option<Value> {
    match (class, operand.as_str()) {
        (Class::Text, Some(text)) => (!text.contains('\0')).then(|| Value::Text(text.into())),
        (Class::Integer, Some(text)) if matches!(relation, Comparison::Eq | Comparison::Ne) => {
            let canonical = |whole: &i64| whole.to_string() == text && (*whole as f64).abs() < EXACT;
            text.parse().ok().filter(canonical).map(Value::Integer)
        }
        (Class::Integer | Class::Real | Class::RealOrNan, None) if general => {
            let number = operand.as_f64().filter(|number| number.abs() < EXACT)?;
            let is_whole = class == Class::Integer && number.fract() == 0.0;
            Some(if is_whole { Value::Integer(number as i64) } else { Value::Real(number) })
        }
        _ => None,
    }
}

pub struct Writer<'a> {
    pub link: &'a mut Link,
    pub operands: &'a [Vec<Atomic>],
    pub control: &'a Control,
    pub values: Vec<Value>,
}

impl Writer<'_> {
    /// The statement for the rows, and the columns that it gives.
    pub fn select<'t>(mut self, request: &Request, table: &'t Table) -> Result<(Statement, Vec<&'t Column>)> {
        let dialect = self.link.backend.dialect();
        let wanted = |column: &&Column| {
            request.columns.as_ref().is_none_or(|set| set.contains(column.element.local()))
        };
        let columns: Vec<_> = table.columns.iter().filter(wanted).collect();
        let mut shown: Vec<_> = columns.iter().map(|column| column.shown.clone()).collect();
        shown.extend(shown.is_empty().then(|| (dialect.shown)("1")));
        let filter = self.all(&request.rows.conditions, table)?;
        let limit = request.limit.filter(|_| filter.exact);
        let mark = if limit.is_none() && filter.sql != "TRUE" { dialect.unindexed } else { "" };
        let order: Vec<_> = table.order.iter().map(|key| format!("{mark}{key}")).collect();
        let mut text = format!("SELECT {} FROM {} AS t WHERE {}", shown.join(", "), table.name, filter.sql);
        text.extend((!order.is_empty()).then(|| format!(" ORDER BY {}", order.join(", "))));
        text.extend(limit.map(|limit| format!(" LIMIT {limit}")));
        Ok((Statement { text, values: self.values }, columns))
    }

    /// A statement for one row: the count, and unless that is all, the least and greatest value and the sum.
    pub fn aggregate(
        mut self,
        rows: &Rows,
        table: &Table,
        (function, column): &(Aggregate, Option<String>),
    ) -> Result<Option<Statement>> {
        let dialect = self.link.backend.dialect();
        let parts = match (function, column.as_ref().map(|name| find(table, name))) {
            (Aggregate::Count, None) => vec!["count(*)".into()],
            (Aggregate::Count, Some(Some(column))) => vec![format!("count({})", column.operand)],
            (_, Some(Some(column))) => {
                let adds = matches!(function, Aggregate::Sum | Aggregate::Avg);
                let suits = column.class == Class::Integer || column.class == Class::Real && !adds;
                if !suits || !self.link.backend.accepts(table, column, self.control)? {
                    return Ok(None);
                }
                let parts = ["count", "min", "max"].map(|name| format!("{name}({})", column.operand));
                parts.into_iter().chain(adds.then(|| (dialect.sum)(&column.operand))).collect()
            }
            _ => return Ok(None),
        };
        let filter = self.all(&rows.conditions, table)?;
        let shown: Vec<_> = parts.iter().map(|part| (dialect.shown)(part)).collect();
        let text = format!("SELECT {} FROM {} AS t WHERE {}", shown.join(", "), table.name, filter.sql);
        Ok(filter.exact.then_some(Statement { text, values: self.values }))
    }

    /// What cannot be written is left out.
    fn all(&mut self, conditions: &[Condition], table: &Table) -> Result<Filter> {
        let written = conditions.iter().take(MAX_TERMS).map(|condition| self.filter(condition, table));
        let written: Vec<_> = written.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect();
        let exact = written.len() == conditions.len() && written.iter().all(|filter| filter.exact);
        let terms: Vec<_> = written.into_iter().map(|filter| filter.sql).collect();
        Ok(Filter { sql: if terms.is_empty() { "TRUE".into() } else { terms.join(" AND ") }, exact })
    }

    /// Leaves no parameter behind if it gives nothing.
    fn filter(&mut self, condition: &Condition, table: &Table) -> Result<Option<Filter>> {
        let before = self.values.len();
        let filter = self.write(condition, table)?.filter(|_| self.values.len() <= MAX_VALUES);
        if filter.is_none() {
            self.values.truncate(before);
        }
        Ok(filter)
    }

    fn write(&mut self, condition: &Condition, table: &Table) -> Result<Option<Filter>> {
        Ok(match condition {
            Condition::Unknown => None,
            Condition::And(parts) => Some(self.all(parts, table)?)
                .map(|filter| Filter { sql: format!("({})", filter.sql), ..filter }),
            Condition::Or(parts) if parts.is_empty() || parts.len() > MAX_TERMS => None,
            Condition::Or(parts) => {
                let written =
                    parts.iter().map(|part| self.filter(part, table)).collect::<Result<Option<Vec<_>>>>()?;
                written.map(|written| Filter {
                    exact: written.iter().all(|filter| filter.exact),
                    sql: format!(
                        "({})",
                        written.into_iter().map(|filter| filter.sql).collect::<Vec<_>>().join(" OR ")
                    ),
                })
            }
            // A comparison with a null is false in the query, so its negation is true.
            Condition::Not(inner) => self
                .filter(inner, table)?
                .filter(|filter| filter.exact)
                .and_then(|filter| exact(format!("(({}) IS NOT TRUE)", filter.sql))),
            Condition::Present(name) => exact(
                find(table, name).map_or("FALSE".into(), |column| format!("{} IS NOT NULL", column.operand)),
            ),
            Condition::Compare { column, relation, value, general } => match self.accepted(table, column)? {
                Some(column) => self.compare(column, *relation, *value, *general),
                None => None,
            },
            Condition::Joins { column, other, key } => match self.accepted(table, column)? {
                Some(column) => self.join(column, other, key)?,
                None => None,
            },
        })
    }

    fn accepted<'t>(&mut self, table: &'t Table, name: &str) -> Result<Option<&'t Column>> {
        let Some(column) = find(table, name).filter(|column| column.class != Class::Other) else {
            return Ok(None);
        };
        Ok(self.link.backend.accepts(table, column, self.control)?.then_some(column))
    }

    fn compare(
        &mut self,
        column: &Column,
        relation: Comparison,
        value: usize,
        general: bool,
    ) -> Option<Filter> {
        let (dialect, operands, cell) =
            (self.link.backend.dialect(), self.operands.get(value)?, &column.operand);
        let values = operands.iter().map(|operand| parameter(column.class, relation, operand, general));
        let values = values.collect::<Option<Vec<_>>>()?;
        let numbers = self.values.len() + 1..=self.values.len() + values.len();
        let marks: Vec<_> = numbers.map(|number| format!("{}{number}", dialect.parameter)).collect();
        self.values.extend(values);
        let is_order = !matches!(relation, Comparison::Eq | Comparison::Ne);
        match (&marks[..], column.class) {
            ([], _) => exact("FALSE"),
            ([mark], Class::Text) if is_order => {
                exact(format!("{cell} COLLATE {} {} {mark}", dialect.collation, symbol(relation)))
            }
            ([mark], Class::RealOrNan) if is_order => {
                exact(format!("({cell} {} {mark} AND {cell} <> 'NaN')", symbol(relation)))
            }
            ([mark], _) => exact(format!("{cell} {} {mark}", symbol(relation))),
            _ if general && relation == Comparison::Eq => exact(format!("{cell} IN ({})", marks.join(", "))),
            _ => None,
        }
    }

    /// Two cells compare as texts, which for these classes are equal just when the values are.
    fn join(&mut self, column: &Column, other: &Rows, key: &str) -> Result<Option<Filter>> {
        let table = self.link.table(&other.table).ok();
        let Some(table) = table.filter(|table| finds_only_rows(other, table)) else { return Ok(None) };
        let alike =
            |key: &&Column| key.class == column.class && matches!(key.class, Class::Integer | Class::Text);
        let Some(key) = self.accepted(&table, key)?.filter(alike) else { return Ok(None) };
        let filter = self.all(&other.conditions, &table)?.sql;
        let collation = self.link.backend.dialect().collation;
        let cell = match column.class {
            Class::Text => format!("{} COLLATE {collation}", column.operand),
            _ => column.operand.clone(),
        };
        let sql = format!("{cell} IN (SELECT {} FROM {} AS t WHERE {filter})", key.operand, table.name);
        Ok(Some(Filter { sql, exact: false }))
    }
}

/// The value of an aggregate from the row of [`Writer::aggregate`], if adding doubles in order gives the same.
pub fn aggregated(function: Aggregate, row: &[Option<String>]) -> Option<Option<Atomic>> {
    let cell = |index: usize| row.get(index)?.as_deref();
    let number = |index| axml_xdm::text_to_double(cell(index)?).ok();
    let count: i64 = cell(0)?.parse().ok()?;
    let sum = || {
        number(3).filter(|_| {
            number(1).zip(number(2)).is_some_and(|(a, b)| a.abs().max(b.abs()) * (count as f64) < EXACT)
        })
    };
    Some(match function {
        Aggregate::Count => Some(Atomic::Integer(count)),
        Aggregate::Sum if count == 0 => Some(Atomic::Integer(0)),
        _ if count == 0 => None,
        Aggregate::Min => Some(Atomic::Double(number(1)?)),
        Aggregate::Max => Some(Atomic::Double(number(2)?)),
        Aggregate::Sum => Some(Atomic::Double(sum()?)),
        Aggregate::Avg => Some(Atomic::Double(sum()? / count as f64)),
    })
}
