//! `axml get`, `ls`, `rm`, `service` and `replicate`.

use std::process::ExitCode;

use super::put::Files;
use super::update::WaitArgs;
use super::{Outcome, Target, complain, table};
use crate::http::Failure;
use crate::http::client::{Call, Client};
use crate::http::routes::documents::Row;
use crate::http::routes::listing::Deleted;
use crate::local::load::Kind;

/// Print a document
#[derive(clap::Args)]
pub struct Get {
    /// NAME or NAME@OWNER
    name: String,
    /// Replace its calls by their results
    #[arg(long)]
    expand: bool,
    /// Fail rather than read a replica whose owner is away
    #[arg(long)]
    fresh: bool,
    /// An earlier version or its number, as `axml history` lists them
    #[arg(long, conflicts_with = "expand")]
    version: Option<String>,
}

impl Get {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::get(&format!("/docs/{}", self.name))
            .flag("expand", self.expand)
            .flag("fresh", self.fresh)
            .parameter("version", self.version);
        target.client()?.print(call)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// List the documents of the network
#[derive(clap::Args)]
pub struct Ls {
    /// Only the names that match, such as 'orders/*' or '*@p2'
    glob: Option<String>,
    #[command(flatten)]
    json: table::Json,
}

impl Ls {
    pub fn run(self, target: &Target) -> Outcome {
        self.list(Kind::Document, target)
    }

    fn list(self, kind: Kind, target: &Target) -> Outcome {
        let call = Call::get(kind.route()).parameter("match", self.glob.as_ref());
        let cells = |row: Row| {
            [row.name + "@" + &row.owner, table::size(row.bytes), row.modified, row.version, row.copy]
        };
        self.json.or_else(&mut target.client()?, call, |rows: Vec<Row>| {
            if !rows.is_empty() {
                return table::print(
                    ["NAME", "SIZE", "MODIFIED", "VERSION", "COPY"],
                    rows.into_iter().map(cells),
                );
            }
            match (&self.glob, kind) {
                (Some(glob), _) => eprintln!("nothing matches {glob}"),
                (None, Kind::Document) => eprintln!("there are no documents yet; `axml put FILE` stores one"),
                (None, Kind::Service) => {
                    eprintln!("there are no services yet; `axml service put FILE.xq` stores one")
                }
            }
            Ok(())
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Delete documents of this peer
#[derive(clap::Args)]
pub struct Rm {
    /// Names, or globs such as 'orders/*'; one commit deletes all that a glob matches
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    wait: WaitArgs,
}

impl Rm {
    pub fn run(self, target: &Target) -> Outcome {
        self.remove(Kind::Document, target)
    }

    fn remove(self, kind: Kind, target: &Target) -> Outcome {
        let mut client = target.client()?;
        let mut status = ExitCode::SUCCESS;
        for name in &self.names {
            match self.remove_one(&mut client, kind, name) {
                Err(error) if error.is::<Failure>() => {
                    complain(&error);
                    status = ExitCode::FAILURE;
                }
                other => other?,
            }
        }
        Ok(status)
    }

    fn remove_one(&self, client: &mut Client, kind: Kind, name: &str) -> anyhow::Result<()> {
        if !name.contains(['*', '?']) {
            return client.send(self.wait.apply(Call::delete(&format!("{}/{name}", kind.route()))));
        }
        let call = Call::delete(kind.route()).parameter("match", Some(name)).slow("deleting");
        let Deleted { deleted } = client.fetch(self.wait.apply(call))?;
        eprintln!("deleted {deleted} matching {name}");
        Ok(())
    }
}

/// Store, print, list or delete services: queries that documents and other queries can call
#[derive(clap::Args)]
pub struct Service {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Store queries as services, named after their files without the extension
    Put(Files),
    /// Print a service
    Get {
        /// NAME or NAME@OWNER
        name: String,
        /// An earlier version or its number, as `axml history --service` lists them
        #[arg(long)]
        version: Option<String>,
    },
    /// List the services of the network
    Ls(Ls),
    /// Delete services of this peer
    Rm(Rm),
}

impl Service {
    pub fn run(self, target: &Target) -> Outcome {
        match self.action {
            Action::Put(files) => files.store(|_| Kind::Service, false, target, |call| call),
            Action::Get { name, version } => target
                .client()?
                .print(Call::get(&format!("/services/{name}")).parameter("version", version))
                .map(|()| ExitCode::SUCCESS),
            Action::Ls(ls) => ls.list(Kind::Service, target),
            Action::Rm(rm) => rm.remove(Kind::Service, target),
        }
    }
}

/// Keep a current copy of another peer's document, which answers when its owner is away
#[derive(clap::Args)]
pub struct Replicate {
    /// The document, or a glob such as 'orders/*@p1'
    #[arg(value_name = "NAME@OWNER")]
    name: String,
    /// The peer that keeps the copy [default: this one]
    #[arg(long, value_name = "PEER")]
    to: Option<String>,
    /// Have this many peers, the owner included, keep it; one that leaves is replaced
    #[arg(long, value_name = "N", conflicts_with_all = ["to", "stop"])]
    copies: Option<usize>,
    /// Stop keeping the copy
    #[arg(long)]
    stop: bool,
}

impl Replicate {
    pub fn run(self, target: &Target) -> Outcome {
        let path = format!("/replicas/{}", self.name);
        if self.copies.is_some() {
            let holders: Vec<String> =
                target.client()?.fetch(Call::put(&path).slow("copying").parameter("copies", self.copies))?;
            eprintln!(
                "{} is kept by {}",
                self.name,
                [&["its owner".to_owned()], &holders[..]].concat().join(", ")
            );
            return Ok(ExitCode::SUCCESS);
        }
        let call = if self.stop { Call::delete(&path) } else { Call::put(&path).slow("copying") };
        target.client()?.send(call.parameter("to", self.to.as_ref()))?;
        let keeps = if self.stop { "no longer keeps" } else { "keeps" };
        eprintln!("{} {keeps} a copy of {}", self.to.as_deref().unwrap_or("this peer"), self.name);
        Ok(ExitCode::SUCCESS)
    }
}
