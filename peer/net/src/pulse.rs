//! A link's signs of life, and the watch that gives up on a silent one.

use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};

/// Silence is counted in ticks, so that a pause of this process is not blamed on the other.
const TICK: Duration = Duration::from_millis(250);
const PROBE_WHEN_AWAITED: u32 = 3;
const PROBE_WHEN_IDLE: u32 = 120;
/// How long a probe may go unanswered. Beyond this machine it may queue behind a long answer on a
/// slow line, and on an idle link behind what is relayed for others.
const GIVE_UP_NEARBY: u32 = 12;
const GIVE_UP_IN_DOUBT: u32 = 20;
const GIVE_UP_WHEN_AWAITED: u32 = 40;
const GIVE_UP_WHEN_IDLE: u32 = 80;
/// A link that nobody waits on is looked at once in this many ticks.
const DOZE: u32 = 20;
/// The ticks at which a new link is timed. One sample is not enough: a peer that has just started is busy.
const MEASURE_AT: [u32; 3] = [0, 1, 4];

#[derive(Default)]
pub(crate) struct Pulse {
    waiters: AtomicUsize,
    heard: AtomicBool,
    doubted: AtomicBool,
    frozen: AtomicBool,
    dozing: AtomicBool,
    alarm: Notify,
}

impl Pulse {
    /// Until the matching [`Self::stop_waiting`], silence is suspect.
    pub fn start_waiting(&self) {
        self.waiters.fetch_add(1, SeqCst);
        self.rouse();
    }

    pub fn stop_waiting(&self) {
        self.waiters.fetch_sub(1, Relaxed);
    }

    pub fn heard(&self) {
        self.heard.store(true, Relaxed);
    }

    /// A link in doubt must answer a probe promptly, even if no request waits on it.
    pub fn set_doubted(&self, doubted: bool) {
        self.doubted.store(doubted, SeqCst);
        if doubted {
            self.rouse();
        }
    }

    pub fn is_doubted(&self) -> bool {
        self.doubted.load(SeqCst)
    }

    pub fn is_awaited(&self) -> bool {
        self.waiters.load(SeqCst) > 0 || self.is_doubted()
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen.load(Relaxed)
    }

    /// Returns when the peer has been silent for too long.
    pub async fn watch(&self, is_remote: bool, probe: impl Fn()) {
        for age in 0..=MEASURE_AT[2] {
            if MEASURE_AT.contains(&age) {
                probe();
            }
            if age < MEASURE_AT[2] {
                next_multiple(TICK).await;
            }
        }
        let (mut silent, mut probed_at) =
            (if self.heard.swap(false, Relaxed) { 0 } else { MEASURE_AT[2] }, None);
        loop {
            if silent >= PROBE_WHEN_AWAITED && probed_at.is_none() && self.doze().await {
                silent += DOZE;
            } else {
                next_multiple(TICK).await;
                silent += 1;
            }
            let probe_after = if self.is_awaited() { PROBE_WHEN_AWAITED } else { PROBE_WHEN_IDLE };
            match probed_at {
                _ if self.heard.swap(false, Relaxed) => (silent, probed_at) = (0, None),
                None if silent >= probe_after => {
                    probed_at = Some(silent);
                    probe();
                }
                Some(at) if silent >= at + self.patience(is_remote) => {
                    return self.frozen.store(true, Relaxed);
                }
                _ => {}
            }
        }
    }

    fn patience(&self, is_remote: bool) -> u32 {
        match self.waiters.load(Relaxed) {
            _ if !is_remote => GIVE_UP_NEARBY,
            _ if self.is_doubted() => GIVE_UP_IN_DOUBT,
            0 => GIVE_UP_WHEN_IDLE,
            _ => GIVE_UP_WHEN_AWAITED,
        }
    }

    /// Whether it slept on until the next look, with nobody waiting.
    async fn doze(&self) -> bool {
        self.dozing.store(true, SeqCst);
        let slept = !self.is_awaited()
            && tokio::select! {
                () = next_multiple(TICK * DOZE) => true,
                () = self.alarm.notified() => false,
            };
        self.dozing.store(false, SeqCst);
        slept
    }

    fn rouse(&self) {
        if self.dozing.load(SeqCst) {
            self.alarm.notify_one();
        }
    }
}

/// All links tick together, so that an idle peer wakes as seldom with fifty members as with one.
async fn next_multiple(period: Duration) {
    static ORIGIN: OnceLock<Instant> = OnceLock::new();
    let origin = *ORIGIN.get_or_init(Instant::now);
    let periods = origin.elapsed().as_millis() / period.as_millis() + 1;
    sleep_until(origin + Duration::from_millis((periods * period.as_millis()) as u64)).await;
}
