//! `axml host` and `trace`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use axml_engine::Whereabouts;

use super::{Outcome, Target, table};
use crate::http::client::Call;

/// Run the processes that documents carry, or list the names under which they run
#[derive(clap::Args)]
pub struct Host {
    /// The names, such as 'orders/*'
    glob: Option<String>,
    /// Also run those that these peers and @groups move here, in this peer's name
    #[arg(long, value_name = "PEER", num_args = 1.., requires = "glob")]
    from: Vec<String>,
    /// Stop running them
    #[arg(long, requires = "glob", conflicts_with = "from")]
    stop: bool,
    #[command(flatten)]
    json: table::Json,
}

impl Host {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        match self.glob.map(|glob| format!("/hosted/{glob}")) {
            Some(path) if self.stop => client.send(Call::delete(&path))?,
            Some(path) => client.send(Call::put(&path).json(&self.from))?,
            None => self.json.or_else(
                &mut client,
                Call::get("/hosted"),
                |hosted: BTreeMap<String, Vec<String>>| {
                    table::print(
                        ["NAMES", "FROM"],
                        hosted.into_iter().map(|(glob, from)| [glob, from.join(" ")]),
                    )
                },
            )?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Show where an artifact is, and how it got there
#[derive(clap::Args)]
pub struct Trace {
    /// Any name that it has had
    name: String,
    /// Print its steps as guards instead
    #[arg(long)]
    guards: bool,
    /// Print its diagram for Graphviz instead
    #[arg(long, conflicts_with = "guards")]
    dot: bool,
    #[command(flatten)]
    json: table::Json,
}

impl Trace {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::get(&format!("/artifacts/{}", self.name));
        self.json.or_else(&mut target.client()?, call, |found: Whereabouts| {
            let mut out = io::stdout();
            if self.dot {
                return write!(out, "{}", found.diagram);
            }
            if self.guards {
                return table::print(["WHEN", "DO"], found.guards);
            }
            writeln!(out, "{} is in the state {}", found.name, found.state)?;
            found.error.iter().try_for_each(|error| writeln!(out, "it is held up: {error}"))?;
            table::print(["TIME", "PEER", "STEP"], found.log)
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
