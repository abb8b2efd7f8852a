//! `POST /docs`: many documents in one request, as a tar archive.

use std::io::Read;
use std::sync::{Arc, mpsc};
use std::thread;

use axml_documents::{Change, Entry, Expect};
use axml_formats::{Format, Options};
use axml_tree::Document;
use hyper::StatusCode;
use serde::{Deserialize, Serialize};

use super::documents::{expectation, format_of, read_options, read_own};
use super::update::Wait;
use crate::http::{Exchange, Failure};
use crate::peer::Peer;

/// A commit takes up to so many documents, or about so many bytes of files.
pub const BATCH_DOCUMENTS: usize = 2048;
pub const BATCH_BYTES: u64 = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
pub struct Loaded {
    pub stored: usize,
    pub refused: Vec<Refused>,
}

#[derive(Serialize, Deserialize)]
pub struct Refused {
    pub name: String,
    pub error: Failure,
}

type Batch = Vec<(String, Document)>;

/// Commits one batch while the next is being read.
struct Committer<'a> {
    peer: &'a Peer,
    expect: Expect,
    entries: Vec<Arc<Entry>>,
    refused: Vec<Refused>,
}

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (options, format, wait) =
        (read_options(exchange)?, exchange.parameter("format")?, Wait::of(exchange)?);
    let (entries, refused) = Default::default();
    let mut committer = Committer { peer, expect: expectation(exchange)?, entries, refused };
    let outcome = thread::scope(|scope| {
        let ((sender, batches), committer) = (mpsc::sync_channel::<Batch>(0), &mut committer);
        let commit_all = move || batches.into_iter().try_for_each(|batch| committer.commit(&batch));
        let committing = thread::Builder::new().name("archive".into()).spawn_scoped(scope, commit_all)?;
        let unread = read(peer, exchange.body(), &options, format, sender);
        committing.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)).and(unread)
    });
    let Committer { entries, refused, .. } = committer;
    let unread = outcome.map_err(|failure| match entries.len() {
        0 => failure,
        stored => Failure {
            message: format!("{}; the first {stored} documents are stored", failure.message),
            ..failure
        },
    })?;
    let refused: Vec<_> = unread.into_iter().chain(refused).collect();
    wait.until_copied(peer, &entries)?;
    if !refused.is_empty() {
        exchange.set_status(StatusCode::MULTI_STATUS);
    }
    exchange.reply(&Loaded { stored: entries.len(), refused })
}

fn unreadable(cause: impl std::fmt::Display) -> Failure {
    Failure::bad_request(format!("the body is not a whole, uncompressed tar archive ({cause:.200})"))
}

/// Counts down the bytes that a file of the archive is said to have.
struct Member<R>(R, u64);

impl<R: Read> Read for Member<R> {
    /// An archive that ends early must not pass for one with a shorter file.
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.1 > 0 && !buffer.is_empty() => Err(std::io::ErrorKind::UnexpectedEof.into()),
            count => {
                self.1 = self.1.saturating_sub(count as u64);
                Ok(count)
            }
        }
    }
}

/// Sends the documents of an archive in batches, for as long as they are taken. Gives the files it refused.
fn read(
    peer: &Peer,
    body: impl Read,
    options: &Options,
    format: Option<Format>,
    batches: mpsc::SyncSender<Batch>,
) -> Result<Vec<Refused>, Failure> {
    let (mut archive, mut batch, mut bytes, mut refused) =
        (tar::Archive::new(body), Vec::new(), 0, Vec::new());
    for file in archive.entries().map_err(unreadable)? {
        let file = file.map_err(unreadable)?;
        let (kind, path, size) = (file.header().entry_type(), file.path_bytes(), file.size());
        let name = String::from_utf8_lossy(path.strip_prefix(b"./").unwrap_or(&path)).into_owned();
        if kind.is_dir() || kind.is_pax_global_extensions() {
            continue;
        }
        let options = Options { name: Some(name.as_str().into()), ..options.clone() };
        let read = match str::from_utf8(&path) {
            Err(_) => Err(Failure::new(400, "axml:bad-name", "the name is not UTF-8")),
            Ok(_) if !kind.is_file() => Err(Failure::bad_request("it is a link or another special file")),
            Ok(_) => read_own(peer, Member(file, size), format_of(&name, &options, format), options),
        };
        match read {
            Ok(document) => batch.push((name, document)),
            Err(error) if error.status >= 500 => return Err(error),
            Err(error) => refused.push(Refused { name, error }),
        }
        bytes = size.saturating_add(bytes);
        if bytes >= BATCH_BYTES || batch.len() == BATCH_DOCUMENTS {
            bytes = 0;
            if batches.send(std::mem::take(&mut batch)).is_err() {
                break;
            }
        }
    }
    // The committer tells why it has stopped.
    _ = batches.send(batch);
    Ok(refused)
}

impl Committer<'_> {
    /// A commit that is refused is tried in halves, to find the documents at fault.
    fn commit(&mut self, batch: &[(String, Document)]) -> Result<(), Failure> {
        let put = |(name, document): &(String, Document)| {
            Change::put(name, document.clone()).expecting(self.expect)
        };
        if batch.is_empty() {
            return Ok(());
        }
        match (self.peer.documents.commit(batch.iter().map(put).collect()), batch) {
            (Ok(entries), _) => self.entries.extend(entries),
            (Err(error), _) if error.status() >= 500 => return Err(error.into()),
            (Err(error), [(name, _)]) => {
                self.refused.push(Refused { name: name.clone(), error: error.into() })
            }
            (Err(_), _) => batch.chunks(batch.len().div_ceil(2)).try_for_each(|half| self.commit(half))?,
        }
        Ok(())
    }
}
