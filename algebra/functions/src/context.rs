//! What a function can ask of the query that calls it, and of the world outside.

use axml_tree::{Name, Node};
use axml_xdm::{Error, Function, Item, Map, Moment, Result, Sequence, StaticContext, Str};

/// The dynamic context of one call.
pub trait Context {
    /// The context item, or `XPDY0002`.
    fn item(&self) -> Result<Item>;

    /// The context position, counted from one, or `XPDY0002`.
    fn position(&self) -> Result<usize>;

    /// The context size, or `XPDY0002`.
    fn size(&self) -> Result<usize>;

    /// The static context at the call.
    fn statics(&self) -> &StaticContext;

    /// The world outside the query.
    fn host(&self) -> &dyn Host;

    /// The current instant, with a timezone. It stays the same throughout a query.
    fn now(&self) -> Moment;

    /// The implicit timezone, in minutes east of UTC.
    fn timezone(&self) -> i16 {
        self.now().timezone().unwrap_or_default()
    }

    /// The function that `name#arity` would give here.
    fn function(&self, name: &Name, arity: usize) -> Option<Function>;

    /// The answer to a call. Other calls of the query may be started while it is awaited.
    fn call(&self, call: &Call) -> Result<Sequence>;

    /// The string whose text a [`crate::Body::OfText`] is being lent, if it is a string.
    fn lent(&self) -> Option<&axml_xdm::Str> {
        None
    }

    /// What functions remember during this query.
    fn memo(&self) -> &crate::Memo;

    /// Reports work on about so many items. Fails once the query is cancelled or over its budget.
    fn tick(&mut self, work: usize) -> Result<()>;
}

/// What a [`Call`] asks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target<'a> {
    /// `axml:call`: a service, by the name that the query wrote.
    Service(&'a str),
    /// `axml:http`: a URL.
    Web(&'a str),
}

/// One call to the world outside.
#[derive(Clone, Copy, Debug)]
pub struct Call<'a> {
    /// Who is asked.
    pub target: Target<'a>,
    /// The parameters, by name.
    pub params: &'a Map,
}

/// Why the evaluator asks for a [`Call`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    /// The query waits for it.
    Now,
    /// The query will reach it, unless it fails first.
    Soon,
    /// The query reaches it if the guesses so far are right. The host may answer with a guess, which
    /// only leads to further calls and never into a result.
    Guess,
}

/// The batches that arrive on a channel.
pub type Batches = Box<dyn Iterator<Item = Result<Sequence>> + Send>;

/// The world outside a query. Every method may block, and gives the same answer each time within
/// one query. Names come as the query wrote them, with the static base URI beside them.
pub trait Host: Send + Sync {
    /// `fn:doc`
    fn doc(&self, uri: &str, _base: Option<&str>) -> Result<Node> {
        Err(Error::new("FODC0002", format!("no document {uri:?}: this query has no access to documents")))
    }

    /// `fn:doc-available`. A fatal error, such as a peer that is away, is not an absent document.
    fn doc_available(&self, uri: &str, base: Option<&str>) -> Result<bool> {
        match self.doc(uri, base) {
            Err(error) if error.is_fatal() => Err(error),
            outcome => Ok(outcome.is_ok()),
        }
    }

    /// `fn:collection`; no URI asks for the default collection.
    fn collection(&self, _uri: Option<&str>, _base: Option<&str>) -> Result<Sequence> {
        Err(Error::new("FODC0002", "this query has no access to collections"))
    }

    /// The indexed collection that these items are, if [`Self::collection`] gave them as one.
    fn indexed(&self, _items: &Sequence) -> Option<std::sync::Arc<axml_xdm::Collection>> {
        None
    }

    /// `fn:uri-collection`
    fn uri_collection(&self, _uri: Option<&str>, _base: Option<&str>) -> Result<Vec<Str>> {
        Err(Error::new("FODC0002", "this query has no access to collections"))
    }

    /// The decoded text of a resource, for `fn:unparsed-text` and `fn:json-doc`.
    fn text(&self, uri: &str, _base: Option<&str>, _encoding: Option<&str>) -> Result<Str> {
        Err(Error::new("FOUT1170", format!("cannot read {uri:?}: this query has no access to files")))
    }

    /// The environment variables that the query may see.
    fn environment(&self) -> Vec<(Str, Str)> {
        Vec::new()
    }

    /// Receives what `fn:trace` reports.
    fn trace(&self, _label: &str, _value: &Sequence) {}

    /// The current instant, with the implicit timezone. Without a clock it is the Unix epoch.
    fn now(&self) -> Moment {
        Moment::from_unix(0, 0, 0)
    }

    /// `axml:call`
    fn call(&self, service: &str, _params: &Map) -> Result<Sequence> {
        Err(Error::axml("no-peer", format!("cannot call {service:?}: this query is not running on a peer")))
    }

    /// The answer to a call, or `None` if it has been started or queued but is not answered yet.
    fn poll(&self, call: &Call, _need: Need) -> Result<Option<Sequence>> {
        match call.target {
            Target::Service(service) => self.call(service, call.params).map(Some),
            Target::Web(url) => Err(Error::axml(
                "no-peer",
                format!("cannot fetch {url:?}: this query is not running on a peer"),
            )),
        }
    }

    /// Sends the calls that are queued, and returns once some call has been answered since the last
    /// return. It may return early, and must if the query is cancelled.
    fn wait(&self) -> Result<()> {
        Ok(())
    }

    /// Whether calls are also to be asked for with [`Need::Guess`].
    fn speculates(&self) -> bool {
        false
    }

    /// Opens the receiving end of a plan's channel.
    fn receive(&self, channel: &str) -> Result<Batches> {
        Err(Error::axml("no-peer", format!("no channel {channel:?}: this query is not part of a plan")))
    }
}

/// The host of a query that may touch nothing outside itself.
#[derive(Clone, Copy, Debug, Default)]
pub struct NoHost;

impl Host for NoHost {}
