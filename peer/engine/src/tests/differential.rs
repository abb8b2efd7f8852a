//! On random documents, placements and queries, the optimised answer is the one-peer answer.
//!
//! `AXML_SEEDS=0..500 cargo test -p axml-engine differential` runs more worlds.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use axml_documents::{FullName, Pattern};
use axml_functions::Host;
use axml_functions::output::Style;
use axml_tree::{Document, Identity, Meta, Node};
use axml_xdm::{Result, Sequence};
use axml_xquery::{Inputs, Query, check};
use fastrand::Rng;

use super::{Cluster, EAGER, REMOTE, random, written, xml};
use crate::{Control, Request};

const PEERS: usize = 4;
const QUERIES: usize = 60;

/// Every document in one place, with no engine around the evaluator.
struct OnePeer(BTreeMap<FullName, Document>);

impl Host for OnePeer {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        Ok(self.0[&uri.parse().unwrap()].clone().into_root())
    }

    fn collection(&self, glob: Option<&str>, _: Option<&str>) -> Result<Sequence> {
        let pattern = Pattern::parse(glob.unwrap(), "");
        Ok(self
            .0
            .iter()
            .filter(|(name, _)| pattern.matches(name))
            .map(|(_, doc)| doc.clone().into_root())
            .collect())
    }
}

/// Stores a random world, and gives its documents with their calls expanded.
fn populate(cluster: &Cluster, rng: &mut Rng, with_calls: bool) -> OnePeer {
    let owners = ["d1", "d2", "c/1", "c/2", "c/3"].map(|name| (name, rng.usize(1..=PEERS)));
    for (index, (name, owner)) in owners.into_iter().enumerate() {
        // The first two documents call each other, and the third calls into that cycle.
        let (callee, at) = owners[usize::from(index == 0)];
        let call = format!("<axml:call xmlns:axml='urn:axml:1' service='{callee}@p{at}'/>");
        let call = if with_calls && index < 3 { call.as_str() } else { "" };
        cluster.put(
            owner,
            name,
            &format!("<r>{}{call}{}</r>", random::content(rng, 0), random::content(rng, 1)),
        );
        cluster.service(owner, name, &format!("doc('{name}')/r/a"));
        let holder = rng.usize(1..=PEERS);
        if holder != owner {
            cluster.replicate(holder, &format!("{name}@p{owner}"));
        }
    }
    let expanded = |(name, owner): (&str, usize)| {
        let full = format!("{name}@p{owner}");
        let (document, _) = cluster.at(owner).document(&full, true, Control::default()).unwrap();
        let identity = Some(Identity { owner: format!("p{owner}"), name: name.into(), version: 0 });
        let meta = Meta { uri: Some(full.as_str().into()), identity, ..Meta::default() };
        (full.parse().unwrap(), xml(&document.to_xml()).with_meta(meta))
    };
    OnePeer(owners.into_iter().map(expanded).collect())
}

/// Asks random queries of one world, and adds the rules that they fired.
fn compare(seed: u64, fired: &mut BTreeSet<&'static str>) -> usize {
    let (cluster, rng) =
        (Cluster::tuned(PEERS, if seed % 3 == 1 { REMOTE } else { EAGER }), &mut Rng::with_seed(seed));
    let together = Arc::new(populate(&cluster, rng, seed % 4 == 3));
    let names: Vec<_> = together.0.keys().map(ToString::to_string).collect();
    let mut answered = 0;
    for _ in 0..QUERIES {
        let (text, asker) = (random::query(rng, &names), rng.usize(1..=PEERS));
        let query = Query::compile(&check(&text, &Default::default()).expect(&text)).unwrap();
        let expected = written(Style::Typed, |output| {
            query.run(Inputs { host: together.clone(), ..Inputs::default() }, output)
        });
        let request = Request { optimize: rng.u8(..12) != 0, ..Request::new(&text) };
        // This also gathers the statistics that a query alone would not wait for.
        let explained = cluster.at(asker).explain(&request, false, Control::default()).unwrap();
        let found =
            written(Style::Typed, |output| cluster.at(asker).query(&request, output, Control::default()));
        let (expected, found) = (expected.map(|(answer, ())| answer), found.map(|(answer, _)| answer));
        let agree = match (&expected, &found) {
            (Ok(expected), Ok(found)) => expected == found,
            (Err(expected), Err(found)) => expected.code() == found.code(),
            // An optimiser may skip the work that fails, but may not invent a failure.
            (expected, _) => expected.is_err(),
        };
        let plan = explained.render(Default::default());
        assert!(agree, "seed {seed} at p{asker}: {text}\n{plan}\nexpected {expected:?}\nfound    {found:?}");
        fired.extend(explained.rules);
        answered += usize::from(expected.is_ok_and(|answer| !answer.is_empty()));
    }
    answered
}

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("AXML_SEEDS") else { return 0..8 };
    let (from, to) = range.split_once("..").expect("AXML_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

#[test]
fn every_plan_gives_the_one_peer_answer_and_every_rule_fires() {
    let mut fired = BTreeSet::new();
    let answered: usize = seeds().map(|seed| compare(seed, &mut fired)).sum();
    assert!(answered * 2 > seeds().count() * QUERIES, "most queries should have an answer");
    fired.extend(super::partitions::compare(seeds().start));
    fired.extend(super::joins::compare(seeds().start));
    let idle: Vec<_> =
        axml_plan::RULES.iter().map(|rule| rule.name).filter(|name| !fired.contains(name)).collect();
    assert!(idle.is_empty(), "these rules never fired: {idle:?}");
}
