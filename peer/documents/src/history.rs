//! Earlier versions of this peer's documents: listing, reading and restoring them.

use std::sync::Arc;

use axml_tree::Splice;
use serde::{Deserialize, Serialize};

use crate::documents::blocking;
use crate::protocol::Request;
use crate::records::{scan, table};
use crate::{
    Change, DocumentId, Documents, Entry, Error, Expect, Fetched, FullName, Listed, Located, Record, Result,
    Snapshot, Space, Version,
};

/// A version that this peer wrote.
#[derive(Clone, Serialize, Deserialize)]
pub struct Past {
    pub entry: Arc<Entry>,
    /// How it differs from its parent, if an edit made it.
    pub splices: Vec<Splice>,
}

impl Past {
    pub(crate) fn key(&self) -> Vec<u8> {
        let Entry { id, version, .. } = &*self.entry;
        [&id.0[..], &version.number.to_be_bytes(), &version.tag.to_be_bytes()].concat()
    }

    pub(crate) fn record(&self) -> Record {
        Record::set(table::HISTORY, &self.key(), self)
    }
}

impl Snapshot {
    /// The document with this name, or else the last deleted one that had it.
    pub fn find_even_deleted(&self, space: Space, name: &FullName) -> Result<&Listed> {
        let had_it =
            |listed: &&Listed| listed.entry().space == space && listed.entry().names().any(|had| had == name);
        let deleted = || {
            self.listing
                .all()
                .filter(had_it)
                .filter(|listed| self.shows(listed))
                .max_by_key(|listed| listed.entry().time)
        };
        self.find(space, name)
            .or_else(deleted)
            .ok_or_else(|| Error::NotFound { space, name: name.to_string() })
    }
}

impl Documents {
    /// The versions of a document that this peer wrote and still keeps, oldest first.
    pub fn past(&self, id: &DocumentId) -> Result<Vec<Past>> {
        Ok(scan(self.store(), table::HISTORY, &id.0)?.into_iter().map(|(_, past)| past).collect())
    }

    pub(crate) fn own_history(&self, id: &DocumentId) -> Result<Vec<Arc<Entry>>> {
        Ok(self.past(id)?.into_iter().map(|past| past.entry).collect())
    }

    /// The versions that the owner or this peer keeps, and those in conflict, oldest first. The
    /// document may be a deleted one.
    pub async fn history(&self, space: Space, name: &FullName) -> Result<Vec<Arc<Entry>>> {
        let owner = |snapshot: Snapshot| {
            snapshot.find_even_deleted(space, name).ok().map(|listed| listed.name().owner.clone())
        };
        self.confirm(&owner(self.snapshot()).unwrap_or(name.owner.clone())).await?;
        let listed = self.snapshot().find_even_deleted(space, name)?.clone();
        let id = listed.entry().id;
        let mut entries = self.own_history(&id)?;
        if !self.owns(listed.entry()) {
            entries.extend(self.call::<Vec<_>>(&listed.name().owner, &Request::History { id }).await?);
        }
        entries.extend(listed.heads.iter().chain(listed.held()).cloned());
        entries.sort_by_key(|entry| entry.version);
        entries.dedup_by_key(|entry| entry.version);
        Ok(entries)
    }

    /// The entry that `version` picks from [`Self::history`]: a number, or a whole version.
    pub async fn version(&self, space: Space, name: &FullName, version: &str) -> Result<Arc<Entry>> {
        let mut entries = self.history(space, name).await?;
        entries.retain(|entry| {
            [entry.version.to_string(), entry.version.number.to_string()].iter().any(|text| text == version)
        });
        match &entries[..] {
            [] => Err(Error::NoVersion { name: name.clone(), version: version.into() }),
            [only] => Ok(only.clone()),
            [a, b, ..] => Err(Error::Invalid(format!(
                "{name} has two versions {version}; write {} or {}",
                a.version, b.version
            ))),
        }
    }

    /// Any version, from whoever has its pages.
    pub async fn fetch_entry(&self, entry: Arc<Entry>) -> Result<Fetched> {
        self.fetch_located(Located { peer: entry.name.owner.clone(), entry, stale: false }).await
    }

    /// Writes a new version with the content of an earlier one. Without `version`, that is the
    /// last one before the latest, which undoes a deletion or the last change.
    pub async fn restore(&self, space: Space, name: &str, version: Option<&str>) -> Result<Arc<Entry>> {
        let name = FullName::new(&self.own_name(name)?, self.name());
        let latest = self.snapshot().find_even_deleted(space, &name)?.entry().clone();
        let earlier = match version {
            Some(version) => self.version(space, &name, version).await?,
            None => {
                let mut entries = self.history(space, &name).await?.into_iter().rev();
                let before = entries.find(|entry| {
                    entry.version != latest.version && entry.content.is_some() && latest.includes(entry)
                });
                before.ok_or_else(|| Error::NoVersion {
                    name: name.clone(),
                    version: format!("before {}", latest.version.number),
                })?
            }
        };
        earlier.root()?;
        self.revert(&latest, earlier, Vec::new()).await
    }

    /// Follows `latest` with the content of `to`.
    pub(crate) async fn revert(
        &self,
        latest: &Entry,
        to: Arc<Entry>,
        resolves: Vec<Version>,
    ) -> Result<Arc<Entry>> {
        if !self.owns(latest) {
            return Err(Error::NotOwner { name: latest.name.clone() });
        }
        let tree = match to.content {
            Some(_) => Some(self.fetch_entry(to.clone()).await?.tree),
            None => None,
        };
        let expect = if latest.content.is_some() { Expect::Version(latest.version) } else { Expect::Absent };
        blocking(|| self.commit_one(Change::revert(&latest.name.name, &to, tree, resolves).expecting(expect)))
    }
}
