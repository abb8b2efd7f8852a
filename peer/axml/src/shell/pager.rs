//! Sends an answer through the user's pager.

use std::io::{self, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

pub struct Pager {
    /// The pager starts with the first byte, so that an error or an empty answer needs none.
    wanted: bool,
    process: Option<Child>,
    left: bool,
    /// The time spent on the reader, which is not the query's.
    pub waited: Duration,
}

impl Pager {
    pub fn new(wanted: bool) -> Self {
        Self { wanted, process: None, left: false, waited: Duration::ZERO }
    }

    /// Waits for the reader, and says whether they left before the end.
    pub fn finish(self) -> bool {
        if let Some(mut process) = self.process {
            let _ = process.wait();
        }
        self.left
    }
}

/// `less -FX` prints what fits on the screen, and leaves it there.
fn start() -> Option<Child> {
    let line = std::env::var("PAGER").unwrap_or_else(|_| "less".into());
    let words = shlex::split(&line)?;
    let (program, arguments) = words.split_first()?;
    let options = std::env::var_os("LESS").unwrap_or_else(|| "FX".into());
    Command::new(program).args(arguments).env("LESS", options).stdin(Stdio::piped()).spawn().ok()
}

impl Write for Pager {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let started = Instant::now();
        if std::mem::take(&mut self.wanted) {
            self.process = start();
        }
        let written = match self.process.as_mut().and_then(|process| process.stdin.as_mut()) {
            Some(pipe) => pipe.write(bytes),
            None => io::stdout().write(bytes),
        };
        self.waited += started.elapsed();
        self.left |= written.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe);
        written
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush()
    }
}
