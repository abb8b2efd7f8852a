//! Keeps a task running for each timed or pushed call in this peer's documents.

use std::collections::{BTreeSet, HashMap};
use std::time::{Duration, Instant};

use axml_documents::{FullName, Pattern, Record, Space, split_name};
use axml_xdm::{Error, Result, Sequence};
use axml_xquery::Control;
use jiff::Timestamp;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::activation::{Site, open};
use super::stored_call::{CallKey, Mode};
use super::wakers::{Observed, RETRY, Waker};
use super::{Backoff, Cancel, Task, pushed};
use crate::request::Flags;
use crate::scope::Scope;
use crate::{Engine, Request};

/// For each timer, when it last ran and when it last succeeded, in milliseconds.
const TIMERS: &str = "timers";
/// What reads its own results is stopped after so many changes with no pause between them.
pub const MAX_ROUNDS: u32 = 200;
pub const PAUSE: Duration = Duration::from_secs(2);

type Tasks = HashMap<CallKey, (Task, Cancel)>;

#[derive(Default)]
pub struct Schedule {
    changed: Mutex<BTreeSet<FullName>>,
    bell: Notify,
    running: Mutex<HashMap<FullName, Tasks>>,
}

impl Schedule {
    /// Has the tasks of a document brought in line with its calls.
    pub fn review(&self, name: &FullName, has_calls: bool) {
        if has_calls || self.running.lock().contains_key(name) {
            self.changed.lock().insert(name.clone());
            self.bell.notify_one();
        }
    }

    /// Starts a call's task again if it has stopped.
    pub fn resume(&self, site: &Site) {
        if let Some(tasks) = self.running.lock().get_mut(&site.document) {
            tasks.retain(|key, (task, _)| *key != site.key || !task.0.is_finished());
        }
        self.review(&site.document, true);
    }
}

pub async fn run(engine: Engine) {
    let (schedule, own) = (&engine.live().schedule, Pattern::parse("*", engine.network().name()));
    for listed in engine.documents().snapshot().list(Space::Document, &own) {
        schedule.review(listed.name(), listed.entry().has_calls());
    }
    loop {
        schedule.bell.notified().await;
        let (names, engine) = (std::mem::take(&mut *schedule.changed.lock()), engine.clone());
        _ = tokio::task::spawn_blocking(move || names.into_iter().for_each(|name| align(&engine, name)))
            .await;
    }
}

fn align(engine: &Engine, document: FullName) {
    let calls = open(&engine.documents().snapshot(), &document).map(|(.., calls)| calls).unwrap_or_default();
    let mut running = engine.live().schedule.running.lock();
    let (mut before, mut after) = (running.remove(&document).unwrap_or_default(), HashMap::new());
    for call in calls {
        let (site, cancel) = (Site { document: document.clone(), key: call.key }, Cancel::default());
        let control = cancel.0.clone();
        after.insert(
            call.key,
            match (before.remove(&call.key), call.mode) {
                (Some(task), _) => task,
                (None, Mode::Every(period)) => {
                    (engine.spawn(timer(engine.clone(), site, period, control)), cancel)
                }
                (None, Mode::Push) => (engine.spawn(on_change(engine.clone(), site, control)), cancel),
                (None, Mode::Manual) => continue,
            },
        );
    }
    running.extend((!after.is_empty()).then(|| (document.clone(), after)));
    drop(running);
    let ended = before
        .into_keys()
        .map(|key| Record::remove(TIMERS, &timer_key(&Site { document: document.clone(), key })));
    let ended: Vec<_> = ended.collect();
    if !ended.is_empty() {
        _ = engine.documents().set_records(ended);
    }
}

fn timer_key(site: &Site) -> Vec<u8> {
    format!("{:x}-{}-{}", site.key.0, site.key.1, site.document).into()
}

async fn timer(engine: Engine, site: Site, period: Duration, control: Control) {
    let saved = engine.documents().record::<(i64, Option<i64>)>(TIMERS, &timer_key(&site));
    let mut times = saved.ok().flatten().unwrap_or((0, None));
    loop {
        // If the clock was set back, the wait is still one period at most.
        let since = Timestamp::now().as_millisecond().saturating_sub(times.0);
        tokio::time::sleep(period.saturating_sub(Duration::from_millis(since.try_into().unwrap_or(0)))).await;
        times.0 = Timestamp::now().as_millisecond();
        let (here, site, control) = (engine.clone(), site.clone(), control.clone());
        let tick = move || {
            let (scope, _finish) = Scope::begin(&here, Flags::fresh(), control.clone());
            let made = site.make(&scope);
            control.check().ok()?;
            let confirmed = times.1.and_then(|time| Timestamp::from_millisecond(time).ok());
            let fired = matches!(made, Ok(Some(_)));
            let is_current = site.store(&here, made, None, confirmed).is_ok() && fired;
            let times = (times.0, if is_current { Some(times.0) } else { times.1 });
            _ = here.documents().set_records(vec![Record::set(TIMERS, &timer_key(&site), &times)]);
            Some(times)
        };
        times = engine.live().outward.run(tick).await.flatten().unwrap_or(times);
    }
}

/// Has the source send its changes while it can, and otherwise makes the call again after each.
async fn on_change(engine: Engine, site: Site, control: Control) {
    let (waker, mut rounds) = (std::sync::Arc::new(Waker::new(&engine)), 0);
    let mut backoff = Backoff::default();
    loop {
        if backoff.is_over() {
            let mut batches = 0;
            pushed::follow(&engine, &site, &waker, &control, &mut batches).await;
            backoff = if batches > 1 { Backoff::default() } else { backoff };
            backoff.fail();
        }
        backoff.count_round();
        let (here, site, control, observer) = (engine.clone(), site.clone(), control.clone(), waker.clone());
        let round = move || {
            let begin = |flags| Scope::begin(&here, flags, control.clone());
            let Observed { mut outcome, reads, lasts, away } =
                observer.observe(Flags::fresh(), begin, |scope| site.make(scope));
            control.check().ok()?;
            let is_endless =
                rounds >= MAX_ROUNDS && feeds_itself(&here, &site.document, &reads).unwrap_or(false);
            if is_endless {
                outcome = Err(Error::axml(
                    "endless",
                    format!(
                        "the call reads its own results, and they still change after {MAX_ROUNDS} rounds; `axml activate` starts it again"
                    ),
                ));
            }
            let stored = site.store(&here, outcome, Some(&reads), None).map(|stored| stored.changed);
            (!is_endless).then_some((stored, lasts, away))
        };
        let Some((stored, lasts, away)) = engine.live().outward.run(round).await.flatten() else { return };
        backoff = if away.is_empty() { backoff } else { Backoff::default() };
        rounds = if rounds >= MAX_ROUNDS { 0 } else { rounds + u32::from(matches!(stored, Ok(true))) };
        let waiting = Instant::now();
        tokio::select! {
            () = waker.bell.rung() => {}
            () = tokio::time::sleep(lasts.unwrap_or(RETRY)), if stored.is_err() || lasts.is_some() => {}
        }
        rounds = if waiting.elapsed() < PAUSE { rounds } else { 0 };
    }
}

/// Whether a document is among what is read, or among what the pushed calls in that read, and so on.
pub fn feeds_itself(engine: &Engine, document: &FullName, reads: &BTreeSet<String>) -> Result<bool> {
    const NEXT: &str = "collection($glob)//axml:call[@mode = 'push']/tokenize(@axml:reads, '\\n')";
    let (mut seen, mut pending) = (reads.clone(), Vec::from_iter(reads.iter().cloned()));
    while let Some(name) = pending.pop() {
        if Pattern::parse(&name, "*").matches(document) {
            return Ok(true);
        }
        let glob = if split_name(&name).1.is_some() { name } else { name + "@*" };
        let mut request = Request { raw: true, partial: true, ..Request::new(NEXT) };
        request.vars.insert("glob".into(), glob.into());
        let mut names = Sequence::empty();
        engine.query(&request, &mut names, Control::default())?;
        for name in names.iter() {
            let name = name.to_str()?.to_string();
            pending.extend(seen.insert(name.clone()).then_some(name));
        }
    }
    Ok(false)
}
