//! The circumstances under which the optimiser may have made a plan.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use crate::{Catalog, Probe, Source, Statistics, Strategy, Tuning, Urgency, Values};

/// So many sets of statistics are made up.
const WORLDS: u64 = 96;
/// The most keys that one range is supposed to have.
const KEYS: usize = 16;

/// The names of a real catalog, with made-up places and statistics.
pub(super) struct Supposed<'a> {
    real: &'a dyn Catalog,
    me: String,
    /// Chooses the statistics. Without it, no document has a site.
    seed: Option<u64>,
}

impl<'a> Supposed<'a> {
    pub fn unplaced(real: &'a dyn Catalog) -> Self {
        Self { real, me: real.me().into(), seed: None }
    }
}

impl Catalog for Supposed<'_> {
    fn me(&self) -> &str {
        &self.me
    }

    fn members(&self) -> Vec<String> {
        self.real.members()
    }

    fn resolve(&self, uri: &str, base: Option<&str>, glob: bool) -> Option<Vec<Source>> {
        self.real.resolve(uri, base, glob)
    }

    fn site(&self, source: &Source) -> Option<String> {
        self.seed.map(|_| source.owner.clone())
    }

    fn overlap(&self, a: &Source, b: &Source) -> bool {
        self.real.overlap(a, b)
    }

    fn measure(&self, probes: &[Probe], _: Urgency) -> Vec<Option<Statistics>> {
        let statistics = |probe: &Probe| {
            let query = &probe.plan.nodes.last()?.query;
            let choice = BuildHasherDefault::<DefaultHasher>::new().hash_one((self.seed?, query));
            let items = [0, 10, 1000, 30_000, 1_000_000][choice as usize % 5];
            Some(Statistics {
                items,
                bytes: 50 * items,
                keys: vec![Values::supposed(items); KEYS],
                ..Statistics::default()
            })
        };
        probes.iter().map(statistics).collect()
    }
}

/// One way to plan a query.
pub(super) struct Setting<'a> {
    pub catalog: Chosen<'a>,
    pub tuning: Tuning,
    pub strategy: Strategy,
}

pub(super) enum Chosen<'a> {
    Real(&'a dyn Catalog),
    Supposed(Supposed<'a>),
}

impl<'a> std::ops::Deref for Chosen<'a> {
    type Target = dyn Catalog + 'a;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Real(catalog) => *catalog,
            Self::Supposed(catalog) => catalog,
        }
    }
}

/// The real circumstances under each strategy, and then others: other sizes, thresholds and askers.
pub(super) fn settings(real: &dyn Catalog, tuning: Tuning) -> impl Iterator<Item = Setting<'_>> {
    let plain = Strategy::default();
    let strategies = [
        plain,
        Strategy { careful: true, ..plain },
        Strategy { ordered_sums: true, ..plain },
        Strategy { shuffle: true, ..plain },
        Strategy { wary: true, ..plain },
    ];
    let savings =
        [0.0, f64::INFINITY].map(|min_saving| Tuning { min_saving, short_delay: Duration::MAX, ..tuning });
    let present = strategies
        .map(|strategy| (tuning, strategy))
        .into_iter()
        .chain(savings.map(|tuning| (tuning, plain)));
    let askers: Vec<_> = [real.me().to_owned()].into_iter().chain(real.members()).collect();
    let supposed = move |seed: u64| {
        let me = askers[if seed < WORLDS / 2 { 0 } else { seed as usize % askers.len() }].clone();
        let strategy =
            Strategy { wary: true, ..if seed % 3 == 2 { strategies[seed as usize / 3 % 4] } else { plain } };
        Setting {
            catalog: Chosen::Supposed(Supposed { real, me, seed: Some(seed) }),
            tuning: Tuning::default(),
            strategy,
        }
    };
    let present =
        present.map(move |(tuning, strategy)| Setting { catalog: Chosen::Real(real), tuning, strategy });
    present.chain((0..WORLDS).map(supposed))
}
