//! `axml watch`.

use std::io::{self, Write};

use anyhow::bail;

use super::query::QueryArgs;
use super::{Outcome, Target};
use crate::http::client::Call;
use crate::http::routes::watch::Line;

/// Print a query's answer, and then each change to it: + for an item that came, - for one that went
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
        let call = Call::post("/watch").parameter("cursor", self.cursor).json(&self.query.request()?);
        let mut client = target.client()?;
        match self.json {
            true => client.print(call)?,
            false => drop(client.stream(call, &mut Changes::default())?),
        }
        bail!("the peer ended the watch")
    }
}

/// Shows each line of the stream once it is whole.
#[derive(Default)]
struct Changes {
    unfinished: Vec<u8>,
    is_troubled: bool,
}

impl Changes {
    fn show(&mut self, line: Line) -> io::Result<()> {
        let trouble = line.away.map(|peer| format!("{peer} is away"));
        if let Some(trouble) = trouble.or(line.failed.map(|failure| format!("{}: {failure}", failure.code))) {
            eprintln!("warning: {trouble}; the answer may be behind");
            self.is_troubled = true;
        } else if line.synced.is_some() && std::mem::take(&mut self.is_troubled) {
            eprintln!("the answer has been brought up to date");
        } else if line.reset.is_some() {
            writeln!(io::stdout(), "reset")?;
        } else if let Some((op, value)) = line.op.zip(line.value) {
            writeln!(io::stdout(), "{} {value}", if op == "add" { '+' } else { '-' })?;
        }
        Ok(())
    }
}

impl Write for Changes {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(piece);
            if piece.ends_with(b"\n") {
                let line = serde_json::from_slice(&std::mem::take(&mut self.unfinished))?;
                self.show(line)?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
