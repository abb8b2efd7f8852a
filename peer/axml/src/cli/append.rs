//! `axml append`.

use std::io::{self, Read};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, bail};

use super::{Outcome, Target, table};
use crate::http::client::Call;

const CHUNK: usize = 64 << 10;
/// The chunks that may wait while a batch is being stored. They make the next batch.
const CHUNKS: usize = 128;
const MAX_LINE: usize = 32 << 20;

/// Add the events on standard input, one a line, to a document or a running plan as they arrive
#[derive(clap::Args)]
pub struct Append {
    /// One of this peer's documents; it is made if need be
    name: String,
    /// The name is that of an input channel of running plans, and the events are not stored
    #[arg(long, conflicts_with_all = ["keep", "within"])]
    channel: bool,
    /// Each line is an XML element, or a JSON value
    #[arg(long, value_parser = ["xml", "jsonl"], default_value = "xml")]
    format: String,
    /// Remove the oldest events until this many are left
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// Remove these events after this long, as in 10m
    #[arg(long, value_name = "TIME")]
    within: Option<humantime::Duration>,
}

fn read_ahead() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(CHUNKS);
    std::thread::spawn(move || {
        let mut buffer = vec![0; CHUNK];
        loop {
            let read = io::stdin().read(&mut buffer);
            if matches!(read, Ok(0)) || sender.send(read.map(|length| buffer[..length].to_vec())).is_err() {
                return;
            }
        }
    });
    chunks
}

impl Append {
    pub fn run(self, target: &Target) -> Outcome {
        // A peer that is not running is told of at once, and not at the first event.
        target.client()?;
        let done = if self.channel { "sent" } else { "stored" };
        let (chunks, mut unsent, mut lines) = (read_ahead(), Vec::new(), 0);
        loop {
            let first = chunks.recv().ok();
            let (has_ended, begun) = (first.is_none(), unsent.len());
            for chunk in first.into_iter().chain(chunks.try_iter().take(CHUNKS)) {
                unsent.extend(chunk.context("cannot read standard input")?);
            }
            // Only the line that had begun can be too long, since the chunks add far less than the limit.
            let mut ends = (begun..unsent.len()).filter(|at| unsent[*at] == b'\n');
            if ends.clone().next().unwrap_or(unsent.len()) > MAX_LINE {
                bail!(
                    "line {} is longer than the limit of 32 MiB; the lines before it are {done}",
                    lines + 1
                );
            }
            let whole = if has_ended { unsent.len() } else { ends.next_back().map_or(0, |last| last + 1) };
            let batch = Vec::from_iter(unsent.drain(..whole));
            let count = batch.split_inclusive(|byte| *byte == b'\n').count();
            if !batch.trim_ascii().is_empty() {
                // The peer closes a connection that is idle, as one may be between events.
                target.client()?.send(self.call(batch)).with_context(|| {
                    format!("{} {done}; counting from the next", table::count(lines, "line"))
                })?;
            }
            lines += count;
            if has_ended {
                let to = if self.channel { "to" } else { "in" };
                eprintln!("{done} {} {to} {}", table::count(lines, "line"), self.name);
                return Ok(ExitCode::SUCCESS);
            }
        }
    }

    fn call(&self, batch: Vec<u8>) -> Call {
        let route = if self.channel { "channels" } else { "events" };
        let call = Call::post(&format!("/{route}/{}", self.name)).parameter("format", Some(&self.format));
        call.parameter("keep", self.keep).parameter("within", self.within).upload(io::Cursor::new(batch))
    }
}
