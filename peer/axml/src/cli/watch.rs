//! `axml watch`.

use std::io::{self, Write};
use std::time::{Duration, Instant};

use anyhow::anyhow;

use super::request::QueryArgs;
use super::{Outcome, Target};
use crate::http::client::Call;
use crate::http::routes::watch::Line;

/// How long a peer that has stopped is waited for, and how often it is tried.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(250);

/// Print the answer of a query or a plan, and then each change to it: + for an item that came, - for one that went
#[derive(clap::Args)]
pub struct Watch {
    #[command(flatten)]
    query: QueryArgs,
    /// Print the lines of the HTTP interface, with types and cursors
    #[arg(long)]
    json: bool,
    /// Print only what has changed since this cursor
    #[arg(long)]
    cursor: Option<String>,
}

impl Watch {
    pub fn run(self, target: &Target) -> Outcome {
        let (request, mut lost) = (self.query.request()?, None);
        let mut changes = Changes { json: self.json, cursor: self.cursor, ..Changes::default() };
        loop {
            let call = Call::post("/watch").parameter("cursor", changes.cursor.as_ref()).json(&request);
            let ended = target.client().and_then(|mut client| client.stream(call, &mut changes));
            let Changes { json, cursor, has_answered, has_no_reader, .. } = changes;
            if has_answered && !has_no_reader {
                eprintln!("warning: the peer has stopped answering; trying again for a minute");
                lost = Some(Instant::now());
            }
            if has_no_reader || lost.is_none_or(|since| since.elapsed() > PATIENCE) {
                return Err(ended.err().unwrap_or_else(|| anyhow!("the peer ended the watch")));
            }
            changes = Changes { json, cursor, is_troubled: true, ..Changes::default() };
            std::thread::sleep(PAUSE);
        }
    }
}

/// Shows each batch of one stream once it is whole, so that a stream that follows it repeats nothing.
#[derive(Default)]
struct Changes {
    json: bool,
    /// That of the last batch shown.
    cursor: Option<String>,
    unfinished: Vec<u8>,
    batch: Vec<u8>,
    has_answered: bool,
    is_troubled: bool,
    has_no_reader: bool,
}

impl Changes {
    fn show(&mut self, text: &[u8]) -> io::Result<()> {
        let line: Line = serde_json::from_slice(text)?;
        let away = line.away.map(|peer| format!("{peer} is away"));
        let trouble = away.or(line.failed.map(|failure| format!("{}: {failure}", failure.code)));
        if self.json {
            self.batch.extend(text);
        } else if let Some(trouble) = &trouble {
            eprintln!("warning: {trouble}; the answer may be behind");
            self.is_troubled = true;
        } else if line.synced.is_some() && std::mem::take(&mut self.is_troubled) {
            eprintln!("the answer has been brought up to date");
        } else if line.reset.is_some() {
            writeln!(self.batch, "reset")?;
        } else if let Some((op, value)) = line.op.zip(line.value) {
            writeln!(self.batch, "{} {value}", if op == "add" { '+' } else { '-' })?;
        }
        if trouble.is_some() || line.synced.is_some() {
            (self.has_answered, self.cursor) = (true, line.cursor.or(self.cursor.take()));
            io::stdout()
                .write_all(&std::mem::take(&mut self.batch))
                .inspect_err(|_| self.has_no_reader = true)?;
        }
        Ok(())
    }
}

impl Write for Changes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                let line = std::mem::take(&mut self.unfinished);
                self.show(&line)?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
