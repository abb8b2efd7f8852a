//! `axml allow`, `group` and `token`.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::process::ExitCode;

use super::{Outcome, Target, table};
use crate::http::client::Call;
use crate::http::routes::rights::Rule;
use crate::http::tokens;

/// Say who may read, write or call what this peer owns, or list the rules
///
/// With nobody named, only this peer may.
#[derive(clap::Args)]
pub struct Allow {
    #[arg(value_parser = ["read", "write", "call"], requires = "glob")]
    right: Option<String>,
    /// Names of documents, or for `call` of services
    glob: Option<String>,
    /// Peers and @groups. They replace those of an earlier rule for this glob
    who: Vec<String>,
    /// Drop the rule. By default every member reads and calls, and only the owner writes
    #[arg(long, requires = "glob", conflicts_with = "who")]
    reset: bool,
    #[command(flatten)]
    json: table::Json,
}

impl Allow {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        match self.right.zip(self.glob).map(|(right, glob)| format!("/rights/{right}/{glob}")) {
            Some(path) if self.reset => client.send(Call::delete(&path))?,
            Some(path) => client.send(Call::put(&path).json(&self.who))?,
            None => self.json.or_else(&mut client, Call::get("/rights"), |rules: Vec<Rule>| {
                let cells = |rule: Rule| [rule.right, rule.names, rule.who.join(" ")];
                table::print(["RIGHT", "NAMES", "WHO"], rules.into_iter().map(cells))
            })?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Name a set of peers, for `axml allow`
#[derive(clap::Args)]
pub struct Group {
    name: String,
    /// All of its members
    peers: Vec<String>,
}

impl Group {
    pub fn run(self, target: &Target) -> Outcome {
        target.client()?.send(Call::put(&format!("/groups/{}", self.name)).json(&self.peers))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Make an HTTP token and print it, revoke one, or list them
#[derive(clap::Args)]
pub struct Token {
    /// What to call it
    name: Option<String>,
    /// It can query and read, and change nothing
    #[arg(long, requires = "name")]
    read_only: bool,
    /// End it
    #[arg(long, requires = "name", conflicts_with = "read_only")]
    revoke: bool,
    #[command(flatten)]
    json: table::Json,
}

impl Token {
    pub fn run(self, target: &Target) -> Outcome {
        let mut client = target.client()?;
        match self.name.map(|name| format!("/tokens/{name}")) {
            Some(path) if self.revoke => client.send(Call::delete(&path))?,
            Some(path) => {
                let made: BTreeMap<String, String> =
                    client.fetch(Call::post(&path).flag("read-only", self.read_only))?;
                made.values().try_for_each(|secret| writeln!(io::stdout(), "{secret}"))?;
            }
            None => self.json.or_else(&mut client, Call::get("/tokens"), |tokens: Vec<tokens::Token>| {
                let cells = |token: tokens::Token| {
                    [token.name, if token.read_only { "read" } else { "write" }.into()]
                };
                table::print(["NAME", "MAY"], tokens.into_iter().map(cells))
            })?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
