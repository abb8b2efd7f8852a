//! The part of a query that runs where the documents are.

use axml_tree::Document;
use axml_xdm::{Item, Result, Sequence, Str};
use axml_xquery::Inputs;
use serde::{Deserialize, Serialize};

use crate::Bag;
use crate::index::Records;
use crate::program::{Program, Text};

/// The argument of a `doc` or a `collection`, as written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// A name or a glob.
    pub uri: Str,
    /// It is a collection.
    pub glob: bool,
}

/// Rows that each depend on one record's subtree and on nothing else.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Feed {
    /// The documents.
    pub origin: Origin,
    /// The records in them.
    pub records: Records,
    pub(crate) from_records: Text,
    pub(crate) from_documents: Text,
}

impl Feed {
    /// The rows of whole documents.
    pub fn start(&self, inputs: &Inputs, documents: impl IntoIterator<Item = Document>) -> Result<Bag> {
        let roots = documents.into_iter().map(|document| Item::from(document.into_root())).collect();
        let mut rows = Bag::default();
        self.from_documents.compile()?.run(inputs, vec![roots], 1, &mut rows)?;
        Ok(rows)
    }

    /// Readies it for changes.
    pub fn compile(&self) -> Result<Running> {
        self.from_records.compile().map(Running)
    }
}

/// A compiled [`Feed`].
pub struct Running(Program);

impl Running {
    /// Adds the rows of some records `count` times: -1 for those that went, and 1 for those that came.
    pub fn add(&self, inputs: &Inputs, records: Sequence, count: i64, rows: &mut Bag) -> Result<()> {
        self.0.run(inputs, vec![records], count, rows)
    }
}
