//! The form that `explain` prints.

use std::collections::BTreeSet;

use super::Explanation;
use crate::{Mode, Node};

pub(super) fn render(explanation: &Explanation) -> String {
    let mut lines = vec!["logical plan".to_owned()];
    lines.extend(indented(&explanation.logical, 2));
    lines.push("placed plan".into());
    for node in &explanation.plan.nodes {
        lines.push(format!("  {} at {}{}", node.id, node.peer, figures(explanation, node)));
        let fetches = || explanation.fetches.iter().filter(|fetch| fetch.node == node.id);
        let sends = explanation.plan.inputs(&node.id).filter_map(|input| input.send.as_ref());
        let channels: BTreeSet<_> = sends.map(|send| (send.channel.len(), &send.channel)).collect();
        for (_, channel) in &channels {
            let kept = fetches().find(|fetch| fetch.source == **channel).map(|fetch| keeping(&fetch.pattern));
            lines.push(format!("    receive {channel}{}", kept.unwrap_or_default()));
        }
        for fetch in fetches().filter(|fetch| channels.iter().all(|(_, channel)| **channel != fetch.source)) {
            lines.push(format!("    fetch   {}{}", fetch.source, keeping(&fetch.pattern)));
        }
        lines.push(format!(
            "    query   {}",
            indented(&node.query, 12).collect::<Vec<_>>().join("\n").trim_start()
        ));
        if let Some(send) = &node.send {
            let mode =
                if send.mode == Mode::Direct { String::new() } else { format!(" ({})", send.mode.name()) };
            lines.push(format!("    send    {} to {}{mode}", send.channel, send.to.join(", ")));
        }
    }
    if !explanation.assumptions.is_empty() {
        let sources: Vec<_> =
            explanation.assumptions.iter().map(|assumed| assumed.source.to_string()).collect();
        lines.push(format!("assumes no change to: {}", sources.join(", ")));
    }
    let rules = if explanation.rules.is_empty() { "none".into() } else { explanation.rules.join(", ") };
    lines.push(format!("rules: {rules}"));
    lines.push(format!("round trips along channels: {}", explanation.plan.round_trips()));
    if !explanation.operators.is_empty() {
        lines.push("operators at the asking peer".into());
        lines.extend(indented(&explanation.operators, 2));
    }
    if !explanation.outside.is_empty() {
        lines.push("outside sources".into());
        lines.extend(explanation.outside.iter().flat_map(|line| indented(line, 2)));
    }
    lines.join("\n") + "\n"
}

fn keeping(pattern: &str) -> String {
    format!(", keeping {}", if pattern.is_empty() { "the nodes alone" } else { pattern })
}

fn indented(text: &str, width: usize) -> impl Iterator<Item = String> {
    text.lines().map(move |line| format!("{:width$}{line}", ""))
}

pub(super) fn figures(explanation: &Explanation, node: &Node) -> String {
    let mut figures = Vec::from_iter(node.estimate.map(|items| format!("estimated {items} items")));
    match explanation.total(&node.id) {
        Some(run) => {
            let milliseconds = run.microseconds as f64 / 1000.0;
            figures.push(format!("{} items, {} bytes, {milliseconds:.1} ms", run.items, run.bytes));
        }
        None if !explanation.measured.is_empty() => figures.push("not read to its end".into()),
        None => {}
    }
    if figures.is_empty() { String::new() } else { format!("  [{}]", figures.join("; ")) }
}
