//! Which peer a command talks to.

use std::path::{Path, PathBuf};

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
        let local = crate::local::home().and_then(|home| Ok(home.join("local").canonicalize()?)).ok();
        let chosen = candidates(&running, self.at.as_deref(), local.as_deref());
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

/// The peers that may be meant. Of those that share a name, it is the one in the folder of `axml up`.
fn candidates<'a>(running: &'a [Running], at: Option<&str>, local: Option<&Path>) -> Vec<&'a Running> {
    let named: Vec<_> = running.iter().filter(|peer| at.is_none_or(|at| at == peer.name)).collect();
    let is_local = |peer: &&Running| at.is_some() && local.is_some_and(|local| peer.dir.starts_with(local));
    named.iter().copied().find(is_local).map_or(named, |peer| vec![peer])
}

#[cfg(test)]
#[test]
fn a_shared_name_means_the_peer_of_the_local_network() {
    let running = ["/other/p1", "/local/p1"].map(|dir| Running { name: "p1".into(), dir: dir.into() });
    let chosen =
        |at| Vec::from_iter(candidates(&running, at, Some(Path::new("/local"))).iter().map(|peer| &peer.dir));
    assert_eq!(chosen(Some("p1")), [Path::new("/local/p1")]);
    assert_eq!(chosen(None).len(), 2);
}
