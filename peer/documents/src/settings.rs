//! What a peer's user can tune. The settings are a record, so they last, and a backup has them.

use serde::{Deserialize, Serialize};

use crate::records::table;
use crate::{Documents, Record, Result};

const KEY: &[u8] = b"settings";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// An earlier version is kept for this many days after it was replaced or deleted.
    pub keep_days: u64,
    /// At most this many earlier versions of each document are kept.
    pub keep_versions: u64,
    /// The bytes that other peers may place here, by `replicate --to` or `move`.
    pub quota: u64,
}

impl Default for Settings {
    fn default() -> Self {
        Self { keep_days: 30, keep_versions: 100, quota: 10 << 30 }
    }
}

impl Documents {
    pub fn settings(&self) -> Result<Settings> {
        Ok(self.record(table::PEER, KEY)?.unwrap_or_default())
    }

    pub fn set_settings(&self, settings: Settings) -> Result<()> {
        self.set_records(vec![Record::set(table::PEER, KEY, &settings)])?;
        self.retry_copies();
        Ok(())
    }
}
