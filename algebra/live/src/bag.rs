//! Multisets of rows with signed counts: an answer, or a change to one.

use std::collections::BTreeMap;
use std::sync::Arc;

use axml_functions::output::value_text;
use axml_xdm::{Atomic, AtomicType, Item, Result, Sequence, Str, from_text};
use indexmap::IndexMap;
use indexmap::map::Entry;
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

use crate::{carry, refusal};

/// An item as a client sees it. Two cells are equal if their types and texts are.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cell {
    /// An atomic value.
    Atom(AtomicType, Str),
    /// The name of any other type, and the item's text.
    Other(Str, Str),
}

impl Cell {
    pub(crate) fn of(item: &Item) -> Result<Self> {
        Ok(match item {
            Item::Atomic(value) => Self::atom(value),
            _ => Self::Other(item.type_name().as_ref().into(), value_text(item)?.into()),
        })
    }

    pub(crate) fn atom(value: &Atomic) -> Self {
        Self::Atom(value.kind(), value.to_str())
    }

    /// `xs:integer`, `element()` and so on.
    pub fn type_name(&self) -> String {
        match self {
            Self::Atom(kind, _) => format!("xs:{}", kind.local()),
            Self::Other(name, _) => name.to_string(),
        }
    }

    /// XML for an element, JSON for a map or an array, and otherwise the string value.
    pub fn text(&self) -> &Str {
        let (Self::Atom(_, text) | Self::Other(_, text)) = self;
        text
    }

    /// The XML, if it is an element.
    pub(crate) fn element(&self) -> Option<&str> {
        match self {
            Self::Other(kind, text) if *kind == "element()" => Some(text),
            _ => None,
        }
    }

    /// The atomic value that it was made from.
    pub fn value(&self) -> Result<Atomic> {
        match self {
            Self::Atom(kind, text) if *kind != AtomicType::QName => from_text(text, *kind),
            _ => Err(refusal("a key or a term is no plain value")),
        }
    }
}

type Column = SmallVec<[Cell; 1]>;

/// Columns, each a sequence of cells. A row of an answer has one cell.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Row(Arc<[Vec<Cell>]>);

impl Row {
    pub(crate) fn new(mut columns: Vec<Vec<Cell>>) -> Self {
        while columns.pop_if(|column| column.is_empty()).is_some() {}
        Self(columns.into())
    }

    fn single(cell: Cell) -> Self {
        Self(Arc::new([vec![cell]]))
    }

    /// The cells of a column, or none past the last.
    pub fn column(&self, number: usize) -> &[Cell] {
        self.0.get(number).map_or(&[], Vec::as_slice)
    }

    /// The cell of a row of an answer.
    pub fn cell(&self) -> Option<&Cell> {
        self.column(0).first()
    }

    /// The items of rows that are [`Shape::Carried`], in order. Their nodes may be siblings.
    pub fn items<'a>(rows: impl Iterator<Item = &'a Self> + Clone) -> Result<Sequence> {
        carry::items(rows.flat_map(|row| row.column(0)))
    }

    /// About what it takes in memory.
    pub fn byte_size(&self) -> usize {
        64 + self.0.iter().flatten().map(|cell| 64 + cell.text().len()).sum::<usize>()
    }
}

/// How the items of a result become rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shape {
    /// A row an item.
    Items,
    /// A row for each of an item's atomic values.
    Atoms,
    /// The integer 1 for each item.
    Ones,
    /// Each item is an array, whose members are the columns.
    Arrays,
    /// A row an item, from which a copy of it can be made.
    Carried,
}

impl Shape {
    /// The rows of one item.
    pub fn rows(self, item: &Item) -> Result<SmallVec<[Row; 1]>> {
        Ok(match (self, item) {
            (Self::Items, _) => smallvec![Row::single(Cell::of(item)?)],
            (Self::Ones, _) => smallvec![Row::single(Cell::atom(&Atomic::Integer(1)))],
            (Self::Atoms, _) => {
                let mut atoms = Column::new();
                item.atomize_with(&mut |value| {
                    atoms.push(Cell::atom(&value));
                    Ok(())
                })?;
                atoms.into_iter().map(Row::single).collect()
            }
            (Self::Arrays, Item::Array(array)) => {
                smallvec![Row(array.iter().map(carry::cells).collect::<Result<_>>()?)]
            }
            (Self::Carried, _) => {
                let mut cells = Vec::with_capacity(1);
                carry::push(item, &mut cells)?;
                smallvec![Row(Arc::new([cells]))]
            }
            (Self::Arrays, _) => return Err(refusal("a row is not an array")),
        })
    }
}

/// Rows with counts, none of them zero. Until one is taken out they keep the order they came in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bag(IndexMap<Row, i64, foldhash::fast::RandomState>);

impl Bag {
    /// Adds to a row's count.
    pub fn add(&mut self, row: Row, count: i64) {
        match self.0.entry(row) {
            Entry::Occupied(entry) if *entry.get() == -count => drop(entry.swap_remove()),
            Entry::Occupied(mut entry) => *entry.get_mut() += count,
            Entry::Vacant(entry) if count != 0 => drop(entry.insert(count)),
            Entry::Vacant(_) => {}
        }
    }

    /// Adds every row of another bag.
    pub fn absorb(&mut self, other: Self) {
        match self.is_empty() {
            true => *self = other,
            false => other.0.into_iter().for_each(|(row, count)| self.add(row, count)),
        }
    }

    /// Takes away every row of another bag.
    pub fn subtract(&mut self, other: &Self) {
        other.iter().for_each(|(row, count)| self.add(row.clone(), -count));
    }

    /// How often a row is in it.
    pub fn count(&self, row: &Row) -> i64 {
        self.0.get(row).copied().unwrap_or(0)
    }

    /// Each row, with its count.
    pub fn iter(&self) -> impl Iterator<Item = (&Row, i64)> + Clone {
        self.0.iter().map(|(row, count)| (row, *count))
    }

    /// The items that a change to an answer adds (1) or removes (-1), each as often as it does.
    pub fn cells(&self, sign: i64) -> impl Iterator<Item = &Cell> {
        self.signed(sign).flat_map(|(row, count)| (0..count).filter_map(|_| row.cell()))
    }

    /// The items of rows that are [`Shape::Carried`], each as often as it is here and with no parent.
    pub fn items(&self) -> Result<Sequence> {
        carry::items_apart(self.iter().flat_map(|(row, count)| (0..count).flat_map(|_| row.column(0))))
    }

    /// Whether it has no row.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// About what it takes in memory.
    pub fn byte_size(&self) -> usize {
        self.0.keys().map(Row::byte_size).sum()
    }

    /// The rows that have each count.
    pub(crate) fn by_count(&self) -> BTreeMap<i64, Vec<&Row>> {
        let mut rows = BTreeMap::<_, Vec<_>>::new();
        self.iter().for_each(|(row, count)| rows.entry(count).or_default().push(row));
        rows
    }

    /// The rows with this sign, counted as positive.
    pub(crate) fn signed(&self, sign: i64) -> impl Iterator<Item = (&Row, i64)> + Clone {
        self.iter().map(move |(row, count)| (row, count * sign)).filter(|(_, count)| *count > 0)
    }
}

impl FromIterator<(Row, i64)> for Bag {
    fn from_iter<I: IntoIterator<Item = (Row, i64)>>(rows: I) -> Self {
        let mut bag = Self::default();
        rows.into_iter().for_each(|(row, count)| bag.add(row, count));
        bag
    }
}
