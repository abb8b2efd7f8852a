//! Batches that are held back until their node has finished: in memory up to a budget, then on disk.

use std::borrow::Cow;
use std::sync::Arc;

use axml_xdm::{Error, Result};
use axml_xquery::{Scratch, ScratchFile};

use crate::Disk;

pub struct Spool {
    disk: Arc<Disk>,
    /// The bytes that may still go in memory.
    room: usize,
    first: Vec<Vec<u8>>,
    file: Option<Box<dyn ScratchFile>>,
    /// Where each message in the file ends.
    ends: Vec<u64>,
}

fn failed(cause: std::io::Error) -> Error {
    Error::new("XPDY0130", format!("the result of a node of the plan cannot be held on disk: {cause}"))
        .fatal()
}

impl Spool {
    pub fn new(disk: &Arc<Disk>, budget: usize) -> Self {
        Self { disk: disk.clone(), room: budget, first: Vec::new(), file: None, ends: Vec::new() }
    }

    pub fn push(&mut self, message: Vec<u8>) -> Result<()> {
        if self.file.is_none() && message.len() <= self.room {
            self.room -= message.len();
            self.first.push(message);
            return Ok(());
        }
        let file = self.file.take().map_or_else(|| self.disk.file(), Ok).map_err(failed)?;
        self.file.insert(file).append(&message).map_err(failed)?;
        self.ends.push(self.ends.last().unwrap_or(&0) + message.len() as u64);
        Ok(())
    }

    /// The message at an index, if there are so many.
    pub fn get(&self, index: usize) -> Option<Result<Cow<'_, [u8]>>> {
        let Some(index) = index.checked_sub(self.first.len()) else {
            return Some(Ok(self.first[index][..].into()));
        };
        let (end, start) =
            (*self.ends.get(index)?, index.checked_sub(1).map_or(0, |before| self.ends[before]));
        let mut message = vec![0; (end - start) as usize];
        Some(self.file.as_ref()?.read_at(start, &mut message).map(|()| message.into()).map_err(failed))
    }

    /// The messages, in order.
    pub fn messages(&self) -> impl Iterator<Item = Result<Cow<'_, [u8]>>> {
        (0..).map_while(|index| self.get(index))
    }
}

#[test]
fn messages_past_the_budget_go_to_a_nameless_file_and_come_back_in_order() {
    let folder = tempfile::tempdir().unwrap();
    let mut spool = Spool::new(&Arc::new(Disk::new(folder.path(), None)), 10);
    let messages = ["first", "", "second", "", "3"].map(str::as_bytes);
    messages.iter().for_each(|message| spool.push(message.to_vec()).unwrap());
    assert_eq!((spool.ends.len(), folder.path().read_dir().unwrap().count()), (3, 0));
    assert_eq!(spool.messages().map(Result::unwrap).collect::<Vec<_>>(), messages);
}
