//! Replacing a peer's key. Each key signs over to the next, and the first goes on naming the peer.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::identity::random;
use crate::roster::Entry;
use crate::saved::Saved;
use crate::{Error, Identity, PublicKey, Result, Signature};

/// A key, and the one that replaced it.
pub(crate) type Step = (PublicKey, PublicKey);

/// The keys that a peer had before, oldest first, each with its signature of the next.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Lineage(Vec<(PublicKey, Signature)>);

/// What follows the secret in the key file, so that one write makes the whole change.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Past {
    pub lineage: Lineage,
    /// They give the last key's seat to this one.
    pub entries: Vec<Entry>,
}

fn statement((from, to): Step) -> Vec<u8> {
    [&b"axml handover 1"[..], &from.0[..], &to.0[..]].concat()
}

impl Lineage {
    pub fn first(&self) -> Option<PublicKey> {
        self.0.first().map(|(key, _)| *key)
    }

    pub fn steps(&self, last: PublicKey) -> Vec<Step> {
        let keys = || self.0.iter().map(|(key, _)| *key);
        keys().zip(keys().skip(1).chain([last])).collect()
    }

    pub fn leads_to(&self, last: PublicKey) -> bool {
        let mut signed = self.steps(last).into_iter().zip(&self.0);
        signed.all(|(step, (key, signature))| key.verify(&statement(step), signature))
    }
}

/// The replacements that a network has heard of.
#[derive(Clone, Default)]
pub(crate) struct Successions {
    next: HashMap<PublicKey, HashSet<PublicKey>>,
    /// Who validly admitted whom. A key that has been removed can add nothing here.
    pub admitted: HashSet<Step>,
}

impl Successions {
    pub fn add(&mut self, (from, to): Step) {
        self.next.entry(from).or_default().insert(to);
    }

    pub fn has_replaced(&self, key: &PublicKey) -> bool {
        self.next.contains_key(key)
    }

    /// A stolen key can sign over to a second successor. Then only one that it admitted as a member counts.
    pub fn upholds(&self, (from, to): Step) -> bool {
        let was_admitted = |key: PublicKey| self.admitted.contains(&(from, key));
        let mut rivals = self.next.get(&from).into_iter().flatten().filter(|other| **other != to);
        rivals.all(|rival| was_admitted(to) && !was_admitted(*rival))
    }
}

/// Gives the peer in a folder a new key. It must not be running; the others hear when it next starts.
pub fn replace_key(dir: &Path) -> Result<PublicKey> {
    let absent = || Error::Refused(format!("{} is not the folder of a peer", dir.display()));
    let mut saved = Saved::read(dir)?.ok_or_else(absent)?;
    let old = Identity::open(dir)?;
    saved.seat(&old, dir)?;
    // The entries in the old key file are about to go.
    saved.write(dir)?;
    let (new, mut known) = (Identity::generate(), saved.roster.all_known());
    saved.roster.admit(&old, saved.name.clone(), new.key(), random());
    saved.roster.remove(&new, &old.key());
    let new = succeed(&old, new, saved.roster.news(&mut known));
    new.write(dir).map(|()| new.key())
}

pub(crate) fn succeed(old: &Identity, new: Identity, entries: Vec<Entry>) -> Identity {
    let mut lineage = old.past().lineage.clone();
    lineage.0.push((old.key(), old.sign(&statement((old.key(), new.key())))));
    new.with_past(Past { lineage, entries })
}
