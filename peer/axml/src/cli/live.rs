//! `axml activate`, and the commands for subscriptions.

use std::process::ExitCode;

use anyhow::Context;
use axml_engine::live::{Activated, Outlet, Standing, Subscription};

use super::request::QueryArgs;
use super::{Outcome, Target, table};
use crate::http::client::Call;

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
