//! Signing entries, several at a time where a commit has many.
//!
//! Signing and verifying cost more than all else that is done to a small document. So a run of
//! entries shares one signature, of the root of a hash tree over their statements, and each entry
//! carries its own path to that root. It can still be passed on and checked alone.

use axml_store::Hash;
use bytes::Bytes;
use foldhash::HashSet;

use crate::{Entry, KeyId, Peers};

/// The most entries under one signature.
pub(crate) const RUN: usize = 16;
const DIGEST: usize = 20;

type Digest = [u8; DIGEST];

fn short(hash: &Hash) -> Digest {
    std::array::from_fn(|at| hash.0[at])
}

/// No statement is as short as two digests, so a node cannot pass for an entry.
fn parent(left: &Digest, right: &Digest) -> Digest {
    short(&Hash::of([*left, *right].as_flattened()))
}

fn root_statement(root: &Digest) -> Vec<u8> {
    [&b"axml entries 1"[..], root].concat()
}

/// A proof for each of up to [`RUN`] statements. Alone, that is its signature. Otherwise it is the
/// root's signature, the siblings from the bottom up, and a byte that makes the length odd: a leading
/// 1, then the statement's position in as many bits as there are siblings.
pub(crate) fn prove(statements: &[(Vec<u8>, Hash)], peers: &dyn Peers) -> Vec<Bytes> {
    if let [(only, _)] = statements {
        return vec![peers.sign(only)];
    }
    let mut level: Vec<Digest> = statements.iter().map(|(_, hash)| short(hash)).collect();
    level.resize(level.len().next_power_of_two(), [0; DIGEST]);
    let mut levels = Vec::new();
    while level.len() > 1 {
        let above = level.chunks(2).map(|pair| parent(&pair[0], &pair[1])).collect();
        levels.push(std::mem::replace(&mut level, above));
    }
    let signature = peers.sign(&root_statement(&level[0]));
    let proof = |position: usize| {
        let mut proof = Vec::with_capacity(signature.len() + levels.len() * DIGEST + 1);
        proof.extend_from_slice(&signature);
        levels.iter().enumerate().for_each(|(height, level)| proof.extend(level[(position >> height) ^ 1]));
        proof.push(((1 << levels.len()) | position) as u8);
        proof.into()
    };
    (0..statements.len()).map(proof).collect()
}

/// What a proof says was signed, and the signature.
fn unfold(statement: Vec<u8>, proof: &[u8]) -> Option<(Vec<u8>, &[u8])> {
    if proof.len().is_multiple_of(2) {
        return Some((statement, proof));
    }
    let (&position, rest) = proof.split_last()?;
    let (signature, siblings) =
        rest.split_at(rest.len().checked_sub(position.checked_ilog2()? as usize * DIGEST)?);
    let climb = |node: Digest, (height, sibling): (usize, &Digest)| match (position >> height) & 1 {
        0 => parent(&node, sibling),
        _ => parent(sibling, &node),
    };
    let root = siblings.as_chunks().0.iter().enumerate().fold(short(&Hash::of(&statement)), climb);
    Some((root_statement(&root), signature))
}

/// Checks entries, and each shared signature only once.
pub(crate) struct Verifier<'a> {
    peers: &'a dyn Peers,
    verified: HashSet<(KeyId, Vec<u8>, Vec<u8>)>,
}

impl<'a> Verifier<'a> {
    pub fn new(peers: &'a dyn Peers) -> Self {
        Self { peers, verified: HashSet::default() }
    }

    /// Whether the entry is as its owner signed it.
    pub fn accepts(&mut self, entry: &Entry) -> bool {
        let Some((signed, signature)) = unfold(entry.statement(), &entry.proof) else { return false };
        let claim = (entry.epoch.key, signed, signature.to_vec());
        entry.is_intact()
            && (self.verified.contains(&claim)
                || self.peers.verify(claim.0, &claim.1, signature) && self.verified.insert(claim))
    }
}
