//! Overlaps a query's calls, though evaluation is sequential.
//!
//! When the real run must wait for a call, a scout evaluates the query again. To the scout an
//! unanswered call is an error that loops and `let`s step over, so it reaches, and starts, every
//! call whose arguments are already known. A speculating scout is handed guessed answers, and so
//! reaches further. A scout's result is dropped: nothing that it sees can reach the real one.

mod rewrite;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use axml_functions::{Call, Need};
use axml_xdm::{Error, Result, Sequence, ns};
pub use rewrite::prepare;

use crate::runtime::{Flow, Program, Run};

/// What stands for the answer to a call that is under way.
#[cold]
pub fn unanswered() -> Error {
    Error::axml("unanswered", "a call has not been answered yet").fatal()
}

pub fn is_unanswered(error: &Error) -> bool {
    error.code().is(ns::AXML, "unanswered")
}

/// Lets a scout's loop go on past the turns that wait for a call.
pub struct Patience {
    steps_over: bool,
    waiting: Option<Error>,
}

impl Patience {
    #[inline]
    pub fn new(steps_over: bool) -> Self {
        Self { steps_over, waiting: None }
    }

    #[inline]
    pub fn turn(&mut self, outcome: Result<Flow>) -> Result<Flow> {
        match outcome {
            Err(error) if self.steps_over && is_unanswered(&error) => {
                self.waiting = Some(error);
                Ok(Flow::More)
            }
            other => other,
        }
    }

    /// The loop as a whole waits if any turn did.
    #[inline]
    pub fn end(self, outcome: Result<Flow>) -> Result<Flow> {
        self.waiting.map_or(outcome, Err)
    }
}

/// Spaces out the scouts of one run, so that their work stays linear in the number of calls.
#[derive(Default)]
pub struct Pace {
    /// Waits to let pass before the next scout.
    rest: AtomicUsize,
}

/// A scout that met `n` calls is followed by a rest of `n / CALLS_PER_REST` waits.
const CALLS_PER_REST: usize = 64;

/// The answer to a call, in the real run or in a scout.
pub fn answer(run: &Run, call: &Call) -> Result<Sequence> {
    run.count_call();
    if run.need != Need::Now {
        return run.host.poll(call, run.need)?.ok_or_else(unanswered);
    }
    loop {
        if let Some(value) = run.host.poll(call, Need::Now)? {
            return Ok(value);
        }
        let rest = match (run.pace.rest.load(Relaxed), run.program.scout()) {
            (0, Some(program)) => {
                let needs =
                    [Need::Soon, Need::Guess].into_iter().take(1 + usize::from(run.host.speculates()));
                needs.map(|need| scout(run, program, need)).sum::<usize>() / CALLS_PER_REST
            }
            (rest, _) => rest.saturating_sub(1),
        };
        run.pace.rest.store(rest, Relaxed);
        run.host.wait()?;
        run.control.check()?;
    }
}

/// Gives the number of calls met.
fn scout(real: &Run, program: &Arc<Program>, need: Need) -> usize {
    let run = real.scout(program, need);
    // Any error is the real run's to meet, if it gets there.
    let _ = run.enter(&program.main, |op, cx| op.each(cx, &mut |_| Ok(Flow::More)));
    run.calls()
}
