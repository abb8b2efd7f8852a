//! The messages between peers, and the side that answers them.

use std::sync::Arc;

use axml_net::PeerName;
use bytes::Bytes;
use ecow::EcoString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::documents::blocking;
use crate::listing::Summary;
use crate::records::encode;
use crate::transfer::{BATCH_BLOCKS, Want};
use crate::{DocumentId, Documents, Entry, Error, KeyId, Result, Version};

/// Each variant names the type of its reply. On the wire that is wrapped in a `Result<_, String>`.
#[derive(Serialize, Deserialize)]
pub(crate) enum Request {
    /// [`Exchange`]
    Exchange(Exchange),
    /// `Vec<Option<Packed>>`, in the same order.
    Blocks(Vec<Want>),
    /// `Vec<Holding>`. With `settle`, the peer first tries to bring its copies up to date.
    Holdings { ids: Vec<DocumentId>, settle: bool },
    /// `Vec<Arc<Entry>>`: the versions that the peer wrote and keeps.
    History { id: DocumentId },
    /// `()`, once the copies are whole.
    Replicate { pattern: String },
    /// `bool`: whether there was such a rule.
    Unreplicate { pattern: String },
    /// `Arc<Entry>`: the asker hands over a document, and this is the first entry of its new owner.
    Take { id: DocumentId, version: Version, name: EcoString },
    /// `()`, once the document that first came from the asker is the asker's again.
    GiveBack { id: DocumentId },
    /// `bool`: whether the peer is in touch with the member that has this key.
    Reaches { key: KeyId },
    /// `Option<Arc<Entry>>`: the asker's first entry, if the peer had promoted itself in the asker's place.
    TakeBack { id: DocumentId, name: Option<EcoString> },
    /// [`Exchange`], with the entries however many they are.
    Backlog(Exchange),
    /// `()`, once the peer has fetched what the asker knows.
    Confirm,
}

/// What a peer knows of each member's entries, and the entries that it thinks the other lacks.
#[derive(Serialize, Deserialize)]
pub(crate) struct Exchange {
    pub summaries: Vec<Summary>,
    pub entries: Vec<Arc<Entry>>,
    pub thorough: bool,
    /// Digests of the restricted entries that the sender has of the receiver's, and shares with it.
    pub restricted: (u64, u64),
    /// In a reply, all that is shared with the asker, if that is not what it has.
    pub shared: Option<Vec<Arc<Entry>>>,
}

/// A copy that a peer has, or means to have.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Holding {
    pub id: DocumentId,
    /// The latest version that the peer knows of.
    pub known: Version,
    pub held: Option<Arc<Entry>>,
    pub error: Option<String>,
}

impl Holding {
    /// Whether the peer has this version or a later one.
    pub fn has(&self, entry: &Entry) -> bool {
        self.held
            .as_ref()
            .map_or(entry.content.is_none() && self.known == entry.version, |held| held.includes(entry))
    }
}

fn reply<T: Serialize>(result: Result<T>) -> Bytes {
    encode(&result.map_err(|error| error.to_string())).into()
}

impl Documents {
    pub(crate) async fn call<T: DeserializeOwned>(&self, peer: &PeerName, request: &Request) -> Result<T> {
        let reply = self.peers().call(peer, encode(request).into()).await?;
        let unreadable =
            |_| Err("its reply cannot be read; do both peers run the same version of axml?".into());
        let reply = postcard::from_bytes(&reply).unwrap_or_else(unreadable);
        reply.map_err(|message| Error::Refused { peer: peer.clone(), message })
    }

    /// Answers a request from a member.
    pub async fn answer(&self, from: &PeerName, request: &[u8]) -> Bytes {
        match postcard::from_bytes(request) {
            Ok(Request::Exchange(exchange)) => reply(Ok(self.answer_exchange(from, exchange, false))),
            Ok(Request::Backlog(exchange)) => {
                blocking(|| reply(Ok(self.answer_exchange(from, exchange, true))))
            }
            Ok(Request::Confirm) => reply(self.confirm(from).await),
            Ok(Request::Blocks(wants)) if wants.len() <= BATCH_BLOCKS => {
                blocking(|| reply(Ok(wants.iter().map(|want| want.pack(self.store())).collect::<Vec<_>>())))
            }
            Ok(Request::Holdings { ids, settle }) => reply(self.answer_holdings(from, &ids, settle).await),
            Ok(Request::History { id }) => reply(self.history_for(from, &id)),
            Ok(Request::Replicate { pattern }) => reply(self.add_rule(&pattern, from).await),
            Ok(Request::Unreplicate { pattern }) => reply(self.remove_rule(&pattern, from).await),
            Ok(Request::Take { id, version, name }) => reply(self.take(from, id, version, &name).await),
            Ok(Request::GiveBack { id }) => reply(self.give_back(from, id).await),
            Ok(Request::Reaches { key }) => reply(Ok(self.reaches(key).await)),
            Ok(Request::TakeBack { id, name }) => reply(self.restitute(from, id, name.as_deref()).await),
            _ => reply::<()>(Err(Error::Invalid("the request cannot be read".into()))),
        }
    }
}
