//! Room on disk for what a query cannot keep in memory.
//!
//! The files have no names, so nothing is left of them when the query or the process ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use axml_xquery::{Scratch, ScratchFile};

/// The most that one file holds.
const MAX_BYTES: u64 = 16 << 30;
/// Spilling stops while the disk still has this much room for documents.
const RESERVE: u64 = 256 << 20;

static BUDGET: AtomicUsize = AtomicUsize::new(256 << 20);

/// A folder that sorts, groups and joins spill to.
#[derive(Debug)]
pub struct Disk {
    folder: PathBuf,
    budget: Option<usize>,
}

impl Disk {
    /// `budget` is what one operator may hold in memory. Without it, see [`Self::limit_memory`].
    pub fn new(folder: &Path, budget: Option<usize>) -> Self {
        Self { folder: folder.into(), budget }
    }

    /// Gives each operator an eighth of the memory that the process may use, in place of 256 MiB.
    pub fn limit_memory(bytes: u64) {
        BUDGET.store(usize::try_from(bytes / 8).unwrap_or(usize::MAX), Ordering::Relaxed);
    }
}

impl Scratch for Disk {
    fn budget(&self) -> usize {
        self.budget.unwrap_or_else(|| BUDGET.load(Ordering::Relaxed))
    }

    fn file(&self) -> io::Result<Box<dyn ScratchFile>> {
        let placed = |error: io::Error| io::Error::other(format!("{}: {error}", self.folder.display()));
        let file = tempfile::tempfile_in(&self.folder).map_err(placed)?;
        Ok(Box::new(Nameless { file, folder: self.folder.clone(), length: 0 }))
    }
}

struct Nameless {
    file: File,
    folder: PathBuf,
    length: u64,
}

impl Nameless {
    /// Counts more bytes. `free` is asked for the room on the disk once a mebibyte.
    fn grow(&mut self, bytes: u64, free: impl FnOnce(&Path) -> io::Result<u64>) -> io::Result<()> {
        let before = self.length;
        self.length += bytes;
        if self.length > MAX_BYTES {
            return Err(io::Error::other("it would write over 16 GiB"));
        }
        let is_new_mebibyte = before >> 20 != self.length >> 20;
        if is_new_mebibyte && free(&self.folder).is_ok_and(|room| room < RESERVE) {
            return Err(io::Error::other(format!("the disk of {} is nearly full", self.folder.display())));
        }
        Ok(())
    }
}

impl ScratchFile for Nameless {
    fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.grow(bytes.len() as u64, |folder| fs2::available_space(folder))?;
        self.file.write_all(bytes)
    }

    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()> {
        self.file.read_exact_at(bytes, offset)
    }
}

#[test]
fn a_file_takes_sixteen_gibibytes_and_no_more() {
    let (file, folder) = (tempfile::tempfile().unwrap(), std::env::temp_dir());
    let mut file = Nameless { file, folder, length: (16 << 30) - 1 };
    file.append(b"x").unwrap();
    assert!(file.append(b"x").unwrap_err().to_string().contains("over 16 GiB"));
}

#[test]
fn a_file_grows_while_the_disk_has_256_mebibytes_free() {
    let mut file = Nameless { file: tempfile::tempfile().unwrap(), folder: "spill".into(), length: 0 };
    file.grow(1 << 20, |_| Ok(256 << 20)).unwrap();
    let refusal = file.grow(1 << 20, |_| Ok((256 << 20) - 1)).unwrap_err();
    assert_eq!(refusal.to_string(), "the disk of spill is nearly full");
}
