//! Some watches on one peer, which are held to fresh answers.

use std::collections::BTreeMap;

use axml_live::{Bag, Collector, Maintained, Rows, Shape, Standing, Versions, inputs, maintain};
use axml_xdm::{Moment, Result};
use axml_xquery::{Control, Inputs, Query};

use crate::world::{Peer, module};

pub fn base() -> Inputs {
    inputs(Moment::from_unix(0, 0, 0), Control::default())
}

pub fn maintained(peer: &mut Peer, text: &str) -> Result<Maintained<String>> {
    maintain(&module(text), &[], Shape::Items, &base(), peer)
}

struct Watch {
    text: String,
    fresh: Query,
    maintained: Maintained<String>,
    answer: Result<Bag>,
}

pub struct Watches {
    seen: Peer,
    standing: BTreeMap<String, Standing<(usize, usize)>>,
    watches: Vec<Watch>,
}

impl Watches {
    /// Each query must be one that can be maintained.
    pub fn open(peer: &mut Peer, texts: &[&str]) -> Self {
        let mut this = Self { seen: peer.clone(), standing: BTreeMap::new(), watches: Vec::new() };
        for (number, text) in texts.iter().enumerate() {
            let mut maintained = maintained(peer, text).unwrap_or_else(|error| panic!("{text}: {error}"));
            let mut rows = Rows::new();
            for (at, placed) in maintained.feeds.iter().enumerate() {
                let standing =
                    this.standing.entry(placed.place.clone()).or_insert_with(|| Standing::new(false));
                standing.insert((number, at), &placed.feed, &base()).unwrap();
                let first = placed.feed.start(&base(), vec![peer.documents[&placed.place].clone()], false);
                rows.entry(placed.number).or_default().absorb(first.unwrap());
            }
            let (answer, fresh) =
                (maintained.flow.apply(&base(), rows), Query::compile(&module(text)).unwrap());
            this.watches.push(Watch { text: text.to_string(), fresh, maintained, answer });
        }
        this
    }

    /// Passes on what has changed in the peer's documents.
    pub fn follow(&mut self, peer: &Peer) {
        let mut changes: Vec<Result<Rows>> = self.watches.iter().map(|_| Ok(Rows::new())).collect();
        for (name, standing) in &self.standing {
            let [old, new] = [&self.seen, peer].map(|peer| peer.documents.get(name).cloned());
            for ((watch, at), rows) in standing.changes(&Versions::new(old, new)) {
                match (&mut changes[watch], rows) {
                    (Ok(all), Ok(rows)) => {
                        all.entry(self.watches[watch].maintained.feeds[at].number).or_default().absorb(rows)
                    }
                    (change, rows) => *change = change.clone().and(rows.map(|_| Rows::new())),
                }
            }
        }
        for (watch, rows) in self.watches.iter_mut().zip(changes) {
            let Ok(answer) = &mut watch.answer else { continue };
            match rows.and_then(|rows| watch.maintained.flow.apply(&base(), rows)) {
                Ok(change) => answer.absorb(change),
                Err(error) => watch.answer = Err(error),
            }
        }
        self.seen = peer.clone();
    }

    /// Asserts that each answer is the fresh one, and gives the queries that are no longer maintained, with why.
    pub fn check(&self, case: &str) -> Vec<(&str, &str)> {
        let (mut dropped, inputs) = (Vec::new(), self.seen.inputs(false));
        for Watch { text, fresh, answer, .. } in &self.watches {
            match answer {
                Err(error) => dropped.push((&**text, error.message())),
                Ok(answer) => {
                    let mut rows = Bag::default();
                    let outcome = fresh.run(
                        inputs.clone(),
                        &mut Collector { bag: &mut rows, shape: Shape::Items, count: 1 },
                    );
                    rows.subtract(answer);
                    assert!(outcome.is_ok() && rows.is_empty(), "{case}: {text}: {outcome:?}, {rows:?}");
                }
            }
        }
        dropped
    }
}
