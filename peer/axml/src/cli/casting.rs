//! `axml cast`, `validate`, `send`, `accept` and `require`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Cursor, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use axml_casting::{Decision, Dtd, Verdict};
use axml_formats::{Format, Options};

use super::request::read_text;
use super::{Outcome, Target, table};
use crate::http::Failure;
use crate::http::client::Call;
use crate::http::routes::documents::Row;

/// The exit status for a document that is not sure to have a type.
const UNSAFE: u8 = 3;

fn read_dtd(path: &Path) -> Result<(Dtd, String)> {
    let text = read_text(path)?;
    Ok((Dtd::parse(&text).map_err(|error| anyhow!("{}: {}", path.display(), error.message()))?, text))
}

fn with_dtd(call: Call, path: &Path) -> Result<Call> {
    Ok(call.upload(Cursor::new(read_dtd(path)?.1)))
}

/// Prints the word for the verdict, and the obstacles on standard error.
fn report(decision: &Decision, [safe, possible, impossible]: [&str; 3]) -> Outcome {
    let (word, status) = match decision.verdict {
        Verdict::Safe => (safe, 0),
        Verdict::Possible => (possible, UNSAFE),
        Verdict::Impossible => (impossible, UNSAFE),
    };
    writeln!(io::stdout(), "{word}")?;
    decision.obstacles.iter().for_each(|obstacle| eprintln!("{obstacle}"));
    Ok(status.into())
}

fn unsafe_is_3(outcome: Result<()>) -> Outcome {
    match outcome {
        Err(error)
            if error.downcast_ref::<Failure>().is_some_and(|failure| failure.code == "axml:unsafe-cast") =>
        {
            super::complain(&error);
            Ok(UNSAFE.into())
        }
        outcome => outcome.map(|()| ExitCode::SUCCESS),
    }
}

#[derive(clap::Args)]
struct Reach {
    /// How many levels of calls may be made: those in the document, those in their answers... [default: 3]
    #[arg(long, value_name = "K")]
    depth: Option<usize>,
    /// Make the calls even if some answers would defeat the cast
    #[arg(long = "try")]
    attempt: bool,
    /// The most calls that --try may make
    #[arg(long, value_name = "CALLS", default_value_t = 1000, requires = "attempt")]
    budget: usize,
}

impl Reach {
    fn apply(&self, call: Call) -> Call {
        call.parameter("depth", self.depth).parameter("budget", self.attempt.then_some(self.budget))
    }
}

/// Print a document with just those calls made that a type needs
///
/// The type is a DTD in which call:s marks where a call to service s may remain. The status is 3 if
/// the cast is not sure to succeed.
#[derive(clap::Args)]
pub struct Cast {
    /// NAME or NAME@OWNER
    name: String,
    /// The type
    #[arg(long, value_name = "TYPE.dtd")]
    to: PathBuf,
    /// Make no call: say whether the cast is safe, possible or impossible
    #[arg(long, conflicts_with = "attempt")]
    check: bool,
    #[command(flatten)]
    reach: Reach,
}

impl Cast {
    pub fn run(self, target: &Target) -> Outcome {
        let call = with_dtd(self.reach.apply(Call::post(&format!("/cast/{}", self.name))), &self.to)?;
        if self.check {
            return report(
                &target.client()?.fetch(call.flag("check", true))?,
                ["safe", "possible", "impossible"],
            );
        }
        unsafe_is_3(target.client()?.print(call))
    }
}

/// Check a document against a DTD. The status is 3 if it is not valid
#[derive(clap::Args)]
pub struct Validate {
    /// NAME or NAME@OWNER
    #[arg(required_unless_present = "file")]
    name: Option<String>,
    /// Check this file instead, with no peer
    #[arg(long, conflicts_with_all = ["name", "expand"])]
    file: Option<PathBuf>,
    /// The DTD
    #[arg(long = "type", value_name = "TYPE.dtd")]
    dtd: PathBuf,
    /// Replace its calls by their results first
    #[arg(long)]
    expand: bool,
}

impl Validate {
    pub fn run(self, target: &Target) -> Outcome {
        let decision = match self.file {
            Some(path) => {
                let (name, (dtd, _)) = (path.display().to_string(), read_dtd(&self.dtd)?);
                let file = File::open(&path).with_context(|| format!("cannot read {name}"))?;
                let document = axml_formats::read(
                    file,
                    Format::of_name(&name).unwrap_or_default(),
                    &Options::named(name),
                )?;
                axml_casting::validate(&document, &dtd).map_err(Failure::from)?
            }
            None => {
                let call = Call::post(&format!("/validate/{}", self.name.unwrap_or_default()));
                target.client()?.fetch(with_dtd(call.flag("expand", self.expand), &self.dtd)?)?
            }
        };
        report(&decision, ["valid", "invalid", "invalid"])
    }
}

/// Give another peer its own copy of a document
#[derive(clap::Args)]
pub struct Send {
    /// NAME or NAME@OWNER
    name: String,
    /// The receiver
    #[arg(long, value_name = "PEER")]
    to: String,
    /// Its name there
    #[arg(long = "as", value_name = "NAME")]
    rename: Option<String>,
    /// Make every call first, leave them all to the receiver, or make those that the type needs
    #[arg(long, value_parser = ["make", "leave", "cast"], default_value = "cast")]
    calls: String,
    /// The type to cast to [default: the one that the receiver requires, if any]
    #[arg(long = "type", value_name = "TYPE.dtd")]
    dtd: Option<PathBuf>,
    #[command(flatten)]
    reach: Reach,
}

impl Send {
    pub fn run(self, target: &Target) -> Outcome {
        let mut call = self.reach.apply(Call::post(&format!("/send/{}", self.name)));
        call = call
            .parameter("to", Some(self.to))
            .parameter("as", self.rename)
            .parameter("calls", Some(self.calls));
        if let Some(path) = &self.dtd {
            call = with_dtd(call, path)?;
        }
        unsafe_is_3(
            target.client()?.fetch(call).map(|row: Row| eprintln!("delivered as {}@{}", row.name, row.owner)),
        )
    }
}

/// Let the inert calls in a document that this peer was sent be made
#[derive(clap::Args)]
pub struct Accept {
    /// A document of this peer
    name: String,
}

impl Accept {
    pub fn run(self, target: &Target) -> Outcome {
        let counts: BTreeMap<String, usize> =
            target.client()?.fetch(Call::post(&format!("/accept/{}", self.name)))?;
        eprintln!("accepted {}", table::count(counts.into_values().sum(), "call"));
        Ok(ExitCode::SUCCESS)
    }
}

/// Require a type of the documents that other peers send here, or list the required types
#[derive(clap::Args)]
pub struct Require {
    /// The names, such as 'news/*'
    #[arg(requires = "change")]
    glob: Option<String>,
    /// The DTD
    #[arg(value_name = "TYPE.dtd", group = "change")]
    dtd: Option<PathBuf>,
    /// Stop requiring it
    #[arg(long, group = "change", requires = "glob")]
    stop: bool,
    #[command(flatten)]
    json: table::Json,
}

impl Require {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        match (self.glob.map(|glob| format!("/types/{glob}")), self.dtd) {
            (Some(path), Some(dtd)) => client.send(with_dtd(Call::put(&path), &dtd)?)?,
            (Some(path), None) => client.send(Call::delete(&path))?,
            (None, _) => {
                self.json.or_else(&mut client, Call::get("/types"), |types: BTreeMap<String, String>| {
                    types.iter().try_for_each(|(glob, dtd)| {
                        writeln!(io::stdout(), "<!-- {glob} -->\n{}", dtd.trim_end())
                    })
                })?
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}
