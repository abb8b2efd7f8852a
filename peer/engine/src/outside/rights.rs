//! Makes the outside calls that this peer wrote, and no others, for whoever expands them.

use axml_active::Outside;
use axml_documents::{Pattern, Space};
use axml_functions::{Call, Host, Need, Target};
use axml_tree::{Document, ELEMENTS, NodeId, Test};
use axml_web::Request;
use axml_xdm::{Error, Map, Result, Sequence, ns};

use super::{Gate, Posts};
use crate::scope::Scope;

/// Whether a call element could be given these parameters: what it spells out is fixed, and so is every option.
fn admits(doc: &Document, call: NodeId, params: &Map) -> bool {
    let test = Test::element(ns::AXML, "param");
    let fits = |param| {
        let name = doc.attribute(param, "", "name").unwrap_or_default();
        let varies =
            doc.attribute(param, "", "select").is_some() || doc.children(param, &ELEMENTS).next().is_some();
        params.get_str(name).is_some_and(|value| match varies {
            true => !name.starts_with("axml:"),
            false => value.atomize_one().is_ok_and(|value| value.as_str() == Some(&doc.string_value(param))),
        })
    };
    doc.children(call, &test).count() == params.len() && doc.children(call, &test).all(fits)
}

impl Scope {
    /// Whether the query was asked here, and no other peer handed over this piece of it.
    pub(super) fn is_own_text(&self) -> bool {
        self.asker() == self.me() && self.caller() == self.me()
    }

    /// The error for text of another peer that reaches outside from here.
    pub fn check_own_text(&self) -> Result<()> {
        if self.is_own_text() { Ok(()) } else { Err(self.borrowing()) }
    }

    fn borrowing(&self) -> Error {
        let (me, caller) = (self.me(), if self.caller() == self.me() { self.asker() } else { self.caller() });
        let caller = if caller == me { "another peer" } else { caller.as_str() };
        Error::axml(
            "forbidden",
            format!("{me} does not reach the web or a database for {caller} on its word alone"),
        )
        .with_hint(format!("store the `url` call, or a service that only makes this request, on {me}"))
    }

    /// The calls to a URL in the documents that this peer wrote and the caller may read.
    fn written_calls(&self, url: &str) -> Vec<(Document, NodeId)> {
        let (own, test) = (&self.session().own, Test::attribute("", "url"));
        let listed = own.list(Space::Document, &Pattern::everything());
        let written = listed
            .into_iter()
            .filter(|listed| listed.entry().has_calls() && listed.entry().author == *self.me());
        let calls = |doc: Document| {
            let parents = doc.lookup(&test, url).filter_map(|attribute| doc.parent(attribute));
            let calls = parents.filter(|id| doc.name_ref(*id).is(ns::AXML, "call"));
            let calls = calls.filter(|id| axml_active::named_author(&doc, *id).is_none());
            calls.map(|id| (doc.clone(), id)).collect::<Vec<_>>()
        };
        written.filter_map(|listed| self.stored(listed.name()).ok()).flat_map(calls).collect()
    }

    /// Another peer's word is taken only for a call that is stored here, or that a service of this
    /// peer has already made in this query.
    pub fn ask_outside(&self, callee: &Outside, all: &[Map]) -> Result<Vec<Result<Sequence>>> {
        let (gate, is_doubted) = (Gate::new(self, Posts::ByCalls), self.doubts(&callee.author));
        let trusted = self.is_own_text() && !is_doubted;
        if callee.author != self.me().as_str() {
            return Err(self.borrowing());
        }
        if callee.address.starts_with('?') && !callee.element {
            if !trusted {
                return Err(self.borrowing());
            }
            let answer =
                |params| gate.poll(&Call { target: Target::Service(&callee.address), params }, Need::Now);
            return Ok(all.iter().map(|params| answer(params).map(Option::unwrap_or_default)).collect());
        }
        let written = if trusted { Vec::new() } else { self.written_calls(&callee.address) };
        // Calls tend to be asked for in the order in which they are stored, so the search goes on from the last.
        let mut last = 0;
        let start = |params| {
            let request = Request::new(&callee.address, params, callee.element)?;
            if is_doubted && request.has_effects() {
                return Err(self.borrowing());
            }
            if !trusted && !self.web().has_needed(&request) {
                let found = (last..written.len())
                    .chain(0..last)
                    .find(|&at| admits(&written[at].0, written[at].1, params));
                last = found.ok_or_else(|| self.borrowing())?;
            }
            gate.send(&request, Need::Now).map(|_| request)
        };
        let started: Vec<Result<Request>> = all.iter().map(start).collect();
        let finish = |request: Result<Request>| loop {
            match gate.send(request.as_ref().map_err(Error::clone)?, Need::Now)? {
                Some(answer) => return Ok(answer),
                None => gate.wait()?,
            }
        };
        Ok(started.into_iter().map(finish).collect())
    }
}
