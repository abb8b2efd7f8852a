//! What steers the optimiser: its thresholds, and the lessons of earlier attempts.

use std::time::Duration;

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
