//! The options of `serve` that say what a peer may reach, and the file that keeps them.

use std::path::Path;
use std::{fs, io};

use anyhow::{Context, Result, anyhow};
use axml_engine::{Databases, HostRule, Reach, Secret};

const FILE: &str = "reach.json";
const HEADING: &str = "Reaching outside (kept for later runs)";

#[derive(clap::Args)]
pub struct ReachArgs {
    /// A host that calls may fetch from; may be repeated, and replaces the hosts given before
    #[arg(long, value_name = "HOST[:PORT]", help_heading = HEADING)]
    allow_http: Vec<HostRule>,
    /// A credential for one host; the variable AXML_SECRET_NAME holds the header to send
    #[arg(long, value_name = "NAME=HOST[:PORT]", value_parser = named, help_heading = HEADING)]
    secret: Vec<(String, String)>,
    /// A SQLite file or postgres:// URL, whose tables become doc("sql:NAME/TABLE")
    #[arg(long, value_name = "NAME=ADDRESS", value_parser = named, help_heading = HEADING)]
    database: Vec<(String, String)>,
    /// Forget the hosts, secrets and databases given before
    #[arg(long, help_heading = HEADING)]
    forget_outside: bool,
}

fn named(text: &str) -> Result<(String, String), &'static str> {
    let is_name =
        |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let (name, value) = text
        .split_once('=')
        .filter(|(name, _)| is_name(name))
        .ok_or("start with a name of letters, digits and _, then =")?;
    Ok((name.into(), value.into()))
}

impl ReachArgs {
    /// What the folder has kept, with these options applied and kept in turn.
    pub fn apply(self, dir: &Path) -> Result<Reach> {
        let path = dir.join(FILE);
        let mut reach: Reach = match fs::read(&path) {
            _ if self.forget_outside => Reach::default(),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Reach::default(),
            read => serde_json::from_slice(&read?)
                .map_err(|_| anyhow!("{} is damaged; start with --forget-outside", path.display()))?,
        };
        if !self.forget_outside && self.allow_http.len() + self.secret.len() + self.database.len() == 0 {
            return Ok(reach);
        }
        if !self.allow_http.is_empty() {
            reach.web.hosts = self.allow_http;
        }
        for (name, host) in self.secret {
            let variable = format!("AXML_SECRET_{}", name.to_ascii_uppercase());
            let line = std::env::var(&variable)
                .map_err(|_| anyhow!("--secret {name}: set {variable} to the header to send"))?;
            let secret = host.parse().and_then(|host| Secret::new(host, &line));
            reach
                .web
                .secrets
                .insert(name.clone(), secret.map_err(|cause| anyhow!("--secret {name}: {cause}"))?);
        }
        for (name, mut address) in self.database {
            if !Databases::is_url(&address) {
                let file = fs::canonicalize(&address)
                    .with_context(|| format!("--database {name} is no file or postgres:// URL"))?;
                address = file.to_str().context("a database's path must be UTF-8")?.into();
            }
            reach.databases.insert(name, address);
        }
        axml_net::write_private(&path, &serde_json::to_vec_pretty(&reach)?)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(reach)
    }
}
