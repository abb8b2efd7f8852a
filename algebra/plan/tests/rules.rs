//! Shows each rule at work: `rules.txt` holds queries asked at `p0`, each followed by its plan.
//!
//! A query is a line that starts with `> `, after an optional `! STRATEGY` line. Documents whose
//! names start with `big` have 10,000 items, with `many` 50,000, with `huge` 500,000, and the
//! others 10. `copy@p1` is read from `p3`.
//! Collections whose names start with `keyed` have keys that start with their peer's name, and
//! those with `sparse` have nothing on `p1`.
//! `BLESS=1 cargo test -p axml-plan` writes the present plans into the file.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use axml_plan::{
    Catalog, Optimised, Probe, RULES, Source, Statistics, Strategy, Tuning, Urgency, Values, Versions,
    optimise,
};
use axml_syntax::display;
use axml_xdm::Atomic;

/// With the keys that it has made up, by their prefix and number.
#[derive(Default)]
struct Imagined(RefCell<BTreeMap<(String, u64), Values>>);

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

    fn measure(&self, probes: &[Probe], _: Urgency) -> Vec<Option<Statistics>> {
        let statistics = |probe: &Probe| {
            let node = probe.plan.nodes.last()?;
            let sizes = [("tail(", 0), ("\"huge", 500_000), ("\"many", 50_000), ("\"big", 10_000), ("", 10)];
            let (_, items) = sizes.into_iter().find(|(name, _)| node.query.contains(name))?;
            let prefix = if node.query.contains("\"keyed") { &node.peer } else { "" };
            let key = |n| Atomic::untyped(format!("{prefix}{n}").as_str());
            let is_fact = node.query.starts_with("[(), ");
            let keys = (!is_fact || node.query.contains("\"keyed")).then(|| {
                self.0
                    .borrow_mut()
                    .entry((prefix.into(), items))
                    .or_insert_with(|| (0..items).map(key).collect())
                    .clone()
            })?;
            let keys = vec![keys; if is_fact { 1 } else { 4 }];
            Some(Statistics { items, bytes: 50 * items, keys, ..Statistics::default() })
        };
        probes.iter().map(statistics).collect()
    }

    fn vacant(&self, source: &Source) -> Option<Versions> {
        (source.name.starts_with("sparse") && source.owner == "p1").then(Versions::default)
    }
}

#[test]
fn each_rule_gives_the_plan_that_is_written_down() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/rules.txt");
    let script = std::fs::read_to_string(path).unwrap();
    let (mut lines, mut fired, mut strategy) = (Vec::new(), BTreeSet::new(), Strategy::default());
    let catalog = Imagined::default();
    for line in script.lines().filter(|line| !line.starts_with("  ")) {
        lines.push(line.to_owned());
        strategy.shuffle |= line == "! shuffle";
        strategy.ordered_sums |= line == "! ordered sums";
        strategy.careful |= line == "! careful";
        let Some(query) = line.strip_prefix("> ") else { continue };
        let module = axml_xquery::check(query, &Default::default()).unwrap();
        let placed = optimise(module, &catalog, Tuning::default(), std::mem::take(&mut strategy));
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

fn placed(query: &str) -> Optimised {
    let module = axml_xquery::check(query, &Default::default()).unwrap();
    optimise(module, &Imagined::default(), Tuning::default(), Strategy::default())
}

fn logical(query: &str) -> String {
    let placed = placed(query);
    display(&placed.root, &placed.logical)
}

fn joined(count: usize, separator: &str, part: impl Fn(usize) -> String) -> String {
    Vec::from_iter((0..count).map(part)).join(separator)
}

/// Each is another document, and neighbours are on different peers.
fn document(number: usize) -> String {
    format!("doc('d{number}@p{}')", 1 + number % 2)
}

#[test]
fn a_query_that_needs_over_1000_nodes_is_not_cut() {
    let nodes = |senders| placed(&joined(senders, ", ", document)).plan.nodes.len();
    assert_eq!([nodes(999), nodes(1000)], [1000, 1]);
}

#[test]
fn at_most_64_variables_are_written_out() {
    let left = |count| {
        let lets = joined(count, " ", |n| format!("let $v{n} := {}", document(n)));
        logical(&format!("{lets} return ({})", joined(count, ", ", |n| format!("$v{n}"))))
            .matches(":=")
            .count()
    };
    assert_eq!([left(64), left(65)], [0, 1]);
}

#[test]
fn what_is_uncut_when_the_work_runs_out_stays_so() {
    let senders = |padding| {
        let (padding, tags) = (joined(padding, ",", |_| "1".into()), 20);
        let core = format!("{padding}, {}, {}", document(0), document(1));
        placed(&format!("{}{core}{}", "<a>{".repeat(tags), "}</a>".repeat(tags))).plan.nodes.len() - 1
    };
    // Each rule looks at the padding again under each tag.
    assert_eq!([senders(4000), senders(8000)], [2, 0]);
}

#[test]
fn a_name_that_each_let_doubles_is_spelt_only_while_it_is_short() {
    let query = |times| {
        let lets = joined(times, " ", |n| format!("let $v{} := $v{n} || $v{n}", n + 1));
        format!("let $v0 := 'x' {lets} return doc($v{times} || '@p1')")
    };
    assert_eq!(logical(&query(2)), r#"doc("xxxx@p1")"#);
    let long = logical(&query(34));
    assert!(long.contains("$v34") && long.len() < 20_000, "{}", long.len());
}

#[test]
fn a_sort_whose_collation_is_a_function_is_not_taken_for_a_filter() {
    let query = "sort((doc('a@p1'), doc('b@p2')), function($d) { $d/r = 1 })";
    assert!(logical(query).starts_with("sort("), "{}", logical(query));
}
