//! Lets sorts, groups and joins go on when their rows outgrow memory.
//!
//! An operator weighs its rows with a [`Meter`]. Past the budget they go to a [`Sorter`], which keeps
//! sorted runs on a tape and merges them, or to an [`Index`]. The answer is the same with any budget.

mod column;
mod index;
mod sorter;
mod tape;
mod weight;

use std::io;

pub use column::Column;
pub use index::Index;
pub use sorter::Sorter;
pub use tape::{Block, Tape};
pub use weight::Meter;

/// Where an operator puts what it cannot keep in memory.
pub trait Scratch: Send + Sync + std::fmt::Debug {
    /// The bytes that one operator may hold before it spills.
    fn budget(&self) -> usize;

    /// An empty file, of which nothing is left once it is dropped.
    fn file(&self) -> io::Result<Box<dyn ScratchFile>>;
}

/// Bytes that are written once, in order, and read in any order.
pub trait ScratchFile: Send + Sync {
    /// Adds bytes at the end.
    fn append(&mut self, bytes: &[u8]) -> io::Result<()>;

    /// Fills `bytes` with what was appended from `offset` on.
    fn read_at(&self, offset: u64, bytes: &mut [u8]) -> io::Result<()>;
}
