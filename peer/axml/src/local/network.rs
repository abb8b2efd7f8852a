//! A network of child processes `p1`..`pN`, which end when this process does.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use crate::http::client::{Call, Client};
use crate::http::routes::members::Invitation;
use crate::peer::API_FILE;

pub struct LocalPeer {
    pub name: String,
    pub dir: PathBuf,
    process: Child,
}

impl LocalPeer {
    /// Starts the peer `name` in `base`, and waits until it is ready. Its messages go to a log there.
    pub fn start(base: &Path, name: &str, ticket: Option<&str>) -> Result<Self> {
        Self::launch(base, name, |command| command.envs(ticket.map(|ticket| ("AXML_JOIN", ticket))))
    }

    /// A peer that other commands do not find, and that a Ctrl-C at the terminal does not reach.
    pub fn private(base: &Path, name: &str) -> Result<Self> {
        Self::launch(base, name, |command| {
            #[cfg(unix)]
            std::os::unix::process::CommandExt::process_group(command, 0);
            command.env("AXML_HOME", base).env_remove("AXML_JOIN")
        })
    }

    fn launch(base: &Path, name: &str, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Result<Self> {
        let dir = base.join(name);
        if Client::connect(&dir).is_ok() {
            bail!("{name} is already running in {}", dir.display());
        }
        let _ = fs::remove_file(dir.join(API_FILE));
        let log_path = base.join(format!("{name}.log"));
        let log = fs::create_dir_all(base).and_then(|()| File::create(&log_path));
        let mut command = Command::new(std::env::current_exe()?);
        command.args(["serve", "--until-stdin-closes", "--name", name, "--dir"]).arg(&dir);
        adjust(command.env(crate::cli::defaults::VARIABLE, ""));
        command.stdin(Stdio::piped()).stdout(Stdio::null());
        command.stderr(log.with_context(|| format!("cannot write {}", log_path.display()))?);
        let mut peer = Self { name: name.to_owned(), dir, process: command.spawn()? };
        while !peer.dir.join(API_FILE).exists() {
            if !peer.is_running() {
                bail!(
                    "{name} did not start: {}",
                    fs::read_to_string(&log_path)?.trim().trim_start_matches("error: ")
                );
            }
            sleep(Duration::from_millis(2));
        }
        Ok(peer)
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(&self.dir)
    }

    pub fn is_running(&mut self) -> bool {
        matches!(self.process.try_wait(), Ok(None))
    }

    /// Ends the process with no warning, as a crash would.
    pub fn kill(&mut self) -> Result<()> {
        self.process.kill()?;
        self.process.wait()?;
        Ok(())
    }
}

impl Drop for LocalPeer {
    /// `wait` closes the child's standard input, which tells it to stop.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}

/// Starts `p1`..`pN` in `base`. Those that ran there before keep their documents.
pub fn start(base: &Path, count: usize) -> Result<Vec<LocalPeer>> {
    let mut peers = vec![LocalPeer::start(base, "p1", None)?];
    for number in 2..=count {
        let invitation: Invitation =
            peers[0].client()?.fetch(Call::post("/invite").parameter("valid", Some("2m")))?;
        peers.push(LocalPeer::start(base, &format!("p{number}"), Some(&invitation.ticket))?);
    }
    Ok(peers)
}
