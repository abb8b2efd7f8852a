//! `source[key op probe]` in a loop that changes only the probe: the keys go in a table once.

use std::borrow::Cow;
use std::mem::take;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use axml_syntax::Span;
use axml_xdm::{Atomic, Comparison, Result, Sequence, StaticContext};

use super::keys::{Keys, Row};
use super::{At, streaming};
use crate::parallel::Runs;
use crate::runtime::{BoxOp, Cache, Cx, Each, Flow, Lent, Op, go};
use crate::spill::{Block, Index, Meter};

const EARLY_PER_PAGE: Duration = Duration::from_nanos(500);
/// An argument of no more items is always scanned.
const FEW_ITEMS: usize = 16;

pub struct Join {
    pub source: BoxOp,
    pub key: BoxOp,
    /// The cells of the loop over the source's items.
    pub key_cells: Vec<usize>,
    pub op: Comparison,
    /// `=` rather than `eq`.
    pub general: bool,
    pub probe: BoxOp,
    /// The same result with no table, and for how many probes that is the better way.
    pub at_first: Option<(BoxOp, usize)>,
    pub cache: Cache,
    /// The source is an argument, and the table serves for as long as calls pass the same sequence.
    pub follows_source: bool,
    pub statics: Arc<StaticContext>,
    pub span: Span,
}

#[derive(Default)]
struct State {
    probes: AtomicUsize,
    deadline: OnceLock<Instant>,
    table: OnceLock<Table>,
}

struct Table {
    items: Sequence,
    keys: Keys,
    one_key_per_row: bool,
    /// Holds everything instead, if the table has outgrown memory.
    on_disk: Option<Box<Index>>,
}

impl Join {
    /// Hands over an operand's values in the form in which a general comparison gives the same answer.
    fn values(&self, op: &BoxOp, cx: &Cx, mut each: impl FnMut(Atomic) -> Result<()>) -> Result<()> {
        if self.general {
            return op.each(cx, &mut |item| item.atomize(&mut each).map(|()| Flow::More)).map(drop);
        }
        match op.atom(cx)? {
            Some(Atomic::Untyped(text)) => each(Atomic::String(text)),
            value => value.map_or(Ok(()), each),
        }
    }

    fn build(&self, cx: &Cx) -> Result<Table> {
        cx.frame.clear(&self.key_cells);
        let (mut items, mut entries, mut meter) = (Vec::new(), Vec::new(), Meter::new(cx));
        let mut on_disk = None::<Box<Index>>;
        self.source.each(cx, &mut |item| {
            cx.tick()?;
            self.values(&self.key, &cx.at(item, 1, 1), |key| {
                meter.add_key(Some(&key));
                entries.push((key, items.len() as Row));
                axml_xdm::hold(entries.len())
            })?;
            let item = item.to_item();
            meter.add_item(&item);
            items.push(item);
            if meter.is_full(items.len().max(entries.len()))? {
                let index = on_disk.take().map_or_else(|| Index::new(cx).map(Box::new), Ok)?;
                on_disk.insert(index).extend(take(&mut items), take(&mut entries))?;
                meter.empty();
            }
            Ok(Flow::More)
        })?;
        if let Some(index) = &mut on_disk {
            index.extend(take(&mut items), take(&mut entries))?;
        }
        let keys = Keys::new(entries);
        Ok(Table { items: items.into(), one_key_per_row: keys.has_one_per_row(), keys, on_disk })
    }

    /// The items on disk that match, in order.
    #[cold]
    fn probe_disk(&self, cx: &Cx, index: &Index, enough: usize) -> Result<Vec<Block>> {
        let mut found = Vec::new();
        self.values(&self.probe, cx, |probe| {
            index.find(cx, (self.op, &probe), &self.statics, enough, &mut found)
        })?;
        found.sort_unstable();
        found.dedup();
        Ok(found)
    }

    /// Whether to answer with no table: for the first probes, and then for a fraction of the time
    /// that a table of so large a source would take to build.
    fn is_early(&self, cx: &Cx, state: &State, probes: usize) -> bool {
        let deadline = || {
            let extent = self.cache.lasting.then(|| self.source.extent(cx, Runs::Once).ok()?).flatten();
            Instant::now() + EARLY_PER_PAGE * extent.map_or(0, |extent| extent.units() as u32)
        };
        state.probes.fetch_add(1, Relaxed) < probes || *state.deadline.get_or_init(deadline) > Instant::now()
    }

    fn with_table<T>(
        &self,
        cx: &Cx,
        work: impl FnOnce(std::result::Result<&Table, &BoxOp>) -> Result<T>,
    ) -> Result<T> {
        let read = |state: &State| match (state.table.get(), &self.at_first) {
            (Some(table), _) => work(Ok(table)),
            (None, Some((direct, probes))) if self.is_early(cx, state, *probes) => work(Err(direct)),
            (None, _) => {
                self.cache.may_fill(cx)?;
                let table = self.build(cx)?;
                work(Ok(state.table.get_or_init(|| table)))
            }
        };
        match self.follows_source {
            true => self.state_of_source(cx).and_then(|state| read(&state)),
            false => self.cache.with(cx, || Ok(State::default()), read),
        }
        .at(&self.span)
    }

    fn state_of_source(&self, cx: &Cx) -> Result<Arc<State>> {
        let source = self.source.eval(cx)?;
        let Some(items) = source.as_slice().filter(|items| items.len() > FEW_ITEMS) else {
            return Ok(Arc::default());
        };
        // Holding the sequence keeps its address its own.
        let follow = |latest: &Mutex<(Sequence, Arc<State>)>| {
            let mut latest = latest.lock().unwrap_or_else(PoisonError::into_inner);
            if !latest.0.as_slice().is_some_and(|known| std::ptr::eq(known, items)) {
                *latest = (source.clone(), Arc::default());
            }
            Ok(latest.1.clone())
        };
        self.cache.with(cx, || Ok(Mutex::default()), follow)
    }

    /// The rows that match, and whether each is sure to be listed once.
    fn probe<'a>(&self, cx: &Cx, table: &'a Table, enough: usize) -> Result<(Cow<'a, [Row]>, bool)> {
        let (mut rows, mut distinct) = (Cow::<[Row]>::default(), table.one_key_per_row);
        if !table.items.is_empty() {
            self.values(&self.probe, cx, |probe| {
                let found = table.keys.rows(cx, self.op, &probe, &self.statics, enough)?;
                if rows.is_empty() {
                    rows = found;
                } else if !found.is_empty() {
                    rows.to_mut().extend_from_slice(&found);
                    distinct = rows.len() > 2 * table.items.len();
                    if distinct {
                        tidy(&mut rows);
                    }
                }
                Ok(())
            })?;
        }
        Ok((rows, distinct))
    }
}

fn tidy(rows: &mut Cow<[Row]>) {
    if !rows.is_sorted_by(|a, b| a < b) {
        let rows = rows.to_mut();
        rows.sort_unstable();
        rows.dedup();
    }
}

impl Op for Join {
    streaming!();

    fn each(&self, cx: &Cx, each: Each) -> Result<Flow> {
        self.with_table(cx, |table| {
            let table = match table {
                Ok(Table { on_disk: Some(index), .. }) => {
                    for block in self.probe_disk(cx, index, usize::MAX)? {
                        go!(Lent::each_of(&index.item(block)?, each));
                    }
                    return Ok(Flow::More);
                }
                Ok(table) => table,
                Err(direct) => return direct.each(cx, each),
            };
            let (mut rows, _) = self.probe(cx, table, usize::MAX)?;
            tidy(&mut rows);
            for item in rows.iter().filter_map(|&row| table.items.iter().nth(row as usize)) {
                go!(each(Lent::from(&*item)));
            }
            Ok(Flow::More)
        })
    }

    fn count(&self, cx: &Cx) -> Result<usize> {
        self.with_table(cx, |table| match table {
            Err(direct) => direct.count(cx),
            Ok(Table { on_disk: Some(index), .. }) => Ok(self.probe_disk(cx, index, usize::MAX)?.len()),
            Ok(table) => {
                let (mut rows, distinct) = self.probe(cx, table, usize::MAX)?;
                if !distinct {
                    tidy(&mut rows);
                }
                Ok(rows.len())
            }
        })
    }

    fn exists(&self, cx: &Cx) -> Result<bool> {
        self.with_table(cx, |table| match table {
            Err(direct) => direct.exists(cx),
            Ok(Table { on_disk: Some(index), .. }) => Ok(!self.probe_disk(cx, index, 1)?.is_empty()),
            Ok(table) => Ok(!self.probe(cx, table, 1)?.0.is_empty()),
        })
    }
}
