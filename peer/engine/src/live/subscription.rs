//! Named, stored watches, each of which hands its changes to an outlet.
//!
//! The answer as delivered so far is kept on disk. So after a restart only what differs goes out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::{Duration, Instant};

use axml_documents::{FullName, Record};
use axml_live::{Bag, Row};
use axml_tree::Hash;
use axml_xdm::{Error, Result};
use axml_xquery::Control;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::feedback::{Stage, Streak, closing_document};
use super::outlet::Outlet;
use super::{Cancel, Event, Task, Trouble, Watcher};
use crate::errors::{from_documents, malformed};
use crate::{Engine, Request};

const SUBSCRIPTIONS: &str = "subscriptions";
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// A query, and where the changes to its answer go.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Subscription {
    pub watch: Request,
    pub to: Outlet,
}

/// A subscription as it is doing.
#[derive(Debug, Serialize, Deserialize)]
pub struct Standing {
    pub name: String,
    pub watch: Request,
    pub to: Outlet,
    /// Why it is behind.
    pub trouble: Option<String>,
}

struct Publisher {
    engine: Engine,
    name: String,
    subscription: Subscription,
    /// The table that holds the answer as delivered.
    table: String,
    control: Control,
    trouble: Mutex<Option<String>>,
    /// Held during a delivery, so that a subscription that is removed writes no more.
    delivered: Mutex<Bag>,
    /// The documents that the latest delivery to change any changed.
    written: Mutex<Vec<FullName>>,
    is_stopped: AtomicBool,
}

type Running = (Arc<Publisher>, Task, Cancel);

#[derive(Default)]
pub struct Subscriptions(Mutex<BTreeMap<String, Running>>);

impl Engine {
    /// Stores and starts a subscription. One that differs from its namesake replaces it, and begins anew.
    /// The same one goes on, even if it had been stopped as endless.
    pub fn subscribe(&self, name: &str, subscription: Subscription) -> Result<()> {
        axml_documents::check_name(name).map_err(from_documents)?;
        self.job(&subscription.watch)?;
        subscription.to.check(self)?;
        let text = serde_json::to_string(&subscription).map_err(malformed)?;
        let mut running = self.live().subscriptions.0.lock();
        let saved = self.documents().record::<(String, String, u64)>(SUBSCRIPTIONS, name.as_bytes());
        if let Some((.., number)) = saved.map_err(from_documents)?.filter(|(_, saved, _)| *saved == text) {
            if running.get(name).is_some_and(|(publisher, ..)| publisher.is_stopped.load(SeqCst)) {
                running.insert(name.into(), self.publish(name, subscription, number));
            }
            return Ok(());
        }
        let number = fastrand::u64(..);
        let record = Record::set(SUBSCRIPTIONS, name.as_bytes(), &(name, text, number));
        self.documents().set_records(vec![record]).map_err(from_documents)?;
        let replaced = running.insert(name.into(), self.publish(name, subscription, number));
        drop(running);
        replaced.map_or(Ok(()), forget)
    }

    /// Stops and forgets a subscription. What it has published stays.
    pub fn unsubscribe(&self, name: &str) -> Result<()> {
        let mut running = self.live().subscriptions.0.lock();
        if !running.contains_key(name) {
            return Err(Error::new("FODC0002", format!("there is no subscription {name:?}")));
        }
        self.documents()
            .set_records(vec![Record::remove(SUBSCRIPTIONS, name.as_bytes())])
            .map_err(from_documents)?;
        let removed = running.remove(name);
        drop(running);
        removed.map_or(Ok(()), forget)
    }

    /// By name.
    pub fn subscriptions(&self) -> Vec<Standing> {
        let standing = |(publisher, ..): &Running| {
            let Subscription { watch, to } = publisher.subscription.clone();
            Standing { name: publisher.name.clone(), watch, to, trouble: publisher.trouble.lock().clone() }
        };
        self.live().subscriptions.0.lock().values().map(standing).collect()
    }

    fn publish(&self, name: &str, subscription: Subscription, number: u64) -> Running {
        let (cancel, (trouble, delivered)) = (Cancel::default(), Default::default());
        let (engine, name, table) = (self.clone(), name.into(), format!("delivered-{number:x}"));
        let publisher = Arc::new(Publisher {
            engine,
            name,
            subscription,
            table,
            control: cancel.0.clone(),
            trouble,
            delivered,
            written: Mutex::default(),
            is_stopped: AtomicBool::new(false),
        });
        (publisher.clone(), self.spawn(publisher.run()), cancel)
    }
}

fn forget((publisher, task, cancel): Running) -> Result<()> {
    drop((task, cancel));
    let (_no_delivery, documents) = (publisher.delivered.lock(), publisher.engine.documents());
    let rows = documents.records::<(Row, i64)>(&publisher.table).map_err(from_documents)?;
    let removals = rows.iter().map(|(key, _)| Record::remove(&publisher.table, key));
    documents.set_records(removals.collect()).map_err(from_documents)
}

/// Starts the subscriptions that are stored.
pub fn start(engine: &Engine) {
    for (_, (name, text, number)) in
        engine.documents().records::<(String, String, u64)>(SUBSCRIPTIONS).unwrap_or_default()
    {
        match serde_json::from_str(&text) {
            Ok(subscription) => {
                let running = engine.publish(&name, subscription, number);
                engine.live().subscriptions.0.lock().insert(name, running);
            }
            Err(error) => tracing::warn!(name, %error, "a stored subscription is not understood"),
        }
    }
}

impl Publisher {
    async fn run(self: Arc<Self>) {
        let mut watcher = self
            .persist(|this| {
                let rows = this.engine.documents().records(&this.table).map_err(from_documents)?;
                *this.delivered.lock() = rows.into_iter().map(|(_, row): (_, (Row, i64))| row).collect();
                let mut watcher = Watcher::new(&this.engine, false);
                watcher.add(&this.subscription.watch, None).map(|()| watcher)
            })
            .await;
        let (mut is_whole, mut streak) = (true, Streak::default());
        loop {
            let waiting = Instant::now();
            let events = watcher.next().await;
            let mut waited = waiting.elapsed();
            for (_, event) in events {
                match event {
                    Event::Reset => is_whole = true,
                    Event::Trouble(Trouble::Away(peer)) => self.complain(format!("{peer} is away")),
                    Event::Trouble(Trouble::Failed(error)) => self.complain(error.message().into()),
                    Event::Batch(rows, cursor) => {
                        if streak.is_suspect(&rows, std::mem::take(&mut waited))
                            && let Some(document) = self.own_input().await
                        {
                            self.is_stopped.store(true, SeqCst);
                            return self.complain(format!(
                                "stopped as endless: it reads {document}, which it writes, and its answer keeps changing; `axml subscribe` starts it again"
                            ));
                        }
                        self.persist(move |this| this.deliver(&rows, is_whole, &cursor)).await;
                        is_whole = false;
                    }
                }
            }
        }
    }

    fn stage(&self) -> Stage {
        Stage { watch: self.subscription.watch.clone(), written: self.written.lock().clone() }
    }

    /// A document through which its deliveries come back to it.
    async fn own_input(self: &Arc<Self>) -> Option<FullName> {
        let this = self.clone();
        let look = move || {
            let running = this.engine.live().subscriptions.0.lock();
            let others = running.values().filter(|(other, ..)| other.name != this.name);
            let others = others.map(|(other, ..)| other.stage()).collect();
            drop(running);
            closing_document(&this.engine, &this.stage(), others, &this.control).ok()?
        };
        self.engine.live().outward.run(look).await?
    }

    /// Tries until it succeeds, with longer and longer pauses.
    async fn persist<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl Fn(&Self) -> Result<T> + Clone + Send + 'static,
    ) -> T {
        let mut pause = FIRST_PAUSE;
        loop {
            let (this, work) = (self.clone(), work.clone());
            match self.engine.live().outward.run(move || work(&this)).await {
                Some(Ok(done)) => {
                    *self.trouble.lock() = None;
                    return done;
                }
                Some(Err(error)) => self.complain(error.message().into()),
                None => self.complain("it met an internal error".into()),
            }
            tokio::time::sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    fn complain(&self, trouble: String) {
        if self.trouble.lock().replace(trouble.clone()).is_none() {
            self.engine.journal("subscription-failed", [("name", self.name.clone()), ("error", trouble)]);
        }
    }

    fn deliver(&self, rows: &Bag, is_whole: bool, cursor: &str) -> Result<()> {
        let (mut delivered, mut change) = (self.delivered.lock(), rows.clone());
        self.control.check()?;
        if is_whole {
            change.subtract(&delivered);
        }
        if change.is_empty() && !is_whole {
            return Ok(());
        }
        let record = |(row, count): (&Row, i64)| {
            let key = Hash::of(&postcard::to_stdvec(row).map_err(malformed)?).0;
            Ok(match delivered.count(row) + count {
                0 => Record::remove(&self.table, &key),
                count => Record::set(&self.table, &key, &(row, count)),
            })
        };
        let records = change.iter().map(record).collect::<Result<_>>()?;
        let written = self.subscription.to.send(&self.engine, &change, cursor, records, &self.control)?;
        if !written.is_empty() {
            *self.written.lock() = written;
        }
        delivered.absorb(change);
        Ok(())
    }
}
