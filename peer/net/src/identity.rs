//! A peer's Ed25519 key, and signatures made with it.

use std::path::Path;
use std::sync::Arc;
use std::{fmt, fs, io};

use libp2p::PeerId;
use libp2p::identity::ed25519;
use serde::{Deserialize, Serialize};

use crate::rekey::Past;
use crate::{Error, Result, write_private};

const FILE: &str = "key";
const KEYPAIR_BYTES: usize = 64;

/// The secret key of this peer.
#[derive(Clone)]
pub struct Identity(ed25519::Keypair, Arc<Past>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(pub [u8; 32]);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature(pub Vec<u8>);

impl Identity {
    pub fn generate() -> Self {
        Self(ed25519::Keypair::generate(), Arc::default())
    }

    /// Reads `dir/key`, which is made on first use.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join(FILE);
        match fs::read(&path).and_then(Self::decode) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let identity = Self::generate();
                identity.write(dir).map(|()| identity)
            }
            opened => opened.map_err(|cause| Error::File { path, cause }),
        }
    }

    fn decode(mut bytes: Vec<u8>) -> io::Result<Self> {
        let rest = bytes.split_off(KEYPAIR_BYTES.min(bytes.len()));
        let pair = ed25519::Keypair::try_from_bytes(&mut bytes).map_err(io::Error::other)?;
        let identity = Self(pair, Arc::default());
        if rest.is_empty() {
            return Ok(identity);
        }
        let past =
            postcard::from_bytes::<Past>(&rest).ok().filter(|past| past.lineage.leads_to(identity.key()));
        Ok(identity.with_past(past.ok_or_else(|| io::Error::other("its list of earlier keys is damaged"))?))
    }

    pub(crate) fn write(&self, dir: &Path) -> Result<()> {
        let (path, mut bytes) = (dir.join(FILE), self.0.to_bytes().to_vec());
        if self.origin() != self.key() {
            bytes.extend(postcard::to_stdvec(self.past()).expect("the past is plain data"));
        }
        write_private(&path, &bytes).map_err(|cause| Error::File { path, cause })
    }

    pub(crate) fn with_past(self, past: Past) -> Self {
        Self(self.0, Arc::new(past))
    }

    pub(crate) fn past(&self) -> &Past {
        &self.1
    }

    /// The first key that this peer had. It goes on naming the peer, and proves nothing.
    pub fn origin(&self) -> PublicKey {
        self.past().lineage.first().unwrap_or_else(|| self.key())
    }

    pub fn key(&self) -> PublicKey {
        PublicKey(self.0.public().to_bytes())
    }

    /// Start each kind of message with a label of its own, so that none passes for another.
    pub fn sign(&self, message: &[u8]) -> Signature {
        Signature(self.0.sign(message))
    }

    pub(crate) fn keypair(&self) -> libp2p::identity::Keypair {
        self.0.clone().into()
    }
}

impl PublicKey {
    pub fn verify(&self, message: &[u8], signature: &Signature) -> bool {
        ed25519::PublicKey::try_from_bytes(&self.0).is_ok_and(|key| key.verify(message, &signature.0))
    }

    pub(crate) fn peer_id(&self) -> Option<PeerId> {
        let key = ed25519::PublicKey::try_from_bytes(&self.0).ok()?;
        Some(libp2p::identity::PublicKey::from(key).to_peer_id())
    }

    /// An Ed25519 key is short enough that its peer id holds it whole.
    pub(crate) fn of(peer: PeerId) -> Option<Self> {
        let key = libp2p::identity::PublicKey::try_decode_protobuf(peer.as_ref().digest()).ok()?;
        let key = Self(key.try_into_ed25519().ok()?.to_bytes());
        (key.peer_id() == Some(peer)).then_some(key)
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&data_encoding::HEXLOWER.encode(&self.0))
    }
}

pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("the system gives random bytes");
    bytes
}
