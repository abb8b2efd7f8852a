//! The batches of a watch in a file, so that a cursor outlasts the peer's process.
//!
//! A batch is written before any reader has it, and is not synced. If a power cut loses it, its cursor
//! is not found, and the reader is reset.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use axml_live::Bag;
use axml_tree::Hash;

use crate::Engine;

const FOLDER: &str = "watches";
/// A larger answer is not written.
const MAX_BYTES: usize = 64 << 20;
/// The file is written anew when it has doubled, and grown by this much.
const SLACK: usize = 8 << 20;
/// How long after its start a peer keeps the files of its last run.
const KEPT: Duration = Duration::from_secs(600);

/// The hash of a request, and then batches. The first of them is a whole answer.
pub struct History {
    path: PathBuf,
    asked: Hash,
    bytes: usize,
    /// The size from which on it is written anew. It is 0 while there is no file.
    limit: usize,
}

fn path(engine: &Engine, watch: u64) -> PathBuf {
    engine.network().dir().join(FOLDER).join(format!("{watch:016x}"))
}

/// A length, a hash, and the batch with its number.
fn frame(number: u64, rows: &Bag, out: &mut Vec<u8>) -> io::Result<()> {
    let body = postcard::to_stdvec(&(number, rows)).map_err(io::Error::other)?;
    out.extend((body.len() as u64).to_le_bytes().into_iter().chain(Hash::of(&body).0));
    out.extend(body);
    Ok(())
}

impl History {
    pub fn new(engine: &Engine, watch: u64, asked: Hash) -> Self {
        Self { path: path(engine, watch), asked, bytes: 0, limit: 0 }
    }

    /// Adds the batch that has led to `answer`. `recent` are the batches that are kept, of which it is the
    /// last if there are any. After an error the history must be dropped.
    pub fn add(&mut self, number: u64, change: &Bag, answer: &Bag, recent: &[&Bag]) -> io::Result<()> {
        let mut bytes = Vec::new();
        if self.bytes < self.limit && !recent.is_empty() {
            frame(number, change, &mut bytes)?;
            self.bytes += bytes.len();
            return File::options().append(true).open(&self.path)?.write_all(&bytes);
        } else if answer.byte_size() > MAX_BYTES {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        let (mut base, first) = (answer.clone(), number - recent.len() as u64);
        recent.iter().for_each(|batch| base.subtract(batch));
        bytes.extend(self.asked.0);
        [&base]
            .iter()
            .chain(recent)
            .zip(first..)
            .try_for_each(|(rows, number)| frame(number, rows, &mut bytes))?;
        (self.bytes, self.limit) = (bytes.len(), 2 * bytes.len() + SLACK);
        let draft = self.path.with_extension("new");
        self.path.parent().map_or(Ok(()), fs::create_dir_all)?;
        fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, &self.path))
    }

    /// Whether [`Self::add`] would only append, and so needs no more than the last batch.
    pub fn has_room(&self) -> bool {
        self.bytes < self.limit
    }

    pub fn remove(self) {
        [self.path.with_extension("new"), self.path].iter().for_each(|path| drop(fs::remove_file(path)));
    }
}

/// The answer that a watch had after one of its batches, if it was of this request.
pub fn recall(engine: &Engine, watch: u64, asked: Hash, batch: u64) -> Option<Bag> {
    let bytes = fs::read(path(engine, watch)).ok()?;
    let (mut rest, mut answer) = (bytes.strip_prefix(&asked.0)?, Bag::default());
    loop {
        let (length, after) = rest.split_first_chunk()?;
        let (hash, after) = after.split_first_chunk()?;
        let body;
        (body, rest) = after.split_at_checked(u64::from_le_bytes(*length).try_into().ok()?)?;
        let (number, rows): (u64, Bag) =
            postcard::from_bytes(Some(body).filter(|body| Hash::of(body).0 == *hash)?).ok()?;
        answer.absorb(rows);
        if number >= batch {
            return (number == batch).then_some(answer);
        }
    }
}

/// Lists the files that earlier runs left, and removes them once their readers have had time to return.
pub fn sweep(engine: &Engine) {
    let left: Vec<_> = fs::read_dir(engine.network().dir().join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
        .map(|file| file.path())
        .collect();
    engine.network().runtime().spawn(async move {
        tokio::time::sleep(KEPT).await;
        tokio::task::spawn_blocking(move || left.iter().for_each(|path| drop(fs::remove_file(path))));
    });
}

#[test]
fn an_answer_of_64_mebibytes_is_written_and_no_larger_one() {
    let folder = tempfile::tempdir().unwrap();
    let written = [64 << 20, (64 << 20) + 1].map(|bytes: usize| {
        let (path, answer) = (folder.path().join(bytes.to_string()), super::tests::bag_of(bytes));
        let mut history = History { path: path.clone(), asked: Hash::of(b""), bytes: 0, limit: 0 };
        (history.add(0, &answer, &answer, &[]).is_ok(), path.exists())
    });
    assert_eq!(written, [(true, true), (false, false)]);
}
