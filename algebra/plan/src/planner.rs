//! The driver: walks a query from the top, and lets the rules cut it into nodes.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use axml_syntax::{Expr, ExprKind, Module, print_expr};
use axml_xdm::{Str, recurse};
use axml_xquery::analysis::{Purities, Purity, yields};

use crate::normalise::{drop_unused_lets, normalise};
use crate::reads::{Reads, is_closed};
use crate::rules::{PASSES, Rule, local_join, replica, share};
use crate::split::Part;
use crate::template::{rename_bindings, sequence};
use crate::usage::{Usage, received};
use crate::{Catalog, MAX_NODES, Mode, Node, Plan, Send, Source, identity};

/// The thresholds of the cost model.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A further round trip must spare at least this many items from travelling,
    pub min_saving: f64,
    /// and this many more for each second that it takes.
    pub saving_per_second: f64,
    /// A node that gives more items than this, and ten times its estimate, was misjudged.
    pub min_limit: u64,
    /// A peer with more groups than this has them shuffled.
    pub shuffle_groups: u64,
    /// Shuffling a join must spare its busiest link more items than this.
    pub shuffle_items: f64,
    /// From so many keys on, a semi-join ships a Bloom filter.
    pub bloom_keys: f64,
    /// Other members' replicas are sought if the round trip to the owner is at least this,
    pub far: Duration,
    /// among the members that are so many times nearer.
    pub nearer: u32,
    /// A result that is held back goes to disk once it has this many bytes.
    pub spill_bytes: usize,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            min_saving: 32.0,
            saving_per_second: 2000.0,
            min_limit: 1000,
            shuffle_groups: 50_000,
            shuffle_items: 100_000.0,
            bloom_keys: 20_000.0,
            far: Duration::from_millis(10),
            nearer: 8,
            spill_bytes: 16 << 20,
        }
    }
}

/// What earlier attempts at a query have taught.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strategy {
    /// A tentative node failed: do no work that the query might not do.
    pub careful: bool,
    /// A sum has fractions, so its terms must be added in their order.
    pub ordered_sums: bool,
    /// There are many groups.
    pub shuffle: bool,
    /// The statistics have just been taken again, and are not to be doubted.
    pub remeasured: bool,
}

/// A placed plan, and how it came about.
pub struct Optimised {
    /// The root's text is left empty: [`Self::root`] is its query.
    pub plan: Plan,
    /// What the asking peer evaluates, with the spans of the user's text.
    pub root: Module,
    /// The query after normalisation.
    pub logical: Expr,
    /// The rules that fired, in the order of [`RULES`](crate::RULES).
    pub rules: Vec<&'static str>,
}

/// A node in the making.
#[derive(Clone)]
pub(crate) struct Draft {
    pub peer: String,
    pub expr: Expr,
    pub channel: Str,
    pub copy: bool,
    /// Without one, the number of receivers decides.
    pub mode: Option<Mode>,
    pub estimate: Option<u64>,
    pub limit: Option<u64>,
    /// Its text, if an equal node may stand in for it.
    pub shared_as: Option<String>,
}

pub(crate) struct Planner<'a> {
    pub module: Module,
    pub catalog: &'a dyn Catalog,
    pub purities: Purities,
    pub tuning: Tuning,
    pub strategy: Strategy,
    /// The peer whose query is being cut.
    pub at: String,
    pub drafts: Vec<Draft>,
    /// Some node does work that the query might not have done.
    pub tentative: bool,
    pub known: BTreeSet<Source>,
    /// Sources whose nodes must all come from one projection.
    pub kept_whole: BTreeSet<Source>,
    fired: BTreeSet<&'static str>,
}

/// Places a query on the peers that hold its documents.
pub fn optimise(mut module: Module, catalog: &dyn Catalog, tuning: Tuning, strategy: Strategy) -> Optimised {
    let known = normalise(&mut module, catalog);
    let logical = module.body.take();
    let mut planner = Planner {
        purities: Purities::of_functions(&module),
        module,
        catalog,
        tuning,
        strategy,
        at: catalog.me().to_owned(),
        drafts: Vec::new(),
        tentative: false,
        known,
        kept_whole: BTreeSet::new(),
        fired: BTreeSet::new(),
    };
    loop {
        let mut body = logical.clone();
        let mut checks = Vec::new();
        local_join::split_joins(&mut planner, &mut body, &mut checks);
        planner.place(&mut body, Usage::ANSWER);
        let checks = checks.into_iter().map(|(peer, check)| planner.send(&peer, check, true));
        let mut body = sequence(checks.chain([body]).collect(), &logical.span);
        drop_unused_lets(&mut body, &planner.purities);
        planner.drop_unread(&body);
        let clashes = identity::clashes(&mut planner, &body);
        if clashes.is_empty() && planner.drafts.len() < MAX_NODES {
            return planner.finish(body, logical);
        }
        let known_before = clashes.is_subset(&planner.kept_whole);
        planner.kept_whole.extend(clashes);
        (planner.drafts, planner.fired, planner.tentative) = Default::default();
        if known_before {
            return planner.finish(logical.clone(), logical);
        }
    }
}

impl Planner<'_> {
    pub fn reads(&self, expr: &Expr) -> Reads {
        Reads::of(expr, &self.module, &self.known)
    }

    pub fn fire(&mut self, rule: &Rule) {
        self.fired.insert(rule.name);
    }

    /// Moves as much of `expr` as pays to other peers, leaving receives in its place.
    pub fn place(&mut self, expr: &mut Expr, usage: Usage) {
        if !self.reads(expr).sources.iter().any(|source| self.is_elsewhere(&self.catalog.site(source))) {
            return;
        }
        if is_closed(expr)
            && let Some((rule, placed)) =
                PASSES.iter().find_map(|(rule, apply)| Some((rule, apply(self, expr, usage)?)))
        {
            self.fire(rule);
            *expr = placed;
        }
        let usages = usage.of_children(expr);
        for (child, usage) in expr.children_mut().into_iter().zip(usages) {
            recurse(|| self.place(child, usage));
        }
    }

    /// Whether a site is another peer than the one being planned for.
    pub fn is_elsewhere(&self, site: &Option<String>) -> bool {
        site.as_ref().is_some_and(|site| *site != self.at)
    }

    /// Whether the result of a closed expression may come from another node.
    pub fn can_send(&self, expr: &Expr, usage: Usage) -> bool {
        let reads = self.reads(expr);
        let atomic = yields(expr).is_atomic();
        // One evaluation cannot stand for several that each build their own nodes.
        let repeatable = usage.once || usage.copied || self.purities.of(expr) == Purity::Pure;
        let separable = usage.copied || reads.sources.is_disjoint(&self.kept_whole);
        !reads.pinned && (atomic || !reads.functions && repeatable && separable)
    }

    /// The parts of `expr`, if it has several and all those elsewhere can be sent.
    pub fn spread(&self, expr: &Expr, usage: Usage) -> Option<Vec<Part>> {
        let parts = self.split(expr)?;
        let sendable = |part: &Part| !self.is_elsewhere(&part.site) || self.can_send(&part.expr, usage);
        (parts.len() > 1 && parts.iter().all(sendable)).then_some(parts)
    }

    /// Evaluates `expr` at `site`: in place if that is here, else in a node of its own.
    pub fn at_site(&mut self, site: &Option<String>, expr: Expr, copied: bool) -> Expr {
        match site {
            Some(site) if *site != self.at => self.send(site, expr, copied),
            _ => expr,
        }
    }

    /// Makes a node for `expr`, and gives the receive that reads it.
    pub fn send(&mut self, peer: &str, expr: Expr, copied: bool) -> Expr {
        self.send_as(peer, expr, copied, None)
    }

    /// [`Self::send`] in a given mode.
    pub fn send_as(&mut self, peer: &str, mut expr: Expr, copied: bool, mode: Option<Mode>) -> Expr {
        drop_unused_lets(&mut expr, &self.purities);
        let span = expr.span.clone();
        let copy = copied || yields(&expr).is_atomic();
        let is_shareable = mode != Some(Mode::Shuffle) && (copy || self.purities.of(&expr) == Purity::Pure);
        let shared_as = is_shareable.then(|| print_expr(&self.module, &expr));
        let channel = format!("c{}", self.drafts.len() + 1).into();
        let draft =
            Draft { peer: peer.into(), expr, channel, copy, mode, estimate: None, limit: None, shared_as };
        Expr::new(ExprKind::Receive(share::add(self, draft)), span)
    }

    /// The nodes that a receive reads.
    pub fn senders<'s>(&'s mut self, receive: &'s Expr) -> impl Iterator<Item = &'s mut Draft> {
        self.drafts
            .iter_mut()
            .filter(|draft| matches!(&receive.kind, ExprKind::Receive(name) if *name == draft.channel))
    }

    /// Receivers are made after their senders, so one backward pass finds all that are read.
    fn drop_unread(&mut self, body: &Expr) {
        let mut read: BTreeSet<Str> = received(body).cloned().collect();
        for draft in self.drafts.iter().rev() {
            if read.contains(&draft.channel) {
                read.extend(received(&draft.expr).cloned());
            }
        }
        self.drafts.retain(|draft| read.contains(&draft.channel));
    }

    fn finish(mut self, mut body: Expr, logical: Expr) -> Optimised {
        replica::note(&mut self, &logical);
        let id = |index: usize| format!("q{}", (index + 1) % (self.drafts.len() + 1));
        let readers = self.drafts.iter().map(|draft| &draft.expr).chain([&body]);
        let readers: Vec<BTreeSet<_>> = readers.map(|expr| received(expr).collect()).collect();
        let alone = self.drafts.len() == 1 && matches!(body.kind, ExprKind::Receive(_));
        let mut nodes = Vec::new();
        for (index, draft) in self.drafts.iter().enumerate() {
            let to: Vec<_> =
                (0..readers.len()).filter(|at| readers[*at].contains(&draft.channel)).map(id).collect();
            let mode = draft.mode.unwrap_or(if to.len() == 1 { Mode::Direct } else { Mode::Broadcast });
            nodes.push(Node {
                id: id(index),
                peer: draft.peer.clone(),
                query: print_expr(&self.module, &draft.expr),
                send: Some(Send { channel: draft.channel.to_string(), mode, to, copy: draft.copy }),
                reads: self.held_at(&draft.peer, &draft.expr),
                expands: alone,
                tentative: self.tentative,
                estimate: draft.estimate,
                limit: draft.limit,
                span: Some(draft.expr.span.clone()),
            });
        }
        nodes.push(Node { id: "q0".into(), peer: self.at.clone(), ..Node::default() });
        let rules =
            crate::RULES.iter().map(|rule| rule.name).filter(|name| self.fired.contains(name)).collect();
        rename_bindings(&mut body, &mut self.module, &mut HashMap::new());
        self.module.body = body;
        Optimised { plan: Plan { nodes }, root: self.module, logical, rules }
    }

    /// The sources of `expr` that `peer` is expected to hold.
    pub fn held_at(&self, peer: &str, expr: &Expr) -> Vec<Source> {
        let sources = self.reads(expr).sources.into_iter();
        sources.filter(|source| self.catalog.site(source).is_some_and(|site| site == peer)).collect()
    }
}
