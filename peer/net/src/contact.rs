//! What is known of the ways to one member.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use tokio::sync::Notify;

use crate::dial::Attempt;
use crate::link::Link;

const MAX_NEARBY: usize = 4;

#[derive(Default)]
pub(crate) struct Counters {
    pub sent: AtomicU64,
    pub received: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Contact {
    /// Oldest first. There are several when both ends dialled at once, or one route is replacing another.
    links: Vec<Arc<Link>>,
    pub counters: Arc<Counters>,
    pub attempt: Option<Attempt>,
    /// The last connection or dial ended by running out of time.
    pub silent: bool,
    /// A task redials it.
    pub kept: bool,
    /// Tells that task that its pause is no longer called for.
    pub hint: Arc<Notify>,
    /// Where mDNS last found it. Anyone can say so, but only its key completes a connection.
    pub nearby: Vec<SocketAddr>,
}

impl Contact {
    /// The link for new streams.
    pub fn link(&self) -> Option<&Arc<Link>> {
        self.open().max_by_key(|link| (!link.pulse.is_doubted(), link.route.is_direct()))
    }

    pub fn direct_link(&self) -> Option<&Arc<Link>> {
        self.open().rfind(|link| link.route.is_direct())
    }

    fn open(&self) -> impl DoubleEndedIterator<Item = &Arc<Link>> {
        self.links.iter().filter(|link| !link.closed.is_cancelled())
    }

    /// The member may have dialled because its older links are dead, so they must show otherwise.
    pub fn attach(&mut self, link: Arc<Link>) {
        self.open().for_each(|older| older.doubt());
        self.hint.notify_one();
        self.silent = false;
        self.counters = link.counters.clone();
        self.links.push(link);
    }

    /// Whether that was the last link.
    pub fn detach(&mut self, link: &Arc<Link>) -> bool {
        self.links.retain(|other| !Arc::ptr_eq(other, link));
        if link.pulse.is_frozen() {
            // Its twin from a simultaneous dial is as dead; a later link may not be.
            self.open().filter(|other| other.is_twin_of(link)).for_each(|twin| twin.closed.cancel());
            self.silent = self.link().is_none();
        }
        if self.links.is_empty() {
            self.hint.notify_one();
        }
        self.links.is_empty()
    }

    /// One end has another address, so what failed may work now, and what worked may not.
    pub fn has_moved(&self) {
        self.open().for_each(|link| link.doubt());
        self.hint.notify_one();
    }

    pub fn is_nearby(&mut self, address: SocketAddr) {
        self.nearby.retain(|known| *known != address);
        self.nearby.insert(0, address);
        self.nearby.truncate(MAX_NEARBY);
        self.has_moved();
    }
}
