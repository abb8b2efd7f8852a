//! A plan as people write and edit it, and the checks that it must pass to run.

use std::collections::BTreeSet;

use axml_syntax::Module;
use axml_xdm::Result;
use serde::{Deserialize, Serialize};

use super::assumed::Assumed;
use super::{Explanation, Input, Measured, xml};
use crate::plan::{check_size, invalid};
use crate::{Assumption, Mode, Node, Plan, Send, channels_of};

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Written {
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub logical: String,
    #[serde(default)]
    pub rules: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub assume: Vec<Assumed>,
    pub nodes: Vec<WrittenNode>,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenNode {
    pub id: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peer: Option<String>,
    /// For the reader: the query decides what is received.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub receive: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub inputs: Vec<Input>,
    pub query: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub send: Option<WrittenSend>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub estimate: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct WrittenSend {
    pub channel: String,
    #[serde(default)]
    pub mode: Option<String>,
    #[serde(default)]
    pub copy: bool,
}

impl Written {
    pub fn of(explanation: &Explanation) -> Self {
        let plan = &explanation.plan;
        let node = |node: &Node| WrittenNode {
            id: node.id.clone(),
            peer: node.send.as_ref().map(|_| node.peer.clone()),
            receive: plan
                .inputs(&node.id)
                .filter_map(|input| Some(input.send.as_ref()?.channel.clone()))
                .collect(),
            inputs: Vec::new(),
            query: node.query.clone(),
            send: node.send.as_ref().map(|send| WrittenSend {
                channel: send.channel.clone(),
                mode: Some(send.mode.name().into()),
                copy: send.copy,
            }),
            estimate: node.estimate,
            measured: explanation.total(&node.id),
        };
        let rules = explanation.rules.iter().map(|rule| rule.to_string()).collect();
        let assume = explanation.assumptions.iter().map(Assumed::of).collect();
        Self {
            logical: explanation.logical.clone(),
            rules,
            assume,
            nodes: plan.nodes.iter().map(node).collect(),
        }
    }
}

fn read(text: &str) -> Result<Written> {
    match text.trim_start().starts_with('{') {
        true => serde_json::from_str(text).map_err(|error| invalid(format!("the plan's JSON: {error}"))),
        false => xml::read(text),
    }
}

/// Whether a text is meant as a plan and not as a query.
pub fn is_plan(text: &str) -> bool {
    text.trim_start().starts_with('{') || xml::is_plan(text)
}

/// The query that a plan says it was made from.
pub fn logical_of(text: &str) -> Option<String> {
    read(text).ok().map(|written| written.logical).filter(|logical| !logical.is_empty())
}

/// What must be confirmed before a plan is run.
pub fn assumptions_of(text: &str) -> Result<Vec<Assumption>> {
    read(text)?.assume.into_iter().map(Assumed::read).collect()
}

/// Reads a plan in XML or JSON, to be run by the peer `me`. `check` parses one node's query.
pub fn import(
    text: &str,
    me: &str,
    members: &[String],
    check: impl Fn(&str) -> Result<Module>,
) -> Result<Plan> {
    let (plan, inputs) = import_endless(text, me, members, check)?;
    let Some(Input { channel, .. }) = inputs.iter().flatten().next() else { return Ok(plan) };
    Err(invalid(format!("the plan reads the input channel {channel}, which never ends"))
        .with_hint("give it to `axml watch` or `axml subscribe`"))
}

/// As [`import`], for a plan that stays open. It comes with the input channels of each node.
pub fn import_endless(
    text: &str,
    me: &str,
    members: &[String],
    check: impl Fn(&str) -> Result<Module>,
) -> Result<(Plan, Vec<Vec<Input>>)> {
    let Written { nodes, assume, .. } = read(text)?;
    if !assume.is_empty() && nodes.iter().any(|node| !node.inputs.is_empty()) {
        return Err(invalid("a plan that never ends cannot assume versions"));
    }
    check_size(nodes.len())?;
    let channels = |node: &WrittenNode| {
        let module =
            check(&node.query).map_err(|error| error.without_span().within(format!("node {}", node.id)))?;
        match module.updating {
            true => Err(invalid(format!("node {} is an update, and a plan only reads", node.id))),
            false => Ok(channels_of(&module)),
        }
    };
    let received = nodes.iter().map(channels).collect::<Result<Vec<_>>>()?;
    let mut plan = Plan::default();
    for (node, reads) in nodes.iter().zip(&received) {
        let id = &node.id;
        let is_sent =
            |channel: &str| nodes.iter().flat_map(|node| &node.send).any(|send| send.channel == channel);
        let inputs = |channel: &str| node.inputs.iter().filter(|input| input.channel == channel).count();
        for Input { channel, .. } in &node.inputs {
            if is_sent(channel) || inputs(channel) > 1 {
                return Err(invalid(format!(
                    "the input {channel} of node {id} has the name of another channel"
                )));
            } else if !reads.contains(channel.as_str()) {
                return Err(invalid(format!("node {id} never receives its input {channel}")));
            }
        }
        if let Some(channel) = reads.iter().find(|channel| !is_sent(channel) && inputs(channel) == 0) {
            return Err(invalid(format!("node {id} receives {channel}, to which no node sends")));
        }
        let peer = node.peer.clone().unwrap_or_else(|| me.into());
        if !members.contains(&peer) {
            return Err(invalid(format!(
                "node {id} is placed on {peer}, which is none of {}",
                members.join(", ")
            )));
        }
        if node.send.is_none() && peer != me {
            return Err(invalid(format!(
                "node {id} gives the answer, so it runs on {me}: remove its peer, or add a send"
            )));
        }
        let wire = |send: &WrittenSend| {
            let readers =
                nodes.iter().zip(&received).filter(|(_, reads)| reads.contains(send.channel.as_str()));
            wire(id, send, readers.map(|(node, _)| node.id.clone()).collect())
        };
        let send = node.send.as_ref().map(wire).transpose()?;
        plan.nodes.push(Node { id: id.clone(), peer, query: node.query.clone(), send, ..Node::default() });
    }
    plan.check_shape()?;
    plan.root()?;
    Ok((plan, nodes.into_iter().map(|node| node.inputs).collect()))
}

fn wire(id: &str, send: &WrittenSend, to: Vec<String>) -> Result<Send> {
    let (channel, name) = (&send.channel, send.mode.as_deref().unwrap_or("direct"));
    let Some(mode) = Mode::ALL.into_iter().find(|mode| mode.name() == name) else {
        let modes = Mode::ALL.map(Mode::name).join(", ");
        return Err(invalid(format!("node {id} sends in mode {name:?}, which is none of {modes}")));
    };
    match to.len() {
        0 => Err(invalid(format!("node {id} sends to {channel}, which no node receives"))),
        2.. if mode == Mode::Direct => Err(invalid(format!(
            "{} all receive {channel}, so node {id} must send in mode broadcast or partition",
            to.join(", ")
        ))),
        _ => Ok(Send { channel: channel.clone(), mode, to, copy: send.copy }),
    }
}
