//! Small durable values beside the documents, and the keys under which the store holds everything.

use axml_store::{Durability, Store, StoreError, Write};
use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::{Documents, Result};

/// The tables of this crate. Other layers name their own.
pub(crate) mod table {
    pub const LISTED: &str = "listed";
    pub const HISTORY: &str = "history";
    pub const RULES: &str = "rules";
    pub const PLACEMENTS: &str = "placements";
    pub const PROMOTED: &str = "promoted";
    pub const REQUESTS: &str = "requests";
    pub const PEER: &str = "peer";
}

pub(crate) fn encode<T: Serialize + ?Sized>(value: &T) -> Vec<u8> {
    postcard::to_stdvec(value).expect("postcard encodes every type whose lengths are known")
}

fn full_key(table: &str, key: &[u8]) -> Bytes {
    [table.as_bytes(), b"/", key].concat().into()
}

fn decode<T: DeserializeOwned>(table: &str, value: &[u8]) -> Result<T> {
    let unreadable =
        |error| StoreError::Io { file: format!("a record of table {table}"), cause: format!("{error}") };
    Ok(postcard::from_bytes(value).map_err(unreadable)?)
}

pub(crate) fn read<T: DeserializeOwned>(store: &Store, table: &str, key: &[u8]) -> Result<Option<T>> {
    store.record(&full_key(table, key)).map(|value| decode(table, &value)).transpose()
}

/// The keys that start with `prefix`, in order, with their values.
pub(crate) fn scan<T: DeserializeOwned>(
    store: &Store,
    table: &str,
    prefix: &[u8],
) -> Result<Vec<(Bytes, T)>> {
    let records = store.records(&full_key(table, prefix));
    records
        .into_iter()
        .map(|(key, value)| Ok((key.slice(table.len() + 1..), decode(table, &value)?)))
        .collect()
}

/// A change to one record. Values are encoded by postcard.
#[derive(Clone)]
pub struct Record(pub(crate) Write);

impl Record {
    /// `table` has no slash.
    pub fn set<T: Serialize + ?Sized>(table: &str, key: &[u8], value: &T) -> Self {
        Self((full_key(table, key), Some(encode(value).into())))
    }

    pub fn remove(table: &str, key: &[u8]) -> Self {
        Self((full_key(table, key), None))
    }
}

impl Documents {
    pub fn record<T: DeserializeOwned>(&self, table: &str, key: &[u8]) -> Result<Option<T>> {
        read(self.store(), table, key)
    }

    /// Every key of a table, in order, with its value.
    pub fn records<T: DeserializeOwned>(&self, table: &str) -> Result<Vec<(Bytes, T)>> {
        scan(self.store(), table, b"")
    }

    /// Changes records durably, all or none. A [`crate::Transaction`] changes them with documents.
    pub fn set_records(&self, records: Vec<Record>) -> Result<()> {
        Ok(self
            .store()
            .writer()
            .commit(records.into_iter().map(|record| record.0).collect(), Durability::Now)?)
    }
}
