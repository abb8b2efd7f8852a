//! The file layer. The store reaches its packs only through these traits, so that tests can tear
//! writes, drop them, or fill the disk.

mod folder;
mod memory;

use std::io;
use std::sync::Arc;

use bytes::Bytes;
pub use folder::Folder;
pub use memory::MemoryDisk;

/// A set of numbered pack files.
pub trait Disk: Send + Sync {
    /// The numbers of the packs, ascending.
    fn list(&self) -> io::Result<Vec<u32>>;
    /// Opens a pack, creating it if need be. Once this returns, the file survives a power cut.
    fn open(&self, pack: u32) -> io::Result<Arc<dyn PackFile>>;
    /// Deletes a pack. Views of it stay readable.
    fn remove(&self, pack: u32) -> io::Result<()>;
    /// The pack's name, for messages.
    fn describe(&self, pack: u32) -> String;
}

/// One pack file.
pub trait PackFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn write_at(&self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    /// A copy of a range.
    fn read_at(&self, offset: u64, len: usize) -> io::Result<Bytes>;
    /// A range without a copy. The caller never writes or truncates that range afterwards.
    fn view(&self, offset: u64, len: usize) -> io::Result<Bytes>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    /// A hint that a range will be synced soon, so that the disk may start on it. It promises nothing.
    fn start_sync(&self, _offset: u64, _len: u64) {}
    /// Makes everything written so far survive a power cut.
    fn sync(&self) -> io::Result<()>;
}
