//! Costs, as response time, and the measurements that they rest on.

use axml_active::Reach;
use axml_syntax::Expr;

use crate::planner::Planner;
use crate::reads::{read, source_call};
use crate::skeleton::Skeleton;
use crate::template::{array, fill};
use crate::usage::received;
use crate::{Assumption, Node, Plan, Probe, Source, Statistics, Urgency, Values};

/// The bytes a second of a link that has carried too little to be measured.
const UNKNOWN_BANDWIDTH: f64 = 2e6;
/// The bytes a second at which items are projected, packed and unpacked.
const PACKING: f64 = 20e6;

/// A sequence to be measured at a peer, with the values of its keys.
pub(crate) struct Question {
    pub peer: String,
    /// An array of the items and then of each key's values.
    pub columns: Expr,
    pub reach: Reach,
}

/// The values on a path of a source, which hold for as long as its versions do.
#[derive(Clone)]
pub(crate) struct Fact {
    pub values: Values,
    pub assumption: Assumption,
}

impl Planner<'_> {
    /// Whether the answer comes sooner if these bytes need not travel, at the price of more round trips.
    /// Links between other peers are taken to be like the asking peer's slowest to any of them.
    pub fn pays<'s>(&self, spared: f64, trips: usize, peers: impl IntoIterator<Item = &'s str>) -> bool {
        let links = peers.into_iter().filter(|peer| *peer != self.catalog.me());
        let (mut delay, mut bandwidth) = (0.0, f64::INFINITY);
        for link in links.map(|peer| self.catalog.link(peer)) {
            delay = link.round_trip.saturating_sub(self.tuning.short_delay).as_secs_f64().max(delay);
            bandwidth = link.bandwidth.unwrap_or(UNKNOWN_BANDWIDTH).min(bandwidth);
        }
        (spared - self.tuning.min_saving) * (1.0 / bandwidth + 1.0 / PACKING) >= trips as f64 * delay
    }

    /// Asks the peers, all in one round trip. The answers may be old, so they steer only the cost.
    pub fn measure(&self, questions: Vec<Question>) -> Vec<Option<Statistics>> {
        self.ask(questions, Urgency::Now)
    }

    /// The items and bytes of closed expressions together, each measured at its site.
    pub fn size<'e>(
        &self,
        parts: impl IntoIterator<Item = (&'e Option<String>, &'e Expr)>,
    ) -> Option<(f64, f64)> {
        let question = |(site, items): (&Option<String>, &Expr)| Question {
            peer: self.peer_of(site),
            columns: array(vec![items.clone()], &items.span),
            reach: Reach::subtrees(),
        };
        let add = |(items, bytes), part: Option<Statistics>| {
            part.map(|part| (items + part.items as f64, bytes + part.bytes as f64))
        };
        self.measure(parts.into_iter().map(question).collect()).into_iter().try_fold((0.0, 0.0), add)
    }

    /// What is known of the values at the end of each path, which starts from one source.
    pub fn facts(&mut self, paths: &[Skeleton], urgency: Urgency) -> Vec<Option<Fact>> {
        let places: Vec<_> = paths.iter().map(|path| self.place_of(path.start)).collect();
        let mut questions = Vec::new();
        for (path, (source, peer)) in
            paths.iter().zip(&places).filter_map(|(path, place)| Some((path, place.as_ref()?)))
        {
            let nodes = path.from(read(source, &path.start.span));
            let columns = fill(&mut self.module, "[(), distinct-values($_0)]", &[&nodes]);
            questions.push(Question { peer: peer.clone(), columns, reach: Reach::default() });
        }
        let mut answers = self.ask(questions, urgency).into_iter();
        let fact = |place: Option<(Source, String)>| {
            let (source, peer) = place?;
            let Statistics { versions, mut keys, .. } = answers.next()??;
            Some(Fact { values: keys.pop()?, assumption: Assumption { peer, source, versions } })
        };
        places.into_iter().map(fact).collect()
    }

    /// The source that a call of `doc` or `collection` reads, and its site.
    pub fn place_of(&self, call: &Expr) -> Option<(Source, String)> {
        source_call(call)?;
        let source = self.reads(call).sources.pop_first()?;
        self.catalog.site(&source).map(|site| (source, site))
    }

    fn ask(&self, questions: Vec<Question>, urgency: Urgency) -> Vec<Option<Statistics>> {
        let probe = |Question { peer, columns, reach }| {
            let last = self.last_node(&peer, &columns);
            let senders =
                if received(&columns).next().is_some() { self.senders_to(&columns) } else { Vec::new() };
            // A probe finds out sizes, so it has none to keep to.
            let senders = senders.into_iter().map(|node| Node { estimate: None, limit: None, ..node });
            let plan = Plan { nodes: senders.chain([last.clone()]).collect() };
            Probe { plan: plan.upstream(&last), reach }
        };
        self.catalog.measure(&questions.into_iter().map(probe).collect::<Vec<_>>(), urgency)
    }
}
