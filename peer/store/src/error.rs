//! What can go wrong in a store.

use std::io;

use crate::{FORMAT, Hash};

pub type Result<T, E = StoreError> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum StoreError {
    #[error("the disk is full, so nothing was written to {file}; free some space and try again")]
    Full { file: String },
    #[error("cannot use {file}: {cause}")]
    Io { file: String, cause: String },
    #[error("{file} has store format {found}, and this axml reads formats up to {FORMAT}; upgrade axml")]
    Format { file: String, found: u32 },
    #[error("{file} is damaged at byte {offset}: {cause}")]
    DamagedLog { file: String, offset: u64, cause: &'static str },
    #[error("page {0} is damaged")]
    DamagedBlock(Hash),
    #[error("page {0} is missing")]
    MissingBlock(Hash),
    #[error("a commit of {0} bytes of records is over the limit of 4 GB; split it")]
    TooLarge(usize),
}

impl StoreError {
    pub(crate) fn io(file: String, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::FileTooLarge => {
                Self::Full { file }
            }
            _ => Self::Io { file, cause: error.to_string() },
        }
    }
}
