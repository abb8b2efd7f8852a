//! The options of `serve` that say what queries and clients may use.

use std::num::{NonZeroU32, NonZeroUsize};

use axml_engine::QueryLimits;

use crate::http::rates;
use crate::memory;
use crate::peer::Peer;

const HEADING: &str = "Limits";

#[derive(clap::Args)]
pub struct LimitArgs {
    /// The memory past which the greediest queries fail, such as 2GiB [default: 70% of the machine's]
    #[arg(long, value_name = "SIZE", env = "AXML_MAX_MEMORY", help_heading = HEADING)]
    #[arg(value_parser = |text: &str| parse_size::parse_size(text))]
    max_memory: Option<u64>,
    /// The processor time that one query may use on this peer; waiting does not count
    #[arg(long, value_name = "TIME", env = "AXML_MAX_QUERY_TIME", help_heading = HEADING)]
    #[arg(default_value_t = QueryLimits::default().time.into())]
    max_query_time: humantime::Duration,
    /// How many queries may be under way that have each used 50 ms of it
    #[arg(long, value_name = "N", help_heading = HEADING)]
    #[arg(default_value_t = NonZeroUsize::new(QueryLimits::default().heavy).unwrap())]
    max_heavy_queries: NonZeroUsize,
    /// How many HTTP requests each token may send a second
    #[arg(long, value_name = "N", default_value_t = rates::DEFAULT, help_heading = HEADING)]
    max_request_rate: NonZeroU32,
}

impl LimitArgs {
    pub fn apply(self, peer: &Peer) {
        let (time, heavy) = (self.max_query_time.into(), self.max_heavy_queries.get());
        peer.engine.limit(QueryLimits { time, heavy, allocated: crate::allocator::allocated });
        peer.rates.set_limit(self.max_request_rate);
        memory::relieve_through(&peer.engine);
        self.max_memory.into_iter().for_each(memory::set_limit);
    }
}
