//! `axml status`.

use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use axml_documents::{Placement, Replica, Space};

use super::table::{self, count, size};
use super::{Outcome, Target, members};
use crate::http::client::Call;
use crate::http::routes;

const SHOWN_REPLICAS: usize = 40;

/// Show a peer's addresses, holdings, members and replicas
#[derive(clap::Args)]
pub struct Status {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        if self.json {
            client.print(Call::get("/status"))?;
            return Ok(ExitCode::SUCCESS);
        }
        let status: routes::status::Status = client.fetch(Call::get("/status"))?;
        let mut out = io::stdout();
        let uptime = humantime::format_duration(Duration::from_secs(status.uptime_seconds));
        writeln!(out, "peer    {} (axml {}), up for {uptime}", status.name, status.version)?;
        writeln!(out, "folder  {}\nlisten  {}\nhttp    {}", status.dir, status.listen, status.http)?;
        let (documents, services) = (count(status.documents, "document"), count(status.services, "service"));
        writeln!(out, "owns    {documents} ({}) and {services}", size(status.bytes))?;
        writeln!(out, "disk    {}", size(status.disk_bytes))?;
        for rule in &status.rules {
            writeln!(out, "keeps   {}, as {} asked", rule.pattern, rule.asker)?;
        }
        for Placement { pattern, copies, holders } in &status.placements {
            writeln!(
                out,
                "copies  {} of {copies} for {pattern}: its owner, {}",
                holders.len() + 1,
                holders.join(", ")
            )?;
        }
        if status.conflicts > 0 {
            writeln!(out, "has     {}; `axml conflicts` shows them", count(status.conflicts, "conflict"))?;
        }
        writeln!(out)?;
        members::print(status.members)?;
        print_replicas(status.replicas)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Those that have failed come first, then those that lag.
fn print_replicas(mut replicas: Vec<Replica>) -> io::Result<()> {
    if replicas.is_empty() {
        return Ok(());
    }
    replicas.sort_by_key(|replica| (replica.error.is_none(), replica.behind == 0));
    let more = replicas.split_off(SHOWN_REPLICAS.min(replicas.len()));
    let cells = |Replica { space, name, holder, version, behind, error }: Replica| {
        let name = if space == Space::Service { format!("{name} (service)") } else { name.to_string() };
        let lag = if behind == 0 { "current".into() } else { count(behind as usize, "version") };
        [
            name,
            holder.to_string(),
            version.map_or("-".into(), |number| number.to_string()),
            lag,
            error.unwrap_or_default(),
        ]
    };
    writeln!(io::stdout())?;
    table::print(["REPLICA", "HOLDER", "VERSION", "LAG", "LAST ERROR"], replicas.into_iter().map(cells))?;
    match (more.len(), more.iter().filter(|replica| replica.behind > 0).count()) {
        (0, _) => Ok(()),
        (more, 0) => writeln!(io::stdout(), "and {more} more that are current; --json lists them"),
        (more, behind) => writeln!(io::stdout(), "and {more} more, of which {behind} lag; --json lists them"),
    }
}
