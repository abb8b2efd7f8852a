//! `axml query`, and the options that every command with a query shares.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use axml_engine::Request;
use axml_formats::Options;
use axml_functions::output::Style;
use axml_tree::Name;

use super::{Outcome, Target, Usage};
use crate::files::{self, Job, ReadArgs};
use crate::http::client::{Call, Client};
use crate::local::registry;

/// Run an XQuery on files, or ask a peer
///
/// With files, folders or piped input, the query runs on each document and needs no peer. Without,
/// it goes to the peer, where doc("NAME@OWNER") and collection("GLOB@GLOB") reach the whole network.
#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    query: QueryArgs,
    /// Files or folders to run it on; - is standard input
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    output: OutputArgs,
    #[command(flatten)]
    read: ReadArgs,
}

impl Query {
    pub fn run(mut self, target: &Target) -> Outcome {
        // With -f, the first word is a file like the rest.
        if self.query.file.is_some() {
            self.files.splice(..0, self.query.expression.take().map(PathBuf::from));
        }
        let request = self.query.request()?;
        let job = Job {
            text: request.query.clone(),
            query_file: self.query.file.filter(|file| file != Path::new("-")),
            files: self.files,
            namespaces: self.query.options.ns,
            variables: self.query.options.var,
            read: self.read,
            style: self.output.output,
        };
        if self.query.options.peer != PeerArgs::default() {
            if !job.files.is_empty() {
                bail!(Usage(
                    "--context, --raw, --partial, --fresh, --speculate and --no-optimize are for a peer, not for files"
                        .into()
                ));
            }
        } else if !job.files.is_empty()
            || (!target.is_typed() && job.wants_standard_input())
            || (!target.is_given() && registry::running().is_empty())
        {
            let meant_a_peer = job.files.is_empty() && !target.is_given() && names_an_owner(&job.text);
            let status = files::run(job);
            if meant_a_peer && status != ExitCode::SUCCESS && registry::running().is_empty() {
                eprintln!(
                    "hint: no peer is running, so names were taken as files; `axml up` starts a network"
                );
            }
            return Ok(status);
        }
        let (mut client, mut out) =
            (target.client()?, Glimpse { out: io::stdout().lock(), start: Vec::new() });
        client.stream(self.output.styled(Call::post("/query").json(&request)), &mut out)?;
        if matches!(out.start.trim_ascii(), b"" | b"0" | b"[]")
            && let Some(hint) = namespace_hint(&mut client, request)
        {
            eprintln!("hint: {hint}");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Whether a query has something like `doc("songs@p1")`.
fn names_an_owner(query: &str) -> bool {
    let arguments = ["doc(", "collection("].into_iter().flat_map(|call| query.split(call).skip(1));
    arguments.filter_map(|rest| rest.split(['"', '\'']).nth(1)).any(|uri| uri.contains('@'))
}

/// Passes an answer on, and keeps enough of it to tell whether it found anything.
struct Glimpse<W> {
    out: W,
    start: Vec<u8>,
}

impl<W: Write> Write for Glimpse<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.start.extend(bytes.iter().take(8 - self.start.len()));
        self.out.write_all(bytes).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

/// Asks the peer whether a default namespace is why the query found nothing.
fn namespace_hint(client: &mut Client, request: Request) -> Option<String> {
    let variables = request.vars.keys().map(|name| Name::local_only(name)).collect();
    let options = axml_syntax::Options { namespaces: request.namespaces, variables, ..Default::default() };
    let probe = files::namespace_probe(
        &axml_xquery::check(&request.query, &options).ok()?,
        request.context.is_some(),
    )?;
    let probe = Request { context: request.context, raw: true, fresh: true, ..Request::new(probe) };
    let mut hint = Vec::new();
    client
        .stream(Call::post("/query").parameter("output", Some(Style::Text)).json(&probe), &mut hint)
        .ok()?;
    Some(String::from_utf8_lossy(&hint).trim().to_owned()).filter(|hint| !hint.is_empty())
}

/// A query and its options.
#[derive(clap::Args)]
pub struct QueryArgs {
    /// The XQuery
    #[arg(value_name = "EXPR", required_unless_present = "file", allow_negative_numbers = true)]
    expression: Option<String>,
    /// Read it from a file; - is standard input
    #[arg(short, long, value_name = "Q.xq")]
    file: Option<PathBuf>,
    #[command(flatten)]
    pub options: QueryOptions,
}

/// What a query or a plan is run with.
#[derive(clap::Args)]
pub struct QueryOptions {
    /// Set an external variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    var: Vec<(String, String)>,
    /// Bind a prefix, or with a URI alone set the default element namespace; may be repeated
    #[arg(long, value_name = "PREFIX=URI", value_parser = namespace)]
    ns: Vec<(String, String)>,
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
    output: Option<Style>,
}

impl OutputArgs {
    /// Makes a call whose answer is items, and prints them.
    pub fn print(&self, target: &Target, call: Call) -> Outcome {
        target.client()?.print(self.styled(call))?;
        Ok(ExitCode::SUCCESS)
    }

    fn styled(&self, call: Call) -> Call {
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
