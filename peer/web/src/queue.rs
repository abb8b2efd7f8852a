//! Each host's waiting line. Guesses start only when no real request waits, and never take every place.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;

use crate::Web;
use crate::access::authority;
use crate::session::Job;

#[derive(Default)]
struct Line {
    needed: VecDeque<Arc<Job>>,
    guessed: VecDeque<Arc<Job>>,
    running: usize,
    guessing: usize,
}

impl Line {
    /// Gives a place to the next job, and tells whether it is a guess's place.
    fn admit(&mut self, places: usize) -> Option<(Arc<Job>, bool)> {
        while self.running < places {
            let (job, is_guess) = match self.needed.pop_front() {
                Some(job) => (job, false),
                None if self.guessing < places * 3 / 4 => (self.guessed.pop_front()?, true),
                None => return None,
            };
            if job.claim() {
                self.running += 1;
                self.guessing += usize::from(is_guess);
                return Some((job, is_guess));
            }
        }
        None
    }
}

pub struct Queues {
    places: usize,
    lines: Mutex<HashMap<String, Line>>,
}

impl Queues {
    pub fn new(places: usize) -> Self {
        Self { places: places.max(1), lines: Mutex::default() }
    }

    /// Frees a place, and passes it on if anything waits.
    fn pass_on(&self, host: &str, was_guess: bool) -> Option<(Arc<Job>, bool)> {
        let mut lines = self.lines.lock();
        let line = lines.get_mut(host)?;
        line.running -= 1;
        line.guessing -= usize::from(was_guess);
        let next = line.admit(self.places);
        if line.running == 0 {
            lines.remove(host);
        }
        next
    }
}

impl Web {
    /// A guess that turns out to be needed is queued again, and runs from whichever line comes first.
    pub(crate) fn enqueue(&self, job: Arc<Job>, is_guess: bool) {
        let (queues, host) = (&self.0.queues, authority(&job.request.url));
        let mut next = {
            let mut lines = queues.lines.lock();
            let line = lines.entry(host.clone()).or_default();
            if is_guess { &mut line.guessed } else { &mut line.needed }.push_back(job);
            line.admit(queues.places)
        };
        while let Some((job, is_guess)) = next {
            let (web, line, first) = (self.clone(), host.clone(), job.clone());
            let work = move || {
                let mut next = Some((first, is_guess));
                while let Some((job, is_guess)) = next {
                    job.run(&web);
                    next = web.0.queues.pass_on(&line, is_guess);
                }
            };
            let Err(error) = std::thread::Builder::new().name("web".into()).spawn(work) else { return };
            job.settle(Err(crate::failure(format!("no thread could be started: {error}"))));
            next = queues.pass_on(&host, is_guess);
        }
    }
}
