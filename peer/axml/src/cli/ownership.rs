//! `axml move`, `promote`, `conflicts`, `externalise` and `internalise`.

use std::io::{self, Write};
use std::process::ExitCode;

use axml_documents::Space;

use super::history::Subject;
use super::request::QueryArgs;
use super::{Outcome, Target, Usage, complain, table};
use crate::http::client::Call;
use crate::http::routes::documents::Row;
use crate::http::routes::ownership::{Conflict, HandedOver};

fn report(target: &Target, call: Call, what: &str) -> Outcome {
    let row: Row = target.client()?.fetch(call)?;
    eprintln!("{what} is now {}@{}, version {}", row.name, row.owner, row.version);
    Ok(ExitCode::SUCCESS)
}

/// Changes the owner of one document, or of all that match if its name is a glob.
fn hand_over(
    target: &Target,
    subject: &Subject,
    route: &str,
    rename: Option<String>,
    adjust: impl Fn(Call) -> Call,
) -> Outcome {
    if !subject.name.contains(['*', '?']) {
        return report(
            target,
            adjust(subject.call(Call::post, route).parameter("as", rename)),
            &subject.name,
        );
    }
    if rename.is_some() {
        anyhow::bail!(Usage("--as names one document, not all that a glob matches".into()));
    }
    let call = Call::post(route).parameter("match", Some(&subject.name)).flag("service", subject.service);
    let HandedOver { changed, refused } = target.client()?.fetch(adjust(call))?;
    let status = if refused.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE };
    refused.into_iter().for_each(|failure| complain(&failure.into()));
    eprintln!(
        "changed the owner of {}",
        table::count(changed, if subject.service { "service" } else { "document" })
    );
    Ok(status)
}

/// Hand a document of this peer, or all that match a glob, to another; its old full name goes on leading to it
#[derive(clap::Args)]
pub struct Move {
    #[command(flatten)]
    subject: Subject,
    /// The new owner
    #[arg(long, value_name = "PEER")]
    to: String,
    /// Its name there, if not the same
    #[arg(long = "as", value_name = "NAME")]
    rename: Option<String>,
}

impl Move {
    pub fn run(self, target: &Target) -> Outcome {
        hand_over(target, &self.subject, "/move", self.rename, |call| {
            call.slow("moving").parameter("to", Some(&self.to))
        })
    }
}

/// Make this peer the owner of a document whose owner is lost, from the newest replica
///
/// NAME may be a glob, such as 'orders/*@p1'.
/// Most of the other members must be up, and none of them in touch with the owner. An owner that
/// comes back takes its document back with this same command.
#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    subject: Subject,
    /// Its name here, if not the same
    #[arg(long = "as", value_name = "NAME")]
    rename: Option<String>,
    /// Go ahead although too few members answer to confirm that the owner is lost
    #[arg(long)]
    force: bool,
}

impl Promote {
    pub fn run(self, target: &Target) -> Outcome {
        hand_over(target, &self.subject, "/promote", self.rename, |call| {
            call.slow("promoting").flag("force", self.force)
        })
    }
}

/// Show the versions that lost to a promotion or a restored folder, each with its diff
#[derive(clap::Args)]
pub struct Conflicts {
    /// End the conflicts of this document of this peer
    #[arg(long, value_name = "NAME")]
    resolve: Option<String>,
    /// The version whose content to keep [default: the latest]
    #[arg(long, value_name = "VERSION", requires = "resolve")]
    keep: Option<String>,
    /// It is a service
    #[arg(long, requires = "resolve")]
    service: bool,
    /// Print JSON
    #[arg(long, conflicts_with = "resolve")]
    json: bool,
}

impl Conflicts {
    pub fn run(self, target: &Target) -> Outcome {
        if let Some(name) = self.resolve {
            let subject = Subject { name, service: self.service };
            return report(
                target,
                subject.call(Call::post, "/resolve").parameter("keep", self.keep),
                &subject.name,
            );
        }
        let mut client = target.client()?;
        if self.json {
            client.print(Call::get("/conflicts"))?;
            return Ok(ExitCode::SUCCESS);
        }
        let conflicts: Vec<Conflict> = client.fetch(Call::get("/conflicts"))?;
        for Conflict { space, latest, lost } in &conflicts {
            let subject = Subject { name: latest.name.clone(), service: *space == Space::Service };
            for lost in lost {
                writeln!(
                    io::stdout(),
                    "{}: version {}, written as {} at {}, lost",
                    latest.name,
                    lost.version,
                    lost.name,
                    lost.time
                )?;
                let call = subject.call(Call::get, "/diff").parameter("from", Some(&latest.version));
                if let Err(error) = client.print(call.parameter("to", Some(&lost.version))) {
                    complain(&error);
                }
            }
        }
        match conflicts.is_empty() {
            true => eprintln!("there are no conflicts"),
            false => {
                eprintln!("at the owner, `axml conflicts --resolve NAME [--keep VERSION]` ends a conflict")
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Move the element that a query picks to another peer, and keep a call in its place
///
/// For example: axml externalise 'doc("log")/log/archive' --to server --as archive
#[derive(clap::Args)]
pub struct Externalise {
    #[command(flatten)]
    query: QueryArgs,
    /// The peer that takes it
    #[arg(long, value_name = "PEER")]
    to: String,
    /// The name of the document that it becomes
    #[arg(long = "as", value_name = "NAME")]
    part: String,
}

impl Externalise {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::post("/externalise").parameter("to", Some(self.to)).parameter("as", Some(self.part));
        report(target, call.json(&self.query.request()?), "the element")
    }
}

/// Bring back what `axml externalise` moved out of a document of this peer
#[derive(clap::Args)]
pub struct Internalise {
    /// The document that has the calls
    name: String,
    /// Only the part that was given this name
    part: Option<String>,
}

impl Internalise {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::post(&format!("/internalise/{}", self.name)).parameter("part", self.part);
        let parts: Vec<String> = target.client()?.fetch(call)?;
        eprintln!("brought {} back into {}", parts.join(", "), self.name);
        Ok(ExitCode::SUCCESS)
    }
}
