//! Who is a member: a set of signed entries that peers merge in any order, with the same result.
//!
//! Every entry is signed under an admission, and admissions chain back to the founder's. A removal
//! ends one admission for good, and lists the admissions that the removed member had granted so
//! far. Any other that it grants is void, so a removed member cannot come back under a new key.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::rekey::{Lineage, Successions};
use crate::{Identity, PeerName, PublicKey, Signature};

/// The hash of an entry.
pub type EntryId = [u8; 32];
/// The hash of a set of entries.
pub type Digest = [u8; 32];

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Change {
    /// The nonce tells apart two admissions of one key.
    Admit {
        name: PeerName,
        key: PublicKey,
        nonce: [u8; 16],
    },
    Remove {
        admission: EntryId,
        upheld: Vec<EntryId>,
    },
    /// Where the signer listens. The highest serial counts.
    Locate {
        serial: u64,
        addresses: Vec<SocketAddr>,
    },
    /// The keys that the signer had before. None of them can be a member again.
    Inherit(Lineage),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    /// The signer's admission; none for the founder admitting itself.
    by: Option<EntryId>,
    change: Change,
    signature: Signature,
}

impl Entry {
    fn new(identity: &Identity, by: Option<EntryId>, change: Change) -> Self {
        let mut entry = Self { by, change, signature: Signature(Vec::new()) };
        entry.signature = identity.sign(&entry.signed_bytes());
        entry
    }

    fn signed_bytes(&self) -> Vec<u8> {
        postcard::to_stdvec(&("axml roster 1", &self.by, &self.change)).expect("an entry is plain data")
    }

    fn is_signed_by(&self, key: PublicKey) -> bool {
        key.verify(&self.signed_bytes(), &self.signature)
            && !matches!(&self.change, Change::Inherit(lineage) if !lineage.leads_to(key))
    }

    pub fn id(&self) -> EntryId {
        blake3::hash(&self.signed_bytes()).into()
    }
}

/// One member's place in the network.
#[derive(Clone, Debug, PartialEq)]
pub struct Seat {
    pub name: PeerName,
    /// The first key that it had.
    pub origin: PublicKey,
    pub addresses: Vec<SocketAddr>,
    /// Of the entry that gave the addresses.
    serial: u64,
    /// More than one only when two members admitted the key at once.
    admissions: Vec<EntryId>,
}

/// A key that has left or been removed, or whose admission is void.
#[derive(Clone, Debug, PartialEq)]
pub struct Former {
    pub name: PeerName,
    pub key: PublicKey,
    /// The first key that it had.
    pub origin: PublicKey,
}

/// What another peer has of this one's roster. It stays small, since every link keeps one.
#[derive(Default)]
pub struct Known {
    /// It has the entries up to this one, which is at this index.
    through: Option<(usize, EntryId)>,
    besides: HashSet<EntryId>,
}

impl Known {
    pub fn extend(&mut self, entries: &[Entry]) {
        self.besides.extend(entries.iter().map(Entry::id));
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<Entry>", into = "Vec<Entry>")]
pub struct Roster {
    /// Each entry follows the admission that it is signed under.
    entries: Vec<(EntryId, Entry)>,
    seats: BTreeMap<PublicKey, Seat>,
    former: Vec<Former>,
    successions: Successions,
    digest: Digest,
}

impl Roster {
    /// A new network with one member.
    pub fn found(identity: &Identity, name: PeerName, nonce: [u8; 16]) -> Self {
        vec![Entry::new(identity, None, Change::Admit { name, key: identity.key(), nonce })].into()
    }

    pub fn seats(&self) -> &BTreeMap<PublicKey, Seat> {
        &self.seats
    }

    pub fn former(&self) -> &[Former] {
        &self.former
    }

    pub fn contains(&self, key: &PublicKey) -> bool {
        self.seats.contains_key(key)
    }

    /// The keys that hold a name. A name with several resolves to none of them.
    pub fn named<'a>(&'a self, name: &'a str) -> impl Iterator<Item = PublicKey> + 'a {
        self.seats.iter().filter(move |(_, seat)| seat.name.as_str() == name).map(|(key, _)| *key)
    }

    /// The entries that are not in `known`, which then holds them.
    pub fn news(&self, known: &mut Known) -> Vec<Entry> {
        let Known { through, besides } = std::mem::replace(known, self.all_known());
        // Entries are only ever appended, unless the whole roster is replaced.
        let through =
            through.filter(|(index, last)| self.entries.get(*index).is_some_and(|(id, _)| id == last));
        let later = &self.entries[through.map_or(0, |(index, _)| index + 1)..];
        later.iter().filter(|(id, _)| !besides.contains(id)).map(|(_, entry)| entry.clone()).collect()
    }

    /// What a peer with the same digest knows.
    pub fn all_known(&self) -> Known {
        let through = self.entries.last().map(|(id, _)| (self.entries.len() - 1, *id));
        Known { through, besides: HashSet::new() }
    }

    pub fn digest(&self) -> Digest {
        self.digest
    }

    /// What shows a member's standing and address to one that has yet to hear of it.
    pub fn credentials(&self, key: &PublicKey) -> Vec<Entry> {
        let Some(seat) = self.seats.get(key) else { return Vec::new() };
        let mut chain: HashSet<EntryId> = seat.admissions.iter().copied().collect();
        for (id, entry) in self.entries.iter().rev() {
            if chain.contains(id) {
                chain.extend(entry.by);
            }
        }
        let belongs = |(id, entry): &&(EntryId, Entry)| {
            let by = entry.by.unwrap_or(*id);
            match &entry.change {
                Change::Admit { .. } => chain.contains(id),
                Change::Locate { serial, .. } => *serial == seat.serial && seat.admissions.contains(&by),
                Change::Remove { admission, .. } => chain.contains(admission) && chain.contains(&by),
                Change::Inherit(_) => chain.contains(&by),
            }
        };
        self.entries.iter().filter(belongs).map(|(_, entry)| entry.clone()).collect()
    }

    /// Whether this peer heard of the first member's admission after the second's.
    pub fn is_newer(&self, first: &PublicKey, second: &PublicKey) -> bool {
        let admitted =
            |key| self.entries.iter().rposition(|(_, entry)| admitted_key(entry).as_ref() == Some(key));
        admitted(first) > admitted(second)
    }

    /// Whether merging these would add nothing.
    pub fn has_all(&self, entries: &[Entry]) -> bool {
        entries.iter().map(Entry::id).all(|id| self.entries.iter().rev().any(|(known, _)| *known == id))
    }

    /// Takes in what a member sent, leaving out whatever is not properly signed.
    pub fn merge(&mut self, entries: impl IntoIterator<Item = Entry>) {
        let mut known: HashMap<EntryId, Option<PublicKey>> =
            self.entries.iter().map(|(id, entry)| (*id, admitted_key(entry))).collect();
        for entry in entries {
            let id = entry.id();
            let signer = match entry.by {
                Some(by) => known.get(&by).copied().flatten(),
                None => admitted_key(&entry).filter(|_| self.entries.is_empty()),
            };
            if !known.contains_key(&id) && signer.is_some_and(|key| entry.is_signed_by(key)) {
                known.insert(id, admitted_key(&entry));
                self.entries.push((id, entry));
            }
        }
        self.settle();
    }

    /// Takes in what a caller sent, but only if that leaves the caller a member. So a newcomer can
    /// show its own admission, while a stranger or a removed member changes nothing.
    pub fn merge_from(&mut self, caller: &PublicKey, entries: Vec<Entry>) -> bool {
        let mut merged = self.clone();
        merged.merge(entries);
        let accepted = self.contains(caller) || merged.contains(caller);
        if accepted {
            *self = merged;
        }
        accepted
    }

    pub fn admit(&mut self, sponsor: &Identity, name: PeerName, key: PublicKey, nonce: [u8; 16]) {
        self.sign(sponsor, vec![Change::Admit { name, key, nonce }]);
    }

    /// Removes a member. A member that removes itself has left.
    pub fn remove(&mut self, remover: &Identity, key: &PublicKey) {
        let Some(seat) = self.seats.get(key) else { return };
        let removal = |&admission: &EntryId| {
            let granted = self
                .entries
                .iter()
                .filter(|(_, entry)| entry.by == Some(admission) && admitted_key(entry).is_some());
            Change::Remove { admission, upheld: granted.map(|(id, _)| *id).collect() }
        };
        self.sign(remover, seat.admissions.iter().map(removal).collect());
    }

    /// States where a member listens, unless that is known already.
    pub fn locate(&mut self, member: &Identity, addresses: &[SocketAddr]) {
        let Some(seat) = self.seats.get(&member.key()).filter(|seat| seat.addresses != addresses) else {
            return;
        };
        self.sign(
            member,
            vec![Change::Locate { serial: seat.serial.saturating_add(1), addresses: addresses.to_vec() }],
        );
    }

    /// States which keys a member had before, unless that is known already.
    pub fn inherit(&mut self, member: &Identity) {
        if self.seats.get(&member.key()).is_some_and(|seat| seat.origin != member.origin()) {
            self.sign(member, vec![Change::Inherit(member.past().lineage.clone())]);
        }
    }

    pub fn has_replaced(&self, key: &PublicKey) -> bool {
        self.successions.has_replaced(key)
    }

    /// What proves to a former member that it was removed, and no more. Empty for a stranger.
    pub fn farewell(&self, key: &PublicKey) -> Vec<Entry> {
        let admissions: HashSet<EntryId> = self
            .entries
            .iter()
            .filter(|(_, entry)| admitted_key(entry) == Some(*key))
            .map(|(id, _)| *id)
            .collect();
        let mut needed = HashSet::new();
        let mut proof = Vec::new();
        for (id, entry) in self.entries.iter().rev() {
            let ends_it =
                matches!(&entry.change, Change::Remove { admission, .. } if admissions.contains(admission));
            if ends_it || needed.contains(id) {
                needed.extend(entry.by);
                proof.push(entry.clone());
            }
        }
        proof.reverse();
        proof
    }

    fn sign(&mut self, signer: &Identity, changes: Vec<Change>) {
        let Some(by) = self.seats.get(&signer.key()).map(|seat| seat.admissions[0]) else { return };
        self.merge(changes.into_iter().map(|change| Entry::new(signer, Some(by), change)));
    }

    /// Works out the seats from the entries.
    fn settle(&mut self) {
        let mut removals: HashMap<EntryId, Vec<&[EntryId]>> = HashMap::new();
        for (_, entry) in &self.entries {
            if let Change::Remove { admission, upheld } = &entry.change {
                removals.entry(*admission).or_default().push(upheld);
            }
        }
        let mut valid: HashMap<EntryId, PublicKey> = HashMap::new();
        let mut successions = Successions::default();
        let mut standing = BTreeMap::new();
        for (id, entry) in &self.entries {
            let Change::Admit { name, key, .. } = &entry.change else { continue };
            let upheld = |by: &EntryId| removals.get(by).into_iter().flatten().all(|list| list.contains(id));
            if entry.by.is_none_or(|by| valid.contains_key(&by) && upheld(&by)) {
                successions.admitted.extend(entry.by.map(|by| (valid[&by], *key)));
                valid.insert(*id, *key);
                if !removals.contains_key(id) {
                    standing.insert(*id, (name, *key));
                }
            }
        }
        let mut claims = Vec::new();
        for (id, entry) in &self.entries {
            if let (Change::Inherit(lineage), Some(key)) =
                (&entry.change, entry.by.and_then(|by| valid.get(&by)))
            {
                let steps = lineage.steps(*key);
                steps.iter().for_each(|step| successions.add(*step));
                claims.push((*id, *key, steps));
            }
        }
        claims.sort();
        standing.retain(|_, (_, key)| !successions.has_replaced(key));
        let mut seats: BTreeMap<PublicKey, Seat> = BTreeMap::new();
        for (&id, &(name, key)) in &standing {
            let vacant = || Seat {
                name: name.clone(),
                origin: key,
                addresses: Vec::new(),
                serial: 0,
                admissions: Vec::new(),
            };
            seats.entry(key).or_insert_with(vacant).admissions.push(id);
        }
        for (_, entry) in &self.entries {
            if let Change::Locate { serial, addresses } = &entry.change
                && let Some(seat) = entry.by.and_then(|by| seats.get_mut(&standing.get(&by)?.1))
                && (*serial, addresses) > (seat.serial, &seat.addresses)
            {
                (seat.serial, seat.addresses) = (*serial, addresses.clone());
            }
        }
        let upheld =
            claims.iter().filter(|(_, _, steps)| steps.iter().all(|step| successions.upholds(*step)));
        let origins: HashMap<_, _> =
            upheld.filter_map(|(_, key, steps)| Some((*key, steps.first()?.0))).collect();
        let origin = |key: &PublicKey| *origins.get(key).unwrap_or(key);
        seats.iter_mut().for_each(|(key, seat)| seat.origin = origin(key));
        let admitted = self.entries.iter().filter_map(|(_, entry)| match &entry.change {
            Change::Admit { name, key, .. } => Some((*key, name)),
            _ => None,
        });
        let gone: BTreeSet<_> =
            admitted.filter(|(key, _)| !seats.contains_key(key) && !successions.has_replaced(key)).collect();
        self.former = gone
            .into_iter()
            .map(|(key, name)| Former { name: name.clone(), key, origin: origin(&key) })
            .collect();
        let mut ids: Vec<EntryId> = self.entries.iter().map(|(id, _)| *id).collect();
        ids.sort_unstable();
        (self.seats, self.successions, self.digest) =
            (seats, successions, blake3::hash(ids.as_flattened()).into());
    }
}

fn admitted_key(entry: &Entry) -> Option<PublicKey> {
    match entry.change {
        Change::Admit { key, .. } => Some(key),
        _ => None,
    }
}

impl From<Vec<Entry>> for Roster {
    fn from(entries: Vec<Entry>) -> Self {
        let mut roster = Self::default();
        roster.merge(entries);
        roster
    }
}

impl From<Roster> for Vec<Entry> {
    fn from(roster: Roster) -> Self {
        roster.entries.into_iter().map(|(_, entry)| entry).collect()
    }
}
