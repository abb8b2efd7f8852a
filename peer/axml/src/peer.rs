//! One running peer: its folder, and the layers started in it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use axml_documents::Documents;
use axml_engine::Engine;
use axml_net::{Network, write_private};
use serde::{Deserialize, Serialize};

use crate::http;
use crate::http::activity::Activity;
use crate::http::rates::Rates;
use crate::http::routes::console::Codes;

/// Present while the peer is ready.
pub const API_FILE: &str = "api.json";
const LOCK_FILE: &str = "lock";
/// Keeps the HTTP port and the token from one run to the next.
const HTTP_FILE: &str = "http.json";

/// How to reach a peer over HTTP.
#[derive(Clone, Serialize, Deserialize)]
pub struct Api {
    pub url: String,
    pub token: String,
}

#[derive(Serialize, Deserialize)]
struct HttpSettings {
    listen: SocketAddr,
    token: String,
}

pub struct Peer {
    pub network: Network,
    pub documents: Documents,
    pub engine: Engine,
    pub api: Api,
    pub dir: PathBuf,
    pub started: Instant,
    pub activity: Activity,
    pub rates: Rates,
    pub codes: Codes,
    _lock: File,
}

impl Peer {
    /// Starts every layer. Clients learn of the peer with [`Self::announce`].
    pub async fn start(
        mut config: axml_net::Config,
        reach: impl FnOnce(&Path) -> Result<axml_engine::Reach>,
        http: Option<SocketAddr>,
    ) -> Result<Arc<Self>> {
        let lock = claim(&config.dir)?;
        config.dir = config.dir.canonicalize()?;
        let dir = config.dir.clone();
        // A peer that was killed leaves its file behind.
        let _ = fs::remove_file(dir.join(API_FILE));
        let (listener, api) = bind_http(&dir, http)?;
        let reach = reach(&dir)?;
        let network = Network::start(config).await?;
        let documents = Documents::open(&dir, network.clone())?;
        let engine = Engine::start(documents.clone(), network.clone());
        engine.reach(reach);
        engine.run_stored_work();
        let peer = Arc::new(Self {
            network,
            documents,
            engine,
            api,
            dir,
            started: Instant::now(),
            activity: Activity::default(),
            rates: Rates::default(),
            codes: Codes::default(),
            _lock: lock,
        });
        http::server::start(listener, peer.clone())?;
        Ok(peer)
    }

    pub fn announce(&self) -> Result<()> {
        write_json(&self.dir.join(API_FILE), &self.api)
    }

    /// Every acknowledged write is already durable, so this only lets requests end, and tidies up.
    pub fn stop(&self) {
        let _ = fs::remove_file(self.dir.join(API_FILE));
        self.activity.drain();
        self.network.shutdown();
        self.documents.close();
    }

    /// Waits, on a request's thread, for work that reaches other peers.
    pub fn block_on<T>(&self, work: impl Future<Output = T>) -> T {
        self.network.runtime().block_on(work)
    }
}

/// Whether the peer that wrote `api.json` is gone, so that its port may be anyone's by now.
pub fn has_died(dir: &Path) -> bool {
    File::open(dir.join(LOCK_FILE)).is_ok_and(|lock| lock.try_lock_shared().is_ok())
}

/// Gives the peer in a folder a new key, unless it is running.
pub fn replace_key(dir: &Path) -> Result<axml_net::PublicKey> {
    if !dir.is_dir() {
        bail!("{} is not the folder of a peer", dir.display());
    }
    let _lock = claim(dir).context("only a stopped peer can replace its key")?;
    Ok(axml_net::replace_key(dir)?)
}

/// Makes the folder, and locks it for as long as the file stays open.
fn claim(dir: &Path) -> Result<File> {
    let mut folder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
    let opened = folder
        .recursive(true)
        .create(dir)
        .and_then(|()| File::options().create(true).append(true).open(dir.join(LOCK_FILE)));
    let lock = opened.with_context(|| format!("cannot use the folder {}", dir.display()))?;
    // `has_died` holds the lock for an instant.
    let mut tries = 0;
    while lock.try_lock().is_err() && tries < 20 {
        std::thread::sleep(Duration::from_millis(10));
        tries += 1;
    }
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => bail!("a peer is already running in {}", dir.display()),
        Err(TryLockError::Error(error)) => {
            Err(error).with_context(|| format!("cannot lock {}", dir.display()))
        }
    }
}

fn bind_http(dir: &Path, asked: Option<SocketAddr>) -> Result<(TcpListener, Api)> {
    let path = dir.join(HTTP_FILE);
    let saved: Option<HttpSettings> = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        read => Some(
            serde_json::from_slice(&read?)
                .with_context(|| format!("{} is damaged; delete it", path.display()))?,
        ),
    };
    let address =
        asked.or(saved.as_ref().map(|saved| saved.listen)).unwrap_or((Ipv4Addr::LOCALHOST, 0).into());
    let listener = TcpListener::bind(address)
        .with_context(|| format!("cannot serve HTTP on {address} (--http picks another address)"))?;
    let mut listen = listener.local_addr()?;
    let token = match &saved {
        Some(saved) => saved.token.clone(),
        None => new_token()?,
    };
    if saved.is_none_or(|saved| saved.listen != listen) {
        write_json(&path, &HttpSettings { listen, token: token.clone() })?;
    }
    if listen.ip().is_unspecified() {
        listen.set_ip(if listen.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
    }
    Ok((listener, Api { url: format!("http://{listen}"), token }))
}

pub fn new_token() -> Result<String> {
    let mut secret = [0; 20];
    getrandom::fill(&mut secret)
        .map_err(|error| anyhow::anyhow!("the system gives no random bytes: {error}"))?;
    Ok(data_encoding::HEXLOWER.encode(&secret))
}

fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    write_private(path, format!("{}\n", serde_json::to_string(value)?).as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}
