//! Which peer a command talks to.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Usage;
use crate::http::client::Client;
use crate::local::registry::{self, Running};

#[derive(clap::Args)]
pub struct Target {
    /// The folder of the peer to talk to
    #[arg(long, global = true, env = "AXML_DIR", help_heading = "Choosing a peer", display_order = 100)]
    pub dir: Option<PathBuf>,
    /// The name of a peer running on this machine, such as p2 after `axml up`
    #[arg(long, global = true, value_name = "NAME", help_heading = "Choosing a peer", display_order = 101)]
    pub at: Option<String>,
}

impl Target {
    pub fn is_given(&self) -> bool {
        self.dir.is_some() || self.at.is_some()
    }

    /// Whether the peer is named on the command line, and not merely in the environment.
    pub fn is_typed(&self) -> bool {
        self.at.is_some()
            || (self.dir.is_some() && self.dir != std::env::var_os("AXML_DIR").map(PathBuf::from))
    }

    pub fn client(&self) -> Result<Client> {
        Client::connect(&self.folder()?)
    }

    /// `--at` comes first, since `--dir` may be from the environment.
    pub fn folder(&self) -> Result<PathBuf> {
        if let (Some(dir), None) = (&self.dir, &self.at) {
            return Ok(dir.clone());
        }
        let running = registry::running();
        let chosen: Vec<&Running> =
            running.iter().filter(|peer| self.at.as_ref().is_none_or(|at| *at == peer.name)).collect();
        let names = || running.iter().map(|peer| peer.name.as_str()).collect::<Vec<_>>().join(", ");
        match (&chosen[..], &self.at) {
            ([only], _) => Ok(only.dir.clone()),
            _ if running.is_empty() => {
                bail!("no peer is running here; `axml up` starts a network, and `axml serve` one peer")
            }
            ([], at) => {
                bail!("no peer named {} is running here, only {}", at.as_deref().unwrap_or_default(), names())
            }
            (_, None) => {
                bail!(Usage(format!("several peers are running ({}); choose one with --at NAME", names())))
            }
            (several, Some(at)) => {
                let folders: Vec<String> =
                    several.iter().map(|peer| peer.dir.display().to_string()).collect();
                bail!(Usage(format!(
                    "several peers are named {at}; choose one with --dir: {}",
                    folders.join(", ")
                )))
            }
        }
    }
}
