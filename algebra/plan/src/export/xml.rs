//! The XML form of a plan.

use axml_tree::{ANY, Builder, Document, ELEMENTS, Name, NodeId, Sink};
use axml_xdm::{Result, ns};

use super::Input;
use super::assumed::Assumed;
use super::written::{Written, WrittenNode, WrittenSend};
use crate::plan::invalid;

pub(super) fn render(plan: &Written) -> String {
    fn open(out: &mut Builder, indent: &str, name: &str, attributes: &[(&str, Option<String>)]) {
        out.text(indent);
        out.start_element(&Name::new("axml", ns::AXML, name));
        for (name, value) in attributes {
            value.iter().for_each(|value| out.attribute(&Name::local_only(name), value));
        }
    }
    let out = &mut Builder::new();
    out.start_element(&Name::new("axml", ns::AXML, "plan"));
    out.namespace("axml", ns::AXML);
    out.attribute(&Name::local_only("rules"), &plan.rules.join(" "));
    if plan.nodes.len() > 1 {
        open(out, "\n  ", "logical", &[]);
        out.text(&plan.logical);
        out.end_element();
    }
    for Assumed { peer, doc, collection, versions } in &plan.assume {
        let (peer, versions) = (Some(peer.clone()), Some(versions.clone()));
        let attributes = [
            ("peer", peer),
            ("doc", doc.clone()),
            ("collection", collection.clone()),
            ("versions", versions),
        ];
        open(out, "\n  ", "assume", &attributes);
        out.end_element();
    }
    for node in &plan.nodes {
        let figure =
            |pick: fn(&super::Measured) -> u64| node.measured.as_ref().map(|run| pick(run).to_string());
        let attributes = [
            ("id", Some(node.id.clone())),
            ("peer", node.peer.clone()),
            ("estimate", node.estimate.map(|items| items.to_string())),
            ("items", figure(|run| run.items)),
            ("bytes", figure(|run| run.bytes)),
            ("microseconds", figure(|run| run.microseconds)),
        ];
        open(out, "\n  ", "node", &attributes);
        for channel in &node.receive {
            open(out, "\n    ", "receive", &[("channel", Some(channel.clone()))]);
            out.end_element();
        }
        open(out, "\n    ", "query", &[]);
        out.text(&node.query);
        out.end_element();
        if let Some(send) = &node.send {
            let copy = send.copy.then(|| "true".into());
            open(
                out,
                "\n    ",
                "send",
                &[("channel", Some(send.channel.clone())), ("mode", send.mode.clone()), ("copy", copy)],
            );
            out.end_element();
        }
        out.text("\n  ");
        out.end_element();
    }
    out.text("\n");
    out.end_element();
    std::mem::take(out).finish().map(|plan| plan.to_xml() + "\n").unwrap_or_default()
}

pub(super) fn is_plan(text: &str) -> bool {
    let doc = axml_formats::parse_xml(text, false, &Default::default());
    doc.is_ok_and(|doc| elements(&doc, doc.root(), &["plan"]).is_ok())
}

pub(super) fn read(text: &str) -> Result<Written> {
    let options = axml_formats::Options::named("the plan");
    let doc = axml_formats::parse_xml(text, false, &options).map_err(|error| invalid(error.to_string()))?;
    let mut written = Written::default();
    for (_, plan) in elements(&doc, doc.root(), &["plan"])? {
        for (name, part) in elements(&doc, plan, &["node", "logical", "assume"])? {
            match name {
                "node" => written.nodes.push(read_node(&doc, part)?),
                "assume" => {
                    let attribute = |name| doc.attribute(part, "", name).map(str::to_owned);
                    let [peer, versions] =
                        ["peer", "versions"].map(|name| attribute(name).unwrap_or_default());
                    written.assume.push(Assumed {
                        peer,
                        doc: attribute("doc"),
                        collection: attribute("collection"),
                        versions,
                    });
                }
                _ => written.logical = doc.string_value(part).into(),
            }
        }
    }
    Ok(written)
}

fn read_node(doc: &Document, element: NodeId) -> Result<WrittenNode> {
    let attribute = |element, name| doc.attribute(element, "", name).map(str::to_owned);
    let id = attribute(element, "id").ok_or_else(|| invalid("an axml:node has no id"))?;
    let parts = elements(doc, element, &["input", "receive", "query", "send"])?;
    let all =
        |wanted| parts.iter().filter(|(name, _)| *name == wanted).map(|(_, part)| *part).collect::<Vec<_>>();
    let ([query], sends @ ([] | [_])) = (&all("query")[..], &all("send")[..]) else {
        return Err(invalid(format!("node {id} needs one axml:query, and at most one axml:send")));
    };
    if doc.children(*query, &ELEMENTS).next().is_some() {
        return Err(invalid(format!(
            "the query of node {id} holds an element: write < as &lt;, or use CDATA"
        )));
    }
    let send = |&send: &NodeId| -> Result<_> {
        let channel = attribute(send, "channel")
            .ok_or_else(|| invalid(format!("the send of node {id} has no channel")))?;
        let copy = match attribute(send, "copy").as_deref() {
            Some("true" | "1") => true,
            Some("false" | "0") | None => false,
            Some(other) => {
                return Err(invalid(format!(
                    "the send of node {id} has copy={other:?}: write true or false"
                )));
            }
        };
        Ok(WrittenSend { channel, mode: attribute(send, "mode"), copy })
    };
    let send = sends.first().map(send).transpose()?;
    Ok(WrittenNode {
        peer: attribute(element, "peer"),
        inputs: all("input").into_iter().map(|input| read_input(doc, input, &id)).collect::<Result<_>>()?,
        query: doc.string_value(*query).into(),
        send,
        id,
        ..WrittenNode::default()
    })
}

fn read_input(doc: &Document, element: NodeId, node: &str) -> Result<Input> {
    let mut input = Input { channel: String::new(), keep: None, within: None, tumbling: false };
    for attribute in doc.attributes(element, &ANY) {
        let (name, value) = (doc.local_name(attribute), doc.value(attribute));
        let unfit = |cause| invalid(format!("an input of node {node} has {name}={value:?}, {cause}"));
        match name {
            "channel" => input.channel = value.into(),
            "keep" => input.keep = Some(value.parse().map_err(|_| unfit("which is no whole number"))?),
            "within" => input.within = Some(value.into()),
            "tumbling" => input.tumbling = value.parse().map_err(|_| unfit("which is not true or false"))?,
            _ => return Err(unfit("but takes only channel, keep, within and tumbling")),
        }
    }
    match input.channel.is_empty() {
        true => Err(invalid(format!("an input of node {node} has no channel"))),
        false => Ok(input),
    }
}

/// The child elements, each of which must have one of these local names in the `axml` namespace.
fn elements<'a>(doc: &'a Document, parent: NodeId, allowed: &[&str]) -> Result<Vec<(&'a str, NodeId)>> {
    let checked =
        |child| match doc.name(child) {
            Some(name) if name.uri() != ns::AXML || !allowed.contains(&name.local()) => Err(invalid(
                format!("found <{name}> where axml:{} belongs (in {})", allowed.join(" or axml:"), ns::AXML),
            )),
            _ => Ok((doc.local_name(child), child)),
        };
    doc.children(parent, &ELEMENTS).map(checked).collect()
}
