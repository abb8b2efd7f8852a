//! The way out for one evaluation.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axml_functions::{Call, Host, Need, Target};
use axml_tree::Node;
use axml_web::Request;
use axml_xdm::{Error, Result, Sequence};

use super::Posts;
use crate::errors::cancelled;
use crate::scope::Scope;

/// Answers the calls that leave the network. Whoever holds one has this peer's rights.
pub struct Gate {
    scope: Scope,
    /// Whose POSTs these are.
    role: Posts,
    /// The web replies that had arrived when the last wait ended.
    seen: AtomicUsize,
}

impl Gate {
    pub fn new(scope: &Scope, role: Posts) -> Self {
        Self { scope: scope.clone(), role, seen: AtomicUsize::new(0) }
    }

    pub(super) fn send(&self, request: &Request, need: Need) -> Result<Option<Sequence>> {
        let scope = &self.scope;
        if request.has_effects() && !(scope.outside().posts.get() == Some(&self.role) && scope.is_own_text())
        {
            return Err(Error::axml(
                "forbidden",
                "a POST is sent only by an update, or by a call under `axml activate`",
            ));
        }
        let is_new = need != Need::Guess && !scope.web().has_needed(request);
        let answer = scope.web().poll(request, need);
        if is_new && scope.web().has_needed(request) {
            scope.count_call();
        }
        answer
    }
}

impl Host for Gate {
    fn doc(&self, uri: &str, _: Option<&str>) -> Result<Node> {
        self.scope.sql().document(uri, self.scope.control())
    }

    fn poll(&self, call: &Call, need: Need) -> Result<Option<Sequence>> {
        let name = match call.target {
            Target::Web(url) => return self.send(&Request::new(url, call.params, false)?, need),
            Target::Service(name) => name,
        };
        match name.strip_prefix(axml_sql::SERVICE) {
            Some(request) => self.scope.sql().call(request, call.params, self.scope.control()).map(Some),
            None if need == Need::Now => {
                self.scope.engine().0.sources.natives.call(name, call.params).map(Some)
            }
            None => Ok(None),
        }
    }

    fn wait(&self) -> Result<()> {
        let Some(web) = self.scope.outside().web.get() else { return Ok(()) };
        self.seen.store(web.wait(self.seen.load(Relaxed), || self.scope.is_stopped()), Relaxed);
        if self.scope.is_stopped() { Err(cancelled()) } else { Ok(()) }
    }

    fn speculates(&self) -> bool {
        self.scope.flags().speculate
    }
}
