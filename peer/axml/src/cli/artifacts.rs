//! `axml host` and `trace`.

use std::collections::BTreeMap;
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
}

impl Host {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        match self.glob.map(|glob| format!("/hosted/{glob}")) {
            Some(path) if self.stop => client.send(Call::delete(&path))?,
            Some(path) => client.send(Call::put(&path).json(&self.from))?,
            None => {
                let hosted: BTreeMap<String, Vec<String>> = client.fetch(Call::get("/hosted"))?;
                table::print(
                    ["NAMES", "FROM"],
                    hosted.into_iter().map(|(glob, from)| [glob, from.join(" ")]),
                )?;
            }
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
}

impl Trace {
    pub fn run(self, target: &Target) -> Outcome {
        let found: Whereabouts = target.client()?.fetch(Call::get(&format!("/artifacts/{}", self.name)))?;
        if self.dot {
            print!("{}", found.diagram);
        } else if self.guards {
            table::print(["WHEN", "DO"], found.guards)?;
        } else {
            println!("{} is in the state {}", found.name, found.state);
            found.error.iter().for_each(|error| println!("it is held up: {error}"));
            table::print(["TIME", "PEER", "STEP"], found.log)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
