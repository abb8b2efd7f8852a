//! Services that the embedding program implements in Rust.

use std::collections::HashMap;
use std::sync::Arc;

use axml_documents::Expect;
use axml_xdm::{Atomic, Error, Map, Result, Sequence, lexical};
use parking_lot::RwLock;

use crate::Engine;
use crate::errors::from_documents;

const PREFIX: &str = "?native ";

type Body = Arc<dyn Fn(&Map) -> Result<Sequence> + Send + Sync>;

#[derive(Default)]
pub struct Natives(RwLock<HashMap<String, Body>>);

impl Natives {
    pub fn call(&self, address: &str, params: &Map) -> Result<Sequence> {
        let name = address.strip_prefix(PREFIX).unwrap_or(address);
        let body = self.0.read().get(name).cloned();
        body.ok_or_else(|| Error::axml("call", format!("the running program has not registered {name:?}")))?(
            params,
        )
    }
}

impl Engine {
    /// Makes a function the service `name`, which every member can call like a stored one. It is
    /// given the named `parameters`, may block, and must have no effects: a query may skip a call.
    pub fn register(
        &self,
        name: &str,
        parameters: &[&str],
        body: impl Fn(&Map) -> Result<Sequence> + Send + Sync + 'static,
    ) -> Result<()> {
        if let Some(wrong) = parameters.iter().find(|parameter| !lexical::is_ncname(parameter)) {
            return Err(Error::axml("call", format!("{wrong:?} cannot name a parameter")));
        }
        // The stored text gives it a listing, versions and readers, as any service has.
        let declared: String =
            parameters.iter().map(|name| format!("declare variable ${name} external;\n")).collect();
        let entries: Vec<_> = parameters.iter().map(|name| format!("'{name}': ${name}")).collect();
        let literal = name.replace('&', "&amp;").replace('\'', "''");
        let text = format!("{declared}axml:call('{PREFIX}{literal}', map {{ {} }})\n", entries.join(", "));
        self.check_service(&text)?;
        self.0.sources.natives.0.write().insert(name.into(), Arc::new(body));
        self.documents().put_service(name, &text, Expect::Any).map(drop).map_err(from_documents)
    }

    /// Registers a service whose one parameter, `values`, is atomized and folded by `step` from a
    /// default state, which `finish` turns into the result.
    pub fn register_aggregate<S: Default>(
        &self,
        name: &str,
        step: impl Fn(&mut S, Atomic) -> Result<()> + Send + Sync + 'static,
        finish: impl Fn(S) -> Result<Sequence> + Send + Sync + 'static,
    ) -> Result<()> {
        self.register(name, &["values"], move |params| {
            let mut state = S::default();
            params
                .get_str("values")
                .map_or(Ok(()), |values| values.atomize_with(|value| step(&mut state, value)))?;
            finish(state)
        })
    }
}
