//! The nodes that the rules make, and their wiring into a plan.

use std::collections::BTreeSet;

use axml_syntax::{Expr, ExprKind, print_expr};
use axml_xdm::Str;
use axml_xquery::analysis::{Purity, yields};

use crate::normalise::drop_unused_lets;
use crate::planner::Planner;
use crate::rules::share;
use crate::usage::{Usage, received};
use crate::{Mode, Node, Send, Source};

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

impl Planner<'_> {
    /// Evaluates `expr` at `site`: in place if that is here, else in a node of its own.
    pub fn at_site(&mut self, site: &Option<String>, expr: Expr, copied: bool) -> Expr {
        match site {
            Some(site) if *site != self.at => self.send(site, expr, copied),
            _ => expr,
        }
    }

    /// The peer that evaluates a part with this site.
    pub fn peer_of(&self, site: &Option<String>) -> String {
        site.clone().unwrap_or_else(|| self.at.clone())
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

    /// Records how many items a receive should give, and how many would call for another plan.
    pub fn expect(&mut self, receive: &Expr, items: Option<f64>) {
        let estimate = items.map(|items| items.round() as u64);
        let limit = estimate
            .filter(|_| !self.strategy.remeasured)
            .map(|items| (10 * items).max(self.tuning.min_limit));
        self.senders(receive).for_each(|node| (node.estimate, node.limit) = (estimate, limit));
    }

    /// Receivers are made after their senders, so one backward pass finds all that are read.
    pub fn drop_unread(&mut self, body: &Expr) {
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

    /// The sources of `expr` that `peer` is expected to hold.
    fn held_at(&self, peer: &str, expr: &Expr) -> Vec<Source> {
        let sources = self.reads(expr).sources.into_iter();
        sources.filter(|source| self.catalog.site(source).is_some_and(|site| site == peer)).collect()
    }
}
