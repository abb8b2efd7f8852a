//! Finds the subscriptions that are driven by their own deliveries.

use std::collections::BTreeSet;
use std::time::Duration;

use axml_documents::FullName;
use axml_live::Bag;
use axml_xdm::{Result, Sequence};
use axml_xquery::Control;

use super::placement::reads_only_what_it_names;
use super::schedule::{MAX_ROUNDS, PAUSE, feeds_itself};
use super::wakers::Waker;
use crate::scope::Scope;
use crate::{Engine, Request, update};

/// Batches that double would fill the memory long before [`MAX_ROUNDS`]. So one of this many bytes is
/// suspect too, if it is the last of [`GROWING`] that each outgrew the one before.
const LARGE: usize = 4 << 20;
const GROWING: u32 = 4;

/// The latest batches of one subscription.
#[derive(Default)]
pub struct Streak {
    rounds: u32,
    growing: u32,
    bytes: usize,
}

impl Streak {
    /// Counts a batch that came after `waited`, and says whether it is time to look for a loop.
    pub fn is_suspect(&mut self, rows: &Bag, waited: Duration) -> bool {
        let bytes = rows.cells(1).map(|cell| cell.text().len()).sum();
        self.rounds = if waited < PAUSE { self.rounds + 1 } else { 0 };
        self.growing = if bytes > self.bytes { self.growing + 1 } else { 0 };
        self.bytes = bytes;
        let is_suspect = self.rounds > MAX_ROUNDS || (self.growing >= GROWING && bytes > LARGE);
        if is_suspect {
            self.rounds = 0;
        }
        is_suspect
    }
}

/// A subscription's query, and the documents that its latest delivery changed.
pub struct Stage {
    pub watch: Request,
    pub written: Vec<FullName>,
}

/// The names and globs that a query reads. It is evaluated only if its text does not tell.
fn reads(engine: &Engine, request: &Request, control: &Control) -> Result<BTreeSet<String>> {
    let (scope, _finish) = Scope::begin(engine, request.flags(), control.clone());
    if let Some(stage) = engine.job(request)?.stage {
        let queries = stage.queries(&scope, request)?;
        return Ok(queries
            .iter()
            .flat_map(|(_, query)| &query.names)
            .map(|(uri, _)| uri.to_string())
            .collect());
    }
    let prepared = scope.prepare(request.text()?)?;
    let mut names: BTreeSet<_> = prepared.names.iter().map(|(uri, _)| uri.to_string()).collect();
    if request.context.is_some() || !reads_only_what_it_names(&scope, &prepared) {
        let run = |scope: &Scope| update::evaluation(scope, request)?.run(&mut Sequence::empty());
        let begin = |flags| Scope::begin(engine, flags, control.clone());
        names.extend(Waker::new(engine).observe(request.flags(), begin, run).reads);
    }
    Ok(names)
}

/// A document that `own` writes and also reads: itself, through calls, or through any of `others`.
pub fn closing_document(
    engine: &Engine,
    own: &Stage,
    mut others: Vec<Stage>,
    control: &Control,
) -> Result<Option<FullName>> {
    let mut pending = Vec::from_iter((!own.written.is_empty()).then(|| own.watch.clone()));
    while let Some(request) = pending.pop() {
        let names = reads(engine, &request, control)?;
        let is_read = |document: &FullName| feeds_itself(engine, document, &names).unwrap_or(false);
        if let Some(document) = own.written.iter().find(|document| is_read(document)) {
            return Ok(Some(document.clone()));
        }
        let (upstream, rest): (Vec<_>, _) =
            others.into_iter().partition(|other| other.written.iter().any(is_read));
        pending.extend(upstream.into_iter().map(|other| other.watch));
        others = rest;
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::live::tests::bag;

    #[test]
    fn a_streak_is_suspect_after_two_hundred_batches_with_no_pause() {
        let (mut streak, rows) = (Streak::default(), bag("x"));
        let brief = Duration::from_millis(1999);
        let mut count = |batches, waited| (0..batches).filter(|_| streak.is_suspect(&rows, waited)).count();
        assert_eq!([count(200, brief), count(1, Duration::from_secs(2))], [0, 0]);
        assert_eq!([count(200, brief), count(1, brief)], [0, 1]);
    }

    #[test]
    fn a_batch_past_four_mebibytes_is_suspect_if_it_is_the_fourth_to_grow() {
        let is_suspect = |lengths: &[usize]| {
            let mut streak = Streak::default();
            lengths.iter().any(|length| streak.is_suspect(&bag(&"x".repeat(*length)), PAUSE))
        };
        let (most, past) = (4 << 20, (4 << 20) + 1);
        assert!(!is_suspect(&[1, 2, 3, most]) && !is_suspect(&[1, 2, past]) && is_suspect(&[1, 2, 3, past]));
    }
}
