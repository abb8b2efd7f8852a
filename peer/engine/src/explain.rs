//! Shows plans, and runs plans that were written by hand.

use std::sync::Arc;
use std::time::Instant;

use axml_active::Source as Origin;
use axml_plan::{Explanation, Fetch, Node, Plan, assumptions_of, import};
use axml_syntax::{display, print};
use axml_xdm::{Error, Item, Result};
use axml_xquery::{Control, Output};

use crate::channel::{Run, Stop};
use crate::host::Evaluation;
use crate::planned::{Planned, Purpose, plan};
use crate::protocol::Refusal;
use crate::request::Flags;
use crate::scope::Scope;
use crate::statistics::Standing;
use crate::{Engine, Request, Stats};

impl Engine {
    /// The plan of a query. With `analyze` the query is run, and each node says what it did.
    pub fn explain(&self, request: &Request, analyze: bool, control: Control) -> Result<Explanation> {
        let started = Instant::now();
        let (scope, _finish) = Scope::begin(self, Flags { analyze, ..request.flags() }, control);
        let purpose = if analyze { Purpose::Analysis } else { Purpose::Display };
        let Planned { run, root, logical, rules, assumptions } = plan(&scope, request, purpose)?;
        if analyze {
            let mut count = Count(0);
            root.run(&mut count)?;
            run.measure(run.plan.root()?, count.0, 0, started);
        }
        let mut module = root.prepared.module.clone();
        if let Some(name) = &root.context {
            axml_plan::bind_context(&mut module, &name.to_string());
        }
        let mut plan = Plan::clone(&run.plan);
        let mut fetches = Vec::new();
        for node in &mut plan.nodes {
            if node.send.is_none() {
                node.query = print(&module);
                fetches.extend(self::fetches(&run, node, &root));
            } else if run.plan.inputs(&node.id).next().is_some() {
                let prepared = scope.prepare_node(request, &node.query)?;
                fetches.extend(self::fetches(&run, node, &Evaluation::new(&scope, prepared, &run.variables)));
            }
        }
        let measured = std::mem::take(&mut scope.session().report.lock().measured);
        let logical = display(&module, logical.as_ref().unwrap_or(&module.body));
        Ok(Explanation {
            logical,
            plan,
            rules,
            assumptions,
            fetches,
            operators: root.prepared.query()?.explain(),
            measured,
            outside: scope.outside().report(),
        })
    }

    /// Runs the plan, in XML or JSON, that is the request's `query`. It can do only what a query can.
    pub fn run(&self, request: &Request, output: &mut dyn Output, control: Control) -> Result<Stats> {
        let (scope, _finish) = Scope::begin(self, request.flags(), control);
        let members = scope.member_names();
        let prepare = |query: &str| scope.prepare_node(request, query);
        let mut plan =
            import(&request.query, scope.me(), &members, |query| Ok(prepare(query)?.module.clone()))?;
        for node in plan.nodes.iter_mut().filter(|node| node.send.is_some()) {
            // Other peers get a text that declares its namespaces and variables, and imports nothing.
            node.query = print(&prepare(&node.query)?.module);
        }
        let parts = plan.nodes.iter().map(|node| prepare(&node.query)).collect::<Result<Vec<_>>>()?;
        let variables = request.variables_for(&Vec::from_iter(parts.iter().map(|part| &part.module)))?.into();
        let run = Run { scope: scope.clone(), plan: Arc::new(plan), attempt: 0, variables };
        let node = run.plan.root()?;
        let mut root = Evaluation::new(&scope, prepare(&node.query)?, &run.variables);
        root.context = scope.context(request)?;
        let (standing, started) =
            scope.confirming(&assumptions_of(&request.query)?, || run.connect(node, &root))?;
        match standing {
            Standing::Confirmed => {}
            Standing::Outdated(source) => {
                let message = format!("the plan assumes versions of {source} that are no longer current");
                return Err(Error::axml("invalid-plan", message)
                    .with_hint("`axml explain` makes one for the present data"));
            }
            Standing::Unconfirmed(peer) => {
                return Err(
                    Error::axml("away", format!("{peer} did not confirm what the plan assumes")).fatal()
                );
            }
        }
        match started {
            Ok(()) => Arc::new(root).run(output).map_err(Error::without_span)?,
            Err(Stop::Failed(error)) => return Err(error.without_span()),
            Err(Stop::Refused(refusals))
                if refusals.iter().any(|refusal| matches!(refusal, Refusal::Restricted)) =>
            {
                return Err(Error::axml(
                    "refused",
                    "a plan cannot read restricted documents; ask it as a query",
                ));
            }
            Err(Stop::Refused(refusals)) => {
                let reason =
                    |refusal| if let Refusal::Away { message, .. } = refusal { Some(message) } else { None };
                return Err(Error::axml(
                    "away",
                    refusals.into_iter().filter_map(reason).collect::<Vec<_>>().join("; "),
                )
                .fatal());
            }
        }
        scope.note(|stats| stats.peers.extend(run.plan.nodes.iter().map(|node| node.peer.clone())));
        Ok(scope.stats())
    }
}

/// The projections that a node asks for: of channels, and of documents that it reads from afar.
fn fetches(run: &Run, node: &Node, evaluation: &Evaluation) -> Vec<Fetch> {
    let (scope, demands) = (&run.scope, evaluation.demands());
    let fetch = |source: String, pattern: String| Fetch { node: node.id.clone(), source, pattern };
    let sends = run.plan.inputs(&node.id).filter_map(|from| from.send.as_ref()).filter(|send| !send.copy);
    let reach = |channel: &str| demands.reach(&Origin::Channel(channel.into())).to_string();
    let channels = sends.map(|send| fetch(send.channel.clone(), reach(&send.channel)));
    let is_here = |uri: &str, glob| {
        scope.is_own(uri, glob) || evaluation.held.iter().any(|source| source.to_string() == uri)
    };
    let documents = demands.sources.iter().filter(|_| node.send.is_none()).filter_map(|(origin, demand)| {
        let source = match origin {
            Origin::Doc(uri) if !is_here(uri, false) => format!("doc({uri:?})"),
            Origin::Collection(glob) if !is_here(glob, true) => format!("collection({glob:?})"),
            Origin::Context => format!(
                "doc({:?})",
                evaluation.context.as_ref().filter(|name| name.owner != *scope.me())?.to_string()
            ),
            Origin::AnyDocument => "documents with computed names".into(),
            _ => return None,
        };
        Some(fetch(source, if scope.flags().optimize { demand.to_string() } else { "everything".into() }))
    });
    channels.chain(documents).collect()
}

struct Count(u64);

impl Output for Count {
    fn item(&mut self, _: Item) -> Result<()> {
        self.0 += 1;
        Ok(())
    }
}
