//! `POST /docs`: many documents in one request, as a tar archive.

use std::io::Read;
use std::sync::Arc;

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

struct Loader<'a> {
    peer: &'a Peer,
    expect: Expect,
    batch: Vec<(String, Document)>,
    entries: Vec<Arc<Entry>>,
    refused: Vec<Refused>,
}

pub fn post(peer: &Peer, exchange: &mut Exchange) -> Result<(), Failure> {
    let (options, format, wait) =
        (read_options(exchange)?, exchange.parameter("format")?, Wait::of(exchange)?);
    let (batch, entries, refused) = Default::default();
    let mut loader = Loader { peer, expect: expectation(exchange)?, batch, entries, refused };
    loader.load(exchange.body(), &options, format).map_err(|failure| match loader.entries.len() {
        0 => failure,
        stored => Failure {
            message: format!("{}; the first {stored} documents are stored", failure.message),
            ..failure
        },
    })?;
    let Loader { entries, refused, .. } = loader;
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

impl Loader<'_> {
    fn load(&mut self, body: impl Read, options: &Options, format: Option<Format>) -> Result<(), Failure> {
        let (mut archive, mut bytes) = (tar::Archive::new(body), 0);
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
                Ok(_) => read_own(self.peer, Member(file, size), format_of(&name, &options, format), options),
            };
            match read {
                Ok(document) => self.batch.push((name, document)),
                Err(error) if error.status >= 500 => return Err(error),
                Err(error) => self.refused.push(Refused { name, error }),
            }
            bytes = size.saturating_add(bytes);
            if bytes >= BATCH_BYTES || self.batch.len() == BATCH_DOCUMENTS {
                let batch = std::mem::take(&mut self.batch);
                bytes = self.commit(&batch).map(|()| 0)?;
            }
        }
        let batch = std::mem::take(&mut self.batch);
        self.commit(&batch)
    }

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
