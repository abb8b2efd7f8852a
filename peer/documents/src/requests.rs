//! Idempotency keys: a request that is sent again is answered again, and applied once.

use axml_store::Hash;
use serde::{Deserialize, Serialize};

use crate::records::table;
use crate::{Documents, Error, Record, Result};

/// A key is remembered for at least this many milliseconds.
pub(crate) const KEY_LIFE: u64 = 24 * 3600 * 1000;
const MAX_KEY: usize = 255;

/// A client's key for a request, and what the request says.
pub struct Idempotency {
    key: String,
    request: Hash,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Done {
    request: Hash,
    pub time: u64,
    pub entries: Vec<std::sync::Arc<crate::Entry>>,
}

impl Idempotency {
    pub fn new(key: &str, request: &[u8]) -> Result<Self> {
        if key.is_empty() || key.len() > MAX_KEY {
            return Err(Error::Invalid(format!("an Idempotency-Key has 1 to {MAX_KEY} bytes")));
        }
        Ok(Self { key: key.into(), request: Hash::of(request) })
    }

    pub(crate) fn record(&self, time: u64, entries: Vec<std::sync::Arc<crate::Entry>>) -> Record {
        Record::set(table::REQUESTS, self.key.as_bytes(), &Done { request: self.request, time, entries })
    }

    pub(crate) fn done(&self, documents: &Documents) -> Result<Option<Done>> {
        match documents.record::<Done>(table::REQUESTS, self.key.as_bytes())? {
            Some(done) if done.request != self.request => Err(Error::Invalid(format!(
                "the Idempotency-Key {:?} was used for another request",
                self.key
            ))),
            done => Ok(done),
        }
    }
}
