//! Who does which part of a loop.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

/// How long a part should take: far more than it costs to start one, and far less than a user notices.
pub const PART_TIME: Duration = Duration::from_micros(50);
/// The parts that helpers leave to the main run before their own, so that theirs are ready in time.
const LEAD: usize = 2;
/// The most drafts that wait for each helper.
const DRAFTS: usize = 8;
/// After so many failures, the loop is taken to be one that helpers cannot do.
const FAILURES: usize = 4;

/// What the main run does next.
#[derive(Debug, PartialEq)]
pub enum Turn<T> {
    Do(Range<usize>),
    HandOn(T),
}

pub struct Schedule<T> {
    /// The units that the main run has not reached.
    rest: Range<usize>,
    /// The units in a part.
    grain: usize,
    /// What helpers have taken, in order, with each draft that is ready.
    claims: VecDeque<(Range<usize>, Option<T>)>,
    helpers: usize,
    failures: usize,
    /// Where the latest part that a helper failed at ends. The main run may by then have made what it lacked.
    failed_until: usize,
}

/// The next size of part, after `units` took so long.
pub fn adapted(grain: usize, units: usize, took: Duration, most: usize) -> usize {
    let fitting = units as u128 * PART_TIME.as_nanos() / took.as_nanos().max(1);
    (fitting.min(grain as u128 * 4) as usize).max(grain / 2).clamp(1, most)
}

impl<T> Schedule<T> {
    pub fn new(rest: Range<usize>, grain: usize) -> Self {
        Self { rest, grain, claims: VecDeque::new(), helpers: 0, failures: 0, failed_until: 0 }
    }

    pub fn turn(&mut self, grain: usize) -> Option<Turn<T>> {
        self.grain = grain;
        let start = self.rest.start;
        let (units, draft) =
            self.claims.pop_front_if(|(units, _)| units.start == start).unwrap_or_else(|| {
                let limit = self.claims.front().map_or(self.rest.end, |(units, _)| units.start);
                (start..limit.min(start + grain), None)
            });
        self.rest.start = units.end;
        (!units.is_empty()).then(|| draft.map_or(Turn::Do(units), Turn::HandOn))
    }

    /// The first unit that a helper should take.
    fn opening(&self) -> usize {
        let frontier = self.claims.back().map_or(self.rest.start, |(units, _)| units.end);
        let claimed: usize = self.claims.iter().map(|(units, _)| units.len()).sum();
        frontier.max(self.rest.start + claimed + LEAD * self.grain)
    }

    /// Whether one more helper, of at most so many, would find work.
    pub fn wants_helper(&self, most: usize) -> bool {
        self.helpers < most
            && self.failures < FAILURES
            && self.failed_until <= self.rest.start
            && self.claims.len() <= DRAFTS * self.helpers.max(1) / 2
            && self.opening() + self.grain * self.helpers < self.rest.end
    }

    pub fn add_helper(&mut self) {
        self.helpers += 1;
    }

    /// The next part for a helper, which must leave if there is none.
    pub fn claim(&mut self) -> Option<Range<usize>> {
        let start = self.opening();
        if start >= self.rest.end || self.claims.len() >= DRAFTS * self.helpers {
            self.helpers -= 1;
            return None;
        }
        let units = start..self.rest.end.min(start + self.grain);
        self.claims.push_back((units.clone(), None));
        Some(units)
    }

    /// Takes a helper's draft, unless the main run has done the part meanwhile.
    pub fn deliver(&mut self, units: &Range<usize>, draft: T) {
        if let Some((_, place)) = self.claims.iter_mut().find(|(claimed, _)| claimed == units) {
            *place = Some(draft);
        }
    }

    /// Notes that a helper failed at a part, and left.
    pub fn fail(&mut self, units: &Range<usize>) {
        (self.helpers, self.failures, self.failed_until) = (self.helpers - 1, self.failures + 1, units.end);
    }
}

#[cfg(test)]
#[test]
fn the_main_run_meets_every_unit_once_and_in_order_whatever_helpers_do() {
    let mut handed_on = 0;
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let all = 0..random.usize(..400);
        let (mut schedule, mut working, mut met) = (Schedule::new(all.clone(), 1), Vec::new(), Vec::new());
        loop {
            if schedule.wants_helper(3) {
                schedule.add_helper();
                working.extend(schedule.claim());
            }
            if !working.is_empty() && random.bool() {
                let units = working.swap_remove(random.usize(..working.len()));
                if random.u8(..20) == 0 {
                    schedule.fail(&units);
                } else {
                    schedule.deliver(&units, units.clone());
                    working.extend(schedule.claim());
                }
                continue;
            }
            match schedule.turn(random.usize(1..9)) {
                Some(Turn::Do(units)) => met.extend(units),
                Some(Turn::HandOn(units)) => {
                    handed_on += 1;
                    met.extend(units);
                }
                None => break,
            }
        }
        assert_eq!(met, Vec::from_iter(all), "seed {seed}");
    }
    assert!(handed_on > 1000, "only {handed_on} drafts were used");
}
