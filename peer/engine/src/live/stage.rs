//! Plans that stay open. Each node is a watch on its own peer, and a channel carries changes.

use std::sync::Arc;

use axml_live::{Bag, Row, Rows};
use axml_net::PeerName;
use axml_plan::{Input, Mode, Node, Plan, import_endless};
use axml_syntax::{Expr, ExprKind, Global, GlobalId, print};
use axml_tree::{Hash, Name};
use axml_xdm::{Error, Result, ns, recurse};
use axml_xquery::Output;
use serde::{Deserialize, Serialize};

use super::answer::{Event, Trouble};
use super::channels::Channels;
use super::inflow::Shape;
use super::link::{Outlet, Update};
use super::maintainer::Job;
use super::watcher::Watcher;
use crate::errors::malformed;
use crate::host::Evaluation;
use crate::prepare::Prepared;
use crate::scope::Scope;
use crate::shares::partition_of;
use crate::{Engine, Request};

/// One run of a plan.
#[derive(Serialize, Deserialize)]
pub struct Wiring {
    run: u64,
    /// The variables and options, as the JSON of a request.
    options: String,
    plan: Plan,
    /// Those of each node.
    inputs: Vec<Vec<Input>>,
}

/// Asks for what one node sends to another. Both are places in the plan.
#[derive(Clone, Serialize, Deserialize)]
pub struct Order {
    wiring: Arc<Wiring>,
    sender: usize,
    receiver: usize,
}

/// One node of a run.
pub struct Stage {
    wiring: Arc<Wiring>,
    at: usize,
    /// The peer that had it started, as proven by its key.
    pub caller: PeerName,
}

fn refused(reason: String) -> Error {
    Error::axml("invalid-plan", reason)
}

/// The job of the node that gives the answer of the plan in a request.
pub fn root(scope: &Scope, request: &Request) -> Result<Job> {
    let members = scope.member_names();
    let prepare = |query: &str| scope.prepare_node(request, query);
    let (mut plan, inputs) =
        import_endless(&request.query, scope.me(), &members, |query| Ok(prepare(query)?.module.clone()))?;
    for (node, inputs) in plan.nodes.iter_mut().zip(&inputs) {
        inputs.iter().try_for_each(|input| Shape::of(input).map(drop))?;
        let Some(send) = &node.send else { continue };
        if !matches!(send.mode, Mode::Direct | Mode::Broadcast | Mode::Partition) {
            let (id, mode) = (&node.id, send.mode.name());
            return Err(refused(format!(
                "node {id} sends in mode {mode}, but a running plan has direct, broadcast and partition"
            )));
        }
        // Other peers get a text that declares its namespaces and variables, and imports nothing.
        node.query = print(&prepare(&node.query)?.module);
    }
    let options = Request { query: String::new(), context: None, ..request.clone() };
    let (options, at) =
        (serde_json::to_string(&options), plan.nodes.iter().position(|node| node.send.is_none()));
    let wiring =
        Arc::new(Wiring { run: fastrand::u64(..), options: options.map_err(malformed)?, plan, inputs });
    let stage = Stage { wiring, at: at.unwrap_or_default(), caller: scope.me().clone() };
    Ok(Job { request: Request { query: stage.node().query.clone(), ..request.clone() }, stage: Some(stage) })
}

impl Stage {
    pub fn node(&self) -> &Node {
        &self.wiring.plan.nodes[self.at]
    }

    pub fn inputs(&self) -> &[Input] {
        self.wiring.inputs.get(self.at).map_or(&[], Vec::as_slice)
    }

    /// The nodes that send to this one, each with the order for what it sends.
    pub fn senders(&self) -> impl Iterator<Item = (&Node, Order)> {
        let nodes = self.wiring.plan.nodes.iter().enumerate().filter(|(_, node)| node.feeds(&self.node().id));
        nodes.map(|(sender, node)| (node, Order { wiring: self.wiring.clone(), sender, receiver: self.at }))
    }

    /// The id and the query of each node of its plan.
    pub fn queries(&self, scope: &Scope, request: &Request) -> Result<Vec<(&str, Arc<Prepared>)>> {
        self.wiring
            .plan
            .nodes
            .iter()
            .map(|node| Ok((&*node.id, scope.prepare_node(request, &node.query)?)))
            .collect()
    }

    /// Evaluates the node over all that its channels hold.
    pub fn evaluate(
        &self,
        scope: &Scope,
        request: &Request,
        prepared: &Prepared,
        channels: &Channels,
        output: &mut dyn Output,
    ) -> Result<()> {
        fn bind(part: &mut Expr, channel: &str, id: GlobalId) {
            match &part.kind {
                ExprKind::Receive(name) if name == channel => part.kind = ExprKind::Global(id),
                _ => part.each_child_mut(&mut |child, _| recurse(|| bind(child, channel, id))),
            }
        }
        let mut module = prepared.module.clone();
        let mut variables = request.variables_for(&[&module])?;
        for channel in axml_plan::channels_of(&prepared.module) {
            let id = GlobalId(module.globals.len() as u32);
            let (name, settings) =
                (Name::new("axml", ns::AXML, &format!("channel{}", id.0)), module.settings.clone());
            variables.push((name.clone(), channels.rows(&channel).items()?));
            module.globals.push(Global { name, ty: None, external: true, value: None, settings, span: 0..0 });
            let values = module.globals.iter_mut().filter_map(|global| global.value.as_mut());
            let bodies = module.functions.iter_mut().map(|function| &mut function.lambda.body);
            values.chain(bodies).chain([&mut module.body]).for_each(|top| bind(top, &channel, id));
        }
        request.context.iter().for_each(|name| axml_plan::bind_context(&mut module, name));
        let outcome =
            Arc::new(Evaluation::new(scope, Prepared::new(module, prepared.imports), &variables)).run(output);
        let has_restricted =
            !scope.calls().restricted.lock().is_empty() || !scope.calls().lenders.lock().is_empty();
        match has_restricted && self.node().send.is_some() {
            true => {
                Err(Error::axml("refused", "a plan cannot read restricted documents; watch a query instead"))
            }
            false => outcome.map_err(|error| error.without_span().within(format!("node {}", self.node().id))),
        }
    }
}

impl Order {
    /// A reader of the sender's result. All its receivers share one watch.
    fn open(&self, engine: &Engine, caller: PeerName) -> Result<Watcher> {
        let nodes = &self.wiring.plan.nodes;
        self.wiring.plan.check_shape()?;
        if !nodes.get(self.sender).zip(nodes.get(self.receiver)).is_some_and(|(from, to)| from.feeds(&to.id))
        {
            return Err(malformed("a channel is missing"));
        }
        let options: Request = serde_json::from_str(&self.wiring.options).map_err(malformed)?;
        let name = Hash::of(&postcard::to_stdvec(&(&self.wiring, self.sender)).map_err(malformed)?);
        let stage = Stage { wiring: self.wiring.clone(), at: self.sender, caller };
        let request = Request { query: stage.node().query.clone(), ..options };
        let mut watcher = Watcher::new(engine, false);
        watcher.share(name, Job { request, stage: Some(stage) }, self.receiver).map(|()| watcher)
    }

    /// The receiver's part of some rows.
    fn part(&self, rows: &Bag) -> Result<Rows> {
        let nodes = &self.wiring.plan.nodes;
        let Some(send) = nodes[self.sender].send.as_ref().filter(|send| send.mode == Mode::Partition) else {
            return Ok([(0, rows.clone())].into());
        };
        let items = Row::items(rows.iter().map(|(row, _)| row))?;
        let is_theirs = |item| send.to[partition_of(&item, send.to.len())] == nodes[self.receiver].id;
        let theirs = rows
            .iter()
            .zip(items)
            .filter_map(|((row, count), item)| is_theirs(item).then(|| (row.clone(), count)));
        Ok([(0, theirs.collect())].into())
    }
}

/// Sends a node's result, and then each change to it.
pub async fn serve(engine: Engine, caller: PeerName, order: Order, outlet: Outlet) {
    let fail = |error| outlet(Update::Troubled(vec![Trouble::Failed(error)]));
    let mut watcher = match order.open(&engine, caller) {
        Ok(watcher) => watcher,
        Err(error) => return fail(error),
    };
    let (mut is_whole, mut is_troubled) = (true, false);
    loop {
        for (_, event) in watcher.next().await {
            let rows = match event {
                Event::Batch(rows, _) => rows,
                Event::Reset => {
                    is_whole = true;
                    continue;
                }
                Event::Trouble(_) => {
                    is_troubled = true;
                    outlet(Update::Troubled(watcher.troubles(0).to_vec()));
                    continue;
                }
            };
            let (order, outlet, was_troubled) =
                (order.clone(), outlet.clone(), std::mem::take(&mut is_troubled));
            let send = move || {
                match order.part(&rows)? {
                    part if is_whole => outlet(Update::First(part)),
                    part if was_troubled || !part.values().all(Bag::is_empty) => outlet(Update::Change(part)),
                    _ => {}
                }
                Ok(())
            };
            if let Some(Err(error)) = engine.live().light.run(send).await {
                return fail(error);
            }
            is_whole = false;
        }
    }
}
