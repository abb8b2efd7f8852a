//! The receiving end of a plan's channels.

use std::collections::HashMap;
use std::sync::Arc;

use axml_active::{Reach, Source as Origin};
use axml_functions::Batches;
use axml_net::{PeerName, Stream};
use axml_plan::{Mode, Node, Plan, read_once};
use axml_syntax::Span;
use axml_tree::Name;
use axml_xdm::{Error, Result, Sequence};
use futures::future::join_all;
use parking_lot::Mutex;

use crate::bloom;
use crate::errors::{from_network, is_away, malformed};
use crate::host::Evaluation;
use crate::protocol::{Frame, Pull, Refusal, Task};
use crate::scope::Scope;
use crate::wire::Packed;

/// Why a node did not start.
pub enum Stop {
    Refused(Vec<Refusal>),
    Failed(Error),
}

pub type Started<T> = std::result::Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(vec![refusal])
    }
}

/// A plan, or the part of it that this peer was sent, being run.
#[derive(Clone)]
pub struct Run {
    pub scope: Scope,
    pub plan: Arc<Plan>,
    /// Counts the plans of one query from 1. Probes have 0.
    pub attempt: u32,
    pub variables: Arc<[(Name, Sequence)]>,
}

/// One sender's share of a channel.
pub enum Feed {
    Here(Option<Result<Sequence>>),
    /// The stream is gone once it has ended.
    Remote {
        scope: Scope,
        stream: Option<Stream>,
        span: Option<Span>,
    },
}

impl Iterator for Feed {
    type Item = Result<Sequence>;

    fn next(&mut self) -> Option<Result<Sequence>> {
        let (scope, open, span) = match self {
            Self::Here(items) => return items.take(),
            Self::Remote { scope, stream, span } => (scope, stream, span),
        };
        let mut stream = open.take()?;
        let error = match scope.wait(scope.read(&mut stream)).and_then(|frame| frame) {
            Ok(Frame::Items(items)) => {
                *open = Some(stream);
                return Some(items.unpack());
            }
            Ok(Frame::Done(_)) => None,
            Ok(_) => Some(malformed("a channel carries something other than items")),
            Err(error) => Some(span.clone().into_iter().fold(error, Error::at)),
        };
        scope.hold(stream, true);
        error.map(Err)
    }
}

/// The channels that one node receives.
pub struct Channels(HashMap<String, Arc<Mutex<Channel>>>);

/// A feed's batches, as its receiver is to see them.
type Share = Box<dyn Iterator<Item = Result<Sequence>> + Send>;

struct Channel {
    feeds: std::iter::Flatten<std::vec::IntoIter<Share>>,
    /// The batches so far, unless the query reads them only once.
    kept: Option<Vec<Result<Sequence>>>,
    readers: usize,
}

impl Channels {
    /// Reads a channel from its start. Batches are taken from the network only as they are needed.
    pub fn receive(&self, name: &str) -> Result<Batches> {
        let channel = self.0.get(name).ok_or_else(|| malformed(format!("no node sends to {name}")))?.clone();
        let mut state = channel.lock();
        state.readers += 1;
        if state.kept.is_none() && state.readers > 1 {
            return Err(
                Error::axml("internal", format!("the streamed channel {name} was read twice")).fatal()
            );
        }
        drop(state);
        let batches = (0..).map_while(move |index| {
            let Channel { feeds, kept, .. } = &mut *channel.lock();
            let Some(kept) = kept else { return feeds.next() };
            if index == kept.len() {
                kept.extend(feeds.next());
            }
            kept.get(index).cloned()
        });
        Ok(Box::new(batches))
    }
}

impl Run {
    /// Starts every sender of a node at once, and returns when all are ready.
    pub fn connect(&self, node: &Node, evaluation: &Evaluation) -> Started<()> {
        let senders: Vec<_> =
            self.plan.inputs(&node.id).filter_map(|from| Some((from, from.send.as_ref()?))).collect();
        let reaches = senders.iter().map(|(_, send)| match send.copy {
            true => Reach::default(),
            false => evaluation.demands().reach(&Origin::Channel(send.channel.as_str().into())),
        });
        let pulls = senders.iter().map(|(from, _)| *from).zip(reaches).collect();
        let feeds = self.pull_all(pulls, &node.id)?;
        let (mut shares, mut refusals) = (HashMap::<_, Vec<Share>>::new(), Vec::new());
        for ((_, send), feed) in senders.iter().zip(feeds) {
            match feed {
                Ok(feed) => shares.entry(send.channel.clone()).or_default().push(match send.mode {
                    Mode::Filter => Box::new(feed.map(|batch| bloom::unpack(batch?))),
                    _ => Box::new(feed),
                }),
                Err(Stop::Refused(reasons)) => refusals.extend(reasons),
                Err(failed) => return Err(failed),
            }
        }
        if !refusals.is_empty() {
            return Err(Stop::Refused(refusals));
        }
        let streamed =
            if shares.is_empty() { Default::default() } else { read_once(&evaluation.prepared.module) };
        let channel = |(name, feeds): (String, Vec<Share>)| {
            let kept = (!streamed.contains(name.as_str())).then(Vec::new);
            (name, Arc::new(Mutex::new(Channel { feeds: feeds.into_iter().flatten(), kept, readers: 0 })))
        };
        _ = evaluation.channels.set(Channels(shares.into_iter().map(channel).collect()));
        Ok(())
    }

    /// The result of each node. Other peers are set to work before this one starts on its own nodes.
    pub fn pull_all(&self, pulls: Vec<(&Node, Reach)>, receiver: &str) -> Result<Vec<Started<Feed>>> {
        let nodes: Vec<_> = pulls.iter().map(|(node, _)| *node).collect();
        let request = async |(node, reach): (&Node, Reach)| match node.peer == **self.scope.me() {
            true => None,
            false => Some(self.request(node, receiver, reach).await),
        };
        let streams = self.scope.wait(join_all(pulls.into_iter().map(request)))?;
        let own =
            |(node, stream): (&&Node, &Option<_>)| stream.is_none().then(|| self.result(node, receiver));
        let own: Vec<_> = nodes.iter().zip(&streams).map(own).collect();
        let ready = async |((node, stream), own): ((&&Node, Option<Result<Stream>>), Option<Started<_>>)| {
            match stream {
                Some(stream) => self.ready(node, stream).await,
                None => Ok(Feed::Here(own.transpose()?)),
            }
        };
        self.scope.wait(join_all(nodes.iter().zip(streams).zip(own).map(ready)))
    }

    async fn request(&self, node: &Node, receiver: &str, reach: Reach) -> Result<Stream> {
        let plan = self.plan.upstream(node);
        let is_used =
            |(name, _): &&(Name, Sequence)| plan.nodes.iter().any(|node| node.query.contains(name.local()));
        let variables = self
            .variables
            .iter()
            .filter(is_used)
            .map(|(name, value)| Ok((name.clone(), Packed::whole(value)?)));
        let variables = variables.collect::<Result<_>>()?;
        let pull = Pull {
            plan,
            attempt: self.attempt,
            node: node.id.clone(),
            receiver: receiver.into(),
            reach,
            variables,
        };
        self.scope.open(&PeerName::new(&node.peer).map_err(from_network)?, Task::Pull(pull)).await
    }

    async fn ready(&self, node: &Node, stream: Result<Stream>) -> Started<Feed> {
        let first = async {
            let mut stream = stream?;
            Ok::<_, Error>((self.scope.read(&mut stream).await?, stream))
        };
        match (first.await, PeerName::new(&node.peer)) {
            (Ok((Frame::Ready, stream)), _) => {
                Ok(Feed::Remote { scope: self.scope.clone(), stream: Some(stream), span: node.span.clone() })
            }
            (Ok((Frame::Refused(reasons), _)), _) => Err(Stop::Refused(reasons)),
            (Ok(_), _) => Err(malformed("a channel does not start as it should").into()),
            (Err(error), Ok(peer)) if is_away(&error) => {
                Err(Refusal::Away { peer, message: error.message().into() }.into())
            }
            (Err(error), _) => Err(error.into()),
        }
    }
}
