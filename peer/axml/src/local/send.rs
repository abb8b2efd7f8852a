//! Sending files to a peer: large ones each in a request, and small ones many at a time.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::{Context, Result, bail};
use indicatif::ProgressBar;

use super::load::{Kind, Source};
use crate::cli::complain;
use crate::http::Failure;
use crate::http::client::{Call, Client};
use crate::http::routes::archive::{BATCH_BYTES, BATCH_DOCUMENTS, Loaded};
use crate::progress;

/// Writes that arrive together share one sync of the disk.
const CONNECTIONS: usize = 4;
const SMALL_FILE: u64 = 256 << 10;

pub type Adjust<'a> = &'a (dyn Fn(Call) -> Call + Sync);

/// A source with its size, if it is an ordinary file.
type Measured<'a> = (&'a Source, Option<u64>);

/// Stores each source at the peer in `dir`. One that is refused is reported, and the rest go on.
pub fn send(dir: &Path, sources: &[Source], adjust: Adjust) -> Result<()> {
    check_distinct(sources)?;
    let size = |source: &Source| Some(source.path.metadata().ok().filter(|file| file.is_file())?.len());
    let sized: Vec<Measured> = sources.iter().map(|source| (source, size(source))).collect();
    let bar = progress::bytes(sized.iter().map(|(_, size)| *size).sum(), "storing");
    if let [only] = sources {
        return Client::connect(dir)?.send(adjust(single(only, &bar)?));
    }
    let (runs, next, refused) = (runs(&sized), AtomicUsize::new(0), AtomicUsize::new(0));
    let work = || -> Result<()> {
        let mut client = Client::connect(dir)?;
        while let Some(run) = runs.get(next.fetch_add(1, Relaxed)) {
            for source in send_together(&mut client, run, adjust, &bar)? {
                let error = match single(source, &bar).map(|call| client.send(adjust(call))) {
                    Ok(Ok(())) => continue,
                    Ok(Err(error)) if !error.is::<Failure>() => {
                        return Err(error.context(source.path.display().to_string()));
                    }
                    Ok(Err(error)) | Err(error) => error,
                };
                bar.suspend(|| complain(&error));
                refused.fetch_add(1, Relaxed);
            }
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..CONNECTIONS.min(runs.len())).map(|_| scope.spawn(work)).collect();
        workers
            .into_iter()
            .try_for_each(|worker| worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })?;
    match refused.into_inner() {
        0 => Ok(()),
        refused => {
            bail!("{refused} of {} files were refused, and {} stored", sources.len(), sources.len() - refused)
        }
    }
}

fn check_distinct(sources: &[Source]) -> Result<()> {
    let mut seen = HashMap::with_capacity(sources.len());
    for source in sources {
        if let Some(other) = seen.insert((source.kind, &source.name), &source.path) {
            bail!(
                "{} and {} would both be named {}; nothing was stored",
                other.display(),
                source.path.display(),
                source.name
            );
        }
    }
    Ok(())
}

/// Cuts the sources into runs of small documents, each for one commit, and others alone.
fn runs<'a>(sources: &'a [Measured<'a>]) -> Vec<&'a [Measured<'a>]> {
    let small =
        |(source, size): &Measured| size.filter(|size| *size <= SMALL_FILE && source.kind == Kind::Document);
    let (mut runs, mut rest) = (Vec::new(), sources);
    while !rest.is_empty() {
        let sizes = rest.iter().take(BATCH_DOCUMENTS).map_while(small);
        let totals = sizes.scan(0, |total, size| Some(std::mem::replace(total, *total + size)));
        let (run, later) = rest.split_at(totals.take_while(|total| *total < BATCH_BYTES).count().max(1));
        runs.push(run);
        rest = later;
    }
    runs
}

/// Sends a run as one archive. Returns the sources that it did not store: sent alone, each gets an
/// error that names its file.
fn send_together<'a>(
    client: &mut Client,
    run: &[Measured<'a>],
    adjust: Adjust,
    bar: &ProgressBar,
) -> Result<Vec<&'a Source>> {
    if let [(only, _)] = run {
        return Ok(vec![only]);
    }
    let name = |source: &'a Source| source.name.strip_suffix('@').unwrap_or(&source.name);
    let (mut archive, mut text, mut left) = (tar::Builder::new(Vec::new()), Vec::new(), HashSet::new());
    for &(source, _) in run {
        let mut append = || {
            axml_documents::check_name(name(source))?;
            text.clear();
            // Through `take`, the read does not first ask for the file's size and position.
            File::open(&source.path)?.take(u64::MAX).read_to_end(&mut text)?;
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            anyhow::Ok(archive.append_data(&mut header, name(source), &text[..])?)
        };
        left.extend(append().is_err().then(|| name(source).to_owned()));
    }
    let loaded: Loaded =
        client.fetch(adjust(Call::post("/docs").upload(io::Cursor::new(archive.into_inner()?))))?;
    left.extend(loaded.refused.into_iter().map(|refused| refused.name));
    let (left, stored): (Vec<Measured>, Vec<Measured>) =
        run.iter().partition(|(source, _)| left.contains(name(source)));
    bar.inc(stored.iter().filter_map(|(_, size)| *size).sum());
    Ok(left.into_iter().map(|(source, _)| source).collect())
}

fn single(source: &Source, bar: &ProgressBar) -> Result<Call> {
    let call = Call::put(&format!("{}/{}", source.kind.route(), source.name));
    if source.path == Path::new("-") {
        return Ok(call.parameter("file", Some("standard input")).upload(bar.wrap_read(io::stdin())));
    }
    let file = File::open(&source.path).with_context(|| format!("cannot read {}", source.path.display()))?;
    Ok(call.parameter("file", Some(source.path.display())).upload(bar.wrap_read(file)))
}
