//! Plans, and what makes one valid.

use std::collections::{BTreeMap, BTreeSet};

use axml_syntax::Span;
use axml_xdm::{Error, Result};
use serde::{Deserialize, Serialize};

use crate::Source;

/// The most query nodes in one plan.
pub const MAX_NODES: usize = 1000;

/// Query nodes joined by channels. The one node that sends nowhere gives the answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    pub nodes: Vec<Node>,
}

/// A query placed on a peer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Node {
    pub id: String,
    pub peer: String,
    /// A whole XQuery, in which `axml:receive("c1")` reads a channel.
    pub query: String,
    pub send: Option<Send>,
    /// What the peer must hold, free of calls, for the node to start.
    pub reads: Vec<Source>,
    /// The node is the only one that reads documents, so it may expand their calls itself.
    pub expands: bool,
    /// The node does work that the query might never have done, so its failure is not the query's.
    pub tentative: bool,
    /// The number of items that the optimiser expects.
    pub estimate: Option<u64>,
    /// More items than this mean that the optimiser chose badly.
    pub limit: Option<u64>,
    /// The part of the user's query that the node stands for.
    #[serde(skip)]
    pub span: Option<Span>,
}

/// Where a node's result goes. A channel with several senders gives their items in plan order.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Send {
    pub channel: String,
    pub mode: Mode,
    /// The nodes that receive the channel, in plan order.
    pub to: Vec<String>,
    /// Nodes travel as copies, which stream. Otherwise they keep their identity and surroundings.
    pub copy: bool,
}

/// How items are shared among a channel's receivers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Mode {
    /// There is one receiver.
    Direct,
    /// Each receiver gets every item.
    Broadcast,
    /// Items with equal keys go to the same receiver. An array's key is its first member.
    Partition,
    /// Each item is an array of keys and items. The items go to the receivers of those keys.
    Shuffle,
    /// Each receiver gets a function, which is false of keys that equal none of the items.
    Filter,
}

impl Mode {
    /// Every mode.
    pub const ALL: [Self; 5] = [Self::Direct, Self::Broadcast, Self::Partition, Self::Shuffle, Self::Filter];

    /// The name in plan documents.
    pub fn name(self) -> &'static str {
        match self {
            Self::Direct => "direct",
            Self::Broadcast => "broadcast",
            Self::Partition => "partition",
            Self::Shuffle => "shuffle",
            Self::Filter => "filter",
        }
    }
}

pub(crate) fn invalid(reason: impl Into<String>) -> Error {
    Error::axml("invalid-plan", reason)
}

pub(crate) fn check_size(nodes: usize) -> Result<()> {
    match nodes > MAX_NODES {
        true => Err(invalid(format!("the plan has more than {MAX_NODES} nodes"))),
        false => Ok(()),
    }
}

impl Node {
    /// Whether this node's result goes to the node `id`.
    pub fn feeds(&self, id: &str) -> bool {
        self.send.as_ref().is_some_and(|send| send.to.iter().any(|to| to == id))
    }
}

impl Plan {
    /// The node that gives the answer.
    pub fn root(&self) -> Result<&Node> {
        let mut roots = self.nodes.iter().filter(|node| node.send.is_none());
        match (roots.next(), roots.next()) {
            (Some(root), None) => Ok(root),
            (Some(a), Some(b)) => {
                Err(invalid(format!("{} and {} both lack a send; only one may", a.id, b.id)))
            }
            _ => Err(invalid("no node gives the answer: one must have no send")),
        }
    }

    /// The nodes whose results the node `id` receives, in plan order.
    pub fn inputs<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a Node> {
        self.nodes.iter().filter(move |node| node.feeds(id))
    }

    /// The node and all that it depends on: what its peer needs to run it.
    pub fn upstream(&self, node: &Node) -> Plan {
        let mut needed = BTreeSet::from([node.id.as_str()]);
        let mut pending = vec![node.id.as_str()];
        while let Some(id) = pending.pop() {
            pending.extend(self.inputs(id).map(|input| input.id.as_str()).filter(|id| needed.insert(id)));
        }
        Plan { nodes: self.nodes.iter().filter(|node| needed.contains(node.id.as_str())).cloned().collect() }
    }

    /// The most channels between peers that an item passes on its way to the answer.
    pub fn round_trips(&self) -> usize {
        let mut depths = BTreeMap::new();
        for node in self.sorted().unwrap_or_default() {
            let hops =
                self.inputs(&node.id).map(|from| depths[&from.id] + usize::from(from.peer != node.peer));
            let depth = hops.max().unwrap_or(0);
            depths.insert(&node.id, depth);
        }
        depths.into_values().max().unwrap_or(0)
    }

    /// Refuses a plan that is too large, names a node twice, or has a cycle.
    pub fn check_shape(&self) -> Result<()> {
        check_size(self.nodes.len())?;
        let mut ids = BTreeSet::new();
        match self.nodes.iter().find(|node| !ids.insert(&node.id)) {
            Some(twice) => Err(invalid(format!("two nodes have the id {}", twice.id))),
            None => self.sorted().map(drop),
        }
    }

    /// Senders before their receivers.
    fn sorted(&self) -> Result<Vec<&Node>> {
        let mut waiting: BTreeMap<&str, usize> =
            self.nodes.iter().map(|node| (node.id.as_str(), 0)).collect();
        let receivers =
            |node: &'_ Node| node.send.iter().flat_map(|send| send.to.clone()).collect::<Vec<_>>();
        for to in self.nodes.iter().flat_map(receivers) {
            waiting.get_mut(to.as_str()).into_iter().for_each(|count| *count += 1);
        }
        let mut sorted = Vec::new();
        while let Some(next) = self.nodes.iter().find(|node| waiting.get(node.id.as_str()) == Some(&0)) {
            waiting.remove(next.id.as_str());
            for to in receivers(next) {
                waiting.get_mut(to.as_str()).into_iter().for_each(|count| *count -= 1);
            }
            sorted.push(next);
        }
        if waiting.is_empty() {
            return Ok(sorted);
        }
        let stuck: Vec<_> = waiting.into_keys().collect();
        Err(invalid(format!("the channels form a cycle, on which these nodes wait: {}", stuck.join(", "))))
    }
}
