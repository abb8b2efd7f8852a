//! A plan as one expression, in which each receive has become what its senders evaluate.
//!
//! The ids, order and peers of the nodes and the names of the channels leave no trace. Where a channel
//! may do more than pass a value on, its senders stay behind a mark that says what it does.

use std::collections::HashMap;

use axml_active::{Source as Carrier, analyse};
use axml_syntax::{Callee, Expr, ExprKind, FunctionId, GlobalId, Module, print};
use axml_xdm::{Str, recurse};
use axml_xquery::analysis::{Purities, Purity, yields};

use super::normal::alike;
use super::{Parsed, without_unused};
use crate::columns::Need;
use crate::reads::{Reads, source_call};
use crate::template::{sequence, variables};
use crate::usage::channels_of;
use crate::{Catalog, Mode};

/// Larger plans are not compared.
const MAX_SIZE: usize = 20_000;

pub(super) struct Unplaced {
    pub module: Module,
    /// It has no mark, so it is a query with the plan's answer.
    pub is_query: bool,
}

pub(super) fn unplace(parsed: &Parsed, catalog: &dyn Catalog) -> Option<Unplaced> {
    let root = parsed.plan.nodes.iter().position(|node| node.send.is_none())?;
    let module = parsed.queries[root].clone();
    let mut merger = Merger { parsed, catalog, module, marks: HashMap::new(), room: MAX_SIZE };
    let mut body = merger.module.body.take();
    if !channels_of(&merger.module).is_empty() {
        return None;
    }
    merger.inline(&mut body, root, Need::Copies)?;
    Some(Unplaced { is_query: merger.marks.is_empty(), module: Module { body, ..merger.module } })
}

struct Merger<'a> {
    parsed: &'a Parsed,
    catalog: &'a dyn Catalog,
    /// The root's declarations, with those that other nodes add.
    module: Module,
    /// A number for each node that has needed a mark, in the order met.
    marks: HashMap<usize, usize>,
    room: usize,
}

/// The module's settings, as text.
fn prolog(module: &Module) -> String {
    let (globals, functions, options, context_item) = Default::default();
    print(&Module { body: Expr::empty(0..0), globals, functions, options, context_item, ..module.clone() })
}

/// Whether two declarations, each in its module, mean the same.
fn agree(ours: (&Module, ExprKind), theirs: (&Module, ExprKind)) -> bool {
    let alone = |(module, kind): (&Module, ExprKind)| {
        without_unused(&Module { body: Expr::new(kind, 0..0), options: Vec::new(), ..module.clone() })
    };
    alone(ours).zip(alone(theirs)).is_some_and(|(ours, theirs)| alike(&ours, &theirs))
}

impl Merger<'_> {
    /// Replaces the receives in a part of the query of node `at`.
    fn inline(&mut self, expr: &mut Expr, at: usize, need: Need) -> Option<()> {
        let ExprKind::Receive(channel) = &expr.kind else {
            let needs = need.of_children(expr);
            return (expr.children_mut().into_iter().zip(needs))
                .try_for_each(|(child, need)| recurse(|| self.inline(child, at, need)));
        };
        let nodes = &self.parsed.plan.nodes;
        let sends =
            |from: &usize| nodes[*from].send.as_ref().is_some_and(|send| send.channel == channel.as_str());
        let senders: Vec<_> = (0..nodes.len()).filter(sends).collect();
        let keeps_identity = senders.len() == 1 && self.is_unmixed(at, channel);
        let shares = senders.into_iter().map(|from| self.share(from, at, need, keeps_identity));
        *expr = sequence(shares.collect::<Option<_>>()?, &(0..0));
        Some(())
    }

    /// Whether the channel's nodes meet no others, and go no further with their identity.
    fn is_unmixed(&self, at: usize, channel: &Str) -> bool {
        let is_it = |carrier: &Carrier| matches!(carrier, Carrier::Channel(name) if name == channel);
        self.parsed.plan.nodes[at].send.as_ref().is_none_or(|send| send.copy)
            && !analyse(&self.parsed.queries[at]).meetings.iter().any(|(a, b)| is_it(a) || is_it(b))
    }

    /// What node `at` receives from node `from`.
    fn share(&mut self, from: usize, at: usize, need: Need, keeps_identity: bool) -> Option<Expr> {
        let (nodes, query) = (&self.parsed.plan.nodes, &self.parsed.queries[from]);
        let send = nodes[from].send.as_ref()?;
        let mut share = self.adopt(query)?;
        self.inline(&mut share, from, if send.copy { Need::Copies } else { Need::Items })?;

        let names =
            query.roots().flat_map(Expr::walk).filter_map(source_call).filter(|(uri, _)| uri.contains('@'));
        let named = |(uri, glob)| self.catalog.resolve(uri, None, glob).unwrap_or_default();
        let channels = channels_of(query);
        let reads = Reads::with_channels(&query.body, query, &names.flat_map(named).collect(), &channels);
        let purity = Purities::of_functions(&self.module).of(&share);
        let is_faithful = match send.copy {
            _ if yields(&share).is_atomic() => purity < Purity::Acts,
            _ if reads.functions => false,
            true => need != Need::Items && purity < Purity::Acts,
            false => keeps_identity && purity == Purity::Pure,
        };
        let goes_whole = matches!(send.mode, Mode::Direct | Mode::Broadcast);
        if is_faithful && goes_whole && !reads.pinned {
            return Some(share);
        }
        let count = self.marks.len();
        let number = *self.marks.entry(from).or_insert(count);
        let receiver = send.to.iter().position(|to| *to == nodes[at].id);
        let route = matches!(send.mode, Mode::Partition | Mode::Shuffle).then_some((
            send.mode,
            receiver,
            send.to.len(),
        ));
        let peer = reads.pinned.then_some(&nodes[from].peer);
        let mark = format!("{:?}", (number, send.copy, send.mode == Mode::Filter, route, peer));
        Some(Expr::new(
            ExprKind::Apply(Expr::new(ExprKind::Receive(mark.into()), 0..0).into(), vec![share]),
            0..0,
        ))
    }

    /// The body of another node's query, in terms of the merged module.
    fn adopt(&mut self, query: &Module) -> Option<Expr> {
        self.room = self.room.checked_sub(query.body.walk().count())?;
        if query.body.uses_focus()
            || query.context_item.value.is_some()
            || prolog(query) != prolog(&self.module)
        {
            return None;
        }
        let (mut body, shift) = (query.body.clone(), self.module.var_names.len() as u32);
        self.module.var_names.extend(query.var_names.iter().cloned());
        self.renumber(&mut body, query, shift).map(|()| body)
    }

    /// Fails unless the root declares each function and variable alike, or the variable is only external.
    fn renumber(&mut self, expr: &mut Expr, query: &Module, shift: u32) -> Option<()> {
        expr.span = 0..0;
        variables(expr).into_iter().for_each(|id| id.0 += shift);
        match &mut expr.kind {
            ExprKind::Global(id) => {
                let global = query.global(*id);
                let known = self.module.globals.iter().position(|ours| ours.name == global.name);
                let ours = GlobalId(known.unwrap_or(self.module.globals.len()) as u32);
                if known.is_none() && global.value.is_none() {
                    self.module.globals.push(axml_syntax::Global {
                        settings: self.module.settings.clone(),
                        ..global.clone()
                    });
                } else if known.is_none()
                    || !agree((&self.module, ExprKind::Global(ours)), (query, ExprKind::Global(*id)))
                {
                    return None;
                }
                *id = ours;
            }
            ExprKind::Call(Callee::User(id), _) | ExprKind::FunctionRef(Callee::User(id), _) => {
                let arity = query.function(*id).lambda.params.len();
                let named = |id| ExprKind::FunctionRef(Callee::User(id), arity);
                let is_it = |ours: &FunctionId| {
                    let function = self.module.function(*ours);
                    (&function.name, function.lambda.params.len()) == (&query.function(*id).name, arity)
                        && agree((&self.module, named(*ours)), (query, named(*id)))
                };
                *id = (0..self.module.functions.len() as u32).map(FunctionId).find(is_it)?;
            }
            _ => {}
        }
        expr.children_mut().into_iter().try_for_each(|child| recurse(|| self.renumber(child, query, shift)))
    }
}
