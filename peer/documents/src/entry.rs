//! Entries: the signed statement that a document has a new version, and how versions are ordered.

use std::fmt;
use std::str::FromStr;

use axml_net::PeerName;
use axml_store::Hash;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::records::encode;
use crate::{Error, FullName, Peers, Space, signature};

/// An entry remembers this many stretches. An ancestor further back is taken for a conflict.
const LINEAGE: usize = 32;

/// Names a document for life, through moves and renames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct DocumentId(pub [u8; 16]);

impl DocumentId {
    /// Depends on the first name alone, so that an owner that lost its folder writes to the same document.
    pub(crate) fn of(space: Space, key: KeyId, name: &str) -> Self {
        let hash = Hash::of(&encode(&(space, key, name)));
        Self(std::array::from_fn(|at| hash.0[at]))
    }
}

/// The fingerprint of a member's first key, which outlasts a change of key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct KeyId(pub u64);

/// A period of ownership. The greater wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Epoch {
    pub number: u32,
    pub key: KeyId,
}

/// One version of one document, written `7-3f9c0a51d2e47b86`. It is the HTTP `ETag`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Version {
    /// Counts from 1. Conflicting versions may share a number.
    pub number: u64,
    pub tag: u64,
}

impl fmt::Display for Version {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}-{:016x}", self.number, self.tag)
    }
}

impl FromStr for Version {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.split_once('-');
        parts
            .and_then(|(number, tag)| {
                Some(Self { number: number.parse().ok()?, tag: u64::from_str_radix(tag, 16).ok()? })
            })
            .ok_or_else(|| Error::Invalid(format!("{text:?} is not a version, such as 7-3f9c0a51d2e47b86")))
    }
}

/// What a version holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Content {
    /// The root of the Merkle tree over its pages.
    pub root: Hash,
    /// The size of its pages.
    pub bytes: u64,
    /// Its nodes.
    pub rows: u64,
    /// Its `axml:call` elements.
    pub calls: u64,
    /// The services that those calls name.
    pub services: Vec<FullName>,
}

/// Consecutive versions written by one run of one peer, and the number of the last that counts here.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
struct Stretch {
    run: u32,
    start: u32,
    last: u64,
}

impl Stretch {
    fn is(&self, other: &Self) -> bool {
        (self.run, self.start) == (other.run, other.start)
    }
}

/// A version of a document or a service, signed by its owner, so that any member can pass it on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub id: DocumentId,
    pub space: Space,
    pub name: FullName,
    /// Names from before a move. They still lead here.
    pub former: Vec<FullName>,
    /// The peer that bare names inside mean: the one that last put the whole text.
    pub author: PeerName,
    pub epoch: Epoch,
    /// The commit's place in its owner's sequence. The entries of one commit share it.
    pub step: u64,
    pub version: Version,
    pub parent: Option<Version>,
    /// The stretches that lead here, its own last.
    lineage: Vec<Stretch>,
    /// Milliseconds since 1970, by the owner's clock.
    pub time: u64,
    /// `None` is a deletion.
    pub content: Option<Content>,
    /// The owner's signature, which it may share with other entries of its commit.
    pub(crate) proof: Bytes,
}

/// Who writes, and when.
pub(crate) struct Pen {
    pub key: KeyId,
    /// Drawn at each start, so that two copies of a folder cannot write the same stretch.
    pub run: u32,
    pub step: u64,
    pub time: u64,
}

/// An entry that is yet to be given its place and signature.
pub(crate) struct Successor<'a> {
    pub id: DocumentId,
    pub space: Space,
    pub name: FullName,
    pub author: PeerName,
    pub content: Option<Content>,
    pub parent: Option<&'a Entry>,
    /// The document's heads, winner first.
    pub heads: &'a [std::sync::Arc<Entry>],
    /// The heads that it supersedes besides its parent.
    pub resolves: &'a [Version],
}

impl Successor<'_> {
    /// The entry, with no tag or proof until [`sign`] gives it those.
    pub fn place(self, pen: &Pen) -> Entry {
        let winner = self.heads.first();
        let number = self.heads.iter().map(|head| head.version.number).max().unwrap_or(0).saturating_add(1);
        let continues =
            winner.is_some_and(|winner| winner.epoch.key == pen.key && self.parent == Some(&**winner));
        let epoch = winner.map_or(0, |winner| winner.epoch.number.saturating_add(u32::from(!continues)));
        let parent = self.parent.map(|parent| parent.version);
        let own = match self.parent.and_then(|parent| parent.lineage.last()) {
            Some(stretch) if continues && stretch.run == pen.run => Stretch { last: number, ..*stretch },
            _ => Stretch {
                run: pen.run,
                start: Hash::of(&encode(&(parent, epoch))).short() as u32,
                last: number,
            },
        };
        let resolved =
            self.heads.iter().filter(|head| self.resolves.contains(&head.version)).map(|head| &**head);
        let mut known: Vec<Stretch> =
            self.parent.into_iter().chain(resolved).flat_map(|e| e.lineage.clone()).collect();
        known.sort_by_key(|stretch| std::cmp::Reverse(stretch.last));
        let mut lineage = vec![own];
        for stretch in known {
            if lineage.len() < LINEAGE && !lineage.iter().any(|kept| kept.is(&stretch)) {
                lineage.push(stretch);
            }
        }
        lineage.reverse();
        let mut former = Vec::new();
        if let Some(parent) = self.parent {
            former.extend(
                parent.former.iter().chain([&parent.name]).filter(|name| **name != self.name).cloned(),
            );
        }
        Entry {
            id: self.id,
            space: self.space,
            name: self.name,
            former,
            author: self.author,
            epoch: Epoch { number: epoch, key: pen.key },
            step: pen.step,
            version: Version { number, tag: 0 },
            parent,
            lineage,
            time: pen.time,
            content: self.content,
            proof: Bytes::new(),
        }
    }
}

/// Signs the entries of one commit. A restricted one is signed alone, so that no other's proof hints at it.
pub(crate) fn sign(entries: &mut [Entry], peers: &dyn Peers) {
    let alike = entries.chunk_by_mut(|a, b| !a.is_restricted() && !b.is_restricted());
    for run in alike.flat_map(|entries| entries.chunks_mut(signature::RUN)) {
        let hashed = |statement: Vec<u8>| {
            let hash = Hash::of(&statement);
            (statement, hash)
        };
        let statements: Vec<_> = run.iter().map(Entry::statement).map(hashed).collect();
        for ((entry, (_, hash)), proof) in
            run.iter_mut().zip(&statements).zip(signature::prove(&statements, peers))
        {
            (entry.version.tag, entry.proof) = (hash.short(), proof);
        }
    }
}

impl Entry {
    /// What is signed: every field but the proof and the tag, which is its hash.
    pub(crate) fn statement(&self) -> Vec<u8> {
        let Self {
            id,
            space,
            name,
            former,
            author,
            epoch,
            step,
            version,
            parent,
            lineage,
            time,
            content,
            ..
        } = self;
        encode(&(
            "axml entry 1",
            id,
            space,
            name,
            former,
            author,
            epoch,
            step,
            version.number,
            parent,
            lineage,
            time,
            content,
        ))
    }

    /// Whether its version stands for what it says.
    pub(crate) fn is_intact(&self) -> bool {
        Hash::of(&self.statement()).short() == self.version.tag
    }

    /// Whether `other` is this version or one that it was built upon.
    pub fn includes(&self, other: &Self) -> bool {
        let covers =
            |own: &Stretch| self.lineage.iter().any(|stretch| stretch.is(own) && stretch.last >= own.last);
        self.version == other.version
            || self.version.number > other.version.number && other.lineage.last().is_some_and(covers)
    }

    /// Among versions of which none includes another, the greatest rank is the document.
    pub(crate) fn rank(&self) -> (Epoch, Version) {
        (self.epoch, self.version)
    }

    /// Its name, then those it had before.
    pub fn names(&self) -> impl Iterator<Item = &FullName> {
        [&self.name].into_iter().chain(&self.former)
    }

    /// The root of its Merkle tree. A deletion has none.
    pub(crate) fn root(&self) -> Result<Hash, Error> {
        let deletion =
            || Error::Invalid(format!("version {} of {} is its deletion", self.version.number, self.name));
        self.content.as_ref().map(|content| content.root).ok_or_else(deletion)
    }

    /// The same for the entries of one commit. A restored folder repeats steps, but not runs.
    pub(crate) fn commit(&self) -> (u64, Option<u32>) {
        (self.step, self.lineage.last().map(|stretch| stretch.run))
    }

    pub(crate) fn unavailable(&self) -> Error {
        Error::Unavailable { name: self.name.clone(), version: self.version }
    }

    pub fn bytes(&self) -> u64 {
        self.content.as_ref().map_or(0, |content| content.bytes)
    }

    pub fn has_calls(&self) -> bool {
        self.content.as_ref().is_some_and(|content| content.calls > 0)
    }
}
