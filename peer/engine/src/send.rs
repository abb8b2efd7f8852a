//! Runs a node of a plan, and sends its result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_active::Reach;
use axml_plan::{INEXACT, Measured, Mode, Node};
use axml_tree::{Kind, Sink};
use axml_xdm::{Error, Item, Result, recurse};
use axml_xquery::Output;
use parking_lot::Mutex;

use crate::channel::{Batches, Run, Started, Stop};
use crate::errors::{has_code, malformed};
use crate::host::Evaluation;
use crate::markup::Lines;
use crate::prepare::Text;
use crate::protocol::{Frame, Refusal, plain};
use crate::serve::Answer;
use crate::shares::{Divider, Share, check_count};
use crate::spool::Spool;
use crate::wire::{Batch, Packed};

/// Items that are slow to come do not wait longer than this for the rest of their batch.
const BATCH_DELAY: Duration = Duration::from_millis(50);

/// The result of a node that has several receivers, once the first of them has asked for it.
pub type Kept = Arc<Mutex<Option<Result<Vec<Arc<Share>>>>>>;

impl Run {
    /// Checks that a node can run here, and starts its senders.
    pub fn start(&self, node: &Node) -> Started<Arc<Evaluation>> {
        if self.scope.would_miss(&node.reads) {
            return Err(Refusal::Restricted.into());
        }
        let absent = node.reads.iter().filter(|source| !self.scope.holds(source, node.expands));
        let absent: Vec<_> = absent.cloned().map(Refusal::NotHeld).collect();
        if !absent.is_empty() {
            return Err(Stop::Refused(absent));
        }
        let prepared =
            self.scope.prepare(Text { query: node.query.clone(), fragment: true, ..Text::default() })?;
        let mut evaluation = Evaluation::new(&self.scope, prepared, &self.variables);
        evaluation.held = node.reads.clone();
        evaluation.navigated = node.send.as_ref().is_some_and(|send| !send.copy);
        self.connect(node, &evaluation)?;
        Ok(Arc::new(evaluation))
    }

    /// A node's whole result. An error in it is the query's, if the channel is ever read.
    fn evaluate(&self, node: &Node) -> Started<Result<Vec<Arc<Share>>>> {
        let mut divider = Divider::new(self.scope.engine(), node);
        let outcome = self.start(node)?.run(&mut divider);
        Ok(judge(node, divider.items, outcome)?.and_then(|()| divider.finish()))
    }

    /// One receiver's share of a node's result. However many receivers there are, it is evaluated once.
    fn share(&self, node: &Node, receiver: &str) -> Started<Result<Arc<Share>>> {
        let Some(send) = node.send.as_ref().filter(|send| send.mode != Mode::Direct) else {
            return Ok(self.evaluate(node)?.map(|mut shares| shares.remove(0)));
        };
        let kept =
            self.scope.session().kept.lock().entry((self.attempt, node.id.clone())).or_default().clone();
        let mut kept = kept.lock();
        let shares = match &*kept {
            Some(shares) => shares,
            None => kept.insert(self.evaluate(node)?),
        };
        let index = send.to.iter().position(|to| to == receiver).unwrap_or_default();
        Ok(shares.as_ref().map(|shares| shares[index % shares.len()].clone()).map_err(Error::clone))
    }

    /// [`Self::share`] for a receiver on this peer, in batches.
    pub fn batches(&self, node: &Node, receiver: &str) -> Started<Batches> {
        let started = Instant::now();
        let share = recurse(|| self.share(node, receiver))?;
        self.measure(node, share.as_ref().map_or(0, |share| share.count()), 0, started);
        Ok(match share {
            Ok(share) => Box::new(share.read()),
            Err(error) => Box::new(std::iter::once(Err(error))),
        })
    }

    /// Answers a pull, up to but not including its last frame.
    pub fn send(
        &self,
        node: &Node,
        receiver: &str,
        (reach, markup): (&Reach, bool),
        answer: &mut Answer,
    ) -> Started<()> {
        let started = Instant::now();
        let send = node.send.as_ref().ok_or_else(|| malformed("a node that sends nothing is pulled"))?;
        let reach = (!send.copy).then_some(reach);
        let ((batch, nodes), lines) = (Default::default(), (markup && send.copy).then(Lines::default));
        let mut sender = Sender {
            answer,
            reach,
            lines,
            batch,
            nodes,
            items: 0,
            limit: u64::MAX,
            flushed: started,
            spool: None,
        };
        let outcome = if send.mode == Mode::Direct && !node.tentative && node.limit.is_none() {
            let evaluation = self.start(node)?;
            sender.answer.send(&Frame::Ready)?;
            evaluation.run(&mut sender)
        } else if send.mode == Mode::Direct && send.copy {
            // The plan may yet be refused, so nothing goes out until the node has finished.
            let (evaluation, engine) = (self.start(node)?, self.scope.engine());
            sender.spool = Some(Spool::new(&engine.0.disk, engine.0.tuning.spill_bytes));
            sender.limit = node.limit.unwrap_or(u64::MAX);
            let outcome = evaluation.run(&mut sender);
            let outcome = judge(node, sender.items, outcome)?;
            sender.answer.feed(&Frame::Ready)?;
            sender.spool.take().map_or(Ok(()), |spool| sender.replay(&spool))?;
            outcome
        } else {
            let share = self.share(node, receiver)?;
            sender.answer.feed(&Frame::Ready)?;
            share.and_then(|share| {
                sender.items = share.packed;
                sender.replay(&share.batches)?;
                share.items.iter().try_for_each(|item| sender.item(item.into_owned()))
            })
        };
        // The items before an error are still the query's, and may be all that it reads.
        let finished = sender.finish();
        self.measure(node, sender.items, sender.answer.bytes(), started);
        Ok(outcome.and(finished)?)
    }

    pub fn measure(&self, node: &Node, items: u64, bytes: u64, started: Instant) {
        if self.scope.flags().analyze && self.attempt > 0 {
            let measured = Measured {
                node: node.id.clone(),
                items,
                bytes,
                microseconds: started.elapsed().as_micros() as u64,
            };
            self.scope.session().report.lock().measured.push(measured);
        }
    }
}

/// Whether a node that gave so many items calls for another plan. If not, its error is the query's.
fn judge(node: &Node, items: u64, outcome: Result<()>) -> Started<Result<()>> {
    let is_over = node.limit.is_some_and(|limit| items > limit);
    match outcome {
        Ok(()) => Ok(Ok(())),
        Err(_) if is_over && node.estimate.is_some() => Err(Refusal::Misjudged.into()),
        Err(_) if is_over => Err(Refusal::ManyGroups.into()),
        Err(error) if has_code(&error, "cancelled") => Err(error.into()),
        Err(error) if node.tentative && has_code(&error, INEXACT) => Err(Refusal::Inexact.into()),
        Err(_) if node.tentative => Err(Refusal::Failed.into()),
        Err(error) => Ok(Err(node.span.clone().into_iter().fold(error.without_span(), Error::at))),
    }
}

/// Writes a result into a stream, in batches. It blocks while the receiver is behind.
struct Sender<'a> {
    answer: &'a mut Answer,
    /// Set if nodes keep their identity. They then wait, with all after them, to be projected together.
    reach: Option<&'a Reach>,
    /// Takes elements as text, if the receiver does, until some other item comes.
    lines: Option<Lines>,
    batch: Batch,
    nodes: Vec<Item>,
    items: u64,
    limit: u64,
    flushed: Instant,
    /// Takes the batches while they are held back.
    spool: Option<Spool>,
}

impl Sender<'_> {
    fn added(&mut self) -> Result<()> {
        self.items += 1;
        check_count(self.items, self.limit)?;
        let is_late = self.spool.is_none()
            && (self.items < 64 || self.items.is_multiple_of(64))
            && self.flushed.elapsed() > BATCH_DELAY;
        if is_late || self.lines.as_ref().map_or_else(|| self.batch.is_full(), Lines::is_full) {
            self.flush()
        } else {
            Ok(())
        }
    }

    /// The items that wait, other than nodes that keep their identity.
    fn frame(&mut self) -> Result<Option<Frame>> {
        match &mut self.lines {
            Some(lines) => Ok(lines.take()?.map(Frame::Markup)),
            None if self.batch.is_empty() => Ok(None),
            None => Ok(Some(Frame::Items(std::mem::take(&mut self.batch).finish()?))),
        }
    }

    fn flush(&mut self) -> Result<()> {
        match (self.frame()?, &mut self.spool) {
            (None, _) => return Ok(()),
            (Some(frame), Some(spool)) => spool.push(plain(&frame)?)?,
            (Some(frame), None) => self.answer.send(&frame)?,
        }
        self.flushed = Instant::now();
        Ok(())
    }

    fn replay(&mut self, spool: &Spool) -> Result<()> {
        spool.messages().try_for_each(|message| self.answer.feed_plain(&message?))
    }

    fn finish(&mut self) -> Result<()> {
        if let Some(frame) = self.frame()? {
            self.answer.feed(&frame)?;
        }
        match self.reach.filter(|_| !self.nodes.is_empty()) {
            Some(reach) => {
                self.answer.feed(&Frame::Items(Packed::new(&std::mem::take(&mut self.nodes).into(), reach)?))
            }
            None => Ok(()),
        }
    }
}

impl Output for Sender<'_> {
    fn item(&mut self, item: Item) -> Result<()> {
        if let Some(lines) = &mut self.lines {
            if let Some(element) = item.as_node().filter(|node| node.kind() == Kind::Element) {
                lines.xml.copy(&element.doc, element.id);
                return self.end_element();
            }
            self.flush()?;
            self.lines = None;
        }
        if self.reach.is_none() || self.nodes.is_empty() && item.as_atomic().is_some() {
            self.batch.push(item)?;
        } else {
            self.nodes.push(item);
        }
        self.added()
    }

    fn begin_element(&mut self) -> Result<bool> {
        if self.reach.is_none() && self.lines.is_none() {
            self.batch.begin_element();
        }
        Ok(self.reach.is_none())
    }

    fn sink(&mut self) -> &mut dyn Sink {
        match &mut self.lines {
            Some(lines) => &mut lines.xml,
            None => self.batch.sink(),
        }
    }

    fn end_element(&mut self) -> Result<()> {
        self.lines.as_mut().map_or_else(|| self.batch.end_element(), Lines::end_element);
        self.added()
    }
}
