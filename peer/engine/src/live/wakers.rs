//! Wakes whatever is evaluated again, when a document or a service that it read has changed anywhere.
//!
//! Every member announces its commits to the others, so the listing here is all that must be followed.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use axml_documents::{FullName, Pattern};
use axml_net::PeerName;
use axml_xdm::{Error, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::BACKLOG;
use crate::Engine;
use crate::errors::has_code;
use crate::request::Flags;
use crate::scope::{Finish, Scope};

/// How often a source that is away is tried, besides whenever a member connects.
pub const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Bell {
    rung: AtomicBool,
    pub notify: Notify,
}

impl Bell {
    pub fn ring(&self) {
        self.rung.store(true, SeqCst);
        self.notify.notify_one();
    }

    /// Whether it has rung since this was last asked.
    pub fn take(&self) -> bool {
        self.rung.swap(false, SeqCst)
    }

    pub async fn rung(&self) {
        while !self.take() {
            self.notify.notified().await;
        }
    }
}

enum Interest {
    /// An evaluation is under way. These names have changed, and it may turn out to have read them.
    Undecided(BTreeSet<FullName>),
    Names(Vec<Pattern>),
}

/// What about a name is followed.
#[derive(Clone, Copy)]
pub enum Topic {
    /// Any change to what it names.
    Content,
    /// A document comes, goes or moves, or a service changes. That is rare, so most commits pass these by.
    Meaning,
}

type Interests = HashMap<u64, (Interest, Arc<Bell>)>;

/// By topic.
#[derive(Default)]
pub struct Wakers(Mutex<[Interests; 2]>);

fn concerns(patterns: &[Pattern], names: &BTreeSet<FullName>) -> bool {
    names.iter().any(|name| patterns.iter().any(|pattern| pattern.matches(name)))
}

impl Wakers {
    pub fn ring(&self, topic: Topic, names: &BTreeSet<FullName>) {
        if names.is_empty() {
            return;
        }
        for (interest, bell) in self.0.lock()[topic as usize].values_mut() {
            match interest {
                Interest::Undecided(missed) if missed.len() < BACKLOG => missed.extend(names.iter().cloned()),
                Interest::Names(patterns) if !concerns(patterns, names) => {}
                _ => bell.ring(),
            }
        }
    }

    /// For a change among the members or the rights.
    pub fn ring_all(&self) {
        self.0.lock().iter().flat_map(HashMap::values).for_each(|(_, bell)| bell.ring());
    }
}

/// What an evaluation came to.
pub struct Observed<T> {
    pub outcome: Result<T>,
    /// The peers that it could not reach.
    pub away: Vec<PeerName>,
    /// The names and globs that it used.
    pub reads: BTreeSet<String>,
    /// How long it may stand even if nothing rings.
    pub lasts: Option<Duration>,
}

/// One party's interest. It ends when this is dropped.
pub struct Waker {
    wakers: Arc<Wakers>,
    key: u64,
    pub bell: Arc<Bell>,
}

impl Waker {
    pub fn new(engine: &Engine) -> Self {
        Self { wakers: engine.live().wakers.clone(), key: fastrand::u64(..), bell: Arc::default() }
    }

    /// To be called before reading what [`Self::follow`] will be told of.
    pub fn begin(&self, topic: Topic) {
        self.end();
        let undecided = (Interest::Undecided(BTreeSet::new()), self.bell.clone());
        self.wakers.0.lock()[topic as usize].insert(self.key, undecided);
    }

    fn end(&self) {
        self.wakers.0.lock().iter_mut().for_each(|interests| drop(interests.remove(&self.key)));
    }

    /// Rings at changes to these names and globs, from [`Self::begin`] on. A bare one is any owner's.
    pub fn follow<'a>(&self, topic: Topic, names: impl IntoIterator<Item = &'a str>) {
        let name = |text| crate::earlier::split(text).map_or(text, |(name, _)| name);
        let patterns: Vec<_> = names.into_iter().map(|text| Pattern::parse(name(text), "*")).collect();
        let wakers = &mut self.wakers.0.lock()[topic as usize];
        if matches!(wakers.remove(&self.key), Some((Interest::Undecided(missed), _)) if concerns(&patterns, &missed))
        {
            self.bell.ring();
        }
        if !patterns.is_empty() {
            wakers.insert(self.key, (Interest::Names(patterns), self.bell.clone()));
        }
    }

    /// Runs `work` in the scope that `begin` gives, and follows what it read. A peer that fails does not say what it read, so after a
    /// failure everything is followed.
    pub fn observe<T>(
        &self,
        flags: Flags,
        begin: impl FnOnce(Flags) -> (Scope, Finish),
        work: impl FnOnce(&Scope) -> Result<T>,
    ) -> Observed<T> {
        self.begin(Topic::Content);
        let (scope, _finish) = begin(Flags { analyze: true, ..flags });
        let outcome = work(&scope);
        let reads = std::mem::take(&mut scope.session().report.lock().reads);
        self.follow(Topic::Content, reads.iter().map(String::as_str).chain(outcome.is_err().then_some("*")));
        let away: Vec<_> = scope.session().away.lock().keys().cloned().collect();
        let may_pass = |error: &Error| ["away", "network", "http"].iter().any(|code| has_code(error, code));
        let retry = (!away.is_empty() || outcome.as_ref().is_err_and(may_pass)).then_some(RETRY);
        let lasts = retry.into_iter().chain(scope.session().report.lock().reused).min();
        Observed { outcome, away, reads, lasts }
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        self.end();
    }
}

impl Scope {
    /// Notes a name or a glob that the query uses, if it is being observed.
    pub fn note_read(&self, text: &str) {
        if self.flags().analyze {
            self.session().report.lock().reads.insert(text.into());
        }
    }

    /// Notes that a result was reused, so that what it was made from is not among the names.
    pub fn note_reuse(&self, valid: Duration) {
        let reused = &mut self.session().report.lock().reused;
        *reused = Some(reused.map_or(valid, |shortest| shortest.min(valid)));
    }
}
