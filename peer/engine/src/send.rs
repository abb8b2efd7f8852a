//! Runs a node of a plan, and sends its result.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axml_active::Reach;
use axml_plan::{INEXACT, Measured, Mode, Node};
use axml_tree::Sink;
use axml_xdm::{Atomic, Error, Item, MAX_HELD_ITEMS, Result, Sequence, recurse};
use axml_xquery::Output;
use parking_lot::Mutex;

use crate::bloom;
use crate::channel::{Run, Started, Stop};
use crate::errors::{has_code, malformed};
use crate::host::Evaluation;
use crate::prepare::Text;
use crate::protocol::{Frame, Refusal};
use crate::serve::Answer;
use crate::spool::Spool;
use crate::wire::{Batch, Packed};

const BATCH_BYTES: usize = 60 * 1024;
/// Items that are slow to come do not wait longer than this for the rest of their batch.
const BATCH_DELAY: Duration = Duration::from_millis(50);

/// The result of a node that has several receivers, once the first of them has asked for it.
pub type Kept = Arc<Mutex<Option<Result<Sequence>>>>;

impl Run {
    /// Checks that a node can run here, and starts its senders.
    fn start(&self, node: &Node) -> Started<Arc<Evaluation>> {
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
    fn evaluate(&self, node: &Node) -> Started<Result<Sequence>> {
        let mut collector = Collector { items: Vec::new(), limit: node.limit.unwrap_or(u64::MAX) };
        let outcome = self.start(node)?.run(&mut collector);
        Ok(judge(node, collector.items.len() as u64, outcome)?.map(|()| collector.items.into()))
    }

    /// One receiver's share of a node's result. However many receivers there are, it is evaluated once.
    fn share(&self, node: &Node, receiver: &str) -> Started<Result<Sequence>> {
        let Some(send) = node.send.as_ref().filter(|send| send.mode != Mode::Direct) else {
            return self.evaluate(node);
        };
        let kept =
            self.scope.session().kept.lock().entry((self.attempt, node.id.clone())).or_default().clone();
        let mut kept = kept.lock();
        let items = match &*kept {
            Some(items) => items.clone(),
            None if send.mode == Mode::Filter => {
                kept.insert(self.evaluate(node)?.and_then(|keys| bloom::pack(&keys))).clone()
            }
            None => kept.insert(self.evaluate(node)?).clone(),
        };
        drop(kept);
        let index = send.to.iter().position(|to| to == receiver);
        let is_theirs = |hash: u64| index == Some((hash % send.to.len().max(1) as u64) as usize);
        Ok(items.and_then(|items| match send.mode {
            Mode::Partition => Ok(items.into_iter().filter(|item| is_theirs(partition(item))).collect()),
            Mode::Shuffle => shuffled(items, is_theirs),
            _ => Ok(items),
        }))
    }

    /// [`Self::share`] for a receiver on this peer.
    pub fn result(&self, node: &Node, receiver: &str) -> Started<Result<Sequence>> {
        let started = Instant::now();
        let items = recurse(|| self.share(node, receiver))?;
        self.measure(node, items.as_ref().map_or(0, |items| items.len() as u64), 0, started);
        Ok(items)
    }

    /// Answers a pull, up to but not including its last frame.
    pub fn send(&self, node: &Node, receiver: &str, reach: &Reach, answer: &mut Answer) -> Started<()> {
        let started = Instant::now();
        let send = node.send.as_ref().ok_or_else(|| malformed("a node that sends nothing is pulled"))?;
        let reach = (!send.copy).then_some(reach);
        let (batch, nodes) = Default::default();
        let mut sender =
            Sender { answer, reach, batch, nodes, items: 0, limit: u64::MAX, flushed: started, spool: None };
        let outcome = if send.mode == Mode::Direct && !node.tentative && node.limit.is_none() {
            let evaluation = self.start(node)?;
            sender.answer.send(&Frame::Ready)?;
            evaluation.run(&mut sender)
        } else if send.mode == Mode::Direct && send.copy {
            // The plan may yet be refused, so nothing goes out until the node has finished.
            let (evaluation, engine) = (self.start(node)?, self.scope.engine());
            sender.spool = Some(Spool::new(engine.0.tuning.spill_bytes, engine.network().dir()));
            sender.limit = node.limit.unwrap_or(u64::MAX);
            let outcome = evaluation.run(&mut sender);
            let outcome = judge(node, sender.items, outcome)?;
            sender.answer.feed(&Frame::Ready)?;
            if let Some(spool) = sender.spool.take() {
                spool.replay(|message| sender.answer.feed_encoded(message))?;
            }
            outcome
        } else {
            let items = self.share(node, receiver)?;
            sender.answer.feed(&Frame::Ready)?;
            items.and_then(|items| items.into_iter().try_for_each(|item| sender.item(item)))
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

fn check_count(items: u64, limit: u64) -> Result<()> {
    match items > limit {
        true => Err(Error::new("XPDY0130", "a node of the plan has too many items to hold").fatal()),
        false => Ok(()),
    }
}

/// Equal grouping keys hash alike on every peer, whatever their types and however the peer was built.
fn hash(values: &[Atomic]) -> u64 {
    let mut hasher = flate2::Crc::new();
    for value in values {
        match (value.as_str(), value.as_f64().filter(|number| !number.is_nan())) {
            (Some(text), _) => hasher.update(text.as_bytes()),
            (_, Some(number)) => hasher.update(&(number as f32 + 0.0).to_le_bytes()),
            _ => {}
        }
    }
    u64::from(hasher.sum()).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32
}

fn values(key: &Sequence) -> Vec<Atomic> {
    let mut values = Vec::new();
    _ = key.atomize_with(|value| {
        values.push(value.clone());
        Ok(())
    });
    values
}

fn partition(item: &Item) -> u64 {
    hash(&values(&match item {
        Item::Array(row) => row.get(0).cloned().unwrap_or_default(),
        item => item.clone().into(),
    }))
}

/// The items of the rows that have a key of the receiver's.
fn shuffled(rows: Sequence, is_theirs: impl Fn(u64) -> bool) -> Result<Sequence> {
    let mut share = Vec::new();
    for row in rows {
        let members = if let Item::Array(row) = &row { row.get(0).zip(row.get(1)) } else { None };
        let Some((keys, items)) = members else {
            return Err(Error::axml("invalid-plan", "a shuffle takes arrays of two members: [keys, items]"));
        };
        if values(keys).chunks(1).any(|key| is_theirs(hash(key))) {
            share.extend(items.clone());
        }
    }
    Ok(share.into())
}

struct Collector {
    items: Vec<Item>,
    limit: u64,
}

impl Output for Collector {
    fn item(&mut self, item: Item) -> Result<()> {
        self.items.push(item);
        check_count(self.items.len() as u64, self.limit.min(MAX_HELD_ITEMS as u64))
    }
}

/// Writes a result into a stream, in batches. It blocks while the receiver is behind.
struct Sender<'a> {
    answer: &'a mut Answer,
    /// Set if nodes keep their identity. They then wait, with all after them, to be projected together.
    reach: Option<&'a Reach>,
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
        if self.batch.bytes() >= BATCH_BYTES || is_late && !self.batch.is_empty() {
            let frame = Frame::Items(std::mem::take(&mut self.batch).finish()?);
            match &mut self.spool {
                Some(spool) => spool.push(&self.answer.encode(&frame)?)?,
                None => self.answer.send(&frame)?,
            }
            self.flushed = Instant::now();
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        let batch = std::mem::take(&mut self.batch);
        if !batch.is_empty() {
            self.answer.feed(&Frame::Items(batch.finish()?))?;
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
        if self.reach.is_none() || self.nodes.is_empty() && item.as_atomic().is_some() {
            self.batch.push(item)?;
        } else {
            self.nodes.push(item);
        }
        self.added()
    }

    fn begin_element(&mut self) -> Result<bool> {
        if self.reach.is_none() {
            self.batch.begin_element();
        }
        Ok(self.reach.is_none())
    }

    fn sink(&mut self) -> &mut dyn Sink {
        self.batch.sink()
    }

    fn end_element(&mut self) -> Result<()> {
        self.batch.end_element();
        self.added()
    }
}
