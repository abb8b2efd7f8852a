//! From names to the peers that can answer for them, with replicas standing in for absent owners.

use std::sync::Arc;

use axml_documents::{Entry, FullName, Listed, Pattern, Snapshot, Space, Viewer, split_name};
use axml_net::PeerName;
use axml_plan::Source;
use axml_syntax::suggest;
use axml_tree::Document;
use axml_xdm::{Error, Result};
use futures::future::join_all;

use crate::Request;
use crate::calls::{Ask, Reply};
use crate::errors::{from_documents, is_away};
use crate::scope::Scope;

/// The names that a source covers.
pub fn covers(source: &Source, name: &FullName) -> bool {
    match source.glob {
        true => Pattern::parse(&source.to_string(), "").matches(name),
        false => source.owner == *name.owner && name.name == source.name,
    }
}

impl Scope {
    /// Every member, this peer included, in order.
    pub fn members(&self) -> Vec<PeerName> {
        let mut members = self.engine().network().others();
        members.push(self.me().clone());
        members.sort();
        members.dedup();
        members
    }

    /// [`Self::members`] as plans name them.
    pub fn member_names(&self) -> Vec<String> {
        self.members().iter().map(ToString::to_string).collect()
    }

    /// The document that is a request's context item.
    pub fn context(&self, request: &Request) -> Result<Option<FullName>> {
        request.context.as_ref().map(|name| self.resolve(Space::Document, name, None)).transpose()
    }

    /// What a name means in text whose base URI is `base`: in a stored module a bare name is its
    /// author's, and in a query it is this peer's own or else the only one.
    pub fn resolve(&self, space: Space, text: &str, base: Option<&str>) -> Result<FullName> {
        self.note_read(text);
        let (home, own) = (self.home(base), self.pinned(self.me()));
        let name = FullName::parse(text, home.as_ref().unwrap_or(self.me()));
        let name = name.map_err(|error| Error::new("FODC0002", error.to_string()))?;
        if name.owner == *self.me()
            && let Some(listed) = own.find(space, &name)
        {
            return Ok(listed.name().clone());
        }
        let text = if home.is_some() { &name.to_string() } else { text };
        if *self.viewer() != Viewer::Me {
            // This peer's own look-up could tell a guest of restricted names.
            let found = match self.listing().find(space, &name) {
                _ if split_name(text).1.is_none() => {
                    self.listing().bare(space, text).map(|listed| listed.name().clone())
                }
                listed => Ok(listed.map_or(&name, Listed::name).clone()),
            };
            return self.checked(found, space, text);
        }
        let key = (space, text.to_owned());
        if let Some(known) = self.session().names.lock().get(&key) {
            return known.clone();
        }
        let found = self.wait(self.engine().documents().resolve(space, text))?;
        let found = self.checked(found, space, text);
        self.session().names.lock().entry(key).or_insert(found).clone()
    }

    fn checked(&self, found: axml_documents::Result<FullName>, space: Space, text: &str) -> Result<FullName> {
        let found = found.map_err(|error| self.with_suggestion(from_documents(error), space, text))?;
        match self.listing().find(space, &found) {
            Some(_) => Ok(found),
            None => self.check_member(&found.owner).map(|()| found),
        }
    }

    fn check_member(&self, peer: &str) -> Result<()> {
        let members = self.members();
        if members.iter().any(|member| **member == *peer) {
            return Ok(());
        }
        let hint = match suggest(peer, members.iter().map(|member| member.as_str())) {
            Some(close) => format!("did you mean {close}?"),
            None => "`axml members` lists the peers".into(),
        };
        Err(Error::new("FODC0002", format!("no member is named {peer}")).with_hint(hint))
    }

    /// Adds the closest known name to the error for an absent document or service.
    pub fn with_suggestion(&self, error: Error, space: Space, text: &str) -> Error {
        if error.is_fatal() || error.hint().is_some() {
            return error;
        }
        let (bare, owner) = split_name(text);
        if let Some(owner) = owner.and_then(|owner| PeerName::new(owner).ok()) {
            _ = self.view_of(&owner);
        }
        // An error's text may reach another peer, through a service or a call that catches it.
        let snapshot = self.listing().seen_by(&Viewer::Anyone);
        let names: Vec<_> =
            snapshot.list(space, &Pattern::everything()).into_iter().map(Listed::name).collect();
        let elsewhere =
            names.iter().find(|name| owner.is_some() && name.name == bare && Some(&*name.owner) != owner);
        let extends = |long: &str, short: &str| long.rsplit_once('.').is_some_and(|(stem, _)| stem == short);
        let close = || {
            let others = || names.iter().map(|name| name.name.as_str()).filter(|name| *name != bare);
            let by_extension = others().find(|name| extends(name, bare) || extends(bare, name));
            let close = by_extension.or_else(|| suggest(bare, others()))?;
            let alike = || names.iter().filter(|name| name.name == close);
            alike().find(|name| Some(&*name.owner) == owner).or_else(|| alike().next())
        };
        match elsewhere.or_else(close) {
            Some(name) => error.with_hint(format!("did you mean {name}?")),
            None => error,
        }
    }

    /// The snapshot in which an owner's documents are read here.
    pub fn pinned(&self, owner: &PeerName) -> Snapshot {
        if owner == self.me() {
            return self.session().own.clone().seen_by(self.viewer());
        }
        let mut others = self.session().others.lock();
        others
            .entry(owner.clone())
            .or_insert_with(|| self.engine().documents().snapshot())
            .clone()
            .seen_by(self.viewer())
    }

    /// An owner's listing, confirmed by it during this query.
    pub fn view_of(&self, owner: &PeerName) -> Result<Snapshot> {
        self.wait(self.confirm(owner))??;
        Ok(self.listing())
    }

    pub async fn confirm(&self, owner: &PeerName) -> Result<()> {
        self.check_reachable(owner)?;
        if owner == self.me() || self.session().confirmed.lock().contains(owner) {
            return Ok(());
        }
        let confirmed = self.engine().documents().confirm(owner).await.map_err(from_documents);
        match &confirmed {
            Ok(()) => drop(self.session().confirmed.lock().insert(owner.clone())),
            Err(error) if is_away(error) => {
                drop(self.session().away.lock().insert(owner.clone(), error.message().into()))
            }
            Err(_) => {}
        }
        confirmed
    }

    /// A document as stored here, by its owner or as a replica.
    pub fn stored(&self, name: &FullName) -> Result<Document> {
        let snapshot = self.pinned(&name.owner);
        snapshot
            .get(Space::Document, name)
            .inspect(|listed| self.note_restricted(name, listed.entry().is_restricted()))
            .and_then(|listed| snapshot.document(listed))
            .map_err(from_documents)
    }

    /// The version of a document or service that is stored here.
    pub fn entry(&self, space: Space, name: &FullName) -> Result<Arc<Entry>> {
        let snapshot = self.pinned(&name.owner);
        snapshot
            .get(space, name)
            .and_then(|listed| snapshot.readable(listed))
            .cloned()
            .map_err(from_documents)
    }

    /// The text of a service stored here, and the peer that bare names in it mean.
    pub fn service(&self, name: &FullName) -> Result<(Arc<str>, PeerName)> {
        let snapshot = self.pinned(&name.owner);
        let text = snapshot.get(Space::Service, name).and_then(|listed| snapshot.service(listed));
        Ok((text.map_err(from_documents)?, self.entry(Space::Service, name)?.author.clone()))
    }

    /// The documents of a source, as `snapshot` lists them. An absent document is `None`.
    pub fn listed<'a>(snapshot: &'a Snapshot, source: &Source) -> Option<Vec<&'a Listed>> {
        if source.glob {
            return Some(snapshot.list(Space::Document, &Pattern::parse(&source.to_string(), "")));
        }
        let listed = snapshot.find(Space::Document, &source.to_string().parse().ok()?)?;
        covers(source, listed.name()).then(|| vec![listed])
    }

    /// Whether a node can be evaluated here over the source as it is stored.
    pub fn holds(&self, source: &Source, expands: bool) -> bool {
        let Ok(owner) = PeerName::new(&source.owner) else { return false };
        let snapshot = self.pinned(&owner);
        let may_have_calls = self.flags().raw || expands && owner == *self.me() && !self.is_privileged();
        let usable = |listed: &&Listed| {
            snapshot.readable(listed).is_ok_and(|held| may_have_calls || !held.has_calls())
        };
        self.gathered(source).is_some()
            || Self::listed(&snapshot, source).is_some_and(|documents| documents.iter().all(usable))
    }

    /// The peer to ask about a document or service: its owner, or, once that is known to be away,
    /// the holder of the newest replica.
    pub fn holder(&self, space: Space, name: &FullName) -> Result<PeerName> {
        let owner = self.present_owner(space, name);
        let Err(away) = self.check_reachable(&owner) else { return Ok(owner) };
        self.check_stale_allowed(away)?;
        let located = self.wait(self.engine().documents().holder(space, name))?.map_err(from_documents)?;
        if located.stale {
            self.note(|stats| _ = stats.stale.insert(name.to_string()));
            // This peer's replica may have become the newest only since the query first looked at it.
            let is_older = |pinned: Arc<Entry>| pinned.version != located.entry.version;
            if located.peer == *self.me() && self.entry(space, name).ok().is_none_or(is_older) {
                self.session().others.lock().remove(&name.owner);
            }
        }
        Ok(located.peer)
    }

    /// The owner, or the one that it is known to have passed to.
    fn present_owner(&self, space: Space, name: &FullName) -> PeerName {
        self.listing().find(space, name).map_or(name, Listed::name).owner.clone()
    }

    fn check_stale_allowed(&self, away: Error) -> Result<()> {
        match self.flags().fresh {
            true => Err(away.with_hint("without `fresh`, a replica may answer for it")),
            false => Ok(()),
        }
    }

    /// [`Self::ask`] the owner of a document or service, or a replica if the owner is away.
    pub fn ask_holder(&self, space: Space, name: &FullName, ask: Ask) -> Result<Reply> {
        let peer = self.holder(space, name)?;
        match self.ask(&peer, ask.clone()) {
            Err(_) if self.check_reachable(&peer).is_err() => self.ask(&self.holder(space, name)?, ask),
            answer => answer,
        }
    }

    /// The members that a glob covers, in order.
    pub fn owners(&self, pattern: &Pattern) -> Result<Vec<PeerName>> {
        if pattern.literal_owner() == Some(self.me()) {
            return Ok(vec![self.me().clone()]);
        }
        pattern.literal_owner().map_or(Ok(()), |owner| self.check_member(owner))?;
        Ok(self.members().into_iter().filter(|member| pattern.matches_owner(member)).collect())
    }

    /// A glob as written in text whose base URI is `base`.
    pub fn pattern(&self, glob: &str, base: Option<&str>) -> Pattern {
        self.note_read(glob);
        Pattern::parse(glob, self.home(base).as_ref().unwrap_or(self.me()))
    }

    /// The names in a collection, in order. An owner that is away counts with its last known listing.
    pub fn collection(&self, pattern: &Pattern) -> Result<Vec<FullName>> {
        let owners = self.owners(pattern)?;
        let share = |owner| Pattern::parse(&format!("{}@{owner}", split_name(&pattern.to_string()).0), "");
        let shares: Vec<_> = owners.iter().map(|owner| (owner, share(owner))).collect();
        let list = async |(owner, share): &(&PeerName, Pattern)| match *owner == self.me() {
            true => Ok(self.names_in(owner, share)),
            false => self.names_at(owner, share).await,
        };
        let listed = match &shares[..] {
            [(only, share)] if *only == self.me() => return Ok(self.names_in(only, share)),
            _ => self.wait(join_all(shares.iter().map(list)))?,
        };
        let mut names = Vec::new();
        for ((owner, share), listed) in shares.iter().zip(listed) {
            match listed {
                Err(away) if is_away(&away) && self.flags().fresh && self.flags().partial => {
                    self.note(|stats| _ = stats.missing.insert(share.to_string()));
                }
                Err(away) if is_away(&away) => {
                    self.check_stale_allowed(away)?;
                    self.note(|stats| _ = stats.stale.insert(share.to_string()));
                    names.extend(self.names_in(owner, share));
                }
                listed => names.extend(listed?),
            }
        }
        Ok(names)
    }
}
