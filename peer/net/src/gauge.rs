//! The delay and bandwidth of a link, estimated from the traffic that it carries anyway.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use crate::stream::FREE_CREDIT;

/// Other work only ever makes a link look worse, so a better sample is believed at once and a worse
/// one slowly. Zero stands for no sample.
#[derive(Default)]
pub(crate) struct Gauge {
    round_trip_micros: AtomicU64,
    bytes_a_second: AtomicU64,
}

impl Gauge {
    pub fn round_trip(&self) -> Option<Duration> {
        known(&self.round_trip_micros).map(Duration::from_micros)
    }

    pub fn bandwidth(&self) -> Option<f64> {
        known(&self.bytes_a_second).map(|rate| rate as f64)
    }

    pub fn note_round_trip(&self, sample: Duration) {
        blend(&self.round_trip_micros, sample.as_micros() as u64, u64::min);
    }

    pub fn note_rate(&self, bytes_a_second: u64) {
        blend(&self.bytes_a_second, bytes_a_second, u64::max);
    }
}

fn known(estimate: &AtomicU64) -> Option<u64> {
    Some(estimate.load(Relaxed)).filter(|value| *value > 0)
}

fn blend(estimate: &AtomicU64, sample: u64, better: fn(u64, u64) -> u64) {
    let blended = known(estimate).map_or(sample, |old| better(sample, old - old / 8 + sample / 8));
    estimate.store(blended.max(1), Relaxed);
}

/// Times one stream, each time that its length doubles. The first bytes are left out, since they may
/// have waited in a buffer.
#[derive(Default)]
pub(crate) struct Flow {
    start: Option<(Instant, u64)>,
    sampled: u64,
}

impl Flow {
    /// Bytes a second, if a sample is due now that `received` bytes have come in all.
    pub fn sample(&mut self, received: u64, now: impl FnOnce() -> Instant) -> Option<u64> {
        if received < FREE_CREDIT.max(2 * self.sampled) {
            return None;
        }
        self.sampled = received;
        let now = now();
        let (since, before) = *self.start.get_or_insert((now, received));
        (now > since).then(|| ((received - before) as f64 / (now - since).as_secs_f64()) as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_buffered_start_and_a_slow_query_hardly_move_the_estimate() {
        let (gauge, origin) = (Gauge::default(), Instant::now());
        let stream = |length: u64, bytes_a_milli: u64| {
            let mut flow = Flow::default();
            for received in (0..=length).step_by(1 << 16) {
                let micros = received.saturating_sub(FREE_CREDIT) * 1000 / bytes_a_milli;
                if let Some(rate) = flow.sample(received, || origin + Duration::from_micros(micros)) {
                    gauge.note_rate(rate);
                }
            }
            gauge.bandwidth().map(|rate| (rate / 1e6).round())
        };
        assert_eq!(stream(400_000, 8000), None);
        assert_eq!(stream(4_000_000, 8000), Some(8.0));
        assert_eq!(stream(600_000, 100), Some(7.0));
    }
}
