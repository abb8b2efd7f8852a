//! Starts, drives and kills real `axml` processes, each test in a folder of its own.
//!
//! ```ignore
//! let site = Site::new();
//! let [mut p1, p2] = site.network();
//! p1.put("notes", "<n>one</n>");
//! assert_eq!(p2.values("string(doc('notes@p1'))"), ["one"]);
//! p1.kill();
//! assert!(p2.cli(&["get", "notes@p1"]).failure().contains("p1"));
//! ```

#[cfg(target_os = "linux")]
pub mod machine;
mod peer;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::time::{Duration, Instant};

pub use peer::Peer;
use tempfile::TempDir;

/// Long enough for a busy machine. Only a test that is failing waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// A temporary folder that stands in for the user's home and working folder.
pub struct Site(TempDir);

impl Site {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(&path, content).unwrap();
        path
    }

    /// `axml` with these arguments, to be run in the site. `AXML_UNDER_TEST` names another build of it.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let binary = std::env::var_os("AXML_UNDER_TEST");
        let mut command = Command::new(binary.unwrap_or(env!("CARGO_BIN_EXE_axml-under-test").into()));
        command.args(arguments).current_dir(self.path()).stdin(Stdio::null());
        command.env("AXML_HOME", self.path().join("home")).env_remove("AXML_DIR").env_remove("AXML_JOIN");
        command.env_remove("AXML_CONFIG");
        command
    }

    pub fn cli(&self, arguments: &[&str]) -> Ran {
        self.command(arguments).output().unwrap().into()
    }

    pub fn cli_with_input(&self, arguments: &[&str], input: &str) -> Ran {
        let mut command = self.command(arguments);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        // A command that needs no input may be gone already.
        let _ = child.stdin.take().unwrap().write_all(input.as_bytes());
        child.wait_with_output().unwrap().into()
    }

    /// Starts a command that keeps running, with its standard error in `log`.
    pub fn background(&self, arguments: &[&str], log: &Path) -> Background {
        Background(self.command(arguments).stderr(std::fs::File::create(log).unwrap()).spawn().unwrap())
    }

    /// Starts a peer in the folder `name`, with further options of `serve`.
    pub fn peer(&self, name: &str, options: &[&str]) -> Peer<'_> {
        Peer::start(self, name, options)
    }

    /// Peers `p1`..`pN`, each invited by `p1`.
    pub fn network<const N: usize>(&self) -> [Peer<'_>; N] {
        let mut peers = vec![self.peer("p1", &[])];
        for number in 2..=N {
            peers.push(self.peer(&format!("p{number}"), &["--join", &peers[0].invite()]));
        }
        peers.try_into().ok().unwrap()
    }
}

/// A process that is killed when this is dropped.
pub struct Background(pub Child);

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A command that has ended.
#[derive(Debug)]
pub struct Ran {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { status: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Ran {
    /// The standard output of a command that must have succeeded.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.status, Some(0), "{self:?}");
        self.stdout
    }

    /// The standard error of a command that must have failed with status 1.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_eq!(self.status, Some(1), "{self:?}");
        self.stderr
    }
}

/// Waits for something that happens in the background.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in {text:?}");
}
