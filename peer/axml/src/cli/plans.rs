//! `axml explain` and `axml run`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use axml_engine::Verdict;

use super::request::{OutputArgs, QueryArgs, QueryOptions, read_text};
use super::{Outcome, Target};
use crate::http::client::Call;

/// Show how a peer would answer a query: which peer evaluates what, and the rules that fired
#[derive(clap::Args)]
#[command(mut_arg("expression", |arg| arg.required_unless_present("same")))]
pub struct Explain {
    #[command(flatten)]
    query: QueryArgs,
    /// Run the query, and show each node's items, bytes and time
    #[arg(long)]
    analyze: bool,
    /// xml and json can be edited and given to `axml run`; dot is for Graphviz
    #[arg(long, value_parser = ["text", "xml", "json", "dot"], default_value = "text")]
    format: String,
    /// Say whether two queries or plans always have the same answer: yes, no or unknown. Each is a file or the text
    #[arg(long, num_args = 2, value_names = ["A", "B"], conflicts_with_all = ["expression", "file", "analyze"])]
    same: Vec<String>,
}

impl Explain {
    pub fn run(self, target: &Target) -> Outcome {
        if !self.same.is_empty() {
            return self.compare(target);
        }
        let call =
            Call::post("/explain").parameter("format", Some(self.format)).flag("analyze", self.analyze);
        let call = call.json(&self.query.request()?);
        target.client()?.print(call)?;
        Ok(ExitCode::SUCCESS)
    }

    fn compare(self, target: &Target) -> Outcome {
        let text = |given: &String| {
            if Path::new(given).is_file() { read_text(Path::new(given)) } else { Ok(given.clone()) }
        };
        let requests =
            [text(&self.same[0])?, text(&self.same[1])?].map(|text| self.query.options.request(text));
        let verdict: Verdict = target.client()?.fetch(Call::post("/same").json(&requests))?;
        writeln!(io::stdout(), "{verdict}")?;
        if let Verdict::No { documents } = verdict {
            documents.iter().for_each(|(name, xml)| eprintln!("with {name} as {xml}"));
        }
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
