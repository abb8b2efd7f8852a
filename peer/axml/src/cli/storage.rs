//! `axml check`, `backup`, `reclaim` and `config`.

use std::io::{self, BufReader, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail};
use axml_documents::{Checked, Settings};
use hyper::Method;

use super::table::{Json, count, setting, size};
use super::{Outcome, Target, Usage};
use crate::http::client::Call;
use crate::http::routes::storage::{Patch, Reclaimed};

/// Read everything that a peer keeps, and repair damaged pages from other peers
#[derive(clap::Args)]
pub struct Check {
    /// For a peer that will not start: keep what can be read of the store in --dir
    #[arg(long)]
    salvage: bool,
}

impl Check {
    pub fn run(self, target: &Target) -> Outcome {
        if self.salvage {
            return salvage(target);
        }
        let checked: Checked = target.client()?.fetch(Call::post("/check").slow("checking"))?;
        let mut out = io::stdout();
        checked.mended.iter().try_for_each(|fault| writeln!(out, "mended    {fault}"))?;
        for damage in &checked.damage {
            let verdict = if damage.repaired { "repaired" } else { "DAMAGED " };
            writeln!(out, "{verdict}  {} {}, version {}", damage.space, damage.name, damage.version)?;
        }
        let left = checked.damage.iter().filter(|damage| !damage.repaired).count();
        if left > 0 {
            bail!(
                "no peer that is up can repair {}; put the file again, `axml restore` an earlier version, or restore a backup",
                count(left, "version")
            );
        }
        eprintln!("checked {}; all is sound", count(checked.blocks, "block"));
        Ok(ExitCode::SUCCESS)
    }
}

fn salvage(target: &Target) -> Outcome {
    let Some(dir) = &target.dir else { bail!(Usage("say which stopped peer to salvage: --dir DIR".into())) };
    let skipped = axml_documents::salvage(dir)?;
    skipped.iter().try_for_each(|fault| writeln!(io::stdout(), "left out  {fault}"))?;
    match skipped.is_empty() {
        true => eprintln!("the store opens as it is; start the peer, and run `axml check`"),
        false => eprintln!("the old store is kept as store.damaged; start the peer, and run `axml check`"),
    }
    Ok(ExitCode::SUCCESS)
}

/// Write a running peer, with its key and history, to one file; `axml restore --backup` reads it
#[derive(clap::Args)]
pub struct Backup {
    /// It is replaced only once the new backup has been read back and found whole
    file: PathBuf,
}

impl Backup {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        let failed = || format!("cannot write {}", self.file.display());
        let path = std::path::absolute(&self.file).with_context(failed)?;
        let folder = path.parent().unwrap_or(Path::new("/"));
        let mut file = tempfile::NamedTempFile::new_in(folder).with_context(failed)?;
        client.stream(
            Call::get("/backup"),
            &mut crate::progress::bytes(None, "copying").wrap_write(&mut file),
        )?;
        file.as_file().sync_all().and_then(|()| file.rewind()).with_context(failed)?;
        let contents = axml_documents::verify_backup(&mut BufReader::new(&mut file))?;
        let bytes = file.persist(&path).with_context(failed)?.metadata()?.len();
        std::fs::File::open(folder).and_then(|folder| folder.sync_all()).with_context(failed)?;
        eprintln!(
            "wrote {} ({}); it holds the peer's key, so keep it private",
            self.file.display(),
            size(bytes)
        );
        Ok(report_damaged(&contents.damaged))
    }
}

pub fn report_damaged(names: &[String]) -> ExitCode {
    for name in names {
        eprintln!(
            "error: {name} was damaged or incomplete on the peer, and is not whole in the backup; run `axml check`"
        );
    }
    if names.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Forget the versions that retention no longer covers and free their space, without waiting for the hourly run
#[derive(clap::Args)]
pub struct Reclaim {}

impl Reclaim {
    pub fn run(self, target: &Target) -> Outcome {
        let reclaimed: Reclaimed = target.client()?.fetch(Call::post("/reclaim").slow("reclaiming"))?;
        eprintln!("freed {}; the store takes {}", size(reclaimed.freed), size(reclaimed.size));
        Ok(ExitCode::SUCCESS)
    }
}

/// Show or change a peer's retention and quota
#[derive(clap::Args)]
pub struct Config {
    /// Keep a version for this many days after it was replaced or deleted
    #[arg(long, value_name = "DAYS")]
    keep_days: Option<u64>,
    /// Keep at most this many earlier versions of each document
    #[arg(long, value_name = "N")]
    keep_versions: Option<u64>,
    /// How much other peers may place here, such as 500MB
    #[arg(long, value_name = "SIZE", value_parser = |text: &str| parse_size::parse_size(text))]
    quota: Option<u64>,
    #[command(flatten)]
    json: Json,
}

impl Config {
    pub fn run(self, target: &Target) -> Outcome {
        let Self { keep_days, keep_versions, quota, json } = self;
        let call = match keep_days.or(keep_versions).or(quota) {
            Some(_) => Call::new(Method::PATCH, "/settings").json(&Patch { keep_days, keep_versions, quota }),
            None => Call::get("/settings"),
        };
        json.or_else(&mut target.client()?, call, |Settings { keep_days, keep_versions, quota }| {
            writeln!(
                io::stdout(),
                "keep-days      {keep_days}\nkeep-versions  {keep_versions}\nquota          {}",
                setting(quota)
            )
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
