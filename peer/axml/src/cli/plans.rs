//! `axml explain` and `axml run`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::query::{OutputArgs, QueryArgs, QueryOptions, read_text};
use super::{Outcome, Target};
use crate::http::client::Call;

/// Show how a peer would answer a query: which peer evaluates what, and the rules that fired
#[derive(clap::Args)]
pub struct Explain {
    #[command(flatten)]
    query: QueryArgs,
    /// Run the query, and show each node's items, bytes and time
    #[arg(long)]
    analyze: bool,
    /// xml and json can be edited and given to `axml run`; dot is for Graphviz
    #[arg(long, value_parser = ["text", "xml", "json", "dot"], default_value = "text")]
    format: String,
}

impl Explain {
    pub fn run(self, target: &Target) -> Outcome {
        let call =
            Call::post("/explain").parameter("format", Some(self.format)).flag("analyze", self.analyze);
        let call = call.json(&self.query.request()?);
        target.client()?.print(call)?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Run a plan that `explain --format xml` or `json` printed, or one written by hand
#[derive(clap::Args)]
pub struct Run {
    /// The plan's file; - is standard input
    plan: PathBuf,
    #[command(flatten)]
    options: QueryOptions,
    #[command(flatten)]
    output: OutputArgs,
}

impl Run {
    pub fn run(self, target: &Target) -> Outcome {
        self.output.print(target, Call::post("/run").json(&self.options.request(read_text(&self.plan)?)))
    }
}
