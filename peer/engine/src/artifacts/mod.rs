//! Artifacts: documents that carry a process, which runs on whichever peer owns them.
//!
//! A peer runs only those under the globs that it hosts, and of those that were moved here only the
//! ones from peers that it names. All their progress is in the document, so a restart just looks again.

mod constraints;
mod firing;
mod process;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axml_documents::{DocumentId, Entry, FullName, Grantee, Pattern, Record, Space, Version};
use axml_xdm::{Error, Result};
use axml_xquery::Control;
use futures::StreamExt;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::Engine;
use crate::errors::from_documents;
use crate::request::Flags;
use crate::scope::Scope;
use constraints::Judge;
pub use firing::Effect;
use process::{Process, fault};

/// The peers that artifacts are taken from, by glob.
const HOSTED: &str = "hosted";
/// How many artifacts advance at a time.
const WIDTH: usize = 8;
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

type Hosted = BTreeMap<String, Vec<Grantee>>;

#[derive(Default)]
pub(crate) struct Artifacts {
    hosted: Arc<RwLock<Hosted>>,
    judge: OnceLock<Arc<Judge>>,
    rehosted: Notify,
}

/// Where an artifact is, and how it got there.
#[derive(Serialize, Deserialize)]
pub struct Whereabouts {
    pub name: String,
    pub state: String,
    /// Why it is stuck.
    pub error: Option<String>,
    /// The time, the peer and the actions of each firing.
    pub log: Vec<[String; 3]>,
    /// The guard and the actions of each step.
    pub guards: Vec<[String; 2]>,
    /// For Graphviz.
    pub diagram: String,
}

/// The longest glob that matches decides.
fn senders(hosted: &Hosted, name: &FullName) -> Option<Vec<Grantee>> {
    let matching = hosted.iter().filter(|(glob, _)| Pattern::parse(glob, "*").matches(name));
    matching.max_by_key(|(glob, _)| glob.len()).map(|(_, from)| from.clone())
}

impl Engine {
    fn judge(&self) -> &Arc<Judge> {
        self.0.artifacts.judge.get_or_init(|| Arc::new(Judge::new(self.network().runtime().clone())))
    }

    /// Runs the artifacts whose names match a glob: this peer's own, and those that the named peers
    /// and groups move here. `None` ends that.
    pub fn host(&self, glob: &str, from: Option<&[String]>) -> Result<()> {
        if glob.contains('@') {
            return Err(Error::axml("bad-name", "a peer hosts names of its own, so the glob has no @"));
        }
        let (from, artifacts) = (from.map(|from| self.grantees(from)).transpose()?, &self.0.artifacts);
        let _turn = self.documents().transaction();
        let record = match &from {
            Some(from) => Record::set(HOSTED, glob.as_bytes(), from),
            None if artifacts.hosted.read().contains_key(glob) => Record::remove(HOSTED, glob.as_bytes()),
            None => return Err(Error::axml("invalid", format!("{glob} is not hosted"))),
        };
        self.documents().set_records(vec![record]).map_err(from_documents)?;
        *artifacts.hosted.write() = self.load_hosted()?;
        artifacts.rehosted.notify_one();
        Ok(())
    }

    /// Each hosted glob with the peers that its artifacts are taken from.
    pub fn hosted(&self) -> BTreeMap<String, Vec<String>> {
        let hosted = self.0.artifacts.hosted.read();
        hosted
            .iter()
            .map(|(glob, from)| (glob.clone(), from.iter().map(Grantee::to_string).collect()))
            .collect()
    }

    fn load_hosted(&self) -> Result<Hosted> {
        let records = self.documents().records(HOSTED).map_err(from_documents)?;
        Ok(records.into_iter().map(|(glob, from)| (String::from_utf8_lossy(&glob).into(), from)).collect())
    }

    /// Follows an artifact from any name that it has had.
    pub fn whereabouts(&self, name: &str, control: Control) -> Result<Whereabouts> {
        let (scope, _finish) = Scope::begin(self, Flags::default(), control);
        let name = scope.resolve(Space::Document, name, None)?;
        let fetched =
            scope.wait(self.documents().fetch(Space::Document, &name, true))?.map_err(from_documents)?;
        let process =
            Process::read(&fetched.document())?.ok_or_else(|| fault(format!("{name} carries no process")))?;
        let text = |id, name| process.get(id, name).unwrap_or_default().to_owned();
        let firing = |&id| {
            let pending = if process.pending() == Some(id) { " (pending)" } else { "" };
            [text(id, "time"), text(id, "peer"), process.actions(id) + pending]
        };
        let manual = |step: &process::Step| if step.manual { " (manual)" } else { "" };
        Ok(Whereabouts {
            name: fetched.entry.name.to_string(),
            state: process.state().into(),
            error: process.get(process.id, "error").map(Into::into),
            log: process.log.iter().map(firing).collect(),
            guards: process
                .steps
                .iter()
                .map(|step| [step.guard.clone(), process.actions(step.id) + manual(step)])
                .collect(),
            diagram: process.draw(),
        })
    }

    /// The latest versions of the documents whose processes may run here.
    fn runnable(&self) -> Vec<Arc<Entry>> {
        let (documents, hosted) = (self.documents(), self.0.artifacts.hosted.read().clone());
        let (snapshot, rights) = (documents.snapshot(), documents.rights());
        let is_welcome = |entry: &&Arc<Entry>| {
            entry.former.last().is_none_or(|before| {
                let sender = documents.member(&before.owner).zip(senders(&hosted, &entry.name));
                sender.is_some_and(|(sender, welcome)| rights.includes(&welcome, &sender))
            })
        };
        let listed = hosted
            .keys()
            .flat_map(|glob| snapshot.list(Space::Document, &Pattern::parse(glob, documents.name())));
        let entries =
            listed.map(|listed| listed.entry()).filter(is_welcome).map(|entry| (entry.id, entry.clone()));
        BTreeMap::from_iter(entries).into_values().collect()
    }

    /// Takes one stage. A commit or a move wakes the next.
    fn attend_to(&self, entry: &Entry) -> Result<()> {
        let snapshot = self.documents().snapshot();
        let Some(listed) = snapshot.by_id(&entry.id).filter(|listed| listed.entry().version == entry.version)
        else {
            return Ok(());
        };
        let Some(process) = Process::read(&snapshot.document(listed).map_err(from_documents)?)? else {
            return Ok(());
        };
        self.advance(entry, &process).map(drop).inspect_err(|error| {
            tracing::debug!(artifact = %entry.name, error = error.message(), "an artifact is held up");
            _ = self.note_failure(entry, &process, error);
        })
    }
}

/// Puts the constraints in force, and starts to run what is hosted.
pub(crate) fn start(engine: &Engine) {
    let (judge, hosted) = (engine.judge().clone(), engine.0.artifacts.hosted.clone());
    match engine.load_hosted() {
        Ok(loaded) => *hosted.write() = loaded,
        Err(error) => tracing::error!(error = error.message(), "no artifact will run"),
    }
    engine.documents().constrain(Box::new(move |name, before, after| {
        let check = || {
            let after = Process::read(after)?;
            after.iter().try_for_each(|process| judge.check_definition(process))?;
            if senders(&hosted.read(), name).is_none() {
                return Ok(());
            }
            let before = before().map_err(from_documents)?.and_then(|doc| Process::read(&doc).ok().flatten());
            judge.check_evolution(before.as_ref(), after.as_ref(), &name.owner)
        };
        check().map_err(|error: Error| error.message().into())
    }));
    engine.network().runtime().spawn(run(engine.clone()));
}

async fn run(engine: Engine) {
    let mut changes = engine.documents().changes();
    let mut settled = HashMap::<DocumentId, Version>::new();
    // When each artifact that failed is tried again, and the pause that led there.
    let mut held = HashMap::<DocumentId, (Instant, Duration)>::new();
    loop {
        let mut due = engine.runnable();
        let versions: HashMap<_, _> = due.iter().map(|entry| (entry.id, entry.version)).collect();
        settled.retain(|id, version| versions.get(id) == Some(version));
        held.retain(|id, _| versions.contains_key(id));
        due.retain(|entry| {
            !settled.contains_key(&entry.id)
                && held.get(&entry.id).is_none_or(|(until, _)| *until <= Instant::now())
        });
        let attend = |entry: Arc<Entry>| {
            let (engine, stage) = (engine.clone(), (entry.id, entry.version));
            async move { (stage, tokio::task::spawn_blocking(move || engine.attend_to(&entry)).await) }
        };
        let outcomes: Vec<_> = futures::stream::iter(due).map(attend).buffer_unordered(WIDTH).collect().await;
        for ((id, version), outcome) in outcomes {
            let paused = held.remove(&id).map_or(Duration::from_millis(100), |(_, pause)| pause);
            if matches!(outcome, Ok(Ok(()))) {
                settled.insert(id, version);
            } else {
                let pause = (paused * 2).min(LONGEST_PAUSE);
                held.insert(id, (Instant::now() + pause, pause));
            }
        }
        let (retry, hosts) =
            (held.values().map(|(until, _)| *until).min(), !engine.0.artifacts.hosted.read().is_empty());
        tokio::select! {
            _ = changes.changed(), if hosts => {}
            () = engine.0.artifacts.rehosted.notified() => {}
            () = tokio::time::sleep_until(retry.unwrap_or_else(Instant::now)), if retry.is_some() => {}
        }
    }
}
