//! Real peers in one process, on loopback.

mod artifacts;
mod calls;
mod collections;
mod differential;
mod failures;
mod joins;
mod native;
mod partitions;
mod plans;
mod queries;
mod random;
mod same;
mod updates;

use std::time::{Duration, Instant};

use axml_documents::{Documents, Expect};
use axml_functions::output::{Style, Writer};
use axml_net::{Config, Network};
use axml_tree::Document;
use axml_xdm::Result;
use axml_xquery::Output;
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::{Control, Engine, Request, Stats, Tuning};

/// Thresholds at which every rule pays on documents of a few nodes.
pub const EAGER: Tuning = Tuning {
    min_saving: 0.0,
    short_delay: Duration::MAX,
    min_limit: 3,
    shuffle_groups: 3,
    shuffle_items: 0.0,
    bloom_keys: 3.0,
    far: Duration::MAX,
    nearer: 0,
    spill_bytes: 64,
    operator_bytes: Some(600),
};

/// Every other member counts as nearer than the owner.
pub const REMOTE: Tuning = Tuning { far: Duration::ZERO, ..EAGER };

/// Peers `p1`, `p2`, ... of one network.
pub struct Cluster {
    peers: Vec<Engine>,
    runtime: Runtime,
    _home: TempDir,
}

pub fn xml(text: &str) -> Document {
    axml_formats::parse_xml(text, false, &Default::default()).unwrap()
}

/// What `run` writes, one item a line.
pub fn written<T>(style: Style, run: impl FnOnce(&mut dyn Output) -> Result<T>) -> Result<(String, T)> {
    let mut writer = Writer::new(Vec::new(), style);
    let outcome = run(&mut writer)?;
    Ok((String::from_utf8(writer.finish()?).unwrap().trim_end().to_owned(), outcome))
}

pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(60), "it never came to hold");
        std::thread::sleep(Duration::from_millis(5));
    }
}

impl Cluster {
    pub fn new(size: usize) -> Self {
        Self::tuned(size, EAGER)
    }

    pub fn tuned(size: usize, tuning: Tuning) -> Self {
        let runtime =
            tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap();
        let (home, mut peers) = (TempDir::new().unwrap(), Vec::<Engine>::new());
        for number in 1..=size {
            let dir = home.path().join(format!("p{number}"));
            std::fs::create_dir(&dir).unwrap();
            let join =
                peers.first().map(|first| first.network().invite(Duration::from_secs(600), 1).unwrap());
            let config = Config {
                dir: dir.clone(),
                name: format!("p{number}").parse().ok(),
                join,
                ..Config::default()
            };
            peers.push(runtime.block_on(async {
                let network = Network::start(config).await.unwrap();
                Engine::tuned(Documents::open(&dir, network.clone()).unwrap(), network, tuning)
            }));
        }
        let knows_all = |peer: &Engine| peer.network().members().len() == size;
        eventually(|| peers.iter().all(knows_all));
        Self { peers, runtime, _home: home }
    }

    /// The peer `p{number}`.
    pub fn at(&self, number: usize) -> &Engine {
        &self.peers[number - 1]
    }

    pub fn put(&self, owner: usize, name: &str, text: &str) {
        self.at(owner).documents().put(name, xml(text), Expect::Any).unwrap();
    }

    pub fn service(&self, owner: usize, name: &str, text: &str) {
        self.at(owner).documents().put_service(name, text, Expect::Any).unwrap();
    }

    pub fn replicate(&self, holder: usize, name: &str) {
        self.runtime.block_on(self.at(holder).documents().replicate(name, None)).unwrap();
    }

    pub fn stop(&self, number: usize) {
        self.at(number).network().shutdown();
        let name = self.at(number).network().name();
        eventually(|| {
            self.peers.iter().all(|peer| !peer.network().is_connected(name) || peer.network().name() == name)
        });
    }

    pub fn ask(&self, asker: usize, request: &Request) -> Result<(String, Stats)> {
        written(Style::Plain, |output| self.at(asker).query(request, output, Control::default()))
    }

    /// The answer, with spaces between its items.
    pub fn answer(&self, asker: usize, query: &str) -> String {
        self.ask(asker, &Request::new(query)).unwrap().0.replace('\n', " ")
    }

    /// The number of queries that involve another peer and are still held by this one.
    pub fn shared_queries(&self, number: usize) -> usize {
        self.at(number).shared_queries()
    }

    pub fn rules(&self, asker: usize, query: &str) -> Vec<&'static str> {
        self.at(asker).explain(&Request::new(query), true, Control::default()).unwrap().rules
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for peer in &self.peers {
            peer.documents().close();
            peer.network().shutdown();
        }
    }
}
