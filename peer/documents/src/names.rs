//! Names of documents and services, and globs over them.

use std::fmt;
use std::str::FromStr;

use axml_net::PeerName;
use ecow::EcoString;
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::{Error, Result};

const MAX_NAME: usize = 1024;
const WILDCARDS: [char; 2] = ['*', '?'];

/// Documents and services are stored alike, each in a name space of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Space {
    Document,
    Service,
}

impl fmt::Display for Space {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(if *self == Self::Document { "document" } else { "service" })
    }
}

/// `songs@p2`. Ordered by owner, then name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FullName {
    pub owner: PeerName,
    pub name: EcoString,
}

/// Splits at the last `@`.
pub fn split_name(text: &str) -> (&str, Option<&str>) {
    text.rsplit_once('@').map_or((text, None), |(name, owner)| (name, Some(owner)))
}

fn bad_name(name: &str, cause: impl ToString) -> Error {
    Error::BadName { name: name.chars().take(80).collect(), cause: cause.to_string() }
}

pub(crate) fn peer_name(name: &str) -> Result<PeerName> {
    PeerName::new(name)
        .map_err(|_| bad_name(name, "a peer's name is up to 64 letters, digits, '-', '_' and '.'"))
}

/// Whether something may be stored under this name. Such a name is also a safe relative file path.
pub fn check_name(name: &str) -> Result<()> {
    let cause = if name.len() > MAX_NAME {
        "it is longer than 1024 bytes"
    } else if name.split('/').any(|part| matches!(part, "" | "." | "..")) {
        "it, or a part of it between slashes, is empty, '.' or '..'"
    } else if name.contains(|c: char| c.is_control() || c == '\\' || WILDCARDS.contains(&c)) {
        "it has a control character, a backslash, '*' or '?'"
    } else {
        return Ok(());
    };
    Err(bad_name(name, cause))
}

impl FullName {
    pub fn new(name: &str, owner: &PeerName) -> Self {
        Self { owner: owner.clone(), name: name.into() }
    }

    /// Reads `name@owner`, or a bare name as one of `default_owner`'s.
    pub fn parse(text: &str, default_owner: &PeerName) -> Result<Self> {
        match split_name(text) {
            (name, None) => Ok(Self::new(name, default_owner)),
            _ => text.parse(),
        }
    }
}

impl FromStr for FullName {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match split_name(text) {
            (name, Some(owner)) => Ok(Self { owner: peer_name(owner)?, name: name.into() }),
            _ => Err(bad_name(text, "it needs its owner, as in songs@p2")),
        }
    }
}

impl fmt::Display for FullName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.name, self.owner)
    }
}

/// A glob on each side of `@`. `*` is any run of characters, slashes included, and `?` is any one.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern {
    name: Glob,
    owner: Glob,
}

#[derive(Clone, Debug, PartialEq)]
struct Glob {
    text: EcoString,
    compiled: WildMatch,
}

impl Glob {
    fn new(text: &str) -> Self {
        Self { text: text.into(), compiled: WildMatch::new(text) }
    }

    fn prefix(&self) -> &str {
        self.text.split(WILDCARDS).next().unwrap_or_default()
    }

    fn literal(&self) -> Option<&str> {
        (!self.text.contains(WILDCARDS)).then_some(&self.text)
    }
}

impl Pattern {
    /// Without `@`, the glob covers `default_owner` alone.
    pub fn parse(text: &str, default_owner: &str) -> Self {
        let (name, owner) = split_name(text);
        Self { name: Glob::new(name), owner: Glob::new(owner.unwrap_or(default_owner)) }
    }

    /// `*@*`.
    pub fn everything() -> Self {
        Self::parse("*", "*")
    }

    pub fn matches(&self, name: &FullName) -> bool {
        self.matches_owner(&name.owner) && self.name.compiled.matches(&name.name)
    }

    pub fn matches_owner(&self, owner: &str) -> bool {
        self.owner.compiled.matches(owner)
    }

    /// The owner, if that side has no wildcard.
    pub fn literal_owner(&self) -> Option<&str> {
        self.owner.literal()
    }

    /// The one name that matches, if neither side has a wildcard.
    pub fn literal(&self) -> Option<FullName> {
        Some(FullName::new(self.name.literal()?, &PeerName::new(self.owner.literal()?).ok()?))
    }

    /// What every matching name starts with.
    pub(crate) fn prefix(&self) -> &str {
        self.name.prefix()
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{}", self.name.text, self.owner.text)
    }
}
