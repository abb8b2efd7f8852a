//! `axml ps` and `axml cancel`.

use std::process::ExitCode;

use super::{Outcome, Target, table};
use crate::http::client::Call;
use crate::http::routes::queries::Running;

/// List the queries that a peer was asked and is still answering
#[derive(clap::Args)]
pub struct Ps {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

impl Ps {
    pub fn run(self, target: &Target) -> Outcome {
        let (mut client, call) = (target.client()?, Call::get("/queries"));
        if self.json {
            return client.print(call).map(|()| ExitCode::SUCCESS);
        }
        let cells = |Running { id, path, seconds, query }| {
            let words: Vec<_> = query
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty())
                .collect();
            [id.to_string(), format!("{seconds:.1} s"), path, words.join(" ").chars().take(80).collect()]
        };
        match client.fetch::<Vec<Running>>(call)? {
            none if none.is_empty() => eprintln!("no query is running"),
            running => table::print(["ID", "TIME", "ROUTE", "QUERY"], running.into_iter().map(cells))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Stop a running query, on every peer that works on it
#[derive(clap::Args)]
pub struct Cancel {
    /// Its number, as `axml ps` shows it
    id: u64,
}

impl Cancel {
    pub fn run(self, target: &Target) -> Outcome {
        target.client()?.send(Call::delete(&format!("/queries/{}", self.id)))?;
        eprintln!("cancelled {}", self.id);
        Ok(ExitCode::SUCCESS)
    }
}
