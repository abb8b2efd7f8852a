//! The plan as a Graphviz graph, with one cluster a peer.

use std::collections::BTreeSet;

use super::Explanation;
use super::text::figures;

const LINE: usize = 60;

pub(super) fn render(explanation: &Explanation) -> String {
    let nodes = &explanation.plan.nodes;
    let mut lines = vec!["digraph plan {".to_owned(), "  node [shape=box, fontname=monospace];".into()];
    for (index, peer) in nodes.iter().map(|node| &node.peer).collect::<BTreeSet<_>>().into_iter().enumerate()
    {
        lines.push(format!("  subgraph cluster_{index} {{\n    label={};", quoted(peer)));
        for node in nodes.iter().filter(|node| node.peer == *peer) {
            let characters: Vec<_> = node.query.chars().collect();
            let query: Vec<_> = characters.chunks(LINE).map(String::from_iter).collect();
            let label = format!("{}{}\n{}\n", node.id, figures(explanation, node), query.join("\n"));
            lines.push(format!("    {} [label={}];", quoted(&node.id), quoted(&label)));
        }
        lines.push("  }".into());
    }
    for (node, send) in nodes.iter().filter_map(|node| Some((node, node.send.as_ref()?))) {
        let label = quoted(&format!("{} {}", send.channel, send.mode.name()));
        lines.extend(
            send.to.iter().map(|to| format!("  {} -> {} [label={label}];", quoted(&node.id), quoted(to))),
        );
    }
    lines.join("\n") + "\n}\n"
}

fn quoted(text: &str) -> String {
    format!(
        "\"{}\"",
        text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace('\n', "\\l")
    )
}
