//! Messages that are held back until their node has finished: in memory up to a budget, then on disk.
//!
//! The file has no name, so nothing is left of it when the query or the process ends.

use std::io::{Read, Seek, Write};
use std::path::Path;

use axml_xdm::{Error, Result};
use tempfile::{SpooledTempFile, spooled_tempfile_in};

const MAX_BYTES: u64 = 4 << 30;

pub struct Spool {
    file: SpooledTempFile,
    lengths: Vec<usize>,
    bytes: u64,
}

fn failed(cause: impl std::fmt::Display) -> Error {
    Error::new("XPDY0130", format!("the result of a node of the plan cannot be held on disk: {cause}"))
        .fatal()
}

impl Spool {
    pub fn new(budget: usize, folder: &Path) -> Self {
        Self { file: spooled_tempfile_in(budget, folder), lengths: Vec::new(), bytes: 0 }
    }

    pub fn push(&mut self, message: &[u8]) -> Result<()> {
        self.bytes += message.len() as u64;
        if self.bytes > MAX_BYTES {
            return Err(failed("it is over 4 GiB"));
        }
        self.file.write_all(message).map_err(failed)?;
        self.lengths.push(message.len());
        Ok(())
    }

    /// Hands over each message, in order.
    pub fn replay(mut self, mut each: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.file.rewind().map_err(failed)?;
        let mut message = Vec::new();
        for length in self.lengths {
            message.resize(length, 0);
            self.file.read_exact(&mut message).map_err(failed)?;
            each(&message)?;
        }
        Ok(())
    }
}

#[test]
fn messages_past_the_budget_go_to_a_file_and_come_back_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let (mut spool, messages) = (Spool::new(10, folder.path()), ["first", "", "second", "3"]);
    let on_disk =
        messages.map(|message| spool.push(message.as_bytes()).map(|()| spool.file.is_rolled()).unwrap());
    assert_eq!((on_disk, folder.path().read_dir().unwrap().count()), ([false, false, true, true], 0));
    let mut expected = messages.into_iter();
    let check = |message: &[u8]| {
        assert_eq!(Some(message), expected.next().map(str::as_bytes));
        Ok(())
    };
    spool.replay(check).unwrap();
    assert_eq!(expected.next(), None);
}
