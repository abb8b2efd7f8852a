//! Calls that leave the network: to the web, a database, or the program that embeds the peer.
//!
//! Each is made by the peer that wrote it, with that peer's rights, whoever evaluates the text.

use axml_functions::{Call, Target};
use axml_syntax::Expr;
use axml_xdm::{Atomic, Map, MapBuilder, Result, ns};

use super::Session;
use super::world::{Arguments, Invocation, Outcome, Outside, Reply, Script};
use crate::matcher::Pattern;
use crate::parcel::{Parcel, Tracks};

/// The address of a call that leaves the network. No stored service has a `?` in its name.
pub fn outside_address<'a>(call: &Call<'a>) -> Option<&'a str> {
    match call.target {
        Target::Web(url) => Some(url),
        Target::Service(name) => name.starts_with('?').then_some(name),
    }
}

fn as_map(arguments: &Arguments) -> Result<Map> {
    let mut map = MapBuilder::new();
    for (name, value) in arguments {
        map.insert(Atomic::String(name.clone()), value.unpack(&mut Tracks::default())?);
    }
    Ok(map.finish())
}

impl Session {
    pub(super) fn serve_outside(&self, callee: &Outside, invocation: &Invocation) -> Result<Reply> {
        let params = invocation.arguments.iter().map(as_map).collect::<Result<Vec<_>>>()?;
        let pattern = Pattern::new(&invocation.demand);
        let answers = self.world.ask_outside(callee, &params)?.into_iter();
        let outcomes =
            answers.map(|items| Parcel::pack(&items?, &pattern, &Tracks::default()).map(Outcome::Answered));
        Ok(Reply {
            script: Script { code: Default::default(), author: callee.author.clone() },
            outcomes: outcomes.collect(),
        })
    }

    /// Whether the calls of an invocation may wait for the web, and so are worth a thread each.
    pub(super) fn waits_outside(&self, invocation: &Invocation, script: &Script) -> bool {
        let [first, _, ..] = &invocation.arguments[..] else { return false };
        self.program(script, &invocation.callee, first).is_ok_and(|program| {
            program.module.roots().flat_map(Expr::walk).any(|expr| expr.as_call(ns::AXML, "http").is_some())
        })
    }
}
