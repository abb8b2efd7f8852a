//! Keeps one answer current: by its flow while that holds, and otherwise by evaluating it again.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axml_live::{Bag, Collector, Maintained, Shape};
use axml_xdm::{Error, Result};
use axml_xquery::{Control, Inputs};
use parking_lot::Mutex;

use super::BACKLOG;
use super::answer::{Answer, Trouble};
use super::hub::{Order, Rows, Update};
use super::link::{Subscription, subscribe};
use super::placement::{Placement, place, reads_only_what_it_names};
use super::wakers::{Bell, Observed, Waker};
use crate::errors::is_away;
use crate::scope::Scope;
use crate::wire::Packed;
use crate::{Engine, Request, planned, update};

struct Inbox {
    updates: Mutex<VecDeque<Update>>,
    bell: Arc<Bell>,
}

fn absorb(rows: &mut Rows, more: Rows) {
    more.into_iter().for_each(|(number, bag)| rows.entry(number).or_default().absorb(bag));
}

impl Inbox {
    fn push(&self, update: Update) {
        let mut updates = self.updates.lock();
        let is_long = updates.len() > BACKLOG;
        match (updates.back_mut(), update) {
            (Some(Update::Change(rows)), Update::Change(more)) if is_long => absorb(rows, more),
            (_, update) => updates.push_back(update),
        }
        self.bell.notify.notify_one();
    }

    fn pop(&self) -> Option<Update> {
        self.updates.lock().pop_front()
    }
}

/// A flow whose feeds are running.
struct Flowing {
    maintained: Maintained,
    inputs: Inputs,
    placement: Placement,
    inbox: Arc<Inbox>,
    /// The owners whose first rows have not come, and the rows that wait for them.
    awaited: usize,
    held: Rows,
    _subscriptions: Vec<Subscription>,
}

impl Flowing {
    fn apply(&mut self) -> Result<Bag> {
        let feeds =
            (0..self.maintained.feeds.len()).map(|number| self.held.remove(&number).unwrap_or_default());
        self.maintained.flow.apply(&self.inputs, feeds.collect())
    }

    /// Takes what has come, and says whether a change was maintained.
    fn advance(&mut self, answer: &Answer) -> Result<bool> {
        let mut changed = false;
        while let Some(update) = self.inbox.pop() {
            let (rows, is_first) = match update {
                Update::First(rows) => (rows, true),
                Update::Change(rows) => (rows, false),
                Update::Broken(reason) => return Err(Error::axml("not-incremental", reason)),
            };
            absorb(&mut self.held, rows);
            self.awaited = self.awaited.saturating_sub(usize::from(is_first));
            match (self.awaited, is_first) {
                (0, true) => answer.replace(self.apply()?, Vec::new()),
                (0, false) => answer.change(self.apply()?, Vec::new()),
                _ => {}
            }
            changed |= self.awaited == 0 && !is_first;
        }
        Ok(changed)
    }
}

struct Maintainer {
    engine: Engine,
    request: Request,
    answer: Arc<Answer>,
    control: Control,
    waker: Waker,
    flowing: Option<Flowing>,
    /// Flows that have failed in a row. Each doubles the evaluations before the next is tried.
    failures: u32,
    evaluations_due: u32,
    /// How long the last evaluation stands.
    lasts: Option<Duration>,
}

pub async fn run(engine: Engine, request: Request, answer: Arc<Answer>, control: Control) {
    let waker = Waker::new(&engine);
    let bell = waker.bell.clone();
    let (flowing, failures, evaluations_due, lasts) = Default::default();
    let mut next = Some(Box::new(Maintainer {
        engine: engine.clone(),
        request,
        answer: answer.clone(),
        control,
        waker,
        flowing,
        failures,
        evaluations_due,
        lasts,
    }));
    bell.ring();
    while let Some(mut this) = next.take() {
        next = if this.flowing.as_ref().is_some_and(|flowing| !flowing.inbox.updates.lock().is_empty()) {
            engine
                .live()
                .light
                .run(move || {
                    this.advance();
                    this
                })
                .await
        } else if bell.take() {
            engine
                .live()
                .heavy
                .run(move || {
                    this.refresh();
                    this
                })
                .await
        } else {
            tokio::select! {
                () = bell.notify.notified() => {}
                () = tokio::time::sleep(this.lasts.unwrap_or_default()), if this.lasts.is_some() => bell.ring(),
            }
            Some(this)
        };
    }
    answer.hold(vec![Trouble::Failed(Error::axml(
        "internal",
        "the watch met an internal error, and has stopped",
    ))]);
}

impl Maintainer {
    fn advance(&mut self) {
        match self.flowing.as_mut().map(|flowing| flowing.advance(&self.answer)) {
            Some(Ok(true)) => self.failures = 0,
            Some(Err(error)) => {
                tracing::debug!(reason = error.message(), "a watch is evaluated again");
                self.give_up_flow();
                self.waker.bell.ring();
            }
            _ => {}
        }
    }

    fn refresh(&mut self) {
        self.lasts = None;
        if self.evaluations_due == 0 && self.flow().is_err() {
            self.give_up_flow();
        }
        if self.evaluations_due > 0 {
            self.evaluations_due -= 1;
            self.evaluate();
        }
    }

    fn give_up_flow(&mut self) {
        (self.flowing, self.evaluations_due) = (None, 1 << self.failures.min(6));
        self.failures = self.failures.saturating_add(1);
    }

    /// Starts the feeds, unless they already run where they should.
    fn flow(&mut self) -> Result<()> {
        self.waker.begin();
        let (scope, _finish) = Scope::begin(&self.engine, self.request.flags(), self.control.clone());
        let (maintained, placement) = place(&scope, &self.request)?;
        self.waker.follow(placement.names());
        if self.flowing.as_ref().is_some_and(|flowing| flowing.placement == placement) {
            return Ok(());
        }
        let variables = self.request.variables_for(&[&scope.prepare(self.request.text()?)?.module])?;
        let (now, raw) = (scope.now(), self.request.raw);
        let inbox = Arc::new(Inbox { updates: Mutex::default(), bell: self.waker.bell.clone() });
        // It stands for this peer's own share, which matters if there is no other.
        inbox.push(Update::First(Rows::new()));
        let mut subscriptions = Vec::new();
        for (owner, shares) in &placement.shares {
            let feeds = shares
                .iter()
                .map(|(number, place)| (*number, place.clone(), maintained.feeds[*number].clone()));
            let packed = variables.iter().map(|(name, value)| Ok((name.clone(), Packed::whole(value)?)));
            let order = Order { feeds: feeds.collect(), variables: packed.collect::<Result<_>>()?, now, raw };
            let inbox = inbox.clone();
            subscriptions.push(subscribe(
                &self.engine,
                owner,
                order,
                Arc::new(move |update| inbox.push(update)),
            ));
        }
        self.flowing = Some(Flowing {
            maintained,
            inputs: axml_live::inputs(variables, now, self.control.clone()),
            awaited: placement.shares.len() + 1,
            placement,
            inbox,
            held: Rows::new(),
            _subscriptions: subscriptions,
        });
        Ok(())
    }

    fn evaluate(&mut self) {
        let request = &self.request;
        let run = |scope: &Scope| {
            let prepared = scope.prepare(request.text()?)?;
            prepared.names.iter().for_each(|(uri, _)| scope.note_read(uri));
            let mut bag = Bag::default();
            let mut rows = Collector { bag: &mut bag, shape: Shape::Items, count: 1 };
            // A channel that is closed early does not say what its sender read, so a plan would lose track.
            match request.context.is_none() && reads_only_what_it_names(scope, &prepared) {
                true => planned::plan(scope, request, true)?.root.run(&mut rows)?,
                false => update::evaluation(scope, request)?.run(&mut rows)?,
            }
            Ok(bag)
        };
        let Observed { outcome, away, lasts, .. } =
            self.waker.observe(&self.engine, request.flags(), self.control.clone(), run);
        self.lasts = lasts;
        if !away.is_empty() {
            // The flow was not at fault.
            (self.failures, self.evaluations_due) = (0, 0);
        }
        let mut troubles: Vec<_> = away.into_iter().map(Trouble::Away).collect();
        match outcome {
            Ok(rows) => self.answer.replace(rows, troubles),
            Err(error) => {
                if troubles.is_empty() || !is_away(&error) {
                    troubles.push(Trouble::Failed(error));
                }
                self.answer.hold(troubles);
            }
        }
    }
}
