//! The roster alone, then real networks on loopback.

mod limits;
mod membership;
mod relays;
mod roster;
mod streams;

use std::time::Duration;

use tempfile::TempDir;

use crate::{Config, Network, PeerName, Result, Ticket};

const HOUR: Duration = Duration::from_secs(3600);

fn name(text: &str) -> PeerName {
    text.parse().unwrap()
}

/// Folders for peers, which outlive their processes.
struct Site(TempDir);

impl Site {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn config(&self, folder: &str) -> Config {
        let dir = self.0.path().join(folder);
        std::fs::create_dir_all(&dir).unwrap();
        Config { dir, ..Config::default() }
    }

    async fn start(&self, peer: &str, join: Option<Ticket>) -> Result<Network> {
        Network::start(Config { name: Some(name(peer)), join, ..self.config(peer) }).await
    }

    /// `p1`, and the others invited by it.
    async fn network<const N: usize>(&self) -> [Network; N] {
        let mut peers: Vec<Network> = Vec::new();
        for number in 1..=N {
            let ticket = peers.first().map(invite);
            peers.push(self.start(&format!("p{number}"), ticket).await.unwrap());
        }
        peers.try_into().ok().unwrap()
    }
}

fn invite(sponsor: &Network) -> Ticket {
    sponsor.invite(HOUR, 1).unwrap()
}

async fn stop(network: Network) {
    let address = network.listen_address();
    drop(network);
    until(|| std::net::TcpListener::bind(address).is_ok()).await;
}

async fn until(mut holds: impl FnMut() -> bool) {
    let wait = async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition never held");
}

/// Answers each frame with itself, and the end with the end.
fn echo(network: &Network) {
    let mut incoming = network.accept("echo/1");
    tokio::spawn(async move {
        while let Some(mut stream) = incoming.next().await {
            tokio::spawn(async move {
                while let Some(frame) = stream.receiver.recv().await? {
                    stream.sender.send(&frame).await?;
                }
                stream.sender.finish().await
            });
        }
    });
}

async fn ask(from: &Network, to: &str) -> Result<u32> {
    from.request(&name(to), "echo/1", &7u32).await
}
