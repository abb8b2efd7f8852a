//! What a query learns about another owner's commit, without reading a document.
//!
//! A peer answers from the commit that the query has pinned there, and keeps it pinned. So a listing
//! or a replica agrees with whatever the query later reads from that owner.

use std::time::Duration;

use axml_documents::{FullName, Pattern, Space};
use axml_net::PeerName;
use axml_plan::Source;
use axml_xdm::Result;
use futures::future::join_all;
use serde::{Deserialize, Serialize};

use crate::errors::malformed;
use crate::protocol::{Frame, Task};
use crate::scope::Scope;

/// The least time that a near member is given to say what it holds.
const PATIENCE: Duration = Duration::from_millis(100);

#[derive(Clone, Serialize, Deserialize)]
pub enum Inquiry {
    /// The names that match a glob.
    Names(String),
    /// Which versions of the sources the peer can evaluate over.
    Versions(Vec<Source>),
    /// The same of one source, which may have no documents.
    Edition(Source),
    /// The same of a service and all that it reads.
    Service(FullName),
}

#[derive(Serialize, Deserialize)]
pub enum Finding {
    Names(Vec<FullName>),
    /// `None` if some document is absent or has calls.
    Versions(Option<Digest>),
    Statistics(Option<axml_plan::Statistics>),
}

/// Stands for a set of versions, whose tags cover their names.
type Digest = [u8; 32];

impl Scope {
    pub fn find_out(&self, inquiry: Inquiry) -> Finding {
        match inquiry {
            Inquiry::Names(glob) => Finding::Names(self.names_in(self.me(), &Pattern::parse(&glob, ""))),
            Inquiry::Versions(sources) => Finding::Versions(self.versions(&sources)),
            Inquiry::Edition(source) => Finding::Versions(self.edition(&source)),
            Inquiry::Service(name) => Finding::Versions(self.service_versions(&name)),
        }
    }

    /// An owner's documents, as this peer lists them.
    pub fn names_in(&self, owner: &PeerName, share: &Pattern) -> Vec<FullName> {
        self.pinned(owner)
            .list(Space::Document, share)
            .into_iter()
            .map(|listed| listed.name().clone())
            .collect()
    }

    pub fn versions(&self, sources: &[Source]) -> Option<Digest> {
        let (mut hasher, mut count) = (blake3::Hasher::new(), 0);
        for source in sources {
            let (documents, tags) = match self.gathered(source) {
                Some(gathered) => (gathered.collection.roots().len(), gathered.digest),
                None => {
                    let snapshot = self.pinned(&PeerName::new(&source.owner).ok()?);
                    let listed = Self::listed(&snapshot, source).filter(|_| self.holds(source, false))?;
                    (
                        listed.len(),
                        listed.iter().try_fold(0, |tags, listed| Some(tags ^ listed.held()?.version.tag))?,
                    )
                }
            };
            hasher.update(&tags.to_le_bytes());
            count += documents;
        }
        (count > 0).then(|| hasher.finalize().into())
    }

    /// Whether the copies here are those of the owner's commit.
    pub fn is_confirmed(&self, owner: &PeerName, source: Source) -> bool {
        let sources = [source];
        self.versions(&sources).is_some_and(|here| {
            self.wait(self.versions_at(owner, Inquiry::Versions(sources.to_vec())))
                .is_ok_and(|there| there == Some(here))
        })
    }

    /// A peer that only answers an inquiry has not worked on the query, and stays out of its statistics.
    pub async fn inquire(&self, peer: &PeerName, inquiry: Inquiry) -> Result<Finding> {
        let mut stream = self.open(peer, Task::Inquire(inquiry)).await?;
        let Frame::Found(finding) = self.take_in(&self.receive(&mut stream).await?)? else {
            return Err(malformed("a finding is missing"));
        };
        self.take_in(&self.receive(&mut stream).await?)?;
        self.hold(stream, false);
        Ok(finding)
    }

    /// An owner's documents, as it lists them.
    pub async fn names_at(&self, owner: &PeerName, share: &Pattern) -> Result<Vec<FullName>> {
        let glob = share.to_string();
        if let Some(names) = self.calls().listings.lock().get(&glob) {
            return Ok(names.clone());
        }
        // Confirming keeps the last known listing recent, for when the owner is away.
        let (found, confirmed) =
            futures::join!(self.inquire(owner, Inquiry::Names(glob.clone())), self.confirm(owner));
        let Finding::Names(names) = confirmed.and(found)? else {
            return Err(malformed("a listing is missing"));
        };
        Ok(self.calls().listings.lock().entry(glob).or_insert(names).clone())
    }

    async fn versions_at(&self, peer: &PeerName, inquiry: Inquiry) -> Option<Digest> {
        match self.inquire(peer, inquiry).await {
            Ok(Finding::Versions(digest)) => digest,
            _ => None,
        }
    }

    /// The nearest peer that has the versions of the owner's commit, if that is this peer or one much
    /// nearer than the owner.
    pub fn nearest_copies(&self, owner: &PeerName, versions: Inquiry) -> Option<PeerName> {
        self.check_reachable(owner).ok()?;
        let (network, tuning) = (self.engine().network(), self.engine().0.tuning);
        let delay = network.round_trip(owner).unwrap_or_default();
        let near = |peer: PeerName| {
            let own = network.round_trip(&peer).unwrap_or(delay);
            let is_near = peer != *owner && network.is_connected(&peer) && own * tuning.nearer <= delay;
            is_near.then_some((own, peer))
        };
        let Finding::Versions(here) = self.find_out(versions.clone()) else { return None };
        let here = here.map(|digest| (self.me().clone(), digest));
        let mut others: Vec<_> = match here.is_none() && delay >= tuning.far {
            true => network.others().into_iter().filter_map(near).collect(),
            false => Vec::new(),
        };
        if here.is_none() && others.is_empty() {
            return None;
        }
        others.sort();
        let holding = async |(_, peer): (Duration, PeerName)| {
            let digest =
                tokio::time::timeout(delay.max(PATIENCE), self.versions_at(&peer, versions.clone())).await;
            Some((peer, digest.ok()??))
        };
        let nearest = async {
            let held = join_all(others.into_iter().map(holding)).await;
            let mut holders = here.into_iter().chain(held.into_iter().flatten()).peekable();
            holders.peek()?;
            let current = self.versions_at(owner, versions.clone()).await?;
            holders.find(|(_, digest)| *digest == current).map(|(peer, _)| peer)
        };
        self.wait(nearest).ok()?
    }
}
