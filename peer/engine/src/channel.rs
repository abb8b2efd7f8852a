//! The receiving end of a plan's channels.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use axml_active::{Reach, Source as Origin};
use axml_net::{PeerName, Stream};
use axml_plan::{Mode, Node, Plan, read_once};
use axml_syntax::{Clause, Expr, ExprKind, Module, Span};
use axml_tree::Name;
use axml_xdm::{Error, Result, Sequence, Str, ns};
use axml_xquery::analysis::builtin;
use axml_xquery::{Control, Output};
use futures::future::join_all;
use parking_lot::Mutex;

use crate::bloom;
use crate::errors::{from_network, is_away, malformed};
use crate::host::Evaluation;
use crate::markup::{Markup, passed_on};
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
    Here(Batches),
    /// The stream is gone once it has ended.
    Remote {
        scope: Scope,
        stream: Option<Stream>,
        span: Option<Span>,
    },
}

impl Drop for Feed {
    fn drop(&mut self) {
        if let Self::Remote { scope, stream, .. } = self {
            stream.take().into_iter().for_each(|unread| scope.abandon(unread));
        }
    }
}

/// What a feed gives at a time.
enum Piece {
    Items(Sequence),
    Markup(Markup),
}

impl Feed {
    fn piece(&mut self) -> Option<Result<Piece>> {
        let (scope, open, span) = match self {
            Self::Here(batches) => return Some(batches.next()?.map(Piece::Items)),
            Self::Remote { scope, stream, span } => (scope, stream, span),
        };
        let mut stream = open.take()?;
        let piece = match scope.wait(scope.read(&mut stream)).and_then(|frame| frame) {
            Ok(Frame::Items(items)) => items.unpack().map(Piece::Items),
            Ok(Frame::Markup(markup)) => Ok(Piece::Markup(markup)),
            end => {
                scope.hold(stream, true);
                return match end {
                    Ok(Frame::Done(_)) => None,
                    Ok(_) => Some(Err(not_items())),
                    Err(error) => Some(Err(span.clone().into_iter().fold(error, Error::at))),
                };
            }
        };
        *open = Some(stream);
        Some(piece)
    }

    /// Writes all that it gives, as it comes.
    pub fn pass_on(mut self, control: &Control, output: &mut dyn Output) -> Result<()> {
        while let Some(piece) = self.piece() {
            control.check()?;
            match piece? {
                Piece::Items(items) => {
                    items.into_iter().try_for_each(|item| output.item(item).and(control.check()))?
                }
                Piece::Markup(markup) => output.markup(markup.lines()?, markup.count)?,
            }
        }
        Ok(())
    }
}

fn not_items() -> Error {
    malformed("a channel carries something other than items")
}

impl Iterator for Feed {
    type Item = Result<Sequence>;

    fn next(&mut self) -> Option<Result<Sequence>> {
        Some(
            self.piece()?
                .and_then(|piece| if let Piece::Items(items) = piece { Ok(items) } else { Err(not_items()) }),
        )
    }
}

/// The channels that one node receives.
pub enum Channels {
    Named(HashMap<String, Arc<Mutex<Channel>>>),
    /// These feeds, one after another, are the answer, and its output takes [markup](crate::markup).
    PassedOn(Mutex<Vec<Feed>>),
}

/// A feed's batches, as its receiver is to see them.
pub type Batches = Box<dyn Iterator<Item = Result<Sequence>> + Send>;

pub struct Channel {
    feeds: std::iter::Flatten<std::vec::IntoIter<Batches>>,
    /// The batches so far, unless the query reads them only once.
    kept: Option<Vec<Result<Sequence>>>,
    readers: usize,
}

impl Channels {
    /// Reads a channel from its start. Batches are taken from the network only as they are needed.
    pub fn receive(&self, name: &str) -> Result<axml_functions::Batches> {
        let channel = if let Self::Named(channels) = self { channels.get(name) } else { None };
        let channel = channel.ok_or_else(|| malformed(format!("no node sends to {name}")))?.clone();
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

/// The channels whose batches a query needs only once: those that it passes on, and those that its
/// outermost loop runs over.
fn streamed(module: &Module) -> BTreeSet<Str> {
    let parts = || module.roots().flat_map(Expr::walk);
    // While a call is under way, a second evaluation looks ahead, and reads the channels too.
    let is_call = |part: &Expr| {
        builtin(part).is_some_and(|builtin| {
            builtin.name.uri() == ns::AXML || builtin.name.local() == "function-lookup"
        })
    };
    if parts().any(is_call) {
        return BTreeSet::new();
    }
    let (mut channels, mut outermost) = (read_once(module), vec![&module.body]);
    while let Some(expr) = outermost.pop() {
        match &expr.kind {
            ExprKind::Sequence(members) => outermost.extend(members),
            ExprKind::Flwor { clauses, .. } => {
                if let Some(Clause::For { source, .. }) = clauses.first() {
                    outermost.push(source);
                }
            }
            ExprKind::Receive(name) => {
                let readers =
                    parts().filter(|part| matches!(&part.kind, ExprKind::Receive(other) if other == name));
                channels.extend((readers.count() == 1).then(|| name.clone()));
            }
            _ => {}
        }
    }
    channels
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
        let is_plain = |(_, send): &(&Node, &axml_plan::Send)| send.copy && send.mode == Mode::Direct;
        let is_answer = node.send.is_none() && self.scope.flags().markup && senders.iter().all(is_plain);
        let passed = is_answer.then(|| passed_on(&evaluation.prepared.module)).flatten();
        let (mut feeds, mut refusals) = (Vec::new(), Vec::new());
        for ((_, send), feed) in senders.iter().zip(self.pull_all(pulls, &node.id, passed.is_some())?) {
            match feed {
                Ok(feed) => feeds.push((send, feed)),
                Err(Stop::Refused(reasons)) => refusals.extend(reasons),
                Err(failed) => return Err(failed),
            }
        }
        if !refusals.is_empty() {
            return Err(Stop::Refused(refusals));
        }
        if let Some(names) = passed {
            let place = |send: &axml_plan::Send| names.iter().position(|name| **name == send.channel);
            feeds.sort_by_key(|(send, _)| place(send));
            let feeds = feeds.into_iter().filter_map(|(send, feed)| place(send).and(Some(feed)));
            _ = evaluation.channels.set(Channels::PassedOn(Mutex::new(feeds.collect())));
            return Ok(());
        }
        let mut shares = HashMap::<_, Vec<Batches>>::new();
        for (send, feed) in feeds {
            shares.entry(send.channel.clone()).or_default().push(match send.mode {
                Mode::Filter => Box::new(feed.map(|batch| bloom::unpack(batch?))),
                _ => Box::new(feed),
            });
        }
        let streamed =
            if shares.is_empty() { Default::default() } else { streamed(&evaluation.prepared.module) };
        let channel = |(name, feeds): (String, Vec<Batches>)| {
            let kept = (!streamed.contains(name.as_str())).then(Vec::new);
            (name, Arc::new(Mutex::new(Channel { feeds: feeds.into_iter().flatten(), kept, readers: 0 })))
        };
        _ = evaluation.channels.set(Channels::Named(shares.into_iter().map(channel).collect()));
        Ok(())
    }

    /// The result of each node. Other peers are set to work before this one starts on its own nodes.
    pub fn pull_all(
        &self,
        pulls: Vec<(&Node, Reach)>,
        receiver: &str,
        markup: bool,
    ) -> Result<Vec<Started<Feed>>> {
        let nodes: Vec<_> = pulls.iter().map(|(node, _)| *node).collect();
        let request = async |(node, reach): (&Node, Reach)| match node.peer == **self.scope.me() {
            true => None,
            false => Some(self.request(node, receiver, reach, markup).await),
        };
        let streams = self.scope.wait(join_all(pulls.into_iter().map(request)))?;
        let own =
            |(node, stream): (&&Node, &Option<_>)| stream.is_none().then(|| self.batches(node, receiver));
        let own: Vec<_> = nodes.iter().zip(&streams).map(own).collect();
        let ready = async |((node, stream), own): ((&&Node, Option<Result<Stream>>), Option<Started<_>>)| {
            match stream {
                Some(stream) => self.ready(node, stream).await,
                None => own.expect("a node with no stream has run here").map(Feed::Here),
            }
        };
        self.scope.wait(join_all(nodes.iter().zip(streams).zip(own).map(ready)))
    }

    async fn request(&self, node: &Node, receiver: &str, reach: Reach, markup: bool) -> Result<Stream> {
        let task = Task::Pull(Pull { markup, ..self.pull(node, receiver, reach)? });
        self.scope.open(&PeerName::new(&node.peer).map_err(from_network)?, task).await
    }

    /// All that a node's peer needs to run it.
    pub fn pull(&self, node: &Node, receiver: &str, reach: Reach) -> Result<Pull> {
        let plan = self.plan.upstream(node);
        let is_used =
            |(name, _): &&(Name, Sequence)| plan.nodes.iter().any(|node| node.query.contains(name.local()));
        let variables = self
            .variables
            .iter()
            .filter(is_used)
            .map(|(name, value)| Ok((name.clone(), Packed::whole(value)?)));
        let variables = variables.collect::<Result<_>>()?;
        Ok(Pull {
            plan,
            attempt: self.attempt,
            node: node.id.clone(),
            receiver: receiver.into(),
            reach,
            markup: false,
            variables,
        })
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
