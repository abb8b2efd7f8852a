//! A peer's Ed25519 key, and signatures made with it.

use std::path::Path;
use std::{fmt, fs, io};

use libp2p::PeerId;
use libp2p::identity::ed25519;
use serde::{Deserialize, Serialize};

use crate::{Error, Result, write_private};

/// The secret key of this peer.
#[derive(Clone)]
pub struct Identity(ed25519::Keypair);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct PublicKey(pub [u8; 32]);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signature(pub Vec<u8>);

impl Identity {
    pub fn generate() -> Self {
        Self(ed25519::Keypair::generate())
    }

    /// Reads `dir/key`, which is made on first use.
    pub fn open(dir: &Path) -> Result<Self> {
        let path = dir.join("key");
        let opened = match fs::read(&path) {
            Ok(mut bytes) => ed25519::Keypair::try_from_bytes(&mut bytes).map(Self).map_err(io::Error::other),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                let identity = Self::generate();
                write_private(&path, &identity.0.to_bytes()).map(|()| identity)
            }
            Err(error) => Err(error),
        };
        opened.map_err(|cause| Error::File { path, cause })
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
