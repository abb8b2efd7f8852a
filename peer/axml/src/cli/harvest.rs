//! `axml harvest`: runs the library in `harvest.xq` until a document is up to date.

use std::process::ExitCode;

use anyhow::{Result, bail};
use axml_engine::Request;
use serde_json::{Value, json};

use super::{Outcome, Target, Usage};
use crate::http::client::{Call, Client};

const LIBRARY: &str = include_str!("harvest.xq");
const IMPORT: &str = "import module namespace harvest = 'urn:axml:harvest' at 'axml/harvest';";
const NEW: &str = "<harvest kind='{$kind}'>{ for $url in $urls?* return <source url='{$url}'>{
    map:for-each($options, function($name, $value) { $value ! attribute { $name } { . } }) }</source> }</harvest>";

/// Keep a document in step with an OAI-PMH repository, or with RSS and Atom feeds
///
/// Each page is committed as it arrives, so a harvest that was interrupted goes on where it stopped.
/// Later runs need only the name, and fetch only what has changed.
#[derive(clap::Args)]
pub struct Harvest {
    /// The document that holds the records
    name: String,
    /// The base URL of an OAI-PMH repository, for a new document
    #[arg(long, value_name = "URL", conflicts_with = "feed")]
    oai: Option<String>,
    /// The metadata format [default: oai_dc]
    #[arg(long, requires = "oai")]
    prefix: Option<String>,
    /// Only this set of the repository
    #[arg(long, requires = "oai")]
    set: Option<String>,
    /// An RSS or Atom feed, for a new document; may be repeated
    #[arg(long, value_name = "URL")]
    feed: Vec<String>,
    /// The secret of the peer to send
    #[arg(long, value_name = "NAME")]
    secret: Option<String>,
}

impl Harvest {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        let mut stored = Vec::new();
        if client.stream(Call::get("/services/axml/harvest"), &mut stored).is_err()
            || stored != LIBRARY.as_bytes()
        {
            client.send(Call::put("/services/axml/harvest").upload(LIBRARY.as_bytes()))?;
        }
        self.create(&mut client)?;
        let mut pages = 0;
        loop {
            let step = "let $home := doc($name) ! (harvest treat as element(harvest)) return
                if ($home/@kind = 'oai') then harvest:oai($home, $first) else harvest:feeds($home)";
            client
                .send(Call::post("/update").json(&self.request(&format!("{IMPORT} {step}"), pages == 0)))?;
            pages += 1;
            if self.ask(&mut client, "exists(doc($name)/harvest/(progress | restart))")? == "false" {
                break;
            }
        }
        let records = self.ask(&mut client, "count(doc($name)/harvest/record)")?;
        eprintln!("{} is up to date (records: {records}, rounds: {pages})", self.name);
        Ok(ExitCode::SUCCESS)
    }

    /// Makes the document, unless it is there already with the same sources.
    fn create(&self, client: &mut Client) -> Result<()> {
        let exists = self.ask(client, "doc-available($name)")? == "true";
        let is_described = self.oai.is_some() || !self.feed.is_empty();
        if !exists && !is_described {
            bail!(Usage(format!("there is no document {}; give its source with --oai or --feed", self.name)));
        }
        if !exists {
            let document = std::io::Cursor::new(self.ask(client, NEW)?);
            return client.send(
                Call::put(&format!("/docs/{}", self.name))
                    .header("if-none-match", Some("*"))
                    .upload(document),
            );
        }
        let sources = "doc($name)/harvest/source";
        let agrees = if is_described {
            format!("deep-equal({sources}, {NEW}/source)")
        } else {
            format!("exists({sources})")
        };
        if self.ask(client, &agrees)? != "true" {
            bail!("{} is not a harvest of these sources; choose another name, or delete it first", self.name);
        }
        Ok(())
    }

    fn request(&self, query: &str, first: bool) -> Request {
        let prefix = self.oai.as_ref().map(|_| self.prefix.as_deref().unwrap_or("oai_dc"));
        let urls: Vec<_> = self.oai.iter().chain(&self.feed).collect();
        let variables = [
            ("name", Value::from(self.name.as_str())),
            ("first", first.into()),
            ("kind", if self.oai.is_some() { "oai" } else { "feeds" }.into()),
            ("urls", json!(urls)),
            ("options", json!({ "prefix": prefix, "set": self.set, "secret": self.secret })),
        ];
        Request {
            vars: variables.into_iter().map(|(name, value)| (name.into(), value)).collect(),
            ..Request::new(query)
        }
    }

    fn ask(&self, client: &mut Client, query: &str) -> Result<String> {
        let mut answer = Vec::new();
        client.stream(Call::post("/query").json(&self.request(query, false)), &mut answer)?;
        Ok(String::from_utf8(answer)?.trim_end().into())
    }
}
