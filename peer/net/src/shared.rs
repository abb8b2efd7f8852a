//! The state that the handle and the background tasks share.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

use parking_lot::{Mutex, RwLock};
use tokio::runtime::Handle;
use tokio::sync::{broadcast, mpsc, watch};
use tokio_util::sync::CancellationToken;

use crate::contact::{Contact, Counters};
use crate::identity::random;
use crate::link::Link;
use crate::roster::{Entry, Roster, Seat};
use crate::route::Route;
use crate::saved::Saved;
use crate::swarm::Dialler;
use crate::ticket::Invitations;
use crate::{Error, Event, Identity, PeerName, PublicKey, Result, Stream, upkeep};

/// How long a stream waits for its protocol to be accepted, as while a peer starts.
const AWAIT_ACCEPTOR: Duration = Duration::from_secs(5);

/// Lock `saved` before `contacts`, and hold neither across an await.
pub(crate) struct Shared {
    pub name: PeerName,
    pub identity: Identity,
    pub dir: PathBuf,
    /// What members are told to dial.
    pub addresses: Mutex<Vec<SocketAddr>>,
    pub dialler: Dialler,
    pub runtime: Handle,
    pub stop: CancellationToken,
    pub saved: RwLock<Saved>,
    pub contacts: Mutex<HashMap<PublicKey, Contact>>,
    /// Unset until the peer has joined, or it would dial its sponsor a second time.
    pub keeping: AtomicBool,
    pub acceptors: watch::Sender<HashMap<String, mpsc::Sender<Stream>>>,
    /// Signalled when the roster changes or a link comes up.
    pub changes: watch::Sender<()>,
    pub events: broadcast::Sender<Event>,
}

pub(crate) fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_secs())
}

impl Shared {
    pub fn read<T>(&self, look: impl FnOnce(&Saved) -> T) -> T {
        look(&self.saved.read())
    }

    /// Applies an edit whole or not at all, and makes it durable before anything acts on it.
    /// A peer that the edit leaves outside its network becomes a network of one.
    pub fn change<T>(self: &Arc<Self>, edit: impl FnOnce(&mut Saved) -> Result<T>) -> Result<T> {
        let mut saved = self.saved.write();
        let mut draft = saved.clone();
        let outcome = edit(&mut draft)?;
        if !draft.roster.contains(&self.identity.key()) {
            tracing::warn!("{} is no longer a member of its network, and now stands alone", self.name);
            draft.roster = Roster::found(&self.identity, self.name.clone(), random());
            draft.invitations = Invitations::default();
        }
        draft.roster.inherit(&self.identity);
        draft.roster.locate(&self.identity, &self.addresses.lock());
        if draft.encode() == saved.encode() {
            return Ok(outcome);
        }
        draft.write(&self.dir)?;
        let before = std::mem::replace(&mut *saved, draft).roster;
        let missing = |from: &Roster, of: &Roster| -> Vec<PeerName> {
            of.seats()
                .iter()
                .filter(|(key, _)| !from.contains(key))
                .map(|(_, seat)| seat.name.clone())
                .collect()
        };
        let removed = missing(&saved.roster, &before).into_iter().map(Event::Removed);
        removed
            .chain(missing(&before, &saved.roster).into_iter().map(Event::Joined))
            .for_each(|event| self.emit(event));
        for (key, seat) in before.seats().iter().filter(|(_, seat)| !seat.addresses.is_empty()) {
            if saved.roster.seats().get(key).is_some_and(|now| now.addresses != seat.addresses) {
                self.with_contact(*key, |contact| contact.has_moved());
            }
        }
        drop(saved);
        if self.keeping.load(SeqCst) {
            self.keep_members_connected();
        }
        self.changes.send_replace(());
        Ok(outcome)
    }

    /// Takes in entries from another peer, and says whether it had the standing to send them.
    pub fn learn(self: &Arc<Self>, from: &PublicKey, entries: Vec<Entry>) -> Result<bool> {
        // Every member passes on every entry, so most of what arrives is known.
        if let Some(standing) =
            self.read(|saved| saved.roster.has_all(&entries).then(|| saved.roster.contains(from)))
        {
            return Ok(standing);
        }
        self.change(|saved| Ok(saved.roster.merge_from(from, entries)))
    }

    /// Adopts the roster of the sponsor that has just admitted this peer.
    pub fn enter(self: &Arc<Self>, sponsor: &PublicKey, entries: Vec<Entry>) -> Result<()> {
        self.change(|saved| {
            let mut roster = Roster::from(entries);
            roster.merge(Vec::from(saved.roster.clone()));
            if !roster.contains(&self.identity.key()) || !roster.contains(sponsor) {
                return Err(Error::Refused("its list of members is not valid".into()));
            }
            saved.roster = roster;
            Ok(())
        })
    }

    /// After the first call, a member that joined later than this peer is given time to dial first.
    pub fn keep_members_connected(self: &Arc<Self>) {
        let await_newcomers = self.keeping.swap(true, SeqCst);
        let (roster, own) = (&self.saved.read().roster, self.identity.key());
        *self.dialler.guests.write() = roster.seats().keys().copied().collect();
        for (&key, _) in
            roster.seats().iter().filter(|(key, seat)| **key != own && !seat.addresses.is_empty())
        {
            if !self.with_contact(key, |contact| std::mem::replace(&mut contact.kept, true)) {
                let keep =
                    upkeep::keep_connected(self.clone(), key, await_newcomers && roster.is_newer(&key, &own));
                self.runtime.spawn(self.stop.clone().run_until_cancelled_owned(keep));
            }
        }
    }

    pub fn seat(&self, key: &PublicKey) -> Option<Seat> {
        self.read(|saved| saved.roster.seats().get(key).cloned())
    }

    /// The seat of a member that is being redialled. Once there is none, redialling has ended.
    pub fn seat_to_keep(&self, key: &PublicKey) -> Option<Seat> {
        let saved = self.saved.read();
        let seat = saved.roster.seats().get(key).cloned();
        self.with_contact(*key, |contact| contact.kept = seat.is_some());
        seat
    }

    pub fn with_contact<T>(&self, key: PublicKey, work: impl FnOnce(&mut Contact) -> T) -> T {
        work(self.contacts.lock().entry(key).or_default())
    }

    /// A stranger gets counters that are forgotten with its connection.
    pub fn counters(&self, key: &PublicKey) -> Arc<Counters> {
        self.contacts.lock().get(key).map(|contact| contact.counters.clone()).unwrap_or_default()
    }

    pub fn link(&self, key: &PublicKey) -> Option<Arc<Link>> {
        self.contacts.lock().get(key)?.link().cloned()
    }

    pub fn direct_link(&self, key: &PublicKey) -> Option<Arc<Link>> {
        self.contacts.lock().get(key)?.direct_link().cloned()
    }

    /// The routes through connected members.
    pub fn relays(&self) -> Vec<Route> {
        let saved = self.saved.read();
        let contacts = self.contacts.lock();
        contacts.values().filter_map(|contact| contact.direct_link()?.as_relay(&saved.roster)).collect()
    }

    pub fn attach(&self, link: Arc<Link>) {
        let name = link.name().clone();
        let is_first_relay =
            self.read(|saved| link.as_relay(&saved.roster)).is_some() && self.relays().is_empty();
        self.with_contact(link.key, |contact| {
            contact.attach(link);
            self.emit(Event::Connected(name));
        });
        if is_first_relay {
            self.contacts.lock().values().for_each(|contact| contact.hint.notify_one());
        }
        self.changes.send_replace(());
    }

    pub fn detach(&self, link: &Arc<Link>) {
        self.with_contact(link.key, |contact| {
            if contact.detach(link) {
                self.emit(Event::Disconnected(link.name().clone()));
            }
        });
    }

    /// Hands a member's stream to whoever accepts the protocol that its first frame names.
    pub async fn dispatch(self: Arc<Self>, mut stream: Stream) {
        let Ok(Some(protocol)) = stream.receiver.recv().await else { return };
        if !self.read(|saved| saved.roster.contains(&stream.key())) {
            return;
        }
        let protocol = String::from_utf8_lossy(&protocol);
        let mut acceptors = self.acceptors.subscribe();
        let accepted = acceptors.wait_for(|acceptors| acceptors.contains_key(&*protocol));
        let acceptor = match tokio::time::timeout(AWAIT_ACCEPTOR, accepted).await {
            Ok(Ok(acceptors)) => acceptors.get(&*protocol).cloned(),
            _ => None,
        };
        match acceptor {
            Some(acceptor) => drop(acceptor.send(stream).await),
            None => drop(
                stream.sender.fail(&format!("it does not speak {protocol}; is it another version?")).await,
            ),
        }
    }

    fn emit(&self, event: Event) {
        match &event {
            Event::Connected(peer) => tracing::info!("{peer} is connected"),
            Event::Disconnected(peer) => tracing::info!("{peer} is away"),
            Event::Joined(peer) => tracing::info!("{peer} is now a member"),
            Event::Removed(peer) => tracing::info!("{peer} is no longer a member"),
        }
        let _ = self.events.send(event);
    }
}
