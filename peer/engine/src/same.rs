//! Compares two queries or plans.

use std::collections::BTreeSet;

use axml_documents::{FullName, Space};
use axml_net::PeerName;
use axml_plan::{
    Node, Parsed, Side, Verdict, assumptions_of, bind_context, import, is_plan, logical_of, same,
};
use axml_syntax::{Expr, Module};
use axml_xdm::{Result, recurse};
use axml_xquery::Control;
use axml_xquery::analysis::standard_call;

use crate::catalog::Network;
use crate::prepare::Text;
use crate::scope::Scope;
use crate::statistics::Surveyor;
use crate::{Engine, Request};

impl Engine {
    /// Whether two requests have the same answer on all documents. The `query` of each may be a plan.
    pub fn same(&self, a: &Request, b: &Request, control: Control) -> Result<Verdict> {
        let (scope, _finish) = Scope::begin(self, a.flags(), control);
        let side = |request, which| read(&scope, request).map_err(|error| error.without_span().within(which));
        let sides = [side(a, "the first")?, side(b, "the second")?];
        if a.raw != b.raw || a.vars != b.vars {
            return Ok(Verdict::Unknown);
        }
        if (&a.query, &a.context, &a.namespaces) == (&b.query, &b.context, &b.namespaces) {
            return Ok(Verdict::Yes);
        }
        let surveyor =
            Surveyor { scope: scope.clone(), variables: a.variables()?.into(), doubted: None, patient: true };
        let verdict =
            same(&sides, &Network::new(&surveyor, &BTreeSet::new()), self.0.tuning, scope.control());
        scope.control().check().map(|()| verdict)
    }
}

fn read(scope: &Scope, request: &Request) -> Result<Side> {
    let context = scope.context(request)?;
    let parse = |query: &str, fragment| {
        scope.prepare(Text { fragment, ..request.text_of(query)? }).map(|prepared| prepared.module.clone())
    };
    let bound = |mut module: Module| {
        context.iter().for_each(|name| bind_context(&mut module, &name.to_string()));
        module
    };
    if !is_plan(&request.query) {
        return Ok(Side { plan: None, query: Some(bound(parse(&request.query, false)?)) });
    }
    let members = scope.member_names();
    let plan = import(&request.query, scope.me(), &members, |text| parse(text, true))?;
    let query = |node: &Node| {
        let mut module = parse(&node.query, true)?;
        PeerName::new(&node.peer).iter().for_each(|peer| name_in_full(&mut module.body, scope, peer));
        Ok(if node.send.is_none() { bound(module) } else { module })
    };
    let queries = plan.nodes.iter().map(query).collect::<Result<_>>()?;
    Ok(Side {
        plan: Some(Parsed { plan, queries, assumptions: assumptions_of(&request.query)? }),
        query: logical_of(&request.query).and_then(|text| parse(&text, false).ok()).map(bound),
    })
}

/// Adds the owner to each bare name that means the peer's own documents.
fn name_in_full(expr: &mut Expr, scope: &Scope, peer: &PeerName) {
    if let Some((function @ ("doc" | "collection"), [name])) = standard_call(expr)
        && let Some(bare) = name.as_string().filter(|name| !name.contains('@'))
        && (function == "collection"
            || scope
                .view_of(peer)
                .is_ok_and(|listing| listing.find(Space::Document, &FullName::new(bare, peer)).is_some()))
    {
        let full = Expr::string(format!("{bare}@{peer}"), name.span.clone());
        *expr.children_mut()[0] = full;
    }
    expr.each_child_mut(&mut |child, _| recurse(|| name_in_full(child, scope, peer)));
}
