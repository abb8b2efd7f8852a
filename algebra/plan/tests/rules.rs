//! Shows each rule at work: `rules.txt` holds queries asked at `p0`, each followed by its plan.
//!
//! A query is a line that starts with `> `, after an optional `! STRATEGY` line. Documents whose
//! names start with `big` have 10,000 items, with `many` 50,000, with `huge` 500,000, and the
//! others 10. `copy@p1` is read from `p3`.
//! Collections whose names start with `keyed` are equally partitioned.
//! `BLESS=1 cargo test -p axml-plan` writes the present plans into the file.

use std::collections::BTreeSet;
use std::time::Duration;

use axml_plan::{Catalog, Probe, RULES, Source, Strategy, Tuning, optimise};
use axml_syntax::display;

struct Imagined;

impl Catalog for Imagined {
    fn me(&self) -> &str {
        "p0"
    }

    fn members(&self) -> Vec<String> {
        vec!["p1".into(), "p2".into(), "p3".into()]
    }

    fn resolve(&self, uri: &str, _: Option<&str>, glob: bool) -> Option<Vec<Source>> {
        let (name, owner) = uri.split_once('@')?;
        let owners = if owner == "*" { vec!["p1", "p2"] } else { vec![owner] };
        Some(
            owners.into_iter().map(|owner| Source { owner: owner.into(), name: name.into(), glob }).collect(),
        )
    }

    fn site(&self, source: &Source) -> Option<String> {
        Some(if source.name == "copy" { "p3".into() } else { source.owner.clone() })
    }

    fn overlap(&self, a: &Source, b: &Source) -> bool {
        a == b
    }

    fn measure(&self, probes: &[Probe]) -> Vec<Option<Vec<u64>>> {
        let size = |probe: &Probe| match &probe.query {
            query if query.contains("\"huge") => 500_000,
            query if query.contains("\"many") => 50_000,
            query if query.contains("\"big") => 10_000,
            _ => 10,
        };
        let counts =
            |probe: &Probe| match probe.query.contains("\"keyed") && probe.query.contains("codepoints") {
                true => vec![u64::from(probe.peer == "p1")],
                false if probe.query.contains("tail(") => vec![0],
                false => vec![size(probe); 4],
            };
        probes.iter().map(|probe| Some(counts(probe))).collect()
    }

    fn round_trip(&self, _: &str) -> Duration {
        Duration::ZERO
    }
}

#[test]
fn each_rule_gives_the_plan_that_is_written_down() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules.txt");
    let script = std::fs::read_to_string(path).unwrap();
    let (mut lines, mut fired, mut strategy) = (Vec::new(), BTreeSet::new(), Strategy::default());
    for line in script.lines().filter(|line| !line.starts_with("  ")) {
        lines.push(line.to_owned());
        strategy.shuffle |= line == "! shuffle";
        strategy.ordered_sums |= line == "! ordered sums";
        strategy.careful |= line == "! careful";
        let Some(query) = line.strip_prefix("> ") else { continue };
        let module = axml_xquery::check(query, &Default::default()).unwrap();
        let placed = optimise(module, &Imagined, Tuning::default(), std::mem::take(&mut strategy));
        for node in &placed.plan.nodes {
            let text = node.query.split_whitespace().collect::<Vec<_>>().join(" ");
            lines.push(match &node.send {
                Some(send) => format!("  {}: {text} -> {}", node.peer, send.channel),
                None => format!("  {}: {}", node.peer, display(&placed.root, &placed.root.body)),
            });
        }
        lines.push(format!("  ({})", placed.rules.join(", ")));
        fired.extend(placed.rules);
    }
    let found = lines.join("\n") + "\n";
    if std::env::var_os("BLESS").is_some() {
        std::fs::write(path, &found).unwrap();
    } else {
        found.lines().zip(script.lines()).for_each(|(found, written)| assert_eq!(found, written));
        assert_eq!(found.lines().count(), script.lines().count());
    }
    assert_eq!(fired, RULES.iter().map(|rule| rule.name).collect());
}
