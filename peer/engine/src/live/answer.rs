//! A watched answer, with its latest changes. Readers take from it, so none can hold up a writer.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use axml_live::Bag;
use axml_net::PeerName;
use axml_xdm::Error;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::history::History;
use crate::errors::Fault;

/// The history kept for slow readers and for cursors.
const MAX_BATCHES: usize = 4096;
const MAX_BYTES: usize = 8 << 20;

/// Why an answer may be behind its sources.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "Result<PeerName, Fault>", into = "Result<PeerName, Fault>")]
pub enum Trouble {
    /// A source is unreachable.
    Away(PeerName),
    /// The query now raises an error.
    Failed(Error),
}

impl PartialEq for Trouble {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Away(a), Self::Away(b)) => a == b,
            (Self::Failed(a), Self::Failed(b)) => (a.code(), a.message()) == (b.code(), b.message()),
            _ => false,
        }
    }
}

impl From<Result<PeerName, Fault>> for Trouble {
    fn from(sent: Result<PeerName, Fault>) -> Self {
        sent.map_or_else(|fault| Self::Failed(fault.into()), Self::Away)
    }
}

impl From<Trouble> for Result<PeerName, Fault> {
    fn from(trouble: Trouble) -> Self {
        match trouble {
            Trouble::Away(peer) => Ok(peer),
            Trouble::Failed(error) => Err(error.into()),
        }
    }
}

/// The place after one batch of one watch.
pub struct Cursor {
    pub watch: u64,
    pub batch: u64,
    /// The answer has had no item so far, so it has no file.
    pub is_empty: bool,
}

impl Cursor {
    const EMPTY: &str = "-0";

    pub fn read(text: &str) -> Option<Self> {
        let (watch, rest) = text.split_once('-')?;
        let bare = rest.strip_suffix(Self::EMPTY);
        let batch = bare.unwrap_or(rest).parse().ok()?;
        Some(Self { watch: u64::from_str_radix(watch, 16).ok()?, batch, is_empty: bare.is_some() })
    }

    fn text(&self) -> String {
        format!("{:016x}-{}{}", self.watch, self.batch, if self.is_empty { Self::EMPTY } else { "" })
    }
}

/// What a reader of a watch is told.
#[derive(Clone, Debug)]
pub enum Event {
    /// The answer so far is void, and the next batch is the whole of the new one.
    Reset,
    /// Items to add and to remove, and the cursor that resumes after them. It ends any trouble.
    Batch(Arc<Bag>, String),
    /// It holds until the next batch.
    Trouble(Trouble),
}

/// How far a reader has come.
#[derive(Default)]
pub struct Position {
    /// The number of the last batch that it has.
    pub batch: Option<u64>,
    /// It has items from some other watch, or from too long ago.
    is_lost: bool,
    /// Which items those are, if that is known.
    pub had: Option<Bag>,
    troubles: Vec<Trouble>,
}

impl Position {
    /// Before the first answer, so that an item which comes and goes before the first reading is seen.
    pub fn start() -> Self {
        Self { batch: Some(0), ..Self::default() }
    }

    pub fn lost() -> Self {
        Self { is_lost: true, ..Self::default() }
    }

    /// Those that held when it last read.
    pub fn troubles(&self) -> &[Trouble] {
        &self.troubles
    }

    pub fn has_read(&self) -> bool {
        self.batch.is_some_and(|batch| batch > 0)
    }
}

#[derive(Default)]
struct State {
    rows: Bag,
    /// The number of the last batch. It is 0 until there is an answer.
    batch: u64,
    /// The number of the first batch with an item.
    filled: Option<u64>,
    history: VecDeque<(Arc<Bag>, usize)>,
    file: Option<History>,
    bytes: usize,
    troubles: Vec<Trouble>,
    readers: HashMap<u64, Box<dyn Fn() + Send>>,
}

impl State {
    /// Writes the latest batch. If that fails, a cursor lasts only as long as the watch.
    fn record(&mut self, change: &Bag) {
        let Some(file) = self.file.as_mut().filter(|_| self.filled.is_some()) else { return };
        let wanted = if file.has_room() { self.history.len().saturating_sub(1) } else { 0 };
        let recent: Vec<_> = self.history.range(wanted..).map(|(rows, _)| &**rows).collect();
        if file.add(self.batch, change, &self.rows, &recent).is_err() {
            self.file.take().into_iter().for_each(History::remove);
        }
    }
}

pub struct Answer(Mutex<State>);

impl Answer {
    pub fn new(file: Option<History>) -> Self {
        Self(Mutex::new(State { file, ..State::default() }))
    }

    /// Removes its file.
    pub fn forget(&self) {
        self.0.lock().file.take().into_iter().for_each(History::remove);
    }

    /// Takes the whole of a new answer, and publishes how it differs.
    pub fn replace(&self, mut rows: Bag, troubles: Vec<Trouble>) {
        rows.subtract(&self.0.lock().rows);
        self.change(rows, troubles);
    }

    pub fn change(&self, change: Bag, troubles: Vec<Trouble>) {
        let state = &mut *self.0.lock();
        if change.is_empty() && state.batch > 0 && state.troubles == troubles {
            return;
        }
        change.iter().for_each(|(row, count)| state.rows.add(row.clone(), count));
        let bytes = change.byte_size();
        // A difference has the capacity of the rows that cancelled in it, which the history does not count.
        let change = Arc::new(match bytes <= MAX_BYTES {
            true => change.iter().map(|(row, count)| (row.clone(), count)).collect(),
            false => change,
        });
        state.history.push_back((change.clone(), bytes));
        (state.batch, state.bytes, state.troubles) = (state.batch + 1, state.bytes + bytes, troubles);
        while state.history.len() > MAX_BATCHES || state.bytes > MAX_BYTES {
            state.bytes -= state.history.pop_front().map_or(0, |(_, bytes)| bytes);
        }
        state.filled = state.filled.or((!change.is_empty()).then_some(state.batch));
        state.record(&change);
        state.readers.values().for_each(|alert| alert());
    }

    /// Keeps the last answer, and says why.
    pub fn hold(&self, troubles: Vec<Trouble>) {
        let mut state = self.0.lock();
        state.troubles = troubles;
        state.readers.values().for_each(|alert| alert());
    }

    /// `alert` is called whenever there may be something to [`Self::read`].
    pub fn attach(&self, reader: u64, alert: Box<dyn Fn() + Send>) {
        alert();
        self.0.lock().readers.insert(reader, alert);
    }

    pub fn detach(&self, reader: u64) {
        self.0.lock().readers.remove(&reader);
    }

    /// All that follows a position, which moves on. `watch` goes into the cursors.
    pub fn read(&self, watch: u64, position: &mut Position) -> Vec<Event> {
        let (state, mut events) = (self.0.lock(), Vec::new());
        let batch = |rows, batch: u64| {
            Event::Batch(
                rows,
                Cursor { watch, batch, is_empty: state.filled.is_none_or(|first| batch < first) }.text(),
            )
        };
        let behind = position.batch.and_then(|had| state.batch.checked_sub(had));
        match behind.and_then(|behind| state.history.len().checked_sub(behind as usize)) {
            _ if state.batch == 0 => {}
            Some(first) => {
                let numbers = position.batch.unwrap_or(0) + 1..;
                events.extend(
                    state.history.range(first..).zip(numbers).map(|((rows, _), at)| batch(rows.clone(), at)),
                );
            }
            None => {
                let mut rows = state.rows.clone();
                match &position.had {
                    Some(had) => rows.subtract(had),
                    None => events.extend((position.is_lost || position.has_read()).then_some(Event::Reset)),
                }
                events.push(batch(Arc::new(rows), state.batch));
            }
        }
        if !events.is_empty() {
            *position = Position { batch: Some(state.batch), ..Position::default() };
        }
        let untold = state.troubles.iter().filter(|trouble| !position.troubles.contains(trouble));
        events.extend(untold.cloned().map(Event::Trouble));
        position.troubles.clone_from(&state.troubles);
        events
    }
}

#[cfg(test)]
mod tests {
    use axml_xquery::Output;

    use super::*;
    use crate::live::tests::bag_of;

    fn change(answer: &Answer, number: usize, count: i64) {
        let mut bag = Bag::default();
        let mut rows = axml_live::Collector { bag: &mut bag, shape: axml_live::Shape::Items, count };
        rows.item(axml_xdm::Atomic::Integer(number as i64).into()).unwrap();
        answer.change(bag, Vec::new());
    }

    #[test]
    fn a_reader_that_falls_behind_the_history_is_reset() {
        let (answer, mut position) = (Answer::new(None), Position::start());
        let add = |number| change(&answer, number, 1);
        add(0);
        assert!(matches!(answer.read(1, &mut position)[..], [Event::Batch(..)]));
        (1..=MAX_BATCHES).for_each(add);
        assert_eq!(answer.read(1, &mut position).len(), MAX_BATCHES);
        (0..=MAX_BATCHES).for_each(add);
        let events = answer.read(1, &mut position);
        assert!(
            matches!(&events[..], [Event::Reset, Event::Batch(all, _)] if all.iter().count() == MAX_BATCHES + 1)
        );
        assert!(matches!(answer.read(1, &mut Position::start())[..], [Event::Batch(..)]));
    }

    #[test]
    fn the_history_holds_eight_mebibytes() {
        for (excess, is_reset) in [(0, false), (1, true)] {
            let (answer, mut position) = (Answer::new(None), Position::start());
            change(&answer, 0, 1);
            answer.read(1, &mut position);
            [7 << 20, (1 << 20) + excess]
                .into_iter()
                .for_each(|bytes| answer.change(bag_of(bytes), Vec::new()));
            assert_eq!(matches!(answer.read(1, &mut position)[0], Event::Reset), is_reset);
        }
    }

    #[test]
    fn a_late_first_reading_has_what_came_and_went() {
        let answer = Answer::new(None);
        [(1, 1), (1, -1), (2, 1)].into_iter().for_each(|(number, count)| change(&answer, number, count));
        assert_eq!(answer.read(1, &mut Position::start()).len(), 3);
        assert_eq!(answer.read(1, &mut Position::default()).len(), 1);
    }
}
