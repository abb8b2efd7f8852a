//! The operator that runs another in parts, and calls for helpers once that has taken long enough.

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use axml_tree::Document;
use axml_xdm::{Item, Result, Sequence};

use super::crew::{Seat, THREADS};
use super::draft::{Draft, Drafter};
use super::schedule::{PART_TIME, Schedule, Turn, adapted};
use super::{Extent, Runs, left_undone, through};
use crate::ops::content::Content;
use crate::runtime::{Control, Cx, Each, Flow, Focus, Frame, Lent, Op, Pick, collect, emit_each, go, hold};

/// Fewer units are run in one part.
const FEW_UNITS: usize = 5;

pub struct Split {
    /// It divides, and neither traces nor updates.
    pub inner: Arc<dyn Op>,
    /// Its items may be new nodes, whose document order is the order in which they were made.
    pub makes_nodes: bool,
    /// It counts its items without visiting them.
    pub counts_at_once: bool,
    pub runs: Runs,
}

/// What the main run shares with its helpers.
struct Job<T, F> {
    inner: Arc<dyn Op>,
    extent: Extent,
    draft: F,
    schedule: Mutex<Schedule<T>>,
    control: Control,
}

/// Stops the helpers when the main run leaves the loop, however it does.
struct Dismissal<'a>(&'a Control);

impl Drop for Dismissal<'_> {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl<T: Send + 'static, F: Fn(&dyn Op, &Cx) -> Result<T> + Send + Sync + 'static> Job<T, F> {
    fn schedule(&self) -> MutexGuard<'_, Schedule<T>> {
        self.schedule.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hire(self: &Arc<Self>, cx: &Cx) {
        let Some(seat) = Seat::take() else { return };
        self.schedule().add_helper();
        // Two threads that count references to one document spend most of their time on that.
        let own = self.extent.document().map(Document::twin);
        let lend = |item: Lent| through(own.as_ref(), item);
        let (job, frame) = (self.clone(), cx.frame.snapshot(lend));
        let focus = cx.focus.map(|focus| (lend(focus.item), focus.position, focus.size));
        seat.start(cx.run.helper(self.control.clone(), lend), move |run| {
            let focus =
                focus.as_ref().map(|&(ref item, position, size)| Focus { item: item.into(), position, size });
            job.help(&Cx { run, frame: &Frame::from(frame), focus }, own.as_ref());
        });
    }

    fn help(&self, cx: &Cx, own: Option<&Document>) {
        let mut claim = self.schedule().claim();
        while let Some(units) = claim {
            cx.frame.leave_part(self.extent.part(units.clone(), own).into());
            let Ok(draft) = cx.tick().and_then(|()| (self.draft)(&*self.inner, cx)) else {
                return self.schedule().fail(&units);
            };
            let mut schedule = self.schedule();
            schedule.deliver(&units, draft);
            claim = schedule.claim();
        }
    }
}

impl Split {
    /// `None` also if an outer operator is being run in parts already, or no one could help.
    #[inline]
    fn own_extent(&self, cx: &Cx) -> Result<Option<Extent>> {
        if cx.frame.has_part() || cx.run.is_helper || *THREADS == 0 {
            Ok(None)
        } else {
            self.inner.extent(cx, self.runs)
        }
    }

    /// Gives `take` each part in turn: as a draft, or else as `None`, to have it run the inner operator.
    #[inline(never)]
    fn run<T: Send + 'static>(
        &self,
        cx: &Cx,
        extent: &Extent,
        draft: impl Fn(&dyn Op, &Cx) -> Result<T> + Send + Sync + 'static,
        take: &mut dyn FnMut(Option<T>) -> Result<Flow>,
    ) -> Result<Flow> {
        let (all, most) = (extent.units(), extent.most_units());
        let take_part = |units: Range<usize>, take: &mut dyn FnMut(Option<T>) -> Result<Flow>| {
            cx.frame.leave_part(extent.part(units, None).into());
            let flow = take(None);
            cx.frame.take_part();
            flow
        };
        if all < FEW_UNITS {
            return take_part(0..all, take);
        }
        let run_part =
            |units: Range<usize>, grain: &mut usize, take: &mut dyn FnMut(Option<T>) -> Result<Flow>| {
                let (start, length) = (Instant::now(), units.len());
                let flow = take_part(units, take);
                *grain = adapted(*grain, length, start.elapsed(), most);
                flow
            };
        let (start, mut done, mut grain) = (Instant::now(), 0, 1);
        while done == 0 || start.elapsed() < PART_TIME {
            let units = done..all.min(done + grain);
            done = units.end;
            go!(run_part(units, &mut grain, take));
            if done == all {
                return Ok(Flow::More);
            }
        }
        let (schedule, control) = (Schedule::new(done..all, grain).into(), Control::default());
        let job =
            Arc::new(Job { inner: self.inner.clone(), extent: extent.clone(), draft, schedule, control });
        let _dismissal = Dismissal(&job.control);
        loop {
            let mut schedule = job.schedule();
            let (turn, wants_helper) = (schedule.turn(grain), schedule.wants_helper(*THREADS));
            drop(schedule);
            if wants_helper {
                job.hire(cx);
            }
            match turn {
                Some(Turn::Do(units)) => go!(run_part(units, &mut grain, take)),
                Some(Turn::HandOn(draft)) => go!(cx.tick().and_then(|()| take(Some(draft)))),
                None => return Ok(Flow::More),
            }
        }
    }
}

impl Op for Split {
    fn eval(&self, cx: &Cx) -> Result<Sequence> {
        collect(self, cx)
    }

    fn streams(&self) -> bool {
        true
    }

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        let Some(extent) = &self.own_extent(cx)? else { return self.inner.each(cx, each) };
        let makes_nodes = self.makes_nodes;
        let draft = move |op: &dyn Op, cx: &Cx| {
            let mut draft = Draft::default();
            op.each(cx, &mut |item| match item {
                _ if makes_nodes && !matches!(item, Lent::Other(Item::Atomic(_))) => Err(left_undone()),
                _ => draft.push(item).map(|()| Flow::More),
            })?;
            Ok(draft)
        };
        self.run(cx, extent, draft, &mut |draft: Option<Draft>| match draft {
            Some(draft) => draft.held_through(extent.document()).each(each),
            None => self.inner.each(cx, each),
        })
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        let extent = if self.counts_at_once { None } else { self.own_extent(cx)? };
        let Some(extent) = &extent else { return self.inner.count(cx) };
        let mut total = 0;
        self.run(cx, extent, |op, cx| op.count(cx), &mut |count| {
            total += count.map_or_else(|| self.inner.count(cx), Ok)?;
            Ok(Flow::More)
        })?;
        Ok(total)
    }

    fn each_at(&self, cx: &Cx, pick: Pick, each: Each) -> Result<Option<Flow>> {
        self.inner.each_at(cx, pick, each)
    }

    fn exists(&self, cx: &Cx) -> Result<bool> {
        match self.runs {
            Runs::Once => Ok(self.each(cx, &mut |_| Ok(Flow::Stop))? == Flow::Stop),
            Runs::Often => self.inner.exists(cx),
        }
    }

    fn atoms(&self, cx: &Cx) -> Result<Sequence> {
        let Some(extent) = &self.own_extent(cx)? else { return self.inner.atoms(cx) };
        let mut all = Vec::new();
        self.run(cx, extent, |op, cx| op.atoms(cx), &mut |atoms| {
            atoms.map_or_else(|| self.inner.atoms(cx), Ok)?.move_to(&mut all);
            hold(all.len()).map(|()| Flow::More)
        })?;
        Ok(all.into())
    }

    fn emit(&self, cx: &Cx, content: &mut Content) -> Result<()> {
        if !content.takes_xml() {
            return if self.makes_nodes {
                self.inner.emit(cx, content)
            } else {
                emit_each(self, cx, content)
            };
        }
        let Some(extent) = &self.own_extent(cx)? else { return self.inner.emit(cx, content) };
        let place = content.place();
        let draft = move |op: &dyn Op, cx: &Cx| {
            let mut drafter = Drafter::new(&place);
            op.emit(cx, &mut Content::of_result(&mut drafter))?;
            drafter.finish()
        };
        let mut take = |draft: Option<Draft>| match draft {
            Some(draft) => draft.held_through(extent.document()).emit(content).map(|()| Flow::More),
            None => self.inner.emit(cx, content).map(|()| Flow::More),
        };
        self.run(cx, extent, draft, &mut take).map(drop)
    }

    fn divides(&self) -> bool {
        true
    }

    fn extent(&self, cx: &Cx, runs: Runs) -> Result<Option<Extent>> {
        self.inner.extent(cx, runs)
    }
}
