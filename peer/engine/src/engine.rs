//! The handle through which a peer is asked.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use axml_active::Demand;
use axml_documents::{Documents, Space};
use axml_net::{Network, Stream};
use axml_plan::{Strategy, Tuning};
use axml_tree::Document;
use axml_xdm::Result;
use axml_xquery::{Control, Output};
use parking_lot::Mutex;

use crate::cache::Cache;
use crate::governor::{Governor, QueryLimits};
use crate::planned::Purpose;
use crate::prepare::{Prepared, Text};
use crate::protocol::QueryId;
use crate::request::Flags;
use crate::scope::{Scope, Session};
use crate::{Request, Stats, calls, errands, planned, protocol, serve};

/// Answers queries over a peer's documents and those of its network.
///
/// Every method blocks, and must be called outside the runtime's worker threads.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

/// Compiled queries and statistics are kept between queries. Answers never are.
pub(crate) struct Shared {
    documents: Documents,
    network: Network,
    pub tuning: Tuning,
    pub disk: Arc<crate::Disk>,
    pub governor: Arc<Governor>,
    pub artifacts: crate::artifacts::Artifacts,
    pub results: calls::Results,
    pub collections: crate::collections::Collections,
    pub sources: crate::outside::Sources,
    pub live: crate::live::Live,
    pub sessions: Mutex<HashMap<QueryId, Weak<Session>>>,
    pub prepared: Cache<Text, Arc<Prepared>>,
    pub statistics: crate::statistics::Known,
    /// By query text, so that a query does not start again with a plan that was refused.
    pub strategies: Cache<u64, Strategy>,
}

impl Engine {
    /// Starts answering other members.
    pub fn start(documents: Documents, network: Network) -> Self {
        Self::tuned(documents, network, Tuning::default())
    }

    /// [`Self::start`] with other thresholds for the optimiser.
    pub fn tuned(documents: Documents, network: Network, tuning: Tuning) -> Self {
        let (prepared, strategies) = (Cache::new(128), Cache::new(128));
        let sessions = Mutex::default();
        let engine = Self(Arc::new(Shared {
            documents,
            disk: Arc::new(crate::Disk::new(network.dir(), tuning.operator_bytes)),
            results: Default::default(),
            collections: Default::default(),
            artifacts: Default::default(),
            sources: crate::outside::Sources::new(&network),
            live: Default::default(),
            network,
            tuning,
            governor: Arc::default(),
            sessions,
            prepared,
            statistics: Default::default(),
            strategies,
        }));
        engine.network().runtime().spawn(engine.0.governor.clone().run());
        engine.listen(protocol::PROTOCOL, serve::attend);
        engine.listen(errands::PROTOCOL, errands::attend);
        crate::artifacts::start(&engine);
        crate::live::start(&engine);
        engine
    }

    /// Has `attend` take each stream that a member opens for a protocol, until the network stops.
    pub(crate) fn listen<F>(&self, protocol: &'static str, attend: fn(Self, Stream) -> F)
    where
        F: Future<Output = ()> + Send + 'static,
    {
        let (engine, mut incoming) = (self.clone(), self.network().accept(protocol));
        self.network().runtime().spawn(async move {
            while let Some(stream) = incoming.next().await {
                tokio::spawn(attend(engine.clone(), stream));
            }
        });
    }

    pub fn documents(&self) -> &Documents {
        &self.0.documents
    }

    pub fn network(&self) -> &Network {
        &self.0.network
    }

    /// Sets what queries may use from now on.
    pub fn limit(&self, limits: QueryLimits) {
        self.0.governor.set_limits(limits);
    }

    /// Fails the queries that hold most memory, until they hold `wanted` bytes between them, and spares
    /// those that hold under `least`. It is false if all were spared. See [`QueryLimits::allocated`].
    pub fn shed(&self, wanted: u64, least: u64) -> bool {
        self.0.governor.shed(wanted, least)
    }

    /// The number of queries that involve another peer and are still held here.
    pub fn shared_queries(&self) -> usize {
        self.0.sessions.lock().len()
    }

    /// Hands each item of the answer to `output`. An error's span points into `request.query`.
    pub fn query(&self, request: &Request, output: &mut dyn Output, control: Control) -> Result<Stats> {
        let (scope, _finish) =
            Scope::begin(self, Flags { markup: output.takes_xml(), ..request.flags() }, control);
        planned::plan(&scope, request, Purpose::Answer)?.root.run(output)?;
        Ok(scope.stats())
    }

    /// Raises the static errors of a service or library module that this peer is about to store.
    pub fn check_service(&self, text: &str) -> Result<()> {
        let (scope, _finish) = Scope::begin(self, Flags::default(), Control::default());
        scope
            .parse_with(text, scope.me(), axml_syntax::Options { library: true, ..Default::default() })
            .and_then(|module| axml_active::check_returns(&module))
    }

    /// A whole document from its owner, or from a replica if that is away.
    pub fn document(&self, name: &str, expand: bool, control: Control) -> Result<(Document, Stats)> {
        let (scope, _finish) = Scope::begin(self, Flags { raw: !expand, ..Flags::default() }, control);
        let name = scope.resolve(Space::Document, name, None)?;
        let document = calls::document(&scope, &name, &Demand::whole());
        let absent = |error: axml_xdm::Error| match error.is("FODC0002") {
            true => scope.with_suggestion(error, Space::Document, &name.to_string()),
            false => error,
        };
        Ok((document.map_err(absent)?, scope.stats()))
    }
}
