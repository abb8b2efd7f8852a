//! Bringing two listings into agreement: when a query needs it, after a commit, and on connecting.
//! Nothing is sent while nothing changes.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axml_net::PeerName;
use axml_store::Durability;
use futures::future::join_all;

use crate::documents::{Backoff, blocking};
use crate::listing::{Listing, Summary};
use crate::names::peer_name;
use crate::protocol::{Exchange, Request};
use crate::restricted::digest;
use crate::signature::Verifier;
use crate::{Documents, Entry, Error, KeyId, Pattern, Result};

/// Commits within this time of an announcement travel together in the next.
const ANNOUNCE_PAUSE: Duration = Duration::from_millis(10);
/// What is new, then what that showed the other side to lack, then everything.
const ROUNDS: usize = 3;
/// More entries than this are sent only to a peer that asks for them. It asks one member at a time,
/// so that a newcomer does not get the whole listing from each.
const BACKLOG: usize = 4096;

/// The background exchange with one member.
#[derive(Default)]
pub(crate) struct Link {
    running: bool,
    due: bool,
    /// What the member last said of this peer's own entries.
    heard: Option<Summary>,
}

pub(crate) type Links = BTreeMap<PeerName, Link>;

fn offer<'a>(
    listing: &Listing,
    theirs: impl IntoIterator<Item = &'a Summary>,
    thorough: bool,
) -> Vec<Arc<Entry>> {
    theirs
        .into_iter()
        .flat_map(|summary| listing.offer(summary, thorough).cloned().collect::<Vec<_>>())
        .collect()
}

impl Documents {
    /// Learns all that `owner` has acknowledged so far, in one round trip as a rule.
    pub async fn confirm(&self, owner: &str) -> Result<()> {
        if owner == self.name().as_str() { Ok(()) } else { self.exchange(&peer_name(owner)?, false).await }
    }

    /// [`Self::confirm`] for every owner that the pattern covers, at once. Returns those that are away.
    pub async fn confirm_all(&self, pattern: &Pattern) -> Vec<(PeerName, Error)> {
        let confirm =
            async |owner: PeerName| self.confirm(&owner).await.err().map(|error| (owner.clone(), error));
        join_all(self.owners(pattern).into_iter().map(confirm)).await.into_iter().flatten().collect()
    }

    /// Every key whose entries count, with its name. A former member's do, or peers that had heard
    /// more and less from it before it went would disagree for ever.
    pub(crate) fn keys(&self) -> BTreeMap<KeyId, PeerName> {
        let signers =
            self.peers().former().into_iter().chain(self.peers().others()).chain([self.0.me.clone()]);
        signers.map(|member| (member.key, member.name)).collect()
    }

    /// Takes what `peer` knows. With `give`, also makes sure that it knows what this peer does.
    pub(crate) async fn exchange(&self, peer: &PeerName, give: bool) -> Result<()> {
        let keys = self.keys();
        let heard = self.0.links.lock().get(peer).and_then(|link| link.heard).filter(|_| give);
        let mut entries = offer(&self.listing(), &heard, false);
        let mut thorough = false;
        for round in 1..=ROUNDS {
            if give
                && !thorough
                && entries.len() > BACKLOG
                && self.call::<()>(peer, &Request::Confirm).await.is_ok()
            {
                entries.clear();
            }
            let mut reply = self.trade(peer, &keys, entries, thorough, Request::Exchange).await?;
            let listing = self.listing();
            if reply.entries.is_empty()
                && reply.summaries.iter().any(|theirs| listing.summary(theirs.key).step < theirs.step)
            {
                let _turn = self.0.backlog.lock().await;
                reply = self.trade(peer, &keys, Vec::new(), thorough, Request::Backlog).await?;
            }
            self.0.links.lock().entry(peer.clone()).or_default().heard =
                reply.summaries.iter().find(|theirs| theirs.key == self.key()).copied();
            let listing = self.listing();
            reply.summaries.retain(|theirs| {
                let mine = listing.summary(theirs.key);
                // Being ahead of a peer on its own entries means that it lost some, or gave a document away.
                mine != *theirs && (mine.step <= theirs.step || give || keys.get(&theirs.key) == Some(peer))
            });
            if reply.summaries.is_empty() || thorough {
                break;
            }
            // Steps that keep rising are writes in progress, which later announcements cover.
            let stuck = |theirs: &Summary| listing.summary(theirs.key).step <= theirs.step;
            thorough =
                reply.summaries.iter().all(stuck) || round + 1 == ROUNDS && reply.summaries.iter().any(stuck);
            entries = offer(&listing, &reply.summaries, thorough);
        }
        Ok(())
    }

    /// One round trip of an exchange. What the reply teaches has been learnt.
    async fn trade(
        &self,
        peer: &PeerName,
        keys: &BTreeMap<KeyId, PeerName>,
        entries: Vec<Arc<Entry>>,
        thorough: bool,
        kind: fn(Exchange) -> Request,
    ) -> Result<Exchange> {
        let listing = self.listing();
        let summaries = keys.keys().map(|key| listing.summary(*key)).collect();
        let known = self.shared_by(&listing, peer);
        let restricted = (digest(&known), digest(&self.shared_with(&listing, peer)));
        let request = kind(Exchange { summaries, entries, thorough, restricted, shared: None });
        let mut reply: Exchange = self.call(peer, &request).await?;
        reply.shared.take().into_iter().for_each(|shared| self.learn_shared(peer, &known, shared));
        self.learn(peer, reply.entries.clone());
        Ok(reply)
    }

    pub(crate) fn answer_exchange(&self, from: &PeerName, request: Exchange, backlog: bool) -> Exchange {
        self.learn(from, request.entries);
        let (listing, keys) = (self.listing(), self.keys());
        let shared: Vec<_> =
            request.summaries.into_iter().filter(|theirs| keys.contains_key(&theirs.key)).collect();
        let ((has, offers), allowed) = (request.restricted, self.shared_with(&listing, from));
        if offers != digest(&self.shared_by(&listing, from)) {
            self.schedule_exchange(from.clone());
        }
        let entries = offer(&listing, &shared, request.thorough);
        Exchange {
            restricted: (0, 0),
            shared: (has != digest(&allowed)).then_some(allowed),
            summaries: shared.iter().map(|theirs| listing.summary(theirs.key)).collect(),
            entries: if backlog || request.thorough || entries.len() <= BACKLOG {
                entries
            } else {
                Vec::new()
            },
            thorough: request.thorough,
        }
    }

    /// Merges the entries that their owners did sign, as one commit.
    pub(crate) fn learn(&self, from: &PeerName, mut entries: Vec<Arc<Entry>>) {
        let listing = self.listing();
        let known = |entry: &Entry| {
            listing.get(&entry.id).is_some_and(|old| old.heads.iter().any(|head| head.includes(entry)))
        };
        entries.retain(|entry| !known(entry) && !entry.is_restricted());
        if entries.is_empty() {
            return;
        }
        // The connection has proved who `from` is, so its own entries need no second proof.
        let (keys, sender) = (self.keys(), self.member(from).map(|member| member.key));
        let mut verifier = Verifier::new(self.peers());
        let learnt = blocking(|| {
            entries.retain(|entry| {
                keys.get(&entry.epoch.key) == Some(&entry.name.owner)
                    && crate::check_name(&entry.name.name).is_ok()
                    && if sender == Some(entry.epoch.key) {
                        entry.is_intact()
                    } else {
                        verifier.accepts(entry)
                    }
            });
            self.amend(Durability::Later, |draft| {
                Ok(entries
                    .iter()
                    .filter(|entry| draft.merge(entry))
                    .map(|entry| entry.id)
                    .collect::<Vec<_>>())
            })
        });
        self.review(learnt.unwrap_or_default());
    }

    /// To be called when `peer` has connected, or with `None` when a member has gone, come or left.
    /// A member that went may have told only some of the others its last news.
    pub fn reconcile(&self, peer: Option<&PeerName>) {
        match peer {
            Some(peer) => self.schedule_exchange(peer.clone()),
            None => self.announce(),
        }
        self.retry_copies();
    }

    pub(crate) fn announce(&self) {
        for member in self.peers().others().into_iter().filter(|member| member.connected) {
            self.schedule_exchange(member.name);
        }
    }

    fn schedule_exchange(&self, peer: PeerName) {
        let mut links = self.0.links.lock();
        let link = links.entry(peer.clone()).or_default();
        link.due = true;
        if !std::mem::replace(&mut link.running, true) {
            self.spawn(|documents| async move { documents.exchange_while_due(peer).await });
        }
    }

    async fn exchange_while_due(&self, peer: PeerName) {
        let (mut backoff, mut failed) = (Backoff::default(), false);
        loop {
            // A peer that is no longer connected gets its turn when it connects again.
            let retry =
                failed && self.peers().others().iter().any(|other| other.name == peer && other.connected);
            {
                let mut links = self.0.links.lock();
                let link = links.entry(peer.clone()).or_default();
                link.running = std::mem::take(&mut link.due) || retry;
                if !link.running {
                    return;
                }
            }
            failed = self
                .exchange(&peer, true)
                .await
                .inspect_err(|error| tracing::debug!(%error, "exchange failed"))
                .is_err();
            let pause = if failed { backoff.next().min(Duration::from_secs(2)) } else { ANNOUNCE_PAUSE };
            tokio::time::sleep(pause).await;
        }
    }
}
