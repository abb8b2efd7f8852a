//! Web sources: guarded HTTP, requests that overlap, and guesses at replies still on their way.
//!
//! - A [`Web`] belongs to a peer, a [`Session`] to one query. A session sends each request once.
//! - No connection is opened to a host that [`Access`] does not allow, whatever redirects say.
//! - A secret goes only to its own host, and never comes back out in a value or an error.
//! - A predicted reply is given only to [`Need::Guess`](axml_functions::Need), and an error never is.
//! - A POST is sent only when the query itself reaches it, and never twice.
//!
//! ```
//! use axml_functions::Need;
//! use axml_web::{Access, Limits, Request, Web};
//!
//! let session = Web::new(Access::default(), Limits::default()).session();
//! let request = Request::new("http://localhost:9000/temperature", &axml_xdm::MapBuilder::new().finish(), false)?;
//! let mut seen = 0;
//! let reply = loop {
//!     match session.poll(&request, Need::Now).transpose() {
//!         Some(reply) => break reply,
//!         None => seen = session.wait(seen, || false),
//!     }
//! };
//! // The default access allows no host, so nothing was sent.
//! assert!(reply.unwrap_err().message().contains("--allow-http localhost:9000"));
//! # Ok::<(), axml_xdm::Error>(())
//! ```

mod access;
mod inert;
mod memory;
#[cfg(any(test, feature = "mock"))]
pub mod mock;
mod predict;
mod queue;
mod reply;
mod request;
mod session;
#[cfg(test)]
mod tests;
mod transport;

use std::sync::Arc;
use std::time::Duration;

pub use access::{Access, HostRule, Secret};
pub use inert::{make_inert, make_live};
pub use request::Request;
pub use session::{Session, Tally};

/// How much one source may cost.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// For one attempt, from the first connection to the last byte.
    pub time: Duration,
    /// The bytes of one reply, unpacked.
    pub size: u64,
    /// Requests under way to one host and port.
    pub per_host: usize,
    /// Further attempts after a failure that may pass.
    pub retries: u32,
    /// The pause before the first of them. It doubles each time.
    pub back_off: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        let (time, back_off) = (Duration::from_secs(30), Duration::from_millis(200));
        Self { time, size: 64 << 20, per_host: 16, retries: 3, back_off }
    }
}

/// A peer's way to the web, with what it has learnt of each site.
#[derive(Clone)]
pub struct Web(Arc<Shared>);

struct Shared {
    transport: transport::Transport,
    queues: queue::Queues,
    memory: memory::Memory,
}

impl Web {
    pub fn new(access: Access, limits: Limits) -> Self {
        let (transport, queues) =
            (transport::Transport::new(access, limits), queue::Queues::new(limits.per_host));
        Self(Arc::new(Shared { transport, queues, memory: memory::Memory::default() }))
    }

    /// The requests of one query. Dropping it abandons those that are unanswered.
    pub fn session(&self) -> Session {
        Session::new(self.clone())
    }
}

fn failure(message: impl Into<String>) -> axml_xdm::Error {
    axml_xdm::Error::axml("http", message)
}
