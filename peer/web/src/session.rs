//! The requests of one query.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use axml_functions::Need;
use axml_xdm::{Error, Result, Sequence};
use parking_lot::{Condvar, Mutex};

use crate::predict::{Prediction, Predictor};
use crate::reply::Reply;
use crate::transport::Interest;
use crate::{Request, Web, failure};

/// What one query may ask for and be given.
const MAX_REQUESTS: usize = 100_000;
const MAX_BYTES: usize = 2 << 30;
/// The guessed requests of one query that it has not come to need.
const MAX_UNCONFIRMED: usize = 256;
/// How soon a wait notices that the query has stopped.
const POLL: Duration = Duration::from_millis(25);

/// One request on its way.
pub(crate) struct Job {
    pub request: Request,
    inbox: Weak<Inbox>,
    needed: AtomicBool,
    claimed: AtomicBool,
    /// It was first asked for on a guess.
    guessed: bool,
    predicted: OnceLock<Option<(Prediction, Sequence)>>,
    /// Whether the prediction was the reply, byte for byte.
    foreseen: OnceLock<bool>,
    outcome: OnceLock<Result<Sequence>>,
}

#[derive(Default)]
struct Progress {
    answered: usize,
    bytes: usize,
}

#[derive(Default)]
struct Inbox {
    progress: Mutex<Progress>,
    arrival: Condvar,
}

impl Job {
    /// Whether the caller is the one to run it.
    pub fn claim(&self) -> bool {
        self.interest() != Interest::Abandoned && !self.claimed.swap(true, Relaxed)
    }

    fn interest(&self) -> Interest {
        match (self.inbox.strong_count(), self.needed.load(Relaxed)) {
            (0, _) => Interest::Abandoned,
            (_, true) => Interest::Needed,
            (_, false) => Interest::Guessed,
        }
    }

    pub fn run(&self, web: &Web) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.fetch(web)));
        self.settle(outcome.unwrap_or_else(|_| Err(failure("reading the reply failed"))));
    }

    fn fetch(&self, web: &Web) -> Result<Sequence> {
        let known = web.0.memory.recall(&self.request);
        let reply = web.0.transport.send(&self.request, known.as_ref(), &|| self.interest())?;
        self.charge(&reply)?;
        let value = reply.value(&self.request)?;
        if let Some(Some((prediction, _))) = self.predicted.get() {
            _ = self.foreseen.set(prediction.reply.body == reply.body);
        }
        web.0.memory.learn(&self.request, reply);
        Ok(value)
    }

    fn charge(&self, reply: &Reply) -> Result<()> {
        let Some(inbox) = self.inbox.upgrade() else { return Ok(()) };
        let mut progress = inbox.progress.lock();
        progress.bytes += reply.body.len();
        match progress.bytes > MAX_BYTES {
            true => Err(failure(format!("the query has fetched more than {} GiB", MAX_BYTES >> 30)).fatal()),
            false => Ok(()),
        }
    }

    pub fn settle(&self, outcome: Result<Sequence>) {
        let method = if self.request.has_effects() { "POST" } else { "GET" };
        let place = |error: Error| error.within(format_args!("{method} {}", self.request.url));
        _ = self.outcome.set(outcome.map_err(place));
        if let Some(inbox) = self.inbox.upgrade() {
            inbox.progress.lock().answered += 1;
            inbox.arrival.notify_all();
        }
    }
}

#[derive(Default)]
struct Jobs {
    by_request: HashMap<Request, Arc<Job>>,
    /// Repeats of failed guesses included.
    started: usize,
    unconfirmed: usize,
}

/// One query's requests. Nothing here blocks but [`Session::wait`].
pub struct Session {
    web: Web,
    inbox: Arc<Inbox>,
    jobs: Mutex<Jobs>,
}

/// What a session has done.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// Requests that the query needed.
    pub needed: usize,
    /// Guessed requests that it came to need.
    pub hits: usize,
    /// Guessed requests that it did not.
    pub misses: usize,
    /// Each predictor that was used, with how many of its replies were exact and how many it gave.
    pub predictions: Vec<(&'static str, usize, usize)>,
}

impl Session {
    pub(crate) fn new(web: Web) -> Self {
        Self { web, inbox: Arc::default(), jobs: Mutex::default() }
    }

    /// The reply, or `None` if the request is under way. For a guess, it may be a predicted reply.
    pub fn poll(&self, request: &Request, need: Need) -> Result<Option<Sequence>> {
        if need == Need::Guess {
            return Ok(self.guess(request));
        }
        let mut jobs = self.jobs.lock();
        let job = match jobs.by_request.get(request).cloned() {
            Some(job) if job.needed.load(Relaxed) => job,
            // A guess is not retried, so its failure is not the last word.
            Some(job) if job.outcome.get().is_some_and(Result::is_err) => {
                jobs.by_request.remove(request);
                jobs.unconfirmed -= 1;
                self.start(&mut jobs, request, false)?
            }
            Some(job) => {
                jobs.unconfirmed -= 1;
                job.needed.store(true, Relaxed);
                if !job.claimed.load(Relaxed) {
                    self.web.enqueue(job.clone(), false);
                }
                job
            }
            None if request.has_effects() && need != Need::Now => return Ok(None),
            None => self.start(&mut jobs, request, false)?,
        };
        job.outcome.get().cloned().transpose()
    }

    fn start(&self, jobs: &mut Jobs, request: &Request, guessed: bool) -> Result<Arc<Job>> {
        self.web.0.transport.admit(request)?;
        if jobs.started - jobs.unconfirmed >= MAX_REQUESTS {
            return Err(failure(format!("the query makes more than {MAX_REQUESTS} requests")).fatal());
        }
        let job = Arc::new(Job {
            request: request.clone(),
            inbox: Arc::downgrade(&self.inbox),
            needed: AtomicBool::new(!guessed),
            claimed: AtomicBool::new(false),
            guessed,
            predicted: OnceLock::new(),
            foreseen: OnceLock::new(),
            outcome: OnceLock::new(),
        });
        jobs.started += 1;
        jobs.unconfirmed += usize::from(guessed);
        jobs.by_request.insert(request.clone(), job.clone());
        self.web.enqueue(job.clone(), guessed);
        Ok(job)
    }

    fn guess(&self, request: &Request) -> Option<Sequence> {
        let job = {
            let mut jobs = self.jobs.lock();
            match jobs.by_request.get(request) {
                Some(job) => job.clone(),
                None if request.has_effects() || jobs.unconfirmed >= MAX_UNCONFIRMED => return None,
                None => self.start(&mut jobs, request, true).ok()?,
            }
        };
        if let Some(outcome) = job.outcome.get() {
            return outcome.clone().ok();
        }
        let predict = || {
            let prediction = self.web.0.memory.predict(request)?;
            let value = prediction.reply.value(request).ok()?;
            Some((prediction, value))
        };
        job.predicted.get_or_init(predict).as_ref().map(|(_, value)| value.clone())
    }

    /// Whether the query has itself asked for this.
    pub fn has_needed(&self, request: &Request) -> bool {
        self.jobs.lock().by_request.get(request).is_some_and(|job| job.needed.load(Relaxed))
    }

    /// Blocks until more than `seen` requests are answered, none is under way, or `stopped` holds.
    /// Gives the next `seen`.
    pub fn wait(&self, seen: usize, stopped: impl Fn() -> bool) -> usize {
        let started = self.jobs.lock().started;
        let mut progress = self.inbox.progress.lock();
        while progress.answered <= seen && progress.answered < started && !stopped() {
            self.inbox.arrival.wait_for(&mut progress, POLL);
        }
        progress.answered
    }

    pub fn tally(&self) -> Tally {
        let jobs = self.jobs.lock();
        let count = |holds: &dyn Fn(&Job) -> bool| jobs.by_request.values().filter(|job| holds(job)).count();
        let score = |predictor: Predictor| {
            let made =
                |job: &Job| matches!(job.predicted.get(), Some(Some((made, _))) if made.by == predictor);
            (predictor.name(), count(&|job| made(job) && job.foreseen.get() == Some(&true)), count(&made))
        };
        Tally {
            needed: count(&|job| job.needed.load(Relaxed)),
            hits: count(&|job| job.guessed && job.needed.load(Relaxed)),
            misses: jobs.unconfirmed,
            predictions: Predictor::ALL.into_iter().map(score).filter(|(.., made)| *made > 0).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Limits;
    use crate::mock::Server;
    use crate::tests::{finish, request, web};

    #[test]
    fn a_query_makes_so_many_requests() {
        let server = Server::start(|visit| match visit.path() {
            "/absent" => visit.reply(404, &[], ""),
            _ => visit.xml("<a/>"),
        });
        let session = web(&[&server], Limits::default()).session();
        let [absent, last, past] = ["/absent", "/last", "/past"].map(|path| request(&server.url(path), &[]));
        assert!(session.poll(&absent, Need::Guess).unwrap().is_none());
        session.wait(0, || false);
        session.jobs.lock().started += 99_999;
        assert_eq!(finish(&session, &last).unwrap(), "<a/>");
        for request in [&past, &absent, &absent] {
            assert!(finish(&session, request).unwrap_err().message().contains("more than 100000 requests"));
        }
        assert_eq!(session.tally().misses, 0);
    }

    #[test]
    fn a_query_fetches_so_many_bytes() {
        let server = Server::start(|visit| visit.reply(200, &[], "x"));
        let session = web(&[&server], Limits::default()).session();
        session.inbox.progress.lock().bytes = (2 << 30) - 1;
        let get = |path| finish(&session, &request(&server.url(path), &[]));
        assert_eq!(get("/last").unwrap(), "x");
        assert!(get("/past").unwrap_err().message().contains("more than 2 GiB"));
    }
}
