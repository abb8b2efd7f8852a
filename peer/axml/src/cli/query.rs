//! `axml query`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::bail;
use axml_engine::Request;
use axml_functions::output::Style;

use super::request::{OutputArgs, QueryArgs, parse};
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
        let (request, needs_peer) = (self.query.request()?, self.query.options.needs_peer());
        let job = Job {
            text: request.query.clone(),
            query_file: self.query.file.filter(|file| file != Path::new("-")),
            files: self.files,
            namespaces: self.query.options.ns,
            variables: self.query.options.var,
            read: self.read,
            style: self.output.output,
        };
        if needs_peer {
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
    let probe = files::namespace_probe(&parse(&request).ok()?, request.context.is_some())?;
    let probe = Request { context: request.context, raw: true, fresh: true, ..Request::new(probe) };
    let mut hint = Vec::new();
    client
        .stream(Call::post("/query").parameter("output", Some(Style::Text)).json(&probe), &mut hint)
        .ok()?;
    Some(String::from_utf8_lossy(&hint).trim().to_owned()).filter(|hint| !hint.is_empty())
}
