//! Which sources have nodes that are compared with each other by identity or order.

use axml_syntax::{Expr, ExprKind};

use super::Source;
use super::expression::{Analysis, Value};
use crate::demand::Demand;

fn once_each<T: PartialEq>(all: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut distinct = Vec::new();
    for one in all {
        if !distinct.contains(&one) {
            distinct.push(one);
        }
    }
    distinct
}

impl Analysis<'_> {
    pub fn sources_of(&self, value: &Value) -> Vec<Source> {
        once_each(value.places.iter().map(|&place| self.pattern.source(place).base().clone()))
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
        let meet =
            |a, b| roams(a) || roams(b) || self.met.iter().any(|met| met.contains(a) && met.contains(b));
        let pairs =
            all.iter().enumerate().flat_map(|(index, &a)| all[index + 1..].iter().map(move |&b| (a, b)));
        pairs.filter(|&(a, b)| meet(a, b)).map(|(a, b)| (a.clone(), b.clone())).collect()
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
