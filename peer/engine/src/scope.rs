//! One query on one peer: what it has pinned, what it has cost, and its way to other peers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Deref;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axml_documents::{FullName, Snapshot, Space, Viewer};
use axml_net::{PeerName, Stream};
use axml_tree::Document;
use axml_xdm::{Error, Moment, Result};
use axml_xquery::Control;
use parking_lot::Mutex;

use crate::errors::{cancelled, from_network, malformed};
use crate::governor::{Account, Governed};
use crate::protocol::{Credentials, Envelope, Frame, PROTOCOL, QueryId, Report, STOP, Task, decode, encode};
use crate::request::{Flags, Stats};
use crate::send::Kept;
use crate::{Engine, calls};

/// How soon a wait notices that the query was cancelled.
const POLL: Duration = Duration::from_millis(25);

/// What all the work for one query on this peer shares.
pub struct Session {
    engine: Engine,
    id: QueryId,
    flags: Flags,
    now: OnceLock<Moment>,
    /// This peer's commit, and its view of each other owner from when that was first read.
    pub own: Snapshot,
    pub others: Mutex<HashMap<PeerName, Snapshot>>,
    /// The owners whose listings have been brought up to date.
    pub confirmed: Mutex<BTreeSet<PeerName>>,
    /// What each name has been found to mean.
    pub names: Mutex<HashMap<(Space, String), Result<FullName>>>,
    /// The peers found unreachable, and how. They are not tried again.
    pub away: Mutex<BTreeMap<PeerName, String>>,
    pub report: Mutex<Report>,
    /// The results of nodes that have several receivers, by attempt and node.
    pub kept: Mutex<HashMap<(u32, String), Kept>>,
    /// Stands for every document that a `partial` answer lacks.
    pub absent: OnceLock<Result<Document>>,
    pub outside: crate::outside::State,
    /// Apart for each kind of viewer, so that none finds what another was given.
    calls: [calls::State; 3],
    listed: AtomicBool,
    account: Arc<Account>,
}

impl Drop for Session {
    fn drop(&mut self) {
        if *self.listed.get_mut() {
            let mut sessions = self.engine.0.sessions.lock();
            if sessions.get(&self.id).is_some_and(|session| session.strong_count() == 0) {
                sessions.remove(&self.id);
            }
        }
    }
}

/// One piece of work for a query: the client's request, or another peer's.
///
/// Streams to other peers belong here and not to the session, so peers that ask each other never
/// keep each other's sessions alive.
#[derive(Clone)]
pub struct Scope(Arc<Work>);

struct Work {
    session: Arc<Session>,
    caller: PeerName,
    viewer: Viewer,
    is_privileged: bool,
    is_view: AtomicBool,
    control: Control,
    finished: AtomicBool,
    held: Mutex<Vec<(bool, Stream)>>,
}

/// Ends a scope's work on every peer when dropped.
pub struct Finish {
    scope: Scope,
    _governed: Arc<Governed>,
}

impl Drop for Finish {
    fn drop(&mut self) {
        self.scope.0.finished.store(true, Ordering::Relaxed);
        self.scope.0.held.lock().clear();
    }
}

impl Scope {
    /// The scope of a query asked at this peer.
    pub fn begin(engine: &Engine, flags: Flags, control: Control) -> (Self, Finish) {
        let me = engine.network().name().clone();
        let session =
            Self::new_session(engine, QueryId { asker: me.clone(), number: fastrand::u64(..) }, flags);
        Self::within(Arc::new(session), me, (Viewer::Me, false), control)
    }

    /// The scope of another peer's request.
    pub fn join(engine: &Engine, envelope: &Envelope, caller: PeerName) -> (Self, Finish) {
        let mut sessions = engine.0.sessions.lock();
        let session =
            sessions.get(&envelope.query).and_then(|session| session.upgrade()).unwrap_or_else(|| {
                let mut session = Self::new_session(engine, envelope.query.clone(), envelope.flags);
                (session.now, session.listed) = (envelope.now.into(), true.into());
                let session = Arc::new(session);
                sessions.insert(envelope.query.clone(), Arc::downgrade(&session));
                session
            });
        let Credentials { is_own, is_privileged } = envelope.credentials;
        // The result of a pull may go on to other peers.
        let is_direct = is_own
            && caller == envelope.query.asker
            && !matches!(envelope.task, Task::Pull(_) | Task::Measure(_));
        let viewer = if is_direct { Viewer::Member(caller.clone()) } else { Viewer::Anyone };
        Self::within(session, caller, (viewer, is_privileged), Control::default())
    }

    /// The scope of an update that a member has forwarded here.
    pub fn on_behalf(engine: &Engine, member: &PeerName, flags: Flags, control: Control) -> (Self, Finish) {
        let session =
            Self::new_session(engine, QueryId { asker: member.clone(), number: fastrand::u64(..) }, flags);
        Self::within(Arc::new(session), member.clone(), (Viewer::Member(member.clone()), false), control)
    }

    /// The scope of work for `caller` whose result may go to any member.
    pub fn for_anyone(engine: &Engine, caller: &PeerName, flags: Flags, control: Control) -> (Self, Finish) {
        let session =
            Self::new_session(engine, QueryId { asker: caller.clone(), number: fastrand::u64(..) }, flags);
        Self::within(Arc::new(session), caller.clone(), (Viewer::Anyone, false), control)
    }

    /// The same work with this peer's sight, for a service that it wrote.
    pub fn as_owner(&self) -> (Self, Finish) {
        let (session, caller) = (self.0.session.clone(), self.caller().clone());
        let (scope, finish) = Self::within(session, caller, (Viewer::Me, false), self.control().clone());
        scope.0.is_view.store(true, Ordering::Relaxed);
        (scope, finish)
    }

    /// Whether it comes from [`Self::as_owner`].
    pub fn is_view(&self) -> bool {
        self.0.is_view.load(Ordering::Relaxed)
    }

    pub fn viewer(&self) -> &Viewer {
        &self.0.viewer
    }

    pub fn is_privileged(&self) -> bool {
        self.0.is_privileged
    }

    fn new_session(engine: &Engine, id: QueryId, flags: Flags) -> Session {
        Session {
            engine: engine.clone(),
            id,
            flags,
            now: OnceLock::new(),
            own: engine.documents().snapshot(),
            others: Mutex::default(),
            confirmed: Mutex::default(),
            names: Mutex::default(),
            away: Mutex::default(),
            report: Mutex::default(),
            kept: Mutex::default(),
            absent: OnceLock::new(),
            outside: Default::default(),
            calls: Default::default(),
            listed: AtomicBool::new(false),
            account: Arc::default(),
        }
    }

    fn within(
        session: Arc<Session>,
        caller: PeerName,
        (viewer, is_privileged): (Viewer, bool),
        control: Control,
    ) -> (Self, Finish) {
        let _governed = session.engine.0.governor.govern(&control, &session.account);
        let control = control.with_scratch(session.engine.0.disk.clone());
        let scope = Self(Arc::new(Work {
            session,
            caller,
            viewer,
            is_privileged,
            is_view: false.into(),
            control,
            finished: false.into(),
            held: Mutex::default(),
        }));
        (scope.clone(), Finish { scope, _governed })
    }

    pub fn session(&self) -> &Session {
        &self.0.session
    }

    pub fn engine(&self) -> &Engine {
        &self.session().engine
    }

    pub fn me(&self) -> &PeerName {
        self.engine().network().name()
    }

    /// The peer at which the query was asked.
    pub fn asker(&self) -> &PeerName {
        &self.session().id.asker
    }

    /// The peer that asked for this piece of work, as proven by its key.
    pub fn caller(&self) -> &PeerName {
        &self.0.caller
    }

    pub fn flags(&self) -> Flags {
        self.session().flags
    }

    pub fn control(&self) -> &Control {
        &self.0.control
    }

    /// The asker's time and timezone, the same on every peer.
    pub fn now(&self) -> Moment {
        *self.session().now.get_or_init(|| {
            let now = jiff::Zoned::now();
            let (instant, offset) = (now.timestamp(), now.offset().seconds() / 60);
            Moment::from_unix(instant.as_second(), instant.subsec_nanosecond().unsigned_abs(), offset as i16)
        })
    }

    /// State that must not hold a `Scope`, or the session would keep itself alive.
    pub fn calls(&self) -> &calls::State {
        let [own, member, anyone] = &self.session().calls;
        match self.viewer() {
            Viewer::Me => own,
            Viewer::Member(_) => member,
            Viewer::Anyone => anyone,
        }
    }

    /// Adds to the query's statistics.
    pub fn note(&self, change: impl FnOnce(&mut Stats)) {
        change(&mut self.session().report.lock().stats);
    }

    pub fn count_call(&self) {
        self.note(|stats| stats.calls += 1);
    }

    pub fn stats(&self) -> Stats {
        let mut stats = self.session().report.lock().stats.clone();
        stats.peers.remove(self.me().as_str());
        stats
    }

    /// What has been done here since the last report. The asker keeps its own.
    pub fn take_report(&self) -> Report {
        if self.asker() == self.me() {
            Report::default()
        } else {
            std::mem::take(&mut self.session().report.lock())
        }
    }

    /// Whether the query is cancelled or over.
    pub fn is_stopped(&self) -> bool {
        self.0.finished.load(Ordering::Relaxed) || self.control().is_cancelled()
    }

    /// Blocks on a future, unless the query is cancelled or over first.
    pub fn wait<T>(&self, future: impl Future<Output = T>) -> Result<T> {
        let stopped = async {
            while !self.is_stopped() {
                tokio::time::sleep(POLL).await;
            }
        };
        self.engine().network().runtime().block_on(async {
            tokio::select! {
                biased;
                done = future => Ok(done),
                () = stopped => Err(cancelled()),
            }
        })
    }

    /// The error for a peer that has been found unreachable, if it has.
    pub fn check_reachable(&self, peer: &PeerName) -> Result<()> {
        match self.session().away.lock().get(peer) {
            Some(message) => Err(Error::axml("away", message.clone()).fatal()),
            None => Ok(()),
        }
    }

    fn failed(&self, error: axml_net::Error) -> Error {
        if let Some(peer) = crate::errors::absent_peer(&error) {
            self.session().away.lock().insert(peer.clone(), error.to_string());
        }
        from_network(error)
    }

    /// Opens a stream and sends a task on it.
    pub async fn open(&self, peer: &PeerName, task: Task) -> Result<Stream> {
        self.check_reachable(peer)?;
        let (session, network) = (&self.0.session, self.engine().network());
        if !session.listed.swap(true, Ordering::Relaxed) {
            self.engine().0.sessions.lock().insert(session.id.clone(), Arc::downgrade(session));
        }
        let credentials = Credentials {
            is_own: self.caller() == self.me(),
            is_privileged: self.is_privileged() || self.listing().restricted().next().is_some(),
        };
        let envelope =
            Envelope { credentials, query: session.id.clone(), flags: session.flags, now: self.now(), task };
        let message = encode(&envelope, 0, network.round_trip(peer))?;
        let mut stream = network.open(peer, PROTOCOL).await.map_err(|error| self.failed(error))?;
        stream.sender.send(&message).await.map_err(|error| self.failed(error))?;
        Ok(stream)
    }

    /// The bytes of the next frame of an answer.
    pub async fn receive(&self, stream: &mut Stream) -> Result<impl Deref<Target = [u8]> + use<>> {
        let frame = stream.receiver.recv().await.map_err(|error| self.failed(error))?;
        frame.ok_or_else(|| malformed("an answer ended early"))
    }

    /// The next frame of an answer, counted in the query's statistics.
    pub async fn read(&self, stream: &mut Stream) -> Result<Frame> {
        let frame = self.receive(stream).await?;
        self.note(|stats| {
            stats.bytes_received += frame.len() as u64;
            stats.peers.insert(stream.peer().to_string());
        });
        self.take_in(&frame)
    }

    /// Decodes a frame. A failure is an error, and a report is added to this peer's.
    pub fn take_in(&self, frame: &[u8]) -> Result<Frame> {
        match decode(frame)? {
            Frame::Failed(fault) => Err(fault.into()),
            Frame::Done(theirs) => {
                let mut report = self.session().report.lock();
                report.stats.absorb(theirs.stats);
                report.measured.extend(theirs.measured);
                report.reads.extend(theirs.reads);
                Ok(Frame::Done(Report::default()))
            }
            frame => Ok(frame),
        }
    }

    /// Keeps a finished stream open, so that its peer keeps the query's commit. A pull also keeps
    /// what its sender has opened; of the other streams, one a peer is enough.
    pub fn hold(&self, stream: Stream, is_pull: bool) {
        let mut held = self.0.held.lock();
        let needed =
            is_pull || !held.iter().any(|(was_pull, other)| !was_pull && other.peer() == stream.peer());
        if needed && !self.0.finished.load(Ordering::Relaxed) {
            held.push((is_pull, stream));
        }
    }

    /// Stops the work behind a stream that has not ended. Closing it would also let its peer drop the
    /// query's commit, which other nodes may have yet to read.
    pub fn abandon(&self, mut stream: Stream) {
        if !self.is_stopped() {
            let scope = self.clone();
            self.engine().network().runtime().spawn(async move {
                _ = stream.sender.send(STOP).await;
                scope.hold(stream, true);
            });
        }
    }

    /// Has a peer, which may be this one, answer a request about calls.
    pub fn ask(&self, peer: &PeerName, ask: calls::Ask) -> Result<calls::Reply> {
        if peer == self.me() {
            return calls::answer(self, ask);
        }
        self.wait(async {
            let mut stream = self.open(peer, Task::Call(ask)).await?;
            let answer = match self.read(&mut stream).await {
                Ok(Frame::Reply(reply)) => self.read(&mut stream).await.map(|_| reply),
                other => other.and(Err(malformed("a reply is missing"))),
            };
            self.hold(stream, false);
            answer
        })?
    }
}
