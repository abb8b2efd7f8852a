//! A link at work: its first stream keeps the roster in step, carries probes, and retires a relay.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

use super::{Link, Settled};
use crate::behaviour::Connection;
use crate::roster::{Entry, Known};
use crate::shared::Shared;
use crate::{Result, Stream, upkeep};

/// How often a relayed link that has a direct one beside it offers to close.
const OFFER_TO_CLOSE: Duration = Duration::from_secs(2);
/// While a long answer arrives, its sender is told this often, since its own probes queue behind it.
const REASSURE_EVERY: Duration = Duration::from_millis(500);

#[derive(Serialize, Deserialize)]
pub(crate) enum Control {
    News(Vec<Entry>),
    Ping,
    Pong,
    /// The sender has no more use for this relayed link. The receiver closes it if it has none either.
    Spare,
}

impl Link {
    /// Puts a greeted connection to work until it ends. `known` is what the other end has of the
    /// roster.
    pub fn start(
        self: &Arc<Self>,
        shared: Arc<Shared>,
        mut connection: Connection,
        control: Stream,
        known: Known,
    ) {
        let (pings, requests) = mpsc::channel(16);
        let _ = self.pings.set(pings);
        shared.attach(self.clone());
        let link = self.clone();
        tokio::spawn(async move {
            let dispatch = async {
                while let Some(raw) = connection.inbound.recv().await {
                    tokio::spawn(shared.clone().dispatch(Stream::new(raw, link.clone(), None)));
                }
            };
            tokio::select! {
                _ = link.converse(&shared, control, requests, known) => {}
                () = link.pulse.watch(link.route.leaves_machine(), || link.probe()) => {}
                () = upkeep::keep_punching(&shared, &link) => {}
                () = dispatch => {}
            }
            drop(connection);
            shared.detach(&link);
        });
    }

    /// Whether this is a relayed link that a direct one has taken over from.
    fn is_bypassed(&self, shared: &Shared) -> bool {
        !self.route.is_direct() && shared.direct_link(&self.key).is_some()
    }

    fn is_spare(&self, shared: &Shared) -> bool {
        let is_unused = self.streams.load(Relaxed) == 1 && !self.pulse.is_awaited();
        is_unused && shared.link(&self.key).is_some_and(|best| best.route.is_direct())
    }

    async fn receives_bulk(&self) {
        self.bulk_arrived.notified().await;
        tokio::time::sleep(REASSURE_EVERY).await;
    }

    async fn converse(
        &self,
        shared: &Arc<Shared>,
        Stream { mut sender, mut receiver }: Stream,
        mut requests: mpsc::Receiver<Settled>,
        mut known: Known,
    ) -> Result<()> {
        let mut changes = shared.changes.subscribe();
        let mut unanswered: VecDeque<(Instant, Settled)> = VecDeque::new();
        let mut next = None;
        loop {
            // A peer outside the roster hears nothing more; it learns why when it next calls.
            let news =
                shared.read(|saved| saved.roster.contains(&self.key).then(|| saved.roster.news(&mut known)));
            let Some(news) = news else { return Ok(()) };
            if !news.is_empty() {
                sender.send_message(&Control::News(news)).await?;
            }
            if let Some(message) = next.take() {
                sender.send_message(&message).await?;
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(done) = requests.recv() => {
                    unanswered.push_back((Instant::now(), done));
                    next = Some(Control::Ping);
                }
                () = tokio::time::sleep(OFFER_TO_CLOSE), if self.is_bypassed(shared) => {
                    next = self.is_spare(shared).then_some(Control::Spare);
                }
                () = self.receives_bulk() => next = Some(Control::News(Vec::new())),
                frame = receiver.recv_idle() => match receiver.decode(&frame?.unwrap_or_default())? {
                    Control::News(entries) => {
                        known.extend(&entries);
                        shared.learn(&self.key, entries)?;
                    }
                    Control::Ping => next = Some(Control::Pong),
                    Control::Spare if self.is_bypassed(shared) && self.is_spare(shared) => {
                        tracing::debug!("the link to {} no longer needs its relay", self.name());
                        return Ok(());
                    }
                    Control::Spare => {}
                    Control::Pong => {
                        self.pulse.set_doubted(false);
                        if let Some((sent, done)) = unanswered.pop_front() {
                            self.gauge.note_round_trip(sent.elapsed());
                            let _ = done.send(());
                        }
                    }
                }
            }
        }
    }
}
