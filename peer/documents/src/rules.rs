//! Replication rules: which documents this peer keeps a copy of, and on whose account.

use std::collections::{BTreeMap, BTreeSet};

use axml_net::PeerName;
use axml_store::Store;
use serde::{Deserialize, Serialize};

use crate::documents::blocking;
use crate::names::peer_name;
use crate::protocol::Request;
use crate::records::{encode, scan, table};
use crate::{Documents, Entry, Error, FullName, Pattern, Record, Result, Space};

const MAX_RULES: usize = 10_000;

/// A pattern whose documents this peer keeps, and the peer that asked for that.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub pattern: String,
    pub asker: PeerName,
}

impl Rule {
    pub(crate) fn key(&self) -> Vec<u8> {
        encode(self)
    }
}

#[derive(Default)]
pub(crate) struct Rules {
    exact: BTreeMap<FullName, BTreeSet<PeerName>>,
    globs: Vec<(Pattern, PeerName)>,
}

impl Rules {
    pub fn load(store: &Store) -> Result<Self> {
        let mut rules = Self::default();
        for (_, Rule { pattern, asker }) in scan(store, table::RULES, b"")? {
            let pattern = Pattern::parse(&pattern, "");
            match pattern.literal() {
                Some(name) => drop(rules.exact.entry(name).or_default().insert(asker)),
                None => rules.globs.push((pattern, asker)),
            }
        }
        Ok(rules)
    }

    /// The peers on whose account a copy is kept. A rule follows a document through a move.
    pub fn askers<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a PeerName> {
        entry.names().flat_map(|name| {
            let globs =
                self.globs.iter().filter(|(pattern, _)| pattern.matches(name)).map(|(_, asker)| asker);
            self.exact.get(name).into_iter().flatten().chain(globs)
        })
    }
}

impl Documents {
    /// The rules that this peer follows.
    pub fn rules(&self) -> Result<Vec<Rule>> {
        Ok(self.records(table::RULES)?.into_iter().map(|(_, rule)| rule).collect())
    }

    /// A glob as it is; a single name as a query would resolve it.
    pub(crate) async fn full_pattern(&self, text: &str) -> Result<Pattern> {
        let pattern = Pattern::parse(text, self.name());
        if pattern.literal().is_none() || crate::split_name(text).1.is_some() {
            return Ok(pattern);
        }
        let name = match self.resolve(Space::Document, text).await {
            Err(absent) if absent.is_absent() => self.resolve(Space::Service, text).await.or(Err(absent)),
            name => name,
        };
        Ok(Pattern::parse(&name?.to_string(), ""))
    }

    /// A rule covers the documents and the services that it matches, so either will do.
    pub(crate) async fn check_exists(&self, name: &FullName, asker: &PeerName) -> Result<()> {
        let locate = async |space| {
            let entry = self.locate(space, name, false).await?.entry;
            let is_hidden = entry.is_restricted() && asker != self.name() && *asker != entry.name.owner;
            if is_hidden { Err(Error::NotFound { space, name: name.to_string() }) } else { Ok(()) }
        };
        match locate(Space::Document).await {
            Err(absent) => locate(Space::Service).await.or(Err(absent)),
            Ok(()) => Ok(()),
        }
    }

    /// Keeps a current copy of the documents that match, now and later, on this peer or on `to`.
    /// Returns once the copies are whole.
    pub async fn replicate(&self, pattern: &str, to: Option<&str>) -> Result<()> {
        let pattern = self.full_pattern(pattern).await?.to_string();
        match to.filter(|to| *to != self.name().as_str()) {
            None => self.add_rule(&pattern, self.name()).await,
            Some(to) => self.call(&peer_name(to)?, &Request::Replicate { pattern }).await,
        }
    }

    /// Undoes [`Self::replicate`] and [`Self::replicate_times`], and drops the copies.
    pub async fn unreplicate(&self, pattern: &str, to: Option<&str>) -> Result<()> {
        let pattern = self.full_pattern(pattern).await?.to_string();
        let request = Request::Unreplicate { pattern: pattern.clone() };
        let found = match to.filter(|to| *to != self.name().as_str()) {
            Some(to) => self.call(&peer_name(to)?, &request).await?,
            None => {
                self.remove_rule(&pattern, self.name()).await?
                    | self.resize_placement(&pattern, 0).await?.is_some()
            }
        };
        if found { Ok(()) } else { Err(Error::NoRule(pattern)) }
    }

    pub(crate) async fn add_rule(&self, text: &str, asker: &PeerName) -> Result<()> {
        let pattern = Pattern::parse(text, asker);
        if pattern.literal_owner() == Some(self.name()) {
            return Err(Error::Invalid(format!(
                "{} owns {pattern} already; name another peer with --to",
                self.name()
            )));
        }
        match (pattern.literal(), pattern.literal_owner()) {
            (Some(name), _) => self.check_exists(&name, asker).await?,
            (None, Some(owner)) if self.peers().others().iter().all(|other| other.name.as_str() != owner) => {
                return Err(Error::Invalid(format!("no member is named {owner}; `axml members` lists them")));
            }
            _ => drop(self.confirm_all(&pattern).await),
        }
        let rule = Rule { pattern: pattern.to_string(), asker: asker.clone() };
        let rules = self.rules()?;
        if rules.len() >= MAX_RULES && !rules.contains(&rule) {
            return Err(Error::Invalid(format!(
                "{} has {MAX_RULES} replication rules; use globs",
                self.name()
            )));
        }
        self.change_rules(vec![Record::set(table::RULES, &rule.key(), &rule)]).await?;
        let failure = {
            let (state, listing) = (self.0.copies.state.lock(), self.listing());
            let covered = |id| {
                let shown = |listed: &&crate::Listed| !listed.entry().is_restricted() || asker == self.name();
                listing
                    .get(id)
                    .filter(shown)
                    .is_some_and(|listed| listed.entry().names().any(|name| pattern.matches(name)))
            };
            state.pending.iter().find_map(|(id, error)| error.clone().filter(|_| covered(id)))
        };
        // A rule that does not fit is withdrawn. After any other failure it stays, and the transfer resumes.
        if matches!(failure, Some(Error::Quota { .. })) && !rules.contains(&rule) {
            self.change_rules(vec![Record::remove(table::RULES, &rule.key())]).await?;
        }
        failure.map_or(Ok(()), Err)
    }

    /// A peer may withdraw its own rules here, and this peer anyone's.
    pub(crate) async fn remove_rule(&self, pattern: &str, asker: &PeerName) -> Result<bool> {
        let mut rules = self.rules()?;
        rules.retain(|rule| rule.pattern == pattern && (rule.asker == *asker || asker == self.name()));
        if !rules.is_empty() {
            self.change_rules(rules.iter().map(|rule| Record::remove(table::RULES, &rule.key())).collect())
                .await?;
        }
        Ok(!rules.is_empty())
    }

    async fn change_rules(&self, records: Vec<Record>) -> Result<()> {
        blocking(|| {
            self.set_records(records)?;
            let mut state = self.0.copies.state.lock();
            state.rules = Rules::load(self.store())?;
            drop(state);
            self.review_all();
            Ok::<_, Error>(())
        })?;
        self.catch_up().await;
        Ok(())
    }
}
