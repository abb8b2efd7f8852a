//! The rest of the world as this crate needs it: over libp2p in a peer, in memory in a simulation.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use axml_net::{Event, Network, PeerName, PublicKey, Signature};
use axml_store::Hash;
use bytes::Bytes;
use futures::future::BoxFuture;
use tokio::sync::broadcast::error::RecvError;

use crate::{Documents, Error, KeyId, Result};

const AWAIT_NEWCOMER: Duration = Duration::from_secs(3);
const PROTOCOL: &str = "documents/1";

#[derive(Clone, Debug)]
pub struct Member {
    pub name: PeerName,
    pub key: KeyId,
    pub connected: bool,
}

/// Whoever provides this hands requests to [`Documents::answer`], and calls
/// [`Documents::reconcile`] whenever a connection or the membership changes.
pub trait Peers: Send + Sync {
    /// This peer.
    fn me(&self) -> Member;
    /// The other members, by name.
    fn others(&self) -> Vec<Member>;
    /// Those that have left or been removed. What they signed still counts.
    fn former(&self) -> Vec<Member>;
    fn sign(&self, statement: &[u8]) -> Bytes;
    /// Whether a present or former member signed this with its last key.
    fn verify(&self, signer: KeyId, statement: &[u8], signature: &[u8]) -> bool;
    /// Milliseconds since 1970.
    fn now(&self) -> u64;
    /// A number that differs at each start of the peer.
    fn run(&self) -> u32;
    /// One request and its reply. It fails in bounded time, with [`Error::Away`], if the peer is away.
    fn call(&self, peer: &PeerName, request: Bytes) -> BoxFuture<'_, Result<Bytes>>;
}

fn fingerprint(key: &PublicKey) -> KeyId {
    KeyId(Hash::of(&key.0).short())
}

impl Peers for Network {
    fn me(&self) -> Member {
        Member { name: self.name().clone(), key: fingerprint(&self.identity().origin()), connected: true }
    }

    fn others(&self) -> Vec<Member> {
        let others = self.members().into_iter().filter(|member| member.name != *self.name());
        others
            .map(|member| Member {
                key: fingerprint(&member.origin),
                name: member.name,
                connected: member.connected,
            })
            .collect()
    }

    fn former(&self) -> Vec<Member> {
        let former = self.former_members().into_iter();
        former
            .map(|gone| Member { key: fingerprint(&gone.origin), name: gone.name, connected: false })
            .collect()
    }

    fn sign(&self, statement: &[u8]) -> Bytes {
        self.identity().sign(statement).0.into()
    }

    fn verify(&self, signer: KeyId, statement: &[u8], signature: &[u8]) -> bool {
        let signs = |key: PublicKey| key.verify(statement, &Signature(signature.to_vec()));
        match self.members().into_iter().find(|member| fingerprint(&member.origin) == signer) {
            Some(member) => signs(member.key),
            None => self
                .former_members()
                .iter()
                .any(|gone| fingerprint(&gone.origin) == signer && signs(gone.key)),
        }
    }

    fn now(&self) -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
    }

    fn run(&self) -> u32 {
        fastrand::u32(..)
    }

    fn call(&self, peer: &PeerName, request: Bytes) -> BoxFuture<'_, Result<Bytes>> {
        let peer = peer.clone();
        Box::pin(async move {
            let reply = self.request(&peer, PROTOCOL, &request).await;
            reply.map_err(|error| Error::Away { message: error.to_string(), peer })
        })
    }
}

/// Feeds the network's requests and events to `documents` until it closes.
pub(crate) fn attach(documents: &Documents, network: &Network) {
    let (mut incoming, mut events) = (network.accept(PROTOCOL), network.events());
    documents.spawn(|documents| async move {
        while let Some(mut stream) = incoming.next().await {
            documents.spawn(|documents| async move {
                let Ok(request) = stream.receiver.expect_message::<Bytes>().await else { return };
                let reply = documents.answer(&stream.peer().clone(), &request).await;
                if let Err(error) = stream.sender.send_message(&reply).await {
                    tracing::debug!(%error, "a reply was not delivered");
                }
            });
        }
    });
    documents.spawn(|documents| async move {
        documents.reconcile(None);
        loop {
            match events.recv().await {
                Ok(Event::Connected(peer)) => documents.reconcile(Some(&peer)),
                // A newcomer that connects brings its own listing. Only for one that does not are
                // all the others asked, or each join would cost an exchange between every pair.
                Ok(Event::Joined(peer)) => documents.spawn(|documents| async move {
                    tokio::time::sleep(AWAIT_NEWCOMER).await;
                    if documents.peers().others().iter().any(|other| other.name == peer && !other.connected) {
                        documents.reconcile(None);
                    }
                }),
                Ok(_) | Err(RecvError::Lagged(_)) => documents.reconcile(None),
                Err(RecvError::Closed) => break,
            }
        }
    });
}
