//! The network as the optimiser sees it during one attempt at a query.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use axml_documents::{FullName, Space, split_name};
use axml_net::PeerName;
use axml_plan::{Catalog, Link, Probe, Source, Statistics, Urgency, Versions};
use axml_tree::Name;
use axml_xdm::Atomic;

use crate::commit::Inquiry;
use crate::locate::covers;
use crate::scope::Scope;
use crate::statistics::{Surveyor, VACANT};

pub struct Network<'a> {
    scope: &'a Scope,
    surveyor: &'a Surveyor,
    /// Sources that their peer has refused to evaluate over.
    unheld: &'a BTreeSet<Source>,
    /// Every source resolved so far, with its site once that is chosen.
    sites: RefCell<BTreeMap<Source, Option<Option<String>>>>,
    /// The peer, if any, whose copies stand in for each owner that is up.
    copies: RefCell<BTreeMap<PeerName, Option<PeerName>>>,
}

impl<'a> Network<'a> {
    pub fn new(surveyor: &'a Surveyor, unheld: &'a BTreeSet<Source>) -> Self {
        Self {
            scope: &surveyor.scope,
            surveyor,
            unheld,
            sites: Default::default(),
            copies: Default::default(),
        }
    }

    /// Whether some source that was resolved covers a restricted document.
    pub fn has_restricted(&self) -> bool {
        self.sites.borrow().keys().any(|source| self.scope.is_restricted(source))
    }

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
        let find = || self.scope.nearest_copies(owner, Inquiry::Versions(sources));
        self.copies.borrow_mut().entry(owner.clone()).or_insert_with(find).clone()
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
        let covers =
            |glob, document: &Source| document.to_string().parse().is_ok_and(|name| covers(glob, &name));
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

    fn measure(&self, probes: &[Probe], urgency: Urgency) -> Vec<Option<Statistics>> {
        self.surveyor.measure(probes, urgency)
    }

    fn vacant(&self, source: &Source) -> Option<Versions> {
        self.surveyor.seems_vacant(source).then_some(VACANT)
    }

    fn variable(&self, name: &Name) -> Option<Atomic> {
        let (_, value) = self.surveyor.variables.iter().find(|(given, _)| given == name)?;
        value.iter().next().filter(|_| value.len() == 1)?.as_atomic().cloned()
    }

    fn link(&self, peer: &str) -> Link {
        let (network, Ok(peer)) = (self.scope.engine().network(), PeerName::new(peer)) else {
            return Link::default();
        };
        Link {
            round_trip: network.round_trip(&peer).unwrap_or_default(),
            bandwidth: network.bandwidth(&peer),
        }
    }
}
