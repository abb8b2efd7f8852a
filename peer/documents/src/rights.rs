//! Who may read, write and call what this peer owns. A state machine with no socket, file or clock.

use std::collections::BTreeMap;
use std::fmt;

use axml_net::PeerName;
use serde::{Deserialize, Serialize};

use crate::{FullName, KeyId, Member, Pattern, Space};

/// The document in which a peer logs changes of rights, and what others write. It starts restricted.
pub const AUDIT: &str = "axml/audit";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Right {
    /// Of documents. Without a rule, every member has it.
    Read,
    /// Of documents. It includes reading. Without a rule, only the owner has it.
    Write,
    /// Of services. It includes reading their text. Without a rule, every member has it.
    Call,
}

impl fmt::Display for Right {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Call => "call",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Grantee {
    /// The key counts too, so a newcomer under an old name has none of its rights.
    Peer(PeerName, KeyId),
    /// Written with its `@`. It holds only peers.
    Group(String),
}

impl fmt::Display for Grantee {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::Peer(name, _) => name.as_str(),
            Self::Group(name) => name,
        })
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Rights {
    /// By right and glob. Of the globs that match a name, the longest decides.
    pub rules: BTreeMap<(Right, String), Vec<Grantee>>,
    pub groups: BTreeMap<String, Vec<Grantee>>,
}

fn right_to_see(space: Space) -> Right {
    if space == Space::Document { Right::Read } else { Right::Call }
}

impl Rights {
    fn rule(&self, right: Right, name: &FullName) -> Option<&[Grantee]> {
        let rules = self
            .rules
            .iter()
            .filter(|((of, glob), _)| *of == right && Pattern::parse(glob, "*").matches(name));
        // A rule for one name beats every glob, and only such a rule opens the audit log.
        let rules = rules.filter(|((_, glob), _)| !is_audit(right, name) || glob == AUDIT);
        rules.max_by_key(|((_, glob), _)| (name.name == *glob, glob.len())).map(|(_, grantees)| &grantees[..])
    }

    pub fn includes(&self, grantees: &[Grantee], member: &Member) -> bool {
        grantees.iter().any(|grantee| match grantee {
            Grantee::Peer(name, key) => *name == member.name && *key == member.key,
            Grantee::Group(group) => self.groups.get(group).is_some_and(|peers| self.includes(peers, member)),
        })
    }

    /// Whether only some members may see what has this name.
    pub fn restricts(&self, space: Space, name: &FullName) -> bool {
        let right = right_to_see(space);
        is_audit(right, name) || self.rule(right, name).is_some()
    }

    pub fn may_write(&self, member: &Member, name: &FullName) -> bool {
        name.name != AUDIT
            && self.rule(Right::Write, name).is_some_and(|writers| self.includes(writers, member))
    }

    /// Whether a member is named as one who may see it, or write it.
    pub fn admits(&self, member: &Member, space: Space, name: &FullName) -> bool {
        self.rule(right_to_see(space), name).is_some_and(|readers| self.includes(readers, member))
            || space == Space::Document && self.may_write(member, name)
    }
}

fn is_audit(right: Right, name: &FullName) -> bool {
    right == Right::Read && name.name == AUDIT
}
