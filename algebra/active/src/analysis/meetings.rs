//! Which sources have nodes that are compared with each other by identity or order.

use std::hash::Hash;

use axml_syntax::{Expr, ExprKind};
use foldhash::HashSet;

use super::Source;
use super::expression::{Analysis, Value};
use crate::demand::Demand;

fn once_each<T: Clone + Eq + Hash>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::default();
    all.into_iter().filter(|one| seen.insert(one.clone())).collect()
}

impl Analysis<'_> {
    pub fn sources_of(&self, value: &Value) -> Vec<Source> {
        once_each(value.places.iter().map(|&place| self.pattern.source(place).base()))
            .into_iter()
            .cloned()
            .collect()
    }

    /// Records that the nodes of a value are compared with each other.
    pub fn meet(&mut self, value: Value) -> Value {
        let sources = self.sources_of(&value);
        if sources.len() > 1 && !self.met.contains(&sources) {
            self.met.push(sources);
        }
        value
    }

    /// Nodes that have escaped may meet any others.
    pub fn meetings(&self, sources: &[(Source, Demand)]) -> Vec<(Source, Source)> {
        let all = once_each(sources.iter().map(|(source, _)| source.base()));
        let roams = |source| self.gave_up() || self.escaped.contains(source);
        let (mut pairs, mut done) = (Vec::new(), HashSet::default());
        for &channel in all.iter().filter(|source| matches!(source, Source::Channel(_))) {
            done.insert(channel);
            let met: HashSet<_> = self.met.iter().filter(|met| met.contains(channel)).flatten().collect();
            for &other in all.iter().filter(|&&other| !done.contains(other)) {
                if roams(channel) || roams(other) || met.contains(other) {
                    pairs.push((channel.clone(), other.clone()));
                }
            }
        }
        pairs
    }

    /// Sources that cover all that the module could read, found without following its values.
    pub fn every_source(&self) -> Vec<Source> {
        let channels = self.module.roots().flat_map(Expr::walk).filter_map(|expr| match &expr.kind {
            ExprKind::Receive(channel) => Some(Source::Channel(channel.clone())),
            _ => None,
        });
        let external = self.module.globals.iter().filter(|global| global.external);
        let variables = external.map(|global| Source::Variable(global.name.clone()));
        once_each(
            [Source::AnyDocument, self.context.clone(), Source::Call(None)]
                .into_iter()
                .chain(channels)
                .chain(variables),
        )
    }
}
