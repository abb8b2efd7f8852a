//! Calls and fetches that the nearest current copies answer in their owner's place.

use axml_documents::{FullName, Space, split_name};
use axml_net::PeerName;
use axml_plan::{Source, Versions};
use axml_syntax::Expr;
use axml_xquery::analysis::builtin;

use crate::commit::Inquiry;
use crate::scope::Scope;

impl Scope {
    /// The documents that a service reads, if they are all that its result depends on and are its owner's.
    pub fn sources_of(&self, service: &FullName) -> Option<Vec<Source>> {
        let (text, author) = self.service(service).ok()?;
        let prepared = (author == service.owner).then(|| self.prepare_alone(&text, &author))??;
        let is_outside = |part: &&Expr| {
            builtin(part).is_some_and(|call| call.flags.host || call.name.local() == "function-lookup")
        };
        let source = |(uri, glob): &(axml_xdm::Str, bool)| {
            let (name, owner) = split_name(uri);
            let is_stored = !name.contains(':') && crate::earlier::split(uri).is_none();
            (is_stored && owner.is_none_or(|owner| owner == author.as_str())).then(|| Source {
                owner: author.to_string(),
                name: name.into(),
                glob: *glob,
            })
        };
        let only_reads =
            prepared.module.roots().flat_map(Expr::walk).filter(is_outside).count() == prepared.names.len();
        prepared.names.iter().map(source).collect::<Option<_>>().filter(|_| only_reads)
    }

    /// Stands for the versions of a service and of its sources, if this peer can run it over them.
    pub fn service_versions(&self, service: &FullName) -> Option<Versions> {
        // Its owner runs it with rights that no other peer has.
        if service.owner == *self.me() && self.session().own.restricted().next().is_some() {
            return None;
        }
        let mut hasher = blake3::Hasher::new();
        hasher.update(self.entry(Space::Service, service).ok()?.version.to_string().as_bytes());
        for source in self.sources_of(service)? {
            hasher.update(&self.edition(&source)?);
        }
        Some(hasher.finalize().into())
    }

    /// The peer that stands in for the owner of a service or document while that is up, for the whole query.
    pub fn stand_in(&self, space: Space, name: &FullName) -> Option<PeerName> {
        if name.owner == *self.me() || !self.flags().optimize {
            return None;
        }
        let known = self.calls().stand_ins.lock().get(&(space, name.clone())).cloned();
        let found = known.unwrap_or_else(|| {
            let source = Source { owner: name.owner.to_string(), name: name.name.to_string(), glob: false };
            let versions = if space == Space::Service {
                Inquiry::Service(name.clone())
            } else {
                Inquiry::Versions(vec![source])
            };
            self.nearest_copies(&name.owner, versions)
        });
        self.calls().stand_ins.lock().insert((space, name.clone()), found.clone());
        found.filter(|peer| self.check_reachable(peer).is_ok())
    }

    /// Whether a call that is made here may read this peer's copy of a document.
    pub fn reads_copy(&self, name: &FullName) -> bool {
        self.calls().copies.lock().iter().any(|source| crate::locate::covers(source, name))
    }
}
