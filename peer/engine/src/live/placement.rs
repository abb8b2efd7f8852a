//! Decides whether a watch can be incremental now, and which owner runs which of its feeds.

use std::collections::BTreeMap;

use axml_documents::{Listed, Pattern, Space, split_name};
use axml_live::{Maintained, Origin, analyse};
use axml_net::PeerName;
use axml_syntax::{Callee, ExprKind};
use axml_xdm::{Error, Result, ns};
use axml_xquery::Control;
use axml_xquery::analysis::standard_call;

use super::hub::{Place, covered, obstacle};
use super::views::Unfolded;
use crate::prepare::Prepared;
use crate::scope::Scope;
use crate::{Engine, Request};

/// A flow's surroundings. While they stay the same, it need not be started again.
#[derive(Default, PartialEq)]
pub struct Placement {
    /// The feeds of each owner, by number.
    pub shares: BTreeMap<PeerName, Vec<(usize, Place)>>,
    /// The names that may come to mean other documents with no change to the ones that they mean now.
    unsettled: Vec<String>,
    unfolded: Unfolded,
}

impl Placement {
    /// A change to any of these may change the placement.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.unsettled.iter().map(String::as_str).chain(self.unfolded.names())
    }
}

fn analysed(scope: &Scope, request: &Request) -> Result<Maintained> {
    let prepared = scope.prepare(request.text()?)?;
    if prepared.imports || !request.optimize {
        let reason = if prepared.imports { "it imports a module" } else { "`optimize` is false" };
        return Err(Error::axml("not-incremental", reason));
    }
    let mut module = prepared.module.clone();
    request.context.iter().for_each(|name| axml_plan::bind_context(&mut module, name));
    analyse(&module, &request.variables_for(&[&module])?)
}

/// The error says what stands in the way.
pub fn place(scope: &Scope, request: &Request) -> Result<(Maintained, Placement)> {
    let (mut maintained, mut placement) = (analysed(scope, request)?, Placement::default());
    let (mut bases, mut written) = (vec![None::<String>; maintained.feeds.len()], BTreeMap::new());
    for number in 0.. {
        let (Some(feed), Some(base)) = (maintained.feeds.get(number), bases.get(number).cloned()) else {
            break;
        };
        let Origin { uri, glob } = feed.origin.clone();
        let places = if glob {
            // No document has this name, so only a change among the members or the rights rings.
            placement.unsettled.push("@".into());
            let owners = scope.owners(&scope.pattern(&uri, None))?;
            owners
                .into_iter()
                .map(|owner| (Place::Glob(format!("{}@{owner}", split_name(&uri).0)), owner))
                .collect()
        } else {
            let name = scope.resolve(Space::Document, &uri, base.as_deref())?;
            let is_open = base.is_none() && split_name(&uri).1.is_none() && !scope.is_own(&uri, false);
            placement.unsettled.extend(is_open.then(|| uri.to_string()));
            // A union was taken to be of different documents if their names differ.
            if *written.entry((base, name.clone())).or_insert(uri.clone()) != uri {
                return Err(obstacle(&name, "is read under two names"));
            }
            vec![(Place::Document(name.clone()), name.owner)]
        };
        // The owner has the last word, as the listing here may be behind.
        let state = scope.engine().documents().snapshot();
        for (place, owner) in places {
            let entries: Vec<_> = covered(&state, &place).into_iter().map(Listed::entry).collect();
            if let Some(entry) = entries.iter().find(|entry| entry.is_restricted()) {
                return Err(obstacle(&entry.name, "is restricted"));
            }
            match entries.iter().find(|entry| entry.has_calls() && !request.raw) {
                None => placement.shares.entry(owner).or_default().push((number, place)),
                Some(entry) if glob => {
                    return Err(obstacle(&entry.name, "holds calls, and is in a collection"));
                }
                Some(entry) => {
                    bases.extend(
                        placement
                            .unfolded
                            .unfold(scope, &mut maintained, number, entry)?
                            .into_iter()
                            .map(Some),
                    );
                }
            }
        }
    }
    Ok((maintained, placement))
}

/// Whether the names written in a query are all that it can read.
pub fn reads_only_what_it_names(scope: &Scope, prepared: &Prepared) -> bool {
    let is_plain = prepared.module.roots().flat_map(|top| top.walk()).all(|part| {
        match (&part.kind, standard_call(part)) {
            (_, Some(("doc" | "collection", arguments))) => {
                matches!(arguments, [uri] if uri.as_string().is_some())
            }
            (
                ExprKind::Call(Callee::Builtin(name), _) | ExprKind::FunctionRef(Callee::Builtin(name), _),
                _,
            ) => {
                let finds = ["doc", "collection", "doc-available", "uri-collection", "function-lookup"];
                name.uri() != ns::AXML && !finds.contains(&name.local())
            }
            _ => true,
        }
    });
    let state = scope.engine().documents().snapshot();
    let mut named =
        prepared.names.iter().flat_map(|(uri, _)| state.list(Space::Document, &Pattern::parse(uri, "*")));
    is_plain && (scope.flags().raw || !named.any(|listed| listed.entry().has_calls()))
}

impl Engine {
    /// How a watch on the query would be kept up to date, in one line.
    pub fn explain_watch(&self, request: &Request, control: Control) -> String {
        let (scope, _finish) = Scope::begin(self, request.flags(), control);
        match place(&scope, request) {
            Ok((maintained, _)) => format!("incremental: {}", maintained.flow.describe()),
            Err(error) => format!("evaluated again and compared, because {}", error.message()),
        }
    }
}
