//! The driver: walks a query from the top, and lets the rules cut it into nodes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use axml_active::{Demands, analyse};
use axml_syntax::{Expr, ExprKind, Module, print_expr};
use axml_xdm::{Collation, Str, recurse};
use axml_xquery::analysis::{Purities, Purity, yields};

use crate::normalise::{drop_unused_lets, normalise};
use crate::reads::{Reads, is_closed};
use crate::rules::{PASSES, Rule, local_join, replica, share, skip_peer};
use crate::split::Part;
use crate::template::{rename_bindings, sequence};
use crate::usage::{Usage, received};
use crate::{Assumption, Catalog, MAX_NODES, Mode, Node, Plan, Send, Source, identity};

/// Once so many expression nodes have been looked at, what is still uncut is fetched as projections.
const MAX_WORK: usize = 3_000_000;

/// The thresholds of the cost model.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A further node must spare at least this many bytes from travelling.
    pub min_saving: f64,
    /// So much of a round trip counts as free, so that among near peers the fewest bytes win.
    pub short_delay: Duration,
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
    /// So does a sort, a grouping or a join with this many. Without it, the limit on memory decides.
    pub operator_bytes: Option<usize>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            min_saving: 1500.0,
            short_delay: Duration::from_millis(4),
            min_limit: 1000,
            shuffle_groups: 50_000,
            shuffle_items: 100_000.0,
            bloom_keys: 20_000.0,
            far: Duration::from_millis(10),
            nearer: 8,
            spill_bytes: 16 << 20,
            operator_bytes: None,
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
    /// An estimate was far off, so what each semi-join leaves is counted instead.
    pub skewed: bool,
    /// An assumption could not be confirmed: make none.
    pub wary: bool,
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
    /// What the peers must confirm before the answer is given.
    pub assumptions: Vec<Assumption>,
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
    /// The channels of copies that any node may read.
    pub portable: BTreeSet<Str>,
    /// For each marker of a local join, each peer's share of the inner side.
    pub shares: Vec<BTreeMap<String, Expr>>,
    pub assumptions: BTreeSet<Assumption>,
    fired: BTreeSet<&'static str>,
    work: Cell<usize>,
}

/// Places a query on the peers that hold its documents.
pub fn optimise(mut module: Module, catalog: &dyn Catalog, tuning: Tuning, strategy: Strategy) -> Optimised {
    let known = normalise(&mut module, catalog);
    // It stays in the module too, where printing finds the namespaces of enclosing tags.
    let logical = module.body.clone();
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
        portable: BTreeSet::new(),
        shares: Vec::new(),
        assumptions: BTreeSet::new(),
        fired: BTreeSet::new(),
        work: Cell::new(0),
    };
    let sites: BTreeSet<_> =
        planner.reads(&logical).sources.iter().map(|source| catalog.site(source)).collect();
    let assumes = sites.len() > 1 && !strategy.wary;
    let mut joins_locally = assumes;
    loop {
        let mut body = logical.clone();
        let mut checks = Vec::new();
        if assumes {
            skip_peer::drop_vacant(&mut planner, &mut body);
            skip_peer::drop_ruled_out(&mut planner, &mut body, &mut checks);
        }
        if joins_locally {
            local_join::mark_joins(&mut planner, &mut body);
        }
        planner.place(&mut body, Usage::ANSWER);
        let mut body = sequence(checks.into_iter().chain([body]).collect(), &logical.span);
        drop_unused_lets(&mut body, &planner.purities);
        planner.drop_unread(&body);
        if planner.drafts.iter().map(|draft| &draft.expr).chain([&body]).any(local_join::has_marker) {
            joins_locally = false;
            planner.start_again();
            continue;
        }
        let clashes = identity::clashes(&mut planner, &body);
        if clashes.is_empty() && planner.drafts.len() < MAX_NODES {
            return planner.finish(body, logical);
        }
        let known_before = clashes.is_subset(&planner.kept_whole);
        planner.kept_whole.extend(clashes);
        planner.start_again();
        if known_before {
            return planner.finish(logical.clone(), logical);
        }
    }
}

impl Planner<'_> {
    pub fn reads(&self, expr: &Expr) -> Reads {
        let reads = Reads::with_channels(expr, &self.module, &self.known, &self.portable);
        self.work.set(self.work.get() + reads.size);
        reads
    }

    /// What `query` would reach of its sources and channels, as the body of the module.
    pub fn demands(&mut self, query: Expr) -> Demands {
        let body = std::mem::replace(&mut self.module.body, query);
        let demands = analyse(&self.module);
        self.module.body = body;
        demands
    }

    pub fn compares_by_code_point(&self) -> bool {
        self.module.settings.statics.default_collation == Collation::Codepoint
    }

    /// Whether any peer can evaluate a copy of `expr` to the same effect.
    pub fn is_portable(&self, expr: &Expr) -> bool {
        let reads = self.reads(expr);
        reads.is_self_contained() && !reads.functions && self.purities.is_reusable(expr)
    }

    /// Makes nodes only to measure them, and then takes them back.
    pub fn on_trial<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let before = (self.drafts.clone(), self.fired.clone());
        let outcome = trial(self);
        (self.drafts, self.fired) = before;
        outcome
    }

    fn start_again(&mut self) {
        (self.drafts, self.fired, self.tentative) = Default::default();
        (self.portable, self.shares, self.assumptions) = Default::default();
    }

    pub fn fire(&mut self, rule: &Rule) {
        self.fired.insert(rule.name);
    }

    /// Moves as much of `expr` as pays to other peers, leaving receives in its place.
    pub fn place(&mut self, expr: &mut Expr, usage: Usage) {
        let is_remote = |source: &Source| self.is_elsewhere(&self.catalog.site(source));
        if self.work.get() > MAX_WORK || !self.reads(expr).sources.iter().any(is_remote) {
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

    /// Places a closed expression of atomic values, and gives one that any peer can read in its stead.
    pub fn for_all(&mut self, mut values: Expr) -> Expr {
        self.place(&mut values, Usage::ANSWER);
        let is_plain = |draft: &Draft| draft.copy && draft.mode.is_none();
        let channels: BTreeSet<_> = received(&values).cloned().collect();
        let mut senders = self.drafts.iter().filter(|draft| channels.contains(&draft.channel));
        if !senders.all(is_plain) || !self.reads(&values).sources.is_empty() {
            values = self.send(&self.at.clone(), values, true);
        }
        self.portable.extend(received(&values).cloned());
        values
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

    /// The drafts as nodes, in a plan whose last node `q0` evaluates `body`.
    pub fn senders_to(&self, body: &Expr) -> Vec<Node> {
        let id = |index: usize| format!("q{}", (index + 1) % (self.drafts.len() + 1));
        let readers = self.drafts.iter().map(|draft| &draft.expr).chain([body]);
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
        nodes
    }

    /// The node `q0` of a probe.
    pub fn last_node(&self, peer: &str, expr: &Expr) -> Node {
        let (query, reads) = (print_expr(&self.module, expr), self.held_at(peer, expr));
        Node { id: "q0".into(), peer: peer.into(), query, reads, tentative: true, ..Node::default() }
    }

    fn finish(mut self, mut body: Expr, logical: Expr) -> Optimised {
        replica::note(&mut self, &logical);
        let mut nodes = self.senders_to(&body);
        nodes.push(Node { id: "q0".into(), peer: self.at.clone(), ..Node::default() });
        let rules =
            crate::RULES.iter().map(|rule| rule.name).filter(|name| self.fired.contains(name)).collect();
        rename_bindings(&mut body, &mut self.module, &mut HashMap::new());
        self.module.body = body;
        let assumptions = self.assumptions.into_iter().collect();
        Optimised { plan: Plan { nodes }, root: self.module, logical, rules, assumptions }
    }

    /// The sources of `expr` that `peer` is expected to hold.
    pub fn held_at(&self, peer: &str, expr: &Expr) -> Vec<Source> {
        let sources = self.reads(expr).sources.into_iter();
        sources.filter(|source| self.catalog.site(source).is_some_and(|site| site == peer)).collect()
    }
}
