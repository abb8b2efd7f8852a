//! Numbers of copies: choosing the members that keep them, replacing those, and waiting for them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use axml_net::PeerName;
use axml_store::Hash;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};

use crate::documents::blocking;
use crate::protocol::{Holding, Request};
use crate::records::{encode, table};
use crate::{Documents, Entry, Error, Pattern, Record, Result};

/// A holder that has been away for so many milliseconds is replaced. A restart takes less.
const LAPSE: u64 = 10 * 60 * 1000;

/// A number of copies that this peer sees to, and the members that it has chosen to keep them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Placement {
    pub pattern: String,
    /// The owner's own counts as one.
    pub copies: usize,
    pub holders: Vec<PeerName>,
}

impl Documents {
    /// The numbers of copies that this peer sees to.
    pub fn placements(&self) -> Result<Vec<Placement>> {
        Ok(self.records(table::PLACEMENTS)?.into_iter().map(|(_, placement)| placement).collect())
    }

    /// Sees to it that `copies` peers, the owner included, keep the documents that match. When a
    /// holder leaves or stays away, another member takes its place. Returns the holders.
    pub async fn replicate_times(&self, pattern: &str, copies: usize) -> Result<Vec<PeerName>> {
        let pattern = self.full_pattern(pattern).await?;
        if pattern.literal_owner().is_none() || copies == 0 {
            return Err(Error::Invalid(
                "a number of copies is 1 or more, for one owner, as in 'orders/*@p1'".into(),
            ));
        }
        if let Some(name) = pattern.literal() {
            self.check_exists(&name, self.name()).await?;
        }
        Ok(self.resize_placement(&pattern.to_string(), copies).await?.unwrap_or_default())
    }

    /// The members that are away, and those of them that have been for too long to count as holders.
    fn absent(&self) -> (BTreeSet<PeerName>, BTreeSet<PeerName>) {
        let others = self.peers().others().into_iter();
        let away: BTreeSet<_> = others.filter(|other| !other.connected).map(|other| other.name).collect();
        let (mut since, now) = (self.0.copies.absences.lock(), self.peers().now());
        since.retain(|member, _| away.contains(member));
        let has_lapsed =
            |member: &PeerName| now.saturating_sub(*since.entry(member.clone()).or_insert(now)) >= LAPSE;
        (away.clone(), away.into_iter().filter(has_lapsed).collect())
    }

    /// Adds or releases holders. With no copies it ends the placement, and gives `None` if there was none.
    pub(crate) async fn resize_placement(
        &self,
        pattern: &str,
        copies: usize,
    ) -> Result<Option<Vec<PeerName>>> {
        let _placing = self.0.copies.placing.lock().await;
        let known: Option<Placement> = self.record(table::PLACEMENTS, pattern.as_bytes())?;
        if known.is_none() && copies == 0 {
            return Ok(None);
        }
        let (mut candidates, (_, lapsed)) = (self.owners(&Pattern::everything()), self.absent());
        candidates.retain(|member| Pattern::parse(pattern, "").literal_owner() != Some(member));
        let before =
            known.iter().flat_map(|known| &known.holders).filter(|holder| candidates.contains(holder));
        let (lost, mut holders): (Vec<_>, Vec<_>) =
            before.cloned().partition(|holder| lapsed.contains(holder));
        // Ranking by hash spreads different patterns over different members.
        candidates.retain(|member| !holders.contains(member) && !lapsed.contains(member));
        candidates.sort_by_key(|member| Hash::of(&encode(&(pattern, member))));
        let (wanted, mut refusal) = (copies.saturating_sub(1), None);
        for member in candidates {
            if holders.len() < wanted {
                match self.replicate(pattern, Some(&member)).await {
                    Ok(()) => holders.push(member),
                    Err(error) => refusal = Some(format!(" ({error})")),
                }
            }
        }
        let have = holders.len().min(wanted);
        // One that is away stays on the list, to be released when it is back if it is still not needed.
        for holder in holders.split_off(have) {
            let released = match holder == *self.name() {
                true => self.remove_rule(pattern, &holder).await,
                false => self.call(&holder, &Request::Unreplicate { pattern: pattern.into() }).await,
            };
            holders.extend(released.is_err().then_some(holder));
        }
        holders.extend(lost);
        let placement = Placement { pattern: pattern.into(), copies, holders };
        if copies == 0 && placement.holders.is_empty() {
            blocking(|| self.set_records(vec![Record::remove(table::PLACEMENTS, pattern.as_bytes())]))?;
        } else if known.as_ref() != Some(&placement) {
            blocking(|| {
                self.set_records(vec![Record::set(table::PLACEMENTS, pattern.as_bytes(), &placement)])
            })?;
        }
        if have < wanted {
            let (have, why) = (have + 1, refusal.unwrap_or_default());
            let message = format!(
                "only {have} of {copies} peers can keep {pattern} now{why}; the rule stays, and will be met when more can"
            );
            return Err(Error::Invalid(message));
        }
        Ok(Some(placement.holders[..have].to_vec()))
    }

    /// Replaces holders that have left or lapsed. Says whether nothing is left to look at again.
    pub(crate) async fn keep_placements(&self) -> bool {
        let mut settled = true;
        for Placement { pattern, copies, holders } in self.placements().unwrap_or_default() {
            let (members, (away, lapsed)) = (self.owners(&Pattern::everything()), self.absent());
            let wanted = copies.min(members.len() - lapsed.len().min(members.len())).saturating_sub(1);
            let counted = holders.iter().filter(|holder| !lapsed.contains(*holder));
            settled &= counted.clone().all(|holder| !away.contains(holder));
            if counted.count() != wanted || holders.iter().any(|holder| !members.contains(holder)) {
                // What it has changed is looked at again, so its error tells nothing more.
                _ = self.resize_placement(&pattern, copies).await;
                settled = false;
            }
        }
        settled
    }

    /// Waits until `want` peers, this one included, durably have these versions or later ones.
    pub async fn await_copies(
        &self,
        entries: &[std::sync::Arc<Entry>],
        want: usize,
        patience: Duration,
    ) -> Result<()> {
        let request = Request::Holdings { ids: entries.iter().map(|entry| entry.id).collect(), settle: true };
        let ask = async |peer: PeerName| -> Result<Vec<Holding>> {
            self.exchange(&peer, true).await?;
            self.call(&peer, &request).await
        };
        let mut counts = vec![1; entries.len()];
        let least = |counts: &[usize]| counts.iter().copied().min().unwrap_or(want);
        let mut answers: FuturesUnordered<_> =
            self.peers().others().into_iter().map(|other| ask(other.name)).collect();
        let start = tokio::time::Instant::now();
        while least(&counts) < want {
            let Ok(Some(answer)) =
                tokio::time::timeout(patience.saturating_sub(start.elapsed()), answers.next()).await
            else {
                return Err(Error::TooFewCopies { have: least(&counts), want });
            };
            let holdings: BTreeMap<_, _> =
                answer.unwrap_or_default().into_iter().map(|holding| (holding.id, holding)).collect();
            for (entry, count) in entries.iter().zip(&mut counts) {
                *count += usize::from(holdings.get(&entry.id).is_some_and(|holding| holding.has(entry)));
            }
        }
        Ok(())
    }
}
