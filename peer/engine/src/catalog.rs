//! The network as the optimiser sees it during one attempt at a query.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_active::Reach;
use axml_documents::{FullName, Pattern, Space, split_name};
use axml_net::PeerName;
use axml_plan::{Catalog, Mode, Node, Plan, Probe, Send, Source};
use axml_tree::Name;
use axml_xdm::Sequence;

use crate::cache::fingerprint;
use crate::channel::Run;
use crate::scope::Scope;

/// How long a count is used before it is taken again.
const COUNTS_LAST: Duration = Duration::from_secs(60);

/// The answer to a probe, and when it was given.
pub type Counts = (Instant, Vec<u64>);

pub struct Network<'a> {
    pub scope: &'a Scope,
    pub variables: &'a Arc<[(Name, Sequence)]>,
    /// Sources that their peer has refused to evaluate over.
    pub unheld: &'a BTreeSet<Source>,
    /// Counts taken before this are not used.
    pub doubted: Option<Instant>,
    /// Every source resolved so far, with its site once that is chosen.
    pub sites: RefCell<BTreeMap<Source, Option<Option<String>>>>,
    /// The peer, if any, whose copies stand in for each owner that is up.
    pub copies: RefCell<BTreeMap<PeerName, Option<PeerName>>>,
}

impl Network<'_> {
    /// The sources that the asking peer reads from its own store.
    pub fn held_here(&self) -> Vec<Source> {
        let sources: Vec<_> = self.sites.borrow().keys().cloned().collect();
        sources.into_iter().filter(|source| self.site(source).is_some_and(|site| site == self.me())).collect()
    }

    fn choose_site(&self, source: &Source) -> Option<PeerName> {
        let (scope, owner) = (self.scope, PeerName::new(&source.owner).ok()?);
        if self.unheld.contains(source) {
            return None;
        }
        if owner == *scope.me() {
            return scope.holds(source, false).then_some(owner);
        }
        if let Some(holder) = self.holder_of_copies(&owner) {
            return Some(holder);
        }
        if scope.check_reachable(&owner).is_ok() {
            return Some(owner);
        }
        let name = FullName::new(&source.name, &owner);
        let holder = (!source.glob).then(|| scope.holder(Space::Document, &name).ok()).flatten()?;
        (scope.check_reachable(&holder).is_ok() && (holder != *scope.me() || scope.holds(source, false)))
            .then_some(holder)
    }

    /// One peer reads all that the query names of an owner, so that a subquery over it stays whole.
    fn holder_of_copies(&self, owner: &PeerName) -> Option<PeerName> {
        let sources: Vec<_> =
            self.sites.borrow().keys().filter(|source| source.owner == **owner).cloned().collect();
        let find = || self.scope.nearest_copies(owner, &sources);
        self.copies.borrow_mut().entry(owner.clone()).or_insert_with(find).clone()
    }

    fn probe(&self, probes: &[&Probe]) -> Vec<Option<Vec<u64>>> {
        let node = |(index, probe): (usize, &&Probe)| Node {
            id: format!("probe{index}"),
            peer: probe.peer.clone(),
            query: probe.query.clone(),
            send: Some(Send { channel: "counts".into(), mode: Mode::Direct, to: Vec::new(), copy: true }),
            reads: probe.reads.clone(),
            tentative: true,
            ..Node::default()
        };
        let plan = Arc::new(Plan { nodes: probes.iter().enumerate().map(node).collect() });
        let run = Run { scope: self.scope.clone(), plan, attempt: 0, variables: self.variables.clone() };
        let feeds = run.pull_all(run.plan.nodes.iter().map(|node| (node, Reach::default())).collect(), "");
        let counts = feeds.into_iter().flatten().map(|feed| {
            let batches = feed.ok()?.collect::<Result<Vec<_>, _>>().ok()?;
            batches
                .into_iter()
                .flatten()
                .map(|count| u64::try_from(count.as_atomic()?.as_i64()?).ok())
                .collect()
        });
        counts.collect()
    }
}

impl Catalog for Network<'_> {
    fn me(&self) -> &str {
        self.scope.me()
    }

    fn members(&self) -> Vec<String> {
        let network = self.scope.engine().network();
        let is_up = |peer: &PeerName| {
            peer == self.scope.me() || network.is_connected(peer) && self.scope.check_reachable(peer).is_ok()
        };
        self.scope.members().iter().filter(|peer| is_up(peer)).map(ToString::to_string).collect()
    }

    fn resolve(&self, uri: &str, base: Option<&str>, glob: bool) -> Option<Vec<Source>> {
        let sources: Vec<_> = if glob {
            let source =
                |owner: &PeerName| Source { owner: owner.to_string(), name: split_name(uri).0.into(), glob };
            self.scope.owners(&self.scope.pattern(uri, base)).ok()?.iter().map(source).collect()
        } else {
            let name = self.scope.resolve(Space::Document, uri, base).ok()?;
            vec![Source { owner: name.owner.to_string(), name: name.name.into(), glob }]
        };
        for source in &sources {
            // What was found of an owner's copies does not cover a source that is named only now.
            if let Entry::Vacant(unknown) = self.sites.borrow_mut().entry(source.clone()) {
                unknown.insert(None);
                self.copies.borrow_mut().retain(|owner, _| source.owner != **owner);
            }
        }
        Some(sources)
    }

    fn site(&self, source: &Source) -> Option<String> {
        if let Some(Some(site)) = self.sites.borrow().get(source) {
            return site.clone();
        }
        let site = self.choose_site(source).map(|peer| peer.to_string());
        self.sites.borrow_mut().insert(source.clone(), Some(site.clone()));
        site
    }

    fn overlap(&self, a: &Source, b: &Source) -> bool {
        let covers = |glob: &Source, document: &Source| {
            let name = document.to_string().parse();
            name.is_ok_and(|name| Pattern::parse(&glob.to_string(), "").matches(&name))
        };
        a.owner == b.owner
            && match (a.glob, b.glob) {
                (false, false) => a.name == b.name,
                (true, false) => covers(a, b),
                (false, true) => covers(b, a),
                (true, true) => {
                    let [a, b] = [a, b].map(|glob| glob.name.split(['*', '?']).next().unwrap_or_default());
                    a.starts_with(b) || b.starts_with(a)
                }
            }
    }

    fn measure(&self, probes: &[Probe]) -> Vec<Option<Vec<u64>>> {
        let cache = &self.scope.engine().0.counts;
        let is_recent = |(taken, _): &Counts| {
            taken.elapsed() < COUNTS_LAST && self.doubted.is_none_or(|since| *taken >= since)
        };
        let known =
            |probe: &Probe| cache.get(&fingerprint(probe)).filter(is_recent).map(|(_, counts)| counts);
        let unknown: Vec<_> = probes.iter().filter(|probe| known(probe).is_none()).collect();
        if !unknown.is_empty() {
            for (probe, counts) in unknown.iter().zip(self.probe(&unknown)) {
                counts
                    .into_iter()
                    .for_each(|counts| cache.insert(fingerprint(probe), (Instant::now(), counts)));
            }
        }
        probes.iter().map(known).collect()
    }

    fn round_trip(&self, peer: &str) -> Duration {
        PeerName::new(peer)
            .ok()
            .and_then(|peer| self.scope.engine().network().round_trip(&peer))
            .unwrap_or_default()
    }
}
