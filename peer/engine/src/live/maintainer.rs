//! Keeps one answer current: by its flow while that holds, and otherwise by evaluating it again.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axml_live::{Bag, Collector, Flow, Maintained, Rows, Shape};
use axml_xdm::{Error, Result, Str};
use axml_xquery::{Control, Inputs};

use super::answer::{Answer, Trouble};
use super::channels::Channels;
use super::inbox::{Inbox, absorb};
use super::link::{Order, Subscription, Update, subscribe};
use super::placement::{Placement, place, reads_only_what_it_names};
use super::stage::Stage;
use super::wakers::{Observed, Topic, Waker};
use super::{Backoff, hub};
use crate::errors::is_away;
use crate::prepare::{Prepared, Text};
use crate::request::Flags;
use crate::scope::{Finish, Scope};
use crate::{Engine, Request, planned, update};

/// A query to be kept current.
pub struct Job {
    pub request: Request,
    /// It is a node of a running plan.
    pub stage: Option<Stage>,
}

impl Job {
    pub fn prepare(&self, scope: &Scope) -> Result<Arc<Prepared>> {
        scope.prepare(Text { fragment: self.stage.is_some(), ..self.request.text()? })
    }

    /// The stage, if its result goes to other nodes.
    fn sender(&self) -> Option<&Stage> {
        self.stage.as_ref().filter(|stage| stage.node().send.is_some())
    }

    pub fn shape(&self) -> Shape {
        self.sender().map_or(Shape::Items, |_| Shape::Carried)
    }

    fn scope(&self, engine: &Engine, flags: Flags, control: &Control) -> (Scope, Finish) {
        match self.sender() {
            Some(stage) => Scope::for_anyone(engine, &stage.caller, flags, control.clone()),
            None => Scope::begin(engine, flags, control.clone()),
        }
    }
}

/// A flow whose feeds are running.
struct Flowing {
    flow: Flow,
    channels: Vec<(usize, Str)>,
    inputs: Inputs,
    placement: Placement,
    inbox: Arc<Inbox>,
    /// The owners whose first rows have not come, and the rows that wait for them.
    awaited: usize,
    held: Rows,
    _subscriptions: Vec<Subscription>,
}

impl Flowing {
    fn receive(&mut self, channel: &str, change: &Bag) {
        let numbers = self.channels.iter().filter(|(_, name)| name == channel);
        absorb(&mut self.held, numbers.map(|(number, _)| (*number, change.clone())).collect());
    }

    /// Passes on the rows that are held, once every owner has sent its first. Says whether that was a change.
    fn apply(&mut self, answer: &Answer, is_first: bool, troubles: Vec<Trouble>) -> Result<bool> {
        self.awaited = self.awaited.saturating_sub(usize::from(is_first));
        if self.awaited > 0 {
            return Ok(false);
        }
        let rows = self.flow.apply(&self.inputs, std::mem::take(&mut self.held))?;
        if is_first {
            answer.replace(rows, troubles)
        } else {
            answer.change(rows, troubles)
        }
        Ok(!is_first)
    }

    /// Takes what has come, and says whether a change was maintained.
    fn advance(&mut self, answer: &Answer, channels: &mut Channels) -> Result<bool> {
        let mut changed = false;
        loop {
            // Until the first rows have come, batches of events would be merged, and some never seen.
            let (fed, received) =
                (self.inbox.pop(|_| true), (self.awaited == 0).then(|| channels.next()).flatten());
            received.iter().for_each(|(channel, change)| self.receive(channel, change));
            let (rows, is_first) = match fed {
                Some((_, Update::First(rows))) => (rows, true),
                Some((_, Update::Change(rows))) => (rows, false),
                Some((_, Update::Broken(reason))) => return Err(Error::axml("not-incremental", reason)),
                _ if received.is_some() => (Rows::new(), false),
                _ => return Ok(changed),
            };
            absorb(&mut self.held, rows);
            changed |= self.apply(answer, is_first, channels.troubles())?;
        }
    }
}

struct Maintainer {
    engine: Engine,
    job: Job,
    answer: Arc<Answer>,
    control: Control,
    waker: Waker,
    channels: Channels,
    flowing: Option<Flowing>,
    /// Counts the evaluations before a flow is tried again.
    backoff: Backoff,
    /// How long the last evaluation stands.
    lasts: Option<Duration>,
}

pub async fn run(engine: Engine, job: Job, answer: Arc<Answer>, control: Control) {
    let waker = Waker::new(&engine);
    let (bell, channels) = (waker.bell.clone(), Channels::open(&engine, job.stage.as_ref(), &waker.bell));
    let (flowing, backoff, lasts) = Default::default();
    let (here, kept) = (engine.clone(), answer.clone());
    let mut next = Some(Box::new(Maintainer {
        engine: here,
        job,
        answer: kept,
        control,
        waker,
        channels,
        flowing,
        backoff,
        lasts,
    }));
    bell.ring();
    while let Some(mut this) = next.take() {
        let is_fed = this.flowing.as_ref().is_some_and(|flowing| flowing.inbox.has(|_| true));
        let is_starting = this.flowing.as_ref().is_some_and(|flowing| flowing.awaited > 0);
        let (turns, work): (_, fn(&mut Maintainer)) = if !is_fed && bell.take() {
            (&engine.live().heavy, Maintainer::refresh)
        } else if is_fed || !is_starting && this.channels.has_news() {
            (&engine.live().light, Maintainer::advance)
        } else {
            tokio::select! {
                () = bell.notify.notified() => {}
                () = tokio::time::sleep(this.lasts.unwrap_or_default()), if this.lasts.is_some() => bell.ring(),
            }
            next = Some(this);
            continue;
        };
        let step = move || {
            work(&mut this);
            this
        };
        next = turns.run(step).await;
    }
    let bug = Error::axml("internal", "the watch met an internal error, and has stopped");
    answer.hold(vec![Trouble::Failed(bug)]);
}

impl Maintainer {
    fn advance(&mut self) {
        match self.flowing.as_mut().map(|flowing| flowing.advance(&self.answer, &mut self.channels)) {
            Some(Ok(true)) => self.backoff = Backoff::default(),
            Some(Ok(false)) => {}
            Some(Err(error)) => {
                tracing::debug!(reason = error.message(), "a watch is evaluated again");
                self.give_up_flow();
                self.waker.bell.ring();
            }
            None => {
                self.channels.next();
                self.waker.bell.ring();
            }
        }
    }

    fn refresh(&mut self) {
        self.lasts = None;
        if !self.channels.is_ready() {
            return self.answer.hold(self.channels.troubles());
        }
        if self.backoff.is_over() && self.flow().is_err() {
            self.give_up_flow();
        }
        if self.backoff.count_round() {
            self.evaluate();
        }
    }

    fn give_up_flow(&mut self) {
        self.flowing = None;
        self.backoff.fail();
    }

    /// Starts the feeds, unless they already run where they should.
    fn flow(&mut self) -> Result<()> {
        self.waker.begin(Topic::Meaning);
        let (scope, _finish) = self.job.scope(&self.engine, self.job.request.flags(), &self.control);
        let (Maintained { feeds, channels, flow }, placement) = place(&scope, &self.job)?;
        self.waker.follow(Topic::Meaning, placement.names());
        if self.flowing.as_ref().is_some_and(|flowing| flowing.placement == placement) {
            return Ok(());
        }
        let (inbox, mut orders) = (Inbox::new(&self.waker.bell), BTreeMap::new());
        for axml_live::Placed { number, place: (owner, place, outline), feed } in feeds {
            let order = || hub::Order { feeds: Vec::new(), now: scope.now(), raw: self.job.request.raw };
            orders.entry(owner).or_insert_with(order).feeds.push(hub::Share { number, place, outline, feed });
        }
        // It stands for this peer's own share, which matters if there is no other.
        inbox.push(0, Update::First(Rows::new()));
        let open = |(owner, order)| {
            let inbox = inbox.clone();
            subscribe(
                &self.engine,
                &owner,
                scope.me(),
                Order::Feeds(order),
                Arc::new(move |update| inbox.push(0, update)),
            )
        };
        let subscriptions: Vec<_> = orders.into_iter().map(open).collect();
        self.flowing = Some(Flowing {
            flow,
            held: channels.iter().map(|(number, name)| (*number, self.channels.rows(name))).collect(),
            channels,
            inputs: axml_live::inputs(scope.now(), self.control.clone()),
            awaited: subscriptions.len() + 1,
            placement,
            inbox,
            _subscriptions: subscriptions,
        });
        Ok(())
    }

    fn evaluate(&mut self) {
        let (job, request) = (&self.job, &self.job.request);
        let run = |scope: &Scope| {
            let prepared = job.prepare(scope)?;
            prepared.names.iter().for_each(|(uri, _)| scope.note_read(uri));
            let mut bag = Bag::default();
            let mut rows = Collector { bag: &mut bag, shape: job.shape(), count: 1 };
            if let Some(stage) = &job.stage {
                stage.evaluate(scope, request, &prepared, &self.channels, &mut rows)?;
            } else if request.context.is_none() && reads_only_what_it_names(scope, &prepared) {
                planned::plan(scope, request, planned::Purpose::Answer)?.root.run(&mut rows)?;
            } else {
                // A channel that is closed early does not say what its sender read, so a plan would lose track.
                update::evaluation(scope, request)?.run(&mut rows)?;
            }
            Ok(bag)
        };
        let begin = |flags| job.scope(&self.engine, flags, &self.control);
        let Observed { outcome, away, lasts, .. } = self.waker.observe(request.flags(), begin, run);
        self.lasts = lasts;
        if !away.is_empty() {
            // The flow was not at fault.
            self.backoff = Backoff::default();
        }
        let (is_short, mut troubles) = (!away.is_empty(), self.channels.troubles());
        troubles.extend(away.into_iter().map(Trouble::Away));
        match outcome {
            Ok(rows) => self.answer.replace(rows, troubles),
            Err(error) => {
                if !is_short || !is_away(&error) {
                    troubles.push(Trouble::Failed(error));
                }
                self.answer.hold(troubles);
            }
        }
    }
}
