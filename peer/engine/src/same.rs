//! Compares two queries or plans.

use std::collections::BTreeSet;

use axml_documents::Space;
use axml_plan::{
    Node, Plan, Strategy, Tuning, Verdict, alike, bind_context, import, is_plan, logical_of, optimise, same,
};
use axml_syntax::Module;
use axml_xdm::Result;
use axml_xquery::Control;

use crate::catalog::Network;
use crate::prepare::Text;
use crate::scope::Scope;
use crate::{Engine, Request};

/// Thresholds under which every rule fires where it can, and under which the costly ones never do.
const EXTREMES: [f64; 2] = [0.0, f64::MAX];

/// One of the two things compared.
struct Side {
    /// The nodes with their queries, if it is a plan of several.
    plan: Option<(Plan, Vec<Module>)>,
    /// The query, or the one that the plan says it was made from.
    query: Option<Module>,
}

impl Engine {
    /// Whether two requests have the same answer on all documents. The `query` of each may be a plan.
    pub fn same(&self, a: &Request, b: &Request, control: Control) -> Result<Verdict> {
        let (scope, _finish) = Scope::begin(self, a.flags(), control);
        let (variables, unheld) = (a.variables()?.into(), BTreeSet::new());
        let catalog = Network {
            scope: &scope,
            variables: &variables,
            unheld: &unheld,
            doubted: None,
            sites: Default::default(),
            copies: Default::default(),
        };
        let side = |request, which| read(&scope, request).map_err(|error| error.without_span().within(which));
        let sides = [side(a, "the first")?, side(b, "the second")?];
        if a.raw != b.raw || a.vars != b.vars {
            return Ok(Verdict::Unknown);
        }
        if let [Some((a, of_a)), Some((b, of_b))] = sides.each_ref().map(|side| side.plan.as_ref())
            && match_up(a, of_a, b, of_b)
        {
            return Ok(Verdict::Yes);
        }
        // A plan may have been edited, so it stands for a query only if the rules make it from that query.
        let makes = |query: &Module, plan: &Plan, modules: &[Module]| {
            self.settings().into_iter().any(|(tuning, strategy)| {
                let made = optimise(query.clone(), &catalog, tuning, strategy);
                let parse = |node: &Node| {
                    if node.send.is_some() { node.query.clone() } else { axml_syntax::print(&made.root) }
                };
                let own = made
                    .plan
                    .nodes
                    .iter()
                    .map(|node| fragment(&scope, a, &parse(node)))
                    .collect::<Result<Vec<_>>>();
                own.is_ok_and(|own| match_up(&made.plan, &own, plan, modules))
            })
        };
        let queries = sides.each_ref().map(|side| match &side.plan {
            None => side.query.as_ref(),
            Some((plan, modules)) => {
                sides.iter().filter_map(|any| any.query.as_ref()).find(|query| makes(query, plan, modules))
            }
        });
        let verdict = if let [Some(a), Some(b)] = queries {
            same(a, b, &catalog, scope.control())
        } else {
            Verdict::Unknown
        };
        scope.control().check().map(|()| verdict)
    }

    /// The ways in which this peer may have planned a query.
    fn settings(&self) -> Vec<(Tuning, Strategy)> {
        let (tuning, plain) = (self.0.tuning, Strategy::default());
        let strategies = [
            plain,
            Strategy { careful: true, ..plain },
            Strategy { ordered_sums: true, ..plain },
            Strategy { shuffle: true, ..plain },
        ];
        let tunings = EXTREMES.map(|min_saving| Tuning { min_saving, saving_per_second: 0.0, ..tuning });
        strategies
            .map(|strategy| (tuning, strategy))
            .into_iter()
            .chain(tunings.map(|tuning| (tuning, plain)))
            .collect()
    }
}

fn fragment(scope: &Scope, request: &Request, query: &str) -> Result<Module> {
    Ok(scope.prepare(Text { query: query.into(), fragment: true, ..request.text()? })?.module.clone())
}

fn read(scope: &Scope, request: &Request) -> Result<Side> {
    let context =
        request.context.as_ref().map(|name| scope.resolve(Space::Document, name, None)).transpose()?;
    let bound = |mut module: Module| {
        context.iter().for_each(|name| bind_context(&mut module, &name.to_string()));
        module
    };
    let query = |text: String| {
        scope.prepare(Text { query: text, ..request.text()? }).map(|prepared| bound(prepared.module.clone()))
    };
    if !is_plan(&request.query) {
        return Ok(Side { plan: None, query: Some(query(request.query.clone())?) });
    }
    let members: Vec<_> = scope.members().iter().map(ToString::to_string).collect();
    let plan = import(&request.query, scope.me(), &members, |text| fragment(scope, request, text))?;
    if let [only] = &plan.nodes[..] {
        return Ok(Side { plan: None, query: Some(query(only.query.clone())?) });
    }
    let module = |node: &Node| {
        fragment(scope, request, &node.query)
            .map(|module| if node.send.is_none() { bound(module) } else { module })
    };
    let modules = plan.nodes.iter().map(module).collect::<Result<_>>()?;
    Ok(Side {
        plan: Some((plan, modules)),
        query: logical_of(&request.query).and_then(|text| query(text).ok()),
    })
}

/// Whether two plans have the same nodes in the same order, joined in the same way.
fn match_up(a: &Plan, of_a: &[Module], b: &Plan, of_b: &[Module]) -> bool {
    let place = |node: &Node| {
        (node.peer.clone(), node.send.as_ref().map(|send| (send.channel.clone(), send.mode, send.copy)))
    };
    a.nodes.iter().map(place).eq(b.nodes.iter().map(place)) && of_a.iter().zip(of_b).all(|(a, b)| alike(a, b))
}
