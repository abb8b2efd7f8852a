//! Decides whether a watch can be incremental now, and which owner runs which of its feeds.

use std::collections::BTreeMap;

use axml_documents::{Pattern, Space, split_name};
use axml_live::{Feed, Maintained, analyse};
use axml_net::PeerName;
use axml_syntax::{Callee, ExprKind};
use axml_xdm::{Error, Result, ns};
use axml_xquery::Control;
use axml_xquery::analysis::standard_call;

use super::hub::{Place, covered, documents, is_restricted, obstacle};
use crate::prepare::Prepared;
use crate::scope::Scope;
use crate::{Engine, Request};

/// The feeds of each owner, by number.
pub type Placement = BTreeMap<PeerName, Vec<(usize, Place)>>;

pub fn maintained(scope: &Scope, request: &Request) -> Result<Maintained> {
    let prepared = scope.prepare(request.text()?)?;
    if prepared.imports || !request.optimize {
        let reason = if prepared.imports { "it imports a module" } else { "`optimize` is false" };
        return Err(Error::axml("not-incremental", reason));
    }
    let mut module = prepared.module.clone();
    request.context.iter().for_each(|name| axml_plan::bind_context(&mut module, name));
    analyse(&module, &request.variables()?)
}

pub fn place(scope: &Scope, feeds: &[Feed]) -> Result<Placement> {
    let (mut placement, state) = (Placement::new(), scope.engine().documents().snapshot());
    for (number, Feed { origin, .. }) in feeds.iter().enumerate() {
        let places = match origin.glob {
            true => {
                let share = |owner| Place::Glob(format!("{}@{owner}", split_name(&origin.uri).0));
                let owners = scope.owners(&scope.pattern(&origin.uri, None))?;
                owners.into_iter().map(|owner| (owner.clone(), share(owner))).collect()
            }
            false => {
                let name = scope.resolve(Space::Document, &origin.uri, None)?;
                vec![(name.owner.clone(), Place::Document(name))]
            }
        };
        for (owner, place) in places {
            if let Some(listed) = covered(&state, &place).into_iter().find(|listed| is_restricted(listed)) {
                return Err(obstacle(listed.name(), "is restricted"));
            }
            // The owner has the last word, as the listing here may not have a new document yet.
            if !matches!(&place, Place::Document(name) if state.find(Space::Document, name).is_none()) {
                documents(&state, &place, scope.flags().raw)?;
            }
            if let Place::Glob(glob) = &place
                && state
                    .list(Space::Document, &Pattern::parse(glob, ""))
                    .iter()
                    .any(|listed| listed.entry().is_restricted())
            {
                return Err(Error::axml("not-incremental", format!("{glob} covers a restricted document")));
            }
            placement.entry(owner).or_default().push((number, place));
        }
    }
    Ok(placement)
}

/// The names that may come to mean other documents with no change to the ones that they mean now.
pub fn unsettled<'a>(scope: &Scope, feeds: &'a [Feed]) -> Vec<&'a str> {
    let names = feeds.iter().map(|feed| &feed.origin).filter_map(|origin| match split_name(&origin.uri) {
        // No document has this name, so only a change among the members or the rights rings.
        _ if origin.glob => Some("@"),
        (name, None) if !scope.is_own(name, false) => Some(name),
        _ => None,
    });
    names.collect()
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
        match maintained(&scope, request).and_then(|found| place(&scope, &found.feeds).map(|_| found.flow)) {
            Ok(flow) => format!("incremental: {}", flow.describe()),
            Err(error) => format!("evaluated again and compared, because {}", error.message()),
        }
    }
}
