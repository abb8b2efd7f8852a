//! `axml serve`: one peer, in the foreground.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, bail};
use axml_net::{PeerName, Ticket};
use tracing::Level;

use super::limits::LimitArgs;
use super::reach::ReachArgs;
use super::{Outcome, Target, Usage, logging, members};
use crate::http::routes::members::Invitation;
use crate::local::{self, registry};
use crate::peer::Peer;

/// Each thread keeps megabytes of freed memory, so those that a burst has left over end soon.
const SPARE_THREAD_LIFE: Duration = Duration::from_millis(100);

/// Run one peer
///
/// The peer keeps everything in the folder given by --dir, its name and ports included, so a
/// restart needs no other option. It listens on loopback until told otherwise.
#[derive(clap::Args)]
pub struct Serve {
    /// The peer's name in its network; needed the first time
    #[arg(long)]
    name: Option<PeerName>,
    /// Where other peers connect; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    listen: Option<SocketAddr>,
    /// What other peers should dial, if not --listen (behind a port forward, say); may be repeated
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    advertise: Vec<SocketAddr>,
    /// Look for members on the local network by mDNS, and show there; --mdns=false ends it
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    mdns: Option<bool>,
    /// Where HTTP is served; port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Option<SocketAddr>,
    /// Allow --http beyond loopback, although it is not encrypted
    #[arg(long)]
    insecure_http: bool,
    /// Join the network of the peer whose `axml invite` printed this ticket
    #[arg(long, value_name = "TICKET", env = "AXML_JOIN", hide_env_values = true)]
    join: Option<Ticket>,
    /// Once ready, print a ticket as `axml invite` does
    #[arg(long)]
    invite: bool,
    /// The least important messages to print: error, warn, info or debug
    #[arg(long, value_name = "LEVEL", env = "AXML_LOG", default_value = "info")]
    log: Level,
    /// How to print them
    #[arg(long, value_name = "FORMAT", env = "AXML_LOG_FORMAT", default_value = "text")]
    log_format: logging::Format,
    /// Stop when standard input closes, so that the peer does not outlive its parent
    #[arg(long)]
    until_stdin_closes: bool,
    #[command(flatten)]
    reach: ReachArgs,
    #[command(flatten)]
    limits: LimitArgs,
}

fn address(text: &str) -> Result<SocketAddr, String> {
    let mut found = text.to_socket_addrs().map_err(|error| format!("{error}; write it as 127.0.0.1:4000"))?;
    found.next().ok_or_else(|| "the host has no address".into())
}

impl Serve {
    pub fn run(self, target: &Target) -> Outcome {
        let dir = match (&target.dir, &self.name) {
            _ if target.at.is_some() => bail!(Usage("--at picks a running peer; `serve` takes --dir".into())),
            (Some(dir), _) => dir.clone(),
            (None, Some(name)) => local::home()?.join("peers").join(name.as_str()),
            (None, None) => bail!(Usage("give the peer a name with --name, or its folder with --dir".into())),
        };
        if let Some(http) = self.http.filter(|http| !http.ip().is_loopback() && !self.insecure_http) {
            bail!(Usage(format!(
                "HTTP on {http} would carry the token and the documents unencrypted beyond this machine; \
                keep it on loopback behind a TLS proxy or an SSH tunnel, or add --insecure-http"
            )));
        }
        crate::thrift::start()?;
        logging::start(self.log, self.log_format);
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .enable_all()
            .thread_stack_size(8 << 20)
            .thread_keep_alive(SPARE_THREAD_LIFE)
            .build()?;
        let outcome = runtime.block_on(self.serve(dir));
        runtime.shutdown_background();
        outcome.map(|()| ExitCode::SUCCESS)
    }

    async fn serve(self, dir: PathBuf) -> Result<()> {
        let Self { name, listen, advertise, mdns, join, .. } = self;
        let config = axml_net::Config { dir, name, listen, advertise, mdns, join };
        let peer = Peer::start(config, |dir| self.reach.apply(dir), self.http).await?;
        self.limits.apply(&peer);
        let interrupted = interrupted()?;
        let name = peer.network.name();
        let _entry = registry::register(name, &peer.dir)
            .inspect_err(|error| tracing::warn!("commands will need --dir to find this peer: {error}"));
        peer.announce()?;
        tracing::info!(
            "{name} is ready in {}: peers connect to {}, HTTP is at {}",
            peer.dir.display(),
            peer.network.listen_address(),
            peer.api.url
        );
        if self.invite {
            members::print_invitation(&Invitation::new(&peer, None, None)?)?;
        }
        let orphaned = async { tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::sink()).await };
        tokio::select! {
            () = interrupted => {}
            _ = orphaned, if self.until_stdin_closes => {}
        }
        tokio::task::block_in_place(|| peer.stop());
        tracing::info!("{name} has stopped");
        Ok(())
    }
}

/// Ctrl-C, or the request to end that service managers send. Both are caught from this call on.
#[cfg(unix)]
pub fn interrupted() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

#[cfg(not(unix))]
pub fn interrupted() -> io::Result<impl Future<Output = ()>> {
    Ok(async { drop(tokio::signal::ctrl_c().await) })
}
