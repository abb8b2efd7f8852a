//! `axml ps` and `axml cancel`.

use std::process::ExitCode;

use super::{Outcome, Target, table};
use crate::http::client::Call;
use crate::http::routes::queries::Running;

/// List the queries that a peer was asked and is still answering
#[derive(clap::Args)]
pub struct Ps {
    #[command(flatten)]
    json: table::Json,
}

impl Ps {
    pub fn run(self, target: &Target) -> Outcome {
        let cells = |Running { id, path, seconds, query }| {
            let words: Vec<_> = query
                .split(|c: char| c.is_whitespace() || c.is_control())
                .filter(|word| !word.is_empty())
                .collect();
            [id.to_string(), format!("{seconds:.1} s"), path, words.join(" ").chars().take(80).collect()]
        };
        self.json.or_else(&mut target.client()?, Call::get("/queries"), |running: Vec<Running>| {
            if running.is_empty() {
                eprintln!("no query is running");
                return Ok(());
            }
            table::print(["ID", "TIME", "ROUTE", "QUERY"], running.into_iter().map(cells))
        })?;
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
