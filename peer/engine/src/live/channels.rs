//! What one node of a running plan has received, from other nodes and from its input channels.

use std::sync::Arc;

use axml_live::Bag;
use axml_net::PeerName;
use axml_xdm::Str;
use tokio::sync::Notify;

use super::answer::Trouble;
use super::inbox::Inbox;
use super::link::{Order, Outlet, Update, subscribe};
use super::stage::{self, Stage};
use super::wakers::{Bell, RETRY, Topic, Waker};
use super::{Task, inflow};
use crate::Engine;
use crate::errors::from_network;

struct Sender {
    channel: Str,
    /// All that it has sent, once it has begun.
    rows: Option<Bag>,
    troubles: Vec<Trouble>,
    _task: Task,
}

/// A watch that is no node of a plan has none.
pub struct Channels {
    inbox: Arc<Inbox>,
    senders: Vec<Sender>,
}

impl Channels {
    pub fn open(engine: &Engine, stage: Option<&Stage>, bell: &Arc<Bell>) -> Self {
        let mut channels = Self { inbox: Inbox::new(bell), senders: Vec::new() };
        let Some(stage) = stage else { return channels };
        for input in stage.inputs() {
            channels.add(&input.channel, |outlet| {
                engine.spawn(inflow::serve(engine.clone(), input.clone(), outlet))
            });
        }
        for (node, order) in stage.senders() {
            let (here, peer, caller) = (engine.clone(), node.peer.clone(), stage.caller.clone());
            let channel = node.send.as_ref().map_or("", |send| &send.channel);
            channels.add(channel, |outlet| engine.spawn(receive(here, peer, caller, order, outlet)));
        }
        channels
    }

    fn add(&mut self, channel: &str, start: impl FnOnce(Outlet) -> Task) {
        let (inbox, number) = (self.inbox.clone(), self.senders.len());
        let _task = start(Arc::new(move |update| inbox.push(number, update)));
        self.senders.push(Sender { channel: channel.into(), rows: None, troubles: Vec::new(), _task });
    }

    /// A sender's changes wait until all have begun, or they would be merged and some rows never seen.
    fn is_due(&self, sender: usize) -> bool {
        self.senders[sender].rows.is_none() || self.is_ready()
    }

    pub fn has_news(&self) -> bool {
        self.inbox.has(|sender| self.is_due(sender))
    }

    /// Takes in the next update, and gives how it changes which channel.
    pub fn next(&mut self) -> Option<(Str, Bag)> {
        let (number, update) = self.inbox.pop(|sender| self.is_due(sender))?;
        let sender = &mut self.senders[number];
        let (mut rows, is_whole) = match update {
            Update::First(rows) => (rows, true),
            Update::Change(rows) => (rows, false),
            other => {
                sender.troubles = if let Update::Troubled(troubles) = other { troubles } else { Vec::new() };
                return Some((sender.channel.clone(), Bag::default()));
            }
        };
        let (mut change, held) = (rows.remove(&0).unwrap_or_default(), sender.rows.get_or_insert_default());
        if is_whole {
            change.subtract(held);
        }
        held.absorb(change.clone());
        sender.troubles.clear();
        Some((sender.channel.clone(), change))
    }

    /// Whether every sender has begun.
    pub fn is_ready(&self) -> bool {
        self.senders.iter().all(|sender| sender.rows.is_some())
    }

    pub fn troubles(&self) -> Vec<Trouble> {
        let mut all = Vec::new();
        for trouble in self.senders.iter().flat_map(|sender| &sender.troubles) {
            all.extend((!all.contains(trouble)).then(|| trouble.clone()));
        }
        all
    }

    /// All that a channel holds.
    pub fn rows(&self, channel: &str) -> Bag {
        let held =
            self.senders.iter().filter(|sender| sender.channel == channel).flat_map(|sender| &sender.rows);
        held.flat_map(Bag::iter).map(|(row, count)| (row.clone(), count)).collect()
    }
}

/// Follows a node on some peer, and again whenever that has been away.
async fn receive(engine: Engine, peer: String, caller: PeerName, order: stage::Order, outlet: Outlet) {
    let peer = match PeerName::new(&peer) {
        Ok(peer) => peer,
        Err(error) => return outlet(Update::Troubled(vec![Trouble::Failed(from_network(error))])),
    };
    let members = Waker::new(&engine);
    // No document has this name, so only a change among the members rings.
    members.follow(Topic::Meaning, ["@"]);
    loop {
        let broken = Arc::new(Notify::new());
        let (tell, onward) = (broken.clone(), outlet.clone());
        let relay =
            move |update| if let Update::Broken(_) = update { tell.notify_one() } else { onward(update) };
        let subscription = subscribe(&engine, &peer, &caller, Order::Stage(order.clone()), Arc::new(relay));
        broken.notified().await;
        drop(subscription);
        outlet(Update::Troubled(vec![Trouble::Away(peer.clone())]));
        _ = tokio::time::timeout(RETRY, members.bell.rung()).await;
    }
}
