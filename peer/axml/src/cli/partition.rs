//! `axml partition`.

use std::io::{self, Write};
use std::process::ExitCode;

use super::request::QueryArgs;
use super::{Outcome, Target};
use crate::http::client::Call;
use crate::http::routes::documents::Row;

/// Spread the records that a query gives over peers by key, as a new collection
#[derive(clap::Args)]
pub struct Partition {
    #[command(flatten)]
    query: QueryArgs,
    /// A record's key, with the record as context
    #[arg(long, value_name = "EXPR")]
    key: String,
    /// The parts are NAME/part-1, NAME/part-2, ...
    #[arg(long = "as", value_name = "NAME")]
    name: String,
    /// The peers that take a part, separated by commas [default: every member]
    #[arg(long, value_name = "PEERS")]
    to: Option<String>,
    /// Keep each document that the query gives whole, under its own name in NAME/
    #[arg(long)]
    whole: bool,
}

impl Partition {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::post(&format!("/partition/{}", self.name))
            .parameter("key", Some(self.key))
            .parameter("to", self.to)
            .flag("whole", self.whole);
        let parts: Vec<Row> = target.client()?.fetch(call.json(&self.query.request()?))?;
        parts.iter().try_for_each(|part| writeln!(io::stdout(), "{}@{}", part.name, part.owner))?;
        Ok(ExitCode::SUCCESS)
    }
}
