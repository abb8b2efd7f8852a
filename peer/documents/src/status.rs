//! Where the copies of documents are, how far behind, and why.

use axml_net::PeerName;
use serde::{Deserialize, Serialize};

use crate::protocol::Holding;
use crate::{Documents, Entry, FullName, Space};

/// One replica of one document.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replica {
    pub space: Space,
    pub name: FullName,
    pub holder: PeerName,
    /// The number of the version held, if one is whole.
    pub version: Option<u64>,
    /// How many versions it lags behind the latest known here.
    pub behind: u64,
    /// Why the last try to catch up failed.
    pub error: Option<String>,
}

fn replica(latest: &Entry, holder: &PeerName, holding: Holding) -> Replica {
    let held = holding.held.map(|held| held.version);
    let lag = latest.version.number.saturating_sub(held.map_or(0, |held| held.number)).max(1);
    Replica {
        space: latest.space,
        name: latest.name.clone(),
        holder: holder.clone(),
        version: held.map(|held| held.number),
        behind: if held == Some(latest.version) { 0 } else { lag },
        error: holding.error,
    }
}

impl Documents {
    /// Asks the connected members what they hold of this peer's documents, and adds what is held here.
    pub async fn copies(&self) -> Vec<Replica> {
        let listing = self.listing();
        let live = || listing.all().filter(|listed| !listed.is_deleted());
        let own = live().filter(|listed| self.owns(listed.entry())).map(|listed| listed.entry().id).collect();
        let others = live().filter(|listed| !self.owns(listed.entry()) || !listed.is_current());
        let others: Vec<_> = others.map(|listed| listed.entry().id).collect();
        let mut answers = self.holdings(&self.sources(self.name()), own).await;
        answers.push((self.name().clone(), self.answer_holdings(self.name(), &others, false).await));
        let mut found = Vec::new();
        for (holder, holdings) in answers {
            let row = |holding: Holding| Some(replica(listing.get(&holding.id)?.entry(), &holder, holding));
            found.extend(holdings.into_iter().flatten().filter_map(row));
        }
        found.sort_by(|a, b| (a.space, &a.name, &a.holder).cmp(&(b.space, &b.name, &b.holder)));
        found
    }
}
