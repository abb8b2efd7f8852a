//! Input channels into running plans: each node that reads one has a window on its events, in memory.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use axml_documents::{FullName, Space};
use axml_live::{Bag, Row};
use axml_plan::Input;
use axml_tree::{ELEMENTS, Node};
use axml_xdm::{Error, Item, Result};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::answer::Trouble;
use super::batch::Batch;
use super::events::Window;
use super::link::{Outlet, Update};
use crate::Engine;

/// The most that the events of one window may take.
const MAX_BYTES: usize = 256 << 20;
/// Events whose times are up within this of each other may leave together.
const TICK: Duration = Duration::from_millis(20);
const LONGEST: Duration = Duration::from_secs(366 * 86_400);

/// The windows on each channel.
pub type Inflows = Mutex<HashMap<String, Vec<Weak<Inflow>>>>;

/// The size of a window, and how it moves.
#[derive(Clone, Copy)]
pub struct Shape {
    keep: usize,
    within: Option<Duration>,
    tumbling: bool,
}

impl Shape {
    pub fn of(Input { channel, keep, within, tumbling }: &Input) -> Result<Self> {
        let unfit = |cause| Error::axml("invalid-plan", format!("the input {channel} {cause}"));
        let within = within.as_deref().map(axml_active::duration).transpose()?;
        if keep.is_none() && within.is_none() {
            return Err(unfit("has no window").with_hint(
                "give it keep=\"N\" or within=\"10m\"; to keep every event, append them to a document",
            ));
        } else if *keep == Some(0) || within.is_some_and(|time| !(TICK..=LONGEST).contains(&time)) {
            return Err(unfit("needs a window of at least one event, and of 20ms to 366d"));
        }
        Ok(Self { keep: keep.unwrap_or(usize::MAX), within, tumbling: *tumbling })
    }
}

#[derive(Default)]
struct Events {
    /// In order of arrival. Those of a tumbling window are not shown yet.
    open: VecDeque<(Row, Instant)>,
    bytes: usize,
    /// The last tumbling window to close.
    shown: Bag,
}

impl Events {
    /// Takes out the oldest events, and counts each in `change`.
    fn take(&mut self, number: usize, count: i64, change: &mut Bag) {
        for (row, _) in self.open.drain(..number) {
            self.bytes -= row.byte_size();
            change.add(row, count);
        }
    }

    /// Shows the open events in place of the last window's.
    fn tumble(&mut self) -> Bag {
        let mut change = Bag::default();
        self.take(self.open.len(), 1, &mut change);
        let before = std::mem::replace(&mut self.shown, change.clone());
        change.subtract(&before);
        change
    }
}

pub struct Inflow {
    shape: Shape,
    events: Mutex<Events>,
    arrived: Notify,
    outlet: Outlet,
}

impl Inflow {
    fn send(&self, change: Bag) {
        if !change.is_empty() {
            (self.outlet)(Update::Change([(0, change)].into()));
        }
    }

    fn has_room(&self, rows: &[Row]) -> bool {
        let events = self.events.lock();
        let gone = (events.open.len() + rows.len()).saturating_sub(self.shape.keep);
        let sizes = || events.open.iter().map(|(row, _)| row).chain(rows).map(Row::byte_size);
        events.bytes + rows.iter().map(Row::byte_size).sum::<usize>() - sizes().take(gone).sum::<usize>()
            <= MAX_BYTES
    }

    /// More events than the window holds go in several steps, so that the plan sees each.
    fn add(&self, mut rows: &[Row]) {
        let (mut events, Shape { keep, tumbling, .. }, now) =
            (self.events.lock(), self.shape, Instant::now());
        while !rows.is_empty() {
            let step;
            (step, rows) =
                rows.split_at(rows.len().min(if tumbling { keep - events.open.len() } else { keep }));
            events.open.extend(step.iter().map(|row| (row.clone(), now)));
            events.bytes += step.iter().map(Row::byte_size).sum::<usize>();
            if !tumbling {
                let (mut change, excess) = (
                    step.iter().map(|row| (row.clone(), 1)).collect(),
                    events.open.len().saturating_sub(keep),
                );
                events.take(excess, -1, &mut change);
                self.send(change);
            } else if events.open.len() == keep {
                self.send(events.tumble());
            }
        }
        self.arrived.notify_one();
    }

    /// Closes a tumbling window, or takes out of a sliding one the events whose time is up.
    fn advance(&self, within: Duration) {
        let (mut events, mut change, now) = (self.events.lock(), Bag::default(), Instant::now());
        if self.shape.tumbling {
            change = events.tumble();
        } else {
            let old = events.open.partition_point(|(_, came)| *came + within <= now);
            events.take(old, -1, &mut change);
        }
        self.send(change);
    }
}

/// Takes a window off its channel when dropped.
struct Listening(Engine, String, Arc<Inflow>);

impl Drop for Listening {
    fn drop(&mut self) {
        let mut inflows = self.0.live().inflows.lock();
        let windows = inflows.entry(self.1.clone()).or_default();
        windows.retain(|window| window.as_ptr() != Arc::as_ptr(&self.2));
        if windows.is_empty() {
            inflows.remove(&self.1);
        }
    }
}

/// Keeps one window, and tells of each change to it.
pub async fn serve(engine: Engine, input: Input, outlet: Outlet) {
    let shape = match Shape::of(&input) {
        Ok(shape) => shape,
        Err(error) => return outlet(Update::Troubled(vec![Trouble::Failed(error)])),
    };
    let inflow = Arc::new(Inflow { shape, events: Mutex::default(), arrived: Notify::new(), outlet });
    {
        // Whoever learns that the plan has begun finds it listening, and no event overtakes that.
        let mut inflows = engine.live().inflows.lock();
        (inflow.outlet)(Update::First(Default::default()));
        inflows.entry(input.channel.clone()).or_default().push(Arc::downgrade(&inflow));
    }
    let _listening = Listening(engine.clone(), input.channel, inflow.clone());
    let Some(within) = shape.within else { return std::future::pending().await };
    let mut last = Instant::now();
    loop {
        let oldest = inflow.events.lock().open.front().map(|(_, came)| *came);
        last = match oldest {
            _ if shape.tumbling => last + within,
            Some(came) => (came + within).max(last + TICK),
            None => {
                inflow.arrived.notified().await;
                continue;
            }
        };
        tokio::time::sleep_until(last).await;
        let inflow = inflow.clone();
        engine.live().light.run(move || inflow.advance(within)).await;
    }
}

impl Engine {
    /// Hands the child elements of `batch` to every node on this peer that has an input of this name, and
    /// says how many events that was. They are not stored.
    pub fn post(&self, channel: &str, batch: &Node) -> Result<usize> {
        if self
            .documents()
            .rights()
            .restricts(Space::Document, &FullName::new(channel, self.network().name()))
        {
            let message =
                format!("the name {channel} is restricted, and any member's plan may read a channel");
            return Err(Error::axml("refused", message));
        }
        let Batch { parent, length } = Batch::admit(batch, Window::default(), None)?;
        let mut rows = Vec::with_capacity(length);
        for event in parent.doc.children(parent.id, &ELEMENTS) {
            rows.extend(axml_live::Shape::Carried.rows(&Item::from(parent.at(event)))?);
        }
        let windows = self.live().inflows.lock().get(channel).cloned().unwrap_or_default();
        let windows: Vec<_> = windows.iter().filter_map(Weak::upgrade).collect();
        if windows.is_empty() {
            let message = format!("no running plan has an input {channel:?} on {}", self.network().name());
            return Err(Error::new("FODC0002", message).with_hint("start one with `axml watch -f PLAN`"));
        } else if !windows.iter().all(|window| window.has_room(&rows)) {
            let message =
                format!("a window on {channel} would hold over 256 MiB, so no event of this batch is taken");
            return Err(
                Error::axml("limit", message).with_hint("give the input a smaller `keep` or `within`")
            );
        }
        windows.iter().for_each(|window| window.add(&rows));
        Ok(length)
    }
}

#[test]
fn a_window_takes_events_up_to_its_limit_and_counts_those_that_leave() {
    let row = |bytes| super::tests::bag_of(bytes).iter().next().unwrap().0.clone();
    let (shape, outlet) = (Shape { keep: 256, within: None, tumbling: false }, Arc::new(drop));
    let inflow = Inflow { shape, events: Mutex::default(), arrived: Notify::new(), outlet };
    let (fitting, larger) = ([row(1 << 20)], [row((1 << 20) + 1)]);
    for count in [255, 1] {
        inflow.add(&vec![fitting[0].clone(); count]);
        assert!(inflow.has_room(&fitting) && !inflow.has_room(&larger));
    }
}
