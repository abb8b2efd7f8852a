//! Real peers in this process, on loopback.

use std::time::Duration;

use axml_documents::{Documents, Expect};
use axml_engine::{Engine, Request, Tuning};
use axml_functions::output::{Style, Writer};
use axml_net::{Config, Network, Ticket};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::{watchdog, xml};

/// The documents that `algebra/plan/tests/rules.txt` and the example plans read.
const NAMES: [&str; 10] =
    ["a", "b", "c", "big", "big2", "many", "huge", "log.xml", "orders.xml", "parts.xml"];

/// Peers `p1`, `p2`, ... which each hold a few small documents and a service `s`.
pub struct Cluster {
    pub peers: Vec<Engine>,
    pub runtime: Runtime,
    home: TempDir,
}

impl Cluster {
    pub fn new(size: usize) -> Self {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let mut cluster = Self { peers: Vec::new(), runtime, home: TempDir::new().unwrap() };
        // Thresholds at which the rules pay on documents of a few nodes.
        let eager = Tuning {
            min_saving: 0.0,
            short_delay: Duration::MAX,
            min_limit: 3,
            shuffle_groups: 3,
            shuffle_items: 1.0,
            bloom_keys: 3.0,
            ..Tuning::default()
        };
        for number in 1..=size {
            let network = cluster.join(&format!("p{number}"));
            let engine = cluster.runtime.block_on(async {
                Engine::tuned(Documents::open(network.dir(), network.clone()).unwrap(), network, eager)
            });
            for (index, name) in NAMES.into_iter().enumerate() {
                let record = |n: usize| {
                    let (k, v) = ((n + number) % 3, n * index % 5);
                    format!("<x k='{k}' v='{v}'><name>n{n}</name><y k='{v}'>{k}</y></x>")
                };
                let text = format!("<r>{}</r>", (0..2 + index).map(record).collect::<String>());
                engine.documents().put(name, xml::parsed(&text), Expect::Any).unwrap();
            }
            let service = "declare variable $k external := 1; doc('a')//x[@k = $k]";
            engine.documents().put_service("s", service, Expect::Any).unwrap();
            cluster.peers.push(engine);
        }
        cluster
    }

    pub fn invite(&self) -> Option<Ticket> {
        self.peers.first().map(|first| first.network().invite(Duration::from_secs(600), 1).unwrap())
    }

    /// A member that runs nothing yet.
    pub fn join(&self, name: &str) -> Network {
        let dir = self.home.path().join(name);
        std::fs::create_dir(&dir).unwrap();
        let config = Config { dir, name: name.parse().ok(), join: self.invite(), ..Config::default() };
        let network = self.runtime.block_on(Network::start(config)).unwrap();
        while self.peers.iter().any(|peer| !peer.network().is_connected(network.name())) {
            std::thread::sleep(Duration::from_millis(10));
        }
        network
    }

    /// What `p1` answers to a query, or to a plan in XML or JSON.
    pub fn answer(&self, request: &Request) -> Option<String> {
        let (asker, mut writer) = (&self.peers[0], Writer::new(Vec::new(), Style::Plain));
        let run = if is_plan(&request.query) { Engine::run } else { Engine::query };
        run(asker, request, &mut writer, watchdog::control()).ok()?;
        Some(String::from_utf8_lossy(&writer.finish().ok()?).into())
    }
}

pub fn is_plan(text: &str) -> bool {
    text.starts_with('{') || text.contains("<plan")
}
