//! Plans a query, starts the plan, and plans again with what a refusal teaches.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Instant;

use axml_net::PeerName;
use axml_plan::{Assumption, Node, Optimised, Plan, Source, Strategy, bind_context, optimise};
use axml_syntax::{Expr, Module};
use axml_xdm::Result;

use crate::Request;
use crate::cache::fingerprint;
use crate::catalog::Network;
use crate::channel::{Run, Stop};
use crate::host::Evaluation;
use crate::prepare::Prepared;
use crate::protocol::Refusal;
use crate::scope::Scope;
use crate::statistics::{Standing, Surveyor};

/// After so many plans, the query is evaluated over projections.
const MAX_ATTEMPTS: u32 = 8;

/// A query whose root is ready to be evaluated.
pub struct Planned {
    pub run: Run,
    pub root: Arc<Evaluation>,
    /// The query after normalisation, if it was optimised.
    pub logical: Option<Expr>,
    pub rules: Vec<&'static str>,
    pub assumptions: Vec<Assumption>,
}

/// Why a plan is made. Only an answer is in too much of a hurry to wait for every statistic.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Answer,
    Analysis,
    /// It is not started.
    Display,
}

/// Unless it is only for display, every sender of the plan is running when this returns.
pub fn plan(scope: &Scope, request: &Request, purpose: Purpose) -> Result<Planned> {
    let prepared = scope.prepare(request.text()?)?;
    let variables: Arc<[_]> = request.variables_for(&[&prepared.module])?.into();
    let context = scope.context(request)?;
    let is_local = context.as_ref().is_none_or(|name| name.owner == *scope.me())
        && !prepared.imports
        && prepared.names.iter().chain(prepared.spelt_names()).all(|(uri, glob)| scope.is_own(uri, *glob));
    let run = Run { scope: scope.clone(), plan: Arc::default(), attempt: 1, variables };
    if request.optimize && !is_local && !prepared.module.updating {
        let mut module = prepared.module.clone();
        context.iter().for_each(|name| bind_context(&mut module, &name.to_string()));
        if let Some(planned) = optimised(&run, &request.query, &module, purpose)? {
            return Ok(planned);
        }
    }
    let mut root = Evaluation::new(scope, prepared, &run.variables);
    root.context = context;
    let plan =
        Plan { nodes: vec![Node { id: "q0".into(), peer: scope.me().to_string(), ..Node::default() }] };
    Ok(Planned {
        run: Run { plan: Arc::new(plan), ..run },
        root: Arc::new(root),
        logical: None,
        rules: Vec::new(),
        assumptions: Vec::new(),
    })
}

fn optimised(run: &Run, text: &str, module: &Module, purpose: Purpose) -> Result<Option<Planned>> {
    let (scope, engine) = (&run.scope, run.scope.engine());
    let mut lessons = Lessons {
        strategy: engine.0.strategies.get(&fingerprint(text)).unwrap_or_default(),
        ..Lessons::default()
    };
    for attempt in 1..=MAX_ATTEMPTS {
        let (variables, patient) = (run.variables.clone(), purpose != Purpose::Answer);
        let surveyor = Surveyor { scope: scope.clone(), variables, doubted: lessons.doubted, patient };
        let catalog = Network::new(&surveyor, &lessons.unheld);
        let Optimised { plan, root, logical, rules, assumptions } =
            optimise(module.clone(), &catalog, engine.0.tuning, lessons.strategy);
        if catalog.has_restricted() {
            return Ok(None);
        }
        let mut root = Evaluation::new(scope, Prepared::new(root, false), &run.variables);
        root.held = catalog.held_here();
        let run = Run { plan: Arc::new(plan), attempt, ..run.clone() };
        let (standing, started) = match purpose {
            Purpose::Display => (Standing::Confirmed, Ok(())),
            _ => scope.confirming(&assumptions, || run.connect(run.plan.root()?, &root))?,
        };
        if standing != Standing::Confirmed {
            tracing::debug!(?standing, "planning again");
            scope.session().report.lock().measured.clear();
            lessons.strategy.wary = lessons.doubted.is_some() || matches!(standing, Standing::Unconfirmed(_));
            lessons.doubted = Some(Instant::now());
            continue;
        }
        match started {
            Ok(()) => {
                scope.note(|stats| stats.peers.extend(run.plan.nodes.iter().map(|node| node.peer.clone())));
                return Ok(Some(Planned {
                    run,
                    root: Arc::new(root),
                    logical: Some(logical),
                    rules,
                    assumptions,
                }));
            }
            Err(Stop::Failed(error)) => return Err(error),
            Err(Stop::Refused(refusals))
                if refusals.iter().any(|refusal| matches!(refusal, Refusal::Restricted)) =>
            {
                break;
            }
            Err(Stop::Refused(refusals)) => {
                tracing::debug!(?refusals, "planning again");
                scope.session().report.lock().measured.clear();
                scope.session().names.lock().clear();
                refusals.into_iter().for_each(|refusal| lessons.learn(scope, refusal));
                let Strategy { ordered_sums, shuffle, skewed, .. } = lessons.strategy;
                engine.0.strategies.insert(
                    fingerprint(text),
                    Strategy { ordered_sums, shuffle, skewed, ..Strategy::default() },
                );
            }
        }
    }
    Ok(None)
}

#[derive(Default)]
struct Lessons {
    strategy: Strategy,
    unheld: BTreeSet<Source>,
    doubted: Option<Instant>,
}

impl Lessons {
    fn learn(&mut self, scope: &Scope, refusal: Refusal) {
        match refusal {
            Refusal::Away { peer, message } => {
                // Two other peers may fail to reach each other while this one reaches both.
                if scope.check_reachable(&peer).is_ok() && scope.view_of(&peer).is_ok() {
                    self.strategy.careful = true;
                } else if peer != *scope.me() {
                    scope.session().away.lock().entry(peer).or_insert(message);
                }
            }
            Refusal::NotHeld(source) => {
                // The owner's listing says where a document has moved to.
                if let (false, Ok(owner)) = (source.glob, PeerName::new(&source.owner)) {
                    _ = scope.view_of(&owner);
                }
                self.unheld.insert(source);
            }
            Refusal::Failed | Refusal::Restricted => self.strategy.careful = true,
            Refusal::Inexact => self.strategy.ordered_sums = true,
            Refusal::ManyGroups => self.strategy.shuffle = true,
            Refusal::Misjudged => {
                (self.strategy.remeasured, self.strategy.skewed) = (true, true);
                self.doubted = Some(Instant::now());
            }
        }
    }
}
