//! Packs as files in a folder, read through memory maps.
//!
//! This is the one module of the crate with `unsafe`. A map is sound while the bytes that are read
//! through it do not change: the store views only ranges that are synced, which it never rewrites
//! or truncates, and the folder's lock keeps other peers out.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::MmapOptions;
use parking_lot::Mutex;

use super::{Disk, PackFile};

/// Maps reach past the end of the file by up to this much, so that one serves a pack's whole life.
const MAP_STEP: usize = 272 << 20;

/// A folder of packs, locked for as long as this value lives.
pub struct Folder {
    path: PathBuf,
    handle: File,
}

impl Folder {
    /// Opens the folder, creating it for its user alone if need be.
    pub fn open(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let created = path.ancestors().take_while(|folder| !folder.exists()).count();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
        for parent in path.ancestors().skip(1).take(created) {
            File::open(parent)?.sync_all()?;
        }
        let handle = File::open(&path)?;
        handle.try_lock().map_err(|error| match error {
            TryLockError::WouldBlock => {
                io::Error::new(io::ErrorKind::ResourceBusy, "another process is using it")
            }
            TryLockError::Error(error) => error,
        })?;
        Ok(Self { path, handle })
    }

    fn file(&self, pack: u32) -> PathBuf {
        self.path.join(format!("{pack:08}.pack"))
    }
}

impl Disk for Folder {
    fn list(&self) -> io::Result<Vec<u32>> {
        let mut packs = Vec::new();
        for entry in fs::read_dir(&self.path)? {
            let name = entry?.file_name();
            packs.extend(name.to_str().and_then(|name| name.strip_suffix(".pack")?.parse::<u32>().ok()));
        }
        packs.sort_unstable();
        Ok(packs)
    }

    fn open(&self, pack: u32) -> io::Result<Arc<dyn PackFile>> {
        let file =
            OpenOptions::new().read(true).write(true).create(true).truncate(false).open(self.file(pack))?;
        if file.metadata()?.len() == 0 {
            self.handle.sync_all()?;
        }
        Ok(Arc::new(MappedFile { file, map: Mutex::default() }))
    }

    fn remove(&self, pack: u32) -> io::Result<()> {
        fs::remove_file(self.file(pack))?;
        self.handle.sync_all()
    }

    fn describe(&self, pack: u32) -> String {
        self.file(pack).display().to_string()
    }
}

struct MappedFile {
    file: File,
    map: Mutex<Bytes>,
}

impl PackFile for MappedFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.file.metadata()?.len())
    }

    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn read_at(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        let mut bytes = vec![0; len];
        self.file.read_exact_at(&mut bytes, offset)?;
        Ok(bytes.into())
    }

    fn view(&self, offset: u64, len: usize) -> io::Result<Bytes> {
        let start = usize::try_from(offset).map_err(io::Error::other)?;
        let mut map = self.map.lock();
        if map.len() < start + len {
            let reach = (start + len).max(self.size()? as usize).next_multiple_of(MAP_STEP);
            // SAFETY: see the module's comment. Only synced ranges, which lie inside the file, are handed out.
            *map = Bytes::from_owner(unsafe { MmapOptions::new().len(reach).map(&self.file)? });
        }
        Ok(map.slice(start..start + len))
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.file.set_len(len)
    }

    #[cfg(target_os = "linux")]
    fn start_sync(&self, offset: u64, len: u64) {
        use std::os::fd::AsRawFd;
        // SAFETY: the call takes no memory. It does not wait, so it leaves any error for `sync` to find.
        unsafe {
            libc::sync_file_range(self.file.as_raw_fd(), offset as _, len as _, libc::SYNC_FILE_RANGE_WRITE)
        };
    }

    fn sync(&self) -> io::Result<()> {
        self.file.sync_data()
    }
}
