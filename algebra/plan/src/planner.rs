//! The driver: walks a query from the top, and lets the rules cut it into nodes.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use axml_active::{Demands, analyse};
use axml_syntax::{Expr, Module};
use axml_xdm::{Collation, Str, recurse};
use axml_xquery::analysis::{Purities, Purity, yields};

use crate::drafts::Draft;
use crate::normalise::{drop_unused_lets, normalise};
use crate::reads::{Reads, is_closed};
use crate::rules::{PASSES, Rule, local_join, replica, skip_peer};
use crate::split::Part;
use crate::template::{rename_bindings, sequence};
use crate::usage::Usage;
use crate::{Assumption, Catalog, MAX_NODES, Node, Plan, Source, Strategy, Tuning, identity};

/// Once so many expression nodes have been looked at, what is still uncut is fetched as projections.
const MAX_WORK: usize = 3_000_000;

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
}
