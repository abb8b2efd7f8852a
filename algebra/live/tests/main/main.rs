//! After any sequence of edits, a maintained answer equals a fresh one.

mod calls;
mod limits;
mod queries;
mod watches;
mod world;

/// `AXML_SEEDS=10` runs ten times as many cases.
fn seeds(count: u64) -> std::ops::Range<u64> {
    0..count * std::env::var("AXML_SEEDS").ok().and_then(|times| times.parse().ok()).unwrap_or(1)
}
