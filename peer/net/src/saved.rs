//! What a peer remembers of its network across restarts.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::net::SocketAddr;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::roster::Roster;
use crate::ticket::Invitations;
use crate::{Error, Identity, PeerName, Result};

const FILE: &str = "network";
const MAGIC: &[u8] = b"axml network 1\n";

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Saved {
    pub name: PeerName,
    pub listen: SocketAddr,
    /// What members are told to dial, when that is not where the peer listens.
    pub advertise: Vec<SocketAddr>,
    pub roster: Roster,
    pub invitations: Invitations,
    /// Stored after the rest, where the first version wrote nothing and reads nothing.
    #[serde(skip)]
    pub mdns: bool,
}

impl Saved {
    pub fn read(dir: &Path) -> Result<Option<Self>> {
        let path = dir.join(FILE);
        let read = match fs::read(&path) {
            Ok(bytes) => Self::decode(&bytes).map(Some).ok_or_else(|| {
                io::Error::other(
                    "damaged, or written by a newer axml; move it away and join again under the same name",
                )
            }),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error),
        };
        read.map_err(|cause| Error::File { path, cause })
    }

    fn decode(bytes: &[u8]) -> Option<Self> {
        let (sum, body) = bytes.strip_prefix(MAGIC)?.split_first_chunk::<32>()?;
        let (saved, rest) = postcard::take_from_bytes(body).ok().filter(|_| blake3::hash(body) == *sum)?;
        Some(Self { mdns: postcard::from_bytes(rest).unwrap_or(false), ..saved })
    }

    /// Takes in the last change of key, and refuses a key that is not this peer's.
    pub fn seat(&mut self, identity: &Identity, dir: &Path) -> Result<()> {
        self.roster.merge(identity.past().entries.iter().cloned());
        if self.roster.contains(&identity.key()) {
            return Ok(());
        }
        Err(Error::Refused(format!("{} is not the key of peer {}", dir.join("key").display(), self.name)))
    }

    pub fn encode(&self) -> Vec<u8> {
        let body = postcard::to_stdvec(&(self, self.mdns)).expect("the state is plain data");
        [MAGIC, blake3::hash(&body).as_bytes(), &body].concat()
    }

    pub fn write(&self, dir: &Path) -> Result<()> {
        let path = dir.join(FILE);
        write_private(&path, &self.encode()).map_err(|cause| Error::File { path, cause })
    }
}

/// Replaces a file whole and durably, with one that only its user can read.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    let mut options = OpenOptions::new();
    options.write(true).create(true).truncate(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.open(&draft)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&draft, path)?;
    match path.parent() {
        Some(folder) if cfg!(unix) => File::open(folder)?.sync_all(),
        _ => Ok(()),
    }
}
