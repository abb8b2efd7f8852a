//! Documents that are remote or hold calls.

use axml_active::{Demand, Demands, Traced, has_calls, project, project_raw};
use axml_documents::{FullName, Space};
use axml_tree::Document;
use axml_xdm::{Error, Map, Result, Sequence};
use axml_xquery::{Inputs, Query};
use serde::{Deserialize, Serialize};

use crate::scope::Scope;

#[derive(Default)]
pub struct State;

#[derive(Clone, Serialize, Deserialize)]
pub enum Ask {
    Project(FullName, Demand),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    Projection(Traced),
}

pub fn answer(scope: &Scope, Ask::Project(name, demand): Ask) -> Result<Reply> {
    let project = if scope.flags().raw { project_raw } else { project };
    project(&scope.stored(&name)?, &demand).map(Reply::Projection)
}

fn unsupported() -> Error {
    Error::axml("unsupported", "calls cannot be made yet")
}

pub fn document(scope: &Scope, name: &FullName, demand: &Demand) -> Result<Document> {
    let Reply::Projection(traced) =
        scope.ask_holder(Space::Document, name, Ask::Project(name.clone(), demand.clone()))?;
    if has_calls(&traced.doc) && !scope.flags().raw { Err(unsupported()) } else { Ok(traced.doc) }
}

pub fn call(_: &Scope, _: &str, _: &Map, _: &Demand) -> Result<Sequence> {
    Err(unsupported())
}

pub fn prefetch(_: &Scope, _: &Query, _: &Demands, _: Inputs) {}
