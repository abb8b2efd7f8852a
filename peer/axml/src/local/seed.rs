//! Loading a folder into a peer of `axml up` without undoing what was done to the peer since.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;

use anyhow::{Context, Result};

use super::load::{self, Kind, Source};
use crate::cli::table::count;

/// In the peer's folder: for each name, the hash of the file that was last loaded under it.
const LOADED_FILE: &str = "loaded.json";

/// Stores the files that are new or have changed since the last time, and says what that was.
pub fn load_changed(folder: &Path, dir: &Path) -> Result<String> {
    let record = dir.join(LOADED_FILE);
    let mut loaded: BTreeMap<String, String> = match fs::read(&record) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => BTreeMap::new(),
        read => {
            serde_json::from_slice(&read?).with_context(|| format!("cannot read {}", record.display()))?
        }
    };
    let mut files = if folder.is_dir() { load::find(folder, Some(""), Kind::of)? } else { Vec::new() };
    load::skip_unknown(&mut files);
    let (mut changed, mut unchanged) = (Vec::new(), 0);
    for file in files {
        let hash = hash(&file).with_context(|| format!("cannot read {}", file.path.display()))?;
        match loaded.insert(format!("{}/{}", file.kind.route(), file.name), hash.clone()) {
            Some(before) if before == hash => unchanged += 1,
            _ => changed.push(file),
        }
    }
    crate::local::send::send(dir, &changed, &|call| call)?;
    axml_net::write_private(&record, &serde_json::to_vec(&loaded)?)?;
    let services = changed.iter().filter(|file| file.kind == Kind::Service).count();
    let stored =
        format!("{} and {}", count(changed.len() - services, "document"), count(services, "service"));
    Ok(match unchanged {
        0 => stored,
        _ => {
            format!("{stored}; skipped {} that had not changed since the last load", count(unchanged, "file"))
        }
    })
}

fn hash(file: &Source) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(&file.path)?)?.finalize().to_string())
}
