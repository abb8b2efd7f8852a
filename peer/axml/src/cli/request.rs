//! The options that every command with a query shares, and the request that they make.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use axml_engine::Request;
use axml_formats::Options;
use axml_functions::output::Style;
use axml_syntax::Module;
use axml_tree::Name;

use super::{Outcome, Target, Usage};
use crate::http::client::Call;

/// A query and its options.
#[derive(clap::Args)]
pub struct QueryArgs {
    /// The XQuery
    #[arg(value_name = "EXPR", required_unless_present = "file", allow_negative_numbers = true)]
    pub expression: Option<String>,
    /// Read it from a file; - is standard input
    #[arg(short, long, value_name = "Q.xq")]
    pub file: Option<PathBuf>,
    #[command(flatten)]
    pub options: QueryOptions,
}

/// What a query or a plan is run with.
#[derive(clap::Args)]
pub struct QueryOptions {
    /// Set an external variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    pub var: Vec<(String, String)>,
    /// Bind a prefix, or with a URI alone set the default element namespace; may be repeated
    #[arg(long, value_name = "PREFIX=URI", value_parser = namespace)]
    pub ns: Vec<(String, String)>,
    #[command(flatten)]
    peer: PeerArgs,
}

#[derive(clap::Args, Default, PartialEq)]
struct PeerArgs {
    /// The stored document that `/` and `.` mean
    #[arg(long, value_name = "NAME", help_heading = ON_A_PEER)]
    context: Option<String>,
    /// See the calls in documents, not their results
    #[arg(long, help_heading = ON_A_PEER)]
    raw: bool,
    /// Answer without the peers that are away, and say what is missing
    #[arg(long, help_heading = ON_A_PEER)]
    partial: bool,
    /// Fail rather than read a replica whose owner is away
    #[arg(long, help_heading = ON_A_PEER)]
    fresh: bool,
    /// Fetch whole documents and evaluate here; the answer is the same
    #[arg(long, help_heading = ON_A_PEER)]
    no_optimize: bool,
    /// Send guessed web requests ahead of time; the answer is the same
    #[arg(long, help_heading = ON_A_PEER)]
    speculate: bool,
}

const ON_A_PEER: &str = "Asking a peer";

impl QueryArgs {
    pub fn request(&self) -> Result<Request> {
        let text = match (&self.expression, &self.file) {
            (Some(text), None) => text.clone(),
            (None, Some(path)) => read_text(path)?,
            _ => bail!(Usage("give the query either as an argument or with -f".into())),
        };
        Ok(self.options.request(text))
    }
}

impl QueryOptions {
    /// Whether any of them makes sense only on a peer.
    pub fn needs_peer(&self) -> bool {
        self.peer != PeerArgs::default()
    }

    pub fn request(&self, text: String) -> Request {
        Request {
            context: self.peer.context.clone(),
            vars: self.var.iter().map(|(name, value)| (name.clone(), value.as_str().into())).collect(),
            namespaces: self.ns.clone(),
            raw: self.peer.raw,
            partial: self.peer.partial,
            fresh: self.peer.fresh,
            optimize: !self.peer.no_optimize,
            speculate: self.peer.speculate,
            ..Request::new(text)
        }
    }
}

/// Checks a request's query here, where the peer's modules cannot be imported.
pub fn parse(request: &Request) -> axml_xdm::Result<Module> {
    let variables = request.vars.keys().map(|name| Name::local_only(name)).collect();
    let options =
        axml_syntax::Options { namespaces: request.namespaces.clone(), variables, ..Default::default() };
    axml_xquery::check(&request.query, &options)
}

/// The text of a file, or of standard input for `-`.
pub fn read_text(path: &Path) -> Result<String> {
    if path == Path::new("-") {
        return Ok(axml_formats::read_text(io::stdin(), &Options::named("standard input"))?);
    }
    let file = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(axml_formats::read_text(file, &Options::named(path.display().to_string()))?)
}

#[derive(clap::Args)]
pub struct OutputArgs {
    /// plain, indented, xml, json, ndjson, csv, text or table [default: indented on a terminal, else plain]
    #[arg(short, long, value_name = "STYLE")]
    pub output: Option<Style>,
}

impl OutputArgs {
    /// Makes a call whose answer is items, and prints them.
    pub fn print(&self, target: &Target, call: Call) -> Outcome {
        target.client()?.print(self.styled(call))?;
        Ok(ExitCode::SUCCESS)
    }

    pub fn styled(&self, call: Call) -> Call {
        let usual = if io::stdout().is_terminal() { Style::Indented } else { Style::Plain };
        call.parameter("output", self.output.or(Some(usual)))
    }
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.trim_start_matches('$').to_owned(), value.to_owned()))
}

/// A URI may hold `=` too, but only after a character that no prefix has.
fn namespace(text: &str) -> Result<(String, String), std::convert::Infallible> {
    let (prefix, uri) =
        text.split_once('=').filter(|(prefix, _)| !prefix.contains([':', '/'])).unwrap_or(("", text));
    Ok((prefix.to_owned(), uri.to_owned()))
}
