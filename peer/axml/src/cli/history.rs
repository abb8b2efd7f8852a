//! `axml history`, `diff` and `restore`.

use std::fs::File;
use std::io::BufReader;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail};

use super::{Outcome, Target, Usage, storage, table};
use crate::http::client::Call;
use crate::http::routes::documents::Row;
use crate::http::routes::history::Revision;

/// A document, or a service.
#[derive(clap::Args)]
pub struct Subject {
    /// NAME or NAME@OWNER
    pub name: String,
    /// It is a service
    #[arg(long)]
    pub service: bool,
}

impl Subject {
    pub fn call(&self, method: fn(&str) -> Call, route: &str) -> Call {
        method(&format!("{route}/{}", self.name)).flag("service", self.service)
    }
}

/// List the versions of a document that are kept, newest first; `axml get --version` reads one
#[derive(clap::Args)]
pub struct History {
    #[command(flatten)]
    subject: Subject,
    #[command(flatten)]
    json: table::Json,
}

impl History {
    pub fn run(self, target: &Target) -> Outcome {
        let cells = |row: Revision| {
            let size = if row.deleted { "deleted".into() } else { table::size(row.bytes) };
            [row.version, row.time, row.name, size, row.state]
        };
        self.json.or_else(
            &mut target.client()?,
            self.subject.call(Call::get, "/history"),
            |rows: Vec<_>| {
                table::print(["VERSION", "TIME", "NAME", "SIZE", "STATE"], rows.into_iter().map(cells))
            },
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Show how two versions of a document differ, a node a line
#[derive(clap::Args)]
pub struct Diff {
    #[command(flatten)]
    subject: Subject,
    /// A version or its number [default: the one before TO]
    from: Option<String>,
    /// A version or its number [default: the latest]
    to: Option<String>,
}

impl Diff {
    pub fn run(self, target: &Target) -> Outcome {
        target.client()?.print(
            self.subject.call(Call::get, "/diff").parameter("from", self.from).parameter("to", self.to),
        )?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Bring back an earlier version of a document, or a whole peer from a backup
#[derive(clap::Args)]
pub struct Restore {
    /// One of this peer's documents, which may be a deleted one
    #[arg(required_unless_present = "backup")]
    name: Option<String>,
    /// A version or its number [default: the one before the latest]
    version: Option<String>,
    /// It is a service
    #[arg(long)]
    service: bool,
    /// Make the new folder --dir from a file that `axml backup` wrote
    #[arg(long, value_name = "FILE", conflicts_with_all = ["name", "service"])]
    backup: Option<PathBuf>,
}

impl Restore {
    pub fn run(self, target: &Target) -> Outcome {
        let Some(path) = self.backup else {
            let subject = Subject { name: self.name.unwrap_or_default(), service: self.service };
            let row: Row = target
                .client()?
                .fetch(subject.call(Call::post, "/restore").parameter("version", self.version))?;
            eprintln!("restored {} as version {}", row.name, row.version);
            return Ok(ExitCode::SUCCESS);
        };
        let Some(dir) = &target.dir else {
            bail!(Usage("say which new folder to restore into: --dir DIR".into()))
        };
        let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
        let contents = axml_documents::restore_backup(&mut BufReader::new(file), dir)?;
        eprintln!("restored; start it with `axml serve --dir {}`", dir.display());
        Ok(storage::report_damaged(&contents.damaged))
    }
}
