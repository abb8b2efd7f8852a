//! What can go wrong with documents, with the code and HTTP status that users see.

use axml_net::PeerName;
use axml_store::StoreError;

use crate::{FullName, Space, Version};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{name:?} is not a valid name: {cause}")]
    BadName { name: String, cause: String },
    #[error("there is no {space} named {name}")]
    NotFound { space: Space, name: String },
    #[error("the {space} {name} was deleted; at its owner, `axml restore` brings it back")]
    Deleted { space: Space, name: FullName },
    #[error("several peers have a {space} named {name}; write one of {}", list(.candidates))]
    Ambiguous { space: Space, name: String, candidates: Vec<FullName> },
    /// The peer is down, frozen or unreachable. The message names it.
    #[error("{message}")]
    Away { peer: PeerName, message: String },
    #[error("{name} cannot be read: {away}, and no replica of it can be reached")]
    NoReplica { name: FullName, away: String },
    #[error("{peer} refused: {message}")]
    Refused { peer: PeerName, message: String },
    #[error("only its owner, {}, may change {name}; send the change there", .name.owner)]
    NotOwner { name: FullName },
    #[error("{name} has moved, and is now {to}; change it there")]
    Moved { name: String, to: FullName },
    #[error("{name} is being moved to another peer; try again in a moment")]
    Moving { name: FullName },
    #[error("{name} {}, which is not what the request expects", state(.found))]
    Precondition { name: FullName, found: Option<Version> },
    #[error("version {} of {name} is not on this peer, and no member that is up has supplied it; \
         if it is lost, its owner can `axml restore` an earlier version, put it again, or remove it", .version.number)]
    Unavailable { name: FullName, version: Version },
    #[error("{name} has no version {version} here; `axml history` lists those that are kept")]
    NoVersion { name: FullName, version: String },
    #[error("{name} is damaged on this peer ({cause}); `axml check` repairs it from a replica")]
    Damaged { name: FullName, cause: String },
    #[error(
        "{name} needs {needed} bytes, and {free} are left of the quota for what other peers place here; \
         raise it with `axml config --quota SIZE`"
    )]
    Quota { name: FullName, needed: u64, free: u64 },
    #[error("the write is durable on its owner, but only {have} of {want} copies were confirmed in time")]
    TooFewCopies { have: usize, want: usize },
    #[error("there is no replication rule for {0}; `axml status` lists the rules")]
    NoRule(String),
    /// A request that makes no sense in the present state.
    #[error("{0}")]
    Invalid(String),
    #[error("{0}; restore a backup, or run `axml check --salvage` to keep what can be read")]
    Unopenable(StoreError),
    #[error(transparent)]
    Store(#[from] StoreError),
}

fn list(names: &[FullName]) -> String {
    names.iter().map(FullName::to_string).collect::<Vec<_>>().join(", ")
}

fn state(found: &Option<Version>) -> String {
    found.map_or_else(|| "does not exist".into(), |version| format!("is at version {version}"))
}

impl Error {
    fn class(&self) -> (&'static str, u16) {
        match self {
            Self::BadName { .. } => ("axml:bad-name", 400),
            Self::NotFound { space: Space::Document, .. } | Self::Deleted { space: Space::Document, .. } => {
                ("FODC0002", 404)
            }
            Self::NotFound { .. } | Self::Deleted { .. } => ("axml:no-service", 404),
            Self::NoVersion { .. } => ("axml:no-version", 404),
            Self::NoRule(_) => ("axml:no-rule", 404),
            Self::Ambiguous { .. } => ("axml:ambiguous", 400),
            Self::Away { .. } | Self::NoReplica { .. } => ("axml:away", 503),
            Self::Unavailable { .. } => ("axml:unavailable", 503),
            Self::Refused { .. } => ("axml:refused", 409),
            Self::NotOwner { .. } => ("axml:not-owner", 403),
            Self::Moved { .. } | Self::Moving { .. } => ("axml:moved", 409),
            Self::Precondition { .. } => ("axml:precondition", 412),
            Self::Quota { .. } => ("axml:quota", 507),
            Self::TooFewCopies { .. } => ("axml:copies", 504),
            Self::Invalid(_) => ("axml:invalid", 409),
            Self::Store(StoreError::Full { .. }) => ("axml:disk-full", 507),
            Self::Damaged { .. } | Self::Unopenable(_) => ("axml:damaged", 500),
            Self::Store(_) => ("axml:storage", 500),
        }
    }

    /// A W3C code such as `FODC0002`, or one of axml's, such as `axml:away`.
    pub fn code(&self) -> &'static str {
        self.class().0
    }

    /// Whether it says only that nothing has the name.
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::NotFound { .. } | Self::Deleted { .. })
    }

    pub fn status(&self) -> u16 {
        self.class().1
    }
}
