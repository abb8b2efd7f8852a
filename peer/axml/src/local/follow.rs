//! Storing files again as they appear and change.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::Result;

use super::load::{self, Source};
use super::send::{Adjust, send};
use crate::cli::complain;
use crate::http::client::Client;

const PAUSE: Duration = Duration::from_millis(500);

type Stamp = (SystemTime, u64);

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    Some((file.modified().ok()?, file.len()))
}

/// Stores each file that `find` gives once it has stayed the same for a moment, and again after each
/// change. A file that is refused waits for its next change. This ends only if the peer stops.
pub fn follow(dir: &Path, find: impl Fn() -> Result<Vec<Source>>, adjust: Adjust) -> Result<()> {
    let (mut seen, mut sent) = (HashMap::<PathBuf, Stamp>::new(), HashMap::new());
    let (mut sources, mut complaint) = (find()?, String::new());
    loop {
        let now: HashMap<_, _> =
            sources.iter().filter_map(|source| Some((source.path.clone(), stamp(&source.path)?))).collect();
        sources.retain(|Source { path, .. }| {
            now.get(path).is_some_and(|stamp| {
                seen.get(path) == Some(stamp) && sent.insert(path.clone(), *stamp) != Some(*stamp)
            })
        });
        load::skip_unknown(&mut sources);
        if !sources.is_empty() {
            match send(dir, &sources, adjust) {
                Ok(()) => sources.iter().for_each(|source| eprintln!("stored {}", source.name)),
                Err(error) => Client::connect(dir).map(|_| complain(&error))?,
            }
        }
        sent.retain(|path, _| now.contains_key(path));
        seen = now;
        sources = loop {
            std::thread::sleep(PAUSE);
            match find() {
                Ok(found) => break found,
                Err(error) if std::mem::replace(&mut complaint, error.to_string()) != complaint => {
                    complain(&error)
                }
                Err(_) => {}
            }
        };
    }
}
