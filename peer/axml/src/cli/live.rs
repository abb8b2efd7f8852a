//! `axml activate`, `axml append`, and the commands for subscriptions.

use std::io::{self, Read};
use std::process::ExitCode;
use std::sync::mpsc;

use anyhow::{Context, bail};
use axml_engine::live::{Activated, Outlet, Standing, Subscription};

use super::query::QueryArgs;
use super::{Outcome, Target, table};
use crate::http::client::Call;

const CHUNK: usize = 64 << 10;
/// The chunks that may wait while a batch is being stored. They make the next batch.
const CHUNKS: usize = 128;
const MAX_LINE: usize = 32 << 20;

/// Make the calls of a document that store their results: manual, timed and pushed ones
#[derive(clap::Args)]
pub struct Activate {
    /// One of this peer's documents
    name: String,
    /// Make only the Nth of them
    #[arg(long, value_name = "N")]
    call: Option<usize>,
}

impl Activate {
    pub fn run(self, target: &Target) -> Outcome {
        let call = Call::post(&format!("/activate/{}", self.name)).parameter("call", self.call);
        let made: Vec<Activated> = target.client()?.fetch(call)?;
        for Activated { call, changed, error } in &made {
            match error {
                Some(error) => eprintln!("call {call} failed, and keeps its last results: {error}"),
                None => eprintln!("call {call} has {} results", if *changed { "new" } else { "no new" }),
            }
        }
        Ok(if made.iter().any(|call| call.error.is_some()) { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

/// Add the events on standard input, one a line, to a document or a running plan as they arrive
#[derive(clap::Args)]
pub struct Append {
    /// One of this peer's documents; it is made if need be
    name: String,
    /// The name is that of an input channel of running plans, and the events are not stored
    #[arg(long, conflicts_with_all = ["keep", "within"])]
    channel: bool,
    /// Each line is an XML element, or a JSON value
    #[arg(long, value_parser = ["xml", "jsonl"], default_value = "xml")]
    format: String,
    /// Remove the oldest events until this many are left
    #[arg(long, value_name = "N")]
    keep: Option<usize>,
    /// Remove these events after this long, as in 10m
    #[arg(long, value_name = "TIME")]
    within: Option<humantime::Duration>,
}

fn read_ahead() -> mpsc::Receiver<io::Result<Vec<u8>>> {
    let (sender, chunks) = mpsc::sync_channel(CHUNKS);
    std::thread::spawn(move || {
        let mut buffer = vec![0; CHUNK];
        loop {
            let read = io::stdin().read(&mut buffer);
            if matches!(read, Ok(0)) || sender.send(read.map(|length| buffer[..length].to_vec())).is_err() {
                return;
            }
        }
    });
    chunks
}

impl Append {
    pub fn run(self, target: &Target) -> Outcome {
        // A peer that is not running is told of at once, and not at the first event.
        target.client()?;
        let done = if self.channel { "sent" } else { "stored" };
        let (chunks, mut unsent, mut lines) = (read_ahead(), Vec::new(), 0);
        loop {
            let first = chunks.recv().ok();
            let has_ended = first.is_none();
            for chunk in first.into_iter().chain(chunks.try_iter().take(CHUNKS)) {
                unsent.extend(chunk.context("cannot read standard input")?);
            }
            let whole = unsent.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
            let rest = unsent.split_off(if has_ended { unsent.len() } else { whole });
            let batch = std::mem::replace(&mut unsent, rest);
            let count = batch.split_inclusive(|byte| *byte == b'\n').count();
            if !batch.trim_ascii().is_empty() {
                // The peer closes a connection that is idle, as one may be between events.
                target.client()?.send(self.call(batch)).with_context(|| {
                    format!("{} {done}; counting from the next", table::count(lines, "line"))
                })?;
            }
            lines += count;
            if unsent.len() > MAX_LINE {
                bail!(
                    "line {} is longer than the limit of 32 MiB; the lines before it are {done}",
                    lines + 1
                );
            }
            if has_ended {
                let to = if self.channel { "to" } else { "in" };
                eprintln!("{done} {} {to} {}", table::count(lines, "line"), self.name);
                return Ok(ExitCode::SUCCESS);
            }
        }
    }

    fn call(&self, batch: Vec<u8>) -> Call {
        let route = if self.channel { "channels" } else { "events" };
        let call = Call::post(&format!("/{route}/{}", self.name)).parameter("format", Some(&self.format));
        call.parameter("keep", self.keep).parameter("within", self.within).upload(io::Cursor::new(batch))
    }
}

/// Store a watch on this peer that hands each change to a document, a feed, a service or a webhook
#[derive(clap::Args)]
pub struct Subscribe {
    /// Its name
    name: String,
    #[command(flatten)]
    query: QueryArgs,
    #[command(flatten)]
    to: To,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct To {
    /// Add each item that comes to this document
    #[arg(long, value_name = "NAME")]
    document: Option<String>,
    /// Make each item that comes an entry of this Atom feed
    #[arg(long, value_name = "NAME")]
    feed: Option<String>,
    /// Make each item that comes an item of this RSS feed
    #[arg(long, value_name = "NAME")]
    rss: Option<String>,
    /// Run this service, which may be an update, with $added and $removed
    #[arg(long, value_name = "NAME")]
    service: Option<String>,
    /// Post each batch to this URL as JSON, until it is accepted
    #[arg(long, value_name = "URL")]
    webhook: Option<String>,
}

impl Subscribe {
    pub fn run(self, target: &Target) -> Outcome {
        let To { document, feed, rss, service, webhook } = self.to;
        let outlets = [
            document.map(Outlet::Document),
            feed.map(Outlet::Feed),
            rss.map(Outlet::Rss),
            service.map(Outlet::Service),
            webhook.map(Outlet::Webhook),
        ];
        let to = outlets.into_iter().flatten().next().context("no outlet is given")?;
        let subscription = Subscription { watch: self.query.request()?, to };
        target.client()?.send(Call::put(&format!("/subscriptions/{}", self.name)).json(&subscription))?;
        eprintln!("stored the subscription {}", self.name);
        Ok(ExitCode::SUCCESS)
    }
}

/// List this peer's subscriptions, and why any is behind
#[derive(clap::Args)]
pub struct Subscriptions {
    #[command(flatten)]
    json: table::Json,
}

impl Subscriptions {
    pub fn run(self, target: &Target) -> Outcome {
        let row = |Standing { name, to, trouble, .. }| {
            let to = match to {
                Outlet::Document(name) => format!("document {name}"),
                Outlet::Feed(name) => format!("feed {name}"),
                Outlet::Rss(name) => format!("rss {name}"),
                Outlet::Service(name) => format!("service {name}"),
                Outlet::Webhook(url) => format!("webhook {url}"),
            };
            [name, to, trouble.unwrap_or_else(|| "running".into())]
        };
        self.json.or_else(&mut target.client()?, Call::get("/subscriptions"), |all: Vec<Standing>| {
            table::print(["NAME", "TO", "STATE"], all.into_iter().map(row))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Stop and forget a subscription; what it has published stays
#[derive(clap::Args)]
pub struct Unsubscribe {
    /// Its name
    name: String,
}

impl Unsubscribe {
    pub fn run(self, target: &Target) -> Outcome {
        target.client()?.send(Call::delete(&format!("/subscriptions/{}", self.name)))?;
        Ok(ExitCode::SUCCESS)
    }
}
