//! How fast each token may send requests.

use std::collections::HashMap;
use std::num::NonZeroU32;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Failure;
use super::failure::BUSY;

pub const DEFAULT: NonZeroU32 = NonZeroU32::new(200_000).unwrap();
/// A token may spend this much of its allowance at once.
const BURST: Duration = Duration::from_secs(1);

#[derive(Default)]
struct State {
    per_second: Option<NonZeroU32>,
    /// When each token's requests would have ended, had they come evenly at the limit.
    paid_until: HashMap<String, Instant>,
}

#[derive(Default)]
pub struct Rates(Mutex<State>);

impl Rates {
    pub fn set_limit(&self, per_second: NonZeroU32) {
        self.0.lock().per_second = Some(per_second);
    }

    /// Counts a request with a valid token, unless it is one too many.
    pub fn admit(&self, token: &str, now: Instant) -> Result<(), Failure> {
        let State { per_second, paid_until } = &mut *self.0.lock();
        let limit = per_second.unwrap_or(DEFAULT).get();
        let paid_until = match paid_until.get_mut(token) {
            Some(known) => known,
            None => {
                // A token that has been still owes nothing, and may have been revoked.
                paid_until.retain(|_, until| *until + BURST > now);
                paid_until.entry(token.into()).or_insert(now)
            }
        };
        let next = now.max(*paid_until) + BURST / limit;
        if next > now + BURST {
            let hint = "`axml serve --max-request-rate` sets the limit";
            return Err(Failure::new(
                429,
                BUSY,
                format!("this token may send {limit} requests a second ({hint})"),
            ));
        }
        *paid_until = next;
        Ok(())
    }
}

#[cfg(test)]
#[test]
fn each_token_has_a_seconds_allowance_which_comes_back_evenly() {
    let (rates, start) = (Rates::default(), Instant::now());
    let admitted = |token, now| (0..).take_while(|_| rates.admit(token, now).is_ok()).count();
    assert_eq!(admitted("one", start), 200_000);
    assert_eq!(admitted("one", start + Duration::from_millis(1)), 200);
    assert!(rates.admit("other", start).is_ok());
    assert!(rates.admit("later", start + 3 * BURST).is_ok());
    assert_eq!(Vec::from_iter(rates.0.lock().paid_until.keys()), ["later"]);
}
