//! Answers other peers' requests. Each has a thread of its own, so peers that wait for each other
//! never run out of them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use axml_net::{PeerName, Sender, Stream};
use axml_xdm::{Error, Result};

use crate::channel::{Run, Started, Stop};
use crate::commit::Finding;
use crate::errors::{from_network, malformed};
use crate::protocol::{Envelope, Frame, Pull, Task, compressed, decode, plain};
use crate::scope::Scope;
use crate::{Engine, calls};

const STACK: usize = 8 << 20;

/// A thread on which a query can be evaluated.
pub fn thread() -> std::thread::Builder {
    std::thread::Builder::new().name("query".into()).stack_size(STACK)
}

/// Keeps the query's state for as long as the caller keeps the stream, and then stops the work.
pub async fn attend(engine: Engine, stream: Stream) {
    let caller = stream.peer().clone();
    let (mut sender, mut receiver) = stream.split();
    let Ok(Some(message)) = receiver.recv().await else { return };
    let envelope: Envelope = match decode(&message) {
        Ok(envelope) => envelope,
        Err(error) => return drop(sender.fail(error.message()).await),
    };
    let (scope, _finish) = Scope::join(&engine, &envelope, caller.clone());
    let mut answer = Answer { scope: scope.clone(), caller, sender, sent: 0 };
    let work = move || {
        let _span =
            tracing::debug_span!("task", asker = %envelope.query.asker, query = envelope.query.number)
                .entered();
        let bug = || {
            Error::axml("internal", format!("peer {} met an internal error", engine.network().name())).fatal()
        };
        let outcome = catch_unwind(AssertUnwindSafe(|| answer.perform(envelope.task)))
            .unwrap_or_else(|_| Err(bug().into()));
        _ = answer.send(&match outcome {
            Ok(()) => Frame::Done(answer.scope.take_report()),
            Err(Stop::Refused(reasons)) => Frame::Refused(reasons),
            Err(Stop::Failed(error)) => Frame::Failed(error.into()),
        });
    };
    if thread().spawn(work).is_ok() {
        _ = receiver.recv_idle().await;
        scope.control().cancel();
        receiver.closed().await;
    }
    scope.control().cancel();
}

/// The way back to the peer that asked.
pub struct Answer {
    scope: Scope,
    caller: PeerName,
    sender: Sender,
    sent: u64,
}

impl Answer {
    fn perform(&mut self, task: Task) -> Started<()> {
        let scope = self.scope.clone();
        let is_probe = matches!(task, Task::Measure(_));
        let Pull { plan, attempt, node, receiver, reach, markup, variables } = match task {
            Task::Call(ask) => return Ok(self.feed(&Frame::Reply(calls::answer(&scope, ask)?))?),
            Task::Inquire(inquiry) => return Ok(self.feed(&Frame::Found(scope.find_out(inquiry)))?),
            Task::Pull(pull) | Task::Measure(pull) => pull,
        };
        plan.check_shape()?;
        let variables =
            variables.into_iter().map(|(name, value)| Ok((name, value.unpack()?))).collect::<Result<_>>()?;
        let run = Run { scope, plan: Arc::new(plan), attempt, variables };
        let node = run
            .plan
            .nodes
            .iter()
            .find(|found| found.id == node)
            .ok_or_else(|| malformed("a node is missing"))?;
        if is_probe {
            return Ok(self.feed(&Frame::Found(Finding::Statistics(run.statistics(node, &reach))))?);
        }
        run.send(node, &receiver, (&reach, markup), self)
    }

    /// Queues a frame, to go out with the next one that is sent.
    pub fn feed(&mut self, frame: &Frame) -> Result<()> {
        self.feed_plain(&plain(frame)?)
    }

    /// [`Self::feed`] for a frame that is encoded, and not yet compressed.
    pub fn feed_plain(&mut self, plain: &[u8]) -> Result<()> {
        let shorter = compressed(plain, self.sent, self.scope.engine().network().round_trip(&self.caller))?;
        let message = shorter.as_deref().unwrap_or(plain);
        self.sent += message.len() as u64;
        self.scope.wait(self.sender.feed(message))?.map_err(from_network)
    }

    pub fn send(&mut self, frame: &Frame) -> Result<()> {
        self.feed(frame)?;
        self.scope.wait(self.sender.flush())?.map_err(from_network)
    }

    pub fn bytes(&self) -> u64 {
        self.sent
    }
}
