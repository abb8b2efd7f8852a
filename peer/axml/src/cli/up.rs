//! `axml up`: a network on this machine.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::table::count;
use super::{Outcome, Target, Usage, serve};
use crate::local;
use crate::local::network::{self, LocalPeer};

const MAX_PEERS: u8 = 64;

/// Run a local network of peers p1..pN
///
/// It runs until Ctrl-C, and its peers keep their documents for the next time. They live in the
/// folder given by --dir, or else in ~/.local/share/axml/local.
#[derive(clap::Args)]
pub struct Up {
    /// How many peers [default: as many as FOLDER has, or else 3]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=i64::from(MAX_PEERS)))]
    peers: Option<u8>,
    /// Load FOLDER/p1/* into p1, and so on; .xq files become services. A later run loads only files that changed
    folder: Option<PathBuf>,
}

impl Up {
    pub fn run(self, target: &Target) -> Outcome {
        let filled = self.folder.as_deref().map(last_peer_with_files).transpose()?;
        let wanted = self.peers.or(filled).unwrap_or(3);
        if let Some(filled) = filled.filter(|filled| *filled > wanted) {
            bail!(Usage(format!("the folder has files for p{filled}, so it needs --peers {filled} or more")));
        }
        let base = match &target.dir {
            Some(dir) => dir.clone(),
            None => local::home()?.join("local"),
        };
        let mut peers = network::start(&base, wanted.into())?;
        if let Some(folder) = &self.folder {
            for peer in &peers {
                eprintln!(
                    "{}: loaded {}",
                    peer.name,
                    local::seed::load_changed(&folder.join(&peer.name), &peer.dir)?
                );
            }
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        runtime.block_on(async {
            let interrupted = serve::interrupted()?;
            eprintln!("{} running in {}. Ctrl-C stops them. In another terminal, try:", count(peers.len(), "peer"), base.display());
            eprintln!("  axml --at p1 ls\n  axml --at p1 put FILE.xml\n  axml --at p{wanted} query 'count(collection(\"*@*\"))'");
            tokio::select! {
                biased;
                () = interrupted => Ok(ExitCode::SUCCESS),
                () = outlast(&mut peers) => bail!("every peer has stopped; their logs are in {}", base.display()),
            }
        })
    }
}

/// Reports each peer that stops, and returns when none is left.
async fn outlast(peers: &mut Vec<LocalPeer>) {
    while !peers.is_empty() {
        tokio::time::sleep(Duration::from_millis(500)).await;
        for peer in peers.extract_if(.., |peer| !peer.is_running()) {
            eprintln!("{} has stopped; `axml serve --dir {}` starts it again", peer.name, peer.dir.display());
        }
    }
}

fn last_peer_with_files(folder: &Path) -> Result<u8> {
    std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    (1..=MAX_PEERS).rfind(|number| folder.join(format!("p{number}")).is_dir()).with_context(|| {
        format!(
            "{} has no folder p1, p2, ... to load; `axml put` loads a plain folder into one peer",
            folder.display()
        )
    })
}
