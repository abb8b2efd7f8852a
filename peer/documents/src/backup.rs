//! Backups: one commit of a peer as one stream, and a new folder made from it.
//!
//! A backup is a magic line, then parts: each a length, a postcard value, and a hash that chains
//! it to the part before. Only an `End` part makes it whole.

use std::fs;
use std::io::{self, Read, Write};
use std::path::Path;

use axml_store::{Block, Durability, Hash, Store, StoreError};
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::maintenance::live_blocks;
use crate::records::{encode, scan, table};
use crate::{Documents, Error, Listed, Result, STORE_FOLDER, merkle};

const MAGIC: &[u8; 14] = b"axml backup 1\n";
const BLOCKS_A_PART: usize = 128;
const RECORDS_A_PART: usize = 4096;

#[derive(Serialize, Deserialize)]
enum Part {
    /// A file of the peer's folder, such as its key.
    File(String, Bytes),
    Blocks(Vec<Bytes>),
    Records(Vec<(Bytes, Bytes)>),
    End(Contents),
}

/// What a backup holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Contents {
    /// Documents and services with their pages, replicas included.
    pub held: usize,
    /// Those that were damaged or lacked their pages already, and so are not whole in the backup.
    pub damaged: Vec<String>,
}

/// Hands over the parts of the present commit. Writers wait only while it is being picked out.
fn dump(store: &Store, mut emit: impl FnMut(Part) -> Result<()>) -> Result<()> {
    let writer = store.writer();
    let records = store.records(b"");
    let listed: Vec<Listed> =
        scan(store, table::LISTED, b"")?.into_iter().map(|(_, listed)| listed).collect();
    let live = live_blocks(store, listed.iter())?;
    let blocks: Vec<_> =
        live.iter().filter_map(|hash| Some((*hash, store.unverified_block(hash).ok()?))).collect();
    drop(writer);
    let mut sound = Sound(foldhash::HashMap::default());
    for batch in blocks.chunks(BLOCKS_A_PART) {
        let batch: Vec<_> = batch.iter().filter(|(hash, bytes)| Hash::of(bytes) == *hash).cloned().collect();
        emit(Part::Blocks(batch.iter().map(|(_, bytes)| bytes.clone()).collect()))?;
        sound.0.extend(batch);
    }
    records.chunks(RECORDS_A_PART).try_for_each(|batch| emit(Part::Records(batch.to_vec())))?;
    let held = || listed.iter().filter_map(Listed::held);
    let damaged = held().filter(|entry| !entry.root().is_ok_and(|root| merkle::is_whole(&sound, root)));
    emit(Part::End(Contents {
        held: held().count(),
        damaged: damaged.map(|entry| entry.name.to_string()).collect(),
    }))
}

/// The blocks that went into a backup.
struct Sound(foldhash::HashMap<Hash, Bytes>);

impl merkle::Blocks for Sound {
    fn has(&self, hash: &Hash) -> bool {
        self.0.contains_key(hash)
    }

    fn read(&self, hash: &Hash) -> Result<Bytes, StoreError> {
        self.0.get(hash).cloned().ok_or(StoreError::MissingBlock(*hash))
    }
}

fn load(store: &Store, part: Part) -> Result<()> {
    let mut writer = store.writer();
    match part {
        Part::File(..) => {}
        Part::Blocks(blocks) => writer.add(&blocks.into_iter().map(Block::new).collect::<Vec<_>>())?,
        Part::Records(records) => {
            writer.commit(
                records.into_iter().map(|(key, value)| (key, Some(value))).collect(),
                Durability::Later,
            )?;
        }
        Part::End(_) => writer.commit(Vec::new(), Durability::Now)?,
    }
    Ok(())
}

fn chain(previous: Hash, part: &[u8]) -> Hash {
    Hash::of(&[previous.0, Hash::of(part).0].concat())
}

fn failed(what: impl ToString) -> impl Fn(io::Error) -> Error {
    move |error| StoreError::Io { file: what.to_string(), cause: error.to_string() }.into()
}

impl Documents {
    /// Writes a backup of the present commit, with these files of the peer's folder, while the peer runs.
    pub fn backup(&self, files: Vec<(String, Bytes)>, out: &mut dyn Write) -> Result<()> {
        out.write_all(MAGIC).map_err(failed("the backup"))?;
        let mut hash = Hash::of(MAGIC);
        let mut emit = |part: Part| {
            let part = encode(&part);
            hash = chain(hash, &part);
            let pieces = [&(part.len() as u64).to_le_bytes()[..], &part, &hash.0];
            pieces.iter().try_for_each(|piece| out.write_all(piece)).map_err(failed("the backup"))
        };
        files.into_iter().try_for_each(|(name, bytes)| emit(Part::File(name, bytes)))?;
        let lacking: Vec<String> =
            self.lacking(&self.listing()).map(|entry| entry.name.to_string()).collect();
        dump(self.store(), |mut part| {
            if let Part::End(contents) = &mut part {
                contents.damaged.extend(lacking.iter().cloned());
            }
            emit(part)
        })
    }
}

fn read_parts(input: &mut dyn Read, mut each: impl FnMut(Part) -> Result<()>) -> Result<Contents> {
    let mut take = |len: u64| -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        input.take(len).read_to_end(&mut bytes).map_err(failed("the backup"))?;
        Ok(bytes)
    };
    if take(MAGIC.len() as u64)? != MAGIC {
        return Err(Error::Invalid(
            "this is not a backup that this axml can read; `axml backup` makes one".into(),
        ));
    }
    let broken = || Error::Invalid("the backup is damaged or cut short".into());
    let mut hash = Hash::of(MAGIC);
    loop {
        let len = u64::from_le_bytes(take(8)?.try_into().map_err(|_| broken())?);
        let part = take(len)?;
        hash = chain(hash, &part);
        let intact = take(32)? == hash.0;
        let part: Part = postcard::from_bytes(&part).ok().filter(|_| intact).ok_or_else(broken)?;
        let end = if let Part::End(contents) = &part { Some(contents.clone()) } else { None };
        each(part)?;
        if let Some(contents) = end {
            return Ok(contents);
        }
    }
}

/// Reads a backup through, checking every part.
pub fn verify_backup(input: &mut dyn Read) -> Result<Contents> {
    read_parts(input, |_| Ok(()))
}

/// Makes the folder of a peer from a backup. `dir` must be absent or empty, and stays so on failure.
pub fn restore_backup(input: &mut dyn Read, dir: &Path) -> Result<Contents> {
    let dir = std::path::absolute(dir).map_err(failed(dir.display()))?;
    let failed = failed(dir.display());
    if dir.exists() && fs::read_dir(&dir).map_err(&failed)?.next().is_some() {
        return Err(Error::Invalid(format!("{} is not empty; restore into a new folder", dir.display())));
    }
    let parent = dir.parent().unwrap_or(&dir);
    fs::create_dir_all(parent).map_err(&failed)?;
    let mut scratch = tempfile::Builder::new();
    scratch.prefix(".restoring-").permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
    let scratch = scratch.tempdir_in(parent).map_err(&failed)?;
    let store = Store::open(&scratch.path().join(STORE_FOLDER), false)?;
    let contents = read_parts(input, |part| match part {
        Part::File(name, _) if name.contains('/') || crate::check_name(&name).is_err() => {
            Err(Error::Invalid(format!("the backup has a file with the bad name {name:?}")))
        }
        Part::File(name, bytes) => {
            axml_net::write_private(&scratch.path().join(name), &bytes).map_err(&failed)
        }
        part => load(&store, part),
    })?;
    drop(store);
    rename(scratch.path(), &dir).map_err(&failed)?;
    Ok(contents)
}

fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)?;
    fs::File::open(to.join(".."))?.sync_all()
}

/// Replaces the store of a stopped peer with all that can be read of it, and keeps the old one
/// beside it as `store.damaged`. Returns the damage passed over; with none, nothing is changed.
pub fn salvage(dir: &Path) -> Result<Vec<String>> {
    let [old, new, kept] = ["", ".new", ".damaged"].map(|suffix| dir.join(format!("{STORE_FOLDER}{suffix}")));
    if !old.exists() || kept.exists() {
        let problem =
            if kept.exists() { "has a store.damaged already; move it away" } else { "has no store" };
        return Err(Error::Invalid(format!("{} {problem}", dir.display())));
    }
    let store = Store::open(&old, true)?;
    if !store.skipped().is_empty() {
        if new.exists() {
            fs::remove_dir_all(&new).map_err(failed(new.display()))?;
        }
        let copy = Store::open(&new, false)?;
        dump(&store, |part| load(&copy, part))?;
        rename(&old, &kept).and_then(|()| rename(&new, &old)).map_err(failed(old.display()))?;
    }
    Ok(store.skipped().iter().map(ToString::to_string).collect())
}
