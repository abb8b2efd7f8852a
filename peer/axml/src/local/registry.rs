//! The list of this user's running peers, by which commands find one without `--dir`.
//!
//! A peer holds a lock on its entry, so the entry of one that was killed is seen to be stale.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tempfile::NamedTempFile;

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Running {
    pub name: String,
    pub dir: PathBuf,
}

fn folder() -> Result<PathBuf> {
    Ok(super::home()?.join("running"))
}

/// Lists a peer until the file is dropped.
pub fn register(name: &str, dir: &Path) -> Result<NamedTempFile> {
    let folder = folder()?;
    fs::create_dir_all(&folder)?;
    running();
    let entry = tempfile::Builder::new().prefix(name).tempfile_in(folder)?;
    entry.as_file().lock()?;
    serde_json::to_writer(&entry, &Running { name: name.to_owned(), dir: dir.to_owned() })?;
    Ok(entry)
}

/// The running peers by name. Stale entries are cleared on the way.
pub fn running() -> Vec<Running> {
    let entries = folder().ok().and_then(|folder| fs::read_dir(folder).ok());
    let mut peers: Vec<Running> =
        entries.into_iter().flatten().filter_map(|entry| read(&entry.ok()?.path())).collect();
    peers.sort();
    peers
}

fn read(path: &Path) -> Option<Running> {
    // An entry is locked before it is written, so one that can be read is not still being made.
    let peer = serde_json::from_slice(&fs::read(path).ok()?).ok()?;
    match File::open(path).ok()?.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Some(peer),
        _ => {
            let _ = fs::remove_file(path);
            None
        }
    }
}
